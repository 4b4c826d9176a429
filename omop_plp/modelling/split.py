"""A stratified split by person."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from omop_plp.dataset.population import Population
from omop_plp.hashing import lottery
from omop_plp.study.settings import SplitRules, Study

TEST, _UNUSED = -1, -2


@dataclass
class Split:
    population: Population
    study: Study

    def __post_init__(self) -> None:
        self.labels = self.population.labels
        self.fold = assign_folds(self.population.subject_id, self.labels, self.study.split, self.study.seed)
        self._index()

    def thinned(self, fraction: float) -> Self:
        """With this share of the training persons. The rest are in no fold, and the test set is unchanged."""
        smaller = replace(self)
        tickets = lottery(self.population.subject_id, self.study.seed, "learning curve") / 2.0**64
        smaller.fold = np.where((self.fold == TEST) | (tickets <= fraction), self.fold, _UNUSED)
        smaller._index()
        return smaller

    def _index(self) -> None:
        self.is_test, self.is_training = self.fold == TEST, self.fold >= 0
        self.training_labels = self.labels[self.is_training]
        self.in_fold = [self.fold == number for number in range(self.study.split.folds)]
        # The training rows, fold after fold.
        self.held_out_order = np.concatenate([np.flatnonzero(rows) for rows in self.in_fold])

    def reason_to_skip(self) -> str | None:
        minimum = self.study.minimum_events
        others, events = np.bincount(self.training_labels, minlength=2)
        if min(events, others) < minimum.training:
            rarer = f"{events} events" if events <= others else f"{others} non-events"
            return f"the training rows have {rarer}, and minimum_events.training is {minimum.training}"
        if (tested := self.labels[self.is_test].sum()) < minimum.test:
            return f"the test rows have {tested} events, and minimum_events.test is {minimum.test}"
        if any(len(set(self.labels[rows].tolist())) < 2 for rows in self.in_fold):
            return f"too few persons have the rarer class to fill {len(self.in_fold)} folds"
        return None


def assign_folds(subject_ids: np.ndarray, labels: np.ndarray, rules: SplitRules, seed: int) -> np.ndarray:
    """For each row, its fold or TEST. Persons are stratified by whether any of their rows has the event."""
    persons, person_of_row = np.unique(subject_ids, return_inverse=True)
    has_event = np.bincount(person_of_row, labels, len(persons)) > 0
    drawn = np.argsort(lottery(persons, seed, "split"))
    fold = np.empty(len(persons), np.int64)
    for stratum in (drawn[has_event[drawn]], drawn[~has_event[drawn]]):
        tested = int(len(stratum) * rules.test_fraction + 1e-9)
        fold[stratum[:tested]] = TEST
        fold[stratum[tested:]] = np.arange(len(stratum) - tested) % rules.folds
    return fold[person_of_row]
