"""Statistics of each column over some rows. They all come from one pass, `ColumnSums.of`."""

from typing import NamedTuple

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.data.design import DesignMatrix
from omop_plp.data.sparse import NO_VALUES, SparseRows


class ColumnSums(NamedTuple):
    """Each field has an item for each column. Only `total` and `squares` are weighted."""

    nonzero: np.ndarray  # rows with a value other than 0
    persons: np.ndarray  # distinct people among those rows
    not_ones: np.ndarray  # rows with a value other than 0 and 1
    total: np.ndarray
    squares: np.ndarray
    lowest: np.ndarray  # infinite without any value
    highest: np.ndarray
    at_lowest: np.ndarray  # rows with that value
    at_highest: np.ndarray
    stored: np.ndarray  # rows with a cell, even of 0

    @classmethod
    def of(
        cls,
        cells: SparseRows,
        rows: np.ndarray,
        subject_ids: np.ndarray | None = None,
        weights: np.ndarray = NO_VALUES,
        absent_is_zero: bool = False,
    ) -> "ColumnSums":
        """Return the sums over these rows. `subject_ids` and `weights` go with them; a person's rows are adjacent."""
        people = rows if subject_ids is None else subject_ids
        counts, sums = np.empty((cells.width, 4), np.int32), np.empty((cells.width, 8))
        for part, own in cells.parts:
            found = _sums(part.starts, part.indices, part.values, part.width, rows, people, weights, absent_is_zero)
            counts[own], sums[own] = found[0][own], found[1][own]
        return cls(*counts.T[:3], *sums.T[:7])


class Moments(NamedTuple):
    """The mean and spread of each column. Where absent cells are missing, they are of the rows with a value."""

    having: np.ndarray  # rows with a value, or where absent is 0, with another value than 0
    mean: np.ndarray
    spread: np.ndarray
    is_binary: np.ndarray
    # The rows that the mean rests on: where nearly all share the lowest or the highest value, the others.
    behind: np.ndarray

    @classmethod
    def of(cls, design: DesignMatrix, rows: np.ndarray) -> "Moments":
        sums, is_imputed = ColumnSums.of(design.cells, rows), design.is_imputed
        count = np.maximum(np.where(is_imputed, sums.stored, len(rows)), 1)
        mean = sums.total / count
        spread = np.sqrt(np.maximum(sums.squares / count - mean**2, 0))
        having = np.where(is_imputed, sums.stored, sums.nonzero).astype(np.int64)
        others = having - np.maximum(sums.at_lowest, sums.at_highest).astype(np.int64)
        behind = np.where(is_imputed & (others > 0) & (2 * others < having), others, having)
        return cls(having, mean, spread, ~is_imputed & (sums.not_ones == 0), behind)


def standardised_difference(
    mean: np.ndarray, spread: np.ndarray, other_mean: np.ndarray, other_spread: np.ndarray
) -> np.ndarray:
    pooled = np.sqrt((spread**2 + other_spread**2) / 2)
    return (mean - other_mean) / np.where(pooled > 0, pooled, np.inf)


def share_spread(share: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(share * (1 - share), 0))


@kernel
def _sums(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    width: int,
    rows: np.ndarray,
    subject_ids: np.ndarray,
    weights: np.ndarray,
    absent_is_zero: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the fields of `ColumnSums` in order. The last count is the last person seen, and the last sum is the
    weight of the ones. Most cells are 1, so they are only counted, and are added to the sums at the end."""
    counts, sums = np.zeros((width, 4), np.int32), np.zeros((width, 8))
    sums[:, 2], sums[:, 3] = np.inf, -np.inf

    def add(column: int | np.integer, value: float, times: float, weight: float) -> None:
        sums[column, 0] += weight * value
        sums[column, 1] += weight * value * value
        if value < sums[column, 2]:
            sums[column, 2], sums[column, 4] = value, 0
        if value > sums[column, 3]:
            sums[column, 3], sums[column, 5] = value, 0
        sums[column, 4] += times * (value == sums[column, 2])
        sums[column, 5] += times * (value == sums[column, 3])

    person = 0
    for position, row in enumerate(rows):
        person += position == 0 or subject_ids[position] != subject_ids[position - 1]
        weight = weights[position] if len(weights) else 1.0
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.uint32(indices[cell])
            if len(values) and values[cell] != 1:
                add(column, values[cell], 1, weight)
                sums[column, 6] += 1
                if values[cell] == 0:
                    continue
                counts[column, 2] += 1
            elif len(weights):
                sums[column, 7] += weight
            counts[column, 0] += 1
            counts[column, 1] += counts[column, 3] != person
            counts[column, 3] = person
    for place in range(width):
        ones = counts[place, 0] - counts[place, 2]
        if ones > 0:
            add(place, 1.0, ones, sums[place, 7] if len(weights) else ones)
            sums[place, 6] += ones
        if absent_is_zero and sums[place, 6] < len(rows):
            add(place, 0.0, len(rows) - sums[place, 6], 0.0)
    return counts, sums
