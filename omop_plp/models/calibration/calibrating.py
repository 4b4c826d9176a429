"""Learns a model's correction from the held-out scores of rows that were never sampled."""

from dataclasses import dataclass

import numpy as np

from omop_plp.evaluation.calibration import calibration_intercept, expit, shift_to
from omop_plp.evaluation.discrimination import Ranking
from omop_plp.models.calibration.correction import STEEPEST_FOR_LOG_ODDS, Correction, calibrated, is_weak, nearly_flat
from omop_plp.models.predictors import Predictor
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.split import Split

# A model whose AUROC is higher by less than this on its own rows has not memorised them.
_LITTLE_OPTIMISM = 0.05


@dataclass
class Calibration:
    """Scores come in the shape of the split's `held_out_order`."""

    split: Split
    row_weights: np.ndarray
    # If so, the scores are log-odds already, which need a slope only if the study calibrates every model.
    are_log_odds: bool = False

    def fit(self, scores: np.ndarray) -> tuple[Correction, np.ndarray]:
        """Return the correction, and each fold's scores as the other folds correct them: its own would flatter it."""
        order, weights = self.split.held_out_order, self.split.weights_for_leaving(self.row_weights)
        correction = self._learn(order.ravel(), scores.ravel(), weights)
        if self.split.population.follow_up:
            # How much a row that left early counts depends on its risk, which is now known.
            risks = np.zeros(len(weights))
            risks[order[0]] = expit(correction.apply(scores[0]))
            weights = self.split.weights_for_leaving(self.row_weights, risks)
            correction = self._learn(order.ravel(), scores.ravel(), weights)
        corrected = np.empty_like(scores)
        for repeat, own in self.split.held_out_parts():
            of_others = self._learn(order[repeat, ~own], scores[repeat, ~own], weights)
            corrected[repeat, own] = of_others.apply(scores[repeat, own])
        return correction, corrected

    def levelled(self, correction: Correction, scores: np.ndarray, predictor: Predictor, fitted: Sample) -> Correction:
        """Return the correction as it suits the final model.

        That model saw more rows than the folds' models did, which moves its scores. So the majority class is given the
        mean risk that it had when held out, provided that the model scores those rows as it would score new ones.
        Where the held-out evidence is weak, its log-odds may also vary no more than the held-out ones did.
        """
        split, order = self.split, self.split.held_out_order
        labels, rows = split.labels[order[0]], split.population.rows[order[0]]
        predictor, used = predictor.narrowed()
        own = predictor.log_odds(fitted.inputs.only(used).read(fitted.source, rows))
        is_majority = labels != split.minority
        if split.calibrates and own.std() > max(scores.std(), 1e-9):
            weights = split.weights_for_leaving(self.row_weights)[order[0]]
            if is_weak(labels, scores[0], weights, split.person_numbers[order[0]]):
                slope = min(max(correction.slope * float(scores.std() / own.std()), nearly_flat(own)), correction.slope)
                rate = float(np.average(labels, weights=weights))
                return Correction(shift_to(rate, slope * own, weights), slope)
        are_mostly_new = np.isin(rows[is_majority], fitted.rows).mean() < 1 / 3
        if not are_mostly_new and Ranking(labels, own).auroc() - Ranking(labels, scores[0]).auroc() > _LITTLE_OPTIMISM:
            return correction
        level = float(expit(correction.apply(scores[split.labels[order] != split.minority])).mean())
        return correction.then(Correction(shift_to(np.clip(level, 1e-9, 1 - 1e-9), correction.apply(own[is_majority]))))

    def _learn(self, rows: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> Correction:
        labels, weights, calibrates = self.split.labels[rows], weights[rows], self.split.calibrates
        if self.are_log_odds and not calibrates:
            return Correction(calibration_intercept(labels, scores, weights))
        persons = self.split.person_numbers[rows] if calibrates else None
        return calibrated(
            labels, scores, weights, persons, steepest=STEEPEST_FOR_LOG_ODDS if self.are_log_odds else np.inf
        )
