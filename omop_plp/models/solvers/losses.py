"""What the solver minimises, apart from the penalty."""

from typing import NamedTuple, Protocol

import numpy as np

from omop_plp._utils.jit import kernel


class Expansion(NamedTuple):
    """A loss at some linear predictor, with its first and second derivative for each row."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


class Loss(Protocol):
    weights: np.ndarray  # sum to 1

    def null_intercept(self) -> float: ...

    def expand(self, predictor: np.ndarray) -> Expansion:
        """Return the loss and its derivatives. The predictor may be overwritten."""


class LogisticLoss:
    """The weighted mean of the log-loss."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights / weights.sum()
        self._event_weights = self.weights * labels
        self._scratch = np.empty(len(labels))

    def null_intercept(self) -> float:
        rate = self._event_weights.sum()
        return float(np.log(rate / (1 - rate)))

    def expand(self, predictor: np.ndarray) -> Expansion:
        # The exp and log are numpy's, since numba's do not vectorise.
        predictor = np.minimum(predictor, 300, out=predictor)
        scratch = np.exp(predictor, out=self._scratch)
        gradient, curvature = _derivatives(scratch, self.weights, self._event_weights)
        value = self.weights @ np.log(scratch, out=scratch) - self._event_weights @ predictor
        return Expansion(float(value), gradient, curvature)


class CoxLoss:
    """The negative log partial likelihood, with Breslow's rule for ties, less its least possible value.

    The curvature is the Hessian's diagonal part. The solver centres the columns, which stands in for the rest.
    """

    def __init__(self, time: np.ndarray, is_event: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights / weights.sum()
        self._event_weights = self.weights * is_event
        event_times = np.unique(time[self._event_weights > 0])
        # A row is at risk at this many of the event times.
        self._reach = np.searchsorted(event_times, time, "right").astype(np.uint32)
        self._events = np.bincount(self._reach, self._event_weights)[1:]
        self._scratch = np.empty(len(time))

    def null_intercept(self) -> float:
        return 0.0

    def expand(self, predictor: np.ndarray) -> Expansion:
        predictor -= predictor.max()
        hazards = np.exp(np.maximum(predictor, -300, out=predictor), out=self._scratch)
        value, gradient, curvature = _risk_sets(hazards, self.weights, self._event_weights, self._reach, self._events)
        return Expansion(float(value - self._event_weights @ predictor), gradient, curvature)


@kernel
def _risk_sets(
    hazards: np.ndarray, weights: np.ndarray, event_weights: np.ndarray, reach: np.ndarray, events: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    leaving = np.zeros(len(events) + 1)
    for row in range(len(hazards)):
        hazards[row] *= weights[row]
        leaving[reach[row]] += hazards[row]
    at_risk = np.cumsum(leaving[::-1])[::-1][1:]
    baseline = np.zeros(len(events) + 1)
    baseline[1:] = np.cumsum(events / at_risk)
    gradient, curvature = np.empty(len(hazards)), np.empty(len(hazards))
    for row in range(len(hazards)):
        curvature[row] = hazards[row] * baseline[reach[row]]
        gradient[row] = curvature[row] - event_weights[row]
    return (events * np.log(at_risk / events)).sum(), gradient, curvature


@kernel
def _derivatives(odds: np.ndarray, weights: np.ndarray, event_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's gradient and curvature, and add 1 to the odds in the same pass."""
    gradient, curvature = np.empty(len(odds)), np.empty(len(odds))
    for row in range(len(odds)):
        no_risk = 1 / (odds[row] + 1)
        weighted_risk = weights[row] * odds[row] * no_risk
        gradient[row], curvature[row] = weighted_risk - event_weights[row], weighted_risk * no_risk
        odds[row] += 1
    return gradient, curvature
