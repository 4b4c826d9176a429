"""A points score whose risks come from a table, or from an equation that is not the logistic one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import bounded_log_odds
from omop_plp.models.predictors.linear import WeightedSum
from omop_plp.study.mapping import RiskMapping

# A sum of decimal points can fall just short of the row that it equals.
_SLACK = 1e-9


@dataclass(frozen=True)
class MappedScore(WeightedSum):
    kind: ClassVar[str] = "mapped_score"
    measure: ClassVar[str] = "score coefficient"

    mapping: RiskMapping

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        return mapped_log_odds(self.mapping, self.sums(cells))

    def is_sound(self, width: int) -> bool:
        return super().is_sound(width) and not self.mapping.is_logistic


def mapped_log_odds(mapping: RiskMapping, points: np.ndarray) -> np.ndarray:
    if mapping.table is None:
        assert mapping.slope and mapping.intercept is not None
        sums = mapping.intercept + mapping.slope * points
        if mapping.baseline_survival is None:
            return sums
        return bounded_log_odds(1 - mapping.baseline_survival ** np.exp(np.minimum(sums, 100)))
    starts, risks = np.transpose(sorted(mapping.table.items()))
    if is_below_table(mapping, points).any():
        raise InputError(
            f"The score can be below {starts[0]:g} points, where its table starts. Add a row for its lowest points."
        )
    return bounded_log_odds(risks)[np.searchsorted(starts, points + _SLACK, "right") - 1]


def is_below_table(mapping: RiskMapping, points: np.ndarray) -> np.ndarray:
    return points + _SLACK < min(mapping.table or [-np.inf])
