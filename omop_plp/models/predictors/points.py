"""A score of whole points, whose total gives the log-odds."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import expit
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.predictors.base import Predictor, is_shaped

MOST_ITEMS, MOST_POINTS = 200, 100


class Item(NamedTuple):
    column: int
    cut: float
    is_below: bool
    points: int


@dataclass(frozen=True)
class Points(Predictor):
    """Each item gives its points to the values on the side of its cut-point that the median is not on.

    So a missing value, which counts as the median, gets none. A flag's median is 0 and its cut-point is 1.
    """

    kind: ClassVar[str] = "points"
    measure: ClassVar[str] = "points"

    intercept: float
    log_odds_of_a_point: float
    medians: np.ndarray  # of each column, which have been subtracted from its cells
    # Of each item. Cut-points are on their covariates' own scale.
    column: np.ndarray
    cuts: np.ndarray
    points: np.ndarray

    @property
    def is_below(self) -> np.ndarray:
        """Whether each item is for the values below its cut-point. Otherwise it is for those at or above it."""
        return self.cuts <= self.medians[self.column]

    @property
    def items(self) -> list[Item]:
        return list(map(Item, *(part.tolist() for part in (self.column, self.cuts, self.is_below, self.points))))

    def totals(self, cells: SparseRows) -> np.ndarray:
        used, place = np.unique(self.column, return_inverse=True)
        by_column, totals = cells.columns(used).transposed(), np.zeros(cells.height, np.int64)
        stored, cuts = by_column.stored, self.cuts - self.medians[self.column]
        for column, cut, is_below, points in zip(place, cuts, self.is_below, self.points, strict=True):
            own = slice(*by_column.starts[column : column + 2])
            totals[by_column.indices[own]] += points * ((stored[own] < cut) == is_below)
        return totals

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        return self.intercept + self.log_odds_of_a_point * self.totals(cells)

    def bands(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a column's cut-points in order, and the points below the first of them and from each of them on."""
        own = self.column == column
        cuts = np.unique(self.cuts[own])
        meets = (np.r_[-np.inf, cuts][:, None] < self.cuts[own]) == self.is_below[own]
        return cuts, meets @ self.points[own]

    def risk_by_total(self, correction: Correction) -> dict[int, float]:
        """Return the risk at each total that some choice of one band in each column adds up to."""
        totals = {0}
        for column in np.unique(self.column):
            totals = {total + points for points in self.bands(column)[1].tolist() for total in totals}
        log_odds = correction.apply(self.intercept + self.log_odds_of_a_point * np.array(sorted(totals)))
        return dict(zip(sorted(totals), expit(log_odds).tolist(), strict=True))

    @property
    def importance(self) -> np.ndarray:
        """The most points that each column can add or take away."""
        return np.array([max(self.bands(column)[1], key=abs) for column in range(len(self.medians))], float)

    def narrowed(self) -> tuple[Self, np.ndarray]:
        is_used = (self.points != 0) & (self.log_odds_of_a_point != 0)
        used, column = np.unique(self.column[is_used], return_inverse=True)
        items = {"column": column.astype(np.int64), "cuts": self.cuts[is_used], "points": self.points[is_used]}
        return replace(self, medians=self.medians[used], **items), used

    def is_sound(self, width: int) -> bool:
        items = self.column.size
        return bool(
            items <= MOST_ITEMS
            and is_shaped(self.medians, width)
            and is_shaped(self.cuts, items)
            and all(is_shaped(part, items, dtype=np.int64) for part in (self.column, self.points))
            and ((self.column >= 0) & (self.column < width)).all()
            and ((self.points >= -MOST_POINTS) & (self.points <= MOST_POINTS)).all()
            and np.isfinite([self.intercept, self.log_odds_of_a_point]).all()
        )
