"""The solver's inner loops. `design` is (starts, rows, values, is_binary): compressed columns."""

import numpy as np

from omop_plp.jit import kernel

Design = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def dot(design: Design, column: int, vector: np.ndarray) -> float:
    starts, rows, values, is_binary = design
    first, last = np.uint64(starts[column]), np.uint64(starts[column + 1])
    total = 0.0
    if is_binary[column]:
        for cell in range(first, last):
            total += vector[rows[cell]]
    elif last - first == len(vector):
        for cell in range(first, last):
            total += values[cell] * vector[cell - first]
    else:
        for cell in range(first, last):
            total += values[cell] * vector[rows[cell]]
    return total


@kernel
def add_weighted(design: Design, column: int, factor: float, weights: np.ndarray, vector: np.ndarray) -> None:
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
def dots(design: Design, columns: np.ndarray, vector: np.ndarray) -> np.ndarray:
    totals = np.empty(len(columns))
    for position, column in enumerate(columns):
        totals[position] = dot(design, column, vector)
    return totals


@kernel
def combine(design: Design, columns: np.ndarray, coefficients: np.ndarray, intercept: float, height: int) -> np.ndarray:
    starts, rows, values, is_binary = design
    total = np.full(height, intercept)
    for position, column in enumerate(columns):
        coefficient = coefficients[position]
        if coefficient != 0:
            for cell in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                total[rows[cell]] += coefficient if is_binary[column] else coefficient * values[cell]
    return total


@kernel
def moments(design: Design, columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's weighted mean, and its weighted sum of squares about that mean."""
    starts, rows, values, is_binary = design
    total_weight = weights.sum()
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
def descend(
    design: Design,
    columns: np.ndarray,
    start: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    tolerance: float,
    max_sweeps: int,
) -> tuple[np.ndarray, int]:
    """Coordinate descent on the loss's quadratic model, with columns centred implicitly."""
    coefficients = start.copy()
    moved = np.zeros(len(curvature))  # curvature times the change in the uncentred predictor
    total_curvature = curvature.sum()
    total_moved = 0.0
    everyone = True
    for sweep in range(max_sweeps):
        progress = 0.0
        for k, column in enumerate(columns):
            old = coefficients[k]
            if old == 0 and not everyone:
                continue
            pull = squares[k] * old - (gradient[k] + dot(design, column, moved) - means[k] * total_moved)
            new = np.sign(pull) * max(abs(pull) - l1[k], 0.0) / (squares[k] + l2[k])
            if new != old:
                coefficients[k] = new
                add_weighted(design, column, new - old, curvature, moved)
                total_moved += (new - old) * means[k] * total_curvature
                progress += (squares[k] + l2[k]) * (new - old) ** 2
        if progress < tolerance and everyone:
            break
        everyone = progress < tolerance
    return coefficients, sweep + 1
