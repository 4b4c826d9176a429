"""Random-effects meta-analysis."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtrit


class Pooled(NamedTuple):
    value: float
    lower: float
    upper: float
    # Where a new site's true value should fall. It needs three sites.
    prediction_lower: float
    prediction_upper: float
    tau: float  # the standard deviation between sites
    i_squared: float


def pool(values: np.ndarray, variances: np.ndarray) -> Pooled:
    """REML for the variance between sites, and Hartung, Knapp, Sidik and Jonkman's interval."""
    count = len(values)

    def slope(between: float) -> float:
        weights = 1 / (variances + between)
        residuals = values - weights @ values / weights.sum()
        return float(weights**2 @ residuals**2 - weights.sum() + weights @ weights / weights.sum())

    between = brentq(slope, 0, 10 * (np.ptp(values) ** 2 + variances.max()), xtol=1e-14) if slope(0) > 0 else 0.0
    weights, within = 1 / (variances + between), 1 / variances
    mean = float(weights @ values / weights.sum())
    # With few sites that happen to agree, the unbounded factor would claim more than all their rows together could.
    variance = max(weights @ (values - mean) ** 2 / (count - 1), 1) / weights.sum()
    margin = stdtrit(count - 1, 0.975) * np.sqrt(variance)
    reach = stdtrit(count - 2, 0.975) * np.sqrt(variance + between) if count > 2 else np.nan
    typical = (count - 1) * within.sum() / (within.sum() ** 2 - within @ within)
    return Pooled(
        mean, mean - margin, mean + margin, mean - reach, mean + reach, between**0.5, between / (between + typical)
    )
