"""The data that were read from one database or table for one target, population and covariate set."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.hashing import digest
from omop_plp._utils.names import key_of
from omop_plp.data.design import DesignMatrix
from omop_plp.data.entries import AttritionStep, BrokenRows, OutcomeDays, TargetEntries
from omop_plp.data.leaving import Capture, followed_population
from omop_plp.data.population import ANY_TIME_AT_RISK, Population, select_population
from omop_plp.data.row_values import RowValues
from omop_plp.data.sparse import SparseRows
from omop_plp.study.base import Component, StoredComponent
from omop_plp.study.characteristics import Characteristic
from omop_plp.study.problem import CohortProblem, Problem
from omop_plp.study.settings import PopulationRules

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_matrix


class Extraction(NamedTuple):
    """What `extract` was asked for, by which `run` knows whether a dataset serves its study."""

    problems: list[Problem]
    seed: int
    min_cell_count: int  # of the site
    described: list[Characteristic]  # for subgroups and Table 1


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The entries of a target cohort, their covariates and their outcomes. Make one with `extract`.

    Attributes
    ----------
    matrix : scipy.sparse.csr_matrix
        A row for every target entry within observation, and a column for every covariate. Nothing is filtered. A
        recorded zero is a stored zero, and in a column of measured values an absent cell is missing.
    rows : DataFrame
        The `subject_id` and `cohort_start_date` of each row of the matrix.
    covariates : DataFrame
        The `covariate_id` and `name` of each column. On OMOP, the ids are FeatureExtraction's.
    notes : list of str
        What a reader of the results should know about these data.

    Examples
    --------
    >>> data = plp.extract("study.yaml", "north.duckdb")
    >>> data
    Dataset(rows=2000, covariates=..., outcomes=['nausea'])
    >>> at_risk = data.population("nausea")
    >>> X, y = data.matrix[at_risk.index], at_risk["outcome_count"] > 0
    """

    # Whether its entries have a sex, a year of birth and an observation period. A table does not say which columns do.
    has_demographics: ClassVar[bool]
    # A monitored period is scored only if at least this share of its rows is in the population, with a known outcome.
    least_share_known: ClassVar[float]

    cells: SparseRows
    entries: TargetEntries
    covariate_ids: np.ndarray
    covariate_names: list[str]
    absent_is_missing: np.ndarray  # by column; otherwise an absent cell is 0
    outcomes: Mapping[str, OutcomeDays | Population]
    # What a reader of the results should know about these data. Notes may leave the site, so they hold no count.
    notes: list[str]
    broken_rows: list[BrokenRows] = field(default_factory=list, kw_only=True)
    extraction: Extraction | None = field(default=None, kw_only=True)
    # The same rows with the covariates of existing models, by `Problem.covariates_digest`. No learner sees them.
    existing: Mapping[str, "Dataset"] = field(default_factory=dict, kw_only=True)
    # Why a term of a published model cannot be read from these data.
    term_faults: Sequence[str] = field(default=(), kw_only=True)
    # What the study's subgroups and Table 1 name. It is kept apart from the cells, so that no model can read it.
    characteristics: Mapping[Characteristic, RowValues] = field(default_factory=dict, kw_only=True)
    # The columns of a plain table that Table 1 has by default.
    usual_characteristics: Sequence[RowValues] = field(default=(), kw_only=True)
    # The cells, and their design once it is needed. Datasets that `replace` makes with the same cells share it.
    _design: tuple[SparseRows | None, list[DesignMatrix]] = field(default=(None, []), kw_only=True)

    def __post_init__(self) -> None:
        if self._design[0] is not self.cells:
            object.__setattr__(self, "_design", (self.cells, []))

    def __repr__(self) -> str:
        size = f"rows={len(self.entries)}, covariates={self.cells.width}"
        return f"Dataset({size}, outcomes={list(self.outcomes)})"

    @cached_property
    def matrix(self) -> "csr_matrix":
        """Every target entry within observation by every covariate, unfiltered."""
        return self.cells.to_scipy()

    @property
    def design(self) -> DesignMatrix:
        if not (made := self._design[1]):
            made.append(DesignMatrix.of(self.cells, self.absent_is_missing))
        return made[0]

    def design_name(self, column: int) -> str:
        covariate = self.design.covariate[column]
        is_indicator = column > 0 and self.design.covariate[column - 1] == covariate
        return self.covariate_names[covariate] + (" (has a value)" if is_indicator else "")

    def covariates_called(self, name: str) -> np.ndarray:
        """Return the columns that a user means by a name: a family's or a table column's, or else the covariate with
        this name or id. Case and spacing do not matter. There may be none."""
        wanted = key_of(name)
        if found := [columns for group, columns in self.covariate_groups.items() if key_of(group) == wanted]:
            return found[0]
        described = zip(self.covariate_names, self.covariate_ids.tolist(), strict=True)
        return np.flatnonzero([wanted in (key_of(own), str(number)) for own, number in described])

    @property
    def covariate_groups(self) -> dict[str, np.ndarray]:
        """The columns of each covariate family, or of each column of a table."""
        raise NotImplementedError

    @property
    def categorical_columns(self) -> dict[str, np.ndarray]:
        """For each of a table's columns of categories, whether each covariate is one of its levels."""
        return {}

    @cached_property
    def column_of(self) -> dict[int, int]:
        return {covariate_id: column for column, covariate_id in enumerate(self.covariate_ids.tolist())}

    @property
    def has_dates(self) -> bool:
        return True

    @property
    def rows(self) -> "pd.DataFrame":
        return frame(**self.row_columns)

    @property
    def row_columns(self) -> dict[str, np.ndarray]:
        """The columns of `rows`, for callers that need not import pandas."""
        return {"subject_id": self.entries.subject_id, "cohort_start_date": self.entries.index_date}

    @property
    def covariates(self) -> "pd.DataFrame":
        return frame(covariate_id=self.covariate_ids, name=self.covariate_names)

    def population(self, outcome: str) -> "pd.DataFrame":
        """Return the entries that are at risk of an outcome.

        Parameters
        ----------
        outcome : str
            The outcome's name in the study.

        Returns
        -------
        DataFrame
            The columns of `rows`, with `outcome_count`, `time_at_risk`, `days_to_event` and `survival_time`, and
            `status` in a survival study. The index gives each entry's row of the matrix.
        """
        selected = self.select(outcome)
        columns = ("outcome_count", "time_at_risk", "days_to_event", "survival_time")
        table = self.rows.iloc[selected.rows].assign(**{name: getattr(selected, name) for name in columns})
        if selected.follow_up and selected.is_survival:
            table["status"] = selected.follow_up.status
        return table.sort_index()

    def attrition(self, outcome: str) -> "pd.DataFrame":
        """Return how many entries remain after each rule of an outcome's population.

        Parameters
        ----------
        outcome : str
            The outcome's name in the study.

        Returns
        -------
        DataFrame
            A row for each rule, in the order in which they are applied.
        """
        steps = self.select(outcome).attrition
        return frame(**dict(zip(AttritionStep._fields, zip(*steps, strict=True), strict=True)))

    def select(self, outcome: str) -> Population:
        if outcome not in self.outcomes:
            raise InputError(f"The study has no outcome '{outcome}'. {suggest(outcome, self.outcomes)}")
        return self._select(outcome)

    def awaiting_outcomes(self, outcome: str) -> np.ndarray:
        """Return the rows that would be in the population if no follow-up were required."""
        return np.arange(len(self.entries))

    @property
    def splits_as_before(self) -> bool:
        """Whether splitting these rows gives the same split as when models were developed on them."""
        return True

    @property
    def is_anonymous(self) -> np.ndarray:
        """For each row, whether it lacks an id."""
        return np.zeros(len(self.entries), bool)

    def problem_reading(self, problem: Problem, covariates: np.ndarray) -> Problem:
        """Return the problem to store in a model that reads only these covariates."""
        return problem

    def serving(self, problem: Problem) -> "Dataset":
        """Return the data that were extracted for an existing model of this problem, or else these data."""
        return self.existing.get(problem.covariates_digest, self) if self.existing else self

    def reason_to_refuse(self, problem: Problem) -> str | None:
        """Return why a model of this problem cannot be used on these data, or None if it can."""
        raise NotImplementedError

    def content_hash(self, outcome: str) -> str:
        """Return a hash of all the data that a model of this outcome depends on."""
        existing = [(one._shared_hash, one.term_faults) for one in self.existing.values()]
        return digest(self._shared_hash, _hash_arrays(*self._outcome_arrays(outcome)), *existing, *self.term_faults)

    def _select(self, outcome: str) -> Population:
        raise NotImplementedError

    def _outcome_arrays(self, outcome: str) -> tuple[np.ndarray, ...]:
        raise NotImplementedError

    @cached_property
    def _shared_hash(self) -> str:
        cells = (array for part, _ in self.cells.parts for array in (part.starts, part.indices, part.values))
        arrays = _hash_arrays(*cells, self.covariate_ids, *vars(self.entries).values())
        described = [(one.label, one.levels, _hash_arrays(one.values)) for one in self.characteristics.values()]
        return digest(arrays, self.covariate_names, described)


@dataclass(frozen=True, eq=False, repr=False)
class CohortDataset(Dataset):
    has_demographics = True
    least_share_known = 0.0

    outcomes: dict[str, OutcomeDays]
    definitions: list[StoredComponent]  # of the covariates
    rules: PopulationRules
    entry_attrition: list[AttritionStep]
    capture: Capture
    is_survival: bool = False
    competing: OutcomeDays | None = None
    origins: np.ndarray = field(kw_only=True)  # for each column, the place of its definition

    @property
    def covariate_groups(self) -> dict[str, np.ndarray]:
        """A family has all its windows. In a study without the family 'age', that name stands for 'age_group'."""
        labels = np.array([one.label for one in self.definitions])
        groups = {label: np.flatnonzero((labels == label)[self.origins]) for label in labels.tolist()}
        return ({"age": groups["age_group"]} if "age_group" in groups else {}) | groups

    def reason_to_refuse(self, problem: Problem) -> str | None:
        if not isinstance(problem, CohortProblem):
            return "The model was developed on a plain table, and these data are from OMOP. Give a table."
        if not (lacking := [one for one in map(Component.stored, problem.covariates) if one not in self.definitions]):
            return None
        family, settings = lacking[0].name, lacking[0].settings
        wanted = ", ".join(f"{key}: {value}" for key, value in settings.items() if key not in ("sql", "cohort"))
        return (
            f"The model needs the covariates '{family}' ({wanted}), which these data lack or define "
            "differently. Extract them with the model's own study: extract(model.study, database)."
        )

    def awaiting_outcomes(self, outcome: str) -> np.ndarray:
        lenient = self.rules.model_copy(update={"min_time_at_risk": ANY_TIME_AT_RISK})
        return select_population(self.entries, self.outcomes[outcome], lenient, self.entry_attrition).rows

    def _select(self, outcome: str) -> Population:
        days, steps = self.outcomes[outcome], self.entry_attrition
        return followed_population(
            self.entries, days, self.rules, steps, self.capture, self.is_survival, self.competing
        )

    def _outcome_arrays(self, outcome: str) -> tuple[np.ndarray, ...]:
        return *self.outcomes[outcome], *(self.competing or ()), np.r_[self.capture]


def _hash_arrays(*arrays: np.ndarray) -> list[str]:
    return [hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in arrays]


def frame(**columns: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)
