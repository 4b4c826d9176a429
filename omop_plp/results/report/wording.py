"""Writes numbers, lists and names for the reader."""

import math
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from omop_plp.results.report.horizons import horizon_of
from omop_plp.study.model_key import PROBLEM, ProblemKey, varying_parts
from omop_plp.study.problem import Problem

ABOUT = "\N{ALMOST EQUAL TO}"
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


def held(least: float, most: float, places: int = 3, *, percent: bool = False, sign: bool = False) -> str:
    """Return the digits that are the same throughout a range or, if they are too few, the range itself.

    `held` in numbers.js does the same in the browser.
    """
    fewest, margin = _fewest_places(least, most, percent), 1e-6 * (most - least)
    unit = "%" if percent else ""
    for kept in range(max(places, fewest), fewest - 1, -1):
        if (text := _figure(least + margin, kept, percent, sign)) == _figure(most - margin, kept, percent, sign):
            return text + unit
    ends = (_figure(end, fewest, percent, sign) + unit for end in _outwards(least, most, fewest))
    return (" to " if sign or least < 0 else "\N{EN DASH}").join(ends)


def widened(lower: float, upper: float, *, sign: bool = False) -> str:
    """Return an interval whose ends are rounded outwards."""
    places = _fewest_places(lower, upper, percent=False)
    return " to ".join(_figure(end, places, False, sign) for end in _outwards(lower, upper, places))


def about(number: int, step: int) -> str:
    """Return a count of people, marked if it is rounded to a step. A count of 0 is exact."""
    return f"{ABOUT if step > 1 and number else ''}{number:,}"


def _fewest_places(least: float, most: float, percent: bool) -> int:
    """Return the decimal places that give two significant digits, unless the range is too wide to need them."""
    size = math.floor(math.log10(max(abs(least), abs(most)) or 1))
    places = 1 - size if size < 0 else 2 - size
    return min(max(min(places, math.ceil(0.5 - math.log10(most - least or 1e-9))), 2 if percent else 0), 8)


def _outwards(least: float, most: float, places: int) -> tuple[float, float]:
    return math.floor(least * 10**places + 1e-6) / 10**places, math.ceil(most * 10**places - 1e-6) / 10**places


def _figure(value: float, places: int, percent: bool, sign: bool) -> str:
    value = round(value, places) + 0.0
    return ("+" if sign and value > 0 else "") + (fixed(100 * value, places - 2) if percent else fixed(value, places))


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

    def __init__(self, problems: list[Problem]) -> None:
        self.keys = keys = [one.key for one in problems]
        self.varying = varying_parts(keys)
        self._horizons = {one.key: horizon.by for one in problems if (horizon := horizon_of(one))}
        self.parts = [part for part in PROBLEM if part == "outcome" or part in self.varying]
        self._numbers = {key: number for number, key in enumerate(keys)}

    def cells(self, row: object) -> list[str]:
        return [getattr(row, part) for part in self.parts]

    def name(self, row: object) -> str:
        return sentences(", ".join(self.cells(row)), self.horizon(row))

    def horizon(self, row: object) -> str:
        """Return the horizon of a survival problem, as in "by 4 years", and nothing for any other."""
        return self._horizons.get(ProblemKey(*_problem_of(row)), "")

    def horizons(self, outcome: str | None = None) -> list[str]:
        """Return the distinct horizons of one outcome, or of all."""
        return list(dict.fromkeys(by for key, by in self._horizons.items() if outcome in (None, key.outcome)))

    def number(self, row: object) -> int:
        """Return the problem's place in the list, by which the page filters."""
        return self._numbers.get(ProblemKey(*_problem_of(row)), -1)

    def choices(self, part: str) -> list[str]:
        return list(dict.fromkeys(getattr(key, part) for key in self.keys))


FILTERS: dict[str, Callable[..., Any]] = {
    "counted": count,
    **{function.__name__: function for function in (fixed, signed, significant, share, held, about, listed, in_words)},
}
