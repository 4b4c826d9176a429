"""The path solver as scikit-learn estimators that work alone."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import expit
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.losses import CoxLoss, LogisticLoss, Loss
from omop_plp.models.solvers.path import TOLERANCE, PathSolver, Solution


def _checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(rows, 1 if sample_weight is None else sample_weight)
    weights = check_array(
        sample_weight,
        dtype=np.float64,
        order="C",
        ensure_2d=False,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}. It needs one weight for each of {rows} rows.")
    if not weights.any():
        raise ValueError("Every sample weight is zero. At least one must be non-zero.")
    return weights


class _Path(BaseEstimator):
    def __init__(self, penalty: Any = 0.01, l1_ratio: float = 1.0, tol: float = TOLERANCE) -> None:
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.tol = tol

    def _solve(self, X: Any, loss: Loss) -> list[Solution]:
        penalties = np.atleast_1d(np.asarray(self.penalty, float))
        if not (len(penalties) and (penalties > 0).all() and (np.diff(penalties) < 0).all()):
            raise ValueError(f"penalty must be a positive number or a falling sequence of them, not {self.penalty!r}.")
        if not 0 <= self.l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be from 0 to 1, not {self.l1_ratio!r}.")
        solver = PathSolver(_by_column(X), loss, self.l1_ratio, self.tol)
        solver.approach(penalties[0])
        solutions = list(solver.path(penalties))
        self.coef_path_ = np.array([solution.all_coefficients(X.shape[1]) for solution in solutions])
        self.optimality_ = np.array([solution.optimality for solution in solutions])
        return solutions


class LassoClassifier(ClassifierMixin, _Path):
    """Logistic regression with glmnet's elastic-net penalty, as a scikit-learn classifier for sparse or dense data.

    Parameters
    ----------
    penalty : float or sequence of float, default 0.01
        glmnet's lambda. With a decreasing sequence, the whole path is fitted and the model is the last.
    l1_ratio : float, default 1
        glmnet's alpha: 1 is the lasso, and 0 is ridge regression.
    tol : float, optional
        The largest violation of the optimality conditions at which the solver stops.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features)
        The coefficients, on the columns' own scale. Columns are standardised only within the penalty.
    intercept_ : ndarray of shape (1,)
        The intercept, which is not penalised.
    intercept_path_ : ndarray of shape (n_penalties,)
        The intercept at each penalty.
    coef_path_ : ndarray of shape (n_penalties, n_features)
        The coefficients at each penalty.
    optimality_ : ndarray of shape (n_penalties,)
        How far each solution is from the optimum. It is at most `tol`.

    Examples
    --------
    >>> plp.LassoClassifier(penalty=0.01).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[3]])
    array([1])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y, accept_sparse=("csc", "csr"), dtype=(np.float64, np.float32))
        weights = _checked_weights(sample_weight, X.shape[0])
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) > 2:
            raise ValueError(f"Only binary classification is supported, and y has {len(self.classes_)} classes.")
        if len(np.unique(y[weights > 0])) < 2:
            raise ValueError("y has only one class among the rows with weight. It needs two.")

        loss = LogisticLoss(y == self.classes_[1], weights)
        intercepts = [solution.intercept for solution in self._solve(X, loss)]
        self.intercept_path_, self.intercept_ = np.array(intercepts), np.array(intercepts[-1:])
        self.coef_ = self.coef_path_[-1:]
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse=("csr", "csc"), reset=False) @ self.coef_[0] + self.intercept_[0]

    def predict_proba(self, X: Any) -> np.ndarray:
        log_odds = self.decision_function(X)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def predict(self, X: Any) -> np.ndarray:
        is_event = self.decision_function(X) > 0
        return self.classes_[is_event.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags


class CoxnetRegression(_Path):
    """Cox regression with glmnet's elastic-net penalty and Breslow's rule for ties, as a scikit-learn estimator.

    In `fit`, `y` has two columns or fields, as in scikit-survival: whether the event was seen, and the time. `predict`
    returns the log of each row's relative hazard.

    Parameters
    ----------
    penalty : float or sequence of float, default 0.01
        glmnet's lambda. With a decreasing sequence, the whole path is fitted and the model is the last.
    l1_ratio : float, default 1
        glmnet's alpha: 1 is the lasso, and 0 is ridge regression.
    tol : float, optional
        The largest violation of the optimality conditions at which the solver stops.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The log hazard ratios, on the columns' own scale.
    coef_path_ : ndarray of shape (n_penalties, n_features)
        The coefficients at each penalty.
    optimality_ : ndarray of shape (n_penalties,)
        How far each solution is from the optimum. It is at most `tol`.

    Examples
    --------
    >>> plp.CoxnetRegression().fit([[0], [1], [2], [3]], [[0, 4], [1, 3], [1, 1], [1, 2]]).coef_ > 0
    array([ True])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X = validate_data(self, X, accept_sparse=("csc", "csr"), dtype=(np.float64, np.float32))
        given = np.asarray(y)
        columns = np.array([given[name] for name in given.dtype.names] if given.dtype.names else given.T, float)
        if columns.shape != (2, X.shape[0]) or not np.isfinite(columns).all() or not np.isin(columns[0], (0, 1)).all():
            raise ValueError("y needs two columns for each row of X: whether the event was seen, and the time.")
        weights = _checked_weights(sample_weight, X.shape[0])
        if not columns[0] @ weights:
            raise ValueError("y has no event among the rows with weight. It needs one.")
        self._solve(X, CoxLoss(columns[1], columns[0] == 1, weights))
        self.coef_ = self.coef_path_[-1]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The log of each row's relative hazard."""
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse=("csr", "csc"), reset=False) @ self.coef_


def _by_column(X: Any) -> ColumnMatrix:
    if not sparse.issparse(X):
        return ColumnMatrix.of_array(X)
    if X.format == "csr":
        return ColumnMatrix.of(SparseRows.from_scipy(X))
    return ColumnMatrix.of_columns(SparseRows.from_scipy(X.T))
