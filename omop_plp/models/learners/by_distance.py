"""Nearest neighbours, and scikit-learn's SVM with a Gaussian kernel."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import Unworkable
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.grid import GridLearner
from omop_plp.models.predictors import KernelMachine, Neighbours, Predictor
from omop_plp.models.preprocess.sample import MOST_SVM_ROWS, Sample, Summary, dense
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.study.choices import Choice


class NearestNeighbours(GridLearner):
    known_as: ClassVar[str] = "knn"
    wording: ClassVar[str] = "nearest neighbours"
    scores: ClassVar[Scores] = "rough"

    n_neighbors: Choice[PositiveInt] = (5, 15, 45)

    def fit(self, prepared: Sample, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        summary, points = _scaled(prepared, self.name)
        pulls, drawn = np.where(prepared.labels, 1, -1) * prepared.weights / prepared.copies, prepared.drawn
        parts = summary.scales, points[drawn], pulls[drawn], summary.differences
        return [Neighbours(*parts, min(one["n_neighbors"], len(drawn))) for one in candidates]


class SupportVectors(GridLearner):
    known_as: ClassVar[str] = "svm"
    wording: ClassVar[str] = "support vector machines"
    scores: ClassVar[Scores] = "unscaled"
    libraries: ClassVar[tuple[str, ...]] = ("sklearn.svm",)

    C: Choice[PositiveFloat] = (0.25, 1.0, 4.0)
    # Times 1 over the number of columns.
    gamma: Choice[PositiveFloat] = (1.0,)

    def fit(self, prepared: Sample, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        from sklearn import config_context
        from sklearn.svm import SVC

        if len(prepared.labels) > MOST_SVM_ROWS:
            raise Unworkable(f"svm takes at most {MOST_SVM_ROWS:,} training rows. Undersample them")
        summary, points = _scaled(prepared, self.name)

        def one(candidate: Candidate) -> Predictor:
            gamma = candidate["gamma"] / prepared.width
            with config_context(skip_parameter_validation=True, assume_finite=True):
                svm = SVC(C=candidate["C"], gamma=gamma, random_state=0).fit(points, prepared.labels, prepared.weights)
            parts = summary.scales, svm.support_vectors_, svm.dual_coef_[0], summary.differences
            return KernelMachine(*parts, float(svm.intercept_[0]), gamma)

        return cores.map(one, candidates)


def _scaled(sample: Sample, who: str) -> tuple[Summary, np.ndarray]:
    summary = Summary.of(sample, cells := sample.cells())
    return summary, dense(cells, who) / summary.scales
