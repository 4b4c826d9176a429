"""Percentile intervals from resampling persons. Rows are sorted once, and each replicate only reweights them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.jit import kernel
from omop_plp.evaluation.estimate import Estimate, NotEstimable
from omop_plp.evaluation.predictions import Predictions

_BATCH = 16


class OfSums(NamedTuple):
    """A statistic that is a function of sums over the rows."""

    terms: Sequence[np.ndarray]  # what each row adds to each sum
    combine: Callable[..., np.ndarray]  # takes each sum, in every replicate


class OfRanking(IntEnum):
    """A statistic of the rows' order, by its column in the result of `_ranking_statistics`."""

    AUROC, AUPRC, PRECISION, MAX_F1 = 0, 1, 2, 3


Resampling = OfSums | OfRanking


def percentile_interval(found: Estimate, values: np.ndarray) -> Estimate:
    """Return the estimate with the interval and the standard error of its replicates."""
    if found.value is None or len(finite := values[np.isfinite(values)]) < 2:
        return found
    lower, upper = np.quantile(finite, [0.025, 0.975]).tolist()
    return Estimate(found.value, lower, upper, float(finite.std(ddof=1)))


def replicate_values(
    statistics: Mapping[str, Callable[[Predictions], Resampling]], given: Predictions, replicates: int, seed: int
) -> dict[str, np.ndarray]:
    """Return each statistic in each replicate. The draws are not stratified, since the event rate is uncertain too."""
    p, plans = given[np.argsort(-given.scores, kind="stable")], {}
    for name, plan_for in statistics.items():
        with suppress(NotEstimable):
            plans[name] = plan_for(p)
    person = np.arange(len(p)) if p.person is None else np.unique(p.person, return_inverse=True)[1]
    terms = [term for plan in plans.values() if isinstance(plan, OfSums) for term in plan.terms]
    by_person = np.column_stack([np.bincount(person, term) for term in terms])
    # Between one event's score and the next, only the total weight of the non-events matters.
    starts = np.flatnonzero(changes(p.scores))
    has_event = np.repeat(np.logical_or.reduceat(p.labels, starts), np.diff(starts, append=len(p)))
    ends = np.r_[np.flatnonzero(changes(np.where(has_event, p.scores, np.inf)))[1:], len(p)]
    # The censoring weights are taken as known, as in the formulas.
    event_rows, row_weights = np.flatnonzero(p.labels), p.known(np.ones(len(p)))
    layout = (person.astype(np.uint32), row_weights, ends, event_rows, np.searchsorted(ends, event_rows, "right"))
    rng, persons, ranked, sums = np.random.default_rng(seed), len(by_person), [], []
    for done in range(0, replicates, _BATCH):
        weights = _tally(rng.integers(persons, size=(min(_BATCH, replicates - done), persons), dtype=np.uint32))
        ranked.append(_ranking_statistics(weights, *layout))
        sums.append(weights @ by_person)
    totals, of_ranking = iter(np.concatenate(sums).T), np.concatenate(ranked).T
    with np.errstate(all="ignore"):
        return {
            name: plan.combine(*[next(totals) for _ in plan.terms]) if isinstance(plan, OfSums) else of_ranking[plan]
            for name, plan in plans.items()
        }


@kernel
def _tally(draws: np.ndarray) -> np.ndarray:
    weights = np.zeros(draws.shape)
    for replicate in range(len(draws)):
        counts = weights[replicate]
        for person in draws[replicate]:
            counts[person] += 1
    return weights


@kernel
def _ranking_statistics(
    weights: np.ndarray,
    person: np.ndarray,
    row_weights: np.ndarray,
    ends: np.ndarray,
    event_rows: np.ndarray,
    event_run: np.ndarray,
) -> np.ndarray:
    results = np.empty((len(weights), 4))
    for replicate, weight in enumerate(weights):
        gains = np.zeros(len(ends))
        for event, run in enumerate(event_run):
            gains[run] += weight[person[event_rows[event]]] * row_weights[event_rows[event]]
        events = gains.sum()
        true = flagged = concordant = area = precisions = best = 0.0
        first = 0
        for run, last in enumerate(ends):
            added, gained = 0.0, gains[run]
            for row in range(np.uint64(first), np.uint64(last)):
                added += weight[person[row]] * row_weights[row]
            concordant += (added - gained) * (true + gained / 2)
            if gained:
                growth = np.log((flagged + added) / max(flagged, 1.0))
                area += (gained + (true - flagged * gained / added) * growth) * gained / added
                precisions += gained * (true + gained) / (flagged + added)
                best = max(best, 2 * (true + gained) / (flagged + added + events))
            true, flagged, first = true + gained, flagged + added, last
        results[replicate] = concordant / (events * (flagged - events)), area / events, precisions / events, best
    return results
