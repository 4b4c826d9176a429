"""The rows that a learner is fitted on, or scored on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.errors import Unworkable
from omop_plp.data.moments import ColumnSums
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.splines import NO_SPLINES, Splines
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.scaling import scales_of
from omop_plp.study.settings import Scaling

_MOST_DENSE_CELLS = 20_000_000
MOST_SVM_ROWS = 50_000


@dataclass(frozen=True)
class Sample:
    """Some rows and columns of the shared matrix. They are copied only while a learner needs them."""

    source: SparseRows
    rows: np.ndarray
    inputs: Inputs
    subject_ids: np.ndarray  # ascending
    min_leaf_persons: int
    # These four cover the real rows, and then any synthetic ones.
    labels: np.ndarray
    copies: np.ndarray  # how often each row was drawn
    weights: np.ndarray  # how much it counts, all its copies together
    time: np.ndarray | None = None
    synthetic: SparseRows | None = None  # already imputed
    scaling: Scaling = "standard"
    splines: Splines = NO_SPLINES

    def cells(self) -> SparseRows:
        """Return a column for each of the inputs, and then one for each spline term."""
        real = self.inputs.read(self.source, self.rows)
        return self.splines.expanded(real.above(self.synthetic) if self.synthetic else real)

    @property
    def width(self) -> int:
        return len(self.inputs.columns) + len(self.splines.column)

    def only_columns(self, kept: np.ndarray) -> Self:
        """Return the sample with these of its inputs, and their spline terms."""
        synthetic, splines = self.synthetic and self.synthetic.columns(kept), self.splines.only_columns(kept)
        return replace(self, inputs=self.inputs.only(kept), synthetic=synthetic, splines=splines)

    def only_rows(self, kept: np.ndarray) -> Self:
        """Return the sample with only these rows, which must be in ascending order."""
        real, made = np.split(kept, [np.searchsorted(kept, len(self.rows))])
        return replace(
            self,
            rows=self.rows[real],
            subject_ids=self.subject_ids[real],
            labels=self.labels[kept],
            copies=self.copies[kept],
            weights=self.weights[kept],
            time=None if self.time is None else self.time[kept],
            synthetic=self.synthetic and self.synthetic.rows(made - len(self.rows)),
        )

    def drawn_again(self, times: np.ndarray) -> Self:
        return replace(self, copies=self.copies * times, weights=self.weights * times)

    def with_synthetic(self, cells: SparseRows, labels: np.ndarray) -> Self:
        """Return the sample with synthetic rows. Each has the mean weight of the real rows of its class."""
        usual = np.bincount(self.labels, self.weights) / np.bincount(self.labels)
        return replace(
            self,
            synthetic=cells,
            labels=np.r_[self.labels, labels],
            copies=np.r_[self.copies, np.ones(cells.height, np.int64)],
            weights=np.r_[self.weights, usual[labels.astype(int)]],
        )

    @property
    def event_rate(self) -> float:
        return float(np.average(self.labels, weights=self.weights))

    @property
    def drawn(self) -> np.ndarray:
        """Return each row's place, once for each copy."""
        return np.repeat(np.arange(len(self.labels)), self.copies)

    @property
    def least_rows_in_a_leaf(self) -> int:
        return int(self.most_in_a_small_leaf(np.ones(len(self.rows)))) + 1

    def most_in_a_small_leaf(self, amounts: np.ndarray) -> float:
        """Return the largest sum of `amounts` over any `min_leaf_persons - 1` people."""
        by_person = np.add.reduceat(amounts[: len(self.rows)], np.flatnonzero(changes(self.subject_ids)))
        return float(np.sort(by_person)[::-1][: self.min_leaf_persons - 1].sum())


class KeptSample(Sample):
    """A sample that copies its cells once, for when many learners are fitted on it."""

    def cells(self) -> SparseRows:
        return self._cells

    @cached_property
    def _cells(self) -> SparseRows:
        return super().cells()


class Fold(NamedTuple):
    training: Sample
    held_out: Sample


class Summary(NamedTuple):
    """Statistics of each column. The first three are weighted, and have a row for each class."""

    sizes: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    is_flag: np.ndarray  # it has no third value
    stated_scales: np.ndarray | None  # unless the study's scaling is standard

    @classmethod
    def of(cls, sample: Sample, cells: SparseRows) -> "Summary":
        sizes = np.bincount(sample.labels, sample.weights, 2)[:, None]
        classes = [np.flatnonzero(sample.labels == label) for label in (False, True)]
        by_class = [ColumnSums.of(cells, rows, weights=sample.weights[rows], absent_is_zero=True) for rows in classes]
        sums = ColumnSums(*map(np.array, zip(*by_class, strict=True)))
        means, lowest, highest = sums.total / sizes, sums.lowest.min(axis=0), sums.highest.max(axis=0)
        at_extremes = sums.at_lowest * (sums.lowest == lowest) + sums.at_highest * (sums.highest == highest)
        is_flag = at_extremes.sum(axis=0) >= cells.height
        variances = np.maximum(sums.squares / sizes - means**2, 0)
        return cls(sizes, means, variances, lowest, highest, is_flag, scales_of(cells, sample.scaling))

    @property
    def centres(self) -> np.ndarray:
        return (self.sizes * self.means).sum(axis=0) / self.sizes.sum()

    @property
    def spreads(self) -> np.ndarray:
        """Return each column's standard deviation, or 1 for a column that never varies."""
        squares = (self.sizes * (self.variances + (self.means - self.centres) ** 2)).sum(axis=0)
        return np.where((self.highest > self.lowest) & (squares > 0), np.sqrt(squares / self.sizes.sum()), 1)

    @property
    def scales(self) -> np.ndarray:
        """Return the scales for distances. A flag is not standardised, since a rare one would outweigh the rest."""
        if self.stated_scales is not None:
            return self.stated_scales
        return np.where(self.is_flag & (self.highest > self.lowest), self.highest - self.lowest, self.spreads)

    @property
    def differences(self) -> np.ndarray:
        return (self.means[1] - self.means[0]) / self.spreads


def dense(cells: SparseRows, who: str) -> np.ndarray:
    if cells.height * cells.width > _MOST_DENSE_CELLS and not cells.is_dense:
        raise Unworkable(f"{who} would have to make this wide, sparse matrix dense. Add a selector")
    return cells.to_dense()
