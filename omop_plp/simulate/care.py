"""Routine care, and the depression and its treatment that put everyone in the target cohort."""

import numpy as np

from omop_plp.simulate import concepts
from omop_plp.simulate.chart import Chart
from omop_plp.simulate.population import CLUSTERS_PER_PERSON, YEAR, Site
from omop_plp.simulate.vocabulary import vocabulary

# Care is most intense in the year that leads up to the diagnosis.
VISITS_IN_YEAR_BEFORE, VISITS_IN_OTHER_YEARS = 8.0, 2.0
SETTINGS = {
    concepts.OUTPATIENT: 0.92,
    concepts.EMERGENCY: 0.05,
    concepts.INPATIENT: 0.02,
    concepts.EMERGENCY_THEN_INPATIENT: 0.01,
}
RECORDS_PER_VISIT = {
    "Condition": 2.8,
    "Drug": 1.95,
    "Procedure": 0.6,
    "Device": 0.04,
    "Measurement": 0.6,
    "Observation": 0.25,
}
ABOUT_OWN_DISEASES = 0.7
SODIUM_RANGE = (137.0, 145.0)  # routine values stay above 136, where the definition of hyponatremia starts


def add_routine_care(chart: Chart, site: Site) -> None:
    rng = chart.rng
    person, day = _visit_days(chart, site)
    visits = chart.add_visits(person, day, rng.choice(list(SETTINGS), len(person), p=list(SETTINGS.values())))
    # A visit is about one cluster, so its diagnoses, drugs and tests go together.
    own = chart.people.clusters[person, rng.integers(CLUSTERS_PER_PERSON, size=len(person))]
    shares = site.cluster_weights / site.cluster_weights.sum()
    topic = np.where(rng.random(len(person)) < ABOUT_OWN_DISEASES, own, rng.choice(len(shares), len(person), p=shares))
    for domain, rate in RECORDS_PER_VISIT.items():
        at = np.repeat(np.arange(len(visits)), rng.poisson(rate, len(visits)))
        codes = site.draw_codes(domain, topic[at], rng)
        if domain == "Drug":
            _prescribe(chart, visits[at], codes, np.zeros(len(at), dtype=int))
        elif domain == "Measurement":
            _measure(chart, visits[at], codes, chart.people.burden[person[at]])
        else:
            chart.add(domain, visits[at], codes)
    tested = visits[rng.random(len(visits)) < 0.05]
    add_sodium(chart, tested, np.maximum(rng.normal(141, 2.2, len(tested)).round(), SODIUM_RANGE[0]))


def add_treated_depression(chart: Chart) -> None:
    rng, count = chart.rng, len(chart.people)
    everyone = np.arange(count)
    diagnosis = rng.choice(vocabulary().variants[concepts.MAJOR_DEPRESSION], count)
    index_visits = chart.add_visits(everyone, np.zeros(count, dtype=int))
    chart.add("Condition", index_visits, diagnosis)

    drugs = vocabulary().antidepressants
    popularity = 1 / np.arange(1, len(drugs) + 1)
    start = np.where(rng.random(count) < 0.6, 0, rng.integers(-30, 30, count, endpoint=True))
    prescribing_visits = index_visits.copy()
    prescribing_visits[start < 0] = chart.add_visits(everyone[start < 0], start[start < 0])
    _prescribe(chart, prescribing_visits, rng.choice(drugs, count, p=popularity / popularity.sum()), start.clip(0))

    reviewed = everyone[rng.random(count) < 0.5]
    reviews = chart.add_visits(reviewed, rng.integers(1, chart.people.last_day[reviewed], endpoint=True))
    chart.add("Condition", reviews, diagnosis[reviewed])


def add_sodium(chart: Chart, visits: np.ndarray, values: np.ndarray) -> None:
    low, high = SODIUM_RANGE
    chart.add(
        "Measurement", visits, concepts.SODIUM,
        value=values, unit=concepts.MILLIMOLE_PER_LITER, low=low, high=high, reading=_reading(values, low, high),
    )  # fmt: skip


def _visit_days(chart: Chart, site: Site) -> tuple[np.ndarray, np.ndarray]:
    people, rng = chart.people, chart.rng
    everyone = np.arange(len(people))
    rate = site.visit_rate * people.burden
    other_days = people.last_day - people.first_day - YEAR
    recent = np.repeat(everyone, rng.poisson(VISITS_IN_YEAR_BEFORE * rate))
    other = np.repeat(everyone, rng.poisson(VISITS_IN_OTHER_YEARS * rate * other_days / YEAR))
    other_day = people.first_day[other] + rng.integers(other_days[other])
    other_day[other_day >= -YEAR] += YEAR + 1  # Skip the year before index.
    person = np.concatenate([recent, other])
    day = np.concatenate([rng.integers(-YEAR, 0, len(recent), endpoint=True), other_day])
    order = np.lexsort((day, person))
    return person[order], day[order]


def _prescribe(chart: Chart, visits: np.ndarray, products: np.ndarray, delay: np.ndarray) -> None:
    rng = chart.rng
    supply = rng.choice([7, 30, 30, 90], len(visits))
    chart.add("Drug", visits, products, delay=delay, supply=supply)
    # Some refills come too late to continue the era.
    refilled = rng.random(len(visits)) < 0.15
    refill_delay = (delay + supply)[refilled] + rng.integers(0, 45, refilled.sum())
    chart.add("Drug", visits[refilled], products[refilled], delay=refill_delay, supply=supply[refilled])


def _measure(chart: Chart, visits: np.ndarray, tests: np.ndarray, burden: np.ndarray) -> None:
    rng = chart.rng
    # A test's id fixes its scale, its unit and whether it gives a number, so that all sites agree on them.
    typical = 5.0 * (1 + tests % 23)
    numeric = tests % 4 != 0
    low, high = (0.75 * typical).round(1), (1.25 * typical).round(1)
    value = (typical * rng.lognormal(0.08 * np.log(burden), 0.16)).round(1)
    value[rng.random(len(tests)) < 0.12] = np.nan
    chart.add(
        "Measurement",
        visits,
        tests,
        value=np.where(numeric, value, np.nan),
        unit=np.where(numeric, np.array(list(concepts.UNITS))[tests % len(concepts.UNITS)], 0),
        low=np.where(numeric, low, np.nan),
        high=np.where(numeric, high, np.nan),
        reading=np.where(tests % 2 == 0, _reading(value, low, high), 0),
    )


def _reading(value: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    return np.select([np.isnan(value), value < low, value > high], [0, concepts.LOW, concepts.HIGH], concepts.NORMAL)
