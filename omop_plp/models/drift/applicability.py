"""Which rows have inputs that a model knows nothing about, and which inputs have drifted."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.rounding import DEFAULT_MINIMUM
from omop_plp.data.dataset import Dataset
from omop_plp.data.sparse import SparseRows
from omop_plp.models.drift.changes import covariate_shifts, is_refused_too_often
from omop_plp.models.drift.ranges import persons_having
from omop_plp.models.model import Model
from omop_plp.models.summaries import Profile

FAR_OUTSIDE, UNSEEN = "Value far outside those in development: ", "Category not seen in development: "
# For a column without a stored range: standard deviations from its mean, or times R's largest value.
_SPREADS, _MOST_SKEW, _TIMES_THE_LARGEST = 20, 25, 5
HUMAN_AGES = (0, 150)
_AGE = 1002


@dataclass(frozen=True)
class Applicability:
    model: Model

    @property
    def profile(self) -> Profile | None:
        return self.model.profile

    @cached_property
    def bounds(self) -> np.ndarray:
        """Return the lowest and the highest valid value of each column, which are infinite where nothing is known."""
        columns, profile = self.model.columns, self.profile
        with np.errstate(all="ignore"):
            # A positive value whose spread exceeds its mean has a long tail.
            skew = np.clip(columns.spreads / np.abs(columns.means), 1, _MOST_SKEW)
        for column, bins in enumerate(profile.bins if profile else ()):
            if bins and bins[0] and bins[0][0] + columns.medians[column] < 0:
                skew[column] = 1
        largest = np.where(columns.scales > 1, _TIMES_THE_LARGEST * columns.scales, np.inf)
        reach = np.where(columns.spreads > 0, _SPREADS * columns.spreads * skew, largest)
        bounds = np.nan_to_num(columns.means)[:, None] + np.where(np.isnan(reach), np.inf, reach)[:, None] * [-1, 1]
        # A rare flag's spread is small, and its 1 is still valid.
        is_flag = (columns.means >= 0) & (columns.means <= 1) & (columns.spreads <= 0.51)
        bounds[is_flag] = np.c_[np.minimum(bounds[is_flag, 0], 0), np.maximum(bounds[is_flag, 1], 1)]
        for column, stored in enumerate(profile.ranges if profile else ()):
            if stored:
                bounds[column] = stored
        bounds[columns.is_indicator] = -np.inf, np.inf
        return bounds

    @property
    def ages(self) -> tuple[int, int]:
        """Return the valid ages on OMOP. They are checked apart from the columns, since age groups do not show them."""
        stored = self.profile.ages if self.profile and self._reads("age_group") else None
        youngest, oldest = stored or HUMAN_AGES
        return max(youngest, HUMAN_AGES[0]), min(oldest, HUMAN_AGES[1])

    @property
    def needs_birth_year(self) -> bool:
        """Return whether the model would take an unknown age for an ordinary one."""
        knows_missing_ages = (self.model.covariate_ids[self.model.columns.is_indicator] == _AGE).any()
        return (self._reads("age") or self._reads("age_group")) and not knows_missing_ages

    @property
    def genders(self) -> list[int] | None:
        """Return the valid gender concepts on OMOP, if they are known and the model reads them."""
        return self.profile.genders if self.profile and self._reads("gender") else None

    def reason_for(self, column: int) -> str:
        """Return the reason that is given for a value beyond this column's bounds."""
        return FAR_OUTSIDE + " ".join(self.model.covariate_names[column].split())

    def reasons(self, data: Dataset, cells: SparseRows) -> np.ndarray:
        """Return, for each row, why its inputs rule it out, or None. `cells` are all rows as the model reads them."""
        reasons, columns = self._unseen_categories(data), self.model.columns
        lowest, highest = (self.bounds.T - columns.medians) / columns.scales
        values = cells.stored
        outside = np.flatnonzero((values < lowest[cells.indices]) | (values > highest[cells.indices]))
        # Of several such values in a row, the model's first column is named, as in the SQL script.
        first = np.full(cells.height, cells.width)
        np.minimum.at(first, np.searchsorted(cells.starts, outside, "right") - 1, cells.indices[outside])
        for column in np.unique(first[first < cells.width]).tolist():
            reasons[first == column] = self.reason_for(column)
        return np.where(reasons.astype(bool), reasons, self.model.predictor.refusals(cells))

    def shifted_inputs(self, cells: SparseRows, persons: int) -> list[str]:
        """Return the names of the inputs whose distribution is not the profile's, the most influential first."""
        if not (self.profile and self.profile.is_baseline and cells.height and cells.width):
            return []
        return [one.name for one in covariate_shifts(self.model, self.profile, cells, persons, 1) if one.alert]

    def often_refused_inputs(self, reasons: list[str | None]) -> list[str]:
        """Return the names of the inputs that rule out more rows than chance explains."""
        counts = Counter(reason for reason in reasons if reason and reason.startswith((FAR_OUTSIDE, UNSEEN)))
        rows, inputs = reasons.count(None) + counts.total(), max(len(self.model.covariate_ids), 1)
        return [
            reason.partition(": ")[2]
            for reason, count in counts.most_common()
            if is_refused_too_often(count, rows, inputs)
        ]

    def _reads(self, family: str) -> bool:
        return any(one.name == family for one in self.model.design.covariates)

    def _unseen_categories(self, data: Dataset) -> np.ndarray:
        reasons = np.full(len(data.entries), None, object)
        if not (self.profile and self.profile.categories):
            return reasons
        persons, everyone = persons_having(data, np.arange(len(reasons))), distinct_count(data.entries.subject_id)
        # Rare categories are not listed. Where there were some, only one that is now far from rare is known as new.
        rare = min(2 * DEFAULT_MINIMUM / max(self.profile.persons, 1), 1)
        is_frequent = special.bdtrc(np.maximum(persons - 1, 0), everyone, rare) < 1e-6
        row_of_cell = data.cells.row_of_cell
        for key, is_level in data.categorical_columns.items():
            if key in self.profile.categories:
                listed, is_complete = self.profile.categories[key]
                is_new = is_level & ~np.isin(data.covariate_ids, listed) & (is_complete | is_frequent)
                reasons[row_of_cell[is_new[data.cells.indices]]] = UNSEEN + key
        return reasons
