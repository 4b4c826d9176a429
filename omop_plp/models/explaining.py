"""Which covariates move each person's risk most."""

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.data.sparse import SparseRows
from omop_plp.models.model import Model
from omop_plp.models.predictors import Linear, Predictor, Published, Trees
from omop_plp.models.predictors.tree_walks import LEAF


def main_contributions(model: Model, cells: SparseRows, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's strongest columns, or -1 where it has too few, and their effects on its log-odds.

    An effect is the change from a flag or count of 0, or from a value at the median. For a published model, it
    is what the term adds to the model's sum.
    """
    predictor, row_of = model.predictor, cells.row_of_cell
    if isinstance(predictor, Linear):
        effects = predictor.coefficients[cells.indices] * cells.stored
    elif isinstance(predictor, Published):
        effects = predictor.effects(cells)
    elif not isinstance(predictor, Trees):
        effects = _by_rescoring(predictor, cells, row_of)
    else:
        lost = _without_each(
            cells.starts, cells.indices, cells.stored.astype(np.float32), cells.width, predictor.roots, predictor.nodes
        )
        sums = predictor.leaf_sums(cells)[row_of]
        effects = predictor.link(sums) - predictor.link(sums - lost)
    order = np.lexsort((-np.abs(effects), row_of))
    rank = np.arange(len(order)) - cells.starts[row_of]
    kept = (rank < count) & (effects[order] != 0)
    columns, sizes = np.full((cells.height, count), -1), np.full((cells.height, count), np.nan)
    columns[row_of[kept], rank[kept]] = cells.indices[order[kept]]
    sizes[row_of[kept], rank[kept]] = model.correction.slope * effects[order[kept]]
    return columns, sizes


def _by_rescoring(predictor: Predictor, cells: SparseRows, row_of: np.ndarray) -> np.ndarray:
    effects, whole, everything = np.zeros(len(row_of)), predictor.log_odds(cells), np.arange(cells.width)
    order = np.argsort(cells.indices, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(cells.indices[order])) + 1) if len(order) else ():
        without = cells.take(row_of[own], np.where(everything == cells.indices[own[0]], -1, everything))
        effects[own] = whole[row_of[own]] - predictor.log_odds(without)
    return effects


@kernel
def _without_each(
    starts: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int, roots: np.ndarray, nodes: tuple
) -> np.ndarray:
    """Return, for each cell, how much it changes the sum of leaves. Only a cell on the row's path can matter."""
    column, absent, value = nodes[0], nodes[4], nodes[5]
    effects, cell_of = np.zeros(len(indices)), np.full(width, -1)
    last_tree = np.full(len(indices), -1)
    for row in range(len(starts) - 1):
        cell_of[indices[starts[row] : starts[row + 1]]] = np.arange(starts[row], starts[row + 1])
        for root in roots:
            reached, node = value[_leaf(root, nodes, cell_of, values)], root
            while column[node] != LEAF:
                cell = cell_of[column[node]]
                if cell >= 0 and last_tree[cell] != root:
                    last_tree[cell], cell_of[column[node]] = root, -1
                    effects[cell] += reached - value[_leaf(absent[node], nodes, cell_of, values)]
                    cell_of[column[node]] = cell
                node = _child(node, nodes, cell, values)
        cell_of[indices[starts[row] : starts[row + 1]]] = -1
    return effects


@kernel
def _child(node: int, nodes: tuple, cell: int, values: np.ndarray) -> int:
    _, threshold, left, right, absent, _ = nodes
    return absent[node] if cell < 0 else left[node] if values[cell] <= threshold[node] else right[node]


@kernel
def _leaf(node: int, nodes: tuple, cell_of: np.ndarray, values: np.ndarray) -> int:
    while nodes[0][node] != LEAF:
        node = _child(node, nodes, cell_of[nodes[0][node]], values)
    return node
