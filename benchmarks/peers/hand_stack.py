"""The hand stack: DuckDB and pandas, imbalanced-learn pipelines under GridSearchCV, and python-glmnet.

usage: hand_stack.py SITE FOLDS LEARNER,... SAMPLER,...
FOLDS is a CSV of subject_id and fold (-1 for the test set), so that both sides are scored on the same people.
Prints each model's test AUROC.
"""

import sys
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import plain_sql
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import Pipeline
from imblearn.under_sampling import RandomUnderSampler
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit


def make_sampler(label: str) -> Any:
    if label == "none":
        return "passthrough"
    kind, ratio = label.split(":")
    sampler = RandomUnderSampler if kind == "undersample" else RandomOverSampler
    return sampler(sampling_strategy=1 / float(ratio), random_state=42)


def lasso_path(X: Any, y: np.ndarray, sampler: Any, lambdas: np.ndarray | None = None) -> Any:
    from glmnet import LogitNet

    if sampler != "passthrough":
        X, y = sampler.fit_resample(X, y)
    return LogitNet(n_splits=0, lambda_path=lambdas, min_lambda_ratio=1e-2 if X.shape[0] < X.shape[1] else 1e-4).fit(
        X, y
    )


def lasso(X: Any, y: np.ndarray, folds: np.ndarray, sampler: Any, X_test: Any) -> np.ndarray:
    whole = lasso_path(X, y, sampler)
    fits = Parallel(n_jobs=-1)(
        delayed(lasso_path)(X[folds != fold], y[folds != fold], sampler, whole.lambda_path_) for fold in range(3)
    )
    reached = min(fit.n_lambda_ for fit in fits)
    pooled = np.empty((len(y), reached))
    for fold, fit in enumerate(fits):
        pooled[folds == fold] = (X[folds == fold] @ fit.coef_path_[0] + fit.intercept_path_[0])[:, :reached]
    best = np.argmax([roc_auc_score(y, scores) for scores in pooled.T])
    return X_test @ whole.coef_path_[0, :, best]


def trees(learner: str, X: Any, y: np.ndarray, folds: np.ndarray, sampler: Any, X_test: Any) -> np.ndarray:
    if learner == "xgboost":
        from xgboost import XGBClassifier

        model = XGBClassifier(min_child_weight=2, n_jobs=1, random_state=42)
        grid = {"n_estimators": [100, 300], "max_depth": [4, 6, 8], "learning_rate": [0.01, 0.05, 0.1, 0.3]}
    else:
        from sklearn.ensemble import RandomForestClassifier

        model = RandomForestClassifier(100, max_depth=17, random_state=42)
        grid = {"min_samples_split": [2, 5], "min_samples_leaf": [1, 10], "max_samples": [None, 0.9]}
    pipeline = Pipeline([("sampler", sampler), ("model", model)])
    grid = {f"model__{name}": values for name, values in grid.items()}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=PredefinedSplit(folds), n_jobs=-1, refit=False).fit(
        X, y
    )
    # The refit gets all cores too.
    return pipeline.set_params(**search.best_params_, model__n_jobs=-1).fit(X, y).predict_proba(X_test)[:, 1]


def main(site: str, folds_file: str, learners: str, samplers: str) -> None:
    with duckdb.connect(site, read_only=True) as db:
        matrix, subjects = plain_sql.to_matrix(db.sql(plain_sql.covariates_sql(plain_sql.CONDITIONS)).df())
        people = (
            db.sql(plain_sql.TARGET + plain_sql.LABELS).df().merge(pd.read_csv(folds_file)).sort_values("subject_id")
        )
    matrix = matrix[pd.Index(subjects).get_indexer(people.subject_id)]
    labels, folds = people.label.to_numpy(int), people.fold.to_numpy()
    training = folds >= 0
    matrix = matrix[:, matrix[training].getnnz(axis=0) >= max(10, training.sum() // 1000)]
    for learner in learners.split(","):
        for sampler in samplers.split(","):
            problem = matrix[training], labels[training], folds[training], make_sampler(sampler), matrix[~training]
            scores = lasso(*problem) if learner == "lasso" else trees(learner, *problem)
            print(roc_auc_score(labels[~training], scores), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
