"""Recalibrating a model to another site."""

from typing import Literal

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, calibration_line
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.modelling.correction import Correction
from omop_plp.modelling.split import assign_folds
from omop_plp.study.settings import SplitRules

Update = Literal["intercept", "slope"]

_FOLDS = 5


def update(
    method: Update, labels: np.ndarray, scores: np.ndarray, subject_ids: np.ndarray, seed: int
) -> tuple[Correction, np.ndarray]:
    """The update from all rows, and each row's score under an update that did not see its person."""
    fold = assign_folds(subject_ids, labels, SplitRules.model_construct(test_fraction=0, folds=_FOLDS), seed)
    held_out = np.empty(len(scores))
    for number in range(_FOLDS):
        own = fold == number
        held_out[own] = _fit(method, labels[~own], scores[~own]).apply(scores[own])
    return _fit(method, labels, scores), held_out


def _fit(method: Update, labels: np.ndarray, scores: np.ndarray) -> Correction:
    if min(labels.sum(), (~labels).sum()) < _FOLDS:
        raise NotEstimable("there are too few events to update on")
    if method == "intercept":
        return Correction(calibration_intercept(labels, scores))
    line = Correction(*calibration_line(labels, scores))
    if line.slope <= 0:
        raise NotEstimable("the model ranks people the wrong way round here")
    return line
