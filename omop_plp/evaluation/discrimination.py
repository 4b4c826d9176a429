"""How well scores rank events above non-events."""

from functools import cached_property

import numpy as np

from omop_plp.evaluation.estimate import Z_95, Estimate, NotEstimable


class Ranking:
    """The scores of each class, sorted once for every statistic."""

    def __init__(self, labels: np.ndarray, scores: np.ndarray) -> None:
        self.events = np.sort(scores[labels])
        self.others = np.sort(scores[~labels])
        if not len(self.events) or not len(self.others):
            raise NotEstimable("there are no events" if not len(self.events) else "everyone has the event")

    def auroc(self) -> float:
        return float(_share_below(self.others, self.events).mean())

    def auroc_with_interval(self) -> Estimate:
        """DeLong's 95% interval."""
        value = self.auroc()
        if min(len(self.events), len(self.others)) < 2:
            return Estimate(value, note="an interval needs two rows of each class")
        placements = _share_below(self.others, self.events), _share_below(self.events, self.others)
        margin = Z_95 * float(np.sqrt(sum(share.var(ddof=1) / len(share) for share in placements)))
        return Estimate(value, max(value - margin, 0.0), min(value + margin, 1.0))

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

    def max_f1(self) -> float:
        true, false = self._steps[1]
        return float((2 * true / (true + false + len(self.events))).max())

    def sensitivity_at(self, false_positive_rates: np.ndarray) -> np.ndarray:
        """Points of the ROC curve."""
        true, false = np.array(self._steps).transpose(1, 2, 0).reshape(2, -1)
        return np.interp(
            false_positive_rates, np.r_[false / len(self.others), 1 + 1e-12], np.r_[true / len(self.events), 1], left=0
        )

    @cached_property
    def _steps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """True and false positives just above, and at, each distinct score of an event, from the highest down."""
        cuts = self.events[np.r_[True, self.events[1:] > self.events[:-1]]][::-1]
        return [
            (
                len(self.events) - np.searchsorted(self.events, cuts, side),
                len(self.others) - np.searchsorted(self.others, cuts, side),
            )
            for side in ("right", "left")
        ]


def _share_below(ordered: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Ties count half."""
    return (np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")) / (2 * len(ordered))
