"""From a population to a tuned model: split, preprocess, sample, fit, correct."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from omop_plp.cores import Cores
from omop_plp.dataset.population import Population
from omop_plp.dataset.sparse import SparseRows
from omop_plp.evaluation.calibration import logit
from omop_plp.hashing import derive_seed
from omop_plp.modelling.correction import Correction, calibrated
from omop_plp.modelling.learners.base import Fold, Learner, Problem, Sample, Tuned
from omop_plp.modelling.predictors import Linear
from omop_plp.modelling.preprocessing import column_counts, common_columns
from omop_plp.modelling.samplers import Sampler
from omop_plp.modelling.split import TEST, assign_folds
from omop_plp.study.settings import Study


class Trained(NamedTuple):
    tuned: Tuned
    columns: np.ndarray  # of the matrix, one for each column of the predictor
    correction: Correction
    held_out_labels: np.ndarray
    held_out_corrected: np.ndarray


@dataclass
class Trainer:
    """Holds what all models of one outcome share: the split, and the columns that each fold may use."""

    cells: SparseRows
    population: Population
    study: Study

    def __post_init__(self) -> None:
        self.labels = self.population.labels
        self.fold = assign_folds(self.population.subject_id, self.labels, self.study.split, self.study.seed)
        self.is_test = self.fold == TEST
        self.training_labels = self.labels[~self.is_test]
        self._in_fold = [self.fold == number for number in range(self.study.split.folds)]

    def reason_to_skip(self) -> str | None:
        minimum = self.study.minimum_events
        others, events = np.bincount(self.training_labels, minlength=2)
        if min(events, others) < minimum.training:
            rarer = f"{events} events" if events <= others else f"{others} non-events"
            return f"the training rows have {rarer}, and minimum_events.training is {minimum.training}"
        if (tested := self.labels[self.is_test].sum()) < minimum.test:
            return f"the test rows have {tested} events, and minimum_events.test is {minimum.test}"
        if any(len(set(self.labels[rows].tolist())) < 2 for rows in self._in_fold):
            return f"too few persons have the rarer class to fill {len(self._in_fold)} folds"
        return None

    def train(self, learner: Learner, sampler: Sampler, cores: Cores) -> Trained:
        problem = self.problem(sampler, cores)
        tuned = learner.tune(problem) if all(map(len, self._columns)) else _event_rate_alone(problem)
        labels, scores = problem.held_out_labels, tuned.held_out_scores
        correction = Correction(problem.shift)
        corrected = correction.apply(scores)
        if problem.shift and not learner.is_linear and self.study.training.correction == "auto":
            correction = calibrated(labels, scores)
            # Each fold is corrected by the others, or its calibration would be perfect by construction.
            fold = np.sort(self.fold[~self.is_test])
            for number in range(len(problem.folds)):
                own = fold == number
                corrected[own] = calibrated(labels[~own], scores[~own]).apply(scores[own])
        return Trained(tuned, problem.whole.columns, correction, labels, corrected)

    def problem(self, sampler: Sampler, cores: Cores) -> Problem:
        # Each fold is sampled once, and only ever trained on in that form.
        weights = (~self.is_test).astype(np.float64)
        if sampler.is_needed(int(self.training_labels.sum()), len(self.training_labels)):
            minority = bool(self.training_labels.mean() <= 0.5)
            for number, rows in enumerate(self._in_fold):
                weights[rows] = sampler.weights(self.labels[rows], minority, derive_seed(self.study.seed, number))
        *fold_columns, whole_columns = self._columns
        folds = [
            Fold(self._sample(weights * ~held_out, columns), self._sample(held_out.astype(np.float64), columns))
            for held_out, columns in zip(self._in_fold, fold_columns, strict=True)
        ]
        shift = logit(self.training_labels.mean()) - logit(weights[self.labels].sum() / weights.sum())
        exhaustive = self.study.training.search == "exhaustive"
        return Problem(folds, self._sample(weights, whole_columns), shift, exhaustive, self.study.seed, cores)

    def _sample(self, weights: np.ndarray, columns: np.ndarray) -> Sample:
        used = weights > 0
        return Sample(self.cells, self.population.rows[used], columns, self.labels[used], weights[used])

    @cached_property
    def _columns(self) -> list[np.ndarray]:
        """For each fold's training rows, then for all training rows. Persons lie in one fold, so counts add up."""
        population, rules = self.population, self.study.preprocessing
        counts = [
            column_counts(self.cells, population.rows[rows], population.subject_id[rows]) for rows in self._in_fold
        ]
        total, height = np.sum(counts, axis=0), len(self.training_labels)
        by_fold = [
            common_columns(total - own, height - rows.sum(), rules)
            for own, rows in zip(counts, self._in_fold, strict=True)
        ]
        return [*by_fold, common_columns(total, height, rules)]


def _event_rate_alone(problem: Problem) -> Tuned:
    """With no covariate common enough to tune on, everyone gets the event rate."""
    *folds, whole = (
        logit(np.average(sample.labels, weights=sample.weights))
        for sample in (*(fold.training for fold in problem.folds), problem.whole)
    )
    scores = np.repeat(folds, [len(fold.held_out.rows) for fold in problem.folds])
    return Tuned(Linear(whole, np.zeros(len(problem.whole.columns))), {}, scores, [])
