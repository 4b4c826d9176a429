"""Recalibrating a model to another site."""

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, calibration_line, expit
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.rounding import steps
from omop_plp.models.training.split import assign_folds
from omop_plp.study.external import Update

FOLDS = 5


def update(
    method: Update, given: Predictions, subject_ids: np.ndarray, seed: int, rounding: bool = True
) -> tuple[Correction, np.ndarray]:
    """Return the update from all rows, and each row's score under an update that did not see its person."""
    fold = assign_folds(subject_ids, given.labels, 0, FOLDS, seed)
    held_out = np.empty(len(given))

    def fit(rows: Predictions) -> Correction:
        return _rounded(_fit(method, rows), rows.scores) if rounding else _fit(method, rows)

    for number in range(FOLDS):
        own = fold == number
        held_out[own] = fit(given[~own]).apply(given.scores[own])
    return fit(given), held_out


def _rounded(line: Correction, scores: np.ndarray) -> Correction:
    """Return the update with too few digits to be solved for the events at any level of risk."""
    exact = line.apply(scores)
    slope = steps.rounded_slope(line.slope, scores, exact)
    if line.slope != 1 and steps.has_few_levels(scores):
        weights = expit(exact) * expit(-exact)
        centred = scores - np.average(scores, weights=weights)
        one_event = np.abs(centred).max() / (weights @ centred**2)
        # The grid can shorten a step by a factor of 2.5. It is laid out from 1, which is no update.
        step = steps.grid_step(2.5 * steps.EVENTS_IN_A_STEP * one_event)
        slope = float(steps.without_float_error(1 + step * max(round((line.slope - 1) / step), 1 - np.ceil(1 / step))))
    return Correction(steps.levelling_intercept(slope * scores, exact), slope)


def _fit(method: Update, given: Predictions) -> Correction:
    labels, scores, weights = given.labels, given.scores, given.weights
    if given.follow_up and not given.follow_up.reaches_horizon:
        raise NotEstimable("nobody was followed to the horizon")
    if min(labels.sum(), given.known(~labels).sum()) < FOLDS:
        raise NotEstimable("there are too few events to update on")
    if method == "intercept":
        return Correction(calibration_intercept(labels, scores, weights))
    line = Correction(*calibration_line(labels, scores, weights))
    if line.slope <= 0:
        raise NotEstimable("the model ranks people the wrong way round here")
    return line
