"""From a learner's scores to true log-odds."""

from typing import NamedTuple

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, calibration_line, expit
from omop_plp.evaluation.estimate import NotEstimable

# The spread of the log-odds of a model that ranks people no better than chance.
_FLAT_SPREAD = 0.01
# A penalty leaves log-odds a little too flat. Far flatter ones come from nearly empty models, whose slope is unstable.
STEEPEST_FOR_LOG_ODDS = 1.5


class Correction(NamedTuple):
    intercept: float = 0.0
    slope: float = 1.0

    def apply(self, log_odds: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * log_odds

    def then(self, other: "Correction") -> "Correction":
        return Correction(other.intercept + other.slope * self.intercept, other.slope * self.slope)


def nearly_flat(scores: np.ndarray) -> float:
    """Return the slope that gives everyone about the event rate, and still keeps their order."""
    return min(_FLAT_SPREAD / float(scores.std()), 1.0)


def is_nearly_flat(log_odds: np.ndarray) -> bool:
    return bool(log_odds.std() <= 1.001 * _FLAT_SPREAD)


def shrunk(slope: float, standard_error: float) -> float:
    """Return the part of a slope that is more than chance, by van Houwelingen's shrinkage factor."""
    return slope * (1 - (standard_error / slope) ** 2) if slope > standard_error else 0.0


def calibrated(
    labels: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray | None = None,
    persons: np.ndarray | None = None,
    steepest: float = np.inf,
) -> Correction:
    """Return the line from held-out scores to log-odds. It never changes how people rank.

    With each row's person, numbered from 0, the slope is shrunk for its uncertainty.
    """
    try:
        intercept, fitted = calibration_line(labels, scores, weights)
    except NotEstimable:
        return Correction(calibration_intercept(labels, scores, weights))
    slope = min(fitted, steepest) if fitted > 0 else nearly_flat(scores)
    if persons is not None:
        risks, counts = expit(intercept + fitted * scores), 1.0 if weights is None else weights
        curvature = counts * risks * (1 - risks)
        centred = scores - np.average(scores, weights=curvature)
        error = float(
            np.linalg.norm(np.bincount(persons, counts * centred * (labels - risks))) / (curvature @ centred**2)
        )
        slope = min(max(shrunk(fitted, error), nearly_flat(scores)), steepest)
    return Correction(intercept if slope == fitted else calibration_intercept(labels, slope * scores, weights), slope)
