"""Draws outcome events from the true risk, and records them in the way that each cohort definition requires."""

from dataclasses import dataclass

import numpy as np

from omop_plp.simulate import concepts
from omop_plp.simulate.care import add_sodium
from omop_plp.simulate.chart import Chart
from omop_plp.simulate.outcomes import OUTCOMES, Outcome
from omop_plp.simulate.population import YEAR
from omop_plp.simulate.risk import observed_share
from omop_plp.simulate.vocabulary import vocabulary

# The floor lets even the rarest outcome find people on a small site.
EARLIER_EVENT_FLOOR = 0.002
NEAR_MISS_RATE = 0.004


@dataclass(frozen=True)
class Events:
    outcome: Outcome
    person: np.ndarray
    day: np.ndarray
    true_risk: np.ndarray  # One value for each person, whether or not they have an event.


def add_outcomes(chart: Chart, yearly_risk: np.ndarray) -> list[Events]:
    drawn = [_draw(chart, outcome, risk) for outcome, risk in zip(OUTCOMES, yearly_risk.T, strict=True)]
    for events in drawn:
        _record(chart, events)
        _record_excluded(chart, events.outcome)
    # Only now are all stays known, and with them the days on which a diagnosis would not count.
    hospital_days = _hospital_days(chart)
    for events in drawn:
        if events.outcome.settings or events.outcome.confirmed_within:
            _record_unconfirmed(chart, events, hospital_days)
    return drawn


def _draw(chart: Chart, outcome: Outcome, risk: np.ndarray) -> Events:
    """Return each person's events: at most one before index, one in the year after it, and one later."""
    people, rng, count = chart.people, chart.rng, len(chart.people)
    last_day = people.last_day - outcome.days_to_confirm

    earlier = rng.random(count) < EARLIER_EVENT_FLOOR + 0.5 * risk
    risk = risk if outcome.recurs else np.where(earlier, 0, risk)
    day = rng.integers(1, YEAR, count, endpoint=True)
    in_year = (rng.random(count) < risk) & (day <= last_day)
    later = (rng.random(count) < 1 - (1 - risk) ** ((last_day - YEAR).clip(0) / YEAR)) & (outcome.recurs | ~in_year)

    days = [rng.integers(people.first_day[earlier], 0), day[in_year], rng.integers(YEAR, last_day[later]) + 1]
    person = np.concatenate([np.flatnonzero(had) for had in (earlier, in_year, later)])
    return Events(outcome, person, np.concatenate(days), risk * observed_share(outcome, people))


def _settings(chart: Chart, outcome: Outcome, count: int) -> np.ndarray:
    return chart.rng.choice(outcome.settings or [concepts.OUTPATIENT], count)


def _record(chart: Chart, events: Events) -> None:
    rng, outcome, count = chart.rng, events.outcome, len(events.person)
    visits = chart.add_visits(events.person, events.day, _settings(chart, outcome, count))
    diagnosis = rng.choice(vocabulary().variants[outcome.concept], count)
    elsewhere = rng.random(count) < (0.4 if outcome.also_seen_as else 0)
    chart.add("Condition", visits[~elsewhere], diagnosis[~elsewhere])
    if outcome.also_seen_as == "measurement":
        add_sodium(chart, visits[elsewhere], rng.integers(122, 136, elsewhere.sum(), endpoint=True).astype(float))
    elif outcome.also_seen_as == "observation":
        chart.add("Observation", visits[elsewhere], vocabulary().suicide_attempt)
    if outcome.confirmed_within:
        wait = rng.integers(1, outcome.confirmed_within, count, endpoint=True)
        day = np.minimum(events.day + wait, chart.people.last_day[events.person])
        repeats = chart.add_visits(events.person, day, ophthalmology=outcome.confirmed_by_ophthalmologist)
        chart.add("Condition", repeats, diagnosis)


def _record_excluded(chart: Chart, outcome: Outcome) -> None:
    """Add records that must not count: the right kind of visit, with a concept that the definition excludes."""
    if outcome.excluded:
        people, rng = chart.people, chart.rng
        person = np.flatnonzero(rng.random(len(people)) < NEAR_MISS_RATE)
        day = rng.integers(people.first_day[person], people.last_day[person], endpoint=True)
        chart.add("Condition", chart.add_visits(person, day, _settings(chart, outcome, len(person))), outcome.excluded)


def _record_unconfirmed(chart: Chart, events: Events, hospital_days: np.ndarray) -> None:
    """Add single outpatient diagnoses, which must not count.

    They come after index, since otherwise they would tell a model who has no event.
    """
    people, rng = chart.people, chart.rng
    person = np.setdiff1d(np.flatnonzero(rng.random(len(people)) < NEAR_MISS_RATE), events.person)
    day = rng.integers(1, people.last_day[person], endpoint=True)
    at_home = ~np.isin(_person_day(person, day), hospital_days)
    chart.add("Condition", chart.add_visits(person[at_home], day[at_home]), events.outcome.concept)


def _hospital_days(chart: Chart) -> np.ndarray:
    visits = chart.visits()
    stays = visits["concept"] != concepts.OUTPATIENT
    first, nights = _person_day(visits["person"][stays], visits["day"][stays]), (visits["end"] - visits["day"])[stays]
    return np.concatenate([first[nights >= night] + night for night in range(nights.max(initial=0) + 1)])


def _person_day(person: np.ndarray, day: np.ndarray) -> np.ndarray:
    return person * 2**14 + day
