"""How well scores rank events above non-events."""

from functools import cached_property

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp.evaluation.estimate import NotEstimable


class _Class:
    """The sorted scores of the events, or of the others."""

    def __init__(self, scores: np.ndarray, weights: np.ndarray | None, is_member: np.ndarray) -> None:
        self.weights = self._so_far = None
        if weights is None:
            self.scores = np.sort(scores[is_member])
        else:
            rows = np.flatnonzero(is_member & (weights > 0))
            rows = rows[np.argsort(scores[rows])]
            self.scores, self.weights = scores[rows], weights[rows]
            self._so_far = np.r_[0, np.cumsum(self.weights)]
        self.size = len(self.scores) if self._so_far is None else float(self._so_far[-1])

    def below(self, scores: np.ndarray, with_ties: bool) -> np.ndarray:
        places = np.searchsorted(self.scores, scores, "right" if with_ties else "left")
        return places if self._so_far is None else self._so_far[places]

    def share_below(self, scores: np.ndarray) -> np.ndarray:
        """Return the share of this class that is below each score. Ties count half."""
        return (self.below(scores, False) + self.below(scores, True)) / (2 * self.size)


class Ranking:
    """The scores of each class, sorted once for every statistic."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> None:
        self._labels, self._scores, self._weights = labels, scores, 1.0 if weights is None else weights
        self.events, self.others = _Class(scores, weights, labels), _Class(scores, weights, ~labels)
        if not self.events.size or not self.others.size:
            raise NotEstimable("there are no events" if not self.events.size else "everyone has the event")

    def auroc(self) -> float:
        return float(np.average(self.others.share_below(self.events.scores), weights=self.events.weights))

    def auroc_influence(self) -> np.ndarray:
        """Return each row's influence on the AUROC. For independent rows, the squares sum to DeLong's variance."""
        events, others, auroc = self.events.size, self.others.size, self.auroc()
        if min(len(self.events.scores), len(self.others.scores)) < 2:
            raise NotEstimable("an interval needs two rows of each class")
        influence = (1 - self.events.share_below(self._scores) - auroc) / np.sqrt(others * (others - 1.0))
        of_events = self.others.share_below(self._scores[self._labels])
        influence[self._labels] = (of_events - auroc) / np.sqrt(events * (events - 1.0))
        return influence * self._weights

    def auprc(self) -> float:
        """Return the exact integral of Davis and Goadrich's interpolation, as in R's PRROC."""
        (true_before, false_before), (true, false) = self._steps
        gained, flagged_before = true - true_before, true_before + false_before
        flagged_per_event = (true + false - flagged_before) / gained
        growth = np.log((true + false) / np.maximum(flagged_before, 1))
        areas = (gained + (true_before - flagged_before / flagged_per_event) * growth) / flagged_per_event
        return float(areas.sum() / self.events.size)

    def average_precision(self) -> float:
        (true_before, _), (true, false) = self._steps
        return float(((true - true_before) * true / (true + false)).sum() / self.events.size)

    @cached_property
    def precision_influence(self) -> np.ndarray:
        """Return each row's influence on the average precision.

        A row is flagged at the score of each event at or below it, and an event adds its own precision.
        """
        (true_before, _), (true, false) = self._steps
        precision, pull = true / (true + false), (true - true_before) / (true + false)
        cuts_above = len(self._cuts) - np.searchsorted(self._cuts[::-1], self._scores, "right")
        as_flagged, as_event = (np.r_[np.cumsum(terms[::-1])[::-1], 0] for terms in (pull * precision, pull))
        influence, own = -as_flagged[cuts_above], cuts_above[self._labels]
        influence[self._labels] += as_event[own] + precision[own] - self.average_precision()
        return influence * self._weights / self.events.size

    def best_f1_cut(self) -> float:
        true, false = self._steps[1]
        return float(self._cuts[np.argmax(true / (true + false + self.events.size))])

    def operating_points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return cuts, with the sensitivity and the specificity of flagging every score at or above each."""
        true, false = self._steps[1]
        return self._cuts, true / self.events.size, 1 - false / self.others.size

    @cached_property
    def _cuts(self) -> np.ndarray:
        """Return each distinct score of an event, from the highest down."""
        return self.events.scores[changes(self.events.scores)][::-1]

    @cached_property
    def _steps(self) -> list[tuple[np.ndarray, ...]]:
        """Return true and false positives just above, and at, each cut."""
        return [
            tuple(side.size - side.below(self._cuts, with_ties) for side in (self.events, self.others))
            for with_ties in (True, False)
        ]
