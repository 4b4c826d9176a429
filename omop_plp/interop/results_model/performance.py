"""R's tables of performance, worked out from figures that have already passed the disclosure gate.

Each function takes shared tables whose rows carry R's `performance_id`. Nothing is given under one of R's names unless
it follows R's definition.
"""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import significant
from omop_plp.data.moments import share_spread, standardised_difference
from omop_plp.evaluation.metrics import NO_EVENT, WITH_NO_EVENT_TWIN
from omop_plp.omop.covariates.concepts import Recorded
from omop_plp.omop.covariates.demographics import Gender, PersonConcept
from omop_plp.omop.covariates.families import FAMILIES
from omop_plp.omop.covariates.measurements import LatestValue

_EVALUATIONS = {"cv": "CV", "test": "Test", "external": "Validation"}
_OF_AN_EVALUATION = ["performance_id", "evaluation"]
# Our metric that has the definition of each of R's.
_STATISTICS = {
    "AUROC": "auroc",
    "AUPRC": "auprc",
    "brier score": "brier",
    "Eavg": "calibration_error_mean",
    "E90": "calibration_error_90",
    "Emax": "calibration_error_max",
    "calibrationInLarge mean prediction": "mean_risk",
    # R fits a slope for this one too, so it is not our calibration_intercept.
    "calibrationInLarge intercept": "calibration_line_intercept",
    "weak calibration intercept": "calibration_line_intercept",
    "weak calibration gradient": "calibration_slope",
}
_DIGITS, _LONGEST_NAME = 4, 1000


def _analyses_of(*builders: type) -> list[int]:
    return [number for one in FAMILIES.values() if type(one.builder) in builders for number in one.analyses.values()]


def _with_evaluation(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(evaluation=table.split.map(_EVALUATIONS))


def censored_performances(metrics: pd.DataFrame) -> set[int]:
    """Return the ids of the performances in which somebody was censored."""
    return set(metrics.performance_id[metrics.metric.str.endswith(NO_EVENT)])


def evaluation_statistics(metrics: pd.DataFrame) -> pd.DataFrame:
    """Return R's statistics, without those that were withheld. R counts a censored row as a non-event."""
    is_censored = metrics.performance_id.isin(censored_performances(metrics))
    table = _with_evaluation(metrics[~is_censored | metrics.metric.str.endswith((NO_EVENT, "mean_risk"))])
    table = table.assign(metric=table.metric.str.removesuffix(NO_EVENT))
    ours = table.pivot(index=_OF_AN_EVALUATION, columns="metric", values="value")
    # Results of earlier releases lack some metrics.
    ours = ours.reindex(columns=[*WITH_NO_EVENT_TWIN, "mean_risk", "observed_expected"])
    auroc = table[table.metric == "auroc"].set_index(_OF_AN_EVALUATION)
    rows, events = auroc.rows.astype(float), auroc.events.astype(float)
    # R scales the Brier score by the mean risk, and we by the event rate. Their ratio is observed/expected.
    variance_ratio = (
        ours.observed_expected.fillna(events / rows / ours.mean_risk) * (1 - events / rows) / (1 - ours.mean_risk)
    )
    theirs = pd.DataFrame(
        {
            "populationSize": rows,
            "outcomeCount": events,
            **{name: ours[own] for name, own in _STATISTICS.items()},
            "95% lower AUROC": auroc.lower,
            "95% upper AUROC": auroc.upper,
            "brier score scaled": (1 - (1 - ours.brier_scaled) * variance_ratio).round(_DIGITS),
        }
    )
    theirs["calibrationInLarge observed risk"] = significant(theirs.outcomeCount / theirs.populationSize, _DIGITS)
    long = theirs.melt(var_name="metric", ignore_index=False).sort_index(kind="stable").reset_index()
    return long[np.isfinite(long.value)]


def calibration_summary(curves: pd.DataFrame) -> pd.DataFrame:
    """Return the groups of risk. Their quantiles stay empty, since each would be one person's risk."""
    names = {"risk_from": "prediction_threshold", "predicted": "average_predicted_probability"}
    names |= {"rows": "person_count_at_risk", "events": "person_count_with_outcome", "observed": "observed_incidence"}
    return _with_evaluation(curves).sort_values([*_OF_AN_EVALUATION, "risk_from"]).rename(columns=names)


def threshold_summary(curves: pd.DataFrame) -> pd.DataFrame:
    """Return the result of flagging each group of risk and those above it."""
    groups = _with_evaluation(curves).sort_values([*_OF_AN_EVALUATION, "risk_from"], ascending=[True, True, False])
    groups = groups.assign(others=groups.rows - groups.events)
    by_evaluation = groups.groupby(_OF_AN_EVALUATION)[["events", "others"]]
    flagged, total = by_evaluation.cumsum().astype(np.int64), by_evaluation.transform("sum").astype(np.int64)
    hits, alarms = flagged.events, flagged.others
    misses, cleared = total.events - hits, total.others - alarms
    sensitivity, specificity, precision = hits / total.events, cleared / total.others, hits / (hits + alarms)
    risk_over_rate = groups.risk_from * total.others / total.events
    counts = {
        "positive": hits + alarms,
        "negative": misses + cleared,
        "true": total.events,
        "false": total.others,
        "true_positive": hits,
        "true_negative": cleared,
        "false_positive": alarms,
        "false_negative": misses,
    }
    rates = {
        "preference_threshold": risk_over_rate / (risk_over_rate + 1 - groups.risk_from),
        "f_1_score": 2 * precision * sensitivity / (precision + sensitivity),
        "accuracy": (hits + cleared) / (total.events + total.others),
        "sensitivity": sensitivity,
        "false_negative_rate": 1 - sensitivity,
        "false_positive_rate": 1 - specificity,
        "specificity": specificity,
        "positive_predictive_value": precision,
        "false_discovery_rate": 1 - precision,
        "negative_predictive_value": cleared / (cleared + misses),
        "false_omission_rate": misses / (cleared + misses),
        "positive_likelihood_ratio": sensitivity / (1 - specificity),
        "negative_likelihood_ratio": (1 - sensitivity) / specificity,
        "diagnostic_odds_ratio": hits / misses * cleared / alarms,
    }
    return groups[_OF_AN_EVALUATION].assign(
        prediction_threshold=groups.risk_from,
        **{f"{name}_count": count for name, count in counts.items()},
        **{name: significant(rate.where(np.isfinite(rate)), _DIGITS) for name, rate in rates.items()},
    )


def attrition(steps: pd.DataFrame) -> pd.DataFrame:
    names = {"entries": "target_count", "persons": "unique_people", "events": "outcomes"}
    return steps.sort_values(["performance_id", "step"]).rename(columns=names)


def covariate_summary(covariates: pd.DataFrame, populations: pd.DataFrame, importance: pd.DataFrame) -> pd.DataFrame:
    """Return the flags that differ most by outcome, with their importance in the model, or 0 if it lists none.

    Other covariates are left out, because R requires a standard deviation, which does not leave the site.
    """
    is_flag = covariates.is_share & ~covariates.name.str.endswith("(has a value)")
    is_flag &= ~(covariates.covariate_id % 1000).isin(_analyses_of(LatestValue))
    table = covariates[is_flag & covariates.performance_id.isin(importance.performance_id)]
    table = table.merge(populations[["performance_id", "rows", "events"]])
    keys = ["performance_id", "covariate_id", "name"]
    table = table.merge(importance[[*keys, "importance"]], how="left", on=keys)
    table = table.dropna(subset=["rows", "events", "having_with", "having_without"])
    everyone = table.having_with + table.having_without
    groups = {
        "": (everyone, significant((everyone / table.rows).astype(float).clip(upper=1), _DIGITS)),
        "with_outcome_": (table.having_with, table.mean_with),
        "with_no_outcome_": (table.having_without, table.mean_without),
    }
    for group, (count, mean) in groups.items():
        moments = {"count": count, "mean": mean, "st_dev": significant(share_spread(mean), _DIGITS)}
        table = table.assign(**{f"{group}covariate_{name}": values for name, values in moments.items()})
    spreads = table.with_outcome_covariate_st_dev, table.with_no_outcome_covariate_st_dev
    difference = standardised_difference(table.mean_with, spreads[0], table.mean_without, spreads[1])
    has_concept = (table.covariate_id % 1000).isin(_analyses_of(Recorded, Gender, PersonConcept))
    return table.assign(
        covariate_name=table.name.str[:_LONGEST_NAME],
        concept_id=(table.covariate_id // 1000).where(has_concept, 0),
        covariate_value=table.importance.fillna(0),
        standardized_mean_diff=significant(difference, _DIGITS),
    )[np.isfinite(difference)]
