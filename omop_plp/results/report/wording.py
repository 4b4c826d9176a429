"""Numbers and settings as a reader would say them."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from omop_plp.study.model_key import described

_ANCHORS = {"cohort_start": "cohort entry", "cohort_end": "cohort exit"}


def count(number: int, noun: str = "") -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}" if noun else f"{number:,}"


def fixed(value: float, places: int = 3) -> str:
    return f"{value:.{places}f}".replace("-", "\N{MINUS SIGN}")


def signed(value: float) -> str:
    return ("+" if round(value, 3) > 0 else "") + fixed(value if round(value, 3) else 0.0)


def significant(value: float, digits: int = 3) -> str:
    """For what calibrates with the event rate, where fixed places would print only zeros."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    return fixed(value, min(max(digits - 1 - math.floor(math.log10(abs(value))), 0), 8))


def share(part: float, whole: float = 1) -> str:
    if not whole:
        return "\N{EN DASH}"
    percent = 100 * part / whole
    return f"{fixed(percent, 1) if percent >= 1 else significant(percent, 2)}%"


def listed(names: Iterable[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def method_of(model: dict[str, Any]) -> str:
    """All of a recipe but its sampler."""
    return described(model, ("learner", "selector", "remedy"))


def methods_of(models: pd.DataFrame) -> pd.Series:
    return pd.Series(map(method_of, models.to_dict("records")), models.index, dtype=str)


def risk_window(study: dict[str, Any]) -> str:
    if table := study.get("table"):
        return f"by {study['survival']['horizon']:g} in '{table['time']}'" if study["survival"] else "as recorded"
    population = study["population"]
    first, last = population["risk_window"]
    start, end = _ANCHORS[population["start_anchor"]], _ANCHORS[population["end_anchor"]]
    since = "" if start == end else f" after {start}"
    cut = " (or cohort exit, if sooner)" * population["restrict_to_cohort_end"]
    return f"from day {first}{since} to day {last} after {end}{cut}"


def covariate_families(covariates: list[dict[str, dict[str, Any]]]) -> str:
    names = []
    for entry in covariates:
        for family, settings in entry.items():
            window = settings.get("window")
            first, last = (day if day is None else fixed(day, 0) for day in window or (None, None))
            days = f" (days {first} to {last})" if first else f" (up to day {last})" if last else ""
            names.append(settings.get("called", family.replace("_", " ")) + days)
    return listed(names or ["no covariates"])


FILTERS: dict[str, Callable[..., Any]] = {
    "counted": count,
    **{function.__name__: function for function in (fixed, signed, significant, share, listed, risk_window)},
}
