"""A points score whose risks come from a table, or from an equation that is not the logistic one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, bounded_log_odds, is_shaped
from omop_plp.models.predictors.linear import weighted_sums
from omop_plp.study.mapping import RiskMapping

# A sum of decimal points can fall just short of the row that it equals.
_SLACK = 1e-9


@dataclass(frozen=True)
class MappedScore(Predictor):
    kind: ClassVar[str] = "mapped_score"
    measure: ClassVar[str] = "score coefficient"

    intercept: float
    coefficients: np.ndarray
    mapping: RiskMapping

    def points(self, cells: SparseRows) -> np.ndarray:
        return self.intercept + weighted_sums(cells, self.coefficients)

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        points, mapping = self.points(cells), self.mapping
        if mapping.table is None:
            assert mapping.baseline_survival and mapping.slope and mapping.intercept is not None
            ratios = np.exp(np.minimum(mapping.intercept + mapping.slope * points, 100))
            return bounded_log_odds(1 - mapping.baseline_survival**ratios)
        starts, risks = np.transpose(sorted(mapping.table.items()))
        rows = np.searchsorted(starts, points + _SLACK, "right") - 1
        if (rows < 0).any():
            raise InputError(
                f"The score can be below {starts[0]:g} points, where its table starts. Add a row for its lowest points."
            )
        return np.log(risks / (1 - risks))[rows]

    @property
    def importance(self) -> np.ndarray:
        return self.coefficients

    def is_sound(self, width: int) -> bool:
        return (
            is_shaped(self.coefficients, width) and bool(np.isfinite(self.intercept)) and not self.mapping.is_logistic
        )
