"""Times to an event, some of them censored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

CENSORED, EVENT, COMPETING = 0, 1, 2


@dataclass(frozen=True)
class FollowUp:
    """Whoever reaches the horizon without an event is censored there."""

    time: np.ndarray
    status: np.ndarray
    horizon: float

    @classmethod
    def until(cls, horizon: float, time: np.ndarray, status: np.ndarray) -> "FollowUp":
        return cls(np.minimum(time, horizon).astype(float), np.where(time > horizon, CENSORED, status), horizon)

    def __getitem__(self, which: np.ndarray | slice) -> "FollowUp":
        return FollowUp(self.time[which], self.status[which], self.horizon)

    @property
    def is_lost(self) -> np.ndarray:
        return (self.status == CENSORED) & (self.time < self.horizon)

    @property
    def reaches_horizon(self) -> bool:
        """Otherwise the last to be followed were lost, and nobody can stand in for them."""
        return not self.is_lost[self.time == self.time.max(initial=0)].any()

    @cached_property
    def chance_uncensored(self) -> np.ndarray:
        """Kaplan and Meier's, just before each row's time. An event comes before a loss at the same time."""
        return self._chance_uncensored(np.ones(len(self.time)))

    @cached_property
    def weights(self) -> np.ndarray:
        """Those whose state at the horizon is known stand in for those who were lost. The weighted share of events
        is Aalen and Johansen's estimate: without competing events, 1 less Kaplan and Meier's."""
        return ~self.is_lost / self.chance_uncensored

    def weights_under(self, counts: np.ndarray) -> np.ndarray:
        """The same, if each row counts this much."""
        return ~self.is_lost * (counts > 0) / np.maximum(self._chance_uncensored(counts), 1e-12)

    def cumulative_risk(self, times: np.ndarray) -> np.ndarray:
        order = np.argsort(self.time)
        so_far = np.r_[0, np.cumsum((self.weights * (self.status == EVENT))[order])] / len(order)
        return so_far[np.searchsorted(self.time[order], times, "right")]

    def _chance_uncensored(self, counts: np.ndarray) -> np.ndarray:
        _, moment = np.unique(self.time, return_inverse=True)
        rows, lost = np.bincount(moment, counts), np.bincount(moment, counts * (self.status == CENSORED))
        could_be_lost = np.r_[np.cumsum(rows[:0:-1])[::-1], 0] + lost
        return np.r_[1, np.cumprod(1 - lost / np.maximum(could_be_lost, 1e-300))][moment]
