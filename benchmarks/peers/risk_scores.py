"""FasterRisk or abess with 10 terms; prints the test AUROC and processor seconds: python risk_scores.py NAME FOLDER"""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

TERMS = 10


def faster_risk(matrix: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    from fasterrisk.fasterrisk import RiskScoreOptimizer

    started = time.process_time()
    search = RiskScoreOptimizer(matrix, np.where(labels, 1.0, -1.0), k=TERMS)
    search.optimize()
    return search.get_models(0)[2], time.process_time() - started


def abess(matrix: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    from abess import LogisticRegression

    started = time.process_time()
    # Without a slight ridge penalty, its fits diverge where the classes are nearly separable.
    search = LogisticRegression(support_size=range(1, TERMS + 1), alpha=[0.01], cv=3).fit(matrix, 1 * labels)
    return search.coef_, time.process_time() - started


name, folder = sys.argv[1], Path(sys.argv[2])
(labels, is_test), matrix = np.load(folder / "rows.npy"), np.load(folder / f"{name}.npy").astype(float)
with threadpool_limits(1):
    weights, seconds = {"fasterrisk": faster_risk, "abess": abess}[name](matrix[~is_test], labels[~is_test])
print(roc_auc_score(labels[is_test], matrix[is_test] @ weights), seconds)
