"""The inner loops of coordinate descent on a quadratic model."""

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.models.solvers.kernels import Compressed, add_weighted, dot, total_of

_MOST_CHEAP_SWEEPS = 2000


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
    total_curvature, total_moved = total_of(curvature), 0.0
    order, random = np.arange(len(columns)), 1
    for sweep in range(max_sweeps):
        random = _shuffle(order, random)
        progress = 0.0
        for k in order:
            old = coefficients[k]
            if old == 0 and sweep > 1 and sweep % 4:
                continue
            pull = squares[k] * old - gradient[k] + means[k] * total_moved
            for block in range(len(design[0])):
                pull -= dot(design, block, columns[k], moved)
            new = _shrunk(pull, l1[k], squares[k] + l2[k])
            gained = (squares[k] + l2[k]) * (new - old) ** 2
            if gained > precision / (4 * len(order)) or new == 0 != old:
                coefficients[k] = new
                for block in range(len(design[0])):
                    add_weighted(design, block, columns[k], new - old, weights, moved)
                total_moved += (new - old) * means[k] * total_curvature
                progress += gained
        if progress < precision:
            break
    return coefficients - start


@kernel
def whiten(
    design: Compressed, columns: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `out` with centred and weighted columns of size about 1, and return their means and former sizes."""
    means, sizes = np.empty(len(columns)), np.empty(len(columns))
    roots, total_weight = np.sqrt(weights), total_of(weights)
    full = np.empty(len(weights))
    for place, column in enumerate(columns):
        full[:], total, size = 0, 0.0, 1e-150
        for block in range(len(design[0])):
            add_weighted(design, block, column, 1.0, None, full)
        for row in range(len(full)):
            total += weights[row] * full[row]
            size += roots[row] * abs(full[row])
        mean, shrink = total / total_weight, 1 / size
        for row in range(len(full)):
            out[place, row] = (full[row] - mean) * roots[row] * shrink
        means[place], sizes[place] = mean, size
    return means, sizes


@kernel
def enter_products(
    whitened: np.ndarray, sizes: np.ndarray, products: np.ndarray, columns: np.ndarray, place: np.ndarray
) -> None:
    """Give places to new columns, and enter their products with all columns so far. `whitened` has those products."""
    first = whitened.shape[1] - len(columns)
    for number, column in enumerate(columns):
        own = place[column] = first + number
        for other in range(own + 1):
            products[own, other] = products[other, own] = whitened[number, other] * sizes[own] * sizes[other]


@kernel
def part_of(products: np.ndarray, places: np.ndarray, damping: float) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows and the same columns, with the diagonal raised by a share, and that diagonal."""
    part, diagonal = np.empty((len(places), len(places))), np.empty(len(places))
    for row in range(len(places)):
        for column in range(len(places)):
            part[row, column] = products[np.uint32(places[row]), np.uint32(places[column])]
        part[row, row] *= 1 + damping
        diagonal[row] = part[row, row] + 1e-300
    return part, diagonal


@kernel
def relative_change(new: np.ndarray, old: np.ndarray) -> float:
    change = total = 0.0
    for row in range(len(old)):
        change, total = change + abs(new[row] - old[row]), total + old[row]
    return change / total


@kernel
def descend_on_hessian(
    hessian: np.ndarray, start: np.ndarray, gradient: np.ndarray, l1: np.ndarray, l2: np.ndarray, precision: float
) -> np.ndarray:
    """Return the coefficients' change, once moving each coordinate alone would gain less than `precision` in all."""
    coefficients, slopes, squares = start.copy(), gradient.copy(), np.diag(hessian) + 1e-300
    order, random = np.arange(len(start)), 1
    for _ in range(_MOST_CHEAP_SWEEPS):
        random = _shuffle(order, random)
        for k in order.view(np.uint64):
            change = _shrunk(squares[k] * coefficients[k] - slopes[k], l1[k], squares[k] + l2[k]) - coefficients[k]
            if change != 0:
                coefficients[k] += change
                for other in range(len(start)):
                    slopes[other] += change * hessian[k, other]
        if gain_alone(coefficients, slopes, squares, l1, l2) < precision:
            break
    return coefficients - start


@kernel
def gain_alone(start: np.ndarray, gradient: np.ndarray, squares: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> float:
    """Return twice what moving each coordinate alone would gain, summed."""
    total = 0.0
    for k in range(len(start)):
        old, steepness = start[k], squares[k] + l2[k]
        total += steepness * (_shrunk(squares[k] * old - gradient[k], l1[k], steepness) - old) ** 2
    return total


@kernel
def continued(now: np.ndarray, before: np.ndarray, reach: float) -> np.ndarray:
    """Return the coefficients moved on by `reach` times their last step. None leaves 0 or changes its sign."""
    moved = np.empty(len(now))
    for column in range(len(now)):
        ahead = now[column] + reach * (now[column] - before[column])
        moved[column] = ahead if ahead * now[column] > 0 else 0.0
    return moved


@kernel
def penalised_size(coefficients: np.ndarray, scale: np.ndarray, l1_ratio: float) -> float:
    total = 0.0
    for column in range(len(scale)):
        size = abs(coefficients[column]) * scale[column]
        total += size * (l1_ratio + (1 - l1_ratio) / 2 * size)
    return total


@kernel
def _shuffle(order: np.ndarray, random: int) -> int:
    """Shuffle the order, the same way on every run. In a fixed order, correlated columns take very many sweeps."""
    for place in range(1, len(order)):
        # A linear congruential generator, scaled by a product, since a division would take longer than the swap.
        random = (random * 1664525 + 1013904223) & 0xFFFFFFFF
        other = np.uint32(random * (place + 1) >> 32)
        order[place], order[other] = order[other], order[place]
    return random


@kernel
def _shrunk(pull: float, l1: float, steepness: float) -> float:
    return (pull - min(max(pull, -l1), l1)) / steepness
