"""A score of a few yes-or-no items, each with a small whole number of points."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import calibration_intercept, expit, logit
from omop_plp.models.learners.small import Path, SmallModel
from omop_plp.models.predictors import Linear, Points, Predictor
from omop_plp.models.preprocess.cut_points import items_of, people_in_the_smallest_band
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.rounding.coefficients import Ridge, coarse_coefficients
from omop_plp.models.solvers.subsets import Subset, SubsetSearch
from omop_plp.models.solvers.whole_points import whole_points
from omop_plp.models.training.tuning_task import Fitted, TuningTask
from omop_plp.study.settings import Spline

# Of the normal prior on an item's log odds ratio. It keeps a rare item with a few events from leading the score.
_PRECISION = 1.0


class PointsScore(SmallModel):
    known_as: ClassVar[str] = "points"
    wording: ClassVar[str] = "a points score"

    max_points: int = Field(5, ge=1, le=100, description="For one item, above or below 0.")

    def splines_from(self, stated: tuple[Spline, ...]) -> tuple[Spline, ...]:
        """Its cut-points take their place."""
        return ()

    def _path(self, sample: Sample, size: int, task: TuningTask) -> Path:
        by_column, medians = sample.cells().transposed(), sample.inputs.medians
        least_rows = replace(sample, min_leaf_persons=task.min_persons).least_rows_in_a_leaf
        candidates, column, cuts = items_of(by_column, medians, least_rows)
        groups = [np.intersect1d(own, column) for own in self._forced_in(sample, by_column)]
        required = [np.flatnonzero(column == one) for own in groups for one in own]
        search = SubsetSearch(candidates, sample.labels, sample.weights, _PRECISION, required)

        def predictor_of(subset: Subset) -> Predictor:
            design, columns = candidates.design(subset.terms), column[subset.chosen]
            coefficients, information = subset.fit.coefficients[1:], subset.fit.information
            if task.rules.rounding and sample is task.whole:
                coefficients, information = _coarse(coefficients, design, sample)
            if not coefficients.any():
                return Linear(logit(sample.event_rate), np.zeros(sample.width))
            is_kept = np.zeros(len(columns), bool)
            for own in filter(len, groups):
                is_kept[np.where(np.isin(columns, own), np.abs(coefficients), -1).argmax()] = True
            points, slope = whole_points(coefficients, information, _PRECISION, self.max_points, is_kept)
            intercept = calibration_intercept(sample.labels, design[:, 1:] @ (slope * points), sample.weights)
            order = np.lexsort((cuts[subset.chosen], columns))
            return Points(intercept, slope, medians, columns[order], cuts[subset.chosen][order], points[order])

        return Path(search.path(size - len(self.always) + len(required)), predictor_of)

    def _fitted(self, predictor: Predictor, sample: Sample) -> Fitted:
        if not isinstance(predictor, Points):
            return Fitted(predictor)
        score, used = predictor.narrowed()
        cells, cuts = (
            sample.inputs.only(used).read(sample.source, sample.rows),
            score.cuts - score.medians[score.column],
        )
        return Fitted(predictor, people_in_the_smallest_band(cells, sample.subject_ids, score.column, cuts))


def _coarse(coefficients: np.ndarray, design: np.ndarray, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients that pin no count, and the information at them.

    The points and their log-odds follow from these alone. Otherwise they could tell a rare item's few events.
    """
    real = SparseRows.from_dense(design[: len(sample.rows), 1:])
    coarse, _ = coarse_coefficients(coefficients, real, sample.labels[: real.height], Ridge())
    scores = design[:, 1:] @ coarse
    risks = expit(scores + calibration_intercept(sample.labels, scores, sample.weights))
    return coarse, design.T @ (design * (sample.weights * risks * (1 - risks))[:, None])
