"""A weighted sum of the log-odds of models from several sites."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, is_shaped
from omop_plp.models.preprocess.inputs import Inputs


@dataclass(frozen=True)
class Ensemble(Predictor):
    """It is given the values as they were recorded, since each member imputes with its own site's medians."""

    kind: ClassVar[str] = "ensemble"
    measure: ClassVar[str] = "share of weight"

    intercept: float
    members: tuple[Predictor, ...]
    member_weights: np.ndarray
    # Member after member, the columns that it reads and its medians for them. `ends` says where each member's stop.
    columns: np.ndarray
    medians: np.ndarray
    ends: np.ndarray
    shares: np.ndarray  # of each column, over all members

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        rows, total = np.arange(cells.height), np.full(cells.height, self.intercept)
        for member, weight, inputs in zip(self.members, self.member_weights, self._inputs, strict=True):
            total += weight * member.log_odds(inputs.read(cells, rows))
        return total

    @property
    def importance(self) -> np.ndarray:
        return self.shares

    def is_sound(self, width: int) -> bool:
        count, size = len(self.members), self.columns.size
        return bool(
            np.isfinite(self.intercept)
            and is_shaped(self.member_weights, count)
            and is_shaped(self.ends, count, dtype=np.int64)
            and is_shaped(self.columns, size, dtype=np.int64)
            and is_shaped(self.medians, size)
            and is_shaped(self.shares, width)
            and ((self.columns >= 0) & (self.columns < width)).all()
            and all(
                not (member.holds_rows or isinstance(member, Ensemble))
                and len(np.unique(inputs.columns)) == len(inputs.columns)
                and member.is_sound(len(inputs.columns))
                for member, inputs in zip(self.members, self._inputs, strict=True)
            )
        )

    @property
    def _inputs(self) -> list[Inputs]:
        return list(map(Inputs, np.split(self.columns, self.ends[:-1]), np.split(self.medians, self.ends[:-1])))
