"""Columns that predict the outcome too well to have been known before it."""

from collections.abc import Iterator, Mapping

import numpy as np

from omop_plp.data.population import Population

_SUSPICIOUS_AUROC = 0.97
# With fewer rows of a class, one of a thousand columns would get there by chance.
_FEWEST = 10


def giveaways(columns: Mapping[str, tuple[np.ndarray, bool]], population: Population) -> Iterator[tuple[str, str]]:
    """Each column is its values, and whether they number categories. Gives names, and what is amiss."""
    labels = population.labels
    if min(labels.sum(), (~labels).sum()) < _FEWEST:
        return
    for name, (every_value, is_categorical) in columns.items():
        values = every_value[population.rows]
        if is_categorical:
            # A rare category, such as a name, is given the overall rate.
            sizes, events = np.bincount(values), np.bincount(values, labels)
            values = np.where(sizes >= _FEWEST, events / np.maximum(sizes, 1), labels.mean())[values]
        is_missing = np.isnan(values)
        if _separates(is_missing, labels):
            yield name, "gives the outcome away by whether it has a value"
        elif not is_missing.all() and _separates(np.where(is_missing, np.median(values[~is_missing]), values), labels):
            yield name, f"gives the outcome away: alone, it has an AUROC above {_SUSPICIOUS_AUROC}"


def _separates(values: np.ndarray, labels: np.ndarray) -> bool:
    others, events = np.sort(values[~labels]), values[labels]
    below = np.searchsorted(others, events, "left") + np.searchsorted(others, events, "right")
    return bool(abs(below.mean() / (2 * len(others)) - 0.5) > _SUSPICIOUS_AUROC - 0.5)
