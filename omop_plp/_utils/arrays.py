"""Helpers for sorted arrays."""

import numpy as np


def changes(*keys: np.ndarray) -> np.ndarray:
    """Return, for rows that are sorted by these keys, whether each row starts a new combination of them."""
    differs = np.zeros(len(keys[0]), bool)
    differs[:1] = True
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return differs


def sort_order(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Return the order that sorts by the first key and then by the others.

    Most persons have one row, so only the ties in the first key go through the slower sort by all keys.
    """
    order = np.argsort(first)
    starts = changes(first[order])
    tied = np.flatnonzero(~(starts & np.roll(starts, -1)))
    order[tied] = order[tied][np.lexsort([key[order[tied]] for key in (*others[::-1], first)])]
    return order


def sorted_distinct(values: np.ndarray) -> np.ndarray:
    """Return what `np.unique` does. For many ids, sorting is far quicker than its hashing."""
    ordered = np.sort(values)
    return ordered[changes(ordered)]


def distinct_count(values: np.ndarray) -> int:
    return len(sorted_distinct(values))
