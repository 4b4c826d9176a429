"""Grows one regression tree, depth first.

A tree on flags is mostly one chain of "absent" branches that keeps most rows, with small subtrees off it. So a split
moves only the rows that leave the chain, and a small subtree gets a table of bits for its own rows' flags.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.jit import kernel
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.trees.bins import BinnedMatrix, flag_bits
from omop_plp.models.trees.splits import Node, Rules, Sums, best_split, leaving_rows, uniform, workspace

_NODE = np.dtype(
    {
        "names": ["column", "left", "right", "rows", "threshold", "value", "gain"],
        "formats": ["i4", "i4", "i4", "i4", "f8", "f8", "f8"],
    }
)

# How many columns each split chooses among: a number, a share of all, or a function of their number.
MaxFeatures = int | float | Literal["sqrt", "log2", "all"]


class Tree(NamedTuple):
    nodes: np.ndarray  # a node's `value` is the weighted mean of its rows' targets

    def for_joining(self, min_samples_split: int = 2) -> dict[str, np.ndarray]:
        """Return the form that `Trees.joined` takes. Nodes with fewer than `min_samples_split` rows become leaves."""
        nodes = self.nodes
        return {name: nodes[name] for name in ("column", "threshold", "right", "value", "gain")} | {
            "left": np.where(nodes["rows"] < min_samples_split, -1, nodes["left"]),
            "absent_left": nodes["threshold"] >= 0,
        }

    def importance(self, width: int) -> np.ndarray:
        """Return each column's share of the gain of all splits."""
        splits = self.nodes[self.nodes["left"] >= 0]
        return np.bincount(splits["column"], splits["gain"], width) / max(splits["gain"].sum(), 1e-300)


class TreeBuilder:
    """Grows trees on one sample, whose values it bins once. Several threads can use it at the same time."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self._matrix = sample, BinnedMatrix.of(sample.cells())
        self._person, self._min_persons = np.cumsum(changes(sample.subject_ids)), sample.min_leaf_persons
        synthetic = len(sample.labels) - len(sample.rows)
        self._enough_rows = sample.least_rows_in_a_leaf + synthetic if self._min_persons > 1 else 1

    def tree(
        self,
        targets: np.ndarray,
        weights: np.ndarray,
        seed: int,
        *,
        max_depth: int | None = None,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        max_features: MaxFeatures = "all",
        has_random_thresholds: bool = False,
    ) -> tuple[Tree, np.ndarray]:
        """Return a tree, and each row's leaf. The settings mean what they do in scikit-learn.

        Rows with no weight are left out, and have the leaf 0.
        """
        depth, least = min(max_depth or len(targets), len(targets)), max(min_samples_leaf, self._min_persons)
        tried = _columns_tried(max_features, self._matrix.width)
        to_split = max(min_samples_split, 2 * least)
        rules = Rules(depth, to_split, least, self._min_persons, self._enough_rows, tried, has_random_thresholds)
        nodes, leaf_of_row = np.empty(2 * min(2 ** min(depth, 40), len(targets)), _NODE), np.zeros(len(targets), "i4")
        count = _grow(self._matrix, targets, weights, self._person, rules, seed, nodes, leaf_of_row)
        return Tree(nodes[:count].copy()), leaf_of_row


def _columns_tried(max_features: MaxFeatures, width: int) -> int:
    if isinstance(max_features, str):
        return max(int({"sqrt": width**0.5, "log2": math.log2(width), "all": width}[max_features]), 1)
    return max_features if isinstance(max_features, int) else max(int(max_features * width), 1)


@kernel
def bootstrap(copies: np.ndarray, height: int, size: int, seed: int) -> np.ndarray:
    """Return how often each of `height` rows comes up in `size` draws from `copies`, which holds row numbers."""
    draws, state = np.zeros(height, np.int32), np.full(1, ~seed, np.uint64)
    for _ in range(size):
        draws[np.uint32(copies[np.uint64(uniform(state) * len(copies))])] += 1
    return draws


@kernel
def _grow(
    matrix: BinnedMatrix,
    targets: np.ndarray,
    weights: np.ndarray,
    person: np.ndarray,
    rules: Rules,
    seed: int,
    nodes: np.ndarray,
    leaf_of_row: np.ndarray,
) -> int:
    """Fill `nodes` and `leaf_of_row`, and return the number of nodes."""
    width = len(matrix.is_flag)
    work = workspace(len(targets), width, person, seed)
    live, rows, count = work.live, np.empty(len(targets), np.int32), 0
    for row in range(len(targets)):
        rows[count] = row
        count += int(np.float32(weights[row]) > 0)
    waiting, count = [(0, 0, rows[:count], flag_bits(matrix.flags_by_row, rows[:0], width))], 1
    while waiting:
        number, depth, rows, flags = waiting.pop()
        sums = _enter(rows, targets, weights, live)
        while True:
            own = nodes[number]
            own.column, own.left, own.right, own.rows, own.threshold, own.gain = -1, -1, -1, sums.rows, 0, 0
            if depth >= rules.max_depth or sums.rows < rules.min_rows_to_split or _is_pure(rows, targets, live):
                break
            needs_own_bits = _needs_own_bits(sums.rows, len(flags.rows), depth, matrix, rules)
            if needs_own_bits or (len(matrix.dense) and sums.rows < 0.8 * len(rows)):
                rows = _still_live(rows, live)
            if needs_own_bits:
                flags = flag_bits(matrix.flags_by_row, rows, width)
            node = Node(sums, rows, flags)
            split = best_split(matrix, node, rules, work)
            if split.column < 0:
                break
            own.column, own.threshold, own.gain = split.column, split.threshold, split.gain
            own.left, own.right = count, count + 1
            own.value, count, depth = sums.target / max(sums.weight, 1e-300), count + 2, depth + 1
            leaving, is_left = leaving_rows(matrix, node, split, live)
            waiting.append((count - 1 - is_left, depth, leaving, flags))
            number, sums = count - 2 + is_left, _without(leaving, sums, live)
        nodes[number].value = _close_leaf(number, rows, targets, weights, live, leaf_of_row)
    return count


@kernel
def _needs_own_bits(rows: int, rows_in_bits: int, depth: int, matrix: BinnedMatrix, rules: Rules) -> bool:
    """Return whether bits for its rows alone would save a node's subtree more time than they take to make."""
    width, height = len(matrix.is_flag), len(matrix.flags_by_row.starts) - 1
    flags_in_a_row = len(matrix.flags_by_row.indices) / height
    # If summing a cell takes 1, setting a bit takes about 2, searching a word 4, and clearing a word a half.
    with_bits = flags_in_a_row + 4 * width / 64
    now = rows_in_bits * with_bits if rows_in_bits else height * flags_in_a_row
    searches = min(rules.max_depth - depth, rows // rules.min_rows - 1) * min(rules.columns_tried / width, 1)
    making = 2 * rows * flags_in_a_row + (rows + 63) // 64 * width / 2
    return 2 * rows <= (rows_in_bits or height) and searches * (now - rows * with_bits) > making


@kernel
def _enter(rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, live: np.ndarray) -> Sums:
    weight = target = 0.0
    for row in rows.view(np.uint32):
        live[row].weight, live[row].target = weights[row], weights[row] * targets[row]
        weight, target = weight + live[row].weight, target + live[row].target
    return Sums(len(rows), weight, target)


@kernel
def _without(rows: np.ndarray, sums: Sums, live: np.ndarray) -> Sums:
    _, weight, target = sums
    for row in rows.view(np.uint32):
        weight, target = weight - live[row].weight, target - live[row].target
        live[row].weight = live[row].target = 0
    return Sums(sums.rows - len(rows), weight, target)


@kernel
def _still_live(rows: np.ndarray, live: np.ndarray) -> np.ndarray:
    count = 0
    for row in rows.view(np.uint32):
        rows[np.uint32(count)] = row
        count += live[row].weight > 0
    return rows[:count]


@kernel
def _is_pure(rows: np.ndarray, targets: np.ndarray, live: np.ndarray) -> bool:
    first = -1
    for row in rows:
        if live[row].weight > 0:
            first = row if first < 0 else first
            if targets[row] != targets[first]:
                return False
    return True


@kernel
def _close_leaf(
    number: int, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, live: np.ndarray, leaf_of_row: np.ndarray
) -> float:
    """Take the leaf's rows out of `live`, and return their weighted mean."""
    weight = target = 0.0
    for row in _still_live(rows, live).view(np.uint32):
        weight, target = weight + weights[row], target + weights[row] * targets[row]
        live[row].weight, live[row].target, leaf_of_row[row] = 0, 0, number
    return target / weight
