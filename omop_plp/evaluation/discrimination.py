"""How well scores rank events above non-events."""

from functools import cached_property

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.jit import kernel
from omop_plp.evaluation.estimate import NotEstimable

_SEARCHES_AT_ONCE = 64


class _Class:
    """The sorted scores of the events, or of the others."""

    def __init__(self, scores: np.ndarray, weights: np.ndarray | None, is_member: np.ndarray) -> None:
        self.weights = None
        if weights is None:
            self.scores = np.sort(scores[is_member])
            self._so_far = np.arange(len(self.scores) + 1.0)
        else:
            rows = np.flatnonzero(is_member & (weights > 0))
            rows = rows[np.argsort(scores[rows])]
            self.scores, self.weights = scores[rows], weights[rows]
            self._so_far = np.r_[0.0, np.cumsum(self.weights)]
        self.size = len(self.scores) if weights is None else float(self._so_far[-1])

    def below(self, scores: np.ndarray, with_ties: bool) -> np.ndarray:
        return self._so_far[np.searchsorted(self.scores, scores, "right" if with_ties else "left")]

    def share_below(self, scores: np.ndarray) -> np.ndarray:
        """Return the share of this class that is below each score. Ties count half."""
        is_first, shares = changes(self.scores), np.empty(len(scores))
        before = self._so_far[np.append(is_first, True)] / self.size
        levels = np.append(self.scores[is_first], np.inf).astype(float)
        _fill_shares_below(levels, np.append(before, 1.0), np.require(scores, float, ["C", "W"]), shares)
        return shares


@kernel
def _fill_shares_below(levels: np.ndarray, before: np.ndarray, scores: np.ndarray, shares: np.ndarray) -> None:
    """`levels` ascend to infinity. `before` has the share of the class below each of them, and then 1.

    The binary searches of several scores advance together and without branches, so their reads of memory overlap.
    """
    places = np.empty(_SEARCHES_AT_ONCE, np.uint64)
    for first in range(0, len(scores), _SEARCHES_AT_ONCE):
        own, span, places[:] = scores[first : first + _SEARCHES_AT_ONCE], len(levels), 0
        while span > 1:
            half, span = np.uint64(span // 2), span - span // 2
            for row in range(len(own)):
                places[row] += half * np.uint64(levels[places[row] + half - np.uint64(1)] < own[row])
        for row in range(len(own)):
            after_ties = places[row] + np.uint64(levels[places[row]] == own[row])
            shares[first + row] = (before[places[row]] + before[after_ties]) / 2


class Ranking:
    """The scores of each class, sorted at most once for all statistics. The AUROC needs only the events sorted."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> None:
        self._labels, self._scores, self._weights = labels, scores, weights
        self.events, self._of_others = _Class(scores, weights, labels), self._weighted(1.0 * ~labels)
        if not self.events.size or not self._of_others.any():
            raise NotEstimable("there are no events" if not self.events.size else "everyone has the event")

    @cached_property
    def others(self) -> _Class:
        return _Class(self._scores, self._weights, ~self._labels)

    def auroc(self) -> float:
        return 1 - float(np.average(self.events.share_below(self._scores), weights=self._of_others))

    def auroc_influence(self) -> np.ndarray:
        """Return each row's influence on the AUROC. For independent rows, the squares sum to DeLong's variance."""
        events, others, auroc = self.events.size, self.others.size, self.auroc()
        if min(len(self.events.scores), len(self.others.scores)) < 2:
            raise NotEstimable("an interval needs two rows of each class")
        influence = (1 - self.events.share_below(self._scores) - auroc) / np.sqrt(others * (others - 1.0))
        of_events = self.others.share_below(self._scores[self._labels])
        influence[self._labels] = (of_events - auroc) / np.sqrt(events * (events - 1.0))
        return self._weighted(influence)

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
        return self._weighted(influence) / self.events.size

    def best_f1_cut(self) -> float:
        true, false = self._steps[1]
        return float(self._cuts[np.argmax(true / (true + false + self.events.size))])

    def operating_points(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return cuts, with the sensitivity and the specificity of flagging every score at or above each."""
        true, false = self._steps[1]
        return self._cuts, true / self.events.size, 1 - false / self.others.size

    def _weighted(self, of_rows: np.ndarray) -> np.ndarray:
        return of_rows if self._weights is None else of_rows * self._weights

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
