"""What the solver minimises, apart from the penalty."""

from typing import NamedTuple, Protocol

import numpy as np

from omop_plp.jit import kernel


class Expansion(NamedTuple):
    """A loss at some linear predictor, with its first and second derivative for each row."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


class Loss(Protocol):
    weights: np.ndarray  # sum to 1

    def null_intercept(self) -> float: ...

    def expand(self, predictor: np.ndarray) -> Expansion:
        """It may overwrite the predictor."""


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


@kernel
def _derivatives(odds: np.ndarray, weights: np.ndarray, event_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In one pass, which also adds 1 to the odds."""
    gradient, curvature = np.empty(len(odds)), np.empty(len(odds))
    for row in range(len(odds)):
        no_risk = 1 / (odds[row] + 1)
        weighted_risk = weights[row] * odds[row] * no_risk
        gradient[row], curvature[row] = weighted_risk - event_weights[row], weighted_risk * no_risk
        odds[row] += 1
    return gradient, curvature
