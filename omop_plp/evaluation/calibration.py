"""Whether predicted risks are as high as the observed ones."""

import numpy as np

from omop_plp.evaluation.estimate import NotEstimable

_NEWTON_STEPS = 100


def expit(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700)))


def logit(risk: float) -> float:
    return float(np.log(risk / (1 - risk)))


def log_loss(labels: np.ndarray, scores: np.ndarray) -> float:
    wrongness = np.where(labels, -scores, scores)
    return float(np.maximum(wrongness, 0).sum() + np.log1p(np.exp(-np.abs(wrongness))).sum()) / len(labels)


def calibration_intercept(labels: np.ndarray, scores: np.ndarray) -> float:
    """The shift of the log-odds that makes the mean risk equal the event rate."""
    start = logit(labels.mean()) - np.log(np.exp(np.minimum(scores, 50)).mean() + 1e-300)
    return float(_logistic_fit(labels, np.ones((1, len(labels))), scores, np.array([start]))[0])


def calibration_line(labels: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The intercept and slope of a logistic regression of the labels on the scores."""
    if np.ptp(scores) < 1e-9:
        raise NotEstimable("everyone has the same risk")
    events, others = scores[labels], scores[~labels]
    if events.min() >= others.max() or events.max() <= others.min():
        raise NotEstimable("the risks separate events from non-events completely")
    centre = scores.mean()
    design = np.array([np.ones(len(scores)), scores - centre])
    level, slope = _logistic_fit(labels, design, 0.0, np.array([logit(labels.mean()), 0.0]))
    return float(level - slope * centre), float(slope)


def calibration_table(labels: np.ndarray, scores: np.ndarray, bins: int) -> list[dict[str, float]]:
    """Right-closed quantile bins of risk. Tied risks stay together, so there may be fewer than asked for."""
    ordered, events = np.sort(scores), np.sort(scores[labels])
    tops = np.unique(ordered[np.arange(1, bins + 1) * (len(ordered) - 1) // bins])
    bounds = np.r_[0, np.searchsorted(ordered, tops, "right")]
    rows = np.diff(bounds)
    event_counts = np.diff(np.searchsorted(events, tops, "right"), prepend=0)
    predicted = np.add.reduceat(expit(ordered), bounds[:-1]) / rows
    return [
        {"bin": number, "rows": size, "events": count, "predicted": risk, "observed": count / size}
        for number, (size, count, risk) in enumerate(
            zip(rows.tolist(), event_counts.tolist(), predicted.tolist(), strict=True), start=1
        )
    ]


def _logistic_fit(labels: np.ndarray, design: np.ndarray, offset: np.ndarray | float, start: np.ndarray) -> np.ndarray:
    """Newton's method, with steps halved until the loss falls."""
    estimate, scores = start, offset + start @ design
    loss = log_loss(labels, scores)
    for _ in range(_NEWTON_STEPS):
        risk = expit(scores)
        information = np.einsum("in,jn->ij", design * (risk * (1 - risk)), design) + 1e-12 * np.eye(len(start))
        gradient = design @ (labels - risk)
        step = np.linalg.solve(information, gradient)
        if step @ gradient < 1e-9:
            return estimate + step
        while (new_loss := log_loss(labels, scores := offset + (estimate + step) @ design)) > loss * (1 + 1e-12):
            step = step / 2
        estimate, loss = estimate + step, new_loss
    raise NotEstimable("the calibration fit did not converge")
