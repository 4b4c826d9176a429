"""The grids that parameters are rounded to, and the rounding of a model's overall level and slope."""

from typing import Any

import numpy as np

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.rounding import significant
from omop_plp.evaluation.calibration import expit, shift_to

# This many consecutive counts of events give the same rounded parameter.
EVENTS_IN_A_STEP = 4
# Rounding to this share of a standard error adds half a percent to a parameter's variance.
SHARE_OF_ERROR = 0.25
# With no more distinct risks than this, a recipient can list the tables of counts that fit a model.
_FEW_LEVELS = 64


def on_grid(values: Any, longest_step: Any) -> Any:
    """Return the nearest multiples of `grid_step(longest_step)`."""
    step = grid_step(longest_step)
    return without_float_error(np.round(values / step) * step)


def grid_step(longest: Any) -> Any:
    """Return the largest of 1, 2 and 5 times a power of ten that is at most `longest`."""
    longest = np.clip(longest, 1e-100, 1e100) * (1 + 1e-9)
    power = 10.0 ** np.floor(np.log10(longest))
    return power * np.select([longest >= 5 * power, longest >= 2 * power], [5, 2], 1)


def without_float_error(values: Any) -> Any:
    """Return 0.3 for 0.30000000000000004, and 0 for -0."""
    return significant(values, 13) + 0.0


def coarse_count(counts: Any) -> Any:
    """Return the middle of each count's run of five. Two runs make up one count rounded to ten, so knowing both
    says no more than knowing the run."""
    return np.floor((counts + 0.5) / 5) * 5 + 2


def coarse_lower_bound(people: int) -> int:
    """Return the highest of the usual minimum cell counts that the people reach: 1, 11 or a multiple of 5."""
    return 11 if 11 <= people < 15 else max(people // 5 * 5, 1)


def has_few_levels(scores: np.ndarray) -> bool:
    return distinct_count(scores) <= _FEW_LEVELS


def information(log_odds: np.ndarray) -> float:
    """Return the Fisher information on an intercept. One event moves the intercept by its inverse."""
    rate = float(expit(log_odds).mean())
    return max(len(log_odds) * rate * (1 - rate), 1.0)


def coarse_mean_risk(log_odds: np.ndarray) -> float:
    """Return the mean risk that follows from coarse counts of the rows and of the rarer class."""
    rate, rows = float(expit(log_odds).mean()), len(log_odds)
    rarer = float(coarse_count(min(rate, 1 - rate) * rows) / coarse_count(rows))
    return rarer if rate <= 0.5 else 1 - rarer


def intercept_step(log_odds: np.ndarray) -> float:
    """Return the step for an intercept that was set by `coarse_mean_risk`."""
    return max(SHARE_OF_ERROR / information(log_odds) ** 0.5, 2 / information(log_odds))


def levelling_intercept(scores: np.ndarray, exact: np.ndarray) -> float:
    """Return the rounded intercept that gives `scores` the coarse mean risk of the log-odds `exact`."""
    return float(on_grid(shift_to(coarse_mean_risk(exact), scores), intercept_step(exact)))


def rounded_slope(slope: float, scores: np.ndarray, exact: np.ndarray) -> float:
    """Return a calibration slope with the digits that its standard error warrants. It stays above 0."""
    error = 1 / max(information(exact) ** 0.5 * float(scores.std()), 1e-9)
    return float(on_grid(slope, min(SHARE_OF_ERROR * error, slope / 10)))
