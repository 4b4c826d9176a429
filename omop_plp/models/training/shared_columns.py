"""One copy of the training rows by column, which the solvers of all the folds and of the final fit share."""

from itertools import chain

import numpy as np

from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.solvers.columns import ColumnMatrix, in_blocks
from omop_plp.models.training.tuning_task import TuningTask


class SharedColumns:
    """Stores the rows fold by fold. A sample that is made of whole folds is then a view, and any other gets a copy."""

    def __init__(self, task: TuningTask) -> None:
        self._source, self._cores = task.whole.source, task.cores
        self._folds = [fold.held_out.rows for fold in task.folds[: len(task.folds) // task.repeats]]
        self._fold_of_row = np.zeros(self._source.height, np.int32)
        for number, rows in enumerate(self._folds):
            self._fold_of_row[rows] = number
        blocks = [in_blocks(rows) for rows in self._folds]
        self._fold_of_block = np.repeat(np.arange(len(blocks)), list(map(len, blocks)))
        sharing = [one for one in (task.whole, *chain(*task.folds)) if self._is_unchanged(one)]
        self._columns = np.unique(np.concatenate([np.arange(0), *(one.inputs.columns for one in sharing)]))
        self._matrix = ColumnMatrix.of_blocks(self._source, list(chain(*blocks)), self._columns, task.cores)

    def of(self, sample: Sample) -> tuple[ColumnMatrix, np.ndarray]:
        """Return the sample's matrix, and for each of its rows the place of that row in the sample."""
        in_order = np.arange(len(sample.labels))
        if not self._is_unchanged(sample):
            return ColumnMatrix.of(sample.cells()), in_order
        fold = self._fold_of_row[sample.rows]
        order, folds = np.argsort(fold, kind="stable"), np.flatnonzero(np.bincount(fold)).tolist()
        if folds and np.array_equal(sample.rows[order], np.concatenate([self._folds[one] for one in folds])):
            blocks = np.flatnonzero(np.isin(self._fold_of_block, folds))
            return self._matrix.only(blocks, np.searchsorted(self._columns, sample.inputs.columns)), order
        return ColumnMatrix.of_blocks(
            self._source, in_blocks(sample.rows), sample.inputs.columns, self._cores
        ), in_order

    def _is_unchanged(self, sample: Sample) -> bool:
        """Return whether the sample's cells are those of the source, with nothing imputed or added."""
        is_added_to = sample.synthetic is not None or len(sample.splines.column)
        return sample.source is self._source and not (is_added_to or sample.inputs.medians.any())
