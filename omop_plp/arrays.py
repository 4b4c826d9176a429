"""Helpers for sorted arrays."""

import numpy as np


def changes(*keys: np.ndarray) -> np.ndarray:
    """In rows sorted by these keys, true where a new combination starts."""
    differs = np.zeros(len(keys[0]), bool)
    differs[:1] = True
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return differs
