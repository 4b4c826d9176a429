"""What is learnt about the columns from training rows alone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.data.design import DesignMatrix
from omop_plp.data.moments import ColumnSums
from omop_plp.data.sparse import SparseRows
from omop_plp.study.settings import Preprocessing


class Inputs(NamedTuple):
    """The columns of a design that a model reads."""

    columns: np.ndarray
    # What a missing value is taken to be; 0 in other columns. Subtracting it imputes, and keeps the matrix sparse.
    medians: np.ndarray

    def read(self, cells: SparseRows, rows: np.ndarray) -> SparseRows:
        taken = cells.take(rows, self.columns)
        if not self.medians.any():
            return taken
        values = taken.stored
        values -= self.medians[taken.indices]
        return replace(taken, values=values)

    def only(self, kept: np.ndarray) -> "Inputs":
        return Inputs(self.columns[kept], self.medians[kept])


def column_counts(cells: SparseRows, rows: np.ndarray, subject_ids: np.ndarray) -> np.ndarray:
    """Return, for each column's values other than 0, the number of rows, of persons, and of values other than 1."""
    return np.array(ColumnSums.of(cells, rows, subject_ids)[:3])


def learn_inputs(design: DesignMatrix, rows: np.ndarray, counts: np.ndarray, rules: Preprocessing) -> Inputs:
    having, persons, not_ones = counts
    common = (having >= int(rules.min_fraction * len(rows))) & (persons >= rules.min_persons)
    # A flag that nearly everyone has rests on the few who lack it.
    columns = np.flatnonzero(common & (len(rows) - having + not_ones >= rules.min_persons))
    medians, imputed = np.zeros(len(columns)), np.flatnonzero(design.is_imputed[columns])
    if len(imputed):
        by_column = design.cells.take(rows, columns[imputed]).transposed()
        medians[imputed] = _medians(by_column.starts, by_column.stored)
        # A value that nearly everyone has rests on the few who have another.
        others = np.add.reduceat(
            1 * (by_column.stored != np.repeat(medians[imputed], np.diff(by_column.starts))), by_column.starts[:-1]
        )
        is_nearly_constant = (others < rules.min_persons) & (2 * others < np.diff(by_column.starts))
        return Inputs(columns, medians).only(np.delete(np.arange(len(columns)), imputed[is_nearly_constant]))
    return Inputs(columns, medians)


@kernel
def _medians(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.array([np.median(values[starts[column] : starts[column + 1]]) for column in range(len(starts) - 1)])
