"""Small whole numbers in place of a logistic regression's coefficients."""

import numpy as np

from omop_plp.models.solvers.small_logistic import prior_precisions

_SCALES_FOR_EACH_POINT, _IMPROVED = 4, 10
# Smaller points are taken if they lose less log-likelihood than this for each point on the largest item.
_COST_OF_A_POINT = 0.02


def whole_points(
    coefficients: np.ndarray, of_fit: np.ndarray, precision: float, largest: int, is_kept: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the points from `-largest` to `largest` that lose least likelihood, and the log-odds of one point.

    `of_fit` is the fit's information, with the intercept first.

    The terms of `is_kept` never get 0, and no term changes its sign. The loss is taken to be quadratic about the fit,
    so no row is read. The coefficients are rounded at several scales, and the best are improved a point at a time.
    """
    whole = of_fit + np.diag(prior_precisions(len(of_fit), precision))
    signs = np.where(coefficients < 0, -1, 1)
    # The intercept is fitted again whatever the points are.
    information = (whole[1:, 1:] - np.outer(whole[0, 1:], whole[0, 1:]) / whole[0, 0]) * np.outer(signs, signs)
    sizes = np.abs(coefficients)
    pulls, least = information @ sizes, np.maximum(is_kept, np.arange(len(sizes)) == sizes.argmax())

    def merits(points: np.ndarray) -> np.ndarray:
        along = points @ pulls
        gained = along * np.abs(along) / ((points @ information) * points).sum(axis=-1) / 2
        return (gained - _COST_OF_A_POINT * points.max(axis=-1)).round(9)

    scales = np.linspace(1, 2 * largest, 2 * largest * _SCALES_FOR_EACH_POINT) / max(sizes.max(), 1e-100)
    points = np.clip(np.round(scales[:, None] * sizes), least, largest)
    points = points[np.argsort(-merits(points), kind="stable")[:_IMPROVED]]
    moves = np.vstack([np.zeros(len(sizes)), np.eye(len(sizes)), -np.eye(len(sizes))])
    for _ in range(largest * len(sizes)):
        neighbours = np.clip(points[:, None] + moves, least, largest)
        if not (best := merits(neighbours).argmax(axis=1)).any():
            break
        points = neighbours[np.arange(len(points)), best]
    chosen = points[merits(points).argmax()].astype(np.int64)
    chosen //= np.gcd.reduce(chosen)
    return signs * chosen, float(chosen @ pulls / (chosen @ information @ chosen))
