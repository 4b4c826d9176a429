"""Describes a study's problems in words: their targets, risk windows and covariates."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from omop_plp._utils.grouping import grouped
from omop_plp.data.entries import FEMALE, MALE
from omop_plp.results.report.horizons import horizon_of
from omop_plp.results.report.wording import count, fixed, in_words, listed
from omop_plp.study.base import OpenWindow
from omop_plp.study.cohort import AtlasCohort, Cohort, Membership, RuleCohort, SubsetCohort, TableCohort
from omop_plp.study.model_key import PROBLEM
from omop_plp.study.problem import CohortProblem, Problem, TableProblem

AnyProblem = TypeVar("AnyProblem", bound=Problem)

_ANCHORS = {"cohort_start": "cohort entry", "cohort_end": "cohort exit"}
_SEXES = {FEMALE: "female", MALE: "male"}
_LIMITS = {
    "first_ever": "at their first entry ever",
    "last_ever": "at their last entry ever",
    "earliest_remaining": "at their first such entry",
    "latest_remaining": "at their last such entry",
}


def question(problem: Problem, outcome: str = "") -> str:
    """Return what a problem asks. `outcome` replaces the name of its own."""
    return f"Among {target(problem)}, who has {outcome or problem.outcome} {risk_window(problem)}?"


def target(problem: Problem) -> str:
    if isinstance(problem, CohortProblem):
        return f"people who enter {cohort(problem.target_cohort, 'the target cohort')}"
    return "the rows of the table"


def cohort(definition: Cohort, unnamed: str) -> str:
    """Return a cohort's name, followed by its conditions if it is a subset."""
    limits: list[str] = []
    while isinstance(definition, SubsetCohort):
        limits, definition = [*conditions(definition), *limits], definition.cohort
    name = (
        f"the cohort “{definition.name}”"
        if isinstance(definition, RuleCohort | AtlasCohort) and definition.name
        else unnamed
    )
    return f"{name} ({'; '.join(limits)})" if limits else name


def risk_window(problem: Problem) -> str:
    if isinstance(problem, TableProblem):
        return horizon.by if (horizon := horizon_of(problem)) else "as recorded"
    assert isinstance(problem, CohortProblem)
    rules = problem.rules
    (first, last), start, end = rules.risk_window, _ANCHORS[rules.start_anchor], _ANCHORS[rules.end_anchor]
    since = "" if start == end else f" after {start}"
    cut = " (or cohort exit, if sooner)" if rules.restrict_to_cohort_end else ""
    return f"from day {first}{since} to day {last} after {end}{cut}"


def covariates(problem: Problem) -> str:
    if isinstance(problem, TableProblem):
        if problem.predictors is not None:
            return count(len(problem.predictors), "named column")
        columns = "the other columns" if problem.columns == ("*",) else f"the columns {listed(problem.columns)}"
        return columns + (f", but for {listed(problem.table.ignore)}" if problem.table.ignore else "")
    assert isinstance(problem, CohortProblem)
    names = []
    for family in (one.stored() for one in problem.covariates):
        window = family.settings.get("window")
        days = f" ({days_around(window)})" if isinstance(window, list) else ""  # type: ignore[arg-type]
        names.append(str(family.settings.get("called") or in_words(family.name)) + days)
    return listed(names or ["no covariates"])


def definitions(problems: Sequence[Problem], part: str) -> dict[str, str]:
    """Return what each name of a study's targets, populations or covariate sets stands for."""
    describe = {"target": target, "population": risk_window, "covariate_set": covariates}[part]
    return {getattr(problem, part): describe(problem) for problem in problems}


def for_each(problems: Sequence[AnyProblem], sentence_of: Callable[[AnyProblem], str]) -> str:
    """Return each distinct sentence once. If there are several, each says which problems it is about."""
    groups = grouped(problems, sentence_of)
    if len(groups) == 1:
        return next(iter(groups))
    return " ".join(
        f"For {which(group, problems)}, {sentence[0].lower()}{sentence[1:]}"
        for sentence, group in groups.items()
        if sentence
    )


def which(group: Sequence[Problem], problems: Sequence[Problem]) -> str:
    """Return the fewest names that pick these problems out from all of them."""
    names = {part: dict.fromkeys(getattr(one, part) for one in group) for part in PROBLEM}

    def pick_the_group(parts: list[str]) -> bool:
        return sum(all(getattr(one, part) in names[part] for part in parts) for one in problems) == len(group)

    if not pick_the_group(needed := list(PROBLEM)):
        return listed(f"“{one.key}”" for one in group)
    for part in PROBLEM:
        if pick_the_group(fewer := [other for other in needed if other != part]):
            needed = fewer
    return " with ".join(
        f"the {in_words(part)}{'s' if len(names[part]) > 1 else ''} {listed(names[part])}" for part in needed
    )


def conditions(subset: SubsetCohort) -> Iterator[str]:
    if subset.gender:
        yield listed((_SEXES.get(one, f"of gender concept {one}") for one in subset.gender), "or")
    match subset.age:
        case None, None:
            pass
        case None, oldest:
            yield f"aged {oldest} or under"
        case youngest, oldest:
            yield f"aged {youngest} or over" if oldest is None else f"aged {youngest} to {oldest}"
    for name, ids in (("race", subset.race), ("ethnicity", subset.ethnicity)):
        if ids:
            yield f"of {name} concept {listed(map(str, ids), 'or')}"
    for side, days in (("before", subset.observed_days_before), ("after", subset.observed_days_after)):
        if days:
            yield f"observed for {count(days, 'day')} {side} entry"
    yield from (f"in {_membership(one)}" for one in subset.in_cohort)
    yield from (f"not in {_membership(one)}" for one in subset.not_in_cohort)
    if subset.limit in _LIMITS:
        yield _LIMITS[subset.limit]
    for side, day in (("after", subset.from_date), ("before", subset.to_date)):
        if day:
            yield f"entering on or {side} {day}"
    if subset.min_duration_days:
        yield f"staying for at least {count(subset.min_duration_days, 'day')}"


def _membership(rule: Membership) -> str:
    names = (
        cohort(one, f"cohort {one.id}" if isinstance(one, TableCohort) else "another cohort") for one in rule.cohort
    )
    windows = [days_around(rule.days)] if rule.days else []
    windows += [
        f"with its {one.other_anchor.removeprefix('cohort_')} {'outside' if one.outside else 'within'} "
        f"{days_around(one.days)} from {_ANCHORS[one.anchor]}"
        for one in rule.windows
    ]
    return f"{listed(names, 'or' if rule.match == 'any' else 'and')}, {listed(windows)}"


def days_around(window: OpenWindow) -> str:
    first, last = (None if day is None else fixed(day, 0) for day in window)
    if first and last:
        return f"days {first} to {last}"
    return f"from day {first}" if first else f"up to day {last}" if last else "at any time"
