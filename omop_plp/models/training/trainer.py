"""From a population and a recipe to a tuned model that gives true risks."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import Unworkable
from omop_plp.data.follow_up import COMPETING
from omop_plp.data.moments import Moments
from omop_plp.evaluation.calibration import logit
from omop_plp.models.calibration import hazards
from omop_plp.models.calibration.calibrating import Calibration
from omop_plp.models.calibration.correction import Correction, is_nearly_flat
from omop_plp.models.predictors import Linear, Predictor, Trees
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.preprocess.samplers import NO_SAMPLING
from omop_plp.models.training import support
from omop_plp.models.training.preparation import WHOLE, Preparation
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.remedies import NO_REMEDY
from omop_plp.models.training.tuning import tune
from omop_plp.models.training.tuning_task import Fitted, Scorer, Tuned, TuningTask


class Trained(NamedTuple):
    trainer: "Trainer"  # under a remedy, it may have fewer training rows than the one that was asked
    tuned: Tuned
    predictor: Predictor
    inputs: Inputs  # one for each column of the predictor
    correction: Correction
    # Log-odds before and after the correction, in the shape of `held_out_order`.
    held_out_scores: np.ndarray
    held_out_corrected: np.ndarray
    # Distinct people behind the rarest covariate, and behind any covariate, leaf or class.
    rarest_covariate: int
    fewest_people: int
    note: str = ""  # What a reader must know of the model, such as why it has no covariates. It holds no count.


@dataclass
class Trainer(Preparation):
    """Holds what all models of one outcome share."""

    def train(self, recipe: Recipe, cores: Cores) -> Trained:
        if not (is_kept := self.row_weights(recipe) > 0)[self.is_training].all():
            if (recent := self.within(is_kept)).reason_to_skip():
                raise Unworkable(f"the rows of {recipe.remedy.label} have too few events. Lengthen the window")
            return recent.train(recipe._replace(remedy=NO_REMEDY), cores)
        tuned, task = self._tune(recipe, cores)
        (predictor, smallest_part), whole = tuned.refit(), task.whole
        scores, inputs = tuned.held_out_scores.reshape(self.held_out_order.shape), whole.inputs
        if recipe.learner.scores == "log_hazards":
            others = self._competing(recipe, cores)
            predictor, inputs, scores = hazards.absolute_risks(self, recipe, [(predictor, inputs, scores), *others])
            correction, corrected = Correction(), scores
            if others:
                rivals = self.population.subject_id[self.is_training & self._has_competing_event]
                whole, smallest_part = self._unsampled(inputs), len(np.unique(rivals))
        else:
            correction, corrected = self._corrected(recipe, task, predictor, scores)
        if (is_recent := recipe.remedy.recalibrated_on(self.population.index_day[self.is_training])) is not None:
            update, corrected = self._of_recent_rows(is_recent).fit(correction.apply(scores))
            correction = correction.then(update)
        predictor, used = predictor.narrowed()
        rarest, fewest = self._support(whole, inputs.only(used), predictor, smallest_part)
        if not len(used) and isinstance(predictor, Linear) and self.calibrates:
            rate = np.average(self.labels, weights=self.weights_for_leaving(self.row_weights(recipe)))
            correction = Correction(logit(float(rate)) - predictor.intercept)
        note = _note(task.whole.width, len(used), correction.apply(scores))
        return Trained(self, tuned, predictor, inputs.only(used), correction, scores, corrected, rarest, fewest, note)

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.design, self.population.rows[self.is_training])

    def selected(self, recipe: Recipe, tuned: Tuned) -> list[list[int]]:
        """The columns of the design that each fold kept, under the settings that tuning chose."""
        chosen = recipe.pinned(tuned.best.settings)
        return [self.training_for(chosen, part).inputs.columns.tolist() for part in range(len(self.in_fold))]

    def task(self, recipe: Recipe, cores: Cores) -> TuningTask:
        folds = cores.map(partial(self.fold_for, recipe), range(len(self.in_fold)))
        rate = float(np.average(self.labels, weights=self.fitting_weights(recipe)))
        whole, method = partial(self.training_for, recipe, WHOLE), self.method
        is_calibrated = self._needs_calibration(recipe)
        return TuningTask(
            folds,
            len(self.repeats),
            whole,
            rate,
            self._scorer,
            is_calibrated,
            method.training,
            method.seed,
            cores,
            recipe.learner.scores == "log_hazards",
        )

    def _tune(self, recipe: Recipe, cores: Cores) -> tuple[Tuned, TuningTask]:
        def search(variant: Recipe) -> Tuned:
            task = self.task(variant, cores)
            has_columns = all(fold.training.width for fold in task.folds)
            return (variant.learner.tune if has_columns else _event_rate_alone)(task)._replace(task=task)

        tuned = tune(recipe, search, self.method.training, self.method.seed)
        assert tuned.task
        return tuned, tuned.task

    def _corrected(
        self, recipe: Recipe, task: TuningTask, predictor: Predictor, scores: np.ndarray
    ) -> tuple[Correction, np.ndarray]:
        """Return a classifier's correction, and its held-out log-odds."""
        calibration = Calibration(self, self.row_weights(recipe), are_log_odds=not task.is_calibrated)
        if task.is_calibrated or self.calibrates or (task.shift and self.method.training.correction == "auto"):
            correction, corrected = calibration.fit(scores)
            return calibration.levelled(correction, scores, predictor, task.whole), corrected
        return Correction(task.shift), scores + task.shift

    def _needs_calibration(self, recipe: Recipe) -> bool:
        learner, sampler, *_ = recipe.effective(int(self.training_labels.sum()), len(self.training_labels))
        if learner.scores == "unscaled":
            return True
        if self.method.training.correction == "formula" or learner.scores == "log_hazards":
            return False
        is_shift_enough = sampler == NO_SAMPLING or (learner.is_linear and sampler.is_random)
        is_sound = learner.scores == "sound" or (
            learner.scores == "penalised" and self.method.training.metric == "log_loss"
        )
        return not (is_sound and is_shift_enough)

    @cached_property
    def _scorer(self) -> Scorer:
        order = self.held_out_order.ravel()
        by_fold = self.method.training.average == "folds"
        ends = np.cumsum([rows.sum() for rows in (self.in_fold if by_fold else [self.is_training] * len(self.repeats))])
        parts = list(map(slice, [0, *ends[:-1]], ends))
        weights = self.weights_for_leaving(1.0 * self.is_training)[order] if self.population.follow_up else None
        return Scorer(self.labels[order], weights, parts, self.method.training.metric)

    def _of_recent_rows(self, is_recent: np.ndarray) -> Calibration:
        weights = np.zeros(len(self.labels))
        weights[self.is_training] = is_recent
        if self.within(weights > 0).reason_to_skip():
            raise Unworkable("the recent rows have too few events to recalibrate on. Lengthen the window")
        return Calibration(self, weights)

    @property
    def _has_competing_event(self) -> np.ndarray:
        assert self.population.follow_up
        return self.population.follow_up.status == COMPETING

    def _competing(self, recipe: Recipe, cores: Cores) -> list[hazards.Cause]:
        """The competing event's own model, on the same folds and never sampled."""
        if not (has_it := self._has_competing_event)[self.is_training].any():
            return []
        rival = replace(self, population=replace(self.population, outcome_count=has_it.astype(np.int64)))
        rival.repeats, rival.in_fold, rival.held_out_order = self.repeats, self.in_fold, self.held_out_order
        if not rival.has_enough_events(self.method.minimum_events.training):
            nothing = Inputs(np.arange(0), np.empty(0))
            return [(Linear(0.0, np.empty(0)), nothing, np.zeros(self.held_out_order.shape))]
        tuned, task = rival._tune(recipe._replace(sampler=NO_SAMPLING), cores)
        return [(tuned.refit().predictor, task.whole.inputs, tuned.held_out_scores.reshape(self.held_out_order.shape))]

    def _unsampled(self, inputs: Inputs) -> Sample:
        return self.sample(self.is_training.astype(np.int64), inputs)

    def _support(self, whole: Sample, inputs: Inputs, predictor: Predictor, part: int | None) -> tuple[int, int]:
        in_classes = support.people_in_the_rarer_class(whole)
        # That a tree uses a covariate says only that it is common enough among all training rows.
        behind = self._unsampled(inputs) if isinstance(predictor, Trees) else replace(whole, inputs=inputs)
        rarest = int(support.people_per_column(behind).min(initial=in_classes))
        return rarest, 1 if predictor.holds_rows else min(part or rarest, rarest, in_classes)


def _note(candidates: int, used: int, log_odds: np.ndarray) -> str:
    """Return why a model gives everyone the same risk, if it does."""
    if not candidates:
        return "The model is empty: no covariate is common enough. See preprocessing.min_persons and min_fraction."
    if not used:
        return "The model is empty: no covariate improved its predictions in cross-validation."
    if is_nearly_flat(log_odds):
        return "The model gives everyone about the event rate: in cross-validation, it did no better than chance."
    return ""


def _event_rate_alone(task: TuningTask) -> Tuned:
    """With no covariate common enough to tune on, everyone gets the event rate."""
    rates = [logit(fold.training.event_rate) for fold in task.folds]
    scores = np.repeat(rates, [len(fold.held_out.rows) for fold in task.folds])
    flat = Linear(logit(task.whole.event_rate), np.zeros(task.whole.width))
    return Tuned(task.trial({}, scores), scores, [], lambda: Fitted(flat))
