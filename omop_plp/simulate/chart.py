"""The visits and records of a batch of people, before they become CDM tables."""

from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike

from omop_plp.simulate import concepts
from omop_plp.simulate.population import People

Columns = dict[str, np.ndarray]

# Provider ids count from 1, general practitioners first.
GENERAL_PRACTITIONERS, OPHTHALMOLOGISTS = 190, 10


class Chart:
    """The medical records of a batch of people. A record takes its person, day and provider from its visit."""

    def __init__(self, people: People, rng: np.random.Generator) -> None:
        self.people = people
        self.rng = rng
        self._batches: dict[str, list[Columns]] = defaultdict(list)
        self._visit_count = 0

    def add_visits(
        self, person: np.ndarray, day: np.ndarray, setting: ArrayLike = concepts.OUTPATIENT, ophthalmology: bool = False
    ) -> np.ndarray:
        """Add visits and return their numbers."""
        count = len(person)
        admitted = np.isin(setting, [concepts.INPATIENT, concepts.EMERGENCY_THEN_INPATIENT])
        end = np.minimum(day + admitted * self.rng.integers(1, 8, count), self.people.last_day[person])
        first, choices = (GENERAL_PRACTITIONERS, OPHTHALMOLOGISTS) if ophthalmology else (0, GENERAL_PRACTITIONERS)
        provider = 1 + first + self.rng.integers(choices, size=count)
        numbers = self._visit_count + np.arange(count)
        self._visit_count += count
        self.add("Visit", numbers, setting, person=person, day=day, end=end, provider=provider)
        return numbers

    def add(self, domain: str, visit: np.ndarray, concept: ArrayLike, **details: ArrayLike) -> None:
        columns = {"visit": visit, "concept": concept, **details}
        self._batches[domain].append({name: np.broadcast_to(value, len(visit)) for name, value in columns.items()})

    def visits(self) -> Columns:
        return self._joined("Visit")

    def records(self, domain: str) -> Columns:
        """Return a domain's records, each with its person, day and provider. Drugs also have an end."""
        records, visits = self._joined(domain), self.visits()
        records = records | {name: visits[name][records["visit"]] for name in ("person", "day", "provider")}
        if domain == "Drug":
            last_day = self.people.last_day[records["person"]]
            records["day"] = np.minimum(records["day"] + records["delay"], last_day)
            records["end"] = np.minimum(records["day"] + records["supply"] - 1, last_day)
        return records

    def _joined(self, domain: str) -> Columns:
        batches = self._batches[domain]
        if len(batches) > 1:
            batches[:] = [{name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}]
        return batches[0]
