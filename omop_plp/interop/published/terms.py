"""Turns the terms of a published model into its columns and its formula."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from math import log
from typing import Any, Literal

import numpy as np

from omop_plp._utils.names import key_of
from omop_plp.data.tabular.dataset import covariate_id_of
from omop_plp.models.model import Columns
from omop_plp.models.predictors.published import Published, amounts
from omop_plp.omop.covariates.terms import TermCovariate
from omop_plp.study.formula import Formula, Input, Part, PublishedRisk
from omop_plp.study.published import REFUSE, StatedTerm

# The covariates of terms are numbered, with an analysis id that no family has.
_ANALYSIS = 998


@dataclass
class Reading:
    """Something that the model reads of a person, with the terms that use it. The first says how it is read."""

    name: str
    first: StatedTerm
    covariate: TermCovariate | None  # None for a table's column
    terms: list[StatedTerm] = field(default_factory=list)

    @property
    def kind(self) -> Literal["flag", "number", "category"]:
        return "category" if self.first.levels else "flag" if self.covariate and self.covariate.is_flag else "number"

    @property
    def can_be_missing(self) -> bool:
        return self.covariate is None or self.covariate.can_be_missing

    @property
    def levels(self) -> list[str]:
        return list(self.first.levels or ())

    @property
    def if_missing(self) -> float | None:
        """Return the number, or the place of the level, that a missing value counts as."""
        given = self.first.if_missing
        if given == REFUSE or not self.can_be_missing:
            return None
        written, levels = key_of(f"{given:g}" if isinstance(given, float) else given), list(map(key_of, self.levels))
        if levels and given is not None and written in levels:
            return levels.index(written)
        if not levels and (isinstance(given, float) or given in ("yes", "no")):
            return given if isinstance(given, float) else float(given == "yes")
        example = "one of its levels" if levels else "a number"
        raise ValueError(f"say what a missing value counts as: give 'if_missing' as {example}, or as '{REFUSE}'")

    def add(self, term: StatedTerm) -> None:
        """Raise ValueError if the term does not suit what it reads."""
        if self.kind == "flag":
            term.require_no_number()
        if not self.can_be_missing:
            term.refuse(("if_missing",), "is not needed, since a person without a record counts as 0")
        if self.terms and (term.levels or self.levels):
            raise ValueError(f"the term '{self.name}' reads the same column. A column of categories has one term")
        if len(set(map(key_of, self.levels))) < len(self.levels):
            raise ValueError("two levels differ only in case or spacing. Remove one")
        for key in {"if_missing", "range"} & term.model_fields_set:
            if getattr(term, key) != getattr(self.first, key):
                raise ValueError(f"the term '{self.name}' reads the same value, with another '{key}'. Give it there")
        if (filled := self.if_missing) is not None and self.kind == "number":
            with np.errstate(all="ignore"):
                if not all(np.isfinite(amounts(part, np.array(filled))) for part in _parts(term, 0)):
                    raise ValueError(f"the term has no value at {filled:g}. Give another 'if_missing'")
        self.terms.append(term)


def source_of(term: StatedTerm) -> dict[str, Any]:
    """Return the settings that say what a term reads. On OMOP, they are those of its covariate."""
    if term.column:
        return {"column": key_of(term.column)}
    given = term.model_dump(include={"cohort", "concepts", "exclude", "unit", "window", "may_be_absent"})
    return {key: value for key, value in (given | {"family": term.covariate}).items() if value not in (None, ())}


def covariate_id(number: int) -> int:
    return (number + 1) * 1000 + _ANALYSIS


def predictor_of(readings: list[Reading], risk: PublishedRisk) -> tuple[Published, Columns]:
    listed, inputs, parts = list[tuple[int, str, bool]](), list[Input](), list[Part]()
    for reading in readings:
        own = tuple(range(len(listed), len(listed) + max(len(reading.levels), 1)))
        listed += _columns(reading)
        inputs.append(
            Input(
                name=reading.name,
                kind=reading.kind,
                columns=own,
                levels=reading.levels,
                presence=len(listed) - 1 if reading.can_be_missing else None,
                if_missing=reading.if_missing,
                range=reading.first.range,
            )
        )
        parts += [part for term in reading.terms for part in _parts(term, own[0])]
    constant = sum(_constant(term) for reading in readings for term in reading.terms)
    ids, names, is_indicator = zip(*listed, strict=True)
    zeros, unknown = np.zeros(len(ids)), np.full(len(ids), np.nan)
    columns = Columns(np.array(ids, np.int64), list(names), np.array(is_indicator), zeros, zeros + 1, unknown, unknown)
    return Published(Formula(inputs=inputs, constant=constant, parts=parts, risk=risk), len(ids)), columns


def _columns(reading: Reading) -> list[tuple[int, str, bool]]:
    """Return the id and the name of each column, and whether it says only that there is a value."""
    name, key = reading.name, key_of(reading.first.column)
    if reading.levels:
        levels = [(covariate_id_of(key, key_of(level)), f"{name} = {level}", False) for level in reading.levels]
        return [*levels, (covariate_id_of(key, ""), f"{name} is missing", False)]
    own = reading.covariate.covariate_id if reading.covariate else covariate_id_of(key)
    return [(own, name, False), *([(own, f"{name} (has a value)", True)] if reading.can_be_missing else [])]


def _parts(term: StatedTerm, column: int) -> Iterator[Part]:
    if term.levels:
        for place, coefficient in enumerate(term.levels.values()):
            yield Part(column=column + place, kind="value", coefficient=coefficient)
    elif term.bands:
        bands = sorted(term.bands.items())
        if term.below:
            yield Part(column=column, kind="below", at=bands[0][0], coefficient=term.below)
        for (_, before), (cut, added) in pairwise([(0.0, 0.0), *bands]):
            yield Part(column=column, kind="at_least", at=cut, coefficient=round(added - before, 12))
    else:
        shape: dict[str, Any] = {"kind": "power", "at": term.minus, "power": term.power}
        if term.log or term.power == 1:
            shape = {"kind": "log", "at": term.minus} if term.log else {"kind": "value"}
        coefficient = term.weight if term.log else term.weight / term.divide_by**term.power
        yield Part(column=column, coefficient=coefficient, floor=term.clip[0], ceiling=term.clip[1], **shape)


def _constant(term: StatedTerm) -> float:
    """Return what a term adds to everyone's sum beyond its parts."""
    shift = log(term.divide_by) if term.log else term.minus / term.divide_by if term.power == 1 else 0
    return -term.weight * (shift + term.centre)
