"""Random-effects meta-analysis."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit

# On one degree of freedom, a 95% interval reaches 12.7 standard errors to each side, which says nothing. These numbers
# of sites leave two, which reach 4.3.
SITES_FOR_AN_INTERVAL, SITES_FOR_A_PREDICTION = 3, 4


class Pooled(NamedTuple):
    """An interval is NaN where there are too few sites for it."""

    value: float
    lower: float
    upper: float
    # Where a new site's true value should fall.
    prediction_lower: float
    prediction_upper: float
    tau: float  # the standard deviation between sites
    i_squared: float
    standard_error: float


def pool(values: np.ndarray, variances: np.ndarray) -> Pooled:
    """Return the pooled estimate, by REML and with Hartung, Knapp, Sidik and Jonkman's interval."""
    count = len(values)
    between = _variance_between_sites(values, variances)
    weights, within = 1 / (variances + between), 1 / variances
    mean = float(weights @ values / weights.sum())
    # With few sites that happen to agree, the unbounded factor would claim more than all their rows together could.
    variance = max(weights @ (values - mean) ** 2 / (count - 1), 1) / weights.sum()
    margin = _margin(count, variance)
    reach = stdtrit(count - 2, 0.975) * np.sqrt(variance + between) if count >= SITES_FOR_A_PREDICTION else np.nan
    typical = (count - 1) * within.sum() / (within.sum() ** 2 - within @ within)
    intervals = mean - margin, mean + margin, mean - reach, mean + reach
    return Pooled(mean, *intervals, between**0.5, between / (between + typical), variance**0.5)


def mean_over_sites(values: np.ndarray) -> tuple[float, float, float]:
    """Return the plain mean of one value for each site, with Student's interval.

    It suits the difference between two models on the same rows, whose standard error no site's summaries give.
    """
    if (count := len(values)) == 0:
        return np.nan, np.nan, np.nan
    mean = float(values.mean())
    margin = _margin(count, float(((values - mean) ** 2).sum()) / max(count - 1, 1) / count)
    return mean, mean - margin, mean + margin


def _margin(sites: int, variance: float) -> float:
    return float(stdtrit(sites - 1, 0.975) * np.sqrt(variance)) if sites >= SITES_FOR_AN_INTERVAL else np.nan


def _variance_between_sites(values: np.ndarray, variances: np.ndarray) -> float:
    """Return the REML estimate. The likelihood can have several peaks, one of them at zero, so all are compared."""

    def slope(between: float | np.ndarray) -> np.ndarray:
        weights = 1 / np.add.outer(between, variances)
        total = weights.sum(axis=-1, keepdims=True)
        residuals = values - (weights * values).sum(axis=-1, keepdims=True) / total
        return (weights**2 * (residuals**2 + 1 / total) - weights).sum(axis=-1)

    def deviance(between: float) -> float:
        weights = 1 / (variances + between)
        residuals = values - weights @ values / weights.sum()
        return float(weights @ residuals**2 - np.log(weights).sum() + np.log(weights.sum()))

    # From one point of this grid to the next, no site's weight changes by more than a few percent.
    grid = np.geomspace(variances.min(), 10 * (np.ptp(values) ** 2 + variances.max()), 1000) - variances.min()
    is_rising = slope(grid) > 0
    peaks = [
        brentq(slope, grid[at], grid[at + 1], xtol=1e-14) for at in np.flatnonzero(is_rising[:-1] & ~is_rising[1:])
    ]
    return min([0.0, *peaks], key=deviance)
