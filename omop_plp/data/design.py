"""The matrix as learners see it."""

from dataclasses import dataclass

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.data.sparse import MixedRows, SparseRows


@dataclass(frozen=True)
class DesignMatrix:
    """Each column whose absent cells are missing is followed by one that flags the rows that have a value."""

    cells: SparseRows
    # For each column, the covariate's column in the dataset. It ascends.
    covariate: np.ndarray

    @classmethod
    def of(cls, cells: SparseRows, absent_is_missing: np.ndarray) -> "DesignMatrix":
        covariate = np.repeat(np.arange(cells.width), 1 + absent_is_missing)
        if len(covariate) == cells.width:
            return cls(cells, covariate)
        first = np.searchsorted(covariate, np.arange(cells.width))

        def flagged(one: SparseRows) -> SparseRows:
            starts, indices, values = _with_indicators(one.starts, one.indices, one.values, first, absent_is_missing)
            return SparseRows(starts, indices, values, len(covariate))

        if isinstance(cells, MixedRows):
            return cls(MixedRows(flagged(cells.pattern), flagged(cells.valued), cells.has_values[covariate]), covariate)
        return cls(flagged(cells), covariate)

    @property
    def is_indicator(self) -> np.ndarray:
        return np.diff(self.covariate, prepend=-1) == 0

    @property
    def is_imputed(self) -> np.ndarray:
        return np.roll(self.is_indicator, -1)


@kernel
def _with_indicators(
    starts: np.ndarray, indices: np.ndarray, values: np.ndarray, first: np.ndarray, is_flagged: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = len(indices)
    for column in indices:
        size += is_flagged[column]
    new_starts, new_indices = np.zeros_like(starts), np.empty(size, np.int32)
    new_values = np.ones(size if len(values) else 0)
    filled = 0
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            column = indices[cell]
            new_indices[filled] = first[column]
            if len(values):
                new_values[filled] = values[cell]
            filled += 1
            if is_flagged[column]:
                new_indices[filled] = first[column] + 1
                filled += 1
        new_starts[row + 1] = filled
    return new_starts, new_indices, new_values
