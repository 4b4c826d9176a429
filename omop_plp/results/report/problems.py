"""Failed and skipped tasks, gathered by their reason."""

from collections import Counter, defaultdict
from typing import NamedTuple

import pandas as pd


class SkippedTasks(NamedTuple):
    status: str
    reason: str
    places: dict[str, int]  # how many models, by outcome and database
    learners: list[str]
    samplers: list[str]

    @property
    def tasks(self) -> int:
        return sum(self.places.values())


def problems_of(skipped: pd.DataFrame) -> list[SkippedTasks]:
    """Failures come first."""
    groups = defaultdict(list)
    for row in skipped.to_dict("records"):
        groups[row["status"], row["reason"]].append(row)
    problems = [
        SkippedTasks(
            status,
            reason,
            Counter(map(_place, rows)),
            list(dict.fromkeys(row["learner"] for row in rows)),
            list(dict.fromkeys(row["sampler"] for row in rows)),
        )
        for (status, reason), rows in groups.items()
    ]
    return sorted(problems, key=lambda problem: problem.status != "failed")


def _place(row: dict[str, str]) -> str:
    if row["evaluated_on"] == row["developed_on"]:
        return f"development for {row['outcome']} in {row['developed_on']}"
    return f"validation for {row['outcome']} in {row['evaluated_on']}"
