"""Gathers failed and skipped tasks by their reason."""

from collections import Counter
from typing import NamedTuple

import pandas as pd

from omop_plp.results.report.wording import ProblemNames


class SkippedTasks(NamedTuple):
    status: str
    reason: str
    tasks: int
    places: dict[str, int]  # the number of models, by problem and database
    learners: list[str]
    samplers: list[str]


def skipped_tasks(skipped: pd.DataFrame, names: ProblemNames) -> list[SkippedTasks]:
    found = []
    for (status, reason), own in skipped.groupby(["status", "reason"], sort=False):
        places = Counter(
            f"{'development' if row.evaluated_on == row.developed_on else 'validation'} "
            f"for {names.name(row)} in {row.evaluated_on}"
            for row in own.itertuples()
        )
        found.append(SkippedTasks(status, reason, len(own), places, [*own.learner.unique()], [*own.sampler.unique()]))
    return found
