"""The errors that users are expected to meet."""

import difflib
import importlib.util
from collections.abc import Iterable

_MOST_SUGGESTED = 60


class InputError(ValueError):
    """The user's input is at fault. The message says what is wrong, where, and how to fix it.

    Examples
    --------
    >>> plp.Results("results").table("metric")
    Traceback (most recent call last):
    omop_plp._utils.errors.InputError: Results have no table 'metric'. Did you mean 'metrics'?
    """


class Unworkable(Exception):
    """One model cannot be made from these data. The message says why."""


def suggest(given: object, known: Iterable[str]) -> str:
    """Return advice for an unknown name, which gives the nearest known name or else lists the known ones."""
    names = sorted(known)
    if near := difflib.get_close_matches(str(given), names, n=1):
        return f"Did you mean '{near[0]}'?"
    others = f" and {len(names) - _MOST_SUGGESTED:,} more" if len(names) > _MOST_SUGGESTED else ""
    return f"Choose from: {', '.join(names[:_MOST_SUGGESTED])}{others}."


def require_extra(module: str, extra: str, purpose: str) -> None:
    try:
        is_installed = importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:  # The package that would hold it is missing too.
        is_installed = False
    if not is_installed:
        raise InputError(f"{purpose} needs the '{extra}' extra. Install it with: pip install 'omop-plp[{extra}]'")
