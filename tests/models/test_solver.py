"""Our path solver against glmnet."""

import numpy as np
import pytest
from glmnet import LogitNet
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from omop_plp import LassoClassifier
from tests.helpers import risky_matrix, train, trainer_for


def objective(matrix, labels, weights, l1_ratio, penalty, intercept, coefficients):
    share = weights / weights.sum()
    squared = matrix.multiply(matrix) if sparse.issparse(matrix) else matrix**2
    scaled = coefficients * np.sqrt(np.maximum(share @ squared - (share @ matrix) ** 2, 0))
    log_odds = intercept + matrix @ coefficients
    loss = share @ (np.logaddexp(0, log_odds) - labels * log_odds)
    return loss + penalty * (l1_ratio * np.abs(scaled).sum() + (1 - l1_ratio) / 2 * scaled @ scaled)


def problem(kind, request):
    rng = np.random.default_rng(1)
    if kind == "claims":
        data = request.getfixturevalue("simulated")
        population = data.population("nausea")[:5000]
        matrix = data.matrix[population.index].astype(float)
        return matrix[:, matrix.getnnz(axis=0) >= 30], population.outcome_count.to_numpy() > 0
    matrix, labels = risky_matrix(2, rows=1500, columns=60)
    if kind == "mixed":
        matrix[:, 5:25] *= rng.normal(5, 3, (1500, 20))
        matrix[:, 30], matrix[:, 31], matrix[:, 32] = 1 - matrix[:, 0], matrix[:, 1], 0
    if kind == "dense":
        return (matrix + rng.normal(size=(1500, 1)) + rng.normal(size=matrix.shape) / 3 + 50) * np.arange(1, 61), labels
    return sparse.csr_matrix(matrix), labels


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("kind", "l1_ratio"), [("binary", 1), ("binary", 0.3), ("mixed", 1), ("dense", 1), ("dense", 0.5), ("claims", 1)]
)
def test_objective_is_glmnets_or_below_along_the_path(request, kind, l1_ratio, weighted):
    matrix, labels = problem(kind, request)
    weights = (
        np.random.default_rng(3).integers(1, 4, len(labels)) * (1.0 + 4 * labels) if weighted else np.ones(len(labels))
    )
    least = 0.03 if kind == "claims" else 1e-4
    oracle = LogitNet(alpha=l1_ratio, n_splits=0, min_lambda_ratio=least, tol=1e-10, max_iter=10**7)
    oracle.fit(matrix, labels, weights)
    ours = LassoClassifier(oracle.lambda_path_, l1_ratio).fit(matrix, labels, weights)
    assert len(oracle.lambda_path_) > 30
    for step, penalty in enumerate(oracle.lambda_path_):
        shared = (matrix, labels, weights, l1_ratio, penalty)
        theirs = objective(*shared, oracle.intercept_path_[0, step], oracle.coef_path_[0, :, step])
        assert objective(*shared, ours.intercept_path_[step], ours.coef_path_[step]) <= theirs * (1 + 1e-6), step
    assert ours.optimality_.max() <= ours.tol


def test_weights_equal_copies():
    matrix, labels = risky_matrix(4)
    copies = np.random.default_rng(0).integers(0, 4, len(labels))
    weighted = LassoClassifier(0.005, tol=1e-14).fit(matrix, labels, copies)
    copied = LassoClassifier(0.005, tol=1e-14).fit(matrix.repeat(copies, axis=0), labels.repeat(copies))
    assert np.count_nonzero(weighted.coef_) > 5
    np.testing.assert_allclose(weighted.coef_, copied.coef_, atol=1e-5)


def test_it_is_a_scikit_learn_estimator():
    check_estimator(LassoClassifier(tol=1e-22), on_skip=None)


def test_both_solvers_tune_to_the_same_model():
    ours, glmnets = (
        train(trainer_for(*risky_matrix(5), learners=[{"lasso": {"solver": solver}}]))
        for solver in ("native", "glmnet")
    )
    assert ours.tuned.best.settings == glmnets.tuned.best.settings
    np.testing.assert_allclose(ours.predictor.coefficients, glmnets.predictor.coefficients, atol=5e-3)


def test_the_lambdas_are_glmnets():
    matrix, labels = risky_matrix(6)
    trainer = trainer_for(matrix, labels, training={"search": "exhaustive", "flag_penalty": "sd"})
    lambdas = [trial.settings["lambda"] for trial in train(trainer).tuned.trials]
    theirs = LogitNet(n_splits=0).fit(matrix[~trainer.split.is_test], labels[~trainer.split.is_test]).lambda_path_
    assert len(lambdas) == 100
    np.testing.assert_allclose(lambdas[: len(theirs)], theirs, rtol=1e-6)


@pytest.mark.parametrize(("rows", "columns"), [(120, 900), (500, 320)])
def test_logistic_regression_converges_on_many_correlated_columns(rows, columns):
    """As in radiomics, where the classes can be separated and the columns are nearly collinear."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(rows, 60)) * np.geomspace(1, 1e-2, 60)
    matrix = np.exp(factors @ rng.normal(size=(60, columns)) / 4) + rng.normal(size=(rows, columns)) / 1000
    labels = rng.random(rows) < 0.4
    trainer = trainer_for(matrix, labels, learners="logistic_regression", split={"test_fraction": 0})
    standard = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    theirs = LogisticRegression(C=100, solver="newton-cholesky", tol=1e-10).fit(standard, labels)
    found = train(trainer).predictor.log_odds(trainer.design.cells)
    np.testing.assert_allclose(found, theirs.decision_function(standard), atol=0.01)
