"""What a covariate family reads from when it builds columns of the matrix."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from omop_plp.data.entries import TargetEntries
from omop_plp.omop.covariates.assembly import Records
from omop_plp.omop.database.base import Arrays, Database
from omop_plp.omop.database.domains import Domain
from omop_plp.omop.database.templates import day_number_sql, template
from omop_plp.study.base import Settings
from omop_plp.study.cohort import Ids

# Each batch may scan the whole table, so their number is limited.
_ROWS_IN_A_BATCH, _MOST_BATCHES = 250_000, 16


class ConceptFilter(Settings):
    """Which concepts count. Only the `_exactly` forms leave out descendants, and exclusion overrides inclusion."""

    include: Ids = ()
    include_exactly: Ids = ()
    exclude: Ids = ()
    exclude_exactly: Ids = ()


@dataclass(frozen=True)
class Request:
    """What a study asks of one family."""

    analysis_id: int
    window: tuple[int | None, int]
    # FeatureExtraction's term for the window, which is part of some covariates' names.
    term: str
    concepts: ConceptFilter

    @property
    def when(self) -> str:
        """The window in words, as in FeatureExtraction's covariate names."""
        start, end = self.window
        return f"{'any time prior' if start is None else f'during day {start}'} through {end} days relative to index"

    @property
    def during(self) -> str:
        """Like `when`, but it always starts with 'during', as the names of some families do."""
        return f"during {self.when.removeprefix('during ')}"


class RecordColumn(NamedTuple):
    """A further column to read from each record."""

    sql: str
    dtype: str


@dataclass
class Source:
    """A database and the entries whose covariates are wanted. It caches what it reads of the vocabulary."""

    db: Database
    entries: TargetEntries
    _names: dict[int, str] = field(default_factory=dict)
    _descendants: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.height = len(self.entries)
        self.entries_table = self.db.upload(
            person_id=self.entries.subject_id,
            row_id=np.arange(self.height, dtype=np.int32),
            index_day=self.entries.index_day,
        )

    def records(
        self, domain: Domain, request: Request, where: str = "", keep_repeats: bool = False, **extra: RecordColumn
    ) -> Arrays:
        """Return the `row_id` and `concept_id` of the records in each entry's window that pass the request's filter.

        `where` and `extra` call the record `r`. Identical rows may come only once, unless `keep_repeats` is set.
        """
        distinct = self.db.is_distant and not keep_repeats
        sql = records_sql(self.db, self.entries_table, domain, request.window, where, extra, distinct)
        found = self.db.arrays(
            sql, row_id="int32", concept_id="int64", **{name: column.dtype for name, column in extra.items()}
        )
        if request.concepts == ConceptFilter():
            return found
        wanted = self.passes(request.concepts, found["concept_id"])
        return {name: values[wanted] for name, values in found.items()}

    def batches(self, domain: Domain, request: Request, where: str = "") -> Iterator[Records]:
        """Yield the same records, for some rows at a time, since a record takes several times the memory of a cell."""
        count = min(-(-self.height // _ROWS_IN_A_BATCH), _MOST_BATCHES) if self.db.scans_cheaply else 1
        for first, end in pairwise(np.linspace(0, self.height, max(count, 1) + 1).astype(int).tolist()):
            within = [f"e.row_id >= {first} AND e.row_id < {end}"] if count > 1 else []
            found = self.records(domain, request, " AND ".join(filter(None, [where, *within])))
            yield Records(found["row_id"] - np.int32(first), found["concept_id"], end - first)

    def passes(self, concepts: ConceptFilter, concept_ids: np.ndarray) -> np.ndarray:
        """Return whether each of `concept_ids` passes the filter."""

        def among(ancestors: tuple[int, ...], exactly: tuple[int, ...]) -> np.ndarray:
            return np.isin(concept_ids, np.concatenate([self.descendants(ancestors), np.array(exactly, np.int64)]))

        passing = ~among(concepts.exclude, concepts.exclude_exactly)
        if concepts.include + concepts.include_exactly:
            passing &= among(concepts.include, concepts.include_exactly)
        return passing

    def descendants(self, ancestors: tuple[int, ...]) -> np.ndarray:
        """Return these concepts and all their descendants."""
        if ancestors not in self._descendants:
            self._descendants[ancestors] = np.union1d(self.hierarchy(ancestors)[1], np.array(ancestors, np.int64))
        return self._descendants[ancestors]

    def hierarchy(self, ancestors: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return the (ancestor, descendant) pairs of these ancestors."""
        if not ancestors:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        columns = ("ancestor_concept_id", "descendant_concept_id")
        sql = template(
            "covariates/descendants", concept_ancestor=self.db.table("concept_ancestor", *columns), ancestors=ancestors
        )
        pairs = self.db.arrays(sql, **dict.fromkeys(columns, "int64"))
        return pairs[columns[0]], pairs[columns[1]]

    def concept_names(self, concept_ids: np.ndarray) -> list[str]:
        if unnamed := list(set(concept_ids.tolist()) - self._names.keys()):
            sql = template(
                "covariates/concept_names",
                concept=self.db.table("concept", "concept_id", "concept_name"),
                wanted=self.db.upload(concept_id=np.array(unnamed)),
            )
            self._names |= dict.fromkeys(unnamed, "Unknown concept")
            self._names |= {int(concept): name for concept, name in self.db.rows(sql) if name is not None}
        return [self._names[concept] for concept in concept_ids.tolist()]


def records_sql(
    db: Database,
    entries: str,
    domain: Domain,
    window: tuple[int | None, int],
    where: str,
    extra: dict[str, RecordColumn],
    distinct: bool = False,
) -> str:
    """Return a query for the records that overlap the window of each row of `entries`."""
    own_columns = re.findall(r"\br\.(\w+)", " ".join([where, *(column.sql for column in extra.values())]))
    end = domain.end or domain.start
    return template(
        "covariates/records",
        distinct=distinct,
        selected="".join(f", {column.sql} AS {name}" for name, column in extra.items()),
        records=db.table(domain.table, "person_id", domain.concept, domain.start, end, *own_columns),
        entries=entries,
        concept_column=domain.concept,
        start_day=day_number_sql(f"r.{domain.start}"),
        end_day=day_number_sql(f"r.{end}"),
        bounded=window[0] is not None,
        window_start=window[0],
        window_end=window[1],
        conditions=where and f"AND {where}",
    )
