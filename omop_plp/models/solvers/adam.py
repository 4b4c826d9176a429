"""Fits a network with one hidden layer by Adam (Kingma and Ba 2015), with scikit-learn's loss and starting weights.

scikit-learn's own loop holds the GIL and spends most of a small batch outside the arithmetic.
"""

import numpy as np

from omop_plp._utils.jit import kernel, prefetch
from omop_plp.data.sparse import SparseRows


class NetworkFit:
    """`first` has a row for each column and then one of biases. `second` has each unit's weight, and the intercept."""

    def __init__(self, width: int, units: int, alpha: float, learning_rate: float, rng: np.random.RandomState) -> None:
        self.first = rng.uniform(-1, 1, (width + 1, units)) * np.sqrt(6 / (width + units))
        self.second = rng.uniform(-1, 1, units + 1) * np.sqrt(6 / (units + 1))
        # For each parameter: its gradient, and the running means of that and of its square.
        self._moments = np.zeros((3, self.first.size)), np.zeros((3, units + 1))
        self._settings, self._steps = (alpha, learning_rate), 0

    def epoch(self, cells: SparseRows, labels: np.ndarray, weights: np.ndarray, order: np.ndarray, batch: int) -> None:
        rows = cells.starts, cells.indices, cells.values, labels, weights
        self._steps = _epoch(rows, order, batch, self.first, self.second, self._moments, self._settings, self._steps)


@kernel
def _epoch(
    rows: tuple,
    order: np.ndarray,
    batch: int,
    first: np.ndarray,
    second: np.ndarray,
    moments: tuple,
    settings: tuple,
    steps: int,
) -> int:
    starts, indices, values, labels, weights = rows
    of_first, of_second, units = moments[0][0].reshape(first.shape), moments[1][0], first.shape[1]
    hidden, total = np.empty(units), 0.0
    for place, row in enumerate(order):
        ahead = starts[order[min(place + 2, len(order) - 1)]]
        for step in range(8):
            prefetch(indices, ahead + 8 * step)
            prefetch(values, ahead + 8 * step)
        log_odds = second[units]
        for unit in range(units):
            hidden[unit] = first[-1, unit]
        for cell in range(starts[row], starts[row + 1]):
            column, value = np.uint32(indices[cell]), values[cell] if len(values) else 1.0
            for unit in range(units):
                hidden[unit] += value * first[column, unit]
        for unit in range(units):
            log_odds += max(hidden[unit], 0) * second[unit]

        error = weights[row] * (1 / (1 + np.exp(-log_odds)) - labels[row])
        of_second[units] += error
        for unit in range(units):
            of_second[unit] += error * max(hidden[unit], 0)
            hidden[unit] = error * second[unit] * (hidden[unit] > 0)
            of_first[-1, unit] += hidden[unit]
        for cell in range(starts[row], starts[row + 1]):
            column, value = np.uint32(indices[cell]), values[cell] if len(values) else 1.0
            for unit in range(units):
                of_first[column, unit] += value * hidden[unit]

        total += weights[row]
        if total > 0 and ((place + 1) % batch == 0 or place + 1 == len(order)):
            steps += 1
            _step(first.reshape(first.size), first.size - units, moments[0], total, settings, steps)
            _step(second, units, moments[1], total, settings, steps)
            total = 0.0
    return steps


@kernel
def _step(
    parameters: np.ndarray, penalised: int, moments: np.ndarray, weight: float, settings: tuple, steps: int
) -> None:
    """Move the parameters, of which the first `penalised` are not biases, and clear their gradients."""
    alpha, learning_rate = settings
    rate = learning_rate * np.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
    gradients, means, squares = moments[0], moments[1], moments[2]
    for place in range(len(parameters)):
        gradient = (gradients[place] + alpha * parameters[place] * (place < penalised)) / weight
        # Arithmetic on numbers close to the smallest is very slow, and those of a dead unit only shrink.
        gradient = gradient if abs(gradient) > 1e-100 else 1e-100
        gradients[place], means[place] = 0, 0.9 * means[place] + 0.1 * gradient
        squares[place] = 0.999 * squares[place] + 0.001 * gradient**2
        parameters[place] -= rate * means[place] / (np.sqrt(squares[place]) + 1e-8)
