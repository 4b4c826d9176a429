"""A matrix in the form that the solver's kernels take. `kernels` describes it."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.jit import kernel
from omop_plp.data.sparse import SparseRows
from omop_plp.models.solvers import kernels
from omop_plp.models.solvers.kernels import BLOCK_ROWS


class ColumnMatrix:
    def __init__(self, design: kernels.Compressed) -> None:
        firsts, ends, tops, _, _, self.is_binary = self.design = design
        self.height, self.width = int(tops[-1]), len(self.is_binary)
        self.cells_in_column = (ends - firsts).sum(axis=0, dtype=np.int64)
        # Where most cells are stored, products of whole columns beat the sparse kernels.
        self.is_dense = 2 * self.cells_in_column.sum() > self.height * self.width

    @classmethod
    def of(cls, cells: SparseRows) -> Self:
        return cls.of_blocks(cells, in_blocks(np.arange(cells.height)), np.arange(cells.width), Cores())

    @classmethod
    def of_blocks(cls, cells: SparseRows, blocks: Sequence[np.ndarray], columns: np.ndarray, cores: Cores) -> Self:
        """Return some columns of the rows in these blocks. The cells are read in place, with no copy in between."""
        place = np.full(cells.width, -1, np.int32)
        place[columns] = np.arange(len(columns))
        parts = [(part.starts, part.indices, part.values, np.where(own, place, -1)) for part, own in cells.parts]
        counts, is_binary = np.zeros((len(blocks), len(columns)), np.uint64), np.ones(len(columns), bool)

        def count(block: int) -> None:
            for part in parts:
                _count(*part, blocks[block], counts[block], is_binary)

        cores.map(count, range(len(blocks)))
        # The columns with values come first, so that the array of values can end where the flags begin.
        by_kind = np.array([counts * ~is_binary, counts * is_binary])
        ends = np.cumsum(by_kind).reshape(by_kind.shape)
        ends = np.where(is_binary, ends[1], ends[0])
        rows, values = np.empty(counts.sum(), np.uint16), np.empty(by_kind[0].sum())

        def fill(block: int) -> None:
            for part in parts:
                _fill(*part, blocks[block], ends[block] - counts[block], rows, values)

        cores.map(fill, range(len(blocks)))
        return cls((ends - counts, ends, _tops([len(block) for block in blocks]), rows, values, is_binary))

    @classmethod
    def of_columns(cls, by_column: SparseRows) -> Self:
        """Return the transpose of `by_column`, whose values it shares."""
        tops = np.r_[0 : by_column.width : BLOCK_ROWS, by_column.width].astype(np.uint64)
        bounds, is_binary = _cut(by_column.starts, by_column.indices, by_column.values, tops)
        # The blocks start at multiples of 2^16, so the cast leaves each row's place in its block.
        return cls((bounds[:-1], bounds[1:], tops, by_column.indices.astype(np.uint16), by_column.values, is_binary))

    @classmethod
    def of_array(cls, array: np.ndarray) -> Self:
        """Return the matrix of an array. If most cells are not 0, it stores them all, and may share the array."""
        if 2 * np.count_nonzero(array != 0) <= array.size:
            return cls.of_columns(SparseRows.from_dense(array.T))
        height, width = array.shape
        tops = np.r_[0:height:BLOCK_ROWS, height].astype(np.uint64)
        bounds = tops[:, None] + np.arange(0, array.size, height, dtype=np.uint64)
        rows, values = np.tile(np.arange(height).astype(np.uint16), width), np.require(array.T, np.float64, ["C", "W"])
        return cls((bounds[:-1], bounds[1:], tops, rows, values.ravel(), np.zeros(width, bool)))

    def only(self, blocks: np.ndarray, columns: np.ndarray) -> "ColumnMatrix":
        """Return a view of some blocks of some columns."""
        firsts, ends, tops, rows, values, is_binary = self.design
        kept = np.ix_(blocks, columns)
        return ColumnMatrix((firsts[kept], ends[kept], _tops(np.diff(tops)[blocks]), rows, values, is_binary[columns]))

    def predictor(self, intercept: float, columns: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        total = np.empty(self.height)  # NumPy asks the system for large pages, and Numba does not.
        kernels.combine(self.design, columns, coefficients, intercept, total)
        return total


def in_blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, max(-(-len(rows) // BLOCK_ROWS), 1))


def _tops(heights: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.r_[0, np.cumsum(heights, dtype=np.int64)].astype(np.uint64)


@kernel
def _count(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    place: np.ndarray,
    block: np.ndarray,
    counts: np.ndarray,
    is_binary: np.ndarray,
) -> None:
    seen = np.zeros(len(place), np.uint32)
    for row in block:
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.uint32(indices[cell])
            seen[column] += 1
            if len(values) and values[cell] != 1 and place[column] >= 0:
                is_binary[place[column]] = False
    for old, new in enumerate(place):
        if new >= 0:
            counts[new] = seen[old]


@kernel
def _fill(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    place: np.ndarray,
    block: np.ndarray,
    next_free: np.ndarray,
    new_rows: np.ndarray,
    new_values: np.ndarray,
) -> None:
    for position, row in enumerate(block):
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = place[np.uint32(indices[cell])]
            if column >= 0:
                target = next_free[np.uint32(column)]
                next_free[np.uint32(column)] = target + np.uint64(1)
                new_rows[target] = position
                if target < len(new_values):
                    new_values[target] = values[cell]


@kernel
def _cut(starts: np.ndarray, rows: np.ndarray, values: np.ndarray, tops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each block starts in each column, and which columns are binary."""
    bounds, is_binary = np.empty((len(tops), len(starts) - 1), np.uint64), np.ones(len(starts) - 1, np.bool_)
    for column in range(len(starts) - 1):
        first, end = starts[column], starts[column + 1]
        for block, top in enumerate(tops):
            bounds[block, column] = first + np.searchsorted(rows[first:end], np.int64(top))
        for value in values[first:end]:
            if value != 1:
                is_binary[column] = False
                break
    return bounds, is_binary
