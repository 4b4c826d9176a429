"""Every metric, each declared once. Intervals come from influence functions, summed within each person."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, calibration_line, expit
from omop_plp.evaluation.estimate import Estimate, NotEstimable
from omop_plp.evaluation.predictions import Predictions

Table = list[dict[str, Any]]


@dataclass(frozen=True)
class Metric:
    compute: Callable[[Predictions], Estimate]
    needs_both_classes: bool = True
    # Otherwise it needs only the order of the scores, which a correction leaves alone.
    needs_risks: bool = True


def _auroc(p: Predictions) -> Estimate:
    try:
        return Estimate.around(p.ranking.auroc(), p.error(p.ranking.auroc_influence()), 0.0, 1.0)
    except NotEstimable as reason:
        return Estimate(p.ranking.auroc(), note=str(reason))


def _max_f1(p: Predictions) -> Estimate:
    flagged = p.scores >= p.ranking.best_f1_cut()
    return Estimate.share(*p.ratio(2.0 * (flagged & p.labels), 1.0 * flagged + p.labels))


def _brier_scaled(p: Predictions) -> Estimate:
    """Against a model that gives everyone the event rate."""
    unexplained, error = p.ratio((p.labels - p.risks) ** 2, (p.labels - p.labels.mean()) ** 2)
    return Estimate.around(1 - unexplained, error, highest=1.0)


def _calibration_intercept(p: Predictions) -> Estimate:
    intercept = calibration_intercept(p.labels, p.scores)
    risks = expit(p.scores + intercept)
    return Estimate.around(intercept, p.error(p.labels - risks) / max(float(risks @ (1 - risks)), 1e-300))


def _calibration_slope(p: Predictions) -> Estimate:
    intercept, slope = calibration_line(p.labels, p.scores)
    risks = expit(intercept + slope * p.scores)
    weights = risks * (1 - risks)
    centred = p.scores - weights @ p.scores / weights.sum()
    return Estimate.around(slope, p.error(centred * (p.labels - risks)) / float(weights @ centred**2))


def _precision(p: Predictions, value: float) -> Estimate:
    return Estimate.share(value, p.error(p.ranking.precision_influence))


METRICS = {
    "auroc": Metric(_auroc, needs_risks=False),
    "auprc": Metric(lambda p: _precision(p, p.ranking.auprc()), needs_risks=False),
    "average_precision": Metric(lambda p: _precision(p, p.ranking.average_precision()), needs_risks=False),
    "max_f1": Metric(_max_f1, needs_risks=False),
    "event_rate": Metric(lambda p: Estimate.share(*p.ratio(p.labels)), needs_both_classes=False, needs_risks=False),
    "brier": Metric(lambda p: Estimate.positive(*p.ratio((p.labels - p.risks) ** 2)), needs_both_classes=False),
    "brier_scaled": Metric(_brier_scaled),
    "mean_risk": Metric(lambda p: Estimate.share(*p.ratio(p.risks)), needs_both_classes=False),
    "observed_expected": Metric(lambda p: Estimate.positive(*p.ratio(p.labels, p.risks)), needs_both_classes=False),
    "calibration_intercept": Metric(_calibration_intercept),
    "calibration_slope": Metric(_calibration_slope),
    "calibration_error_mean": Metric(lambda p: Estimate(float(p.calibration_errors.mean()))),
    "calibration_error_90": Metric(lambda p: Estimate(float(np.quantile(p.calibration_errors, 0.9)))),
    "calibration_error_max": Metric(lambda p: Estimate(float(p.calibration_errors.max()))),
}


def estimate(name: str, predictions: Predictions) -> Estimate:
    try:
        if not len(predictions):
            raise NotEstimable("there are no rows")
        if METRICS[name].needs_both_classes:
            _ = predictions.ranking
        return METRICS[name].compute(predictions)
    except NotEstimable as reason:
        return Estimate(None, note=str(reason))


def compare(one: Predictions, other: Predictions) -> dict[str, Estimate]:
    """The first less the second, on the same rows."""
    aurocs = one.ranking.auroc() - other.ranking.auroc()
    precisions = one.ranking.average_precision() - other.ranking.average_precision()
    return {
        "auroc": Estimate.around(aurocs, one.error(one.ranking.auroc_influence() - other.ranking.auroc_influence())),
        "average_precision": Estimate.around(
            precisions, one.error(one.ranking.precision_influence - other.ranking.precision_influence)
        ),
        "brier": Estimate.around(*one.ratio((one.labels - one.risks) ** 2 - (other.labels - other.risks) ** 2)),
    }
