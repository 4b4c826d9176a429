"""Takes rows down trees to their leaves. `Trees` describes the nodes."""

import numpy as np

from omop_plp._utils.jit import kernel, trailing_zeros
from omop_plp.data.sparse import SparseRows

LEAF = -1
_ROWS_IN_A_BLOCK = 256


def walk(cells: SparseRows, width: int, roots: np.ndarray, nodes: tuple, leaves: np.ndarray) -> np.ndarray:
    """Return the sum of each row's leaves. Unless `leaves` is empty, fill it with each row's leaf in each tree."""
    has_mostly_values = len(cells.values) > 0 and cells.height * width <= 4 * len(cells.values)
    walk_with = _walk_level_by_level if has_mostly_values else _walk_as_bits
    return walk_with(cells.starts, cells.indices, cells.values, width, roots, nodes, leaves)


@kernel
def _walk_as_bits(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    width: int,
    roots: np.ndarray,
    nodes: tuple,
    leaves: np.ndarray,
) -> np.ndarray:
    """Take 64 rows down a tree as the bits of a word. On flags, most of them take the same "absent" branches."""
    column, threshold, left, right, absent, value = nodes
    sums, one = np.zeros(len(starts) - 1), np.uint64(1)
    # For each column, the rows that store it, and those of them that store another value than 1.
    has, has_value = np.zeros(width, np.uint64), np.zeros(width, np.uint64)
    stored = np.empty((width if len(values) else 0, 64), np.float32)
    waiting_node, waiting_rows = np.empty(65, np.uint32), np.empty(65, np.uint64)
    for first in range(0, len(sums), 64):
        count = min(len(sums) - first, 64)
        for bit in range(count):
            for cell in range(np.uint64(starts[first + bit]), np.uint64(starts[first + bit + 1])):
                asked = np.uint32(indices[cell])
                has[asked] |= one << np.uint64(bit)
                if len(values) and values[cell] != 1:
                    has_value[asked] |= one << np.uint64(bit)
                    stored[asked, bit] = values[cell]
        for tree, root in enumerate(roots):
            waiting, waiting_node[0], waiting_rows[0] = 1, root, ~np.uint64(0) >> np.uint64(64 - count)
            while waiting:
                waiting -= 1
                node, rows = waiting_node[waiting], waiting_rows[waiting]
                while column[node] != LEAF:
                    asked = np.uint32(column[node])
                    to_compare, ones = rows & has_value[asked], rows & has[asked] & ~has_value[asked]
                    to_left = rows & ~has[asked] if absent[node] == left[node] else np.uint64(0)
                    to_left |= ones if threshold[node] >= 1 else np.uint64(0)
                    while to_compare:
                        bit = trailing_zeros(to_compare)
                        to_left |= np.uint64(stored[asked, np.uint32(bit)] <= threshold[node]) << np.uint64(bit)
                        to_compare &= to_compare - one
                    # Writing the right child and keeping it only if needed is faster than a branch.
                    waiting_node[waiting], waiting_rows[waiting] = right[node], rows ^ to_left
                    waiting += (to_left != 0) & (to_left != rows)
                    node, rows = np.uint32(left[node] if to_left else right[node]), to_left if to_left else rows
                leaf_value = value[node]
                while rows:
                    row, rows = np.uint64(first + trailing_zeros(rows)), rows & (rows - one)
                    sums[row] += leaf_value
                    if len(leaves):
                        leaves[tree, row] = node
        for asked in indices[starts[first] : starts[first + count]]:
            has[np.uint32(asked)] = has_value[np.uint32(asked)] = 0
    return sums


@kernel
def _walk_level_by_level(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    width: int,
    roots: np.ndarray,
    nodes: tuple,
    leaves: np.ndarray,
) -> np.ndarray:
    """Move a block of rows one level at a time. On measured values, rows part at once and no branch is predictable."""
    column, threshold, left, right, absent, value = nodes
    # A leaf leads to itself. Children come after their parents, so going backwards finds each subtree's depth.
    asked, children = np.zeros(len(column), np.uint32), np.empty((len(column), 4), np.uint32)
    depth = np.zeros(len(column), np.int32)
    for node in range(len(column) - 1, -1, -1):
        children[node] = node
        if column[node] != LEAF:
            asked[node], depth[node] = column[node], 1 + max(depth[left[node]], depth[right[node]])
            children[node, 0], children[node, 1], children[node, 2] = left[node], right[node], absent[node]
    sums, at = np.zeros(len(starts) - 1), np.empty(_ROWS_IN_A_BLOCK, np.uint32)
    block = np.empty((_ROWS_IN_A_BLOCK, width), np.float32)
    for first in range(0, len(sums), _ROWS_IN_A_BLOCK):
        count, block[:] = min(len(sums) - first, _ROWS_IN_A_BLOCK), np.nan
        for row in range(count):
            for cell in range(np.uint64(starts[first + row]), np.uint64(starts[first + row + 1])):
                block[row, np.uint32(indices[cell])] = values[cell]
        for tree, root in enumerate(roots):
            at[:] = root
            for _ in range(depth[root]):
                for row in range(np.uint64(count)):
                    node = at[row]
                    stored = block[row, asked[node]]
                    at[row] = children[node, np.uint32((stored > threshold[node]) + 2 * np.isnan(stored))]
            own_sums = sums[first:]
            for row in range(np.uint64(count)):
                own_sums[row] += value[at[row]]
            if len(leaves):
                leaves[tree, first : first + count] = at[:count]
    return sums
