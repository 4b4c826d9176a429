"""What the solver minimises, apart from the penalty."""

from typing import NamedTuple, Protocol

import numpy as np


class Expansion(NamedTuple):
    """A loss at some linear predictor, with its first and second derivative for each row."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


class Loss(Protocol):
    weights: np.ndarray  # sum to 1

    def null_intercept(self) -> float: ...

    def expand(self, predictor: np.ndarray) -> Expansion: ...


class LogisticLoss:
    """The weighted mean of the log-loss."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray) -> None:
        self.weights = weights / weights.sum()
        self._event_weights = self.weights * labels

    def null_intercept(self) -> float:
        rate = self._event_weights.sum()
        return float(np.log(rate / (1 - rate)))

    def expand(self, predictor: np.ndarray) -> Expansion:
        # In numpy rather than numba, whose exp and log do not vectorise.
        predictor = np.minimum(predictor, 300)
        odds = np.exp(predictor)
        odds_plus_one = odds + 1
        value = self.weights @ np.log(odds_plus_one) - self._event_weights @ predictor
        odds *= self.weights
        weighted_risk = np.divide(odds, odds_plus_one, out=odds)
        return Expansion(float(value), weighted_risk - self._event_weights, weighted_risk / odds_plus_one)
