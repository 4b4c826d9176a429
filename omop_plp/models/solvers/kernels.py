"""The solver's products over columns. Only these kernels know how a column is stored.

The rows are cut into blocks of at most 65,536, so that a cell's row takes 2 bytes and a block of a vector stays in the
processor's cache. `design` is (firsts, ends, tops, rows, values, is_binary). A column's cells in a block run from
`firsts[block, column]` to `ends[block, column]`, and their `rows` count from `tops[block]`. A binary column has no
values.
"""

import numpy as np

from omop_plp._utils.jit import kernel, prefetch

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

BLOCK_ROWS = 65_536
_STRIDE, _AHEAD = np.uint64(8), np.uint64(512)


@kernel
def dot(design: Compressed, block: int, column: int, vector: np.ndarray) -> float:
    firsts, ends, tops, rows, values, is_binary = design
    first, last, top, total = firsts[block, column], ends[block, column], tops[block], 0.0
    if is_binary[column]:
        # The solver's hottest loop. Left alone, it mostly waits for the row numbers to arrive from memory.
        while first + _STRIDE <= last:
            prefetch(rows, first + _AHEAD)
            some = 0.0
            for offset in range(_STRIDE):
                some += vector[top + rows[first + offset]]
            total += some
            first += _STRIDE
        for cell in range(first, last):
            total += vector[top + rows[cell]]
    elif last - first == tops[block + 1] - top:
        for row in range(last - first):
            total += values[first + row] * vector[top + row]
    else:
        for cell in range(first, last):
            total += values[cell] * vector[top + rows[cell]]
    return total


@kernel
def add_weighted(
    design: Compressed, block: int, column: int, factor: float, weights: np.ndarray | None, vector: np.ndarray
) -> None:
    firsts, ends, tops, rows, values, is_binary = design
    first, last, top = firsts[block, column], ends[block, column], tops[block]
    if is_binary[column]:
        for cell in range(first, last):
            row = top + rows[cell]
            vector[row] += factor * (1.0 if weights is None else weights[row])
    elif last - first == tops[block + 1] - top:
        for row in range(last - first):
            vector[top + row] += factor * values[first + row] * (1.0 if weights is None else weights[top + row])
    else:
        for cell in range(first, last):
            row = top + rows[cell]
            vector[row] += factor * values[cell] * (1.0 if weights is None else weights[row])


@kernel
def dots(design: Compressed, columns: np.ndarray, vector: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(columns))
    for block in range(len(design[0])):
        for position, column in enumerate(columns):
            totals[position] += dot(design, block, column, vector)
    return totals


@kernel
def combine(
    design: Compressed, columns: np.ndarray, coefficients: np.ndarray, intercept: float, total: np.ndarray
) -> None:
    """Fill `total` with the linear predictor."""
    tops = design[2]
    for block in range(len(design[0])):
        total[tops[block] : tops[block + 1]] = intercept
        for position, column in enumerate(columns):
            if coefficients[position] != 0:
                add_weighted(design, block, column, coefficients[position], None, total)


@kernel
def moments(design: Compressed, columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean, and its weighted sum of squares about that mean."""
    firsts, ends, tops, rows, values, is_binary = design
    total_weight = total_of(weights)
    means, squares = dots(design, columns, weights), np.empty(len(columns))
    for position, column in enumerate(columns):
        mean = means[position] = means[position] / total_weight
        if is_binary[column]:
            squares[position] = total_weight * mean * (1 - mean)
            continue
        stored, stored_weight, stored_squares = np.uint64(0), 0.0, 0.0
        for block in range(len(firsts)):
            first, count, top = firsts[block, column], ends[block, column] - firsts[block, column], tops[block]
            is_full = count == tops[block + 1] - top
            stored += count
            for cell in range(count):
                weight = weights[top + cell] if is_full else weights[top + rows[first + cell]]
                stored_weight += weight
                stored_squares += weight * (values[first + cell] - mean) ** 2
        squares[position] = stored_squares + (0.0 if stored == tops[-1] else (total_weight - stored_weight) * mean**2)
    return means, squares


@kernel
def extremes(design: Compressed) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's lowest and highest value."""
    firsts, ends, tops, _, values, is_binary = design
    lowest, highest = np.zeros(len(is_binary)), np.ones(len(is_binary))
    for column in range(len(is_binary)):
        if not is_binary[column]:
            low, high = np.inf, -np.inf
            for block in range(len(firsts)):
                if ends[block, column] - firsts[block, column] < tops[block + 1] - tops[block]:
                    low, high = min(low, 0.0), max(high, 0.0)
                for cell in range(firsts[block, column], ends[block, column]):
                    low, high = min(low, values[cell]), max(high, values[cell])
            lowest[column], highest[column] = low, high
    return lowest, highest


@kernel
def restrict(design: Compressed, columns: np.ndarray, kept_rows: np.ndarray) -> Compressed:
    """Return a compact copy of some columns, on the rows that are marked. Blocks that then fit in one are joined."""
    firsts, ends, tops, rows, values, is_binary = design
    new_row, first_block = np.empty(len(kept_rows), np.int32), np.zeros(len(tops) + 1, np.int64)
    new_tops, current, kept = np.zeros(len(tops) + 1, np.uint64), 0, 0
    for block in range(len(firsts)):
        if kept + tops[block + 1] - tops[block] > BLOCK_ROWS:
            current, kept = current + 1, 0
        for old_row in range(tops[block], tops[block + 1]):
            new_row[old_row] = kept if kept_rows[old_row] else -1
            kept += kept_rows[old_row]
        first_block[current + 1], new_tops[current + 1] = block + 1, new_tops[current] + np.uint64(kept)
    most = most_valued = np.uint64(0)
    for block in range(len(firsts)):
        for column in columns:
            most += ends[block, column] - firsts[block, column]
            most_valued += (ends[block, column] - firsts[block, column]) * np.uint64(not is_binary[column])
    new_firsts, new_ends = (
        np.empty((current + 1, len(columns)), np.uint64),
        np.empty((current + 1, len(columns)), np.uint64),
    )
    new_rows, new_values, filled = np.empty(np.int64(most), np.uint16), np.empty(np.int64(most_valued)), np.uint64(0)
    for has_values in (True, False):
        for new_block in range(current + 1):
            for position, column in enumerate(columns):
                if is_binary[column] == has_values:
                    continue
                new_firsts[new_block, position] = filled
                for block in range(first_block[new_block], first_block[new_block + 1]):
                    top = tops[block]
                    for cell in range(firsts[block, column], ends[block, column]):
                        row = new_row[top + rows[cell]]
                        new_rows[filled] = row
                        if has_values:
                            new_values[filled] = values[cell]
                        filled += np.uint64(row >= 0)
                new_ends[new_block, position] = filled
    return new_firsts, new_ends, new_tops[: current + 2], new_rows, new_values, is_binary[columns]


@kernel
def total_of(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total
