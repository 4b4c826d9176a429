"""The arithmetic of ranges."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import significant
from omop_plp.models.rounding.steps import grid_step

Ranges = dict[str, np.ndarray]
# It takes a table and the report's other tables, and returns the new columns.
Rule = Callable[[pd.DataFrame, Mapping[str, pd.DataFrame]], Ranges]
_STEPS_TRIED = 14


class Range(NamedTuple):
    least: Any
    most: Any

    def named(self, column: str) -> Ranges:
        """Return the two columns. Four digits of the width are enough, and are quicker to write."""
        scale = 10.0 ** np.nan_to_num(3 - np.floor(np.log10(self.most - self.least)), nan=0, posinf=9).clip(0, 12)
        return {
            f"{column}_least": np.floor(self.least * scale + 1e-6) / scale,
            f"{column}_most": np.ceil(self.most * scale - 1e-6) / scale,
        }

    def within(self, lowest: Any, highest: Any) -> "Range":
        return Range(np.clip(self.least, lowest, highest), np.clip(self.most, lowest, highest))

    def widened(self, margin: Any) -> "Range":
        return Range(self.least - margin, self.most + margin)

    def where(self, is_own: Any, other: "Range") -> "Range":
        return Range(np.where(is_own, self.least, other.least), np.where(is_own, self.most, other.most))

    def minus(self, other: "Range") -> "Range":
        return Range(self.least - other.most, self.most - other.least)


def around(values: Any, margin: Any) -> Range:
    return Range(values - margin, values + margin)


def numbers(table: pd.DataFrame, *columns: str) -> list[np.ndarray]:
    return [table[name].to_numpy(float, na_value=np.nan) for name in columns]


def looked_up(table: pd.DataFrame, other: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Return the first row of `other` that has the keys of each row of the table."""
    return table[list(keys)].merge(other.drop_duplicates(list(keys)), how="left", on=list(keys))


def half_step(figures: Sequence[np.ndarray], widest: Any = np.inf) -> np.ndarray:
    """Return how far rounding to one step can have moved these figures.

    The step is not shared. It is at most `widest`, and is 1, 2 or 5 times a power of ten that divides every figure.
    Nothing is known of it if the figures are all 0 and there is no `widest`.
    """
    stacked = np.nan_to_num(np.array(figures), posinf=0, neginf=0)
    largest = np.abs(stacked).max(axis=0)
    step = grid_step(np.nan_to_num(np.fmin(widest, np.where(largest > 0, largest, np.nan)), nan=0, posinf=0))
    found, left = np.zeros(len(step)), np.arange(len(step))
    for _ in range(_STEPS_TRIED):
        multiples = stacked[:, left] / step
        fits = (np.abs(multiples - multiples.round()) < 1e-6).all(axis=0)
        found[left[fits]] = step[fits]
        left, step = left[~fits], grid_step(0.99 * step[~fits])
    return np.where((largest > 0) | np.isfinite(widest), found / 2, np.nan)


def to_digits(values: np.ndarray, digits: Any) -> Range:
    """Return the range of values that were rounded to this many significant digits."""
    unit = 10.0 ** (np.floor(np.log10(np.abs(significant(values, 9)))) + 1 - digits)
    return around(values, unit / 2)


def share_range(share: Range, size: Any, part_margin: Any, size_margin: Any) -> Range:
    """Return the range of a share whose part and size may each be off by a margin."""
    least = (share.least * size - part_margin) / (size + size_margin)
    return Range(least, (share.most * size + part_margin) / np.maximum(size - size_margin, 1)).within(0, 1)
