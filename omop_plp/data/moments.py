"""The mean and spread of each column over some rows."""

from typing import NamedTuple

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.data.design import DesignMatrix


class Moments(NamedTuple):
    """Where absent cells are missing, over the rows that have a value."""

    having: np.ndarray  # rows with a value, or where absent is 0, with another value than 0
    mean: np.ndarray
    spread: np.ndarray
    is_binary: np.ndarray
    # The rows that the mean rests on: where nearly all share the lowest or the highest value, the others.
    behind: np.ndarray

    @classmethod
    def of(cls, design: DesignMatrix, rows: np.ndarray) -> "Moments":
        cells, is_imputed = design.cells, design.is_imputed
        stored, nonzero, total, squares = _sums(cells.starts, cells.indices, cells.values, cells.width, rows)
        count = np.maximum(np.where(is_imputed, stored, len(rows)), 1)
        mean = total / count
        spread = np.sqrt(np.maximum(squares / count - mean**2, 0))
        is_binary = ~is_imputed & (total == nonzero) & (squares == nonzero)
        having = np.where(is_imputed, stored, nonzero).astype(np.int64)
        if not is_imputed.any():
            return cls(having, mean, spread, is_binary, having)
        others = having - _at_an_extreme(cells.starts, cells.indices, cells.values, cells.width, rows)
        return cls(
            having, mean, spread, is_binary, np.where(is_imputed & (others > 0) & (2 * others < having), others, having)
        )


def standardised_difference(
    mean: np.ndarray, spread: np.ndarray, other_mean: np.ndarray, other_spread: np.ndarray
) -> np.ndarray:
    pooled = np.sqrt((spread**2 + other_spread**2) / 2)
    return (mean - other_mean) / np.where(pooled > 0, pooled, np.inf)


def share_spread(share: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(share * (1 - share), 0))


@kernel
def _sums(starts: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int, rows: np.ndarray) -> np.ndarray:
    sums = np.zeros((4, width))
    stored, nonzero, total, squares = sums[0], sums[1], sums[2], sums[3]
    for row in rows:
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.uint32(indices[cell])
            stored[column] += 1
            if len(values):
                nonzero[column] += values[cell] != 0
                total[column] += values[cell]
                squares[column] += values[cell] ** 2
    if not len(values):
        nonzero[:] = total[:] = squares[:] = stored
    return sums


@kernel
def _at_an_extreme(
    starts: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int, rows: np.ndarray
) -> np.ndarray:
    """How many cells have a column's lowest value, or its highest if those are more."""
    extremes, counts = np.full((2, width), -np.inf), np.zeros((2, width), np.int64)
    for row in rows:
        for cell in range(starts[row], starts[row + 1]):
            for side in range(2):
                column, value = indices[cell], values[cell] * (2 * side - 1)
                if value > extremes[side, column]:
                    extremes[side, column], counts[side, column] = value, 0
                counts[side, column] += value == extremes[side, column]
    return np.maximum(counts[0], counts[1])
