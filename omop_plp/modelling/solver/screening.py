"""Finds the columns that the optimality conditions want in the model, without always reading them all."""

import numpy as np

from omop_plp.modelling.solver import kernels

_REMEMBERED = 3
# Past this share of the matrix it is better to read all of it, and remember the result.
_MOST_IN_DOUBT = 0.25


class Screen:
    """Gives each column's pull: the size of the loss's slope along it, per standard deviation.

    Along a path, the rows' gradient is nearly a blend of its earlier values, whose pulls are known. By
    Cauchy-Schwarz, no pull differs from the same blend of those by more than the norm of what is left over. So
    most columns are proved to lie below the bar, and only the others are read.
    """

    def __init__(self, design: kernels.Design, weights: np.ndarray, spread: np.ndarray) -> None:
        self._design, self._weights = design, weights
        self._per_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        self._whitening = np.divide(1, np.sqrt(weights), out=np.zeros_like(weights), where=weights > 0)
        self._cells = np.diff(design[0])
        self._gradients = np.zeros((_REMEMBERED, len(weights)))
        self._slopes = np.zeros((_REMEMBERED, len(spread)))
        self._inverse = np.zeros((_REMEMBERED, _REMEMBERED))
        self._full_reads = 0

    def pulls(self, gradient: np.ndarray, bar: float, unwanted: np.ndarray) -> np.ndarray:
        """Exact wherever it might exceed the bar, but for `unwanted` columns; elsewhere an estimate."""
        centred = gradient - gradient.sum() * self._weights
        whitened = centred * self._whitening
        shares = self._inverse @ (self._gradients @ whitened)
        slopes, margin = shares @ self._slopes, np.linalg.norm(whitened - shares @ self._gradients)
        doubtful = np.flatnonzero((np.abs(slopes) + margin > bar) & ~unwanted)
        if self._cells[doubtful].sum() < _MOST_IN_DOUBT * self._cells.sum():
            slopes[doubtful] = kernels.dots(self._design, doubtful, centred) * self._per_spread[doubtful]
            return np.abs(slopes)
        slopes = kernels.dots(self._design, np.arange(len(self._cells)), centred) * self._per_spread
        oldest = self._full_reads % _REMEMBERED
        self._gradients[oldest], self._slopes[oldest] = whitened, slopes
        self._inverse = np.linalg.pinv(np.einsum("in,jn->ij", self._gradients, self._gradients), 1e-12, hermitian=True)
        self._full_reads += 1
        return np.abs(slopes)
