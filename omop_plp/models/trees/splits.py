"""Finds the split of a node that most reduces the weighted squared error. On 0 and 1, that is Gini's criterion.

The node's rows are those with a weight in `live`. All others have 0 there, so a column's list of rows can be summed
without asking which node each row is in.
"""

from typing import NamedTuple

import numpy as np

from omop_plp._utils.jit import kernel, prefetch, trailing_zeros
from omop_plp.models.trees.bins import MOST_BINS, BinnedMatrix, FlagBits

_LIVE = np.dtype([("weight", "f4"), ("target", "f4")])


class Sums(NamedTuple):
    rows: int
    weight: float
    target: float  # weighted


class Rules(NamedTuple):
    max_depth: int
    min_rows_to_split: int
    min_rows: int  # in a leaf, however often each was drawn
    min_persons: int
    rows_with_enough_persons: int  # any this many rows have `min_persons`
    columns_tried: int
    has_random_thresholds: bool


class Split(NamedTuple):
    column: int  # -1 if the node has none
    last_left: int  # a bin
    threshold: float
    gain: float


class Node(NamedTuple):
    sums: Sums
    rows: np.ndarray  # ascending; some may have left it
    flags: FlagBits  # of these rows and perhaps of others; empty while the whole matrix's lists are quicker


class Workspace(NamedTuple):
    """The arrays that change while one tree grows."""

    live: np.ndarray  # for each row, its weight and its weighted target
    person: np.ndarray  # ascending; synthetic rows are beyond its end
    random: np.ndarray  # the generator's state
    columns: np.ndarray  # in the order of the last draw
    histogram: np.ndarray  # for each bin, the three sums; all 0 between uses
    is_filled: np.ndarray  # a bit for each bin
    filled: np.ndarray  # for each bin that the node has, the three sums and the bin's number


@kernel
def workspace(height: int, width: int, person: np.ndarray, seed: int) -> Workspace:
    random, columns = np.full(1, seed, np.uint64), np.arange(width)
    bins = np.zeros((MOST_BINS, 3)), np.zeros(MOST_BINS // 64, np.uint64), np.zeros((MOST_BINS, 4))
    return Workspace(np.zeros(height, _LIVE), person, random, columns, *bins)


@kernel
def uniform(state: np.ndarray) -> float:
    """Return SplitMix64's next number, from 0 to below 1."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2**53


@kernel
def best_split(matrix: BinnedMatrix, node: Node, rules: Rules, work: Workspace) -> Split:
    """Return the best split among randomly drawn columns. As in scikit-learn, more are drawn until one varies."""
    best, varies, drawn = Split(-1, 0, 0.0, -1.0), False, 0
    live, columns, (starts, indices), (rows_in_bits, bits) = work.live, work.columns, matrix.by_column, node.flags
    for place in range(len(columns)):
        if varies and place >= rules.columns_tried:
            break
        while drawn < min(max(place + 1, rules.columns_tried), len(columns)):
            other = np.uint32(drawn + int(uniform(work.random) * (len(columns) - drawn)))
            columns[drawn], columns[other] = columns[other], columns[drawn]
            drawn += 1
        column = columns[place]
        if matrix.is_flag[column]:
            # Nearly all the time goes into these two loops, so they are not a function of their own.
            rows, weight, target = 0, 0.0, 0.0
            for word in range(len(bits)):
                left_to_add = bits[word, column]
                while left_to_add:
                    own = live[np.uint32(rows_in_bits[np.uint32(64 * word + trailing_zeros(left_to_add))])]
                    rows, weight, target = rows + (own.weight > 0), weight + own.weight, target + own.target
                    left_to_add &= left_to_add - np.uint64(1)
            if not len(bits):
                ahead = starts[columns[min(place + 1, len(columns) - 1)]]
                for step in range(8):
                    prefetch(indices, ahead + 16 * step)
                for cell in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                    own = live[np.uint32(indices[cell])]
                    rows, weight, target = rows + (own.weight > 0), weight + own.weight, target + own.target
            fewer = min(rows, node.sums.rows - rows)
            varies |= fewer > 0
            gain = _gain(weight, target, node.sums) if fewer >= rules.min_rows else -1.0
            if gain > best.gain:
                split = Split(column, 0, 0.5, gain)
                if fewer >= rules.rows_with_enough_persons or not _short_side(matrix, node, split, rules, work):
                    best = split
        else:
            count = _sum_by_bin(matrix, node, column, work)
            if count > 1:
                varies, best = True, _better_split(matrix, node, column, count, best, rules, work)
    return best


@kernel
def leaving_rows(matrix: BinnedMatrix, node: Node, split: Split, live: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the node's rows on the side of a split that 0 is not on, and whether that is the left."""
    column, count = split.column, 0
    place = matrix.dense_place[column]
    is_left = split.last_left < matrix.bins.of_zero[column]
    if place >= 0:
        found, bins = np.empty(len(node.rows), np.int32), matrix.dense[place]
        for row in node.rows:
            found[count] = row
            count += (live[row].weight > 0) & ((bins[row] <= split.last_left) == is_left)
    elif matrix.is_flag[column] and len(node.flags.rows):
        found = np.empty(len(node.flags.rows), np.int32)
        for position, row in enumerate(node.flags.rows):
            found[count] = row
            has_flag = node.flags.bits[position >> 6, column] >> np.uint64(position & 63) & np.uint64(1)
            count += (live[row].weight > 0) & (has_flag > 0)
    else:
        (starts, indices), bins = matrix.by_column, matrix.bin_of_cell
        found = np.empty(starts[column + 1] - starts[column], np.int32)
        for cell in range(starts[column], starts[column + 1]):
            found[count] = row = indices[cell]
            count += (live[row].weight > 0) & (not len(bins) or (bins[cell] <= split.last_left) == is_left)
    return found[:count], is_left


@kernel
def _gain(weight: float, target: float, whole: Sums) -> float:
    """Return the fall in squared error if rows with these sums are parted from the rest."""
    rest = whole.weight - weight
    if min(weight, rest) <= 1e-12 * whole.weight:
        return 0.0
    return (target * whole.weight - whole.target * weight) ** 2 / (weight * rest * whole.weight)


@kernel
def _sum_by_bin(matrix: BinnedMatrix, node: Node, column: int, work: Workspace) -> int:
    """Put the sums of the bins that the node has into `work.filled`, and return their number."""
    live, histogram, is_filled, filled = work.live, work.histogram, work.is_filled, work.filled

    def add(number: int, rows: float, weight: float, target: float) -> None:
        histogram[number, 0] += rows
        histogram[number, 1] += weight
        histogram[number, 2] += target
        is_filled[number >> 6] |= np.uint64(1) << np.uint64(number & 63)

    if matrix.dense_place[column] >= 0:
        bins = matrix.dense[matrix.dense_place[column]]
        for row in node.rows.view(np.uint32):
            add(bins[row], live[row].weight > 0, live[row].weight, live[row].target)
    else:
        (starts, indices), bins, (rows, weight, target) = matrix.by_column, matrix.bin_of_cell, node.sums
        for cell in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            row = np.uint32(indices[cell])
            add(bins[cell], live[row].weight > 0, live[row].weight, live[row].target)
            rows, weight, target = rows - (live[row].weight > 0), weight - live[row].weight, target - live[row].target
        add(matrix.bins.of_zero[column], rows, weight, target)

    count = 0
    for word in range((matrix.bins.first[column + 1] - matrix.bins.first[column] + 63) // 64):
        bits, is_filled[word] = is_filled[word], 0
        while bits:
            number, bits = 64 * word + trailing_zeros(bits), bits & (bits - np.uint64(1))
            for part in range(3):
                filled[count, part], histogram[number, part] = histogram[number, part], 0
            filled[count, 3] = number
            count += filled[count, 0] > 0
    return count


@kernel
def _better_split(
    matrix: BinnedMatrix, node: Node, column: int, count: int, best: Split, rules: Rules, work: Workspace
) -> Split:
    """Return this column's best split between the first `count` of `work.filled`, unless `best` is as good."""
    filled, offset = work.filled, matrix.bins.first[column]
    lowest, highest = matrix.bins.lowest[offset:], matrix.bins.highest[offset:]
    first, last = 0, count - 2
    if rules.has_random_thresholds:
        low, high = lowest[int(filled[0, 3])], highest[int(filled[count - 1, 3])]
        threshold = low + uniform(work.random) * (high - low)
        while first < last and lowest[int(filled[first + 1, 3])] <= threshold:
            first += 1
        last = first
    while True:
        found, most, fewer, rows, weight, target = -1, best.gain, 0.0, 0.0, 0.0, 0.0
        for place in range(last + 1):
            rows, weight, target = rows + filled[place, 0], weight + filled[place, 1], target + filled[place, 2]
            smaller = min(rows, node.sums.rows - rows)
            gain = _gain(weight, target, node.sums) if place >= first and smaller >= rules.min_rows else -1.0
            if gain > most:
                found, most, fewer = place, gain, smaller
        if found < 0:
            return best
        left, right = int(filled[found, 3]), int(filled[found + 1, 3])
        split = Split(column, left, (highest[left] + lowest[right]) / 2, most)
        side = _short_side(matrix, node, split, rules, work) if fewer < rules.rows_with_enough_persons else 0
        if not side:
            return split
        first, last = (found + 1, last) if side < 0 else (first, found - 1)


@kernel
def _short_side(matrix: BinnedMatrix, node: Node, split: Split, rules: Rules, work: Workspace) -> int:
    """Return -1 if the left side has too few distinct people, 1 if the right side has, and otherwise 0."""
    leaving, is_left = leaving_rows(matrix, node, split, work.live)
    persons, latest, passed = np.zeros(2, np.int64), np.full(2, -1), 0
    for row in node.rows:
        if row >= len(work.person) or min(persons[0], persons[1]) >= rules.min_persons:
            break
        if work.live[row].weight > 0:
            leaves = passed < len(leaving) and leaving[passed] == row
            side, passed = int(leaves != is_left), passed + leaves
            persons[side] += work.person[row] != latest[side]
            latest[side] = work.person[row]
    return -1 if persons[0] < rules.min_persons else int(persons[1] < rules.min_persons)
