"""Restricted cubic splines, which let the effect of a measured value bend in a linear score.

With knots t1 < ... < tk, each knot t before the last two gives one term, as in Harrell's rcspline.eval:

    [(x - t)+^3 - (x - tk-1)+^3 (tk - t) / (tk - tk-1) + (x - tk)+^3 (tk-1 - t) / (tk - tk-1)] / (tk - t1)^2
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp._utils.rounding import significant
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.base import Predictor, is_shaped
from omop_plp.models.predictors.hazards import Hazards
from omop_plp.models.predictors.linear import Linear


class Cube(NamedTuple):
    """A value adds `coefficient * max(value - knot, 0) ** 3` to the score."""

    knot: float
    coefficient: float

    def at(self, value: float) -> float:
        return self.coefficient * max(value - self.knot, 0) ** 3


class Splines(NamedTuple):
    """The nonlinear terms of some columns. Each is shifted to be 0 where its column is, so absent cells stay absent."""

    column: np.ndarray  # for each term; it ascends
    # For each term: its spline's first knot, its own, and the last two. Like the cells, they are less the median.
    knots: np.ndarray

    @classmethod
    def of(cls, knots_by_column: dict[int, np.ndarray]) -> "Splines":
        terms = [
            (column, knots[0], own, *knots[-2:])
            for column, knots in sorted(knots_by_column.items())
            for own in knots[:-2]
        ]
        table = np.array(terms, float).reshape(-1, 5)
        return cls(table[:, 0].astype(np.int64), table[:, 1:].copy())

    @classmethod
    def joined(cls, parts: Sequence["Splines"]) -> tuple["Splines", list[np.ndarray]]:
        """Return the distinct terms of all parts, and the place of each part's terms among them."""
        table, places = np.unique(np.vstack([np.c_[part] for part in parts]), axis=0, return_inverse=True)
        ends = np.cumsum([len(part.column) for part in parts])
        return cls(table[:, 0].astype(np.int64), table[:, 1:].copy()), np.split(places.ravel(), ends[:-1])

    @property
    def cube_weights(self) -> np.ndarray:
        """For each term, the weights of the cubes at its own knot and at the last two."""
        first, own, before_last, last = self.knots.T
        weights = np.c_[last - before_last, own - last, before_last - own]
        return weights / ((last - before_last) * (last - first) ** 2)[:, None]

    def expanded(self, cells: SparseRows) -> SparseRows:
        """Return the cells, followed by a column for each term."""
        if not len(self.column):
            return cells
        first_term = np.searchsorted(self.column, np.arange(cells.width + 1))
        cubes = self.knots[:, 1:].copy(), self.cube_weights
        starts, indices, values = _with_terms(cells.starts, cells.indices, cells.stored, first_term, *cubes)
        return SparseRows(starts, indices, values, cells.width + len(self.column))

    def only_columns(self, kept: np.ndarray) -> "Splines":
        """Return the terms of these columns, which ascend, with the columns numbered anew."""
        is_kept = np.isin(self.column, kept)
        return Splines(np.searchsorted(kept, self.column[is_kept]), self.knots[is_kept])

    def recentred(self, medians: np.ndarray, new_medians: np.ndarray) -> "Splines":
        """Return the same knots for cells about other medians. Their last digits keep no trace of the old ones."""
        return Splines(self.column, self.own_knots(medians) - new_medians[self.column, None])

    def own_knots(self, medians: np.ndarray) -> np.ndarray:
        """Return the knots on their covariates' own scale."""
        return significant(self.knots + medians[self.column, None], 11) + 0.0


NO_SPLINES = Splines.of({})


@dataclass(frozen=True)
class Curved(Predictor):
    """A linear or Cox model of the columns, followed by their spline terms."""

    kind: ClassVar[str] = "curved"

    members: tuple[Linear | Hazards]
    column: np.ndarray
    knots: np.ndarray

    @staticmethod
    def of(predictor: Predictor, splines: Splines) -> Predictor:
        """Return a predictor of the plain columns, given one that also reads these terms."""
        if not len(splines.column):
            return predictor
        assert isinstance(predictor, Linear | Hazards)
        return Curved((predictor,), *splines)

    @staticmethod
    def parts(predictor: Predictor) -> tuple[Predictor, Splines]:
        """Return what `of` makes this predictor from."""
        return (predictor.members[0], predictor.splines) if isinstance(predictor, Curved) else (predictor, NO_SPLINES)

    @property
    def splines(self) -> Splines:
        return Splines(self.column, self.knots)

    @property
    def measure(self) -> str:  # type: ignore[override]
        return self.members[0].measure

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        return self.members[0].log_odds(self.splines.expanded(cells))

    @property
    def importance(self) -> np.ndarray:
        """Each column's slope below its first knot."""
        return self.members[0].importance[: -len(self.column)]

    def weights(self, spreads: np.ndarray) -> np.ndarray:
        """A curve counts as the straight line that varies as much around the median."""
        slopes, bent = np.abs(self.importance), np.unique(self.column)
        splines, of_terms = self.splines.only_columns(bent), self.members[0].importance[len(slopes) :]
        points = np.outer(np.linspace(-1.5, 1.5, 7), np.where(spreads[bent] > 0, spreads[bent], 1))
        terms = splines.expanded(SparseRows.from_dense(points)).to_dense()[:, len(bent) :] * of_terms
        curves = points * self.importance[bent]
        np.add.at(curves.T, splines.column, terms.T)
        slopes[bent] = curves.std(axis=0) / points.std(axis=0)
        return Linear(0.0, slopes).weights(spreads)

    def cubes(self, medians: np.ndarray, factor: float = 1.0) -> dict[int, list[Cube]]:
        """Return each bent column's cubes on its covariate's own scale, with their coefficients times `factor`."""
        of_cubes = factor * self.members[0].importance[-len(self.column) :, None] * self.splines.cube_weights
        sums: dict[int, dict[float, float]] = defaultdict(lambda: defaultdict(float))
        for column, knots, own in zip(self.column, self.splines.own_knots(medians)[:, 1:], of_cubes, strict=True):
            for knot, coefficient in zip(knots.tolist(), own.tolist(), strict=True):
                sums[int(column)][knot] += coefficient
        return {column: [Cube(*pair) for pair in sorted(own.items()) if pair[1]] for column, own in sums.items()}

    def narrowed(self, kept: Sequence[int] = ()) -> tuple[Predictor, np.ndarray]:  # type: ignore[override]
        (member,), width = self.members, len(self.importance)
        used = member.narrowed()[1]
        terms = used[used >= width] - width
        columns = np.union1d(used[used < width], np.array([*self.column[terms], *kept], np.int64))
        coefficients = np.ascontiguousarray(member.coefficients[..., np.r_[columns, width + terms]])
        splines = Splines(self.column[terms], self.knots[terms]).only_columns(columns)
        return Curved.of(replace(member, coefficients=coefficients), splines), columns

    def is_sound(self, width: int) -> bool:
        terms = self.column.size
        if not (terms and is_shaped(self.column, terms, dtype=np.int64) and is_shaped(self.knots, terms, 4)):
            return False
        gaps = np.diff(self.knots)
        return bool(
            len(self.members) == 1
            and isinstance(self.members[0], Linear | Hazards)
            and self.members[0].is_sound(width + terms)
            and (np.diff(np.r_[0, self.column, width - 1]) >= 0).all()
            and (gaps[:, 0] >= 0).all()
            and (gaps[:, 1:] > 1e-50).all()
            and np.abs(self.knots).max() < 1e50
        )


@kernel
def _with_terms(
    starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    first_term: np.ndarray,
    knots: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size, width = len(indices), len(first_term) - 1
    for column in indices:
        size += first_term[column + 1] - first_term[column]
    new_starts, new_indices, new_values = np.zeros_like(starts), np.empty(size, np.int32), np.empty(size)
    for row in range(len(starts) - 1):
        moved = new_starts[row] - starts[row]
        filled = starts[row + 1] + moved
        for cell in range(starts[row], starts[row + 1]):
            new_indices[cell + moved], new_values[cell + moved] = indices[cell], values[cell]
            for term in range(first_term[indices[cell]], first_term[indices[cell] + 1]):
                total = 0.0
                for cube in range(3):
                    knot = knots[term, cube]
                    total += weights[term, cube] * (max(values[cell] - knot, 0.0) ** 3 - max(-knot, 0.0) ** 3)
                new_indices[filled], new_values[filled] = width + term, total
                filled += 1
        new_starts[row + 1] = filled
    return new_starts, new_indices, new_values
