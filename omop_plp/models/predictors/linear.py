"""Log-odds that are a sum over the columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, is_shaped


@dataclass(frozen=True)
class WeightedSum(Predictor):
    """A predictor that starts from an intercept plus each column times its coefficient."""

    intercept: float
    coefficients: np.ndarray

    def sums(self, cells: SparseRows) -> np.ndarray:
        return self.intercept + weighted_sums(cells, self.coefficients)

    @property
    def importance(self) -> np.ndarray:
        return self.coefficients

    def is_sound(self, width: int) -> bool:
        return is_shaped(self.coefficients, width) and bool(np.isfinite(self.intercept))


@dataclass(frozen=True)
class Linear(WeightedSum):
    kind: ClassVar[str] = "linear"
    measure: ClassVar[str] = "coefficient"

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        return self.sums(cells)

    def narrowed(self, kept: Sequence[int] = ()) -> tuple[Self, np.ndarray]:
        """The columns in `kept` stay even if their coefficients are 0."""
        used = np.union1d(np.flatnonzero(self.coefficients), np.array(kept, np.int64))
        return replace(self, coefficients=self.coefficients[used]), used


@dataclass(frozen=True)
class SecondOrder(WeightedSum):
    """A linear model with a term for each column's square too, as naive Bayes gives."""

    kind: ClassVar[str] = "second_order"
    measure: ClassVar[str] = "standardised difference"

    of_squares: np.ndarray
    differences: np.ndarray

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        return self.sums(cells) + weighted_sums(replace(cells, values=cells.values**2), self.of_squares)

    @property
    def importance(self) -> np.ndarray:
        return self.differences

    def is_sound(self, width: int) -> bool:
        return super().is_sound(width) and is_shaped(self.of_squares, width) and is_shaped(self.differences, width)


def weighted_sums(cells: SparseRows, weights: np.ndarray) -> np.ndarray:
    return _weighted_sums(cells.starts, cells.indices, cells.values, weights)


@kernel
def _weighted_sums(starts: np.ndarray, indices: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        for cell in range(starts[row], starts[row + 1]):
            sums[row] += weights[indices[cell]] * (values[cell] if len(values) else 1.0)
    return sums
