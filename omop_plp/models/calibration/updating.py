"""Recalibrating a model to another site."""

from typing import Literal

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, calibration_line
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.training.split import assign_folds

Update = Literal["intercept", "slope"]

_FOLDS = 5


def update(method: Update, given: Predictions, subject_ids: np.ndarray, seed: int) -> tuple[Correction, np.ndarray]:
    """The update from all rows, and each row's score under an update that did not see its person."""
    fold = assign_folds(subject_ids, given.labels, 0, _FOLDS, seed)
    held_out = np.empty(len(given))
    for number in range(_FOLDS):
        own = fold == number
        held_out[own] = _fit(method, given[~own]).apply(given.scores[own])
    return _fit(method, given), held_out


def _fit(method: Update, given: Predictions) -> Correction:
    labels, scores, weights = given.labels, given.scores, given.weights
    if given.follow_up and not given.follow_up.reaches_horizon:
        raise NotEstimable("nobody was followed to the horizon")
    if min(labels.sum(), given.known(~labels).sum()) < _FOLDS:
        raise NotEstimable("there are too few events to update on")
    if method == "intercept":
        return Correction(calibration_intercept(labels, scores, weights))
    line = Correction(*calibration_line(labels, scores, weights))
    if line.slope <= 0:
        raise NotEstimable("the model ranks people the wrong way round here")
    return line
