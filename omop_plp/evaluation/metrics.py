"""Every metric, each declared once, and the tables that describe one set of predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, calibration_line, calibration_table, expit
from omop_plp.evaluation.discrimination import Ranking
from omop_plp.evaluation.estimate import Estimate, NotEstimable

Table = list[dict[str, Any]]

# Finer near zero, where the curve is steep.
_FALSE_POSITIVE_RATES = np.round(np.linspace(0, 1, 41) ** 2, 6)


@dataclass
class Predictions:
    labels: np.ndarray
    scores: np.ndarray

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.labels, self.scores)

    @cached_property
    def risks(self) -> np.ndarray:
        return expit(self.scores)


@dataclass(frozen=True)
class Metric:
    compute: Callable[[Predictions], float | Estimate]
    needs_both_classes: bool = True


METRICS = {
    "auroc": Metric(lambda p: p.ranking.auroc_with_interval()),
    "auprc": Metric(lambda p: p.ranking.auprc()),
    "average_precision": Metric(lambda p: p.ranking.average_precision()),
    "max_f1": Metric(lambda p: p.ranking.max_f1()),
    "brier": Metric(lambda p: np.mean((p.labels - p.risks) ** 2), needs_both_classes=False),
    "mean_risk": Metric(lambda p: p.risks.mean(), needs_both_classes=False),
    "observed_expected": Metric(lambda p: p.labels.sum() / p.risks.sum(), needs_both_classes=False),
    "calibration_intercept": Metric(lambda p: calibration_intercept(p.labels, p.scores)),
    "calibration_slope": Metric(lambda p: calibration_line(p.labels, p.scores)[1]),
}


def estimate(metric: Metric, predictions: Predictions) -> Estimate:
    try:
        if not len(predictions.labels):
            raise NotEstimable("there are no rows")
        if metric.needs_both_classes:
            _ = predictions.ranking
        result = metric.compute(predictions)
    except NotEstimable as reason:
        return Estimate(None, note=str(reason))
    return result if isinstance(result, Estimate) else Estimate(float(result))


def evaluate(labels: np.ndarray, scores: np.ndarray, uncorrected: np.ndarray, bins: int) -> dict[str, Table]:
    """The tables `metrics`, `calibration` and `roc`, after and before the correction for sampling."""
    after = Predictions(labels, scores)
    metrics, calibration = _describe(after, bins)
    metrics_before, calibration_before = (
        (metrics, calibration)
        if np.array_equal(scores, uncorrected)
        else _describe(Predictions(labels, uncorrected), bins)
    )
    return {
        "metrics": metrics + [{**row, "metric": f"{row['metric']}_uncorrected"} for row in metrics_before],
        "calibration": [{"corrected": True, **row} for row in calibration]
        + [{"corrected": False, **row} for row in calibration_before],
        "roc": _roc(after),
    }


def _describe(predictions: Predictions, bins: int) -> tuple[Table, Table]:
    counts = {"rows": len(predictions.labels), "events": int(predictions.labels.sum())}
    metrics = [
        {"metric": name, **estimate(metric, predictions)._asdict(), **counts} for name, metric in METRICS.items()
    ]
    return metrics, calibration_table(predictions.labels, predictions.scores, bins) if counts["rows"] else []


def _roc(predictions: Predictions) -> Table:
    try:
        sensitivities = predictions.ranking.sensitivity_at(_FALSE_POSITIVE_RATES)
    except NotEstimable:
        return []
    points = zip(_FALSE_POSITIVE_RATES.tolist(), sensitivities.round(6).tolist(), strict=True)
    return [{"false_positive_rate": rate, "sensitivity": sensitivity} for rate, sensitivity in points]
