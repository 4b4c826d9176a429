"""The path solver alone."""

import sys
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import omop_plp as plp
from benchmarks.harness import GI_BLEED, HERE, Bench, fresh_folder, median_call, process, python_with, show

SAME_OBJECTIVE = 1e-6
# Each peer gets the loosest of these that reaches the same objective. 1e-7 is the default of all three.
TOLERANCES = [1e-7, 3e-8, 1e-8, 1e-9, 1e-10, 1e-11, 1e-12]


def sparse_path(bench: Bench) -> None:
    """The same lambdas to the same objective, on sparse binary training rows."""
    data = plp.extract(GI_BLEED, bench.sites(2)[0])
    training = data.population("gi_bleed").sample(frac=0.75, random_state=0).sort_index()
    matrix = data.matrix[training.index]
    matrix = matrix[:, matrix.getnnz(axis=0) >= len(training) // 1000].astype(np.float64).tocsc()
    for count in (25, 35):
        compare(matrix, training.outcome_count.to_numpy(float), count)


def dense_path(bench: Bench) -> None:
    """The same, on dense, correlated, real-valued columns."""
    rng = np.random.default_rng(bench.seed)
    for rows, columns, count in ((20_000, 200, 50), (300, 1000, 30)):
        matrix = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 10)) @ rng.normal(size=(10, columns)) / 3
        labels = rng.random(rows) < 1 / (1 + np.exp(1.5 - matrix[:, :15] @ rng.normal(0, 0.3, 15)))
        compare(np.asfortranarray(matrix), labels.astype(float), count)


def compare(matrix: Any, labels: np.ndarray, count: int) -> None:
    share = np.full(len(labels), 1 / len(labels))
    spread = np.sqrt(share @ (matrix.power(2) if sparse.issparse(matrix) else matrix**2) - (share @ matrix) ** 2)
    lambdas = np.max(np.abs(share * (labels - labels.mean()) @ matrix) / spread) * np.geomspace(1, 1e-4, 100)[:count]

    def objectives(intercepts: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        log_odds = matrix @ coefficients.T + intercepts
        return share @ (np.logaddexp(0, log_odds) - labels[:, None] * log_odds) + lambdas * (
            np.abs(coefficients) @ spread
        )

    with threadpool_limits(1):
        exact = plp.LassoClassifier(lambdas, tol=1e-13).fit(matrix, labels)
        ours, fit = median_call(lambda: plp.LassoClassifier(lambdas).fit(matrix, labels), times=9)
    optimum = objectives(exact.intercept_path_, exact.coef_path_)
    gap = np.max(objectives(fit.intercept_path_, fit.coef_path_) / optimum - 1)
    show(
        f"{matrix.shape[0]:,} by {matrix.shape[1]:,}, first {count} of 100 lambdas", f"ours {ours:.3f} s, gap {gap:.0e}"
    )

    folder = fresh_folder("solver")
    dense = {} if sparse.issparse(matrix) else {"X": matrix}
    np.savez(folder / "problem.npz", y=labels, lambdas=lambdas, spread=spread, **dense)
    if not dense:
        sparse.save_npz(folder / "X.npz", matrix, compressed=False)
    adelie = python_with("adelie")
    peers = {"glmnet": sys.executable, "glmstar": python_with("glmstar"), "adelie": adelie, "adelie_threaded": adelie}
    for peer, python in peers.items():
        command = python, HERE / "peers/path_solvers.py", peer, folder
        for tolerance in TOLERANCES:
            process(*command, tolerance, 1)
            gap = np.max(objectives(**np.load(folder / "solution.npz")) / optimum - 1)
            if gap <= SAME_OBJECTIVE:
                break
        theirs = float(process(*command, tolerance, 6).output)
        show(f"  {peer}, tolerance {tolerance:g}", f"{theirs:.3f} s, gap {gap:.0e}: {theirs / ours:.1f} times ours")
