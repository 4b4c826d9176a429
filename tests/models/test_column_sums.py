"""The one pass over the columns, against NumPy on the full matrix."""

import numpy as np
import pytest

from omop_plp.data.moments import ColumnSums
from omop_plp.data.sparse import SparseRows


@pytest.mark.parametrize("seed", range(5))
def test_column_sums_equal_numpys(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.choice([-2.5, 0, 0, 0, 1, 1, 3], (60, 12)) * (rng.random(12) < 0.9)
    matrix[:, :3] = matrix[:, :3] > 0
    rows, weights, people = np.sort(rng.permutation(60)[:40]), rng.random(40), np.arange(40) // 3
    found = ColumnSums.of(SparseRows.from_dense(matrix, rng.random((60, 12)) < 0.3), rows, people, weights, True)
    own = matrix[rows]
    expected = {
        "nonzero": (own != 0).sum(axis=0),
        "persons": [len(set(people[column != 0])) for column in own.T],
        "not_ones": (~np.isin(own, (0, 1))).sum(axis=0),
        "total": weights @ own,
        "squares": weights @ own**2,
        "lowest": own.min(axis=0),
        "highest": own.max(axis=0),
        "at_lowest": (own == own.min(axis=0)).sum(axis=0),
        "at_highest": (own == own.max(axis=0)).sum(axis=0),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(found, name), values, atol=1e-12, err_msg=name)
