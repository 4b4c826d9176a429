"""The ranges of the estimates of performance, and of the ends of their intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from omop_plp.evaluation.estimate import Z_95
from omop_plp.evaluation.metrics import METRICS, NO_EVENT, metrics_in
from omop_plp.results.report.ranges.bounds import (
    Range,
    Ranges,
    Rule,
    around,
    half_step,
    looked_up,
    numbers,
    share_range,
    to_digits,
)
from omop_plp.results.report.ranges.sizes import rate_factors
from omop_plp.results.tables import ESTIMATE, EVALUATION
from omop_plp.study.model_key import MODEL

_Tables = Mapping[str, pd.DataFrame]
# How far rounding moves a standard error, as a share of itself, for a pooled metric and for any other.
_FINE_ERROR, _USUAL_ERROR = 0.02, 0.15
# The rounded counts in a rate at a threshold, each of which may be off by half a step.
_ROUNDED_COUNTS = {"sensitivity": 1, "ppv": 1, "specificity": 3, "npv": 3}


def _metrics(table: pd.DataFrame, tables: _Tables) -> Ranges:
    sizes = looked_up(table, tables["sizes"], list(EVALUATION))
    return _estimate(table, table.metric, list(ESTIMATE), sizes, *numbers(table, "standard_error"))


def _updates(table: pd.DataFrame, tables: _Tables) -> Ranges:
    sizes = looked_up(table, tables["sizes"], list(EVALUATION))
    return _estimate(table, table.metric, list(ESTIMATE), sizes)


def _subgroups(table: pd.DataFrame, tables: _Tables) -> Ranges:
    return _side_by_side(table, ("auroc", "observed_expected", "auprc"), _group_sizes(table, tables))


def _periods(table: pd.DataFrame, _: _Tables) -> Ranges:
    sizes = table[["rows", "events", "rounded_to"]].assign(
        margin=table.rounded_to // 2, censored=0.0, has_few_risks=False, is_expected_known=True
    )
    rows, distance, step = numbers(table, "rows", "risk_distance", "rounded_to")
    widest = np.maximum(0.5 / np.sqrt(rows), step / rows)
    found = around(distance, half_step([distance], widest)).within(0, 1).named("risk_distance")
    return found | _side_by_side(table, ("mean_risk", *metrics_in("periods")), sizes)


def _subgroup_metrics(table: pd.DataFrame, tables: _Tables) -> Ranges:
    keys = [*EVALUATION, "grouping", "group"]
    sizes = _group_sizes(looked_up(table, tables["subgroups"], keys), tables)
    of_all_risks = _estimate(table, table.metric, list(ESTIMATE), sizes)
    value, lower, upper, threshold = numbers(table, *ESTIMATE, "threshold")
    own = _at_thresholds(table, sizes)
    at_thresholds = _with_ends(own, list(ESTIMATE), (value, lower, upper), _USUAL_ERROR, 1e-3)
    is_share = (table.metric != "net_benefit").to_numpy()
    at_thresholds = {name: np.where(is_share, ends.clip(0, 1), ends) for name, ends in at_thresholds.items()}
    found = {name: np.where(np.isnan(threshold), ends, at_thresholds[name]) for name, ends in of_all_risks.items()}
    ranges = table[[*keys, "metric", "threshold"]].assign(**found)
    theirs = looked_up(table.assign(group=table.reference), ranges, [*keys, "metric", "threshold"])
    gap = Range(found["value_least"], found["value_most"]).minus(Range(*numbers(theirs, "value_least", "value_most")))
    columns = ["gap", "gap_lower", "gap_upper"]
    shown, gap_lower, gap_upper = numbers(table, *columns)
    gap = gap.where(~np.isnan(shown), around(shown, 0))
    return found | _with_ends(gap, columns, (shown, gap_lower, gap_upper), 2 * _USUAL_ERROR, 0)


def _at_thresholds(table: pd.DataFrame, sizes: pd.DataFrame) -> Range:
    value, lower, threshold = numbers(table, "value", "lower", "threshold")
    rows, events, margin, step, censored = numbers(sizes, "rows", "events", "margin", "rounded_to", "censored")
    half, metric = step // 2 + (censored > 0), table.metric.to_numpy()
    margin = margin + half * (censored > 0)
    # A predictive value's own size is not shared, but Wilson's interval is no narrower than that size allows.
    by_interval = 0.8 * Z_95**2 * lower * (1 - lower) / (value - lower + 1e-3) ** 2
    size = np.select([metric == "sensitivity", metric == "specificity"], [events, rows - events], by_interval)
    counts = table.metric.map(_ROUNDED_COUNTS).to_numpy(float)
    part_margin = half + (counts - 1) * margin
    size_margin = np.where(metric == "sensitivity", margin, 2 * half + (counts - 1) * margin)
    shares = share_range(to_digits(value, 3), size, part_margin, size_margin)
    of_benefit = (half / (1 - threshold) + np.abs(value) * margin) / (rows - margin)
    return to_digits(value, 3).widened(of_benefit).where(metric == "net_benefit", shares)


def _pairs(table: pd.DataFrame, tables: _Tables) -> Ranges:
    value, lower, upper = numbers(table, *ESTIMATE)
    margin = half_step([value, lower, upper], np.fmax(upper - value, value - lower) / Z_95)
    # With three risks or fewer, a model is compared by the two shown AUROCs, which are each rounded by under an error.
    aurocs = tables["metrics"].query("metric == 'auroc' and split == 'test'")
    aurocs = aurocs.assign(half=half_step(numbers(aurocs, *ESTIMATE), *numbers(aurocs, "standard_error")))
    few = tables["sizes"].query("has_few_risks and split == 'test'")[list(MODEL)].merge(aurocs)
    keys = [key for key in MODEL if key not in {*table.differs_in}]
    (coarsest,) = numbers(looked_up(table, few.sort_values("half", ascending=False), keys), "half")
    margin += 2 * np.nan_to_num(coarsest)
    return _with_ends(around(value, margin), list(ESTIMATE), (value, lower, upper), _USUAL_ERROR, margin)


def _pooled(table: pd.DataFrame, _: _Tables) -> Ranges:
    """A pooled figure is withheld unless it is within a tenth of its standard error."""
    value, lower, upper = numbers(table, *ESTIMATE)
    # Too few sites give no interval, but their figure is as rounded as any.
    margin = 0.1 * np.fmax(np.fmax(upper - value, value - lower) / Z_95, *numbers(table, "standard_error"))
    found = _with_ends(around(value, margin), list(ESTIMATE), (value, lower, upper), _USUAL_ERROR, 0)
    lowest, highest = np.array([_limits(name) for name in table.metric], float).reshape(-1, 2).T
    return {name: np.clip(ends, lowest, highest) for name, ends in found.items()}


def _of_auroc(column: str, split: str) -> Rule:
    """Return the rule of a column that is rounded to the same step as the model's AUROC."""

    def rule(table: pd.DataFrame, tables: _Tables) -> Ranges:
        aurocs = tables["metrics"][(tables["metrics"].metric == "auroc") & (tables["metrics"].split == split)]
        own, (value,) = looked_up(table, aurocs, list(MODEL)), numbers(table, column)
        margin = half_step([value, *numbers(own, *ESTIMATE)], *numbers(own, "standard_error"))
        return around(value, margin).named(column)

    return rule


def _group_sizes(groups: pd.DataFrame, tables: _Tables) -> pd.DataFrame:
    whole = looked_up(groups, tables["sizes"], list(EVALUATION))
    rows, events = numbers(groups, "rows", "events")
    half = whole.rounded_to // 2
    # A count that is nearly that of all the rows is shown as theirs.
    is_like_all = (rows == whole.rows) | (events == whole.events)
    is_named = len(tables["subgroup_metrics"]) > 0
    return whole.assign(
        rows=rows,
        events=events,
        margin=half + whole.margin.where(is_like_all, 0),
        is_expected_known=whole.is_expected_known | is_named,
    )


def _side_by_side(table: pd.DataFrame, metrics: tuple[str, ...], sizes: pd.DataFrame) -> Ranges:
    found: Ranges = {}
    for name in metrics:
        found |= _estimate(table, pd.Series(name, table.index), [name, f"{name}_lower", f"{name}_upper"], sizes)
    return found


def _estimate(
    table: pd.DataFrame, metric: pd.Series, columns: list[str], sizes: pd.DataFrame, error: Any = None
) -> Ranges:
    """Return the ranges of estimates that were moved to agree with the rounded counts, and then rounded."""
    value, lower, upper = shown = numbers(table, *columns)
    rows, events, margin, step, censored = numbers(sizes, "rows", "events", "margin", "rounded_to", "censored")
    codes, names = pd.factorize(metric)
    # A gain in AUROC is rounded as an AUROC is.
    bare = [name.removesuffix("_uncorrected").removesuffix(NO_EVENT) for name in names]
    declared = [METRICS.get(name, METRICS["auroc"]) for name in bare]

    def rule(name: str) -> np.ndarray:
        return np.array([getattr(one.disclosure, name) for one in declared])[codes]

    error = np.fmax(upper - value, value - lower) / Z_95 if error is None else error
    of_rate = np.sqrt(1 / np.maximum(events, 1))
    without_error = np.fmax(np.abs(value) * np.fmax(of_rate, 0.1), events / rows * of_rate)
    half = half_step(shown, np.where(error > 0, error, without_error))
    # A model that gives everyone one risk has this AUROC exactly.
    half = np.where((metric == "auroc").to_numpy() & (value == 0.5) & (error == 0), 0, half)
    rounded = around(value, half)

    rate = rate_factors(rows, events, margin, step, (step // 2) * (censored > 0))
    share = events / rows
    others = Range(*(np.maximum(1 - share * end, 1e-3) / (1 - share) for end in (rate.most, rate.least)))
    others = Range(np.nan_to_num(others.least, nan=1, posinf=1), np.nan_to_num(others.most, nan=1, posinf=1))
    is_variance, is_odds = rule("follows") == "variance", rule("follows") == "log_odds"
    factor = Range(rate.least * others.least, rate.most * others.most).where(is_variance, rate)
    scaled = Range(np.maximum(rounded.least, 0) * factor.least, rounded.most * factor.most)
    shifted = Range(rounded.least + np.log(rate.least / others.most), rounded.most + np.log(rate.most / others.least))
    case = rule("adjusted")
    # Only a monitored period is sure to be in the case `is_expected_known`.
    is_adjusted = (case == "always") | ((case == "not is_expected_known") & ("period" not in table))
    for name in ("has_few_risks", "is_expected_known"):
        is_adjusted |= (case == name) & (sizes[name].to_numpy(float, na_value=1) > 0)
    found = shifted.where(is_odds, scaled).where(is_adjusted, rounded)

    is_fine = rule("is_fine") & (2 * half <= 0.11 * error)
    of_counts = np.where(is_adjusted | rule("error_follows_events"), np.fmax(rate.most, 1 / rate.least) - 1, 0)
    slack = np.where(is_fine, _FINE_ERROR, _USUAL_ERROR) + of_counts * np.where(is_adjusted, 1, 0.7)
    ranges = _with_ends(found, columns, (value, lower, upper), slack, half)
    limits = np.array(list(map(_limits, bare))).reshape(-1, 2)[codes]
    return {name: np.clip(ends, *limits.T) for name, ends in ranges.items()}


def _limits(metric: str) -> tuple[float, float]:
    if metric not in METRICS:
        return -np.inf, np.inf
    if (interval := METRICS[metric].interval) is None:
        return 0, 1
    return (0 if interval.scale.edges else interval.lowest), interval.highest


def _with_ends(own: Range, columns: list[str], shown: tuple[Any, Any, Any], slack: Any, half: Any) -> Ranges:
    """Return the value's range, and ends that hold the exact interval. Its arms may be longer by the share `slack`."""
    value, lower, upper = shown
    ends = Range(own.least - (value - lower + half) * (1 + slack), own.most + (upper - value + half) * (1 + slack))
    least, most = ends.named("").values()
    return own.named(columns[0]) | {f"{columns[1]}_least": least, f"{columns[2]}_most": most}


RULES: dict[str, Rule] = {
    "metrics": _metrics,
    "updates": _updates,
    "subgroups": _subgroups,
    "subgroup_metrics": _subgroup_metrics,
    "periods": _periods,
    "paired_tests": _pairs,
    "comparisons": _pairs,
    "pooled": _pooled,
    "left_out": _pooled,
    "tuning": _of_auroc("cv_auroc", "cv"),
    "permutation": _of_auroc("auroc_lost", "test"),
}
