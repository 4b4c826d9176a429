"""Rounding the leaves, split points and gains of trees."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from omop_plp._utils.rounding import DEFAULT_MINIMUM, significant
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.tree_walks import LEAF
from omop_plp.models.predictors.trees import Forest, Trees
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.rounding.steps import (
    EVENTS_IN_A_STEP,
    SHARE_OF_ERROR,
    coarse_count,
    grid_step,
    on_grid,
    without_float_error,
)

_TREES_AT_ONCE = 25


def with_rounded_leaves(trees: Trees, cells: SparseRows, sample: Sample) -> Trees:
    """Return the trees with rounded leaves, and with no value at other nodes. `cells` are the sample's real rows."""
    labels = sample.labels[: cells.height]
    rows, events = np.zeros((2, len(trees.column)))
    for leaves in _leaves_in_batches(trees, cells):
        rows += np.bincount(leaves.ravel(), minlength=len(rows))
        events += np.bincount(leaves[:, labels].ravel(), minlength=len(rows))
    # A model with smaller leaves is withheld, however they are rounded.
    sizes, rate = (
        coarse_count(np.maximum(rows, DEFAULT_MINIMUM)),
        coarse_count(labels.sum()) / coarse_count(len(labels)),
    )
    if not isinstance(trees, Forest):
        value = _boosted_leaves(trees, cells, sizes * rate * (1 - rate) + 1, rows > 0)
    elif len(trees.roots) > 1:
        # Each tree saw its own bootstrap sample, so its leaves are not the counts of the data.
        value = on_grid(trees.value, np.sqrt(np.maximum(trees.value * (1 - trees.value), 1 / sizes) / sizes) / 2)
    else:
        value = _single_tree_leaves(trees.value, rows, events, _log_weight_ratios(trees, sample, rows, events))
        trees = replace(trees, gain=_gains_of_leaves(trees, value, sizes))
    return replace(trees, value=np.where(trees.column == LEAF, value, 0.0), gain=_pooled_gains(trees))


def with_rounded_splits(trees: Trees, medians: np.ndarray, new_medians: np.ndarray, spreads: np.ndarray) -> Trees:
    """Return the trees with each split midway between two round values, for columns centred on `new_medians`."""
    splits, threshold = trees.column != LEAF, np.zeros(len(trees.column))
    column = trees.column[splits]
    place = trees.threshold[splits] + medians[column]
    step = grid_step(np.clip(np.abs(place) / 50, spreads[column] / 1000, spreads[column] / 20))
    # XGBoost splits just below a value, and LightGBM just above 0. A round value must stay on its side.
    nudge = np.where((trees.threshold[splits] > 0) & (trees.threshold[splits] < 1e-30), 1e-6, -1e-6)
    threshold[splits] = without_float_error((np.floor(place / step + nudge) + 0.5) * step - new_medians[column])
    return replace(trees, threshold=threshold)


def _leaves_in_batches(trees: Trees, cells: SparseRows) -> Iterator[np.ndarray]:
    for first in range(0, len(trees.roots), _TREES_AT_ONCE):
        yield trees.leaves(cells, slice(first, first + _TREES_AT_ONCE))


def _boosted_leaves(trees: Trees, cells: SparseRows, information: np.ndarray, is_reached: np.ndarray) -> np.ndarray:
    """Return rounded leaves.

    One event moves a leaf by the learning rate over its information. A typical leaf is one standard error from 0, which
    gives the learning rate whichever library grew the trees.
    """
    learning_rate = np.median((np.abs(trees.value) * np.sqrt(information))[is_reached])
    steps = learning_rate * np.maximum(EVENTS_IN_A_STEP / information, SHARE_OF_ERROR / np.sqrt(information))
    values, errors = on_grid(trees.value, steps), np.zeros(cells.height)
    # Trees repeat each other, so their errors would add up. Each leaf makes up for the error of its rows so far.
    for leaf_of_row in chain.from_iterable(_leaves_in_batches(trees, cells)):
        first = leaf_of_row.min()
        rows = np.bincount(leaf_of_row - first)
        reached = np.flatnonzero(rows)
        owed, leaves = np.bincount(leaf_of_row - first, errors)[reached] / rows[reached], reached + first
        values[leaves] = on_grid(trees.value[leaves] + owed, steps[leaves])
        errors += trees.value[leaf_of_row] - values[leaf_of_row]
    return values


def _log_weight_ratios(tree: Trees, sample: Sample, rows: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Return how much more each leaf's events weigh against its non-events than in the whole sample, as a logarithm.

    Censoring, remedies and synthetic rows all make this differ between leaves. It is 0 where the rows of a class weigh
    the same, whatever the counts.
    """
    (leaf,), ratios = tree.leaves(sample.cells(), slice(1)), []
    for label, counts in ((True, events), (False, rows - events)):
        weights = np.bincount(leaf, sample.weights * (sample.labels == label), len(rows))
        # One row of average weight is added, so that an empty cell has a ratio too.
        ratios.append((weights * counts.sum() / weights.sum() + 1) / (counts + 1))
    return np.log(ratios[0] / ratios[1])


def _single_tree_leaves(risks: np.ndarray, rows: np.ndarray, events: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """Return risks that follow from each leaf's coarse size, and from its rarer class counted in runs of four."""
    is_leaf, rare_events = rows > 0, 2 * events.sum() <= rows.sum()
    rarer = events if rare_events else rows - events
    # The last run takes in what is left, so that it is no shorter than the others.
    run = np.minimum(rarer // EVENTS_IN_A_STEP, np.maximum((rows + 1) // EVENTS_IN_A_STEP - 1, 0))
    middle = (run + 0.5) * EVENTS_IN_A_STEP - 0.5
    share = middle / np.maximum(coarse_count(rows), middle + 1)
    overall = coarse_count(rarer.sum()) / coarse_count(rows.sum())
    share = np.where(run == 0, np.minimum(share, overall), share)
    shares = share if rare_events else 1 - share
    error = 1 / np.sqrt(coarse_count(rows) * shares * (1 - shares))
    odds = shares / (1 - shares) * np.exp(on_grid(log_weights, error / 2))
    # What is left of sampling and weights moves all leaves' odds by about one factor.
    fitted, counted = np.average(risks, weights=rows), np.average(odds / (1 + odds), weights=rows)
    factor = 2 ** np.round(np.log2(fitted / (1 - fitted) * (1 - counted) / counted))
    odds = significant(factor * odds, 2)
    return np.where(is_leaf, odds / (1 + odds), on_grid(risks, 0.2))


def _gains_of_leaves(tree: Trees, risks: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each split's fall in squared error, worked out from the rounded leaves and their coarse sizes."""
    risks, sizes, gains = risks.copy(), sizes.copy(), np.zeros(len(risks))
    for node in np.flatnonzero(tree.column != LEAF)[::-1]:
        children = [tree.left[node], tree.right[node]]
        sizes[node], risks[node] = sizes[children].sum(), np.average(risks[children], weights=sizes[children])
        gains[node] = sizes[children] @ (risks[children] - risks[node]) ** 2
    return gains


def _pooled_gains(trees: Trees) -> np.ndarray:
    """Return each column's rounded gain, spread evenly over its splits. A split's own gain would reveal its counts."""
    splits, gains = trees.column != LEAF, np.zeros(len(trees.column))
    column = trees.column[splits]
    shares = significant(trees.importance, 2)
    gains[splits] = shares[column] / np.bincount(column)[column]
    return gains
