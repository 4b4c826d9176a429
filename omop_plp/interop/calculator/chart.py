"""The lines of the printed chart."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from omop_plp._utils.grouping import grouped
from omop_plp.evaluation.calibration import expit
from omop_plp.interop.equation import Covariate, Equation, Term

COEFFICIENT_DIGITS = 6
_SUMS = np.arange(-7, 3.01, 0.25)


class Entry(NamedTuple):
    """One covariate's lines. Each has a condition, and the points or the number to add under it."""

    name: str
    lines: list[tuple[str, str]]
    note: str


def entries_of(equation: Equation) -> list[Entry]:
    lines_of = _bands if equation.risk_by_total else _coefficients
    return [
        Entry((covariate := equation.covariates[own]).name, lines_of(terms, covariate), _note(covariate))
        for own, terms in grouped(equation.terms, lambda term: term.covariate_id).items()
    ]


def risks_of(equation: Equation) -> dict[str, str]:
    """Return the risk for each total of a points score, for each row of a stated table, or for sums a quarter apart."""
    if equation.risk_by_total:
        return {number(total): percent(risk) for total, risk in equation.risk_by_total.items()}
    if equation.risk_from:
        return {f"\N{GREATER-THAN OR EQUAL TO}{number(one)}": percent(risk) for one, risk in equation.risk_from.items()}
    risks = expit(_SUMS) if equation.link == "logistic" else -np.expm1(-np.exp(_SUMS))
    return {number(one): percent(risk) for one, risk in zip(_SUMS.tolist(), risks.tolist(), strict=True)}


def number(value: float, sign: str = "", digits: int = 12) -> str:
    return f"{value + 0.0:{sign if value else ''}.{digits}g}".replace("-", "\N{MINUS SIGN}")


def percent(risk: float) -> str:
    """The calculator's script has the same rule."""
    if not 0.0001 <= risk <= 0.999:
        return "<0.01%" if risk < 0.5 else ">99.9%"
    return f"{100 * risk:.{1 if risk >= 0.01 else 2}f}%"


def _bands(terms: list[Term], covariate: Covariate) -> list[tuple[str, str]]:
    if covariate.is_flag:
        return [("yes", number(sum(term.points or 0 for term in terms), "+"))]
    steps = [(term.at, term.kind == "below", term.points or 0) for term in terms if term.at is not None]
    lines = [("has a value", number(term.points or 0, "+")) for term in terms if term.at is None]
    for low, high in pairwise([-np.inf, *sorted({cut for cut, *_ in steps}), np.inf]):
        if (covariate.lowest, covariate.highest) == (0, 1):
            condition = "yes" if low == 1 else "no"
        elif low == -np.inf:
            condition = f"under {number(high)}"
        else:
            condition = f"{number(low)} or more" if high == np.inf else f"{number(low)} to under {number(high)}"
        lines.append((condition, number(sum(points for cut, below, points in steps if (low < cut) == below), "+")))
    return lines


def _coefficients(terms: list[Term], covariate: Covariate) -> list[tuple[str, str]]:
    def line(term: Term) -> tuple[str, str]:
        coefficient = number(term.coefficient, "+", COEFFICIENT_DIGITS)
        if covariate.is_flag or term.kind == "has_value":
            return "yes" if covariate.is_flag else "has a value", coefficient
        limits = [
            f"{word} {number(one)}"
            for word, one in (("at least", term.floor), ("at most", term.ceiling))
            if one is not None
        ]
        always = f"value taken as {' and '.join(limits)}" if limits else "always"
        if term.at is None:
            return always, f"{coefficient} \N{MULTIPLICATION SIGN} value"
        if term.kind in ("at_least", "below"):
            return f"under {number(term.at)}" if term.kind == "below" else f"{number(term.at)} or more", coefficient
        if term.kind in ("log", "power"):
            shifted = f"(value {number(-term.at, '+')})" if term.at else "(value)"
            function = f"ln{shifted}" if term.power is None else f"{shifted}^{number(term.power)}"
            return always, f"{coefficient} \N{MULTIPLICATION SIGN} {function}"
        return f"above {number(term.at)}", f"{coefficient} \N{MULTIPLICATION SIGN} (value {number(-term.at, '+')})³"

    return list(map(line, terms))


def _note(covariate: Covariate) -> str:
    if covariate.is_flag:
        return ""
    note = "It must be known." if covariate.is_required else f"If not known, take {number(covariate.value_if_missing)}."
    if (covariate.lowest, covariate.highest) == (0, 1):
        return f"Yes is 1 and no is 0. {note}"
    if covariate.lowest is None or covariate.highest is None:
        return note
    return f"{note} Not for values outside {number(covariate.lowest)} to {number(covariate.highest)}."
