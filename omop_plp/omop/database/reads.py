"""What one part of a study has read from a database, so that the broken rows among it can be counted."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple


class CohortRead(NamedTuple):
    name: str  # What messages call the table.
    sql: str
    cohort_id: int | None
    person: str
    end: str | None


@dataclass
class Reads:
    # The columns that were read, by table.
    columns: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # By table and then by name, a query for each concept set that selected records. None selects every record.
    concept_sets: dict[str, dict[str, str | None]] = field(default_factory=lambda: defaultdict(dict))
    cohorts: list[CohortRead] = field(default_factory=list)
