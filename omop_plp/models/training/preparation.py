"""Builds the sample that a learner is fitted on, in each fold and for the final fit.

`Preparation.training_for` applies these steps in order, and each is learnt from that part's training rows alone:

1. Rare columns are dropped, and missing values are imputed (`preprocess/inputs.py`).
2. Rows are weighted for the remedy and for censoring.
3. A selector with `when: before_sampling` chooses columns (`preprocess/selectors.py`).
4. A sampler draws, removes or makes rows (`preprocess/samplers/`).
5. Any other selector chooses columns.
6. A linear model loses the columns that too few of the remaining people have.
7. A linear model gains the spline terms of its measured values (`preprocess/knots.py`).

A new step that chooses rows or columns is a sampler or a selector. A new step that changes values must be repeated on
new data, so it belongs to step 1: `learn_inputs` learns it, `Inputs.read` applies it, `model_of` saves it in the
model's `Columns`, and `Model.cells_in` gives it back to `Inputs`. Splines add columns, so the predictor holds them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.hashing import derive_seed
from omop_plp._utils.memo import Memo
from omop_plp.data.design import DesignMatrix
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.knots import learn_splines
from omop_plp.models.preprocess.sample import Fold, Sample
from omop_plp.models.preprocess.samplers import NO_SAMPLING, Sampler
from omop_plp.models.preprocess.selectors import Ranker
from omop_plp.models.training import support
from omop_plp.models.training.fold_inputs import FoldInputs
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.split import Split

_CACHED_SAMPLERS, _CACHED_RANKINGS = 4, 10_000


@dataclass
class Preparation:
    """Caches the costly steps, so that the models of one problem share them."""

    split: Split
    design: DesignMatrix
    named: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        self._inputs, self._seed = FoldInputs(self.split, self.design), self.split.method.seed
        self._resampled, self._rankings = Memo(_CACHED_SAMPLERS * (len(self.split.in_fold) + 1)), Memo(_CACHED_RANKINGS)
        self._drawn, self._weights = Memo(_CACHED_SAMPLERS * len(self.split.repeats)), Memo(_CACHED_SAMPLERS)

    def inputs_of(self, part: int) -> Inputs:
        """Return the columns that are common enough in a part's training rows."""
        return self._inputs.of(part)

    def fold_for(self, recipe: Recipe, part: int) -> Fold:
        """Return a fold's training sample and its held-out rows, which are never sampled."""
        training = self.training_for(recipe, part)
        held_out = self.sample(self.split.in_fold[part].astype(np.int64), training.inputs)
        return Fold(training, replace(held_out, splines=training.splines))

    def training_for(self, recipe: Recipe, part: int) -> Sample:
        """Return the sample to fit on. The recipe has one value for each setting of its sampler and its selector."""
        selector = recipe.selector
        if not isinstance(selector, Ranker):
            sample = self._sampled(recipe, part)
        elif selector.when == "before_sampling":
            sample = self._sampled(recipe, part, self._selected(recipe._replace(sampler=NO_SAMPLING), selector, part))
        else:
            sample = self._sampled(recipe, part).only_columns(self._selected(recipe, selector, part))
        sample = self._with_supported_columns(sample, part) if recipe.learner.is_linear else sample
        if rules := recipe.learner.splines_from(self.split.method.preprocessing.splines):
            return replace(sample, splines=learn_splines(sample, rules, self.named, self._inputs.min_persons(part)))
        return sample

    def sample(self, copies: np.ndarray, inputs: Inputs, weights: np.ndarray | float = 1.0) -> Sample:
        """Return the sample that has this many copies of each row of the population."""
        population, used = self.split.population, copies > 0
        return Sample(
            self.design.cells,
            population.rows[used],
            inputs,
            population.subject_id[used],
            self.split.method.training.min_leaf_persons,
            self.split.labels[used],
            copies[used],
            (copies * weights)[used],
            population.follow_up.time[used] if population.follow_up else None,
            scaling=self.split.method.preprocessing.scaling,
        )

    def fitting_weights(self, recipe: Recipe) -> np.ndarray:
        """Return each row's weight for the remedy and for censoring, before any sampling."""
        split, remedy = self.split, recipe.remedy
        if not self._allows_for_leaving(recipe):
            return split.row_weights(remedy)
        return self._weights.get(remedy, lambda: split.weights_for_leaving(split.row_weights(remedy)))

    def _sampled(self, recipe: Recipe, part: int, columns: np.ndarray | None = None) -> Sample:
        split, repeat = self.split, self.split.repeat_of(part)
        sampler = recipe.effective(*split.training_counts).sampler

        def make() -> Sample:
            copies = self._drawn.get((str(sampler.as_entry()), repeat), lambda: self._copies(sampler, repeat))
            sample = self.sample(copies * split.trains(part), self._inputs.of(part), self.fitting_weights(recipe))
            sample = sample if columns is None else sample.only_columns(columns)
            return sampler.resample(sample, split.minority, self._seed) if sample.width else sample

        key = self._key(recipe, part), None if columns is None else columns.tobytes()
        return make() if sampler.is_random else self._resampled.get(key, make)

    def _copies(self, sampler: Sampler, repeat: int) -> np.ndarray:
        """Return how often each row is drawn. A fold is drawn from once, so it is the same in every training set."""
        split, copies = self.split, np.zeros(len(self.split.labels), np.int64)
        for fold in split.folds_of(repeat):
            rows = split.in_fold[fold]
            copies[rows] = sampler.copies(split.labels[rows], split.minority, derive_seed(self._seed, fold))
        return copies

    def _selected(self, recipe: Recipe, ranker: Ranker, part: int) -> np.ndarray:
        def rank() -> np.ndarray:
            sample = self._sampled(recipe, part)
            return ranker.ranking(sample, self._seed) if sample.width else np.arange(0)

        ranking = self._rankings.get((self._key(recipe, part), ranker.name, ranker.depth), rank)
        is_forced = np.isin(self._inputs.of(part).columns, [*chain(*recipe.learner.forced_columns)])
        return np.union1d(ranking[: ranker.keep[0]], np.flatnonzero(is_forced))

    def _with_supported_columns(self, sample: Sample, part: int) -> Sample:
        if len(sample.rows) == self.split.trains(part).sum() and self._has_one_row_each:
            return sample
        return sample.only_columns(np.flatnonzero(support.people_per_column(sample) >= self._inputs.min_persons(part)))

    def _key(self, recipe: Recipe, part: int) -> tuple[object, ...]:
        """Return everything that decides a part's sampled rows and their weights."""
        return str(recipe.sampler.as_entry()), self._allows_for_leaving(recipe), recipe.remedy, part

    def _allows_for_leaving(self, recipe: Recipe) -> bool:
        return bool(self.split.population.follow_up) and recipe.learner.takes_censoring_weights

    @cached_property
    def _has_one_row_each(self) -> bool:
        return bool(changes(self.split.population.subject_id[self.split.is_training]).all())
