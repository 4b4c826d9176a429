"""Labels and scores, with what several statistics share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omop_plp.data.follow_up import FollowUp
from omop_plp.evaluation.calibration import calibration_line, expit
from omop_plp.evaluation.discrimination import Ranking
from omop_plp.evaluation.smoothing import lowess

# Beyond these log-odds, rounding the risks could tie rows that differ.
_LARGEST_ROUNDED = 7


@dataclass
class Predictions:
    labels: np.ndarray
    scores: np.ndarray
    # Each row's person, numbered from 0. None where nobody has two rows.
    person: np.ndarray | None = None
    # With it, a label says whether the event was seen by the horizon, and every statistic allows for censoring.
    follow_up: FollowUp | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: np.ndarray) -> "Predictions":
        person = None if self.person is None else self.person[which]
        return Predictions(self.labels[which], self.scores[which], person, self.follow_up and self.follow_up[which])

    @property
    def is_survival(self) -> bool:
        return bool(self.follow_up and self.follow_up.is_survival)

    @property
    def weights(self) -> np.ndarray | None:
        return self.follow_up.weights if self.follow_up else None

    def known(self, terms: np.ndarray) -> np.ndarray:
        """Return terms that depend on the label, weighted so that their sum is what it would be if nobody were lost."""
        return terms * self.follow_up.weights if self.follow_up else terms

    def observed_in(self, group: np.ndarray) -> np.ndarray:
        """Return the event rate of each group of rows."""
        return np.bincount(group, self.known(self.labels)) / np.maximum(np.bincount(group, self.weights), 1e-300)

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.labels, self.scores, self.weights)

    @cached_property
    def risks(self) -> np.ndarray:
        return risks_of(self.scores)

    @property
    def events(self) -> np.ndarray:
        """Return the number of events that each row stands for, allowing for censoring."""
        return self.known(1.0 * self.labels)

    @property
    def squared_errors(self) -> np.ndarray:
        return self.known((self.labels - self.risks) ** 2)

    @cached_property
    def calibration_line(self) -> tuple[float, float]:
        return calibration_line(self.labels, self.scores, self.weights)

    @cached_property
    def smooth(self) -> tuple[np.ndarray, np.ndarray]:
        """Return some predicted risks, and the observed risk around each."""
        order = np.argsort(self.scores, kind="stable")
        return lowess(self.risks[order], self.known(self.labels)[order].astype(np.float64))

    @cached_property
    def calibration_errors(self) -> np.ndarray:
        return np.abs(self.risks - np.interp(self.risks, *self.smooth))

    def error(self, influence: np.ndarray) -> float:
        """Return a statistic's standard error from each row's influence, clustered by person."""
        totals = influence if self.person is None else np.bincount(self.person, influence)
        return float(np.sqrt(totals @ totals))

    def ratio(self, numerator: np.ndarray, denominator: np.ndarray) -> tuple[float, np.ndarray]:
        """Return a ratio of two sums over the rows, and each row's influence on it."""
        total = denominator.sum()
        value = float(numerator.sum() / total)
        return value, (numerator - value * denominator) / total


def without_summation_error(scores: np.ndarray) -> np.ndarray:
    """Return the scores so rounded that equal sums of rounded coefficients are tied, whatever their terms."""
    return scores.round(12)


def risks_of(log_odds: np.ndarray) -> np.ndarray:
    """Return the risks, so rounded that one that a table states, such as 0.05, reaches a threshold of that value."""
    risks = expit(log_odds)
    return np.where(np.abs(log_odds) < _LARGEST_ROUNDED, risks.round(12), risks)


def person_numbers(subject_ids: np.ndarray) -> np.ndarray | None:
    persons, numbers = np.unique(subject_ids, return_inverse=True)
    return None if len(persons) == len(subject_ids) else numbers
