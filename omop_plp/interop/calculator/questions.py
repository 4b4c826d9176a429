"""What the calculator asks, and how each answer becomes the model's covariates.

Covariate ids are text here, because JavaScript cannot hold every 64-bit integer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from omop_plp._utils.grouping import grouped
from omop_plp._utils.names import key_of
from omop_plp.interop.covariate_kinds import definitions_of
from omop_plp.interop.equation import Covariate, Equation
from omop_plp.interop.intended_use import GENDERS
from omop_plp.models.drift.applicability import FAR_OUTSIDE, HUMAN_AGES, UNSEEN, Applicability
from omop_plp.models.model import Model
from omop_plp.models.predictors import Published
from omop_plp.omop.covariates.settings import CovariateSet
from omop_plp.study.formula import Input
from omop_plp.study.problem import CohortProblem

_YEARS_IN_AN_AGE_GROUP = 5


@dataclass(frozen=True)
class Option:
    label: str
    values: dict[str, float] = field(default_factory=dict)
    refusal: str = ""  # why it gets no risk


@dataclass(frozen=True)
class Question:
    kind: Literal["flag", "number", "choice"]
    label: str
    # The covariates that take a number, or that are 1 when a flag is ticked.
    covariates: list[str] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    # Of a number: flags that are 1 from one value up to another; what a blank counts as, or None if it is refused;
    # and the ranges that it must be in, each with its reason.
    bands: dict[str, tuple[float, float]] = field(default_factory=dict)
    if_blank: float | None = None
    limits: list[tuple[float, float, str]] = field(default_factory=list)


def questions_of(model: Model, equation: Equation) -> list[Question]:
    """Return the questions in the order of the model's columns, with age and gender first."""
    if isinstance(model.predictor, Published):
        return [_of_input(one, model, equation) for one in model.predictor.formula.inputs]
    applicability, is_omop = Applicability(model), isinstance(model.design.problem, CohortProblem)
    owners = _families(model) if is_omop else _columns(model, equation)
    groups = grouped(equation.covariates, lambda one: owners.get(one, one))
    ages, age_groups, genders = (groups.pop(name, []) if is_omop else [] for name in ("age", "age_group", "gender"))
    questions = [*_age(ages, age_groups, equation, applicability), *_gender(genders, equation, applicability)]
    for group, own in groups.items():
        if isinstance(group, int):
            questions.append(_single(group, equation.covariates[group]))
        elif is_omop:
            options = [_flag_option(one, equation.covariates[one].name) for one in own]
            questions.append(Question("choice", group.replace("_", " "), options=[*options, Option("Another or none")]))
        else:
            questions.append(_category(group, {one: equation.covariates[one].name for one in own}, model))
    return questions


def _families(model: Model) -> dict[int, str]:
    """Return the family of each covariate whose whole family is asked for in one question."""
    return {
        one: found.name
        for one, found in definitions_of(model).items()
        if isinstance(found, CovariateSet) and (found.name == "age" or found.family.builder.gives == "one_flag")
    }


def _columns(model: Model, equation: Equation) -> dict[int, str]:
    """Return the table's column for each covariate that is a level of a category. The longest name that fits wins."""
    kinds, names = model.design.predictors, {one: key_of(own.name) for one, own in equation.covariates.items()}
    return {
        one: key
        for key in sorted((key for key in kinds if kinds[key] == "categories"), key=len)
        for one, name in names.items()
        if name.startswith((f"{key} = ", f"{key} is missing")) and name.removesuffix(" (has a value)") not in kinds
    }


def _single(covariate_id: int, covariate: Covariate) -> Question:
    own = str(covariate_id)
    if covariate.is_flag:
        return Question("flag", covariate.name, [own])
    if (covariate.lowest, covariate.highest) == (0, 1):
        options = [Option("Yes", {own: 1}), Option("No", {own: 0}), Option("Not known")]
        return Question("choice", covariate.name, options=options)
    return Question("number", covariate.name, [own], if_blank=covariate.value_if_missing, limits=_limits(covariate))


def _limits(covariate: Covariate) -> list[tuple[float, float, str]]:
    if covariate.lowest is None or covariate.highest is None:
        return []
    return [(covariate.lowest, covariate.highest, covariate.reason)]


def _age(ages: list[int], groups: list[int], equation: Equation, applicability: Applicability) -> Iterator[Question]:
    """Yield the question if age gives a covariate, or limits whom the model applies to."""
    if not (ages or groups or applicability.ages != HUMAN_AGES):
        return
    firsts = {str(one): one // 1000 * _YEARS_IN_AN_AGE_GROUP for one in groups}
    own = [equation.covariates[one] for one in ages]
    yield Question(
        "number",
        "Age in years",
        list(map(str, ages)),
        bands={one: (first, first + _YEARS_IN_AN_AGE_GROUP) for one, first in firsts.items()},
        if_blank=own[0].value_if_missing if own and not applicability.needs_birth_year else None,
        limits=[(*applicability.ages, FAR_OUTSIDE + "age"), *(limit for one in own for limit in _limits(one))],
    )


def _gender(flags: list[int], equation: Equation, applicability: Applicability) -> Iterator[Question]:
    """Yield the question if gender gives a covariate, or if the model was not developed on both women and men."""
    seen, flag_of = applicability.genders, {one // 1000: one for one in flags}
    if not flags and (not seen or GENDERS.keys() <= {*seen}):
        return
    labels = {concept: _level(equation.covariates[one].name) for concept, one in flag_of.items()}
    labels = {concept: f"gender concept {concept}" for concept in seen or () if concept} | labels | GENDERS
    labels[0] = "not recorded"
    options = [
        Option(
            label.capitalize(),
            {str(flag_of[concept]): 1} if concept in flag_of else {},
            UNSEEN + "gender" if seen and concept not in seen else "",
        )
        for concept, label in labels.items()
    ]
    yield Question("choice", "Gender", options=options)


def _category(key: str, names: dict[int, str], model: Model) -> Question:
    """Every common category is offered, since those that the model has no term for are its reference."""
    profile = model.profile
    listed, is_complete = profile.categories.get(key, ([], False)) if profile else ([], False)
    common = dict(zip(listed, profile.category_names.get(key, []), strict=False)) if profile else {}
    names = dict(sorted((common | names).items(), key=lambda pair: pair[1]))
    # The column's own spelling has as many words as its key.
    words = len(key.split())
    label, levels = " ".join(next(iter(names.values())).split()[:words]), {}
    for one, name in names.items():
        levels[one] = name.split(" ", words)[-1].removeprefix("= ") if " = " in name else ""
    missing: dict[str, float] = {str(one): 1 for one, level in levels.items() if not level}
    # In a table, the word None is a missing category too.
    options = [
        Option(level or "Not known", {str(one): 1} | (missing if level == "none" else {}))
        for one, level in levels.items()
    ]
    if len(common) < len(listed):
        options.append(Option("Another that was seen in development"))
    other = "Another" if missing else "Another, or not known"
    return Question("choice", label, options=[*options, Option(other, refusal=UNSEEN + key if is_complete else "")])


def _flag_option(covariate_id: int, name: str) -> Option:
    return Option(_level(name), {str(covariate_id): 1})


def _level(name: str) -> str:
    """Return 'Asian' for 'race = Asian', and '3' for 'index month: 3'."""
    return name.split(" = " if " = " in name else ": ", 1)[-1]


def _of_input(stated: Input, model: Model, equation: Equation) -> Question:
    """Return the question for something that a published model reads."""
    ids = model.covariate_ids[list(stated.columns)].tolist()
    if stated.kind == "flag":
        return Question("flag", stated.name, [str(ids[0])])
    if stated.kind == "number":
        covariate = equation.covariates[ids[0]]
        return Question(
            "number",
            stated.name,
            [str(ids[0])],
            if_blank=None if covariate.is_required else covariate.value_if_missing,
            limits=_limits(covariate),
        )
    options = [
        Option(level, {str(one): float(one == own) for one in ids})
        for level, own in zip(stated.levels, ids, strict=True)
    ]
    unknown = [] if stated.if_missing is None else [Option("Not known", options[int(stated.if_missing)].values)]
    return Question("choice", stated.name, options=[*options, *unknown])
