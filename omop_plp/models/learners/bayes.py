"""Naive Bayes: Gaussian for measured values and Bernoulli for flags, which scikit-learn cannot mix or keep sparse."""

from typing import ClassVar

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp.evaluation.calibration import logit
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.grid import GridLearner
from omop_plp.models.predictors import Predictor, SecondOrder
from omop_plp.models.preprocess.sample import Sample, Summary
from omop_plp.models.training.support import people_in_the_smallest_cell
from omop_plp.models.training.tuning_task import Candidate, TuningTask

# Of a column's whole variance, as in scikit-learn.
_SMOOTHING = 1e-9


class NaiveBayes(GridLearner):
    known_as: ClassVar[str] = "naive_bayes"
    wording: ClassVar[str] = "naive Bayes"
    scores: ClassVar[Scores] = "rough"

    def fit(self, prepared: Sample, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        summary = Summary.of(prepared, prepared.cells())
        # Each class's log-density, as terms in 1, x and x squared.
        terms = np.where(summary.is_flag, _bernoulli(summary), _gaussian(summary)) * (summary.highest > summary.lowest)
        constant, slope, curve = terms[:, 1] - terms[:, 0]
        return [SecondOrder(logit(prepared.event_rate) + float(constant.sum()), slope, curve, summary.differences)]

    def smallest_part(self, predictor: Predictor, task: TuningTask, chosen: Candidate) -> int:
        """Return the people in the smallest cell of a column and a class, since the terms can be solved for those
        counts."""
        return people_in_the_smallest_cell(task.whole)


def _gaussian(summary: Summary) -> np.ndarray:
    means, variances = summary.means, summary.variances + _SMOOTHING * summary.spreads**2
    return np.array([-(np.log(variances) + means**2 / variances) / 2, means / variances, -0.5 / variances])


def _bernoulli(summary: Summary) -> np.ndarray:
    """Return each class's log-density as terms in 1, x and x squared, with Laplace's smoothing."""
    gap = np.where(summary.highest > summary.lowest, summary.highest - summary.lowest, 1)
    share = ((summary.means - summary.lowest) / gap * summary.sizes + 1) / (summary.sizes + 2)
    slope = np.log(share / (1 - share)) / gap
    return np.array([np.log(1 - share) - slope * summary.lowest, slope, np.zeros_like(slope)])
