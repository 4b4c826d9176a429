"""Rounds numbers so that they stay useful but no longer reveal an exact count."""

from typing import Any, TypeVar

import numpy as np

from omop_plp._utils.errors import InputError

DEFAULT_MINIMUM = 10
_Value = TypeVar("_Value")


def checked_minimum(given: int | None, usual: int = DEFAULT_MINIMUM) -> int:
    if given is not None and given < 1:
        raise InputError(f"The minimum cell count is {given}. Give 1 or more.")
    return given or usual


def rounded(counts: Any, step: int = DEFAULT_MINIMUM) -> Any:
    """Return the counts rounded to the nearest multiple of `step`."""
    return (counts + step // 2) // step * step


def rounded_side(counts: Any, whole: Any, test_fraction: float, is_test: Any, least: Any, step: int) -> np.ndarray:
    """Return the rounded counts of one side of a split, with NaN where a stated share may be under `least`.

    The study states the test fraction. A side that has its stated share is shown as that share of the rounded whole,
    and the rounded whole alone decides whether it is blank, so that neither says more about the whole.
    """
    share, whole_shown = np.where(is_test, test_fraction, 1 - test_fraction), rounded(whole, step)
    tested = rounded(test_fraction * whole_shown, step)
    is_stated = (np.abs(counts - share * whole) < step // 2) & (share * whole > 0)
    stated = np.where(
        share * (whole_shown - step // 2) < least, np.nan, np.where(is_test, tested, whole_shown - tested)
    )
    return np.where(is_stated, stated, np.where(np.abs(counts - whole) < step // 2, whole_shown, rounded(counts, step)))


def rounded_share(part: Any, whole: Any, step: int = DEFAULT_MINIMUM) -> Any:
    return rounded(part, step) / np.maximum(rounded(whole, step), 1)


def significant(values: Any, digits: Any) -> Any:
    """Return the values rounded to this many significant digits."""
    with np.errstate(all="ignore"):
        magnitude = np.floor(np.log10(np.abs(values)))
        scale = 10.0 ** np.where(np.isfinite(magnitude), digits - 1 - magnitude, 0)
    return np.round(values * scale) / scale


def round_within(values: Any, width: Any) -> Any:
    """Return the values rounded to the largest step of 1, 2 or 5 times a power of ten that is at most `width`.

    Where the width is missing or 0, they keep two significant digits.
    """
    with np.errstate(all="ignore"):
        # The last bits of a quotient depend on the exact counts, so they must not decide a tie.
        values, width = significant(values, 9), significant(np.asarray(width, float), 9)
        scale = 10.0 ** -np.floor(np.log10(width))
        step = np.select([width * scale >= 5, width * scale >= 2], [5, 2], 1)
        found = np.round(values * scale / step) * step
        found = np.where(scale >= 1, found / scale, found * np.round(1 / scale))
        return np.where(np.isfinite(found), found, significant(values, 2)) + 0.0


def short_settings(settings: dict[str, _Value]) -> dict[str, _Value | float]:
    """Return the settings with three significant digits.

    In full, a lasso's penalty would reveal the counts of its strongest covariate.
    """
    return {name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in settings.items()}
