"""Writes numbers, lists and names for the reader."""

import math
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from omop_plp.study.model_key import PROBLEM, ProblemKey, varying_parts

_problem_of = attrgetter(*PROBLEM)


def count(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}" if noun else f"{number:,}"


def fixed(value: float, places: int = 3) -> str:
    return f"{value:.{places}f}".replace("-", "\N{MINUS SIGN}")


def signed(value: float) -> str:
    return ("+" if round(value, 3) > 0 else "") + fixed(value if round(value, 3) else 0.0)


def significant(value: float, digits: int = 3) -> str:
    """Return a number with this many significant digits. With fixed places, a rare event's rate would read as 0."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    return fixed(value, min(max(digits - 1 - math.floor(math.log10(abs(value))), 0), 8))


def share(part: float) -> str:
    percent = 100 * part
    return f"{fixed(percent, 1) if percent >= 1 else significant(percent, 2)}%"


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def sentences(*parts: str) -> str:
    """Return the parts that are not empty as one text."""
    return " ".join(filter(None, parts))


def in_words(name: str) -> str:
    return name.replace("_", " ")


class ProblemNames:
    """Names a report's problems by their outcome, and by whichever other parts differ between them.

    Its methods take a key, or any row that has a key's columns as attributes.
    """

    def __init__(self, keys: list[ProblemKey]) -> None:
        self.keys, self.varying = keys, varying_parts(keys)
        self.parts = [part for part in PROBLEM if part == "outcome" or part in self.varying]
        self._numbers = {key: number for number, key in enumerate(keys)}

    def cells(self, row: object) -> list[str]:
        return [getattr(row, part) for part in self.parts]

    def name(self, row: object) -> str:
        return ", ".join(self.cells(row))

    def number(self, row: object) -> int:
        """Return the problem's place in the list, by which the page filters."""
        return self._numbers.get(ProblemKey(*_problem_of(row)), -1)

    def choices(self, part: str) -> list[str]:
        return list(dict.fromkeys(getattr(key, part) for key in self.keys))


FILTERS: dict[str, Callable[..., Any]] = {
    "counted": count,
    **{function.__name__: function for function in (fixed, signed, significant, share, listed, in_words)},
}
