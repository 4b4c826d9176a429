"""A quadratic model of the penalised loss over a working set of columns."""

import numpy as np

from omop_plp.models.solvers import kernels

# Rows below this share of the mean curvature barely shape the model. Deep in a path, that is most rows.
_FLAT = 0.3
_MAX_SWEEPS = 200


class Quadratic:
    """Only its curvature is fixed. Gradients are always exact, so a rough or old curvature costs speed alone."""

    def __init__(
        self, design: kernels.Compressed, columns: np.ndarray, curvature: np.ndarray, l1: np.ndarray, l2: np.ndarray
    ) -> None:
        self._l1, self._l2 = l1, l2
        self._total_curvature = curvature.sum()
        self._means, self._squares = kernels.moments(design, columns, curvature)
        self._squares += 1e-300
        self._sketch = design, columns, curvature, self._means
        curved = curvature > _FLAT * self._total_curvature / len(curvature)
        if np.count_nonzero(curved) < len(curved) / 2:
            design, columns = kernels.restrict(design, columns, curved), np.arange(len(columns))
            self._sketch = design, columns, curvature[curved], kernels.moments(design, columns, curvature[curved])[0]

    def gain(self, start: np.ndarray, gradient: np.ndarray, intercept_gradient: float) -> float:
        """Return what moving each coordinate alone would gain, summed. It is 0 exactly at the optimum."""
        pull = self._squares * start - (gradient - self._means * intercept_gradient)
        alone = np.sign(pull) * np.maximum(np.abs(pull) - self._l1, 0) / (self._squares + self._l2) - start
        return float((self._squares + self._l2) @ alone**2 + intercept_gradient**2 / self._total_curvature) / 2

    def step(
        self, start: np.ndarray, gradient: np.ndarray, intercept_gradient: float, precision: float
    ) -> tuple[float, np.ndarray]:
        """Return the changes of the intercept and the coefficients that lead to the model's minimum."""
        centred = gradient - self._means * intercept_gradient
        change = self._change(start, centred, precision)
        return float(-intercept_gradient / self._total_curvature - self._means @ change), change

    def _change(self, start: np.ndarray, gradient: np.ndarray, precision: float) -> np.ndarray:
        return kernels.descend(
            *self._sketch, self._squares, start, gradient, self._l1, self._l2, precision, _MAX_SWEEPS
        )


class DenseQuadratic(Quadratic):
    """For a few full columns it pays to hold the Hessian: a sweep then costs nothing for each row."""

    def __init__(
        self, design: kernels.Compressed, columns: np.ndarray, curvature: np.ndarray, l1: np.ndarray, l2: np.ndarray
    ) -> None:
        self._l1, self._l2 = l1, l2
        self._total_curvature = curvature.sum()
        # Coordinate descent does as well on a Hessian in single precision, but a linear solve would not.
        whitened = np.empty((len(columns), len(curvature)), np.float32 if l1.any() else np.float64)
        self._means, sizes = kernels.whiten(design, columns, curvature, whitened)
        self._hessian = (whitened @ whitened.T) * np.outer(sizes, sizes)
        self._hessian[np.diag_indices(len(columns))] *= 1 + 1e-5 * l1.any()
        self._squares = self._hessian.diagonal() + 1e-300

    def _change(self, start: np.ndarray, gradient: np.ndarray, precision: float) -> np.ndarray:
        if self._l1.any():
            return kernels.descend_on_hessian(self._hessian, start, gradient, self._l1, self._l2, precision / 4)
        return -np.linalg.solve(self._hessian + np.diag(self._l2 + 1e-12 * self._squares), gradient + self._l2 * start)


class WideQuadratic(Quadratic):
    """Takes exact Newton steps for a ridge penalty with more columns than rows, by Woodbury's identity."""

    def __init__(self, design: kernels.Compressed, columns: np.ndarray, curvature: np.ndarray, l2: np.ndarray) -> None:
        self._l1, self._l2, self._total_curvature = np.zeros(len(l2)), l2, curvature.sum()
        whitened = np.empty((len(columns), len(curvature)))
        self._means, sizes = kernels.whiten(design, columns, curvature, whitened)
        self._squares = (whitened**2).sum(axis=1) * sizes**2 + 1e-300
        self._scaled = whitened * (sizes / np.sqrt(l2))[:, None]
        self._of_rows = np.eye(len(curvature)) + self._scaled.T @ self._scaled

    def _change(self, start: np.ndarray, gradient: np.ndarray, precision: float) -> np.ndarray:
        slopes = (gradient + self._l2 * start) / np.sqrt(self._l2)
        return (self._scaled @ np.linalg.solve(self._of_rows, slopes @ self._scaled) - slopes) / np.sqrt(self._l2)
