"""Whether two resolved studies are the same."""

from collections.abc import Mapping
from typing import Any

_QUESTION = ("target", "entries", "population", "covariates")


def first_difference(one: Mapping[str, Any], other: Mapping[str, Any], whole: bool) -> str | None:
    """A setting in which they differ. Unless both are whole, only what they ask counts, and not how they fit."""
    keys = [key for key in {**one, **other} if key != "evaluation"] if whole else _QUESTION
    differing = [key for key in keys if one.get(key) != other.get(key)]
    ours, theirs = one["outcomes"], other["outcomes"]
    differing += [f"outcomes.{name}" for name in ours if theirs.get(name, ours[name]) != ours[name]]
    return differing[0] if differing else None
