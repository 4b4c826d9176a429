"""The tables that describe one set of predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.records import Records
from omop_plp.evaluation.estimate import Estimate
from omop_plp.evaluation.metrics import METRICS, NO_EVENT, WITH_NO_EVENT_TWIN, estimate, with_bootstrap
from omop_plp.evaluation.predictions import Predictions, without_summation_error
from omop_plp.evaluation.subgroups import Grouping, subgroup_tables
from omop_plp.evaluation.thresholds import cutoff_table, threshold_table
from omop_plp.study.settings import Evaluation

# Risks are grouped at fixed, round cuts: a quantile would be one person's risk.
_DECADE = np.r_[100:200:5, 200:500:10, 500:1000:20]
RISK_CUTS = np.r_[0, np.concatenate([_DECADE / 10**power for power in (7, 6, 5, 4, 3)])]
# The shares of the events, and of all rows, near which they are cut.
_EVENT_CUTS, _ROW_CUTS = np.arange(1, 28) / 28, np.arange(1, 5) / 5
_SMOOTH_POINTS = 15
SMOOTH_TRIM = 25
_CURVE_STEPS = 12
NOT_A_RISK = Estimate(None, note="the model gives points, not risks")


def evaluate(
    predictions: Predictions,
    uncorrected: np.ndarray,
    rules: Evaluation,
    seed: int = 0,
    groupings: Mapping[str, Grouping] | None = None,
    gives_risks: bool = True,
    cutoffs: Mapping[str, float] | None = None,
) -> dict[str, Records]:
    """Return the metrics and the calibration, with and without the correction for sampling.

    With `groupings`, the curves, thresholds and subgroups are returned too.
    """
    order, uncorrected = np.argsort(predictions.scores, kind="stable"), without_summation_error(uncorrected)
    after = predictions[order]
    is_corrected = not np.array_equal(without_summation_error(predictions.scores), uncorrected)
    before = replace(after, scores=uncorrected[order]) if is_corrected else after
    metrics = estimates(after, rules, seed, gives_risks)
    earlier = estimates(before, rules, seed, known=metrics) if is_corrected else metrics
    counts = {"rows": len(after), "events": int(after.labels.sum())}
    tables = {
        "metrics": [
            {"metric": name + suffix, **one._asdict(), **counts}
            for suffix, found in (("", metrics), ("_uncorrected", earlier), (NO_EVENT, _uncensored(after, gives_risks)))
            for name, one in found.items()
        ],
        "evaluations": [counts | _smallest_cells(after)],
    }
    if len(after) and gives_risks and (not after.follow_up or after.follow_up.reaches_horizon):
        tables["calibration"] = [
            {"corrected": corrected, **row}
            for corrected, p in ((True, after), (False, before))
            for row in _calibration(p, rules.calibration_bins)
        ]
        if groupings is not None:
            tables["risk_groups"] = _risk_groups(after, before)
            tables["smooth_calibration"] = _smooth_calibration(after)
            tables["thresholds"] = threshold_table(after, rules.thresholds)
            tables["cutoffs"] = cutoff_table(after, cutoffs or {})
            tables["survival_curves"] = _survival_curves(after, (cutoffs or {}).get("mean", after.risks.mean()))
            thresholds = None if rules.subgroups is None else rules.thresholds
            found = [
                subgroup_tables(after, name, one._replace(of_row=one.of_row[order]), thresholds)
                for name, one in groupings.items()
            ]
            tables["subgroups"] = [row for wide, _ in found for row in wide]
            tables["subgroup_metrics"] = [row for _, detailed in found for row in detailed]
    return tables


def estimates(
    p: Predictions, rules: Evaluation, seed: int, gives_risks: bool = True, known: Mapping[str, Estimate] | None = None
) -> dict[str, Estimate]:
    """Return every metric that applies. Those that need only the order are taken from `known`, if it is given."""
    found = {}
    for name, metric in METRICS.items():
        if metric.needs_times and not p.is_survival:
            continue
        if metric.needs_risks:
            found[name] = estimate(name, p) if gives_risks else NOT_A_RISK
        else:
            found[name] = known[name] if known else estimate(name, p)
    return with_bootstrap(found, p, rules.bootstrap, seed) if rules.bootstrap else found


def _uncensored(p: Predictions, gives_risks: bool) -> dict[str, Estimate]:
    """Return the metrics with each censored row as a non-event, or none if the population has no such row."""
    if not p.follow_up or p.is_survival:
        return {}
    plain = replace(p, follow_up=None)
    return {
        name: estimate(name, plain) if gives_risks or not METRICS[name].needs_risks else NOT_A_RISK
        for name in WITH_NO_EVENT_TWIN
    }


def averaged(repeats: Sequence[Records]) -> Records:
    """Return the mean metrics of repeated cross-validation. The repeats share people, so intervals do not narrow."""
    return [
        rows[0]
        | {
            name: None if None in (values := [row[name] for row in rows]) else float(np.mean(values))
            for name in ("value", "lower", "upper", "standard_error")
        }
        for rows in zip(*repeats, strict=True)
    ]


def _calibration(p: Predictions, bins: int) -> Records:
    """Return right-closed quantile bins of ascending risks.

    Ties stay together, so there may be fewer than asked for.
    """
    tops = np.unique(p.scores[np.arange(1, bins + 1) * (len(p) - 1) // bins])
    group = np.searchsorted(tops, p.scores)
    rows, events, risks = (np.bincount(group, term) for term in (None, p.labels, p.risks))
    return [
        {"bin": one + 1, "rows": int(rows[one]), "events": int(events[one])}
        | {"predicted": float(risks[one] / rows[one]), "observed": observed}
        for one, observed in enumerate(p.observed_in(group).tolist())
    ]


def _survival_curves(p: Predictions, cutoff: float) -> Records:
    """Return each risk group's cumulative risk at evenly spaced times. A step at each event would reveal its time."""
    if not (p.follow_up and p.is_survival):
        return []
    table, times = [], p.follow_up.horizon * np.arange(1, _CURVE_STEPS + 1) / _CURVE_STEPS
    for group, is_member in (("high risk", p.risks >= cutoff), ("lower risk", p.risks < cutoff)):
        if is_member.any():
            own, seen = p.follow_up[is_member], p.follow_up.time[is_member & p.labels]
            followed = times if own.reaches_horizon else times[times <= own.time.max()]
            table += [
                {"group": group, "rows": len(own.time), "time": time, "risk": risk}
                | {"at_risk": int((own.time >= time).sum()), "events": int((seen <= time).sum())}
                for time, risk in zip(followed.tolist(), own.cumulative_risk(followed).tolist(), strict=True)
            ]
    return table


def _smallest_cells(p: Predictions) -> dict[str, int]:
    """Return the smallest cells for disclosure control, since a model with few distinct risks can reveal them."""
    if not len(p):
        return {"risk_levels": 0, "smallest_at_a_level": 0, "smallest_at_max_f1": 0}
    level = np.cumsum(changes(p.scores)) - 1
    at_levels = np.bincount(2 * level + p.labels)
    cut = p.ranking.best_f1_cut() if p.labels.any() and p.known(~p.labels).any() else np.inf
    at_best = np.bincount(2 * (p.scores >= cut) + p.labels)
    return {
        "risk_levels": int(level[-1]) + 1,
        "smallest_at_a_level": int(at_levels[at_levels > 0].min()),
        "smallest_at_max_f1": int(at_best[at_best > 0].min()),
    }


def _risk_groups(after: Predictions, before: Predictions) -> Records:
    parts = ((after.risks[after.labels], _EVENT_CUTS), (after.risks, _ROW_CUTS))
    quantiles = np.concatenate([risks[(shares * len(risks)).astype(int)] for risks, shares in parts if len(risks)])
    places = np.r_[0, np.searchsorted(RISK_CUTS, quantiles, "right") - 1]
    if len(of_events := parts[0][0]) <= len(_EVENT_CUTS):
        # Each event is then a step of the ROC curve, which needs a cut on both sides.
        places = np.r_[places, np.searchsorted(RISK_CUTS, of_events, "right")].clip(max=len(RISK_CUTS) - 1)
    cuts = RISK_CUTS[np.unique(places)]
    group = np.searchsorted(cuts, after.risks, "right") - 1
    rows, events, risks, uncorrected = (
        np.bincount(group, term) for term in (None, after.labels, after.risks, before.risks)
    )
    observed = after.observed_in(group)
    return [
        {
            "risk_from": float(cuts[one]),
            "rows": int(rows[one]),
            "events": int(events[one]),
            "observed": float(observed[one]),
            "predicted": float(risks[one] / rows[one]),
            "predicted_uncorrected": float(uncorrected[one] / rows[one]),
        }
        for one in np.flatnonzero(rows)
    ]


def _smooth_calibration(p: Predictions) -> Records:
    """Return points of the smooth calibration curve, without its ends, where it rests on few people."""
    if 2 * (trim := max(len(p) // 100, SMOOTH_TRIM)) >= len(p):
        return []
    cuts = RISK_CUTS[(p.risks[trim] <= RISK_CUTS) & (p.risks[-1 - trim] >= RISK_CUTS)]
    if len(cuts) > _SMOOTH_POINTS:
        cuts = cuts[np.linspace(0, len(cuts) - 1, _SMOOTH_POINTS).round().astype(int)]
    observed = np.clip(np.interp(cuts, *p.smooth), 0, 1)
    return [{"predicted": x, "observed": y} for x, y in zip(cuts.tolist(), observed.tolist(), strict=True)]
