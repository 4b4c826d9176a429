"""A weighted sum of other models' log-odds."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, is_shaped


@dataclass(frozen=True)
class Stack(Predictor):
    kind: ClassVar[str] = "stack"
    measure: ClassVar[str] = "share of weight"

    intercept: float
    members: tuple[Predictor, ...]
    member_weights: np.ndarray
    reads: np.ndarray  # members by columns: whether it uses each
    shares: np.ndarray  # of each column, over all members

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        parts = zip(self.members, self.member_weights, self.reads, strict=True)
        return sum(
            (weight * member.log_odds(cells.columns(np.flatnonzero(reads))) for member, weight, reads in parts),
            np.full(cells.height, self.intercept),
        )

    @property
    def importance(self) -> np.ndarray:
        return self.shares

    def narrowed(self) -> tuple[Self, np.ndarray]:
        used = np.flatnonzero(self.reads.any(axis=0))
        return replace(self, reads=self.reads[:, used], shares=self.shares[used]), used

    def is_sound(self, width: int) -> bool:
        return (
            bool(np.isfinite(self.intercept))
            and is_shaped(self.member_weights, len(self.members))
            and is_shaped(self.reads, len(self.members), width, dtype=bool)
            and is_shaped(self.shares, width)
            and all(
                not (member.holds_rows or isinstance(member, Stack)) and member.is_sound(int(reads.sum()))
                for member, reads in zip(self.members, self.reads, strict=True)
            )
        )
