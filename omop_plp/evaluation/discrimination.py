"""How well scores rank events above non-events."""

from functools import cached_property

import numpy as np

from omop_plp.arrays import changes
from omop_plp.evaluation.estimate import NotEstimable


class Ranking:
    """The scores of each class, sorted once for every statistic."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        self._labels, self._scores = labels, scores
        self.events = np.sort(scores[labels])
        self.others = np.sort(scores[~labels])
        if not len(self.events) or not len(self.others):
            raise NotEstimable("there are no events" if not len(self.events) else "everyone has the event")

    def auroc(self) -> float:
        return float(_share_below(self.others, self.events).mean())

    def auroc_influence(self) -> np.ndarray:
        """Scaled so that, for independent rows, its squares sum to DeLong's variance."""
        events, others, auroc = len(self.events), len(self.others), self.auroc()
        if min(events, others) < 2:
            raise NotEstimable("an interval needs two rows of each class")
        influence = (1 - _share_below(self.events, self._scores) - auroc) / np.sqrt(others * (others - 1.0))
        of_events = _share_below(self.others, self._scores[self._labels])
        influence[self._labels] = (of_events - auroc) / np.sqrt(events * (events - 1.0))
        return influence

    def auprc(self) -> float:
        """The exact integral of Davis and Goadrich's interpolation, as in R's PRROC."""
        (true_before, false_before), (true, false) = self._steps
        gained, flagged_before = true - true_before, true_before + false_before
        flagged_per_event = (true + false - flagged_before) / gained
        growth = np.log((true + false) / np.maximum(flagged_before, 1))
        areas = (gained + (true_before - flagged_before / flagged_per_event) * growth) / flagged_per_event
        return float(areas.sum() / len(self.events))

    def average_precision(self) -> float:
        (true_before, _), (true, false) = self._steps
        return float(((true - true_before) * true / (true + false)).sum() / len(self.events))

    @cached_property
    def precision_influence(self) -> np.ndarray:
        """A row adds to those flagged at the score of each event at or below it; an event has a precision too."""
        (true_before, _), (true, false) = self._steps
        precision, pull = true / (true + false), (true - true_before) / (true + false)
        cuts_above = len(self._cuts) - np.searchsorted(self._cuts[::-1], self._scores, "right")
        as_flagged, as_event = (np.r_[np.cumsum(terms[::-1])[::-1], 0] for terms in (pull * precision, pull))
        influence, own = -as_flagged[cuts_above], cuts_above[self._labels]
        influence[self._labels] += as_event[own] + precision[own] - self.average_precision()
        return influence / len(self.events)

    def best_f1_cut(self) -> float:
        true, false = self._steps[1]
        return float(self._cuts[np.argmax(true / (true + false + len(self.events)))])

    @cached_property
    def _cuts(self) -> np.ndarray:
        """Each distinct score of an event, from the highest down."""
        return self.events[changes(self.events)][::-1]

    @cached_property
    def _steps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """True and false positives just above, and at, each cut."""
        return [
            (
                len(self.events) - np.searchsorted(self.events, self._cuts, side),
                len(self.others) - np.searchsorted(self.others, self._cuts, side),
            )
            for side in ("right", "left")
        ]


def _share_below(ordered: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Ties count half."""
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (2 * len(ordered))
