import numpy as np
import pytest
from scipy import sparse
from sklearn.neural_network import MLPClassifier

from omop_plp.data.sparse import SparseRows
from omop_plp.models.solvers.adam import NetworkFit


@pytest.mark.parametrize("has_values", [False, True])
def test_the_same_batches_give_scikit_learns_network(has_values):
    rng = np.random.default_rng(0)
    matrix = (rng.random((330, 15)) < 0.3) * (rng.normal(size=(330, 15)) if has_values else 1.0)
    labels, weights = matrix[:, 0] + rng.normal(size=330) > 0.7, rng.uniform(0.5, 2, 330)
    ours = NetworkFit(15, 6, 0.1, 0.01, np.random.RandomState(1))
    theirs = MLPClassifier((6,), alpha=0.1, learning_rate_init=0.01, batch_size=50, shuffle=False, random_state=1)
    for _ in range(8):
        ours.epoch(SparseRows.from_scipy(sparse.csr_matrix(matrix)), labels, weights, np.arange(330), 50)
        theirs.partial_fit(matrix, labels, sample_weight=weights, classes=[False, True])
    np.testing.assert_allclose(ours.first, np.vstack([theirs.coefs_[0], theirs.intercepts_[0]]), atol=1e-9)
    np.testing.assert_allclose(ours.second, np.append(theirs.coefs_[1], theirs.intercepts_[1]), atol=1e-9)
