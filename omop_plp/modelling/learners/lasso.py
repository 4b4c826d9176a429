"""Penalised logistic regression, tuned along its path."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from omop_plp.errors import require_extra
from omop_plp.evaluation.calibration import log_loss
from omop_plp.modelling.learners.base import Candidate, Fold, Learner, Problem, Sample, Tuned
from omop_plp.modelling.predictors import Linear
from omop_plp.modelling.solver.glmnet import glmnet_path
from omop_plp.modelling.solver.losses import LogisticLoss
from omop_plp.modelling.solver.path import Columns, PathSolver, Solution

# How far the penalty must fall with no gain in AUROC or log-loss before the fast search stops.
_PATIENCE = 1.4
# With fewer events than this, a dip in the curve is mostly noise, and the path is cheap.
_FEW_EVENTS, _PATIENCE_WITH_FEW = 50, 5


class Lasso(Learner):
    is_linear: ClassVar[bool] = True

    solver: Literal["native", "glmnet"] = "native"
    l1_ratio: float = Field(1, gt=0, le=1)
    n_lambdas: int = Field(100, ge=2, le=10_000)
    lambda_min_ratio: float | None = Field(None, gt=0, lt=1)

    def check_installed(self) -> None:
        if self.solver == "glmnet":
            require_extra("glmnet", "glmnet", "'solver: glmnet'")

    def tune(self, problem: Problem) -> Tuned:
        whole = self._solver(problem.whole)
        penalties = whole.penalties(self.n_lambdas, self.lambda_min_ratio)
        folds = [self._held_out_scores(fold, penalties) for fold in problem.folds]
        whole_path, reached = self._path(problem.whole, penalties, whole), list[Solution]()
        labels = problem.held_out_labels
        patience = _PATIENCE_WITH_FEW if min(labels.sum(), (~labels).sum()) < _FEW_EVENTS else _PATIENCE

        trials: list[tuple[Candidate, float | None]] = []
        best, best_auroc, least_loss, last_gain = 0, -np.inf, np.inf, 0
        for step, penalty in enumerate(penalties.tolist()):
            # The refit follows the best step so far, which keeps a spare core busy and is never wasted.
            walkers = list[Iterator[Any]]([*folds, _extend(reached, whole_path, best + 1)])
            *by_fold, _ = problem.cores.map(_next, walkers)
            if any(scores is None for scores in by_fold):
                break
            scores = np.concatenate(by_fold)
            auroc, loss = problem.pooled_auroc(scores), log_loss(labels, scores + problem.shift)
            trials.append(({"lambda": penalty}, auroc))
            if auroc > best_auroc or loss < least_loss:
                last_gain, least_loss = step, min(loss, least_loss)
            if auroc > best_auroc:
                best, best_auroc, best_scores = step, auroc, scores
            if not problem.exhaustive and penalties[last_gain] > patience * penalty:
                break

        next(_extend(reached, whole_path, best + 1))
        coefficients = np.zeros(len(problem.whole.inputs.columns))
        coefficients[reached[-1].columns] = reached[-1].coefficients
        return Tuned(Linear(float(reached[-1].intercept), coefficients), trials[best][0], best_scores, trials)

    def _solver(self, sample: Sample) -> PathSolver:
        matrix = Columns(sample.cells().transposed())
        return PathSolver(matrix, LogisticLoss(sample.labels, sample.weights), self.l1_ratio)

    def _path(self, sample: Sample, penalties: np.ndarray, solver: PathSolver | None = None) -> Iterator[Solution]:
        if self.solver == "glmnet":
            return glmnet_path(sample.cells().transposed(), sample.labels, sample.weights, self.l1_ratio, penalties)
        return (solver or self._solver(sample)).path(penalties)

    def _held_out_scores(self, fold: Fold, penalties: np.ndarray) -> Iterator[np.ndarray]:
        held_out = Columns(fold.held_out.cells().transposed())
        for solution in self._path(fold.training, penalties):
            yield held_out.predictor(solution.intercept, solution.columns, solution.coefficients)


def _next(walker: Iterator[Any]) -> Any:
    return next(walker, None)


def _extend(reached: list[Solution], path: Iterator[Solution], length: int) -> Iterator[None]:
    reached.extend(solution for _, solution in zip(range(length - len(reached)), path, strict=False))
    yield
