"""Estimates in the form that may leave a site: consistent with the rounded counts, and no finer than their errors.

The tables given here describe each estimate's rows in these columns:
  size, rate               the exact number of rows, and their exact event rate
  shown_rows, shown_rate   the same from the rounded counts
  has_few_risks            the model's risks are so few, or so alike, that its figures follow from a few counts
  is_expected_known        a recipient could work out how many events the model expects
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within, significant
from omop_plp.evaluation.estimate import Interval
from omop_plp.evaluation.metrics import METRICS, NO_EVENT, Disclosure, Metric, When, metrics_where
from omop_plp.models.rounding.steps import grid_step

_Names = TypeVar("_Names", pd.Series, pd.Index)
# The widest step to which a figure is rounded, in standard errors.
USUAL_STEP, POOLED_STEP = 0.5, 0.1
# The same for a standard error, as a share of itself. That of a pooled metric is its weight.
_ERROR_STEP, _POOLED_ERROR_STEP = 0.25, 0.03


def are_where(names: pd.Series, is_wanted: Callable[[Metric], object]) -> pd.Series:
    """Return which of these metrics, corrected or not, have a declaration that passes a test."""
    codes, distinct = pd.factorize(names)
    return pd.Series(_declared(distinct).isin(metrics_where(is_wanted))[codes], names.index)


def applies(table: pd.DataFrame, rule: Callable[[Disclosure], When]) -> pd.Series:
    """Return the rows of the table that are in the case which this disclosure rule of their metric names."""
    cases = {name: rule(one.disclosure) for name, one in METRICS.items()}
    case_of_row = _declared(table.metric).map(cases)
    found = case_of_row == "always"
    for case in {*case_of_row.dropna()} - {"always", "never"}:
        found |= (case_of_row == case) & (table[case.removeprefix("not ")] != case.startswith("not "))
    return found


def shown_estimates(table: pd.DataFrame, step: Any = USUAL_STEP) -> pd.DataFrame:
    """Return the table with its `value`, `lower`, `upper` and `standard_error` as they may be shown."""
    metric = _declared(table.metric)
    if (is_crude := table.metric.str.endswith(NO_EVENT)).any():
        # These follow the events that were seen, and not those that there would have been without censoring.
        crude = {"rate": table.size_with / table["size"], "shown_rate": table.shown_events / table.shown_rows}
        table = table.assign(**{name: table[name].mask(is_crude, rate) for name, rate in crude.items()})
    with np.errstate(all="ignore"):
        if (error := table.get("standard_error")) is None:
            error = _by_interval(metric, lambda interval: interval.error(table.value, table.lower, table.upper))
        value, error = _at_the_shown_rate(table, metric, error)
        error = pd.Series(round_within(error, error * _error_step(step)), table.index)
        # Without errors of their own, these are at least as uncertain as the event rate.
        of_rate = relative_error(table.shown_rate, table.shown_rows)
        has_no_error = are_where(metric, lambda one: one.disclosure.hides_error == "always") & error.isna()
        of_gap = np.fmax(table.shown_rate * of_rate, value * np.fmax(of_rate, 0.1))
        width = error.mask(has_no_error, value * of_rate).mask(are_where(metric, lambda one: not one.interval), of_gap)
        value = pd.Series(round_within(value, step * width), table.index)
        # Rounded apart, a value and the ends of its interval would narrow each other.
        lower = round_within(_by_interval(metric, lambda interval: interval.end(value, error, -1)), step * error)
        upper = round_within(_by_interval(metric, lambda interval: interval.end(value, error, 1)), step * error)
    return table.assign(value=value, lower=lower, upper=upper, standard_error=error)


def rounding_margins(shown: pd.DataFrame) -> pd.DataFrame:
    """Return pooled metrics with how far each value, and each standard error as a share, may be from the exact one.

    The margins come from the shown figures and the rounded counts alone.
    """
    error, of_counts = shown.standard_error, shown.rate_margin
    of_value = (shown.value * of_counts).where(applies(shown, lambda rule: rule.adjusted), 0)
    of_error = (of_counts / 2).where(are_where(shown.metric, lambda one: one.disclosure.error_follows_events), 0)
    return shown.assign(
        value_margin=significant(of_value + grid_step(shown.fine_step * error) / 2, 2),
        error_margin=significant(of_error + grid_step(_error_step(shown.fine_step) * error) / error / 2, 2),
    )


def with_shown_metrics(table: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Return a table that has a column for each of these metrics, and for its interval's ends, as it may be shown."""
    for name in metrics:
        columns = {"value": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
        shown = shown_estimates(table.assign(metric=name, **{part: table[own] for part, own in columns.items()}))
        table = table.assign(**{own: shown[part] for part, own in columns.items()})
    return table


def relative_error(rate: pd.Series, rows: pd.Series) -> pd.Series:
    """Return the binomial standard error of a rate, as a share of the rate."""
    return np.sqrt((1 - rate) / (rate * rows))


def rate_ratio(table: pd.DataFrame) -> pd.Series:
    """Return the event rate of the rounded counts over the exact one."""
    return _ratio(table.shown_rate, table.rate)


def _at_the_shown_rate(table: pd.DataFrame, metric: pd.Series, error: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the values and standard errors that go with the rounded counts."""
    ratio, others = rate_ratio(table), _ratio(1 - table.shown_rate, 1 - table.rate)
    follows = metric.map({name: one.disclosure.follows for name, one in METRICS.items()})
    follows = follows.where(applies(table, lambda rule: rule.adjusted))
    factor = ratio.where(follows == "rate", 1.0).mask(follows == "variance", ratio * others)
    value = table.value * factor + np.log(ratio / others).where(follows == "log_odds", 0.0)
    spread = _ratio(relative_error(table.shown_rate, table.shown_rows), relative_error(table.rate, table["size"]))
    error = error * factor * spread.where(are_where(metric, lambda one: one.disclosure.error_follows_events), 1.0)
    return _by_interval(metric, lambda interval: value.clip(upper=interval.highest)), error


def _error_step(step: Any) -> np.ndarray:
    return np.where(step < USUAL_STEP, _POOLED_ERROR_STEP, _ERROR_STEP)


def _declared(names: _Names) -> _Names:
    """Return the declared metric of which each of these is a form."""
    return names.str.removesuffix("_uncorrected").str.removesuffix(NO_EVENT)


def _ratio(one: pd.Series, other: pd.Series) -> pd.Series:
    ratio = one / other
    return ratio.where(np.isfinite(ratio) & (ratio > 0), 1.0)


def _by_interval(metric: pd.Series, work: Callable[[Interval], pd.Series]) -> pd.Series:
    """Return each row of `work`, called with its own metric's kind of interval. A difference has the plain kind."""
    found = work(Interval())
    for interval in {METRICS[name].interval for name in METRICS.keys() & {*metric}}:
        if interval:
            found = found.mask(
                metric.isin([name for name in METRICS if METRICS[name].interval == interval]), work(interval)
            )
    return found
