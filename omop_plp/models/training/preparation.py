"""From a split to each fold's training rows: filtered, imputed, sampled and narrowed, all within the fold.

What is costly is done once and shared between the models of an outcome.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.hashing import derive_seed
from omop_plp._utils.memo import Memo
from omop_plp.data.design import DesignMatrix
from omop_plp.models.preprocess.inputs import Inputs, column_counts, learn_inputs
from omop_plp.models.preprocess.sample import Fold, Sample
from omop_plp.models.preprocess.samplers import NO_SAMPLING, Sampler
from omop_plp.models.preprocess.selectors import Ranker
from omop_plp.models.training import support
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.split import Split

# The part that holds all training rows. The others are the folds, by number.
WHOLE = -1
_SAMPLERS_AT_HAND, _RANKINGS_AT_HAND = 4, 10_000


@dataclass
class Preparation(Split):
    design: DesignMatrix

    def __post_init__(self) -> None:
        super().__post_init__()
        self._resampled, self._rankings = Memo(_SAMPLERS_AT_HAND * (len(self.in_fold) + 1)), Memo(_RANKINGS_AT_HAND)
        self._drawn, self._inputs = Memo(_SAMPLERS_AT_HAND * len(self.repeats)), Memo(len(self.in_fold) + 1)
        self._counts, self._weights = Memo(len(self.in_fold)), Memo(_SAMPLERS_AT_HAND)

    def fold_for(self, recipe: Recipe, part: int) -> Fold:
        """The recipe has one value for each setting of its sampler and its selector."""
        training = self.training_for(recipe, part)
        return Fold(training, self.sample(self.in_fold[part].astype(np.int64), training.inputs))

    def training_for(self, recipe: Recipe, part: int) -> Sample:
        selector = recipe.selector
        if not isinstance(selector, Ranker):
            sample = self._sampled(recipe, part)
        elif selector.when == "before_sampling":
            sample = self._sampled(recipe, part, self._kept(recipe._replace(sampler=NO_SAMPLING), selector, part))
        else:
            sample = self._sampled(recipe, part).only_columns(self._kept(recipe, selector, part))
        return self._with_supported_columns(sample, part) if recipe.learner.is_linear else sample

    def sample(self, copies: np.ndarray, inputs: Inputs, weights: np.ndarray | float = 1.0) -> Sample:
        population, used = self.population, copies > 0
        return Sample(
            self.design.cells,
            population.rows[used],
            inputs,
            population.subject_id[used],
            self.method.training.min_leaf_persons,
            self.labels[used],
            copies[used],
            (copies * weights)[used],
            population.follow_up.time[used] if population.follow_up else None,
        )

    def row_weights(self, recipe: Recipe) -> np.ndarray:
        weights = np.zeros(len(self.labels))
        weights[self.is_training] = recipe.remedy.weights(self.population.index_day[self.is_training])
        return weights

    def weights_for_leaving(self, counts: np.ndarray, risks: np.ndarray | None = None) -> np.ndarray:
        """Return these counts, reduced for the rows that left early. Only rows that count have any influence."""
        return self.population.follow_up.exposure_weights(counts, risks) if self.population.follow_up else counts

    def fitting_weights(self, recipe: Recipe) -> np.ndarray:
        if not self._allows_for_leaving(recipe):
            return self.row_weights(recipe)
        return self._weights.get(recipe.remedy, lambda: self.weights_for_leaving(self.row_weights(recipe)))

    @cached_property
    def minority(self) -> bool:
        return bool(self.training_labels.mean() <= 0.5)

    def _sampled(self, recipe: Recipe, part: int, kept: np.ndarray | None = None) -> Sample:
        sampler = recipe.sampler
        if not sampler.is_needed(int(self.training_labels.sum()), len(self.training_labels)):
            sampler = NO_SAMPLING

        def make() -> Sample:
            repeat = max(part, 0) // self.method.split.folds
            copies = self._drawn.get((_key(sampler), repeat), lambda: self._copies(sampler, repeat))
            sample = self.sample(copies * self._rows_of(part), self._inputs_of(part), self.fitting_weights(recipe))
            sample = sample if kept is None else sample.only_columns(kept)
            return sampler.resample(sample, self.minority, self.method.seed) if sample.width else sample

        key = (
            _key(sampler),
            self._allows_for_leaving(recipe),
            recipe.remedy,
            part,
            None if kept is None else kept.tobytes(),
        )
        return make() if sampler.is_random else self._resampled.get(key, make)

    def _copies(self, sampler: Sampler, repeat: int) -> np.ndarray:
        """Each fold is drawn from once, and only ever trained on in that form."""
        copies, folds = np.zeros(len(self.labels), np.int64), self.method.split.folds
        for number in range(repeat * folds, (repeat + 1) * folds):
            rows = self.in_fold[number]
            copies[rows] = sampler.copies(self.labels[rows], self.minority, derive_seed(self.method.seed, number))
        return copies

    def _kept(self, recipe: Recipe, ranker: Ranker, part: int) -> np.ndarray:
        def rank() -> np.ndarray:
            sample = self._sampled(recipe, part)
            return ranker.ranking(sample, self.method.seed) if sample.width else np.arange(0)

        key = _key(recipe.sampler), self._allows_for_leaving(recipe), recipe.remedy, ranker.name, ranker.depth, part
        return np.sort(self._rankings.get(key, rank)[: ranker.keep[0]])

    def _with_supported_columns(self, sample: Sample, part: int) -> Sample:
        """A coefficient rests only on the people who were fitted. Undersampling makes them fewer."""
        if len(sample.rows) == self._rows_of(part).sum() and self._has_one_row_each:
            return sample
        people = support.people_per_column(sample)
        return sample.only_columns(np.flatnonzero(people >= self._least_persons(part)))

    def _allows_for_leaving(self, recipe: Recipe) -> bool:
        return bool(self.population.follow_up) and recipe.learner.takes_censoring_weights

    def _least_persons(self, part: int) -> int:
        """Folds train on fewer rows. With the same floor, tuning would miss covariates that the final fit can use."""
        rules, folds = self.method.preprocessing, self.method.split.folds
        if part == WHOLE:
            return rules.min_persons
        return rules.min_persons_in_folds or max(rules.min_persons * (folds - 1) // folds, 1)

    @cached_property
    def _has_one_row_each(self) -> bool:
        return bool(changes(self.population.subject_id[self.is_training]).all())

    def _rows_of(self, part: int) -> np.ndarray:
        return self.is_training if part == WHOLE else self.is_training & ~self.in_fold[part]

    def _inputs_of(self, part: int) -> Inputs:
        def learn() -> Inputs:
            # Persons lie in one fold, so counts add up.
            folds = self.method.split.folds
            first = max(part, 0) // folds * folds
            counts = sum(self._counts_in(number) for number in range(first, first + folds) if number != part)
            rows = self.population.rows[self._rows_of(part)]
            rules = self.method.preprocessing.model_copy(update={"min_persons": self._least_persons(part)})
            return learn_inputs(self.design, rows, np.asarray(counts), rules)

        return self._inputs.get(part, learn)

    def _counts_in(self, number: int) -> np.ndarray:
        def count() -> np.ndarray:
            own = self.in_fold[number]
            return column_counts(self.design.cells, self.population.rows[own], self.population.subject_id[own])

        return self._counts.get(number, count)


def _key(sampler: Sampler) -> str:
    return str(sampler.as_entry())
