"""Finds the columns that the optimality conditions want in the model, without always reading them all."""

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.models.solvers import kernels
from omop_plp.models.solvers.columns import ColumnMatrix

_REMEMBERED = 3
# Past this share of the matrix it is better to read all of it, and remember the result.
_MOST_IN_DOUBT = 0.25


class Screen:
    """Gives each column's pull: the size of the loss's slope along it, per unit of its penalty's scale.

    Along a path, the rows' gradient is nearly a blend of its earlier values, whose pulls are known. By
    Cauchy-Schwarz, no pull differs from the same blend of those by more than the norm of what is left over. So
    most columns are proved to lie below the bar, and only the others are read.
    """

    def __init__(self, matrix: ColumnMatrix, weights: np.ndarray, spread: np.ndarray, scale: np.ndarray) -> None:
        self._design, self._weights = matrix.design, weights
        self._per_scale = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
        self._lengths = spread * self._per_scale
        self._whitening = np.divide(1, np.sqrt(weights), out=np.zeros_like(weights), where=weights > 0)
        self._cells = matrix.cells_in_column
        self._gradients = np.zeros((_REMEMBERED, len(weights)))
        self._slopes = np.zeros((_REMEMBERED, len(spread)))
        self._overlaps = np.zeros((_REMEMBERED, _REMEMBERED))
        self._most_in_doubt = _MOST_IN_DOUBT * self._cells.sum()
        self._full_reads = 0

    def pulls(self, gradient: np.ndarray, bar: float, unwanted: np.ndarray) -> np.ndarray:
        """Return each column's pull.

        It is exact for a wanted column that might exceed the bar, and else an estimate.
        """
        centred, whitened = np.empty(len(gradient)), np.empty(len(gradient))
        overlaps = _centre(gradient, self._weights, self._whitening, self._gradients, centred, whitened)
        slopes, doubtful = _blend(
            whitened, overlaps, self._overlaps, self._gradients, self._slopes, self._lengths, float(bar)
        )
        columns = (doubtful & ~unwanted).nonzero()[0]
        if self._cells[columns].sum() < self._most_in_doubt:
            slopes[columns] = kernels.dots(self._design, columns, centred) * self._per_scale[columns]
            return np.abs(slopes)
        slopes = kernels.dots(self._design, np.arange(len(self._cells)), centred) * self._per_scale
        oldest = self._full_reads % _REMEMBERED
        self._gradients[oldest], self._slopes[oldest] = whitened, slopes
        overlaps[oldest] = whitened @ whitened
        self._overlaps[oldest] = self._overlaps[:, oldest] = overlaps
        self._full_reads += 1
        return np.abs(slopes)


@kernel
def _centre(
    gradient: np.ndarray,
    weights: np.ndarray,
    whitening: np.ndarray,
    earlier: np.ndarray,
    centred: np.ndarray,
    whitened: np.ndarray,
) -> np.ndarray:
    """Fill `centred` and `whitened`, and return the whitened gradient's product with each earlier one."""
    total, overlaps = 0.0, np.zeros(_REMEMBERED)
    for row in range(len(gradient)):
        total += gradient[row]
    for row in range(len(gradient)):
        centred[row] = gradient[row] - total * weights[row]
        whitened[row] = centred[row] * whitening[row]
    for number in range(_REMEMBERED):
        overlap = 0.0
        for row in range(len(gradient)):
            overlap += earlier[number, row] * whitened[row]
        overlaps[number] = overlap
    return overlaps


@kernel
def _blend(
    whitened: np.ndarray,
    overlaps: np.ndarray,
    earlier_overlaps: np.ndarray,
    earlier: np.ndarray,
    earlier_slopes: np.ndarray,
    lengths: np.ndarray,
    bar: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes of the nearest blend of the earlier gradients, and whether each true one may exceed the bar."""
    shares, squares = _least_squares(earlier_overlaps, overlaps), 0.0
    for row in range(len(whitened)):
        left = whitened[row]
        for number in range(_REMEMBERED):
            left -= shares[number] * earlier[number, row]
        squares += left * left
    slopes, doubtful = np.zeros(len(lengths)), np.empty(len(lengths), np.bool_)
    for column in range(len(lengths)):
        for number in range(_REMEMBERED):
            slopes[column] += shares[number] * earlier_slopes[number, column]
        doubtful[column] = abs(slopes[column]) + squares**0.5 * lengths[column] > bar
    return slopes, doubtful


@kernel
def _least_squares(products: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Solve the normal equations by Gauss-Jordan elimination. A vector that adds nothing to the others gets 0."""
    reduced, rest, shares = products.copy(), wanted.copy(), np.zeros(_REMEMBERED)
    for pivot in range(_REMEMBERED):
        if reduced[pivot, pivot] <= 1e-12 * products[pivot, pivot]:
            reduced[pivot, pivot] = np.inf
            continue
        for other in range(_REMEMBERED):
            factor = (other != pivot) * reduced[other, pivot] / reduced[pivot, pivot]
            rest[other] -= factor * rest[pivot]
            for place in range(pivot, _REMEMBERED):
                reduced[other, place] -= factor * reduced[pivot, place]
    for pivot in range(_REMEMBERED):
        shares[pivot] = rest[pivot] / reduced[pivot, pivot]
    return shares
