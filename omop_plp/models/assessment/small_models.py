"""The tables that only the models of a few predictors have."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from omop_plp._utils.records import Records
from omop_plp.data.dataset import Dataset
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import logit
from omop_plp.evaluation.estimate import Z_95
from omop_plp.models.assessment.results import Tables
from omop_plp.models.learners.base import Learner
from omop_plp.models.learners.best_subset import PRECISION, BestSubset, candidates_of
from omop_plp.models.learners.small import SIZE, SmallModel
from omop_plp.models.model import Model
from omop_plp.models.predictors import Curved, Linear, Points
from omop_plp.models.predictors.splines import Splines
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.solvers.small_logistic import fit_logistic, prior_precisions
from omop_plp.models.training.tuning_task import Tuned

_IGNORES_SELECTION = "The interval ignores that the predictors were selected, so it is too narrow."
_NO_INTERVAL = "There is no interval, since the model was fitted on synthetic rows."


class _Contrast(NamedTuple):
    column: int
    comparison: str
    weights: np.ndarray  # of the model's columns, and then of its spline terms


def small_model_tables(model: Model, learner: Learner, tuned: Tuned, data: Dataset) -> Tables:
    if not isinstance(learner, SmallModel):
        return {}
    assert tuned.task
    odds_ratios = _odds_ratios(model, tuned.task.whole, data) if isinstance(learner, BestSubset) else []
    return {"model_sizes": _sizes(tuned), "odds_ratios": odds_ratios, **points_tables(model)}


def points_tables(model: Model) -> Tables:
    """Return the items of a points score, and the risk at each total. Any other model has neither."""
    if not isinstance(score := model.predictor, Points):
        return {}
    items: Records = [
        {
            "covariate_id": int(model.covariate_ids[column]),
            "name": model.covariate_names[column],
            "condition": "below" if is_below else "at least",
            "cut_point": cut,
            "points": points,
        }
        for column, cut, is_below, points in score.items
    ]
    risks: Records = [{"total": total, "risk": risk} for total, risk in score.risk_by_total(model.correction).items()]
    return {"points": items, "point_risks": risks}


def _sizes(tuned: Tuned) -> Records:
    """Where a sampler or a selector was tuned too, these are the sizes under its chosen settings."""
    chosen = tuned.best.settings
    return [
        {"predictors": trial.settings[SIZE], "cv_auroc": trial.auroc, "chosen": trial == tuned.best}
        for trial in tuned.trials
        if trial.settings | {SIZE: chosen.get(SIZE)} == chosen
    ]


def _odds_ratios(model: Model, fitted: Sample, data: Dataset) -> Records:
    """The odds ratios are the saved model's. Their standard errors are the regression's, before any calibration."""
    linear, splines = Curved.parts(model.predictor)
    if not len(model.covariate_ids):
        return []
    assert isinstance(linear, Linear)
    real = replace(fitted.only_rows(np.arange(len(fitted.rows))), synthetic=None)
    by_column = splines.expanded(model.cells_in(data, real.rows)).transposed()
    covariance, table = _covariance(by_column, real), Records()
    for column, comparison, weights in _contrasts(model, by_column, splines):
        log_ratio, error = (
            model.correction.slope * linear.coefficients @ weights,
            (weights @ covariance @ weights) ** 0.5,
        )
        ratio, lower, upper = np.exp(np.clip(log_ratio + Z_95 * error * np.array([0, -1, 1]), -700, 700)).tolist()
        interval = {"lower": lower, "upper": upper, "standard_error": float(error), "note": _IGNORES_SELECTION}
        table.append(
            {
                "covariate_id": int(model.covariate_ids[column]),
                "name": model.covariate_names[column],
                "comparison": comparison,
                "odds_ratio": ratio,
                "smallest_cell": _smallest_cell(by_column.rows(np.array([column])), real.labels, error),
                **({"note": _NO_INTERVAL} if fitted.synthetic else interval),
            }
        )
    return table


def _contrasts(model: Model, by_column: SparseRows, splines: Splines) -> Iterator[_Contrast]:
    """Yield one for a flag or a straight line, and for a spline one for each knot against the median."""
    medians, own_knots = model.columns.medians, splines.own_knots(model.columns.medians)
    for column, unit in enumerate(np.eye(len(medians), by_column.height)):
        if not len(terms := np.flatnonzero(splines.column == column)):
            values = by_column.rows(np.array([column])).stored + medians[column]
            yield _Contrast(column, "yes against no" if np.isin(values, (0, 1)).all() else "for each 1 more", unit)
        for knot in np.setdiff1d(own_knots[terms], medians[column]).tolist():
            at_knot = SparseRows.from_dense(unit[None, : len(medians)] * (knot - medians[column]))
            weights = splines.expanded(at_knot).to_dense()[0]
            yield _Contrast(column, f"{knot:.10g} against {medians[column]:.10g}", weights)


def _covariance(by_column: SparseRows, sample: Sample) -> np.ndarray:
    """Return the coefficients' covariance from the information, or from the sandwich if rows have weights or repeat a
    person. The sandwich shrinks to nothing under separation, so no variance is let below the information's."""
    candidates, columns, scales = candidates_of(by_column, np.arange(0))
    design, start = candidates.design(columns), np.r_[logit(sample.event_rate), np.zeros(len(columns))]
    fit = fit_logistic(design, sample.labels, sample.weights, PRECISION, start)
    covariance = np.linalg.inv(fit.information + np.diag(prior_precisions(len(start), PRECISION)))
    firsts = np.unique(sample.subject_ids, return_index=True)[1]
    if len(firsts) < len(design) or (sample.weights != 1).any():
        influence = (
            np.add.reduceat(design * (sample.weights * (sample.labels - fit.risks))[:, None], firsts) @ covariance
        )
        sandwich = influence.T @ influence
        covariance = sandwich + np.diag(np.maximum(covariance.diagonal() - sandwich.diagonal(), 0))
    return covariance[1:, 1:] / np.outer(scales, scales)


def _smallest_cell(cells: SparseRows, labels: np.ndarray, error: float) -> int:
    """Return the smallest count of rows that a column's standard error could tell.

    A flag's error is large if any count behind it is small, such as that of the people whom it alone sets apart.
    """
    counts = np.bincount(labels[cells.indices[cells.stored != 0]], minlength=2)
    if np.isin(cells.stored, (-1, 0, 1)).all():
        counts = np.r_[counts, np.bincount(labels, minlength=2) - counts, np.ceil(2 / error**2)]
    return int(counts[counts > 0].min(initial=len(labels)))
