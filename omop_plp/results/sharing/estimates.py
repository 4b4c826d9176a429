"""Estimates in the form that may leave a site: consistent with the rounded counts, and no finer than their errors.

The tables given here describe each estimate's rows in these columns:
  size, rate               the exact number of rows, and their exact event rate
  shown_rows, shown_rate   the same from the rounded counts
  has_few_risks            the model's risks are so few, or so alike, that its figures follow from a few counts
  is_expected_known        a recipient could work out how many events the model expects
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import round_within
from omop_plp.evaluation.calibration import expit
from omop_plp.evaluation.estimate import Z_95

# The widest step to which a figure is rounded, in standard errors.
USUAL_STEP, POOLED_STEP = 0.5, 0.1
# The same for a standard error, as a share of itself. That of a pooled metric is its weight.
_ERROR_STEP, _POOLED_ERROR_STEP = 0.25, 0.03
_PRECISIONS = ("auprc", "average_precision", "max_f1")
_SHARES = (*_PRECISIONS, "event_rate", "mean_risk")
_POSITIVE = ("brier", "observed_expected")
_CONCORDANCES = ("auroc", "harrell_c", "uno_c")
# Their standard errors are functions of the number of events.
_OF_THE_COUNT = ("event_rate", "observed_expected", "calibration_intercept", "brier")


def shown_estimates(table: pd.DataFrame, step: Any = USUAL_STEP) -> pd.DataFrame:
    """Return the table with its `value`, `lower`, `upper` and `standard_error` as they may be shown."""
    metric = table.metric.str.removesuffix("_uncorrected")
    with np.errstate(all="ignore"):
        error = table.standard_error if "standard_error" in table else _error_of_interval(table, metric)
        value, error = _at_the_shown_rate(table, metric, error)
        error_step = np.where(step < USUAL_STEP, _POOLED_ERROR_STEP, _ERROR_STEP)
        error = pd.Series(round_within(error, error * error_step), table.index)
        # Without errors of their own, these are at least as uncertain as the event rate.
        of_rate = relative_error(table.shown_rate, table.shown_rows)
        width = error.mask((metric == "mean_risk") & error.isna(), value * of_rate)
        of_gap = np.fmax(table.shown_rate * of_rate, value * np.fmax(of_rate, 0.1))
        width = width.mask(metric.str.startswith("calibration_error"), of_gap)
        value = pd.Series(round_within(value, step * width), table.index)
        # Rounded apart, a value and the ends of its interval would narrow each other.
        lower, upper = (round_within(_moved(value, side * Z_95 * error, metric), step * error) for side in (-1, 1))
    return table.assign(value=value, lower=lower, upper=upper, standard_error=error)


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
    """Return the values and standard errors that go with the rounded counts.

    Observed/expected times the mean risk is the event rate, so one of the two must take up the rounding. It is the
    mean risk, which is not pooled, unless the recipient could work that out anyway.
    """
    ratio, others = rate_ratio(table), _ratio(1 - table.shown_rate, 1 - table.rate)
    is_known = table.is_expected_known
    follows_rate = (metric == "event_rate") | metric.str.startswith("calibration_error")
    follows_rate |= metric == np.where(is_known, "observed_expected", "mean_risk")
    follows_rate |= metric.isin(_PRECISIONS) & table.has_few_risks
    factor = ratio.where(follows_rate, 1.0).mask(metric == "brier", ratio * others)
    shift = np.log(ratio / others).where((metric == "calibration_intercept") & is_known, 0.0)
    value = table.value * factor + shift
    spread = _ratio(relative_error(table.shown_rate, table.shown_rows), relative_error(table.rate, table["size"]))
    error = error * factor * spread.where(metric.isin(_OF_THE_COUNT), 1.0)
    return value.mask(metric.isin([*_SHARES, "brier"]), value.clip(upper=1)), error


def _ratio(one: pd.Series, other: pd.Series) -> pd.Series:
    ratio = one / other
    return ratio.where(np.isfinite(ratio) & (ratio > 0), 1.0)


def _error_of_interval(table: pd.DataFrame, metric: pd.Series) -> pd.Series:
    value, lower, upper = table.value, table.lower, table.upper
    # A symmetric interval may have been cut short on one side.
    margin = np.maximum(upper - value, value - lower)
    margin = margin.mask(metric.isin(_POSITIVE), value * np.log(upper / value))
    return margin.mask(metric.isin(_SHARES), value * (1 - value) * (_logit(upper) - _logit(value))) / Z_95


def _moved(value: pd.Series, margin: pd.Series, metric: pd.Series) -> pd.Series:
    """Return one end of each interval, on the scale that the metric's own interval is symmetric on."""
    end = value + margin
    end = end.mask(metric.isin(_CONCORDANCES), end.clip(0, 1)).mask(metric == "brier_scaled", end.clip(upper=1))
    end = end.mask(metric.isin(_POSITIVE), value * np.exp(margin / value))
    return end.mask(metric.isin(_SHARES), expit(_logit(value) + margin / (value * (1 - value))))


def _logit(shares: Any) -> Any:
    return np.log(shares / (1 - shares))
