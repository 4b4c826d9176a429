"""How people whose observation ends within the risk window are counted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from omop_plp.data.entries import FEMALE, AttritionStep, OutcomeDays, TargetEntries
from omop_plp.data.follow_up import CENSORED, COMPETING, EVENT, FollowUp
from omop_plp.data.population import Population, risk_window, select_population
from omop_plp.study.settings import PopulationRules

# A period that ends this many days or fewer before a death was ended by it.
DAYS_FROM_END_TO_DEATH = 31


class Capture(NamedTuple):
    """What a database says about why its observation periods end."""

    # If so, the end of a period says nothing about whether a later event would have been recorded.
    periods_span_encounters: bool
    days_to_death: np.ndarray  # from each entry's index day; infinite without a death
    # The day on which recording stopped, where the observation periods do not show it.
    last_day: float = np.inf


def followed_population(
    entries: TargetEntries,
    outcome: OutcomeDays,
    rules: PopulationRules,
    earlier_steps: list[AttritionStep],
    capture: Capture,
    is_survival: bool,
    competing: OutcomeDays | None,
) -> Population:
    """Return the population with its times, if they matter: in a survival study, or where anyone is censored."""
    population = select_population(entries, outcome, rules, earlier_steps, capture.periods_span_encounters)
    is_censoring = rules.leaving == "censored" or (rules.leaving == "auto" and not capture.periods_span_encounters)
    recorded = (capture.last_day if rules.leaving != "no_event" else np.inf) - entries.index_day
    observed = np.minimum(entries.days_observed_after, recorded)
    times = _Times(population, entries, rules, capture.days_to_death, competing)
    censored = times.follow_up(observed)
    follow_up = censored if is_censoring else times.follow_up(recorded)
    if is_survival:
        has_event = follow_up.status == EVENT
        population = replace(
            population,
            outcome_count=population.outcome_count * has_event,
            days_to_event=np.where(has_event, population.days_to_event, np.nan),
            survival_time=follow_up.time.astype(np.int64),
        )
    return replace(
        population,
        left_early=censored.is_lost,
        follow_up=replace(follow_up, is_survival=is_survival) if is_survival or follow_up.is_lost.any() else None,
        leaving="censored" if is_censoring else "no_event",
        if_censored=censored,
    )


class _Times:
    """Counts days from the start of each row's risk window, whose first day is 1."""

    def __init__(
        self,
        population: Population,
        entries: TargetEntries,
        rules: PopulationRules,
        days_to_death: np.ndarray,
        competing: OutcomeDays | None,
    ) -> None:
        start, end = risk_window(entries, rules)
        self._rows, self._has_event = population.rows, population.labels
        self._start, self._length = start[self._rows], (end - start + 1)[self._rows]
        self._event = np.where(self._has_event, self._time(population.days_to_event), np.inf)
        self._death = self._time(days_to_death[self._rows]) if rules.death == "ends_risk" else np.inf
        self._competing = np.full(len(entries), np.inf)
        if competing is not None:
            is_in_window = competing.day >= start[competing.row]
            np.minimum.at(self._competing, competing.row[is_in_window], competing.day[is_in_window].astype(float))
        self._traits = _traits(entries[self._rows], self._length)

    def follow_up(self, last_days: np.ndarray) -> FollowUp:
        """`last_days` is each entry's last day of capture, counted from its index day."""
        captured = self._time(last_days[self._rows])
        competing = self._time(self._competing[self._rows])
        competing[competing > captured] = np.inf
        # An outcome that is recorded after the death, as some are, still counts.
        has_died = ~self._has_event & (self._death <= np.minimum(captured + DAYS_FROM_END_TO_DEATH, self._length))
        competing = np.minimum(competing, np.where(has_died, np.minimum(self._death, captured), np.inf))
        # On the same day, the outcome comes first.
        is_event = self._has_event & (self._event <= competing)
        status = np.select([is_event, competing <= self._length], [EVENT, COMPETING], CENSORED)
        time = np.clip(np.where(is_event, self._event, np.minimum(competing, captured)), 1, self._length)
        # Where windows differ in length, each is stretched to the longest, so that all share one horizon.
        horizon = int(self._length.max(initial=1))
        return FollowUp(time * horizon / self._length, status, horizon, self._traits)

    def _time(self, days: np.ndarray) -> np.ndarray:
        return days - self._start + 1.0


def _traits(entries: TargetEntries, window_lengths: np.ndarray) -> np.ndarray:
    """Return what every study knows of its rows, so that the weights do not depend on the covariates."""
    decades = np.where(entries.birth_year != 0, entries.age / 10 - 5, 0)
    lengths = np.log1p([entries.days_observed_before, window_lengths], dtype=float)
    return np.column_stack([decades, decades**2, entries.gender == FEMALE, *lengths])
