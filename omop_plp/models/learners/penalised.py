"""Penalised logistic and Cox regression, tuned along the path."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from omop_plp._utils.errors import require_extra
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import log_loss, logit
from omop_plp.models.learners.base import Learner, Scores
from omop_plp.models.predictors import Linear
from omop_plp.models.preprocess.sample import Fold, Sample
from omop_plp.models.preprocess.scaling import scales_of
from omop_plp.models.solvers.glmnet import glmnet_path
from omop_plp.models.solvers.losses import CoxLoss, LogisticLoss, Loss
from omop_plp.models.solvers.path import TOLERANCE, ColumnMatrix, NotConverged, PathSolver, Solution
from omop_plp.models.training.tuning import best_of
from omop_plp.models.training.tuning_task import Fitted, Scorer, Trial, Tuned, TuningTask
from omop_plp.study.choices import Choice

# How far the penalty must fall with no gain in the tuning score or log-loss before the fast search stops.
_PATIENCE = 1.4
# With fewer events than this, a dip in the curve is mostly noise, and the path is cheap.
_FEW_EVENTS, _PATIENCE_WITH_FEW = 50, 5
# With this many, the log-loss has a single minimum, and the steps past it are the dearest of the path.
_MANY_EVENTS, _PATIENCE_WITH_MANY = 500, 1.2
# A row's flags and its label must fit in the digits of one float.
_MOST_FLAGS_TO_MERGE = 50
# With fewer rows a path is too cheap for merged rows or a rough tolerance to matter.
_MANY_ROWS, _ROUGH_TOLERANCE = 20_000, 2e-6


class _PathLearner(Learner):
    is_linear: ClassVar[bool] = True

    n_lambdas: int = Field(100, ge=2, le=10_000)
    lambda_min_ratio: float | None = Field(None, gt=0, lt=1)

    def _tuned_along_path(self, task: TuningTask, l1_ratio: float, settings: dict[str, float]) -> Tuned:
        is_rough = self._searches_roughly(task)
        tolerance, flag_penalty = _ROUGH_TOLERANCE if is_rough else TOLERANCE, task.rules.flag_penalty
        make_solver = partial(self._solver, l1_ratio=l1_ratio, flag_penalty=flag_penalty, tolerance=tolerance)
        whole = make_solver(task.whole)
        penalties = whole.penalties(self.n_lambdas, self.lambda_min_ratio)
        folds = [self._held_out_scores(fold, make_solver, penalties) for fold in task.folds]
        whole_path, reached = self._path(task.whole, whole, penalties), list[Solution]()
        labels, weights = task.scorer.labels, task.scorer.weights
        patience = _patience(min(labels.sum(), (~labels).sum()) / task.repeats, task.rules.metric)

        trials: list[Trial] = []
        aurocs: list[float] = []
        unranked: list[np.ndarray] = []
        best, best_tuning_score, least_loss, last_gain = 0, -np.inf, np.inf, 0
        for step, penalty in enumerate(penalties.tolist()):
            # The refit follows the best step so far, and the last step gets its AUROC, which keeps a spare core busy.
            beside = _extend(reached, whole_path, best + 1), _rank(unranked, aurocs, task.scorer)
            *by_fold, _, _ = task.cores.map(_next, list[Iterator[Any]]([*folds, *beside]))
            if any(scores is None for scores in by_fold):
                break
            scores = np.concatenate(by_fold)
            unranked.append(scores)
            trials.append(Trial(settings | {"lambda": penalty}, tuning_score := task.tuning_score(scores)))
            loss = -tuning_score if task.rules.metric == "log_loss" else log_loss(labels, scores + task.shift, weights)
            if tuning_score > best_tuning_score or loss < least_loss:
                last_gain, least_loss = step, min(loss, least_loss)
            if tuning_score > best_tuning_score:
                best, best_tuning_score, best_scores = step, tuning_score, scores
            if not task.exhaustive and penalties[last_gain] > patience * penalty:
                break

        if not trials:
            raise NotConverged("the solver did not converge at the first penalty")
        task.cores.map(_next, [_extend(reached, whole_path, best + 1), _rank(unranked, aurocs, task.scorer)])
        trials = [trial._replace(auroc=auroc) for trial, auroc in zip(trials, aurocs, strict=True)]
        if is_rough:
            whole.tolerance = TOLERANCE
            reached.extend(self._path(task.whole, whole, penalties[best : best + 1]))
        predictor = Linear(float(reached[-1].intercept), reached[-1].all_coefficients(task.whole.width))
        return Tuned(trials[best], best_scores, trials, lambda: Fitted(predictor))

    def _searches_roughly(self, task: TuningTask) -> bool:
        """Return whether only the chosen penalty is solved to the full tolerance, since the rest only choose it."""
        return not task.exhaustive and len(task.scorer.labels) >= _MANY_ROWS * task.repeats

    def _rows_and_loss(self, sample: Sample) -> tuple[SparseRows, Loss]:
        """Return what the solver fits. Equal rows of a few flags become one, with the sum of their weights."""
        cells = sample.cells()
        if len(cells.values) or cells.width > _MOST_FLAGS_TO_MERGE or cells.height < _MANY_ROWS:
            return cells, LogisticLoss(sample.labels, sample.weights)
        patterns = np.bincount(cells.row_of_cell, 2.0 ** (cells.indices + 1), cells.height) + sample.labels
        _, first, pattern = np.unique(patterns, return_index=True, return_inverse=True)
        # The path is shorter for a matrix with more columns than rows, so merging must not make it one.
        if len(first) < cells.width:
            return cells, LogisticLoss(sample.labels, sample.weights)
        merged = cells.take(first, np.arange(cells.width))
        return merged, LogisticLoss(sample.labels[first], np.bincount(pattern, sample.weights))

    def _solver(self, sample: Sample, l1_ratio: float, flag_penalty: str, tolerance: float = TOLERANCE) -> PathSolver:
        cells, loss = self._rows_and_loss(sample)
        return PathSolver(
            ColumnMatrix(cells.transposed()),
            loss,
            l1_ratio,
            tolerance,
            root_flags=flag_penalty == "sqrt_sd",
            by_maximum=flag_penalty == "maximum",
            scales=scales_of(cells, sample.scaling),
        )

    def _path(self, sample: Sample, solver: PathSolver, penalties: np.ndarray) -> Iterator[Solution]:
        return solver.path(penalties)

    def _held_out_scores(
        self, fold: Fold, make_solver: Callable[[Sample], PathSolver], penalties: np.ndarray
    ) -> Iterator[np.ndarray]:
        held_out = ColumnMatrix(fold.held_out.cells().transposed())
        # That happens where the fit is nearly perfect, far past any useful penalty. The path just ends there.
        with suppress(NotConverged):
            for solution in self._path(fold.training, make_solver(fold.training), penalties):
                yield held_out.predictor(solution.intercept, solution.columns, solution.coefficients)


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
        return self._tuned_along_path(task, self.l1_ratio, {})

    def _searches_roughly(self, task: TuningTask) -> bool:
        return self.solver == "native" and super()._searches_roughly(task)

    def _path(self, sample: Sample, solver: PathSolver, penalties: np.ndarray) -> Iterator[Solution]:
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
        return self._tuned_along_path(task, 0.0, {})


class ElasticNet(_PathLearner):
    known_as: ClassVar[str] = "elastic_net"
    wording: ClassVar[str] = "logistic regression with an elastic net penalty"
    scores: ClassVar[Scores] = "penalised"

    l1_ratio: Choice[Annotated[float, Field(ge=0, le=1)]] = (0.1, 0.5, 0.9)
    n_lambdas: int = Field(50, ge=2, le=10_000)

    def tune(self, task: TuningTask) -> Tuned:
        return best_of(
            self._tuned_along_path(task, ratio, {"l1_ratio": ratio}) for ratio in dict.fromkeys(self.l1_ratio)
        )


class Coxnet(ElasticNet):
    known_as: ClassVar[str] = "coxnet"
    wording: ClassVar[str] = "penalised Cox regression"
    scores: ClassVar[Scores] = "log_hazards"

    l1_ratio: Choice[Annotated[float, Field(ge=0, le=1)]] = (0.5, 1.0)

    def _rows_and_loss(self, sample: Sample) -> tuple[SparseRows, Loss]:
        assert sample.time is not None
        return sample.cells(), CoxLoss(sample.time, sample.labels, sample.weights)

    def _path(self, sample: Sample, solver: PathSolver, penalties: np.ndarray) -> Iterator[Solution]:
        """Yield the solutions with an intercept that puts all folds' scores on one scale. Cox's loss has none."""
        level = logit(sample.event_rate)
        for solution in solver.path(penalties):
            yield solution._replace(intercept=level - solver.means[solution.columns] @ solution.coefficients)


def _patience(events: float, metric: str) -> float:
    if events < _FEW_EVENTS:
        return _PATIENCE_WITH_FEW
    return _PATIENCE_WITH_MANY if events >= _MANY_EVENTS and metric == "log_loss" else _PATIENCE


def _next(path: Iterator[Any]) -> Any:
    return next(path, None)


def _extend(reached: list[Solution], path: Iterator[Solution], length: int) -> Iterator[None]:
    reached.extend(solution for _, solution in zip(range(length - len(reached)), path, strict=False))
    yield


def _rank(unranked: list[np.ndarray], aurocs: list[float], scorer: Scorer) -> Iterator[None]:
    aurocs.extend(map(scorer.auroc, unranked))
    unranked.clear()
    yield
