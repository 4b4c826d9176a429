"""Models that score a row by its distance from training rows, and so hold those rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, is_shaped

_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class _ByDistance(Predictor):
    measure: ClassVar[str] = "standardised difference"
    holds_rows: ClassVar[bool] = True

    scales: np.ndarray
    points: np.ndarray  # training rows, divided by the scales
    pulls: np.ndarray  # how much each counts: positive for an event
    differences: np.ndarray

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        lengths = (self.points**2).sum(axis=1)
        scores = [np.empty(0)]
        for first in range(0, cells.height, step := max(_CELLS_AT_ONCE // max(self.points.shape), 1)):
            rows = cells.rows(np.arange(first, min(first + step, cells.height))).to_dense() / self.scales
            scores.append(self._score(rows @ self.points.T, (rows**2).sum(axis=1), lengths))
        return np.concatenate(scores)

    @property
    def importance(self) -> np.ndarray:
        return self.differences

    def is_sound(self, width: int) -> bool:
        return (
            is_shaped(self.points, len(self.pulls), width)
            and is_shaped(self.pulls, len(self.points))
            and all(is_shaped(array, width) for array in (self.scales, self.differences))
            and bool((self.scales > 0).all())
        )

    def _score(self, products: np.ndarray, own_lengths: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the scores, from the products of rows and points and the squared length of each."""
        raise NotImplementedError


@dataclass(frozen=True)
class Neighbours(_ByDistance):
    kind: ClassVar[str] = "neighbours"

    count: int

    def is_sound(self, width: int) -> bool:
        return super().is_sound(width) and isinstance(self.count, int) and 0 < self.count <= len(self.points)

    def _score(self, products: np.ndarray, own_lengths: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        pulls = self.pulls[_nearest(products, lengths, self.count)]
        share = np.maximum(pulls, 0).sum(axis=1) / np.abs(pulls).sum(axis=1)
        # Half a vote for each side keeps the odds finite.
        return np.log((self.count * share + 0.5) / (self.count * (1 - share) + 0.5))


@dataclass(frozen=True)
class KernelMachine(_ByDistance):
    """An SVM's decision value. It takes a calibration to make log-odds of it."""

    kind: ClassVar[str] = "kernel_machine"

    intercept: float
    gamma: float

    def is_sound(self, width: int) -> bool:
        return super().is_sound(width) and bool(np.isfinite(self.intercept) and 0 < self.gamma < np.inf)

    def _score(self, products: np.ndarray, own_lengths: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self.intercept + np.exp(self.gamma * (2 * products - own_lengths[:, None] - lengths)) @ self.pulls


@kernel
def _nearest(products: np.ndarray, lengths: np.ndarray, count: int) -> np.ndarray:
    """Return each row's nearest points. Of points that are equally near, the first is taken."""
    nearest = np.zeros((len(products), count), np.int64)
    for row, found in enumerate(nearest):
        distances = np.full(count, np.inf)
        for point in range(len(lengths)):
            distance, place = lengths[point] - 2 * products[row, point], count - 1
            if distance < distances[place]:
                while place and distance < distances[place - 1]:
                    distances[place], found[place] = distances[place - 1], found[place - 1]
                    place -= 1
                distances[place], found[place] = distance, point
    return nearest
