"""Counts in the form that may leave a site.

Each is rounded to a multiple of the minimum, which is called `step` here. Two roundings of nearly the same count would
say more than either alone, so a count that follows from another is worked out from that one's rounded value.
"""

import numpy as np
import pandas as pd

from omop_plp._utils.rounding import rounded, rounded_side

_FEWEST_VALUES = 3


def is_small(counts: pd.Series, least: pd.Series) -> pd.Series:
    return ((counts > 0) & (counts < least)).fillna(False).astype(bool)


def is_safe(part: pd.Series, whole: pd.Series, least: pd.Series) -> pd.Series:
    return ~is_small(part, least) & ~is_small(whole - part, least)


def is_few(shown: pd.Series, least: pd.Series, step: int) -> pd.Series:
    """Return which rounded counts stand for a count that may be under `least`, or that is next to such a one.

    With a minimum of 10 these are 0 to 14. Since only the rounded count decides, a blank never says that a cell is
    from 1 to 9, which the other cells of its row and column could narrow further.
    """
    return (~(shown.astype(float) >= least + step)) & (step > 1)


def middle_of_half(counts: pd.Series, step: int) -> pd.Series:
    """Return the middle of the lower or the upper half of the counts that round alike: 52 for 50 to 54."""
    shown, below = rounded(counts, step), step // 2
    return shown + np.where(counts < shown, -(below + 1) / 2, (step - below - 1) / 2)


def rounded_like(counts: pd.Series, other: pd.Series, other_shown: pd.Series, step: int) -> pd.Series:
    """Return the rounded counts, but `other_shown` wherever a count is within half a step of `other`."""
    counts = counts.astype(float)
    return rounded(counts.round(), step).mask((counts - other.astype(float)).abs() < step // 2, other_shown)


def rounded_part(
    counts: pd.Series,
    whole: pd.Series,
    test_fraction: pd.Series | float,
    is_test: pd.Series | bool,
    least: pd.Series,
    step: int,
) -> pd.Series:
    """Return the rounded counts of one side of a split, with NaN where they may be under `least`."""
    counts, whole = counts.astype(float), whole.astype(float)
    shown = pd.Series(rounded_side(counts, whole, test_fraction, is_test, least, step), counts.index)
    return shown.mask(is_small(counts, least) | is_small(whole, least))


def least_to_split(test_fraction: float, step: int) -> int:
    """Return the smallest count whose rounded value leaves three values for the test set's stated share of it."""
    least = step
    for shown in range(step, int(step / test_fraction) + step, step):
        wholes = np.arange(max(shown - step // 2, step), shown - step // 2 + step)
        tested = np.unique((wholes * test_fraction + 1e-9).astype(int))
        if len(tested) < _FEWEST_VALUES and ((tested > 0) & (tested < step)).any():
            # One step more, since the existence of a model already rules out the lowest counts.
            least = int(wholes[-1]) + 1 + step
    return least
