"""Finds columns that predict the outcome too well to have been known before it."""

from collections.abc import Iterator, Mapping

import numpy as np

from omop_plp.data.population import Population

_SUSPICIOUS_AUROC = 0.97
# With fewer rows of a class, one of a thousand columns would reach that AUROC by chance.
_FEWEST_ROWS = 10


def giveaways(columns: Mapping[str, tuple[np.ndarray, bool]], population: Population) -> Iterator[tuple[str, str]]:
    """Yield the name of each suspicious column, with the reason.

    Each column is given as its values and whether they are the numbers of categories.
    """
    labels = population.labels
    if min(labels.sum(), (~labels).sum()) < _FEWEST_ROWS:
        return
    for name, (every_value, is_categorical) in columns.items():
        values = every_value[population.rows]
        if is_categorical:
            # A rare category, such as a name, is given the overall rate.
            sizes, events = np.bincount(values), np.bincount(values, labels)
            values = np.where(sizes >= _FEWEST_ROWS, events / np.maximum(sizes, 1), labels.mean())[values]
        is_missing = np.isnan(values)
        if _separates(is_missing, labels):
            yield name, "gives the outcome away by whether it has a value"
        elif not is_missing.all() and _separates(np.where(is_missing, np.median(values[~is_missing]), values), labels):
            yield name, f"gives the outcome away: alone, it has an AUROC above {_SUSPICIOUS_AUROC}"


def _separates(values: np.ndarray, labels: np.ndarray) -> bool:
    """Return whether the values alone have a suspiciously high AUROC, in either direction."""
    others, events = np.sort(values[~labels]), values[labels]
    below = np.searchsorted(others, events, "left") + np.searchsorted(others, events, "right")
    return bool(abs(below.mean() / (2 * len(others)) - 0.5) > _SUSPICIOUS_AUROC - 0.5)
