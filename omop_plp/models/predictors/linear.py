"""Log-odds that are a sum over the columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, is_shaped


@dataclass(frozen=True)
class Linear(Predictor):
    kind: ClassVar[str] = "linear"
    measure: ClassVar[str] = "coefficient"

    intercept: float
    coefficients: np.ndarray

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        return self.intercept + weighted_sums(cells, self.coefficients)

    @property
    def importance(self) -> np.ndarray:
        return self.coefficients

    def narrowed(self, kept: Sequence[int] = ()) -> tuple[Self, np.ndarray]:
        """The columns in `kept` stay even if their coefficients are 0."""
        used = np.union1d(np.flatnonzero(self.coefficients), np.array(kept, np.int64))
        return replace(self, coefficients=self.coefficients[used]), used

    def is_sound(self, width: int) -> bool:
        return is_shaped(self.coefficients, width) and bool(np.isfinite(self.intercept))


@dataclass(frozen=True)
class SecondOrder(Predictor):
    """A linear model with a term for each column's square too, as naive Bayes gives."""

    kind: ClassVar[str] = "second_order"
    measure: ClassVar[str] = "standardised difference"

    intercept: float
    coefficients: np.ndarray
    of_squares: np.ndarray
    differences: np.ndarray

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        squares = replace(cells, values=cells.values**2)
        return self.intercept + weighted_sums(cells, self.coefficients) + weighted_sums(squares, self.of_squares)

    @property
    def importance(self) -> np.ndarray:
        return self.differences

    def is_sound(self, width: int) -> bool:
        arrays = (self.coefficients, self.of_squares, self.differences)
        return all(is_shaped(array, width) for array in arrays) and bool(np.isfinite(self.intercept))


def weighted_sums(cells: SparseRows, weights: np.ndarray) -> np.ndarray:
    return _weighted_sums(cells.starts, cells.indices, cells.values, weights)


@kernel
def _weighted_sums(starts: np.ndarray, indices: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        for cell in range(starts[row], starts[row + 1]):
            sums[row] += weights[indices[cell]] * (values[cell] if len(values) else 1.0)
    return sums
