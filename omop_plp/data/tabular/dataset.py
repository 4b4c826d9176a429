"""A plain table as a dataset. Its rows keep their order."""

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.hashing import digest
from omop_plp._utils.names import key_of
from omop_plp.data.dataset import Dataset
from omop_plp.data.population import Population
from omop_plp.study.problem import Problem, TableProblem

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class TableDataset(Dataset):
    has_demographics = False
    least_share_known = 0.9

    outcomes: dict[str, Population] = field(repr=False)
    # Who each row is, in the table's own words.
    identities: "pd.DataFrame" = field(repr=False)
    # Whether each column of predictors holds numbers or categories, and for each covariate, its column's place.
    kinds: dict[str, str] = field(repr=False)
    origins: np.ndarray = field(repr=False)
    lacks_id: np.ndarray = field(repr=False)
    is_narrowed: bool = field(repr=False)  # only some predictors were read

    @property
    def splits_as_before(self) -> bool:
        """A row without an id is known by all its predictors."""
        return not (self.is_narrowed and self.lacks_id.any())

    @property
    def is_anonymous(self) -> np.ndarray:
        return self.lacks_id

    @property
    def rows(self) -> "pd.DataFrame":
        return self.identities.copy()

    @property
    def row_columns(self) -> dict[str, np.ndarray]:
        return {str(name): column.to_numpy() for name, column in self.identities.items()}

    @property
    def has_dates(self) -> bool:
        return "cohort_start_date" in self.identities

    @property
    def covariate_groups(self) -> dict[str, np.ndarray]:
        return {key: np.flatnonzero(self.origins == place) for place, key in enumerate(self.kinds)}

    @property
    def categorical_columns(self) -> dict[str, np.ndarray]:
        return {key: self.origins == place for place, key in enumerate(self.kinds) if self.kinds[key] == "categories"}

    def only_columns(self, patterns: tuple[str, ...]) -> "TableDataset":
        """Return the dataset with only the predictors that match. Its rows are known as before, so splits are too."""
        if patterns == ("*",):
            return self
        for pattern in patterns if not self.is_narrowed else ():
            if not any(matches(key, (pattern,)) for key in self.kinds):
                raise InputError(f"No predictor matches '{pattern}' of a covariate set. {suggest(pattern, self.kinds)}")
        is_kept = np.array([matches(key, patterns) for key in self.kinds], bool)
        columns = np.flatnonzero(is_kept[self.origins])
        return replace(
            self,
            cells=self.cells.columns(columns),
            covariate_ids=self.covariate_ids[columns],
            covariate_names=[self.covariate_names[column] for column in columns],
            absent_is_missing=self.absent_is_missing[columns],
            kinds=dict(compress(self.kinds.items(), is_kept)),
            origins=(np.cumsum(is_kept) - 1)[self.origins[columns]],
        )

    def problem_reading(self, problem: Problem, covariates: np.ndarray) -> Problem:
        assert isinstance(problem, TableProblem)
        columns = list(self.kinds)
        return problem.reading({columns[one]: self.kinds[columns[one]] for one in np.unique(self.origins[covariates])})

    def reason_to_refuse(self, problem: Problem) -> str | None:
        if not isinstance(problem, TableProblem):
            return "The model was developed on OMOP, and these data are a plain table. Give an OMOP database."
        for column, kind in (problem.predictors or {}).items():
            if self.kinds.get(column) != kind:
                return (
                    f"The model needs the column '{column}' as {kind}, which this table lacks. "
                    "Add or rename it; 'categorical' in the study's table says which numbers are codes."
                )
        return None

    def _select(self, outcome: str) -> Population:
        return self.outcomes[outcome]

    def _outcome_arrays(self, outcome: str) -> tuple[np.ndarray, ...]:
        population = self.outcomes[outcome]
        status = population.follow_up.status if population.follow_up else population.labels
        return population.rows, status, population.survival_time


def matches(key: str, patterns: tuple[str, ...]) -> bool:
    """Only * and ? are special: column names often hold brackets."""
    return any(fnmatchcase(key, key_of(pattern).replace("[", "[[]")) for pattern in patterns)


def covariate_id_of(*names: str) -> int:
    """Return the id of a column's key, or of a key and a level. It is the same in every table, and exact as a float."""
    return int(digest(names)[:13], 16)
