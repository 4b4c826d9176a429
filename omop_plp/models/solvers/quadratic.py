"""A quadratic model of the penalised loss over a working set of columns."""

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.models.solvers import descent, kernels

# Rows below this share of the mean curvature barely shape the model. Deep in a path, that is most rows.
_FLAT = 0.3
_MAX_SWEEPS = 200
# A Hessian is computed again once the rows' curvatures have changed by this share in all. A rare column's
# may change much more than that, so its uses are limited too.
_STALE, _MOST_USES = 0.12, 10
# The sweeps use a sample of about this many rows at most, whose vectors stay in the processor's cache.
_MOST_SKETCHED = 400_000


class Quadratic:
    """Only its curvature is fixed. Gradients are always exact, so a rough or old curvature costs speed alone."""

    def __init__(
        self, design: kernels.Compressed, columns: np.ndarray, curvature: np.ndarray, l1: np.ndarray, l2: np.ndarray
    ) -> None:
        self._l1, self._l2 = l1, l2
        self._total_curvature = curvature.sum()
        self._means, self._squares = kernels.moments(design, columns, curvature)
        self._squares += 1e-300
        self._sketch, self._steepness = (design, columns, curvature, self._means), self._squares
        curved = curvature > _FLAT * self._total_curvature / len(curvature)
        if (count := np.count_nonzero(curved)) > 2 * _MOST_SKETCHED:
            self._use_rows(*_sample_by_size(curvature, _MOST_SKETCHED))
        elif count < len(curved) / 2:
            self._use_rows(curved, curvature[curved])

    def _use_rows(self, kept: np.ndarray, curvature: np.ndarray) -> None:
        """Take the products of different columns from these rows alone, with this curvature for each."""
        design = kernels.restrict(*self._sketch[:2], kept)
        columns = np.arange(len(self._means))
        means, squares = kernels.moments(design, columns, curvature)
        # With a diagonal below the sample's own, the model might have no minimum.
        self._sketch, self._steepness = (design, columns, curvature, means), np.maximum(self._squares, squares)

    def gain(self, start: np.ndarray, gradient: np.ndarray, intercept_gradient: float) -> float:
        """Return what moving each coordinate alone would gain, summed. It is 0 exactly at the optimum."""
        alone = descent.gain_alone(
            start, gradient - self._means * intercept_gradient, self._squares, self._l1, self._l2
        )
        return (alone + intercept_gradient**2 / self._total_curvature) / 2

    def step(
        self, start: np.ndarray, gradient: np.ndarray, intercept_gradient: float, precision: float
    ) -> tuple[float, np.ndarray]:
        """Return the changes of the intercept and the coefficients that lead to the model's minimum."""
        centred = gradient - self._means * intercept_gradient
        change = self._change(start, centred, precision)
        return float(-intercept_gradient / self._total_curvature - self._means @ change), change

    def _change(self, start: np.ndarray, gradient: np.ndarray, precision: float) -> np.ndarray:
        return descent.descend(
            *self._sketch, self._steepness, start, gradient, self._l1, self._l2, precision, _MAX_SWEEPS
        )


class Hessian:
    """The products of centred columns under one curvature. Columns are added as they are needed."""

    def __init__(self, design: kernels.Compressed, curvature: np.ndarray, room: int, is_exact: bool) -> None:
        self._design, self._curvature, self.total_curvature = design, curvature, float(curvature.sum())
        # Coordinate descent does as well on a Hessian in single precision, but a linear solve would not.
        self._whitened = np.empty((room, len(curvature)), np.float64 if is_exact else np.float32)
        self._products, self._means, self._sizes = np.empty((room, room)), np.empty(room), np.empty(room)
        self._place, self._count, self._uses = np.full(len(design[-1]), -1), 0, 0

    def serves(self, columns: np.ndarray, curvature: np.ndarray) -> bool:
        """Return whether it has room for these columns, and is near enough to this curvature to be used again."""
        has_room = self._count + np.count_nonzero(self._place[columns] < 0) <= len(self._means)
        is_recent = has_room and self._uses < _MOST_USES
        return bool(is_recent and descent.relative_change(curvature, self._curvature) < _STALE)

    def of(self, columns: np.ndarray, damping: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return these columns' means, their part of the Hessian, and its diagonal, which is raised by a share."""
        if len(added := columns[self._place[columns] < 0]):
            new, known = slice(self._count, self._count + len(added)), slice(self._count + len(added))
            whitened, sizes = self._whitened, self._sizes
            self._means[new], sizes[new] = descent.whiten(self._design, added, self._curvature, whitened[new])
            descent.enter_products(whitened[new] @ whitened[known].T, sizes, self._products, added, self._place)
            self._count = new.stop
        places = self._place[columns]
        self._uses += 1
        return self._means[places], *descent.part_of(self._products, places, damping)


class DenseQuadratic(Quadratic):
    """For a few full columns it pays to hold the Hessian: a sweep then costs nothing for each row."""

    def __init__(self, hessian: Hessian, columns: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> None:
        self._l1, self._l2, self._has_l1 = l1, l2, np.count_nonzero(l1) > 0
        self._total_curvature = hessian.total_curvature
        self._means, self._hessian, self._squares = hessian.of(columns, 1e-5 * self._has_l1)

    def _change(self, start: np.ndarray, gradient: np.ndarray, precision: float) -> np.ndarray:
        if self._has_l1:
            return descent.descend_on_hessian(self._hessian, start, gradient, self._l1, self._l2, precision / 4)
        return -np.linalg.solve(self._hessian + np.diag(self._l2 + 1e-12 * self._squares), gradient + self._l2 * start)


class WideQuadratic(Quadratic):
    """Takes exact Newton steps for a ridge penalty with more columns than rows, by Woodbury's identity."""

    def __init__(self, design: kernels.Compressed, columns: np.ndarray, curvature: np.ndarray, l2: np.ndarray) -> None:
        self._l1, self._l2, self._total_curvature = np.zeros(len(l2)), l2, curvature.sum()
        whitened = np.empty((len(columns), len(curvature)))
        self._means, sizes = descent.whiten(design, columns, curvature, whitened)
        self._squares = (whitened**2).sum(axis=1) * sizes**2 + 1e-300
        self._scaled = whitened * (sizes / np.sqrt(l2))[:, None]
        self._of_rows = np.eye(len(curvature)) + self._scaled.T @ self._scaled

    def _change(self, start: np.ndarray, gradient: np.ndarray, precision: float) -> np.ndarray:
        slopes = (gradient + self._l2 * start) / np.sqrt(self._l2)
        return (self._scaled @ np.linalg.solve(self._of_rows, slopes @ self._scaled) - slopes) / np.sqrt(self._l2)


@kernel
def _sample_by_size(sizes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a systematic sample in proportion to size, and sizes for its rows that have about the same total."""
    spacing, is_kept, kept_sizes = kernels.total_of(sizes) / count, np.zeros(len(sizes), np.bool_), np.empty(count + 1)
    since_last_mark, kept = 0.0, 0
    for row, size in enumerate(sizes):
        since_last_mark += size
        if since_last_mark >= spacing:
            is_kept[row], kept_sizes[kept] = True, max(size, spacing)
            since_last_mark, kept = since_last_mark - spacing * np.floor(since_last_mark / spacing), kept + 1
    return is_kept, kept_sizes[:kept]
