"""What is learnt about the columns from training rows alone."""

import numpy as np

from omop_plp.dataset.sparse import SparseRows
from omop_plp.jit import kernel
from omop_plp.study.settings import Preprocessing


def column_counts(cells: SparseRows, rows: np.ndarray, subject_ids: np.ndarray) -> np.ndarray:
    """For each column, how many rows and how many persons have it. A person's rows must be adjacent."""
    return _count(cells.starts, cells.indices, cells.width, rows, subject_ids).T[:2]


def common_columns(counts: np.ndarray, height: int, rules: Preprocessing) -> np.ndarray:
    rows, persons = counts
    common = (rows >= int(rules.min_fraction * height)) & (persons >= rules.min_persons)
    return np.flatnonzero(common & (rows < height))


@kernel
def _count(
    starts: np.ndarray, indices: np.ndarray, width: int, rows: np.ndarray, subject_ids: np.ndarray
) -> np.ndarray:
    tally = np.zeros((width, 3), np.int32)  # rows, persons, the last person seen
    person = 0
    for position, row in enumerate(rows):
        person += position == 0 or subject_ids[position] != subject_ids[position - 1]
        for column in indices[starts[row] : starts[row + 1]].view(np.uint32):
            tally[column, 0] += 1
            tally[column, 1] += tally[column, 2] != person
            tally[column, 2] = person
    return tally
