"""Spans of persons' time, such as cohort rows and observation periods."""

from dataclasses import dataclass

import numpy as np

from omop_plp._utils.arrays import changes, sort_order

# This exceeds the days between any two dates, so adding a multiple of it for each person keeps persons apart.
_DAYS = 2**32


@dataclass(frozen=True)
class Spans:
    """Spans that are sorted by person, start and end. Days count from 1970, and both ends are included."""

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
        """Return only the longest of the spans that share a person and a start."""
        return self[np.roll(changes(self.person, self.start), -1)]

    def merged(self) -> "Spans":
        """Return the spans with those of one person that share a day joined into one."""
        offset = np.cumsum(self.starts_person) * _DAYS
        latest_end = np.maximum.accumulate(offset + self.end)
        opens = np.ones(len(self), bool)
        opens[1:] = (offset + self.start)[1:] > latest_end[:-1]
        ends = (latest_end - offset)[np.roll(opens, -1)]
        return Spans(self.person[opens], self.start[opens], ends.astype(self.end.dtype))

    def count_starting_by(self, person: np.ndarray, day: np.ndarray) -> np.ndarray:
        """Return, for each person and day, the number of spans that sort at or before it."""
        if not len(self):
            return np.zeros(len(person), np.int64)
        first_span = np.searchsorted(self.person, person)
        has_spans = self.person[np.minimum(first_span, len(self) - 1)] == person
        keys = np.maximum.accumulate(np.arange(len(self)) * self.starts_person) * _DAYS + self.start
        return np.where(has_spans, np.searchsorted(keys, first_span * _DAYS + day, side="right"), first_span)

    def starting_between(self, person: np.ndarray, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, "Spans"]:
        """Find, for each `person[i]`, the spans that start from day `first[i]` to day `last[i]`.

        Return the position `i` of each match, and the matching spans.
        """
        low = self.count_starting_by(person, first - 1)
        counts = np.maximum(self.count_starting_by(person, last) - low, 0)
        queries = np.repeat(np.arange(len(person)), counts)
        return queries, self[np.arange(len(queries)) + np.repeat(low - np.cumsum(counts) + counts, counts)]
