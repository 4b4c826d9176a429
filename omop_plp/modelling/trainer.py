"""From a population to a tuned model: split, preprocess, sample, fit, correct."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from omop_plp.arrays import changes
from omop_plp.cores import Cores
from omop_plp.dataset.design import Design
from omop_plp.dataset.moments import Moments
from omop_plp.evaluation.calibration import logit
from omop_plp.hashing import derive_seed
from omop_plp.modelling import support
from omop_plp.modelling.correction import Correction, calibrated
from omop_plp.modelling.learners.base import Fold, Learner, Problem, Sample, Tuned
from omop_plp.modelling.predictors import Linear, Trees
from omop_plp.modelling.preprocessing import Inputs, column_counts, learn_inputs
from omop_plp.modelling.samplers import Sampler
from omop_plp.modelling.split import Split


class Trained(NamedTuple):
    tuned: Tuned
    inputs: Inputs  # one for each column of the predictor
    correction: Correction
    held_out_labels: np.ndarray
    held_out_corrected: np.ndarray
    # Distinct people behind the rarest covariate, and behind any covariate, leaf or class.
    rarest_covariate: int
    fewest_people: int


@dataclass
class Trainer(Split):
    """Holds what all models of one outcome share: the split, and the columns that each fold may use."""

    design: Design

    def train(self, learner: Learner, sampler: Sampler, cores: Cores) -> Trained:
        problem = self.problem(sampler, cores)
        if learner.is_linear:
            problem = self._with_supported_columns(problem)
        samples = [problem.whole, *(fold.training for fold in problem.folds)]
        tuned = learner.tune(problem) if all(len(one.inputs.columns) for one in samples) else _event_rate_alone(problem)
        labels, scores = problem.held_out_labels, tuned.held_out_scores
        correction = Correction(problem.shift)
        corrected = correction.apply(scores)
        if problem.shift and not learner.is_linear and self.study.training.correction == "auto":
            correction = calibrated(labels, scores)
            # Each fold is corrected by the others, or its calibration would be perfect by construction.
            fold = np.sort(self.fold[self.is_training])
            for number in range(len(problem.folds)):
                own = fold == number
                corrected[own] = calibrated(labels[~own], scores[~own]).apply(scores[own])
        predictor, used = tuned.predictor.narrowed()
        in_classes = support.people_in_the_rarer_class(problem.whole)
        inputs, is_trees = problem.whole.inputs.only(used), isinstance(predictor, Trees)
        # That a tree uses a covariate says only that it is common enough among all training rows.
        behind = self._sample(1.0 * self.is_training, inputs) if is_trees else replace(problem.whole, inputs=inputs)
        rarest = int(support.people_per_column(behind).min(initial=in_classes))
        fewest = support.people_in_the_smallest_leaf(tuned, learner, problem) if is_trees else rarest
        return Trained(
            tuned._replace(predictor=predictor), inputs, correction, labels, corrected, rarest, min(fewest, in_classes)
        )

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.design, self.population.rows[self.is_training])

    def _with_supported_columns(self, problem: Problem) -> Problem:
        """A coefficient rests only on the people who were fitted, whom undersampling or repeated entries make fewer."""
        whole = problem.whole
        if len(whole.rows) == len(self.training_labels) and changes(whole.subject_ids).all():
            return problem

        def narrowed(training: Sample, *others: Sample) -> list[Sample]:
            kept = np.flatnonzero(support.people_per_column(training) >= self.study.preprocessing.min_persons)
            return [replace(sample, inputs=sample.inputs.only(kept)) for sample in (training, *others)]

        return replace(problem, folds=[Fold(*narrowed(*fold)) for fold in problem.folds], whole=narrowed(whole)[0])

    def problem(self, sampler: Sampler, cores: Cores) -> Problem:
        # Each fold is sampled once, and only ever trained on in that form.
        weights = self.is_training.astype(np.float64)
        if sampler.is_needed(int(self.training_labels.sum()), len(self.training_labels)):
            minority = bool(self.training_labels.mean() <= 0.5)
            for number, rows in enumerate(self.in_fold):
                weights[rows] = sampler.weights(self.labels[rows], minority, derive_seed(self.study.seed, number))
        *fold_inputs, whole_inputs = self._inputs
        folds = [
            Fold(self._sample(weights * ~held_out, inputs), self._sample(held_out.astype(np.float64), inputs))
            for held_out, inputs in zip(self.in_fold, fold_inputs, strict=True)
        ]
        shift = logit(self.training_labels.mean()) - logit(weights[self.labels].sum() / weights.sum())
        exhaustive = self.study.training.search == "exhaustive"
        return Problem(folds, self._sample(weights, whole_inputs), shift, exhaustive, self.study.seed, cores)

    def _sample(self, weights: np.ndarray, inputs: Inputs) -> Sample:
        used = weights > 0
        rows, subject_ids, least = (
            self.population.rows,
            self.population.subject_id,
            self.study.training.min_leaf_persons,
        )
        return Sample(self.design.cells, rows[used], inputs, self.labels[used], weights[used], subject_ids[used], least)

    @cached_property
    def _inputs(self) -> list[Inputs]:
        """For each fold's training rows, then for all training rows. Persons lie in one fold, so counts add up."""
        rows, subject_ids = self.population.rows, self.population.subject_id
        counts = [column_counts(self.design.cells, rows[own], subject_ids[own]) for own in self.in_fold]
        total, training, rules = np.sum(counts, axis=0), self.is_training, self.study.preprocessing
        by_fold = [
            learn_inputs(self.design, rows[training & ~held_out], total - own, rules)
            for own, held_out in zip(counts, self.in_fold, strict=True)
        ]
        return [*by_fold, learn_inputs(self.design, rows[training], total, rules)]


def _event_rate_alone(problem: Problem) -> Tuned:
    """With no covariate common enough to tune on, everyone gets the event rate."""
    *folds, whole = (
        logit(np.average(sample.labels, weights=sample.weights))
        for sample in (*(fold.training for fold in problem.folds), problem.whole)
    )
    scores = np.repeat(folds, [len(fold.held_out.rows) for fold in problem.folds])
    return Tuned(Linear(whole, np.zeros(len(problem.whole.inputs.columns))), {}, scores, [])
