"""One peer's lasso path, timed alone: path_solvers.py PEER FOLDER TOLERANCE REPEATS

Reads the problem from FOLDER, writes the solutions there, and prints the median seconds.
"""

import os
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from scipy import sparse


def glmnet(X: Any, y: np.ndarray, lambdas: np.ndarray, spread: np.ndarray, tolerance: float) -> Any:
    from glmnet import LogitNet

    fit = LogitNet(lambda_path=lambdas, n_splits=0, tol=tolerance).fit(X, y)
    return fit.intercept_path_[0], fit.coef_path_[0].T


def glmstar(X: Any, y: np.ndarray, lambdas: np.ndarray, spread: np.ndarray, tolerance: float) -> Any:
    from glmnet import LogNet
    from glmnet.paths.fastnet import FastNetControl

    fit = LogNet(lambda_values=lambdas, control=FastNetControl(thresh=tolerance)).fit(X, y)
    return fit.intercepts_, fit.coefs_


def adelie(X: Any, y: np.ndarray, lambdas: np.ndarray, spread: np.ndarray, tolerance: float, threads: int = 1) -> Any:
    import adelie

    matrix = (adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense)(X, n_threads=threads)
    settings = {
        "tol": tolerance,
        "irls_tol": tolerance,
        "n_threads": threads,
        "early_exit": False,
        "progress_bar": False,
    }
    state = adelie.grpnet(matrix, adelie.glm.binomial(y), penalty=spread, lmda_path=lambdas, **settings)
    return state.intercepts, state.betas.toarray()


def adelie_threaded(*problem: Any) -> Any:
    return adelie(*problem, threads=os.cpu_count())


def main(peer: str, folder: Path, tolerance: float, repeats: int) -> None:
    given = np.load(folder / "problem.npz")
    X = np.asfortranarray(given["X"]) if "X" in given else sparse.load_npz(folder / "X.npz")
    problem, seconds = (X, given["y"], given["lambdas"], given["spread"], tolerance), []
    for _ in range(repeats):
        started = time.perf_counter()
        intercepts, coefficients = globals()[peer](*problem)
        seconds.append(time.perf_counter() - started)
    np.savez(folder / "solution.npz", intercepts=intercepts, coefficients=coefficients)
    print(median(seconds[1:] or seconds))  # the first call pays for the import


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
