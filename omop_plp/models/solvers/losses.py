"""What the solver minimises, apart from the penalty."""

from typing import Protocol

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp.evaluation.logistic import Expansion, summed_log_loss


class Loss(Protocol):
    weights: np.ndarray  # sum to 1

    def null_intercept(self) -> float: ...

    def expand(self, predictor: np.ndarray) -> Expansion:
        """Return the loss and its derivatives. The predictor may be overwritten."""


class LogisticLoss:
    """The weighted mean of the log-loss."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        self.weights, self._labels = weights / weights.sum(), np.ascontiguousarray(labels, bool)

    def null_intercept(self) -> float:
        rate = (self.weights * self._labels).sum()
        return float(np.log(rate / (1 - rate)))

    def expand(self, predictor: np.ndarray) -> Expansion:
        return summed_log_loss(self._labels, predictor, self.weights)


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
