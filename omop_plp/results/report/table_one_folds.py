"""Lists the folds that hold Table 1. Covariate sets of one population often have the same table, and then share one."""

from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

import pandas as pd

from omop_plp._utils.grouping import grouped
from omop_plp.results.report.wording import ProblemNames, sentences

_population_of = attrgetter("target", "outcome", "population")
_line_of = attrgetter("database", "label", "all", "with_outcome", "without_outcome", "difference")


class Fold(NamedTuple):
    title: str
    problems: list[int]
    populations: list[int]  # one for each database


def table_one_folds(tables: Mapping[str, pd.DataFrame], names: ProblemNames) -> list[Fold]:
    lines = grouped(tables["table_one_printed"].itertuples(), names.number)
    populations = grouped(enumerate(tables["populations"].itertuples()), lambda one: names.number(one[1]))
    folds = []
    for problems in grouped(sorted(populations), lambda number: _population_of(names.keys[number])).values():
        alike = grouped(problems, lambda number: tuple(map(_line_of, lines.get(number, []))))
        for same in alike.values():
            key = names.keys[same[0]]
            title = [getattr(key, part) for part in names.parts if part != "covariate_set"]
            if len(alike) > 1:
                title += [names.keys[number].covariate_set for number in same]
            numbers = [number for number, _ in populations[same[0]]]
            folds.append(Fold(sentences(", ".join(title), names.horizon(key)), same, numbers))
    return folds
