"""Newton's method for a weighted logistic regression on a few dense columns."""

from typing import NamedTuple

import numpy as np

from omop_plp._utils.jit import kernel

# In log-likelihood. A fit that could still gain this much is within a thousandth of a standard error of the optimum.
_TOLERANCE = 5e-7
_MOST_STEPS = 100


class LogisticFit(NamedTuple):
    coefficients: np.ndarray  # the intercept comes first
    loss: float  # the negative log-likelihood, plus the penalty
    information: np.ndarray  # the loss's second derivatives, without the penalty's
    risks: np.ndarray


def fit_logistic(
    design: np.ndarray, labels: np.ndarray, weights: np.ndarray, precision: float, start: np.ndarray
) -> LogisticFit:
    """Return the fit under a normal prior with this precision, which keeps it finite when the classes are separable.

    The design's first column holds ones, and its coefficient has no prior.
    """
    precisions = prior_precisions(len(start), precision)
    penalty = np.diag(precisions)

    def at(coefficients: np.ndarray) -> tuple[LogisticFit, np.ndarray]:
        loss, gradient, information, risks = _derivatives(design, labels, weights, coefficients)
        pull = precisions * coefficients
        return LogisticFit(coefficients, loss + pull @ coefficients / 2, information, risks), gradient + pull

    fit, gradient = at(start)
    step = np.linalg.solve(fit.information + penalty, gradient)
    for _ in range(_MOST_STEPS):
        if gradient @ step / 2 < _TOLERANCE:
            break
        tried, new_gradient = at(fit.coefficients - step)
        if tried.loss < fit.loss:
            fit, gradient = tried, new_gradient
            step = np.linalg.solve(fit.information + penalty, gradient)
        else:
            step = step / 4
    return fit


def prior_precisions(count: int, precision: float) -> np.ndarray:
    """Return each coefficient's precision. The intercept's is only enough to keep the equations solvable."""
    precisions = np.full(count, precision)
    precisions[0] = 1e-9
    return precisions


@kernel
def _derivatives(
    design: np.ndarray, labels: np.ndarray, weights: np.ndarray, coefficients: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    height, width = design.shape
    loss, gradient, information, risks = 0.0, np.zeros(width), np.zeros((width, width)), np.empty(height)
    filled = np.empty(width, np.uint64)
    for row in range(height):
        score, count = 0.0, 0
        for column in range(width):
            score += design[row, column] * coefficients[column]
            filled[count] = column
            count += design[row, column] != 0
        odds = np.exp(-abs(score))
        risks[row] = risk = (1.0 if score > 0 else odds) / (1 + odds)
        loss += weights[row] * (np.log(1 + odds) + max(-score if labels[row] else score, 0.0))
        error, curvature = weights[row] * (risk - labels[row]), weights[row] * risk * (1 - risk)
        for place in range(count):
            one = filled[place]
            gradient[one] += error * design[row, one]
            for other in range(place + 1):
                information[one, filled[other]] += curvature * design[row, one] * design[row, filled[other]]
    for column in range(width):
        for other in range(column):
            information[other, column] = information[column, other]
    return loss, gradient, information, risks
