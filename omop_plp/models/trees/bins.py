"""A matrix whose values are replaced by the numbers of their bins, laid out for growing trees."""

from typing import NamedTuple

import numpy as np

from omop_plp._utils.jit import kernel, prefetch
from omop_plp.data.sparse import SparseRows

# A column with no more distinct values than this has a bin for each, so its splits are exact.
MOST_BINS = 1024
# A column of values that more of the rows have than this is read by row number, and not from a list of its rows.
_DENSE_SHARE = 0.1
_LARGEST = np.finfo(np.float32).max


class Bins(NamedTuple):
    """Each column's bins, in ascending order. The value 0, which absent cells have, always has its own bin."""

    first: np.ndarray  # for each column, where its bins start in `lowest` and `highest`
    of_zero: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray


class Lists(NamedTuple):
    """The rows of each column, or the columns of each row."""

    starts: np.ndarray
    indices: np.ndarray


class FlagBits(NamedTuple):
    """Which of a few rows have each flag."""

    rows: np.ndarray
    bits: np.ndarray  # for each 64 of these rows, a word for each column


class BinnedMatrix(NamedTuple):
    bins: Bins
    is_flag: np.ndarray
    by_column: Lists
    bin_of_cell: np.ndarray  # in the order of `by_column`; empty if there are only flags
    dense_place: np.ndarray  # for each column, its line of `dense`, or -1
    dense: np.ndarray  # a bin for every row
    flags_by_row: Lists

    @classmethod
    def of(cls, cells: SparseRows) -> "BinnedMatrix":
        columns = cells.transposed()
        by_column, is_flag = Lists(columns.starts, columns.indices), np.ones(cells.width, bool)
        is_flag[cells.valued_columns] = False
        # Trees compare values as 32-bit numbers.
        values = columns.values.clip(-_LARGEST, _LARGEST).astype(np.float32)
        order = np.zeros(len(values), np.int32)
        for own in map(slice, columns.starts[:-1][~is_flag].tolist(), columns.starts[1:][~is_flag].tolist()):
            order[own] = values[own].argsort()
        bins, bin_of_cell = _binned(columns.starts, values, order, is_flag)

        is_dense = ~is_flag & (np.diff(columns.starts) > _DENSE_SHARE * cells.height)
        dense = _in_full(by_column, bin_of_cell, np.flatnonzero(is_dense), bins.of_zero, cells.height)
        flags = cells if is_flag.all() else cells.columns(np.where(is_flag, np.arange(cells.width), -1))
        # Growing is limited by the processor's caches, so shorter numbers are faster.
        by_row = Lists(flags.starts, flags.indices.astype(np.uint16 if cells.width <= 2**16 else np.int32))
        dense_place = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
        return cls(bins, is_flag, by_column, bin_of_cell, dense_place, dense, by_row)

    @property
    def width(self) -> int:
        return len(self.is_flag)


@kernel
def flag_bits(by_row: Lists, rows: np.ndarray, width: int) -> FlagBits:
    (starts, indices), bits = by_row, np.empty(((len(rows) + 63) // 64, width), np.uint64)
    for word in range(len(bits)):
        own = bits[word]
        own[:] = 0
        for place in range(64 * word, min(64 * word + 64, len(rows))):
            prefetch(starts, rows[min(place + 8, len(rows) - 1)])
            ahead = starts[rows[min(place + 4, len(rows) - 1)]]
            for step in range(4):
                prefetch(indices, ahead + 32 * step)
            bit = np.uint64(1) << np.uint64(place & 63)
            for cell in range(np.uint64(starts[rows[place]]), np.uint64(starts[rows[place] + 1])):
                own[np.uint32(indices[cell])] |= bit
    return FlagBits(rows.copy(), bits)


@kernel
def _binned(starts: np.ndarray, values: np.ndarray, order: np.ndarray, is_flag: np.ndarray) -> tuple[Bins, np.ndarray]:
    """Return the bins, and each cell's bin. `order` sorts the values within each column that is not a flag."""
    width, room = len(is_flag), 0
    for column in range(width):
        room += 2 if is_flag[column] else min(starts[column + 1] - starts[column] + 1, MOST_BINS)
    first, of_zero = np.zeros(width + 1, np.int64), np.zeros(width, np.uint16)
    lowest, highest, of_cell = np.zeros(room), np.zeros(room), np.ones(len(values), np.uint16)
    for column in range(width):
        own, offset = slice(starts[column], starts[column + 1]), first[column]
        if is_flag[column]:
            count, lowest[offset + 1], highest[offset + 1] = 2, 1, 1
        else:
            count, zero = _fill_bins(values[own], order[own], of_cell[own], lowest[offset:], highest[offset:])
            of_zero[column] = zero
        first[column + 1] = offset + count
    return Bins(first, of_zero, lowest, highest), of_cell


@kernel
def _fill_bins(
    values: np.ndarray, order: np.ndarray, of_cell: np.ndarray, lowest: np.ndarray, highest: np.ndarray
) -> tuple[int, int]:
    """Put one column's cells into bins of about equal size. Return the number of bins, and the bin of 0."""
    distinct = 1
    for place in range(1, len(order)):
        distinct += values[order[place]] != values[order[place - 1]]
    least = 1 if distinct < MOST_BINS else len(order) // (MOST_BINS - 3) + 1
    count, zero, size = 0, -1, least
    for cell in order:
        value = values[cell]
        if zero < 0 <= value:
            count, zero, size = count + 1, count, least
        if value != 0:
            if size >= least and (not count or value != highest[count - 1]):
                lowest[count], count, size = value, count + 1, 0
            highest[count - 1], size = value, size + 1
        of_cell[cell] = count - 1
    return (count + 1, count) if zero < 0 else (count, zero)


@kernel
def _in_full(by_column: Lists, bins: np.ndarray, columns: np.ndarray, of_zero: np.ndarray, height: int) -> np.ndarray:
    dense = np.empty((len(columns), height), np.uint16)
    for line, column in enumerate(columns):
        dense[line, :] = of_zero[column]
        for cell in range(by_column.starts[column], by_column.starts[column + 1]):
            dense[line, by_column.indices[cell]] = bins[cell]
    return dense
