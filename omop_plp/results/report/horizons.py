"""Names the horizon of a survival study, and the unit of its times."""

import re
from typing import NamedTuple

import pandas as pd

from omop_plp.study.model_key import MODEL, PROBLEM
from omop_plp.study.problem import CohortProblem, Problem, TableProblem
from omop_plp.study.study import Study

_UNIT = re.compile(r"(?<![a-z])(second|minute|hour|day|week|month|year)s?(?![a-z])")


class Horizon(NamedTuple):
    by: str  # follows a figure's name, as in "AUROC by 4 years"
    time: str  # the title of an axis of time
    length: float  # of that axis


def horizon_of(problem: Problem) -> Horizon | None:
    """A table's times have the unit that their column's name says, or else are known by that name."""
    if not problem.survival:
        return None
    if isinstance(problem, CohortProblem):
        first, last = problem.rules.risk_window
        return Horizon(f"by day {last}", "Days into the risk window", last - first + 1)
    assert isinstance(problem, TableProblem)
    length, column = problem.survival.horizon or 0, str(problem.table.time)
    match _UNIT.findall(column.lower()):
        case [unit]:
            units = unit if length == 1 else f"{unit}s"
            return Horizon(f"by {length:g} {units}", f"{unit.capitalize()}s of follow-up", length)
    return Horizon(f"by {length:g} in the unit of “{column}”", f"Follow-up, in the unit of “{column}”", length)


def horizon_table(study: Study, models: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each survival model. Its plots take their axes' titles from it."""
    rows = [(*one.key, *horizon) for one in study.problems if (horizon := horizon_of(one))]
    columns = PROBLEM | Horizon.__annotations__
    return models[list(MODEL)].merge(pd.DataFrame(rows, columns=list(columns)).astype(columns))
