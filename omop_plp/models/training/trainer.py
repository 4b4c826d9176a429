"""Tunes, fits and calibrates one model from a split and a recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import Unworkable
from omop_plp.data.design import DesignMatrix
from omop_plp.data.follow_up import COMPETING
from omop_plp.data.moments import Moments
from omop_plp.evaluation.calibration import logit
from omop_plp.models.calibration import hazards
from omop_plp.models.calibration.calibrating import Calibration
from omop_plp.models.calibration.correction import Correction, is_nearly_flat
from omop_plp.models.predictors import Curved, Linear, Predictor, Trees
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.knots import people_behind
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.preprocess.samplers import NO_SAMPLING
from omop_plp.models.training import support
from omop_plp.models.training.preparation import Preparation
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.remedies import NO_REMEDY
from omop_plp.models.training.split import WHOLE, Split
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

    @property
    def split(self) -> Split:
        return self.trainer.split


@dataclass
class Trainer:
    """Trains the models of one problem. They share its split and its prepared samples."""

    split: Split
    design: DesignMatrix
    # The columns of the design that each name in the study's splines stands for.
    named: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.preparation, self.method = Preparation(self.split, self.design, self.named), self.split.method

    def train(self, recipe: Recipe, cores: Cores) -> Trained:
        split, weights = self.split, self.split.row_weights(recipe.remedy)
        if not (weights > 0)[split.is_training].all():
            if (recent := split.within(weights > 0)).reason_to_skip():
                raise Unworkable(f"the rows of {recipe.remedy.label} have too few events. Lengthen the window")
            return replace(self, split=recent).train(recipe._replace(remedy=NO_REMEDY), cores)
        tuned, task = self._tune(recipe, cores)
        (predictor, smallest_part), whole = tuned.refit(), task.whole
        predictor = Curved.of(predictor, whole.splines)
        scores, inputs = tuned.held_out_scores.reshape(split.held_out_order.shape), whole.inputs
        if recipe.learner.scores == "log_hazards":
            causes = [(predictor, inputs, scores), *self._competing(recipe, cores)]
            predictor, inputs, scores = hazards.absolute_risks(
                split, self.design.cells, weights, causes, bool(task.shift)
            )
            correction, corrected = Correction(), scores
            if len(causes) > 1:
                people = split.population.subject_id[split.is_training & self._has_competing_event]
                whole, smallest_part = self._unsampled(inputs), len(np.unique(people))
        else:
            correction, corrected = self._corrected(weights, task, predictor, scores)
        if (is_recent := recipe.remedy.recalibrated_on(split.population.index_day[split.is_training])) is not None:
            update, corrected = self._calibration_on(is_recent).fit(correction.apply(scores))
            correction = correction.then(update)
        predictor, used = narrowed(predictor, inputs, recipe.learner.forced_columns)
        rarest, fewest = self._support(whole, inputs.only(used), predictor, smallest_part)
        if not len(used) and isinstance(predictor, Linear) and split.calibrates:
            rate = np.average(split.labels, weights=split.weights_for_leaving(weights))
            correction = Correction(logit(float(rate)) - predictor.intercept)
        note = _note(len(task.whole.inputs.columns), len(used), correction.apply(scores))
        note = note or recipe.learner.note_on(inputs.columns[used])
        return Trained(self, tuned, predictor, inputs.only(used), correction, scores, corrected, rarest, fewest, note)

    @cached_property
    def moments(self) -> Moments:
        """Return the moments of every column over the training rows."""
        return Moments.of(self.design, self.split.population.rows[self.split.is_training])

    def selected(self, recipe: Recipe, tuned: Tuned) -> list[list[int]]:
        """Return the columns of the design that each fold kept, under the settings that tuning chose."""
        chosen, parts = recipe.pinned(tuned.best.settings), range(len(self.split.in_fold))
        return [self.preparation.training_for(chosen, part).inputs.columns.tolist() for part in parts]

    def task(self, recipe: Recipe, cores: Cores) -> TuningTask:
        """Return the prepared folds and the scorer that a learner tunes itself with."""
        return TuningTask(
            folds=cores.map(partial(self.preparation.fold_for, recipe), range(len(self.split.in_fold))),
            repeats=len(self.split.repeats),
            make_whole=partial(self.preparation.training_for, recipe, WHOLE),
            event_rate=float(np.average(self.split.labels, weights=self.preparation.fitting_weights(recipe))),
            scorer=self._scorer,
            is_calibrated=recipe.effective(*self.split.training_counts).needs_calibration(self.method.training),
            rules=self.method.training,
            min_persons=self.method.preprocessing.min_persons,
            seed=self.method.seed,
            cores=cores,
            has_no_level=recipe.learner.scores == "log_hazards",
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
        self, weights: np.ndarray, task: TuningTask, predictor: Predictor, scores: np.ndarray
    ) -> tuple[Correction, np.ndarray]:
        """Return a classifier's correction, and its held-out log-odds."""
        calibration = Calibration(self.split, weights, are_log_odds=not task.is_calibrated)
        if task.is_calibrated or self.split.calibrates or (task.shift and self.method.training.correction == "auto"):
            correction, corrected = calibration.fit(scores)
            return calibration.levelled(correction, scores, predictor, task.whole), corrected
        return Correction(task.shift), scores + task.shift

    @cached_property
    def _scorer(self) -> Scorer:
        split, order = self.split, self.split.held_out_order.ravel()
        averaged = (
            split.in_fold if self.method.training.average == "folds" else [split.is_training] * len(split.repeats)
        )
        ends = np.cumsum([rows.sum() for rows in averaged])
        weights = None if (of_rows := split.scoring_weights()) is None else of_rows[order]
        return Scorer(
            split.labels[order], weights, list(map(slice, [0, *ends[:-1]], ends)), self.method.training.metric
        )

    def _calibration_on(self, is_recent: np.ndarray) -> Calibration:
        weights = np.zeros(len(self.split.labels))
        weights[self.split.is_training] = is_recent
        if self.split.within(weights > 0).reason_to_skip():
            raise Unworkable("the recent rows have too few events to recalibrate on. Lengthen the window")
        return Calibration(self.split, weights)

    @property
    def _has_competing_event(self) -> np.ndarray:
        assert self.split.population.follow_up
        return self.split.population.follow_up.status == COMPETING

    def _competing(self, recipe: Recipe, cores: Cores) -> list[hazards.Cause]:
        """Return the model of the competing event, if there is one. It has the same folds and is never sampled."""
        if not self._has_competing_event[self.split.is_training].any():
            return []
        split, shape = self.split.relabelled(self._has_competing_event), self.split.held_out_order.shape
        if not split.has_enough_events(self.method.minimum_events.training):
            return [(Linear(0.0, np.empty(0)), Inputs(np.arange(0), np.empty(0)), np.zeros(shape))]
        tuned, task = replace(self, split=split)._tune(recipe._replace(sampler=NO_SAMPLING), cores)
        predictor = Curved.of(tuned.refit().predictor, task.whole.splines)
        return [(predictor, task.whole.inputs, tuned.held_out_scores.reshape(shape))]

    def _unsampled(self, inputs: Inputs) -> Sample:
        return self.preparation.sample(self.split.is_training.astype(np.int64), inputs)

    def _support(self, whole: Sample, inputs: Inputs, predictor: Predictor, part: int | None) -> tuple[int, int]:
        """Return the number of people behind the rarest covariate, and behind the smallest part of the model."""
        in_classes = support.people_in_the_rarer_class(whole)
        # That a tree uses a covariate says only that it is common enough among all training rows.
        behind = self._unsampled(inputs) if isinstance(predictor, Trees) else replace(whole, inputs=inputs)
        rarest = int(support.people_per_column(behind).min(initial=in_classes))
        bending = people_behind(Curved.parts(predictor)[1], behind)
        return rarest, 1 if predictor.holds_rows else min(part or rarest, bending or rarest, rarest, in_classes)


def narrowed(predictor: Predictor, inputs: Inputs, forced: Sequence[Sequence[int]]) -> tuple[Predictor, np.ndarray]:
    """Return the predictor on the inputs that it uses, and their places.

    A linear model keeps a column of each forced predictor, even if all that predictor's coefficients are 0.
    """
    if not isinstance(predictor, Linear | Curved):
        return predictor.narrowed()
    used, places = predictor.narrowed()[1], (np.flatnonzero(np.isin(inputs.columns, own)) for own in forced)
    return predictor.narrowed([own[0] for own in places if len(own) and not np.isin(own, used).any()])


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
    """Return the model that gives everyone the event rate, for when no covariate is common enough to tune on."""
    rates = [logit(fold.training.event_rate) for fold in task.folds]
    scores = np.repeat(rates, [len(fold.held_out.rows) for fold in task.folds])
    flat = Linear(logit(task.whole.event_rate), np.zeros(task.whole.width))
    return Tuned(task.trial({}, scores), scores, [], lambda: Fitted(flat))
