"""From a learner's scores to true log-odds."""

from typing import NamedTuple

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, calibration_line, expit
from omop_plp.evaluation.estimate import NotEstimable

# The spread of the log-odds of a model that ranks people no better than chance.
_FLAT_SPREAD = 0.01
# A penalty leaves log-odds a little too flat. Far flatter ones come from nearly empty models, whose slope is unstable.
STEEPEST_FOR_LOG_ODDS = 1.5
# A slope of fewer standard errors than this is weak evidence.
_CLEAR_EVIDENCE = 3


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
        error = slope_error(labels, scores, weights, persons, Correction(intercept, fitted))
        slope = min(max(shrunk(fitted, error), nearly_flat(scores)), steepest)
    return Correction(intercept if slope == fitted else calibration_intercept(labels, slope * scores, weights), slope)


def is_weak(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray, persons: np.ndarray) -> bool:
    """Return whether held-out scores predict the labels by too little to rule chance out."""
    try:
        line = Correction(*calibration_line(labels, scores, weights))
    except NotEstimable:
        return bool(np.ptp(scores) < 1e-9)
    return line.slope < _CLEAR_EVIDENCE * slope_error(labels, scores, weights, persons, line)


def slope_error(
    labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None, persons: np.ndarray, line: Correction
) -> float:
    """Return the standard error of a fitted line's slope, clustered by person."""
    risks, counts = expit(line.apply(scores)), 1.0 if weights is None else weights
    curvature = counts * risks * (1 - risks)
    centred = scores - np.average(scores, weights=curvature)
    return float(np.linalg.norm(np.bincount(persons, counts * centred * (labels - risks))) / (curvature @ centred**2))
