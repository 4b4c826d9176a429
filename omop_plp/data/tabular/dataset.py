"""A plain table as a dataset. Its rows keep their order."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from omop_plp.data.dataset import Dataset
from omop_plp.data.population import Population

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class TableDataset(Dataset):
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
    def has_dates(self) -> bool:
        return "cohort_start_date" in self.identities

    def study_reading(self, study: dict[str, Any], covariates: np.ndarray) -> dict[str, Any]:
        columns = list(self.kinds)
        read = {columns[origin]: self.kinds[columns[origin]] for origin in np.unique(self.origins[covariates])}
        return study | {"table": study["table"] | {"predictors": read}}

    def reason_to_refuse(self, study: dict[str, Any]) -> str | None:
        if "table" not in study:
            return "The model was developed on OMOP, and these data are a plain table. Give an OMOP database."
        for column, kind in study["table"]["predictors"].items():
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
