"""Logistic regression, with scikit-learn's `C`."""

from typing import ClassVar

from pydantic import PositiveFloat

from omop_plp._utils.cores import Cores
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.grid import GridLearner
from omop_plp.models.predictors import Linear, Predictor
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.preprocess.scaling import scales_of
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.losses import LogisticLoss
from omop_plp.models.solvers.path import PathSolver
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.study.choices import Choice


class LogisticRegression(GridLearner):
    known_as: ClassVar[str] = "logistic_regression"
    wording: ClassVar[str] = "logistic regression"
    is_linear: ClassVar[bool] = True
    # Without a penalty to speak of, it is too sure of itself unless rows far outnumber columns.
    scores: ClassVar[Scores] = "rough"

    # The default only ensures that separable classes have a solution.
    C: Choice[PositiveFloat] = (100.0,)

    def fit(self, prepared: Sample, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        scales = scales_of(cells := prepared.cells(), prepared.scaling)
        matrix = ColumnMatrix.of(cells)
        tolerance = 1e-12 if matrix.is_dense else 1e-8
        solver = PathSolver(matrix, LogisticLoss(prepared.labels, prepared.weights), 0, tolerance, scales=scales)
        strengths = sorted(one["C"] for one in candidates)
        solved = {strength: solver.solve(1 / (strength * prepared.weights.sum())) for strength in strengths}
        return [
            Linear(float(solution.intercept), solution.all_coefficients(prepared.width))
            for solution in (solved[one["C"]] for one in candidates)
        ]
