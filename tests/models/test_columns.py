"""The solver's matrix in blocks, and flags beside values, against plain arrays."""

import numpy as np
import pytest
from scipy import sparse

import omop_plp as plp
from omop_plp._utils.cores import Cores
from omop_plp.data.design import DesignMatrix
from omop_plp.data.moments import ColumnSums
from omop_plp.data.sparse import MixedRows, SparseRows
from omop_plp.models.solvers import kernels, quadratic
from omop_plp.models.solvers.columns import ColumnMatrix, in_blocks
from omop_plp.omop.covariates.assembly import side_by_side

HEIGHT = 2 * kernels.BLOCK_ROWS + 1000
KINDS = {"flags": slice(0, 3), "values": slice(3, 6), "more flags": slice(6, 8)}


@pytest.fixture(scope="module")
def array():
    rng = np.random.default_rng(0)
    array = 1.0 * (rng.random((HEIGHT, 8)) < [0.3, 0.001, 0, 1, 0.2, 0.01, 0.9, 0.05])
    array[:, KINDS["values"]] *= rng.normal(3, 1, (HEIGHT, 3))
    return array


@pytest.fixture(scope="module")
def mixed(array):
    return side_by_side([SparseRows.from_scipy(sparse.csr_matrix(array[:, own])) for own in KINDS.values()])


def assert_holds(matrix, array):
    rng, columns = np.random.default_rng(1), np.arange(array.shape[1])
    weights, coefficients = rng.random(len(array)), rng.normal(size=len(columns))
    np.testing.assert_allclose(matrix.predictor(2.0, columns, coefficients), 2 + array @ coefficients, atol=1e-12)
    means, squares = kernels.moments(matrix.design, columns, weights)
    np.testing.assert_allclose(means, np.average(array, axis=0, weights=weights))
    np.testing.assert_allclose(squares, weights @ (array - means) ** 2)


def test_every_form_of_the_matrix_gives_the_same_products(array, mixed):
    kept = np.random.default_rng(2).random(HEIGHT) < 0.3
    for matrix in ColumnMatrix.of(mixed), ColumnMatrix.of_array(array):
        assert_holds(matrix, array)
        assert_holds(ColumnMatrix(kernels.restrict(matrix.design, np.arange(1, 7), kept)), array[kept, 1:7])
    assert_holds(ColumnMatrix.of_array(array + 1), array + 1)


def test_a_view_has_the_rows_of_its_blocks(array, mixed):
    blocks = in_blocks(np.random.default_rng(3).permutation(HEIGHT))
    view = ColumnMatrix.of_blocks(mixed, blocks, np.array([0, 3, 4, 7]), Cores(2)).only(
        np.array([0, 2]), np.arange(1, 4)
    )
    assert_holds(view, array[np.r_[blocks[0], blocks[2]]][:, [3, 4, 7]])


def test_flags_beside_values_store_no_value_and_read_the_same(array, mixed):
    plain, rows, columns = SparseRows.from_dense(array), np.arange(5, 900, 3), np.array([0, -1, 4, 6])
    is_missing = np.arange(8) == 4
    assert isinstance(mixed, MixedRows)
    np.testing.assert_equal(vars(mixed.take(rows, columns)), vars(plain.take(rows, columns)))
    np.testing.assert_equal(ColumnSums.of(mixed, rows), ColumnSums.of(plain, rows))
    ours, theirs = (DesignMatrix.of(cells, is_missing).cells.rows(rows).to_dense() for cells in (mixed, plain))
    np.testing.assert_array_equal(ours, theirs)
    assert "values" not in vars(mixed)
    assert (mixed.to_scipy() != sparse.csr_matrix(array)).nnz == 0


def test_sweeps_on_a_sample_of_rows_reach_the_same_solution(array, monkeypatch):
    labels = np.random.default_rng(4).random(HEIGHT) < 1 / (1 + np.exp(2 - array[:, [0, 1, 7]].sum(axis=1)))
    model, matrix = plp.LassoClassifier(1e-4, tol=1e-13), sparse.csc_matrix(array)
    exact = model.fit(matrix, labels).coef_
    monkeypatch.setattr(quadratic, "_MOST_SKETCHED", 2000)
    np.testing.assert_allclose(model.fit(matrix, labels).coef_, exact, atol=1e-4)
