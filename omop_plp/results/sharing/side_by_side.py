"""Renames problems where several sources give one name to different things, so that one report can hold them all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from omop_plp._utils.hashing import digest
from omop_plp.results.sharing.aggregates import Aggregates
from omop_plp.study.comparison import first_difference
from omop_plp.study.model_key import DEFAULT_NAME, MODEL, PROBLEM, ProblemKey
from omop_plp.study.problem import Problem, distinct_keys


def with_distinct_problems(parts: Sequence[Aggregates]) -> list[Aggregates]:
    """Return the parts with keys that are equal only where problems are defined alike and are of one study."""
    if len(parts) == 1:
        return list(parts)
    owners = [number for number, part in enumerate(parts) for _ in part.study.problems]
    plain = [_without_suffixes(one) for part in parts for one in part.study.problems]
    studies = _studies_of(parts)
    keys = _named_after_studies([one.key for one in plain], distinct_keys(plain), [studies[one] for one in owners])

    # Two studies of one problem have their own splits and settings, so each keeps its own population.
    holders = defaultdict(set)
    for key, owner in zip(keys, owners, strict=True):
        holders[key].add(studies[owner])
    keys = [
        key._replace(population=_labelled(key.population, study))
        if (study := studies[owner]) and len(holders[key] - {None}) > 1
        else key
        for key, owner in zip(keys, owners, strict=True)
    ]
    remaining = iter(keys)
    return [_renamed(part, {one.key: next(remaining) for one in part.study.problems}) for part in parts]


def _studies_of(parts: Sequence[Aggregates]) -> list[str | None]:
    """Return the name of each part's study. Equal studies take the first one's name.

    A part without a whole study belongs to the study that has all of its models, if there is one.
    """
    whole = [part for part in parts if part.about.is_whole_study]

    def is_of(part: Aggregates, other: Aggregates) -> bool:
        if part.about.is_whole_study:
            return part is other or not first_difference(part.study, other.study)
        both = part.tables["models"].merge(other.tables["models"], on=list(MODEL))
        return len(both) == len(part.tables["models"]) and all(have_one_fit(both))

    return [next((other.about.study for other in whole if is_of(part, other)), None) for part in parts]


def have_one_fit(both: pd.DataFrame) -> list[bool]:
    """Return which rows of two merged tables of models are of one fit. A site may send only its checksum's start."""
    return [one.startswith(other) or other.startswith(one) for one, other in zip(both.fit_x, both.fit_y, strict=True)]


def _without_suffixes(problem: Problem) -> Problem:
    """Return the problem without the suffixes that a validation of several designs gave its names."""
    meanings = problem.definitions()
    names = (name.removesuffix(f"-{digest(meanings[part])[:6]}") for part, name in problem.key._asdict().items())
    return problem.named(ProblemKey(*names))


def _named_after_studies(
    plain: list[ProblemKey], distinct: list[ProblemKey], studies: list[str | None]
) -> list[ProblemKey]:
    """Return the distinct keys, with a study's name in place of each suffix that is that study's alone."""
    columns = []
    for given, suffixed in zip(zip(*plain, strict=True), zip(*distinct, strict=True), strict=True):
        names = pd.DataFrame({"given": given, "suffixed": suffixed, "study": studies}).query("given != suffixed")
        names = names.dropna().drop_duplicates()
        names = names[~names.duplicated("suffixed", keep=False) & ~names.duplicated(["given", "study"], keep=False)]
        labels = {row.suffixed: _labelled(row.given, row.study) for row in names.itertuples()}
        columns.append([labels.get(name, name) for name in suffixed])
    return [ProblemKey(*names) for names in zip(*columns, strict=True)]


def _labelled(name: str, study: str) -> str:
    return study if name == DEFAULT_NAME else f"{name} ({study})"


def _renamed(part: Aggregates, keys: Mapping[ProblemKey, ProblemKey]) -> Aggregates:
    if all(old == new for old, new in keys.items()):
        return part

    def new_keys(table: pd.DataFrame) -> pd.DataFrame:
        rows = table[list(PROBLEM)].itertuples(index=False)
        return pd.DataFrame([keys.get(row, row) for row in rows], table.index, list(PROBLEM), str)

    tables = dict(part.tables)
    pairs = tables["pairs"]
    against = new_keys(pairs.assign(covariate_set=pairs.against)).covariate_set
    tables["pairs"] = pairs.assign(against=against.where(pairs.differs_in == "covariate_set", pairs.against))
    tables |= {name: table.assign(**new_keys(table)) for name, table in tables.items() if PROBLEM.keys() <= {*table}}
    return replace(part, study=part.study.renamed(keys), tables=tables)
