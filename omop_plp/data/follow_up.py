"""Times to an event, and the weights that allow for censoring."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

CENSORED, EVENT, COMPETING = 0, 1, 2
# Each stratum needs about this many rows that are followed to the horizon, and none may have under a fifth of that.
_FOLLOWED_IN_A_STRATUM, _MOST_STRATA = 100, 10
# The traits must predict who is lost this well, as a chi-squared statistic. With four traits, p is about 0.02.
_LEAST_EVIDENCE = 12
# Beyond this weight, a few rows would decide every estimate.
_LARGEST_WEIGHT = 50
# A row that was lost at once still counts a little, so that no fit has rows of no weight.
_LEAST_SHARE = 1e-3
# A stratum that was hardly observed is scaled up no further, since it has too few events to bear it.
_LARGEST_BALANCING = 4


@dataclass(frozen=True)
class FollowUp:
    """Each row's time and what ended it. Whoever reaches the horizon without an event is censored there."""

    time: np.ndarray
    status: np.ndarray
    horizon: float
    # Rows by traits, such as age, on which the chance of being lost may depend.
    traits: np.ndarray | None = None
    # Otherwise the outcome is binary, and the times serve only to allow for censoring.
    is_survival: bool = True

    @classmethod
    def until(cls, horizon: float, time: np.ndarray, status: np.ndarray) -> "FollowUp":
        return cls(np.minimum(time, horizon).astype(float), np.where(time > horizon, CENSORED, status), horizon)

    def __getitem__(self, which: np.ndarray | slice) -> "FollowUp":
        rows = np.arange(len(self.time))[which]  # Taking rows by number is much faster than by a mask.
        traits = None if self.traits is None else self.traits.take(rows, axis=0)
        return replace(self, time=self.time[rows], status=self.status[rows], traits=traits)

    @cached_property
    def is_lost(self) -> np.ndarray:
        return (self.status == CENSORED) & (self.time < self.horizon)

    @cached_property
    def reaches_horizon(self) -> bool:
        """Return whether enough rows were followed to the horizon to stand in for those who were lost."""
        last_was_lost = self.is_lost[self.time == self.time.max(initial=0)].any()
        return not last_was_lost and bool(self.weights.max(initial=0) <= _LARGEST_WEIGHT)

    @cached_property
    def chance_uncensored(self) -> np.ndarray:
        """Return each row's chance of not being lost just before its time, by Kaplan and Meier's method."""
        times, moment = self._distinct_times
        stratum = self._strata(self.time >= self.horizon)
        shape, cell = (stratum.max(initial=0) + 1, len(times)), stratum * len(times) + moment
        rows, lost = (
            np.bincount(cell, terms, shape[0] * shape[1]).reshape(shape) for terms in (None, self.status == CENSORED)
        )
        # An event comes before a loss at the same time.
        could_be_lost = np.cumsum(rows[:, ::-1], axis=1)[:, ::-1] - rows + lost
        staying = np.cumprod(1 - lost / np.maximum(could_be_lost, 1), axis=1)
        return np.maximum(np.where(moment > 0, staying[stratum, moment - 1], 1), 1e-12)

    @cached_property
    def weights(self) -> np.ndarray:
        """Return inverse probability of censoring weights, which are 0 for the rows that were lost.

        The weighted share of events is Aalen and Johansen's estimate of the risk.
        """
        return ~self.is_lost / self.chance_uncensored

    def exposure_weights(self, counts: np.ndarray, risks: np.ndarray | None = None) -> np.ndarray:
        """Return each row's count, reduced for a row that was lost to the part of the risk that it was observed for.

        With these weights and the lost as non-events, a fit gives the risk over the whole window. Unlike inverse
        probability weights, they hold when leaving depends on any covariate of the model, and even when nobody with
        some covariate is followed to the horizon. `risks` are estimates for each row; by default all are alike.
        """
        moment = self._distinct_times[1]
        hazards = np.ones(len(counts)) if risks is None else -np.log1p(-np.clip(risks, 1e-9, 1 - 1e-9))

        def steps(cause: int, relative: np.ndarray | float) -> np.ndarray:
            """Return Breslow's estimate of the baseline hazard at each time."""
            at_risk = np.cumsum(np.bincount(moment, counts * relative)[::-1])[::-1]
            return np.bincount(moment, counts * (self.status == cause)) / np.maximum(at_risk, 1e-300)

        counted, stratum = counts > 0, np.zeros(len(counts), np.int64)
        stratum[counted] = self[counted]._strata(counted[counted])
        # If those who leave have higher hazards than `risks` say, the baseline would seem to fall with time.
        for _ in range(3 if stratum.any() else 0):
            expected = counts * hazards * np.cumsum(steps(EVENT, hazards))[moment]
            events = np.bincount(stratum, counts * (self.status == EVENT))
            hazards = hazards * ((events + 1) / (np.bincount(stratum, expected) + 1))[stratum]
        alive = np.cumprod(1 - steps(COMPETING, 1.0))
        baseline = np.cumsum(alive * steps(EVENT, hazards))
        lost = np.flatnonzero(self.is_lost)
        whole = -np.expm1(-hazards[lost] * (baseline[-1] if risks is None else 1))
        seen = 1 - (1 - whole) ** (baseline[moment[lost]] / max(baseline[-1], 1e-300))
        # Those who died before they would have left count in full, so the living count that much less.
        died = (1 - alive[moment[lost]]) * (1 - seen)
        shares = np.ones(len(counts))
        shares[lost] = (seen * (1 - whole) / np.maximum(whole, 1e-300) - died) / np.maximum(1 - seen - died, 1e-9)
        return _balanced(counts * np.clip(shares, _LEAST_SHARE, 1), counts, stratum)

    def cumulative_risk(self, times: np.ndarray) -> np.ndarray:
        order = np.argsort(self.time)
        so_far = np.r_[0, np.cumsum((self.weights * (self.status == EVENT))[order])] / len(order)
        return so_far[np.searchsorted(self.time[order], times, "right")]

    @cached_property
    def _distinct_times(self) -> tuple[np.ndarray, np.ndarray]:
        """The times in order, and each row's place among them."""
        return np.unique(self.time, return_inverse=True)

    def _strata(self, is_followed: np.ndarray) -> np.ndarray:
        """Group the rows by how likely their traits make them to be lost, with enough followed rows in each group.

        If the traits say nothing, there is one group.
        """
        one_stratum = np.zeros(len(self.time), np.int64)
        count = min(int(is_followed.sum()) // _FOLLOWED_IN_A_STRATUM, _MOST_STRATA)
        if self.traits is None or count < 2 or not self.is_lost.any():
            return one_stratum
        centred = self.traits - np.full(len(self.time), 1 / len(self.time)) @ self.traits
        slopes = np.linalg.lstsq(centred.T @ centred, self.is_lost @ centred, rcond=1e-10)[0]
        # Rounded, so that rows with equal traits stay tied whatever the order of the sums.
        propensity = (centred @ slopes).round(9)
        if propensity @ propensity < _LEAST_EVIDENCE * self.is_lost.var():
            return one_stratum
        ordered = np.sort(propensity)
        for strata in range(count, 1, -1):
            cuts = np.unique(ordered[np.arange(1, strata) * len(ordered) // strata])
            stratum = np.searchsorted(cuts[cuts < ordered[-1]], propensity)
            if np.bincount(stratum, is_followed).min() >= _FOLLOWED_IN_A_STRATUM / 5:
                return stratum
        return one_stratum


def _balanced(weights: np.ndarray, counts: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Return the weights scaled so that each stratum has the share of the total that its counts give it.

    Otherwise those who stay would count for more, and a penalised model, which takes only part of a trait's effect,
    would be calibrated to them.
    """
    if not stratum.any():
        return weights
    observed = np.bincount(stratum, weights) / np.maximum(np.bincount(stratum, counts), 1e-300)
    overall = weights.sum() / counts.sum()
    return weights * (overall / np.maximum(observed, overall / _LARGEST_BALANCING))[stratum]
