"""The log-loss and its derivatives, in one pass over the rows.

Fitting and calibrating spend much of their time here. The exponential and the logarithm are series, because the
libraries' own take one number at a time on most processors. They are right to about 15 digits.
"""

import math
from typing import NamedTuple

import numpy as np

from omop_plp._utils.jit import kernel

# Beyond this log-odds, a risk is taken to be no smaller, since arithmetic on the smallest numbers is very slow.
_FURTHEST = 300.0
_LOG_2 = math.log(2)
# From the highest power down: exp(x) in powers of x, and artanh(x) / x in powers of x squared.
# Numba vectorises the loop over rows only if these are arrays.
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(13, -1, -1)])
_ARTANH_SERIES = 1 / (2 * np.arange(15, -1, -1) + 1)


class Expansion(NamedTuple):
    """A loss at some linear predictor, with its first and second derivative for each row."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


def summed_log_loss(labels: np.ndarray, log_odds: np.ndarray, weights: np.ndarray) -> Expansion:
    """Return the weighted sum of the rows' log-losses."""
    if not labels.shape == log_odds.shape == weights.shape:
        raise ValueError("Each row needs one label, one score and one weight.")
    gradient, curvature = np.empty(len(labels)), np.empty(len(labels))
    labels, log_odds = np.ascontiguousarray(labels, bool), np.ascontiguousarray(log_odds, float)
    return Expansion(
        _summed(labels, log_odds, np.ascontiguousarray(weights, float), gradient, curvature), gradient, curvature
    )


@kernel
def _summed(
    labels: np.ndarray, log_odds: np.ndarray, weights: np.ndarray, gradient: np.ndarray, curvature: np.ndarray
) -> float:
    total = 0.0
    for row in range(len(labels)):
        sign = -1.0 if labels[row] else 1.0
        against = sign * log_odds[row]  # the log-odds of the label that the row does not have
        size = abs(against) if abs(against) < _FURTHEST else _FURTHEST

        # The lesser odds are exp(-size): a power of 2, which is written as bits, times the exponential of the rest.
        halvings = np.rint(size / _LOG_2)
        rest, odds = halvings * _LOG_2 - size, 0.0
        for term in _EXP_SERIES:
            odds = odds * rest + term
        odds *= np.int64((1023 - np.int32(halvings)) << 52).view(np.float64)

        # log(1 + odds) is twice the artanh of this ratio, which is at most a third.
        ratio, series = odds / (2 + odds), 0.0
        for term in _ARTANH_SERIES:
            series = series * (ratio * ratio) + term
        total += weights[row] * (2 * ratio * series + (0.0 if against < 0 else against))

        greater_risk = 1 / (1 + odds)
        gradient[row] = sign * weights[row] * greater_risk * (odds if against < 0 else 1.0)
        curvature[row] = weights[row] * odds * greater_risk * greater_risk
    return total
