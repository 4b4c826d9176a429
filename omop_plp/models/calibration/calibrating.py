"""Learning a model's correction from the held-out scores of untouched rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, expit, shift_to
from omop_plp.evaluation.discrimination import Ranking
from omop_plp.models.calibration.correction import Correction, calibrated
from omop_plp.models.predictors import Predictor
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.preparation import Preparation

# A model whose AUROC is higher by less than this on its own rows has not learnt them by heart.
_LITTLE_OPTIMISM = 0.05


@dataclass
class Calibration:
    """Scores come in the shape of the split's `held_out_order`."""

    split: Preparation
    row_weights: np.ndarray

    @cached_property
    def weights(self) -> np.ndarray:
        """Recent rows are censored most, so the chance of being lost is estimated under the same weights."""
        follow_up, weights = self.split.population.follow_up, self.row_weights
        return (weights * follow_up.weights_under(weights) if follow_up else weights)[self.split.held_out_order]

    def fit(self, scores: np.ndarray, with_slope: bool) -> tuple[Correction, np.ndarray]:
        """Also gives each fold's scores as the other folds correct them: its own correction would be perfect."""
        parts, corrected = (self.split.labels[self.split.held_out_order], scores, self.weights), np.empty_like(scores)

        def learn(*given: np.ndarray) -> Correction:
            return calibrated(*given) if with_slope else Correction(calibration_intercept(*given))

        for repeat, own in self.split.held_out_parts():
            corrected[repeat, own] = learn(*(part[repeat, ~own] for part in parts)).apply(scores[repeat, own])
        return learn(*(part.ravel() for part in parts)), corrected

    def levelled(self, correction: Correction, scores: np.ndarray, predictor: Predictor, fitted: Sample) -> Correction:
        """The final model saw more rows than the folds' models did, which moves its scores. So the majority class is
        given the mean risk that it had when held out, if the model scores those rows as it would score new ones."""
        split, order = self.split, self.split.held_out_order
        labels, rows = split.labels[order[0]], split.population.rows[order[0]]
        own, is_majority = predictor.log_odds(fitted.inputs.read(split.design.cells, rows)), labels != split.minority
        are_mostly_new = np.isin(rows[is_majority], fitted.rows).mean() < 1 / 3
        if not are_mostly_new and Ranking(labels, own).auroc() - Ranking(labels, scores[0]).auroc() > _LITTLE_OPTIMISM:
            return correction
        level = float(expit(correction.apply(scores[split.labels[order] != split.minority])).mean())
        return correction.then(Correction(shift_to(np.clip(level, 1e-9, 1 - 1e-9), correction.apply(own[is_majority]))))
