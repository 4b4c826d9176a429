"""The solver's inner loops. `design` is (starts, rows, values, is_binary): compressed columns."""

import numpy as np

from omop_plp._utils.jit import kernel, prefetch

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_STRIDE, _AHEAD = np.uint64(8), np.uint64(512)
_MOST_CHEAP_SWEEPS = 2000


@kernel
def dot(design: Compressed, column: int, vector: np.ndarray) -> float:
    starts, rows, values, is_binary = design
    first, last = np.uint64(starts[column]), np.uint64(starts[column + 1])
    total = 0.0
    if is_binary[column]:
        # The solver's hottest loop. Left alone, it mostly waits for the row numbers to arrive from memory.
        while first + _STRIDE <= last:
            prefetch(rows, first + _AHEAD)
            some = 0.0
            for offset in range(_STRIDE):
                some += vector[rows[first + offset]]
            total += some
            first += _STRIDE
        for cell in range(first, last):
            total += vector[rows[cell]]
    elif last - first == len(vector):
        full = values[first:last]
        for row in range(len(full)):
            total += full[row] * vector[row]
    else:
        for cell in range(first, last):
            total += values[cell] * vector[rows[cell]]
    return total


@kernel
def add_weighted(design: Compressed, column: int, factor: float, weights: np.ndarray, vector: np.ndarray) -> None:
    starts, rows, values, is_binary = design
    first, last = np.uint64(starts[column]), np.uint64(starts[column + 1])
    if is_binary[column]:
        for cell in range(first, last):
            vector[rows[cell]] += factor * weights[rows[cell]]
    elif last - first == len(vector):
        for cell in range(first, last):
            vector[cell - first] += factor * values[cell] * weights[cell - first]
    else:
        for cell in range(first, last):
            vector[rows[cell]] += factor * values[cell] * weights[rows[cell]]


@kernel
def dots(design: Compressed, columns: np.ndarray, vector: np.ndarray) -> np.ndarray:
    totals = np.empty(len(columns))
    for position, column in enumerate(columns):
        totals[position] = dot(design, column, vector)
    return totals


@kernel
def combine(
    design: Compressed, columns: np.ndarray, coefficients: np.ndarray, intercept: float, height: int
) -> np.ndarray:
    starts, rows, values, is_binary = design
    total = np.full(height, intercept)
    for position, column in enumerate(columns):
        coefficient = coefficients[position]
        if coefficient != 0 and not is_binary[column] and starts[column + 1] - starts[column] == height:
            full = values[starts[column] : starts[column + 1]]
            for row in range(height):
                total[row] += coefficient * full[row]
        elif coefficient != 0:
            for cell in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                total[rows[cell]] += coefficient if is_binary[column] else coefficient * values[cell]
    return total


@kernel
def moments(design: Compressed, columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean, and its weighted sum of squares about that mean."""
    starts, rows, values, is_binary = design
    total_weight = _total(weights)
    means, squares = np.empty(len(columns)), np.empty(len(columns))
    for position, column in enumerate(columns):
        mean = means[position] = dot(design, column, weights) / total_weight
        if is_binary[column]:
            squares[position] = total_weight * mean * (1 - mean)
            continue
        stored_weight = stored_squares = 0.0
        for cell in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            stored_weight += weights[rows[cell]]
            stored_squares += weights[rows[cell]] * (values[cell] - mean) ** 2
        is_full = starts[column + 1] - starts[column] == len(weights)
        squares[position] = stored_squares + (0.0 if is_full else (total_weight - stored_weight) * mean**2)
    return means, squares


@kernel
def extremes(design: Compressed, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's lowest and highest value."""
    starts, _, values, is_binary = design
    lowest, highest = np.zeros(len(is_binary)), np.ones(len(is_binary))
    for column in range(len(is_binary)):
        if not is_binary[column]:
            own = values[starts[column] : starts[column + 1]]
            low = high = own[0] if len(own) == height else 0.0
            for value in own:
                low, high = min(low, value), max(high, value)
            lowest[column], highest[column] = low, high
    return lowest, highest


@kernel
def restrict(design: Compressed, columns: np.ndarray, kept_rows: np.ndarray) -> Compressed:
    """Return a compact copy of some columns, on the rows that are marked."""
    starts, rows, values, is_binary = design
    new_row, kept, most = np.empty(len(kept_rows), np.int32), 0, 0
    for old_row, is_kept in enumerate(kept_rows):
        new_row[old_row] = kept if is_kept else -1
        kept += is_kept
    for column in columns:
        most += starts[column + 1] - starts[column]
    new_starts = np.zeros(len(columns) + 1, np.int64)
    new_rows = np.empty(most, np.uint32)
    new_values = np.empty(most if len(values) else 0)
    filled = np.uint64(0)
    for position, column in enumerate(columns):
        for cell in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            row = new_row[rows[cell]]
            new_rows[filled] = row
            if len(values):
                new_values[filled] = values[cell]
            filled += np.uint64(row >= 0)
        new_starts[position + 1] = filled
    return new_starts, new_rows, new_values, is_binary[columns]


@kernel
def descend(
    design: Compressed,
    columns: np.ndarray,
    curvature: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    start: np.ndarray,
    gradient: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    precision: float,
    max_sweeps: int,
) -> np.ndarray:
    """Return the coefficients' change, by coordinate descent on a quadratic model with implicitly centred columns."""
    coefficients = start.copy()
    # Side by side, so that one cache line serves both.
    state = np.zeros((len(curvature), 2))
    moved, weights = state[:, 0], state[:, 1]  # moved: curvature times the change in the uncentred predictor
    weights[:] = curvature
    total_curvature, total_moved = _total(curvature), 0.0
    order, random = np.arange(len(columns)), 1
    for sweep in range(max_sweeps):
        random = _shuffle(order, random)
        progress = 0.0
        for k in order:
            old = coefficients[k]
            if old == 0 and sweep > 1 and sweep % 4:
                continue
            pull = squares[k] * old - (gradient[k] + dot(design, columns[k], moved) - means[k] * total_moved)
            new = _shrunk(pull, l1[k], squares[k] + l2[k])
            gained = (squares[k] + l2[k]) * (new - old) ** 2
            if gained > precision / (4 * len(order)) or new == 0 != old:
                coefficients[k] = new
                add_weighted(design, columns[k], new - old, weights, moved)
                total_moved += (new - old) * means[k] * total_curvature
                progress += gained
        if progress < precision:
            break
    return coefficients - start


@kernel
def whiten(
    dense: np.ndarray, columns: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `out` with centred and weighted columns of size about 1, and return their means and former sizes."""
    means, sizes = np.empty(len(columns)), np.empty(len(columns))
    roots, total_weight = np.sqrt(weights), _total(weights)
    for place in range(len(columns)):
        full, total, size = dense[columns[place]], 0.0, 1e-150
        for row in range(len(full)):
            total += weights[row] * full[row]
            size += roots[row] * abs(full[row])
        mean, shrink = total / total_weight, 1 / size
        for row in range(len(full)):
            out[place, row] = (full[row] - mean) * roots[row] * shrink
        means[place], sizes[place] = mean, size
    return means, sizes


@kernel
def descend_on_hessian(
    hessian: np.ndarray, start: np.ndarray, gradient: np.ndarray, l1: np.ndarray, l2: np.ndarray, precision: float
) -> np.ndarray:
    """Return the coefficients' change, once moving each coordinate alone would gain less than `precision` in all."""
    coefficients, slopes, steepness = start.copy(), gradient.copy(), np.diag(hessian) + l2 + 1e-300
    order, random = np.arange(len(start)), 1

    def move(k: np.integer) -> float:
        return _shrunk(hessian[k, k] * coefficients[k] - slopes[k], l1[k], steepness[k]) - coefficients[k]

    for _ in range(_MOST_CHEAP_SWEEPS):
        random = _shuffle(order, random)
        for k in order:
            change = move(k)
            if change != 0:
                coefficients[k] += change
                for other in range(len(start)):
                    slopes[other] += change * hessian[k, other]
        left = 0.0
        for k in order:
            left += steepness[k] * move(k) ** 2
        if left < precision:
            break
    return coefficients - start


@kernel
def _total(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@kernel
def _shuffle(order: np.ndarray, random: int) -> int:
    """Shuffle the order, the same way on every run. In a fixed order, correlated columns take very many sweeps."""
    for place in range(1, len(order)):
        random = random * 48271 % 2147483647
        other = random % (place + 1)
        order[place], order[other] = order[other], order[place]
    return random


@kernel
def _shrunk(pull: float, l1: float, steepness: float) -> float:
    return np.sign(pull) * max(abs(pull) - l1, 0.0) / steepness
