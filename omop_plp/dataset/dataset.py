"""Everything that was extracted from one database for one study."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from omop_plp.dataset.design import Design
from omop_plp.dataset.entries import AttritionStep, OutcomeDays, TargetEntries
from omop_plp.dataset.population import Population, select_population
from omop_plp.dataset.sparse import SparseRows
from omop_plp.errors import InputError, suggest
from omop_plp.hashing import digest
from omop_plp.study.settings import PopulationRules

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_matrix


@dataclass(frozen=True, eq=False)
class Dataset:
    cells: SparseRows = field(repr=False)
    entries: TargetEntries = field(repr=False)
    covariate_ids: np.ndarray = field(repr=False)
    covariate_names: list[str] = field(repr=False)
    absent_is_missing: np.ndarray = field(repr=False)  # by column; otherwise an absent cell is 0
    covariate_definitions: list[dict[str, Any]]
    outcomes: dict[str, OutcomeDays] = field(repr=False)
    rules: PopulationRules = field(repr=False)
    entry_attrition: list[AttritionStep] = field(repr=False)
    # What a reader of the results should know about these data.
    notes: list[str]

    @cached_property
    def matrix(self) -> "csr_matrix":
        """Every target entry within observation, by every covariate, unfiltered."""
        return self.cells.to_scipy()

    @cached_property
    def design(self) -> Design:
        return Design.of(self.cells, self.absent_is_missing)

    def design_name(self, column: int) -> str:
        covariate = self.design.covariate[column]
        is_indicator = column > 0 and self.design.covariate[column - 1] == covariate
        return self.covariate_names[covariate] + (" (has a value)" if is_indicator else "")

    @cached_property
    def column_of(self) -> dict[int, int]:
        return {covariate_id: column for column, covariate_id in enumerate(self.covariate_ids.tolist())}

    @property
    def rows(self) -> "pd.DataFrame":
        return _frame(subject_id=self.entries.subject_id, cohort_start_date=self.entries.index_date)

    @property
    def covariates(self) -> "pd.DataFrame":
        return _frame(covariate_id=self.covariate_ids, name=self.covariate_names)

    def population(self, outcome: str) -> "pd.DataFrame":
        """The entries at risk of an outcome, indexed by their row of the matrix."""
        selected = self.select(outcome)
        columns = ("outcome_count", "time_at_risk", "days_to_event", "survival_time")
        return self.rows.iloc[selected.rows].assign(**{name: getattr(selected, name) for name in columns})

    def attrition(self, outcome: str) -> "pd.DataFrame":
        steps = self.select(outcome).attrition
        return _frame(**dict(zip(AttritionStep._fields, zip(*steps, strict=True), strict=True)))

    def select(self, outcome: str) -> Population:
        if outcome not in self.outcomes:
            raise InputError(f"The study has no outcome '{outcome}'. {suggest(outcome, self.outcomes)}")
        return select_population(self.entries, self.outcomes[outcome], self.rules, self.entry_attrition)

    def content_hash(self, outcome: str) -> str:
        """Changes with anything that a model of this outcome depends on."""
        return digest(self._shared_hash, _hash_arrays(*self.outcomes[outcome]))

    @cached_property
    def _shared_hash(self) -> str:
        cells = (self.cells.starts, self.cells.indices, self.cells.values, self.covariate_ids)
        arrays = _hash_arrays(*cells, *vars(self.entries).values())
        return digest(arrays, self.covariate_names)


def _hash_arrays(*arrays: np.ndarray) -> list[str]:
    return [hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in arrays]


def _frame(**columns: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
