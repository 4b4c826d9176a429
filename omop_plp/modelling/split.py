"""A stratified split by person."""

import numpy as np

from omop_plp.hashing import lottery
from omop_plp.study.settings import SplitRules

TEST = -1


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
