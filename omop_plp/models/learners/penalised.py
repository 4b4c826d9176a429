"""Penalised logistic and Cox regression, tuned along the path."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from omop_plp._utils.errors import require_extra
from omop_plp.evaluation.calibration import log_loss, logit
from omop_plp.models.learners.base import Learner, Scores
from omop_plp.models.predictors import Linear
from omop_plp.models.preprocess.sample import Fold, Sample
from omop_plp.models.preprocess.scaling import scales_of
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.glmnet import glmnet_path
from omop_plp.models.solvers.losses import CoxLoss, LogisticLoss, Loss
from omop_plp.models.solvers.path import TOLERANCE, NotConverged, PathSolver, Solution
from omop_plp.models.training.shared_columns import SharedColumns
from omop_plp.models.training.tuning import best_of
from omop_plp.models.training.tuning_task import Candidate, Fitted, Trial, Tuned, TuningTask
from omop_plp.study.choices import Choice

# How far the penalty must fall with no gain in the tuning score or log-loss before the fast search stops.
_PATIENCE = 1.4
# With fewer events than this, a dip in the curve is mostly noise, and the path is cheap.
_FEW_EVENTS, _PATIENCE_WITH_FEW = 50, 5
# With this many, the log-loss has a single minimum, and the steps past it are the dearest of the path.
_MANY_EVENTS, _PATIENCE_WITH_MANY = 500, 1.2
# A penalty is skipped only if its neighbours are within this factor of each other.
_LONGEST_SKIP = 1.25
# A row's flags and its label must fit in the digits of one float.
_MOST_FLAGS_TO_MERGE = 50
# With fewer rows a path is too cheap for merged rows or a rough tolerance to matter.
_MANY_ROWS, _ROUGH_TOLERANCE = 20_000, 2e-6


class _PathLearner(Learner):
    is_linear: ClassVar[bool] = True

    n_lambdas: int = Field(100, ge=2, le=10_000)
    lambda_min_ratio: float | None = Field(None, gt=0, lt=1)

    def _tuned_along_path(self, task: TuningTask, shared: SharedColumns, l1_ratio: float, settings: Candidate) -> Tuned:
        is_rough = self._searches_roughly(task)
        tolerance = _ROUGH_TOLERANCE if is_rough else TOLERANCE
        make_solver = partial(self._solver, shared, l1_ratio, task.rules.flag_penalty, tolerance)
        whole = make_solver(task.whole)
        penalties = whole.penalties(self.n_lambdas, self.lambda_min_ratio)
        # A rough search skips some penalties, so its paths read each next one from `tried` as that grows.
        tried: list[float] = []
        followed = tried if is_rough else penalties.tolist()
        folds = [self._held_out_scores(fold, shared, make_solver, followed) for fold in task.folds]
        refit = _Refit(self._path(task.whole, whole, followed))
        labels, weights = task.scorer.labels, task.scorer.weights
        patience = _patience(min(labels.sum(), (~labels).sum()) / task.repeats, task.rules.metric)

        trials: list[Trial] = []
        best, least_loss, last_gain = 0, np.inf, 0
        for step, penalty in enumerate(_skipping_while_steep(penalties, trials, task) if is_rough else followed):
            tried.append(penalty)
            # The fit on all rows follows the best step so far, which keeps a spare core busy.
            _, *by_fold = task.cores.call(partial(refit.up_to, best), *(partial(next, fold, None) for fold in folds))
            if any(scores is None for scores in by_fold):
                break
            scores = np.concatenate(by_fold)
            trials.append(trial := task.trial(settings | {"lambda": penalty}, scores))
            if step == 0 or trial.tuning_score > trials[best].tuning_score:
                best, last_gain, best_scores = step, step, scores
            is_log_loss = task.rules.metric == "log_loss"
            loss = -trial.tuning_score if is_log_loss else log_loss(labels, scores + task.shift, weights)
            if loss < least_loss:
                last_gain, least_loss = step, loss
            if not task.exhaustive and tried[last_gain] > patience * penalty:
                break

        if not trials:
            raise NotConverged("the solver did not converge at the first penalty")
        solution = refit.up_to(best)
        if is_rough:
            whole.tolerance = TOLERANCE
            (solution,) = self._path(task.whole, whole, [tried[best]])
        predictor = Linear(float(solution.intercept), solution.all_coefficients(task.whole.width))
        return Tuned(trials[best], best_scores, trials, lambda: Fitted(predictor))

    def _searches_roughly(self, task: TuningTask) -> bool:
        """Return whether only the chosen penalty is solved to the full tolerance, since the rest only choose it."""
        return not task.exhaustive and len(task.scorer.labels) >= _MANY_ROWS * task.repeats

    def _matrix_and_loss(self, shared: SharedColumns, sample: Sample) -> tuple[ColumnMatrix, Loss]:
        if merged := _merged(sample):
            return merged
        matrix, order = shared.of(sample)
        return matrix, LogisticLoss(sample.labels[order], sample.weights[order])

    def _solver(
        self, shared: SharedColumns, l1_ratio: float, flag_penalty: str, tolerance: float, sample: Sample
    ) -> PathSolver:
        return PathSolver(
            *self._matrix_and_loss(shared, sample),
            l1_ratio,
            tolerance,
            root_flags=flag_penalty == "sqrt_sd",
            by_maximum=flag_penalty == "maximum",
            scales=None if sample.scaling == "standard" else scales_of(sample.cells(), sample.scaling),
        )

    def _path(self, sample: Sample, solver: PathSolver, penalties: list[float]) -> Iterator[Solution]:
        return solver.path(penalties)

    def _held_out_scores(
        self, fold: Fold, shared: SharedColumns, make_solver: Callable[[Sample], PathSolver], penalties: list[float]
    ) -> Iterator[np.ndarray]:
        held_out, order = shared.of(fold.held_out)
        # That happens where the fit is nearly perfect, far past any useful penalty. The path just ends there.
        with suppress(NotConverged):
            for solution in self._path(fold.training, make_solver(fold.training), penalties):
                scores = np.empty(held_out.height)
                scores[order] = held_out.predictor(solution.intercept, solution.columns, solution.coefficients)
                yield scores


class Lasso(_PathLearner):
    known_as: ClassVar[str] = "lasso"
    wording: ClassVar[str] = "logistic regression with a lasso penalty"
    solver: Literal["native", "glmnet"] = "native"
    l1_ratio: float = Field(1, gt=0, le=1)

    def check_usable(self) -> None:
        if self.solver == "glmnet":
            require_extra("glmnet", "glmnet", "'solver: glmnet'")
            importlib.import_module("glmnet")  # before any thread wants it

    def tune(self, task: TuningTask) -> Tuned:
        return self._tuned_along_path(task, SharedColumns(task), self.l1_ratio, {})

    def _searches_roughly(self, task: TuningTask) -> bool:
        return self.solver == "native" and super()._searches_roughly(task)

    def _path(self, sample: Sample, solver: PathSolver, penalties: list[float]) -> Iterator[Solution]:
        if self.solver == "glmnet":
            return glmnet_path(sample.cells(), solver.scale, sample.labels, sample.weights, solver.l1_ratio, penalties)
        return super()._path(sample, solver, penalties)


class Ridge(_PathLearner):
    known_as: ClassVar[str] = "ridge"
    wording: ClassVar[str] = "logistic regression with a ridge penalty"
    # A ranking is as good under a heavy penalty as under a light one, so tuning on it leaves the risks too flat.
    scores: ClassVar[Scores] = "penalised"

    n_lambdas: int = Field(40, ge=2, le=10_000)
    lambda_min_ratio: float | None = Field(1e-6, gt=0, lt=1)

    def tune(self, task: TuningTask) -> Tuned:
        return self._tuned_along_path(task, SharedColumns(task), 0.0, {})


class ElasticNet(_PathLearner):
    known_as: ClassVar[str] = "elastic_net"
    wording: ClassVar[str] = "logistic regression with an elastic net penalty"
    scores: ClassVar[Scores] = "penalised"

    l1_ratio: Choice[Annotated[float, Field(ge=0, le=1)]] = (0.1, 0.5, 0.9)
    n_lambdas: int = Field(50, ge=2, le=10_000)

    def tune(self, task: TuningTask) -> Tuned:
        shared = SharedColumns(task)
        return best_of(
            self._tuned_along_path(task, shared, ratio, {"l1_ratio": ratio}) for ratio in dict.fromkeys(self.l1_ratio)
        )


class Coxnet(ElasticNet):
    known_as: ClassVar[str] = "coxnet"
    wording: ClassVar[str] = "penalised Cox regression"
    scores: ClassVar[Scores] = "log_hazards"

    l1_ratio: Choice[Annotated[float, Field(ge=0, le=1)]] = (0.5, 1.0)

    def _matrix_and_loss(self, shared: SharedColumns, sample: Sample) -> tuple[ColumnMatrix, Loss]:
        assert sample.time is not None
        matrix, order = shared.of(sample)
        return matrix, CoxLoss(sample.time[order], sample.labels[order], sample.weights[order])

    def _path(self, sample: Sample, solver: PathSolver, penalties: list[float]) -> Iterator[Solution]:
        """Yield the solutions with an intercept that puts all folds' scores on one scale. Cox's loss has none."""
        level = logit(sample.event_rate)
        for solution in solver.path(penalties):
            yield solution._replace(intercept=level - solver.means[solution.columns] @ solution.coefficients)


def _skipping_while_steep(penalties: np.ndarray, trials: list[Trial], task: TuningTask) -> Iterator[float]:
    """Yield the penalties, but only every second one while the last trial gained so much that the best is far off."""
    place, stride = 0, 1
    while place < len(penalties):
        yield float(penalties[place])
        gain = (trials[-1].tuning_score - trials[-2].tuning_score) / stride if place else 0
        is_fine = place + 2 < len(penalties) and penalties[place] < _LONGEST_SKIP * penalties[place + 2]
        stride = 2 if is_fine and gain > task.near_tie else 1
        place += stride


def _patience(events: float, metric: str) -> float:
    if events < _FEW_EVENTS:
        return _PATIENCE_WITH_FEW
    return _PATIENCE_WITH_MANY if events >= _MANY_EVENTS and metric == "log_loss" else _PATIENCE


def _merged(sample: Sample) -> tuple[ColumnMatrix, Loss] | None:
    """Return many rows of a few flags with the equal ones made one, which has the sum of their weights."""
    if sample.width > _MOST_FLAGS_TO_MERGE or len(sample.labels) < _MANY_ROWS or len((cells := sample.cells()).values):
        return None
    patterns = np.bincount(cells.row_of_cell, 2.0 ** (cells.indices + 1), cells.height) + sample.labels
    _, first, pattern = np.unique(patterns, return_index=True, return_inverse=True)
    # The path is shorter for a matrix with more columns than rows, so merging must not make it one.
    if len(first) < cells.width:
        return None
    return ColumnMatrix.of(cells.rows(first)), LogisticLoss(sample.labels[first], np.bincount(pattern, sample.weights))


class _Refit:
    """The path on all training rows, which is solved only as far as it is needed."""

    def __init__(self, path: Iterator[Solution]) -> None:
        self._path, self._solutions = path, list[Solution]()

    def up_to(self, step: int) -> Solution:
        """Return the solution at this step, or the last one if the path ends sooner."""
        self._solutions.extend(islice(self._path, step + 1 - len(self._solutions)))
        return self._solutions[-1]
