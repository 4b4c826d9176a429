"""A compressed sparse matrix that stores no values when it is binary."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from omop_plp._utils.jit import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

NO_VALUES = np.empty(0)
_SMALL = 200_000


@dataclass(frozen=True)
class SparseRows:
    starts: np.ndarray  # int64, one more than there are rows
    indices: np.ndarray  # int32, ascending within a row
    values: np.ndarray  # float64; empty where every cell is 1
    width: int

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SparseRows":
        """Return the rows of a CSR matrix, which may be the transpose of a CSC one."""
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        values = NO_VALUES if (matrix.data == 1).all() else matrix.data.astype(np.float64)
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), values, matrix.shape[1])

    @classmethod
    def from_dense(cls, matrix: np.ndarray, keeps_zeros: np.ndarray | bool = False) -> "SparseRows":
        is_stored = (matrix != 0) | keeps_zeros
        starts = np.r_[0, np.cumsum(is_stored.sum(axis=1), dtype=np.int64)]
        indices = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)[is_stored]
        return cls(starts, indices, matrix[is_stored].astype(np.float64, copy=False), matrix.shape[1])

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @property
    def parts(self) -> list[tuple["SparseRows", np.ndarray]]:
        """The matrices that hold the cells, each with a mask of the columns to read from it. Nothing is copied."""
        return [(self, np.ones(self.width, bool))]

    @property
    def stored(self) -> np.ndarray:
        """Return a value for each cell."""
        return self.values if len(self.values) else np.ones(len(self.indices))

    @property
    def valued_columns(self) -> np.ndarray:
        """The columns that store any other value than 1."""
        others = self.indices[self.values != 1] if len(self.values) else self.indices[:0]
        return np.flatnonzero(np.bincount(others, minlength=self.width))

    @property
    def row_of_cell(self) -> np.ndarray:
        return np.repeat(np.arange(self.height), np.diff(self.starts))

    @property
    def is_dense(self) -> bool:
        """Return whether a full array is no larger, or is small anyway."""
        return self.height * self.width <= max(2 * len(self.indices), _SMALL)

    def dense_row(self, row: int, absent: float = 0) -> np.ndarray:
        first, last = self.starts[row : row + 2]
        dense = np.full(self.width, absent, float)
        dense[self.indices[first:last]] = self.values[first:last] if len(self.values) else 1
        return dense

    def to_dense(self) -> np.ndarray:
        if len(self.values) == self.height * self.width:
            return self.values.reshape(self.height, self.width).copy()
        dense = np.zeros((self.height, self.width))
        dense[self.row_of_cell, self.indices] = self.stored
        return dense

    def scaled(self, scales: np.ndarray) -> "SparseRows":
        """Return the matrix with each column divided by its scale."""
        if (scales == 1).all():
            return self
        return SparseRows(self.starts, self.indices, self.stored / scales[self.indices], self.width)

    def above(self, other: "SparseRows") -> "SparseRows":
        starts = np.r_[self.starts, self.starts[-1] + other.starts[1:]]
        return SparseRows(starts, np.r_[self.indices, other.indices], np.r_[self.stored, other.stored], self.width)

    def rows(self, kept: np.ndarray) -> "SparseRows":
        return self.take(kept, np.arange(self.width))

    def columns(self, kept: np.ndarray) -> "SparseRows":
        return self if np.array_equal(kept, np.arange(self.width)) else self.take(np.arange(self.height), kept)

    def shuffled(self, column: int, rng: np.random.Generator) -> "SparseRows":
        """Return the matrix with one column's values permuted among the rows."""
        row = self.row_of_cell
        row[self.indices == column] = rng.permutation(self.height)[row[self.indices == column]]
        order = np.argsort(row * self.width + self.indices, kind="stable")
        starts = np.r_[0, np.cumsum(np.bincount(row, minlength=self.height))]
        return SparseRows(starts, self.indices[order], self.stored[order], self.width)

    def to_scipy(self, dtype: Any = None) -> "csr_matrix":
        from scipy.sparse import csr_matrix

        values = self.values if len(self.values) else np.ones(len(self.indices), np.float32)
        return csr_matrix((values, self.indices, self.starts), shape=(self.height, self.width), dtype=dtype)

    def take(self, rows: np.ndarray, columns: np.ndarray) -> "SparseRows":
        """Return some rows of some columns. A column of -1 is empty."""
        place = np.full(self.width + 1, -1, np.int32)
        place[columns] = np.arange(len(columns))
        indices, values = self._room_for(_cells_in(self.starts, rows))
        starts = _take(self.starts, self.indices, self.values, rows, place, indices, values)
        taken = SparseRows(starts, indices[: starts[-1]], values[: starts[-1]], len(columns))
        # Transposing twice puts each row's cells in the order of the new columns.
        return taken if (np.diff(columns[columns >= 0]) >= 0).all() else taken.transposed().transposed()

    def transposed(self) -> "SparseRows":
        indices, values = self._room_for(len(self.indices))
        starts = _transpose(self.starts, self.indices, self.values, self.width, indices, values)
        return SparseRows(starts, indices, values, self.height)

    def _room_for(self, cells: int) -> tuple[np.ndarray, np.ndarray]:
        # NumPy asks the system for large pages and Numba does not, which makes filling its arrays much slower.
        return np.empty(cells, np.int32), np.empty(cells if len(self.values) else 0)


class MixedRows(SparseRows):
    """Flags beside a few columns of values. A cell takes 4 bytes instead of 12, until `values` is asked for.

    `pattern` has every cell and no values. `valued` has the cells of the columns that `has_values` marks.
    """

    def __init__(self, pattern: SparseRows, valued: SparseRows, has_values: np.ndarray) -> None:
        vars(self).update(starts=pattern.starts, indices=pattern.indices, width=pattern.width)
        self.pattern, self.valued, self.has_values = pattern, valued, has_values

    @cached_property
    def values(self) -> np.ndarray:
        values = np.ones(len(self.indices))
        values[self.has_values[self.indices]] = self.valued.stored
        return values

    @property
    def parts(self) -> list[tuple[SparseRows, np.ndarray]]:
        return [(self.pattern, ~self.has_values), (self.valued, self.has_values)]

    def take(self, rows: np.ndarray, columns: np.ndarray) -> SparseRows:
        pattern, has_values = self.pattern.take(rows, columns), np.append(self.has_values, False)[columns]
        if not has_values.any():
            return pattern
        return replace(pattern, values=MixedRows(pattern, self.valued.take(rows, columns), has_values).values)


@kernel
def _cells_in(starts: np.ndarray, rows: np.ndarray) -> int:
    count = 0
    for row in rows:
        count += starts[row + 1] - starts[row]
    return count


@kernel
def _take(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    place: np.ndarray,
    new_indices: np.ndarray,
    new_values: np.ndarray,
) -> np.ndarray:
    new_starts = np.zeros(len(rows) + 1, np.int64)
    filled = 0
    for position, row in enumerate(rows):
        # Writing every cell and keeping some is faster than a branch that cannot be predicted.
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = place[np.uint32(indices[cell])]
            new_indices[np.uint64(filled)] = column
            if len(values):
                new_values[filled] = values[cell]
            filled += column >= 0
        new_starts[position + 1] = filled
    return new_starts


@kernel
def _transpose(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    width: int,
    new_indices: np.ndarray,
    new_values: np.ndarray,
) -> np.ndarray:
    new_starts = np.zeros(width + 1, np.int64)
    for column in indices:
        new_starts[np.uint32(column + 1)] += 1
    for column in range(width):
        new_starts[column + 1] += new_starts[column]
    next_free = new_starts.copy()
    for row in range(len(starts) - 1):
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.uint32(indices[cell])
            target = np.uint64(next_free[column])
            next_free[column] += 1
            new_indices[target] = row
            if len(values):
                new_values[target] = values[cell]
    return new_starts
