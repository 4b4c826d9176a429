"""Standardising each period by its own mean and spread. It is the one step that learns from the rows that it scores,
though never from their outcomes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from omop_plp._utils.periods import MONTHS_IN, period_of
from omop_plp._utils.rounding import significant
from omop_plp.data.design import DesignMatrix
from omop_plp.data.moments import Moments
from omop_plp.data.sparse import SparseRows

# A period with fewer values than this is left as it is.
_FEWEST = 30


class Standardising(NamedTuple):
    unit: str
    first_period: int  # the first one that is wholly after the training rows
    # Of each of the model's columns in the training rows. The spread is 0 for one that is not a measured value.
    means: list[float]
    spreads: list[float]

    @classmethod
    def of(
        cls, unit: str, days: np.ndarray, design: DesignMatrix, moments: Moments, columns: np.ndarray
    ) -> "Standardising":
        mean, spread = moments.mean[columns], moments.spread[columns]
        is_flag = np.isclose(spread**2, mean * (1 - mean), rtol=1e-9)
        spreads = significant(spread * (design.is_imputed[columns] & ~is_flag), 3)
        step = np.where(spreads > 0, spreads / 100, np.inf)
        means = np.round(mean / step) * spreads / 100
        return cls(unit, int(period_of(days, unit).max()) + 1, means.tolist(), spreads.tolist())

    def is_sound(self, width: int) -> bool:
        moments = np.array([self.means, self.spreads], float)
        is_whole = moments.shape == (2, width) and bool(np.isfinite(moments).all())
        return is_whole and self.unit in MONTHS_IN and isinstance(self.first_period, int)

    def applied(self, design: DesignMatrix, days: np.ndarray, columns: np.ndarray) -> DesignMatrix:
        """Return the design with later periods' values moved to the training rows' mean and spread."""
        cells, periods = design.cells, period_of(days, self.unit)
        wanted = np.zeros((2, cells.width + 1))
        wanted[:, columns] = self.means, self.spreads
        values, period_of_cell = cells.stored.copy(), np.repeat(periods, np.diff(cells.starts))
        for period in np.unique(periods[periods >= self.first_period]):
            having, mean, spread, *_ = Moments.of(design, np.flatnonzero(periods == period))
            is_moved = (wanted[1, :-1] > 0) & (having >= _FEWEST) & (spread > 0)
            own = np.flatnonzero((period_of_cell == period) & is_moved[cells.indices])
            column = cells.indices[own]
            values[own] = wanted[0, column] + (values[own] - mean[column]) / spread[column] * wanted[1, column]
        return replace(design, cells=SparseRows(cells.starts, cells.indices, values, cells.width))
