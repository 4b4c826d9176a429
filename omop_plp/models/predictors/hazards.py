"""Proportional hazards for the outcome and, if there is one, for a competing event."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, is_shaped
from omop_plp.models.predictors.linear import weighted_sums


@dataclass(frozen=True)
class Hazards(Predictor):
    """Gives the log-odds of the outcome by the horizon. Each array has a row for each cause, the outcome first."""

    kind: ClassVar[str] = "hazards"
    measure: ClassVar[str] = "log hazard coefficient"

    intercepts: np.ndarray
    coefficients: np.ndarray
    baselines: np.ndarray  # the hazard that builds up in each stretch of time

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        scores = np.array([weighted_sums(cells, coefficients) for coefficients in self.coefficients])
        return incidence_log_odds(self.intercepts[:, None] + scores, self.baselines)

    @property
    def importance(self) -> np.ndarray:
        return self.coefficients[0]

    def narrowed(self) -> tuple[Self, np.ndarray]:
        used = np.flatnonzero(self.coefficients.any(axis=0))
        return replace(self, coefficients=np.ascontiguousarray(self.coefficients[:, used])), used

    def is_sound(self, width: int) -> bool:
        causes = len(self.intercepts)
        return (
            causes in (1, 2)
            and is_shaped(self.intercepts, causes)
            and is_shaped(self.coefficients, causes, width)
            and is_shaped(self.baselines, causes, self.baselines.shape[-1])
            and bool((self.baselines >= 0).all())
        )


def incidence_log_odds(scores: np.ndarray, baselines: np.ndarray) -> np.ndarray:
    """Return the log-odds of the outcome by the horizon. Within a stretch of time, the hazards are proportional."""
    relative = np.exp(np.clip(scores, -200, 200))
    outcome, competing, free = np.zeros(scores.shape[1]), np.zeros(scores.shape[1]), np.ones(scores.shape[1])
    for baseline in baselines.T:
        hazards = baseline[:, None] * relative
        total = np.maximum(hazards.sum(axis=0), 1e-300)
        leaving = free * -np.expm1(-total) / total
        outcome += leaving * hazards[0]
        competing += leaving * hazards[1:].sum(axis=0)
        free *= np.exp(-total)
    return np.log(np.maximum(outcome, 1e-300)) - np.log(np.maximum(free + competing, 1e-300))
