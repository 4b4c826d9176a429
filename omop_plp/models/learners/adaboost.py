"""AdaBoost on stumps, as scikit-learn's AdaBoostClassifier fits it (SAMME). Columns are sorted once for all rounds."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from omop_plp._utils.cores import Cores
from omop_plp._utils.jit import kernel
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.grid import GridLearner
from omop_plp.models.predictors import Linear, Predictor, Trees
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.study.choices import Choice


class Stump(NamedTuple):
    column: int
    threshold: float
    # Each side's vote: 1 for an event, and otherwise -1.
    left: int
    right: int
    weight: float


class SortedColumns:
    """Each column's cells as two runs, the negative and the positive ones, each from its extreme towards 0.

    One side of any split is then the start of a run, and the rows that lack the column are never visited.
    """

    def __init__(self, sample: Sample) -> None:
        counted = np.flatnonzero(sample.weights > 0)
        matrix = sample.cells().rows(counted).transposed().to_scipy(np.float32)
        matrix.eliminate_zeros()
        self.width, self._rows, self._values = sample.width, matrix.indices, matrix.data
        self._signs, self._weights = np.where(sample.labels, 1.0, -1.0)[counted], sample.weights[counted]
        self._least_rows, self._starts = sample.least_rows_in_a_leaf, np.repeat(matrix.indptr, 2)[:-1].astype(np.int64)
        for column in np.unique(np.searchsorted(matrix.indptr, np.flatnonzero(matrix.data != 1), "right") - 1):
            own = slice(*matrix.indptr[column : column + 2])
            order = np.lexsort((-np.abs(self._values[own]), self._values[own] > 0))
            self._rows[own], self._values[own] = self._rows[own][order], self._values[own][order]
            self._starts[2 * column + 1] += np.count_nonzero(self._values[own] < 0)

    def stumps(self, learning_rate: float) -> Iterator[Stump]:
        """Yield one stump for each round, until one is perfect or none is better than chance."""
        weights = self._weights
        while True:
            weights = np.maximum(weights / weights.sum(), np.finfo(float).eps)
            signed = weights * self._signs
            run, end = _best_split(self._starts, self._rows, self._values, signed, self._least_rows)
            outer = self._rows[self._starts[run] : end]
            outer_sum = signed[outer].sum()
            outer_vote, inner_vote = (1 if part > 0 else -1 for part in (outer_sum, signed.sum() - outer_sum))
            is_wrong = self._signs != inner_vote
            is_wrong[outer] = self._signs[outer] != outer_vote
            if not len(outer) or (error := (weights * is_wrong).sum() / weights.sum()) >= 0.5:
                return
            weight = learning_rate * np.log((1 - error) / error) if error else 1.0
            left, right = (inner_vote, outer_vote) if run % 2 else (outer_vote, inner_vote)
            yield Stump(run // 2, self._threshold(run, end), left, right, float(weight))
            if not error:
                return
            weights = weights * (1 + np.expm1(weight) * is_wrong)

    def _threshold(self, run: int, end: int) -> float:
        """Return the value midway between the last cell of the run's outer side and the next value of its column."""
        first, last = self._starts[[run // 2 * 2, run // 2 * 2 + 2]]
        if end < self._starts[run + 1]:
            beyond = self._values[end]
        else:
            beyond = 0 if last - first < len(self._signs) else self._values[self._starts[(run ^ 1) + 1] - 1]
        return (float(self._values[end - 1]) + float(beyond)) / 2


class AdaBoost(GridLearner):
    known_as: ClassVar[str] = "adaboost"
    wording: ClassVar[str] = "boosted stumps (AdaBoost)"
    scores: ClassVar[Scores] = "unscaled"

    n_estimators: Choice[PositiveInt] = (10, 50, 200)
    learning_rate: Choice[Annotated[float, Field(gt=0, le=10)]] = (1.0, 0.5, 0.1)

    def prepare(self, sample: Sample) -> SortedColumns:
        return SortedColumns(sample)

    def shared_fit(self, candidate: Candidate) -> Hashable:
        return candidate["learning_rate"]

    def fit(self, prepared: SortedColumns, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        count = max(one["n_estimators"] for one in candidates)
        stumps = list(islice(prepared.stumps(candidates[0]["learning_rate"]), count))
        return [vote_of(stumps[: one["n_estimators"]], prepared.width) for one in candidates]


def vote_of(stumps: Sequence[Stump], width: int) -> Predictor:
    """Return scikit-learn's decision function, which is twice the weighted mean of the votes.

    Stumps whose sides vote alike go into the intercept, so the model does not ask for their covariates.
    """
    unit = 2 / (sum(one.weight for one in stumps) or 1)
    intercept = float(unit * sum(one.weight * one.left for one in stumps if one.left == one.right))
    trees = [
        {
            "column": np.array([one.column, -1, -1]),
            "threshold": np.array([one.threshold, 0, 0]),
            "left": np.array([1, -1, -1]),
            "right": np.array([2, -1, -1]),
            "absent_left": np.full(3, one.threshold >= 0),
            "value": unit * one.weight * np.array([0, one.left, one.right]),
            "gain": np.array([one.weight, 0, 0]),
        }
        for one in stumps
        if one.left != one.right
    ]
    return Trees.joined(intercept, width, trees) if trees else Linear(intercept, np.zeros(width))


@kernel
def _best_split(
    starts: np.ndarray, rows: np.ndarray, values: np.ndarray, signed: np.ndarray, least_rows: int
) -> tuple[int, int]:
    """Return the run, and the end of its outer side, that leave the least Gini impurity. With no split, both are 0."""
    total, total_weight = signed.sum(), np.abs(signed).sum()
    best, best_run, best_end = -1.0, 0, 0
    for run in range(len(starts) - 1):
        first, last = starts[run], starts[run + 1]
        outer = weight = 0.0
        for cell in range(np.uint64(first), np.uint64(last)):
            own, end = signed[np.uint32(rows[cell])], np.int64(cell) + 1
            outer += own
            weight += abs(own)
            if end < last and values[np.uint64(end)] == values[cell]:
                continue
            if least_rows <= end - first <= len(signed) - least_rows:
                rest = max(total_weight - weight, 1e-300)
                purity = outer * outer / weight + min((total - outer) ** 2 / rest, rest)
                if purity > best:
                    best, best_run, best_end = purity, run, int(end)
    return best_run, best_end
