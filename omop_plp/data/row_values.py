"""One characteristic's value in each row of a dataset."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.data.sparse import SparseRows

NO_YES = ["no", "yes"]


class RowValues(NamedTuple):
    label: str
    values: np.ndarray  # a number, or else a place among the levels; NaN where it is missing
    levels: list[str] | None = None

    @classmethod
    def of_numbers(cls, label: str, numbers: np.ndarray) -> "RowValues":
        """Numbers that are all 0 or 1 are read as no and yes."""
        is_flag = ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all()
        return cls(label, numbers, NO_YES if is_flag else None)

    @classmethod
    def of_cells(cls, name: str, cells: SparseRows, names: Sequence[str], absent_is_missing: bool) -> "RowValues":
        """Return one covariate's values, or which of several flags each row has. `name` is what the user wrote."""
        values = np.full(cells.height, np.nan if absent_is_missing or cells.width > 1 else 0.0)
        if cells.width <= 1:
            values[cells.row_of_cell] = cells.stored
            return cls.of_numbers(names[0] if names else name, values)
        if np.diff(cells.starts).max(initial=0) > 1 or (cells.stored != 1).any():
            raise InputError(
                f"'{name}' in the study's evaluation stands for several covariates that are not categories of one "
                "thing. Give one covariate's id, or a cohort."
            )
        values[cells.row_of_cell] = cells.indices
        return cls(name, values, category_names(names))

    @property
    def is_flag(self) -> bool:
        return self.levels == NO_YES

    def of_rows(self, rows: np.ndarray) -> "RowValues":
        return self._replace(values=self.values[rows])

    def banded(self, cuts: Sequence[float]) -> "RowValues":
        """Return the numbers as bands, each of which begins at its cut."""
        if self.levels is not None and not self.is_flag:
            raise InputError(f"'{self.label}' in the study's evaluation has categories, not numbers. Remove its cuts.")
        between = (f"{low:.12g} to under {high:.12g}" for low, high in pairwise(cuts))
        levels = [f"under {cuts[0]:.12g}", *between, f"{cuts[-1]:.12g} and over"]
        bands = np.where(np.isnan(self.values), np.nan, np.searchsorted(cuts, self.values, "right"))
        return RowValues(self.label, bands, levels)

    def by_value(self) -> "RowValues":
        """Return the numbers with each distinct one as a category."""
        distinct = np.unique(self.values[~np.isnan(self.values)])
        places = np.where(np.isnan(self.values), np.nan, np.searchsorted(distinct, self.values))
        return RowValues(self.label, places, [f"{value:.12g}" for value in distinct.tolist()])

    def with_missing_as(self, name: str) -> tuple[list[str], np.ndarray]:
        """Return the levels, with one for the missing values, and each row's place among them."""
        assert self.levels is not None
        levels = list(dict.fromkeys([*self.levels, name]))
        places = np.array([levels.index(level) for level in (*self.levels, name)])
        return levels, places[np.nan_to_num(self.values, nan=len(self.levels)).astype(np.int64)]


def category_names(names: Sequence[str]) -> list[str]:
    """Return 'White' for 'race = White'."""
    return [" ".join(re.split(r" = |: ", name, maxsplit=1)[-1].split()) for name in names]
