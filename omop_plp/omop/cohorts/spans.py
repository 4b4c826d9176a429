"""Stretches of persons' time: cohort rows and observation periods."""

from dataclasses import dataclass

import numpy as np

from omop_plp._utils.arrays import changes, sort_order

# More days than lie between any two dates that an engine can return for real data.
_DAYS = 2**32


@dataclass(frozen=True)
class Spans:
    """Sorted by person, start and end. Days count from 1970, and both ends are included."""

    person: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def sorted(cls, person: np.ndarray, start: np.ndarray, end: np.ndarray) -> "Spans":
        return cls(person, start, end)[sort_order(person, start, end)]

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, which: np.ndarray) -> "Spans":
        return Spans(self.person[which], self.start[which], self.end[which])

    @property
    def starts_person(self) -> np.ndarray:
        return changes(self.person)

    def one_per_start(self) -> "Spans":
        """Of rows that share a person and a start, the longest."""
        return self[np.roll(changes(self.person, self.start), -1)]

    def merged(self) -> "Spans":
        """Spans of one person that share a day become one."""
        offset = np.cumsum(self.starts_person) * _DAYS
        reach = np.maximum.accumulate(offset + self.end)
        opens = np.ones(len(self), bool)
        opens[1:] = (offset + self.start)[1:] > reach[:-1]
        ends = (reach - offset)[np.roll(opens, -1)]
        return Spans(self.person[opens], self.start[opens], ends.astype(self.end.dtype))

    def count_starting_by(self, person: np.ndarray, day: np.ndarray) -> np.ndarray:
        """For each (person, day), how many spans sort at or before it."""
        if not len(self):
            return np.zeros(len(person), np.int64)
        first_span = np.searchsorted(self.person, person)
        has_spans = self.person[np.minimum(first_span, len(self) - 1)] == person
        keys = np.maximum.accumulate(np.arange(len(self)) * self.starts_person) * _DAYS + self.start
        return np.where(has_spans, np.searchsorted(keys, first_span * _DAYS + day, side="right"), first_span)

    def starting_between(self, person: np.ndarray, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, "Spans"]:
        """Every pair of a query and a span of its person that starts within its days: (query numbers, spans)."""
        low = self.count_starting_by(person, first - 1)
        counts = np.maximum(self.count_starting_by(person, last) - low, 0)
        queries = np.repeat(np.arange(len(person)), counts)
        return queries, self[np.arange(len(queries)) + np.repeat(low - np.cumsum(counts) + counts, counts)]
