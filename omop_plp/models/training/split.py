"""Assigns rows to training folds and to the test set. All of a person's rows are on one side."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.hashing import derive_seed, seeded_hash
from omop_plp._utils.periods import day_number
from omop_plp.data.population import Population
from omop_plp.models.training.remedies import Remedy
from omop_plp.study.settings import Method, SplitRules
from omop_plp.study.skipping import Skip

TEST, UNUSED = -1, -2
# A part is one set of rows to fit on: all but one fold, known by that fold's number, or all training rows.
WHOLE = -1


@dataclass
class Split:
    population: Population
    method: Method
    # For each row, its fold in the first repeat, TEST or UNUSED. By default, as the study says.
    fold: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64), kw_only=True)

    def __post_init__(self) -> None:
        rules, self.labels = self.method.split, self.population.labels
        if not len(self.fold):
            self.fold = first_folds(self.population, rules, self.method.seed)
        self.is_test, self.is_training = self.fold == TEST, self.fold >= 0
        self.training_labels = self.labels[self.is_training]
        self.repeats = [self.fold, *(self._refolded(self.fold, "repeat", number) for number in range(1, rules.repeats))]
        self.in_fold = [fold == number for fold in self.repeats for number in range(rules.folds)]
        self.training_counts = int(self.training_labels.sum()), len(self.training_labels)  # events and rows
        self.minority = 2 * self.training_counts[0] <= self.training_counts[1]  # the label of the rarer class
        # For each repeat, the training rows fold after fold.
        self.held_out_order = np.concatenate([np.flatnonzero(rows) for rows in self.in_fold]).reshape(rules.repeats, -1)

    def trains(self, part: int) -> np.ndarray:
        """Return which rows a part is fitted on."""
        return self.is_training if part == WHOLE else self.is_training & ~self.in_fold[part]

    def repeat_of(self, part: int) -> int:
        return max(part, 0) // self.method.split.folds

    def folds_of(self, repeat: int) -> range:
        return range(repeat * self.method.split.folds, (repeat + 1) * self.method.split.folds)

    def row_weights(self, remedy: Remedy) -> np.ndarray:
        """Return the weight that a remedy gives each row, which is 0 outside the training rows."""
        weights = np.zeros(len(self.labels))
        weights[self.is_training] = remedy.weights(self.population.index_day[self.is_training])
        return weights

    def weights_for_leaving(self, weights: np.ndarray, risks: np.ndarray | None = None) -> np.ndarray:
        """Return these weights, reduced for the rows that left early. A row of weight 0 has no influence on them."""
        return self.population.follow_up.exposure_weights(weights, risks) if self.population.follow_up else weights

    def scoring_weights(self) -> np.ndarray | None:
        """Return how much each held-out row counts in tuning, unless all count alike."""
        return self.weights_for_leaving(1.0 * self.is_training) if self.population.follow_up else None

    def relabelled(self, labels: np.ndarray) -> Self:
        """Return the split with the same folds and another outcome."""
        other = replace(self, population=replace(self.population, outcome_count=labels.astype(np.int64)))
        other.repeats, other.in_fold, other.held_out_order = self.repeats, self.in_fold, self.held_out_order
        return other

    def thinned(self, fraction: float) -> Self:
        """Return the split with this share of the training persons, and the same test set."""
        hashes = seeded_hash(self.population.subject_id, self.method.seed, "learning curve") / 2.0**64
        return replace(self, fold=np.where(self.is_test | (hashes <= fraction), self.fold, UNUSED))

    def within(self, is_kept: np.ndarray) -> Self:
        """Return the split with only these of the training rows, in new folds."""
        return replace(self, fold=self._refolded(np.where(self.is_test | is_kept, self.fold, UNUSED), "within"))

    @cached_property
    def outer(self) -> list[Self]:
        """Return the splits of a nested cross-validation. Between them, they test every row once."""
        if not (count := self.method.split.outer_folds):
            return []
        side = assign_folds(self.population.subject_id, self.labels, 0, count, derive_seed(self.method.seed, "outer"))
        return [replace(self, fold=self._refolded(np.where(side == one, TEST, 0), one)) for one in range(count)]

    @property
    def calibrates(self) -> bool:
        return self.method.training.calibrate and self.method.training.correction == "auto"

    @cached_property
    def person_numbers(self) -> np.ndarray:
        return np.cumsum(changes(self.population.subject_id)) - 1

    def reason_to_skip(self) -> Skip | None:
        minimum, rules = self.method.minimum_events, self.method.split
        others, events = np.bincount(self.training_labels, minlength=2)
        if min(events, others) < minimum.training:
            rarer = f"{events} events" if events <= others else f"{others} non-events"
            reason = f"the training rows have {rarer}, and minimum_events.training is {minimum.training}"
            return Skip("few_training_events", reason)
        is_nested = bool(rules.outer_folds) and not self.is_test.any()
        if (tested := self.labels[self.is_training if is_nested else self.is_test].sum()) < minimum.test:
            reason = f"the test rows have {tested} events, and minimum_events.test is {minimum.test}"
            return Skip("few_test_events", reason)
        if rules.by == "time" and not self.is_test.any():
            return Skip.because("no_test_rows")
        if (follow_up := self.population.follow_up) and not follow_up[self.is_training].reaches_horizon:
            return Skip.because("short_follow_up")
        if not all(split.has_enough_events(1) for split in (self, *(self.outer if is_nested else ()))):
            return Skip("unfilled_folds", f"too few persons have the rarer class to fill {rules.folds} folds")
        return None

    def has_enough_events(self, least: int) -> bool:
        """Return whether each class has at least `least` training rows, and one in every fold."""
        is_known = ~self.population.follow_up.is_lost if self.population.follow_up else True
        are_filled = all(len(np.unique(self.labels[rows & is_known])) == 2 for rows in self.in_fold)
        return are_filled and bool(np.bincount(self.training_labels).min() >= least)

    def held_out_parts(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield, for each fold, its repeat and its places in that row of `held_out_order`."""
        for repeat, (fold, order) in enumerate(zip(self.repeats, self.held_out_order, strict=True)):
            yield from ((repeat, fold[order] == number) for number in range(self.method.split.folds))

    def _refolded(self, fold: np.ndarray, *purpose: object) -> np.ndarray:
        return _with_folds(fold, self.population, self.method.split.folds, derive_seed(self.method.seed, *purpose))


def stated_test_fractions(rules: SplitRules) -> dict[str, float]:
    """Return the test set's stated share of the rows and of the events, or NaN where the study states none."""
    fraction = np.nan if rules.test_from or rules.outer_folds else rules.test_fraction or np.nan
    return {"rows": fraction, "events": np.nan if rules.by == "time" else fraction}


def first_folds(population: Population, rules: SplitRules, seed: int) -> np.ndarray:
    if rules.by == "time" and len(population.rows):
        return _with_folds(_sides_in_time(population, rules), population, rules.folds, seed)
    test_fraction = 0 if rules.outer_folds else rules.test_fraction
    return assign_folds(population.subject_id, population.labels, test_fraction, rules.folds, seed)


def assign_folds(
    subject_ids: np.ndarray, labels: np.ndarray, test_fraction: float, folds: int, seed: int
) -> np.ndarray:
    """Return each row's fold or TEST. Persons are stratified by whether any of their rows has the event."""
    persons, person_of_row = np.unique(subject_ids, return_inverse=True)
    has_event = np.bincount(person_of_row, labels, len(persons)) > 0
    drawn = np.argsort(seeded_hash(persons, seed, "split"))
    fold = np.empty(len(persons), np.int64)
    for stratum in (drawn[has_event[drawn]], drawn[~has_event[drawn]]):
        tested = int(len(stratum) * test_fraction + 1e-9)
        fold[stratum[:tested]] = TEST
        fold[stratum[tested:]] = np.arange(len(stratum) - tested) % folds
    return fold[person_of_row]


def _with_folds(sides: np.ndarray, population: Population, folds: int, seed: int) -> np.ndarray:
    """Return `sides` with a fold in place of each training row's value."""
    fold, is_training = sides.copy(), sides >= 0
    fold[is_training] = assign_folds(population.subject_id[is_training], population.labels[is_training], 0, folds, seed)
    return fold


def _sides_in_time(population: Population, rules: SplitRules) -> np.ndarray:
    """Return TEST for later rows, and UNUSED for a row of a tested person or whose risk window reaches them."""
    days = population.index_day
    earlier = min(len(days) - int(len(days) * rules.test_fraction + 1e-9), len(days) - 1)
    first_day = day_number(rules.test_from) if rules.test_from else np.sort(days)[earlier]
    is_test = days >= first_day
    is_unused = (population.last_risk_day >= first_day) | np.isin(population.subject_id, population.subject_id[is_test])
    return np.select([is_test, is_unused], [TEST, UNUSED], 0)
