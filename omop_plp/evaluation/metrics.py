"""Declares every metric once: its formula, interval, best value, disclosure rule, and the tables that show it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple

import numpy as np

from omop_plp.evaluation import formulas
from omop_plp.evaluation.bootstrap import percentile_interval, replicate_values
from omop_plp.evaluation.estimate import LINEAR, LOG, LOGIT, Estimate, Interval, NotEstimable, Scale
from omop_plp.evaluation.formulas import Formula, calibration_error, concordance_index, ratio
from omop_plp.evaluation.predictions import Predictions

# The tables other than `metrics` that can show a metric. `compared` is that of `plp.compare`.
Table = Literal["subgroups", "subgroup_metrics", "periods", "updates", "pairs", "compared"]
# The cases that a disclosure rule can name. They are columns of the tables in `results/sharing/disclosure/`.
When = Literal["never", "always", "is_solvable", "has_few_risks", "is_expected_known", "not is_expected_known"]


class Disclosure(NamedTuple):
    """How a metric is changed before it leaves a site. The defaults suit one that does not follow the event rate."""

    is_fine: bool = False  # It is rounded to a tenth of its standard error, and not to a half.
    withheld: When = "is_solvable"  # when it could be solved for a count
    # When it is moved to agree with the rounded event rate, and the function of that rate which it follows.
    adjusted: When = "never"
    follows: Literal["rate", "variance", "log_odds"] = "rate"
    error_follows_events: bool = False  # Its standard error is a function of the number of events.
    hides_error: Literal["never", "always", "with_small_cell"] = "never"
    tells_sites_apart: bool = False  # It helps to notice one site's results under two names.


@dataclass(frozen=True)
class Metric:
    formula: Formula
    interval: Interval | None
    best: float | None  # the value to be near: inf where higher is better, and None where no value is better
    disclosure: Disclosure
    also_in: tuple[Table, ...] = ()
    pooled_on: Scale | None = None  # the scale on which sites are pooled, if they are
    needs_both_classes: bool = True
    needs_risks: bool = True  # Otherwise it needs only the order of the scores, which no correction changes.
    needs_times: bool = False


_CONCORDANCE, _SHARE = Interval(LINEAR, 0, 1), Interval(LOGIT, 0, 1)
_FINE = Disclosure(is_fine=True, withheld="never", tells_sites_apart=True)
_OF_PRECISION = Disclosure(adjusted="has_few_risks", tells_sites_apart=True)
_OF_THE_CURVE = Disclosure(withheld="has_few_risks", adjusted="always")


def _of_times(formula: Formula) -> Metric:
    disclosure = _FINE._replace(tells_sites_apart=False)
    return Metric(formula, _CONCORDANCE, inf, disclosure, needs_both_classes=False, needs_risks=False, needs_times=True)


METRICS = {
    "auroc": Metric(
        formulas.AUROC,
        _CONCORDANCE,
        inf,
        _FINE,
        ("subgroups", "subgroup_metrics", "periods", "pairs", "compared"),
        LOGIT,
        needs_risks=False,
    ),
    "harrell_c": _of_times(concordance_index(allows_for_censoring=False)),
    "uno_c": _of_times(concordance_index(allows_for_censoring=True)),
    "brier": Metric(
        ratio(lambda p: p.squared_errors),
        Interval(LOG, 0, 1),
        -inf,
        Disclosure(adjusted="always", follows="variance", error_follows_events=True),
        also_in=("updates", "compared"),
        needs_both_classes=False,
    ),
    "brier_scaled": Metric(
        formulas.BRIER_SCALED, Interval(highest=1), inf, Disclosure(tells_sites_apart=True), ("updates",)
    ),
    # Observed/expected times the mean risk is the event rate, so one of the two must take up that rate's rounding.
    # It is the mean risk, which is not pooled, unless a recipient could work that out anyway.
    "mean_risk": Metric(
        ratio(lambda p: p.risks),
        _SHARE,
        None,
        Disclosure(withheld="never", adjusted="not is_expected_known", hides_error="always"),
        needs_both_classes=False,
    ),
    "observed_expected": Metric(
        ratio(lambda p: p.events, lambda p: p.risks),
        Interval(LOG),
        1,
        _FINE._replace(adjusted="is_expected_known", error_follows_events=True),
        also_in=("subgroups", "subgroup_metrics", "periods", "updates"),
        pooled_on=LOG,
        needs_both_classes=False,
    ),
    "calibration_intercept": Metric(
        formulas.CALIBRATION_INTERCEPT,
        Interval(),
        0,
        Disclosure(adjusted="is_expected_known", follows="log_odds", error_follows_events=True),
    ),
    "calibration_slope": Metric(
        formulas.CALIBRATION_SLOPE, Interval(), 1, _FINE, ("subgroup_metrics", "periods", "updates"), LINEAR
    ),
    # With the slope and few distinct risks, it would give the number of events.
    "calibration_line_intercept": Metric(
        formulas.LINE_INTERCEPT,
        Interval(),
        0,
        Disclosure(withheld="has_few_risks", adjusted="is_expected_known", follows="log_odds"),
    ),
    "calibration_error_mean": Metric(calibration_error(np.mean), None, -inf, _OF_THE_CURVE, ("updates",)),
    "calibration_error_90": Metric(calibration_error(lambda gaps: np.quantile(gaps, 0.9)), None, -inf, _OF_THE_CURVE),
    "calibration_error_max": Metric(calibration_error(np.max), None, -inf, _OF_THE_CURVE),
    "event_rate": Metric(
        ratio(lambda p: p.events),
        _SHARE,
        None,
        Disclosure(withheld="never", adjusted="always", error_follows_events=True),
        also_in=("periods",),
        needs_both_classes=False,
        needs_risks=False,
    ),
    "auprc": Metric(formulas.AUPRC, _SHARE, inf, _OF_PRECISION, ("subgroups",), needs_risks=False),
    "average_precision": Metric(
        formulas.AVERAGE_PRECISION,
        _SHARE,
        inf,
        Disclosure(adjusted="has_few_risks"),
        also_in=("pairs", "compared"),
        needs_risks=False,
    ),
    # With its standard error, F1 could be solved for the cells of its table.
    "max_f1": Metric(
        formulas.MAX_F1, _SHARE, inf, _OF_PRECISION._replace(hides_error="with_small_cell"), needs_risks=False
    ),
}
# Where rows are censored, these are also given as PatientLevelPrediction defines them, with those rows as non-events.
# Observed/expected is not: beside its twin, it would narrow the rounded number of events.
NO_EVENT = "_no_event"
WITH_NO_EVENT_TWIN = (
    *("auroc", "auprc", "brier", "brier_scaled", "calibration_slope"),
    *("calibration_line_intercept", "calibration_error_mean", "calibration_error_90", "calibration_error_max"),
)


def metrics_where(is_wanted: Callable[[Metric], object]) -> list[str]:
    """Return the names of the metrics whose declaration passes a test."""
    return [name for name, metric in METRICS.items() if is_wanted(metric)]


def metrics_in(table: Table) -> list[str]:
    """Return the names of the metrics that a table shows."""
    return metrics_where(lambda metric: table in metric.also_in)


def estimate(name: str, predictions: Predictions) -> Estimate:
    """Return a metric with its interval, or with the reason why it cannot be estimated."""
    return estimate_with_influence(name, predictions)[0]


def estimate_with_influence(name: str, predictions: Predictions) -> tuple[Estimate, np.ndarray | None]:
    """Return the estimate and, if it has an interval, each row's influence on it."""
    metric = METRICS[name]
    try:
        if not len(predictions):
            raise NotEstimable("there are no rows")
        if predictions.follow_up and not metric.needs_times and not predictions.follow_up.reaches_horizon:
            raise NotEstimable("nobody was followed to the horizon")
        if metric.needs_both_classes:
            _ = predictions.ranking
        value, influence, note = metric.formula.compute(predictions)
    except NotEstimable as reason:
        return Estimate(None, note=str(reason)), None
    if influence is None or metric.interval is None:
        return Estimate(value, note=note), None
    return metric.interval.around(value, predictions.error(influence)), influence


def replicate_metrics(given: Predictions, replicates: int, seed: int) -> dict[str, np.ndarray]:
    """Return the value in each bootstrap replicate of every metric that can be resampled."""
    resamplings = {name: one.formula.resampling for name, one in METRICS.items() if one.formula.resampling}
    return replicate_values(resamplings, given, replicates, seed)


def with_bootstrap(
    found: Mapping[str, Estimate], given: Predictions, replicates: int, seed: int
) -> dict[str, Estimate]:
    """Return the same estimates with percentile intervals, unless a class is too small to be resampled."""
    values = {} if found["auroc"].lower is None else replicate_metrics(given, replicates, seed)
    return {name: percentile_interval(one, values[name]) if name in values else one for name, one in found.items()}
