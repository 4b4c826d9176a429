"""From the log-odds of a model fitted on sampled rows back to true risks."""

from typing import NamedTuple

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, calibration_line
from omop_plp.evaluation.estimate import NotEstimable


class Correction(NamedTuple):
    intercept: float = 0.0
    slope: float = 1.0

    def apply(self, log_odds: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * log_odds

    def then(self, other: "Correction") -> "Correction":
        return Correction(other.intercept + other.slope * self.intercept, other.slope * self.slope)


def nearly_flat(scores: np.ndarray) -> float:
    """The slope for held-out scores that rank people no better than chance: all get about the event rate."""
    return min(0.01 / float(scores.std()), 1.0)


def calibrated(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> Correction:
    """Learnt from held-out scores. It never changes how people rank."""
    try:
        intercept, slope = calibration_line(labels, scores, weights)
        if slope > 0:
            return Correction(intercept, slope)
        slope = nearly_flat(scores)
    except NotEstimable:
        slope = 1.0
    return Correction(calibration_intercept(labels, slope * scores, weights), slope)
