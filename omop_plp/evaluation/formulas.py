"""How each metric is computed: its value, each row's influence on it, and its value in a bootstrap replicate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from omop_plp.evaluation.bootstrap import OfRanking, OfSums, Resampling
from omop_plp.evaluation.calibration import calibration_intercept, expit
from omop_plp.evaluation.concordance import concordance
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.predictions import Predictions

_Terms = Callable[[Predictions], np.ndarray]


class Computed(NamedTuple):
    value: float
    influence: np.ndarray | None = None  # of each row; without it there is no interval
    note: str = ""


class Formula(NamedTuple):
    compute: Callable[[Predictions], Computed]
    # Without it, the interval comes from the influence even when the study asks for a bootstrap.
    resampling: Callable[[Predictions], Resampling] | None = None


def ratio(numerator: _Terms, denominator: _Terms = lambda p: np.ones(len(p))) -> Formula:
    """Return the formula of a ratio of two sums over the rows, or by default of a mean."""
    return Formula(
        lambda p: Computed(*p.ratio(numerator(p), denominator(p))),
        lambda p: OfSums([numerator(p), denominator(p)], np.divide),
    )


def concordance_index(allows_for_censoring: bool) -> Formula:
    def compute(p: Predictions) -> Computed:
        if not p.follow_up:
            raise NotEstimable("there are no times to the event")
        return Computed(*concordance(p.follow_up, p.scores, allows_for_censoring))

    return Formula(compute)


def calibration_error(summary: Callable[[np.ndarray], np.floating]) -> Formula:
    """Return the formula of a summary of the distances between the risks and the smooth calibration curve."""
    return Formula(lambda p: Computed(float(summary(p.calibration_errors))))


def _auroc(p: Predictions) -> Computed:
    try:
        return Computed(p.ranking.auroc(), p.ranking.auroc_influence())
    except NotEstimable as reason:
        return Computed(p.ranking.auroc(), note=str(reason))


def _max_f1(p: Predictions) -> Computed:
    flagged = p.scores >= p.ranking.best_f1_cut()
    return Computed(*p.ratio(p.known(2.0 * (flagged & p.labels)), p.known(1.0 * flagged + p.labels)))


def _brier_scaled(p: Predictions) -> Computed:
    unexplained, influence = p.ratio(p.squared_errors, p.known((p.labels - p.events.mean()) ** 2))
    return Computed(1 - unexplained, -influence)


def _resampled_brier_scaled(p: Predictions) -> OfSums:
    terms = [p.squared_errors, p.events, np.ones(len(p))]
    return OfSums(terms, lambda squares, events, rows: 1 - squares / (events * (1 - events / rows)))


def _derivatives(p: Predictions, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's residual and information in a logistic regression with these fitted log-odds."""
    risks = expit(log_odds)
    return p.known(p.labels - risks), p.known(risks * (1 - risks))


def _intercept(p: Predictions) -> Computed:
    intercept = calibration_intercept(p.labels, p.scores, p.weights)
    residuals, information = _derivatives(p, p.scores + intercept)
    return Computed(intercept, residuals / max(information.sum(), 1e-100))


def _line(p: Predictions) -> tuple[Computed, Computed]:
    """Return the intercept and the slope of a logistic regression of the labels on the scores."""
    intercept, slope = p.calibration_line
    residuals, information = _derivatives(p, intercept + slope * p.scores)
    centre = information @ p.scores / information.sum()
    centred = p.scores - centre
    on_slope = centred * residuals / (information @ centred**2)
    return Computed(intercept, residuals / information.sum() - centre * on_slope), Computed(slope, on_slope)


def _resampled_intercept(p: Predictions) -> OfSums:
    """Return one Newton step from the fit on all rows, which needs only sums."""
    intercept = calibration_intercept(p.labels, p.scores, p.weights)
    return OfSums(_derivatives(p, p.scores + intercept), lambda gradient, hessian: intercept + gradient / hessian)


def _resampled_line(p: Predictions, part: int) -> OfSums:
    """Return one Newton step from the fit on all rows, for the intercept (part 0) or the slope (part 1)."""
    intercept, slope = p.calibration_line
    (g, h), centre = _derivatives(p, intercept + slope * p.scores), p.scores.mean()
    x = p.scores - centre

    def stepped(g0: np.ndarray, g1: np.ndarray, h0: np.ndarray, h1: np.ndarray, h2: np.ndarray) -> np.ndarray:
        """Take the step from the sums of the gradient g and the Hessian h."""
        of_slope = (h0 * g1 - h1 * g0) / (h0 * h2 - h1**2)
        return (intercept + (g0 - h1 * of_slope) / h0 - centre * of_slope, slope + of_slope)[part]

    return OfSums([g, g * x, h, h * x, h * x**2], stepped)


AUROC = Formula(_auroc, lambda _: OfRanking.AUROC)
AUPRC = Formula(lambda p: Computed(p.ranking.auprc(), p.ranking.precision_influence), lambda _: OfRanking.AUPRC)
AVERAGE_PRECISION = Formula(
    lambda p: Computed(p.ranking.average_precision(), p.ranking.precision_influence), lambda _: OfRanking.PRECISION
)
MAX_F1 = Formula(_max_f1, lambda _: OfRanking.MAX_F1)
BRIER_SCALED = Formula(_brier_scaled, _resampled_brier_scaled)
CALIBRATION_INTERCEPT = Formula(_intercept, _resampled_intercept)
LINE_INTERCEPT = Formula(lambda p: _line(p)[0], lambda p: _resampled_line(p, 0))
CALIBRATION_SLOPE = Formula(lambda p: _line(p)[1], lambda p: _resampled_line(p, 1))
