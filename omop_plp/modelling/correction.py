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


def calibrated(labels: np.ndarray, scores: np.ndarray) -> Correction:
    """Learnt from held-out scores. It never changes how people rank."""
    try:
        intercept, slope = calibration_line(labels, scores)
        if slope > 0:
            return Correction(intercept, slope)
    except NotEstimable:
        pass
    return Correction(calibration_intercept(labels, scores))
