"""A neural network with one hidden layer."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, is_shaped


@dataclass(frozen=True)
class Network(Predictor):
    kind: ClassVar[str] = "network"
    measure: ClassVar[str] = "size of coefficient"

    into_hidden: np.ndarray  # columns by units
    biases: np.ndarray
    out_of_hidden: np.ndarray
    intercept: float

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        hidden = np.maximum(cells.to_scipy(np.float64) @ self.into_hidden + self.biases, 0)
        return self.intercept + hidden @ self.out_of_hidden

    @property
    def importance(self) -> np.ndarray:
        """Return the size of each column's slope when half of the hidden units are active."""
        return np.abs(self.into_hidden @ self.out_of_hidden) / 2

    def is_sound(self, width: int) -> bool:
        units = len(self.biases)
        return (
            is_shaped(self.into_hidden, width, units)
            and all(is_shaped(array, units) for array in (self.biases, self.out_of_hidden))
            and bool(np.isfinite(self.intercept))
        )
