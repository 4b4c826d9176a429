"""Whether predicted risks are as high as the observed ones."""

import numpy as np

from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.logistic import summed_log_loss

_NEWTON_STEPS = 100


def expit(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700)))


def logit(risk: float) -> float:
    return float(np.log(risk / (1 - risk)))


def log_loss(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> float:
    counts = np.ones(len(scores)) if weights is None else weights
    return float(summed_log_loss(labels, scores, counts).value / counts.sum())


def calibration_intercept(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Return the shift of the log-odds that makes the mean risk equal the event rate."""
    return shift_to(float(np.average(labels, weights=weights)), scores, weights)


def shift_to(rate: float, scores: np.ndarray, weights: np.ndarray | None = None) -> float:
    # Newton's method, kept within a bracket: it would leap wherever every risk is near 0 or 1.
    low, high = logit(rate) - scores.max(), logit(rate) - scores.min()
    shift = float(np.clip(logit(rate) - np.log(np.exp(np.minimum(scores, 50)).mean() + 1e-300), low, high))
    for _ in range(_NEWTON_STEPS):
        risk = expit(scores + shift)
        excess = np.average(risk, weights=weights) - rate
        step = -excess / max(np.average(risk * (1 - risk), weights=weights), 1e-300)
        if abs(step) < 1e-6 or high - low < 1e-9:
            return float(np.clip(shift + step, low, high))
        low, high = (low, shift) if excess > 0 else (shift, high)
        shift = shift + step if low < shift + step < high else (low + high) / 2
    raise NotEstimable("the calibration fit did not converge")


def calibration_line(labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """Return the intercept and slope of a logistic regression of the labels on the scores, by Newton's method."""
    if weights is not None:
        labels, scores, weights = labels[weights > 0], scores[weights > 0], weights[weights > 0]
    if np.ptp(scores) < 1e-9:
        raise NotEstimable("everyone has the same risk")
    events, others = scores[labels], scores[~labels]
    if events.min() >= others.max() or events.max() <= others.min():
        raise NotEstimable("the risks separate events from non-events completely")
    centre, counts = scores.mean(), np.ones(len(scores)) if weights is None else weights
    design = np.array([np.ones(len(scores)), scores - centre])
    estimate = np.array([logit(float(np.average(labels, weights=weights))), 0.0])
    loss = summed_log_loss(labels, estimate @ design, counts)
    # Scores that are nearly right as they stand are a better start, which halves the steps.
    if (own_loss := summed_log_loss(labels, scores, counts)).value < loss.value:
        estimate, loss = np.array([centre, 1.0]), own_loss
    for _ in range(_NEWTON_STEPS):
        information = np.einsum("in,jn->ij", design * loss.curvature, design) + 1e-12 * np.eye(2)
        gradient = -(design @ loss.gradient)
        step = np.linalg.solve(information, gradient)
        if step @ gradient < 1e-9:
            level, slope = estimate + step
            return float(level - slope * centre), float(slope)
        while (after := summed_log_loss(labels, (estimate + step) @ design, counts)).value > loss.value * (1 + 1e-12):
            step = step / 2
        estimate, loss = estimate + step, after
    raise NotEstimable("the calibration fit did not converge")
