"""The same path from python-glmnet, an optional extra under the GPL."""

from collections.abc import Iterator

import numpy as np

from omop_plp.data.sparse import SparseRows
from omop_plp.models.solvers.path import Solution

_FIRST_STRETCH = 30


def glmnet_path(
    cells: SparseRows,
    scales: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    l1_ratio: float,
    penalties: list[float],
) -> Iterator[Solution]:
    """Yield glmnet's solutions. It cannot resume a path, so it is refitted on a longer one whenever more is read."""
    from glmnet import LogitNet

    # Columns that are divided by their scales have our penalty, if glmnet does not standardise them again.
    scales, done, stretch = np.where(scales > 0, scales, 1), 0, _FIRST_STRETCH
    matrix = cells.scaled(scales).to_scipy(np.float64).tocsc()
    while done < len(penalties):
        fit = LogitNet(alpha=l1_ratio, lambda_path=np.array(penalties[:stretch]), n_splits=0, standardize=False)
        fit.fit(matrix, labels, weights)
        for intercept, coefficients in zip(fit.intercept_path_[0, done:], fit.coef_path_[0].T[done:], strict=True):
            columns = np.flatnonzero(coefficients)
            yield Solution(float(intercept), columns, (coefficients / scales)[columns], optimality=np.nan)
        if fit.n_lambda_ < len(penalties[:stretch]):
            return
        done, stretch = stretch, stretch * 3 // 2
