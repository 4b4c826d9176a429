"""Stacking: a logistic regression on other models' held-out scores, with no weight below zero."""

from functools import partial

import numpy as np

from omop_plp.evaluation.calibration import logit
from omop_plp.evaluation.logistic import summed_log_loss
from omop_plp.models.predictors import Stack
from omop_plp.models.preprocess.sample import Summary
from omop_plp.models.training.tuning_task import Fitted, Tuned, TuningTask

# The penalty on standardised scores, in rows' worth. It spreads the weight over members that are much alike.
_PRIOR_ROWS = 10
# A member with less of the weight than this is not worth refitting.
_NEGLIGIBLE = 0.03


def stacked(members: list[Tuned], task: TuningTask) -> Tuned:
    scores, labels = np.array([member.held_out_scores for member in members]), task.scorer.labels
    weights = np.ones(len(labels)) if task.scorer.weights is None else task.scorer.weights
    sizes = [len(fold.held_out.rows) for fold in task.folds]
    fold = np.repeat(np.arange(len(sizes)), sizes)
    repeat, held_out = fold // (len(sizes) // task.repeats), np.empty(len(labels))
    for number in range(len(sizes)):
        own = fold == number
        others = ~own & (repeat == repeat[own][0])
        intercept, shares = _blend(scores[:, others], labels[others], weights[others])
        held_out[own] = intercept + shares @ scores[:, own]
    refit = partial(_refit, members, *_blend(scores, labels, weights / task.repeats), task)
    return Tuned(trial := task.trial({}, held_out), held_out, [trial], refit)


def _blend(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    from scipy.optimize import minimize

    centres, spreads, total = scores.mean(axis=1), np.maximum(scores.std(axis=1), 1e-9), weights.sum()
    standard, penalty = (scores - centres[:, None]) / spreads[:, None], _PRIOR_ROWS / total
    row_shares = weights / total

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        blended, shares = summed_log_loss(labels, point[0] + point[1:] @ standard, row_shares), point[1:]
        errors, value = blended.gradient, blended.value + penalty * shares @ shares / 2
        return value, np.r_[errors.sum(), standard @ errors + penalty * shares]

    def solve(is_allowed: np.ndarray) -> np.ndarray:
        start = np.r_[logit(np.average(labels, weights=weights)), is_allowed / len(scores)]
        # A floor keeps the members' ranking where none of them is any good.
        bounds = [(None, None), *((1e-3 / len(scores), None) if allowed else (0, 0) for allowed in is_allowed)]
        return minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", options={"gtol": 1e-6}).x

    first = solve(np.ones(len(scores), bool))[1:]
    point = solve(first >= min(_NEGLIGIBLE * first.sum(), first.max()))
    shares = point[1:] / spreads
    return float(point[0] - shares @ centres), shares


def _refit(members: list[Tuned], intercept: float, weights: np.ndarray, task: TuningTask) -> Fitted:
    used, width = np.flatnonzero(weights), task.whole.width
    fits = task.cores.map(lambda number: members[number].refit(), used.tolist())
    spreads = Summary.of(task.whole, task.whole.cells()).spreads
    predictors, reads, shares = [], np.zeros((len(used), width), bool), np.zeros(width)
    for number, fit, own in zip(used, fits, reads, strict=True):
        predictor, columns = fit.predictor.narrowed()
        predictors.append(predictor)
        own[columns] = True
        shares += weights[number] * members[number].held_out_scores.std() * fit.predictor.weights(spreads)
    stack = Stack(intercept, tuple(predictors), weights[used], reads, shares / max(shares.sum(), 1e-300))
    return Fitted(stack, min((fit.smallest_part for fit in fits if fit.smallest_part), default=None))
