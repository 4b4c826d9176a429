"""What a covariate family reads from, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from omop_plp.cdm.database import Database
from omop_plp.cdm.domains import Domain
from omop_plp.cdm.templates import day_number, template
from omop_plp.covariates.assembly import factorize, flags
from omop_plp.dataset.entries import TargetEntries
from omop_plp.dataset.sparse import SparseRows


@dataclass(frozen=True)
class Block:
    """The columns of one family in one window, sorted by id."""

    cells: SparseRows
    ids: np.ndarray
    names: Sequence[str]


@dataclass(frozen=True)
class Request:
    analysis_id: int
    window: tuple[int | None, int]
    # FeatureExtraction's word for the window, which some names hold.
    term: str

    @property
    def when(self) -> str:
        start, end = self.window
        return f"{'any time prior' if start is None else f'during day {start}'} through {end} days relative to index"


@dataclass
class Source:
    db: Database
    entries: TargetEntries
    entries_table: str
    _names: dict[int, str] = field(default_factory=dict)

    def records_sql(self, domain: Domain, request: Request) -> str:
        end = domain.end or domain.start
        return template(
            "covariates/records",
            selected=f"r.{domain.concept} AS concept_id",
            records=self.db.table(domain.table, "person_id", domain.concept, domain.start, end),
            entries=self.entries_table,
            concept_column=domain.concept,
            start_day=day_number(f"r.{domain.start}"),
            end_day=day_number(f"r.{end}"),
            bounded=request.window[0] is not None,
            window_start=request.window[0],
            window_end=request.window[1],
        )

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

    def flag_block(
        self,
        request: Request,
        rows: np.ndarray,
        keys: np.ndarray,
        name: Callable[[np.ndarray], list[str]],
        roll_up: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None = None,
    ) -> Block:
        """A binary column with id `key * 1000 + analysis` for each key, or for each group that keys roll up to.

        `roll_up` takes the distinct keys and gives (key, group) pairs.
        """
        distinct, codes = factorize(keys)
        members, groups = roll_up(distinct) if roll_up and len(distinct) else (distinct, distinct)
        order = np.argsort(distinct)
        link_codes = order[np.searchsorted(distinct[order], members)]
        column_keys, link_columns = np.unique(groups, return_inverse=True)
        cells = flags(len(self.entries), rows, codes, link_codes, link_columns, len(distinct))
        return Block(cells, column_keys * 1000 + request.analysis_id, name(column_keys))
