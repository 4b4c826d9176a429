"""The rows of a dataset."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

MALE, FEMALE = 8507, 8532


class AttritionStep(NamedTuple):
    description: str
    entries: int
    persons: int
    events: int | None = None


class BrokenRows(NamedTuple):
    """How many rows of a table could not be used for one cause."""

    table: str
    column: str
    cause: str  # It may leave the site, so it holds no count.
    rows: int
    of_rows: int


class OutcomeDays(NamedTuple):
    """Each day with the outcome, counted from the index of the entry in `row`. Sorted by row, then day."""

    row: np.ndarray
    day: np.ndarray


@dataclass(frozen=True)
class TargetEntries:
    """Days count from 1970. From OMOP, they are sorted by person, then index day."""

    subject_id: np.ndarray
    index_day: np.ndarray
    days_observed_before: np.ndarray
    days_observed_after: np.ndarray
    days_in_cohort: np.ndarray
    birth_year: np.ndarray  # 0 where unknown
    gender: np.ndarray

    def __len__(self) -> int:
        return len(self.subject_id)

    def __getitem__(self, which: np.ndarray) -> "TargetEntries":
        return TargetEntries(**{name: values[which] for name, values in vars(self).items()})

    @property
    def index_date(self) -> np.ndarray:
        return self.index_day.astype("datetime64[D]")

    @property
    def index_year(self) -> np.ndarray:
        # Converting each distinct day once is several times as fast.
        days = np.arange(self.index_day.min(initial=0), self.index_day.max(initial=0) + 1)
        years = days.astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970
        return years[self.index_day - days[0]]

    @property
    def index_month(self) -> np.ndarray:
        return self.index_date.astype("datetime64[M]").astype(np.int64) % 12 + 1

    @property
    def age(self) -> np.ndarray:
        """Index year less birth year, as in OHDSI's packages. Meaningful only where `birth_year` is known."""
        return self.index_year - self.birth_year

    def censored_on(self, day: int) -> "TargetEntries":
        left = day - self.index_day
        return replace(
            self,
            days_observed_after=np.minimum(self.days_observed_after, left),
            days_in_cohort=np.minimum(self.days_in_cohort, left),
        )
