"""Helpers for sorted arrays."""

import numpy as np


def changes(*keys: np.ndarray) -> np.ndarray:
    """In rows sorted by these keys, true where a new combination starts."""
    differs = np.zeros(len(keys[0]), bool)
    differs[:1] = True
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return differs


def sort_order(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """By the first key, then the others. Most persons have one row, so the slow sort by all keys sees few."""
    order = np.argsort(first)
    starts = changes(first[order])
    tied = np.flatnonzero(~(starts & np.roll(starts, -1)))
    order[tied] = order[tied][np.lexsort([key[order[tied]] for key in (*others[::-1], first)])]
    return order
