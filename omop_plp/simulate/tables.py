"""Turns simulated records into CDM tables. Dates are days since 1970 until the database reads them."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from omop_plp.simulate import concepts
from omop_plp.simulate.chart import GENERAL_PRACTITIONERS, OPHTHALMOLOGISTS, Chart, Columns
from omop_plp.simulate.events import Events
from omop_plp.simulate.outcomes import OUTCOMES, TARGET_COHORT_ID, TARGET_NAME
from omop_plp.simulate.vocabulary import VERSION, vocabulary

Table = tuple[str, dict[str, Any]]

ERA_GAP = 30
RELEASE_DATE = np.datetime64("2026-06-30").astype(int)
# For each domain: its table, the prefix of its concept columns, and its date column.
RECORD_TABLES = {
    "Condition": ("condition_occurrence", "condition", "condition_start_date"),
    "Drug": ("drug_exposure", "drug", "drug_exposure_start_date"),
    "Procedure": ("procedure_occurrence", "procedure", "procedure_date"),
    "Device": ("device_exposure", "device", "device_exposure_start_date"),
    "Measurement": ("measurement", "measurement", "measurement_date"),
    "Observation": ("observation", "observation", "observation_date"),
}
MEASUREMENT_COLUMNS = {
    "value_as_number": "value",
    "value_as_concept_id": "reading",
    "unit_concept_id": "unit",
    "range_low": "low",
    "range_high": "high",
}


def site_tables(name: str, seed: int) -> Iterator[Table]:
    """Yield the tables that do not depend on the site's people."""
    specialties = np.repeat(
        [concepts.GENERAL_PRACTICE, concepts.OPHTHALMOLOGY], [GENERAL_PRACTITIONERS, OPHTHALMOLOGISTS]
    )
    yield "provider", {"provider_id": np.arange(len(specialties)) + 1, "specialty_concept_id": specialties}
    yield "cdm_source", {
        "cdm_source_name": [f"Simulated {name}"],
        "cdm_source_abbreviation": name,
        "cdm_holder": "omop-plp",
        "source_description": f"Synthetic data from seed {seed}. It describes no real person.",
        "source_release_date": RELEASE_DATE,
        "cdm_release_date": RELEASE_DATE,
        "cdm_version": "5.4",
        "cdm_version_concept_id": concepts.CDM_VERSION,
        "vocabulary_version": VERSION,
    }  # fmt: skip
    yield "cohort_definition", {
        "cohort_definition_id": [TARGET_COHORT_ID, *(outcome.cohort_id for outcome in OUTCOMES)],
        "cohort_definition_name": [TARGET_NAME, *(outcome.name for outcome in OUTCOMES)],
        "definition_type_concept_id": 0,
        "subject_concept_id": 0,
    }  # fmt: skip


class Tabulator:
    """Turns one chart after another into rows, with ids that carry on from the last."""

    def __init__(self) -> None:
        self._rows: Counter[str] = Counter()

    def tables(self, chart: Chart, outcomes: list[Events]) -> Iterator[Table]:
        person_ids = self._ids("person", len(chart.people))
        yield from _person_tables(chart, person_ids)
        yield from self._clinical_tables(chart, person_ids)
        yield from _truth_tables(chart, outcomes, person_ids)

    def _ids(self, table: str, count: int) -> np.ndarray:
        self._rows[table] += count
        return np.arange(self._rows[table] - count, self._rows[table], dtype=np.int32) + 1

    def _clinical_tables(self, chart: Chart, person_ids: np.ndarray) -> Iterator[Table]:
        index_date, visits = chart.people.index_date, chart.visits()
        visit_ids = self._ids("visit_occurrence", len(visits["day"]))
        yield "visit_occurrence", {
            "visit_occurrence_id": visit_ids,
            "person_id": person_ids[visits["person"]],
            "visit_concept_id": visits["concept"],
            "visit_start_date": index_date[visits["person"]] + visits["day"],
            "visit_end_date": index_date[visits["person"]] + visits["end"],
            "visit_type_concept_id": concepts.EHR,
            "provider_id": visits["provider"],
        }  # fmt: skip
        for domain, (table, prefix, date_column) in RECORD_TABLES.items():
            records = chart.records(domain)
            person, concept = records["person"], records["concept"]
            start = index_date[person] + records["day"]
            columns = {
                f"{table}_id": self._ids(table, len(person)),
                "person_id": person_ids[person],
                f"{prefix}_concept_id": concept,
                date_column: start,
                f"{prefix}_type_concept_id": concepts.EHR,
                "provider_id": records["provider"],
                "visit_occurrence_id": visit_ids[records["visit"]],
            }
            if domain == "Condition":
                columns["condition_end_date"] = start
                yield self._era_table(prefix, table, person_ids, _eras(person, concept, start, start))
            elif domain == "Drug":
                end = index_date[person] + records["end"]
                columns |= {"drug_exposure_end_date": end, "days_supply": end - start + 1}
                yield self._era_table(
                    prefix, table, person_ids, _eras(person, vocabulary().ingredients(concept), start, end)
                )
            elif domain == "Measurement":
                columns |= {column: records[key] for column, key in MEASUREMENT_COLUMNS.items()}
            yield table, columns

    def _era_table(self, prefix: str, source: str, person_ids: np.ndarray, eras: Columns) -> Table:
        table = f"{prefix}_era"
        return table, {
            f"{table}_id": self._ids(table, len(eras["person"])),
            "person_id": person_ids[eras["person"]],
            f"{prefix}_concept_id": eras["concept"],
            f"{table}_start_date": eras["start"],
            f"{table}_end_date": eras["end"],
            f"{source}_count": eras["count"],
        }


def _eras(person: np.ndarray, concept: np.ndarray, start: np.ndarray, end: np.ndarray) -> Columns:
    """Join each person's records of a concept across gaps of up to ERA_GAP days."""
    # Packing person, concept and date into one integer lets a single running maximum serve every series.
    series = (person << 31 | concept) << 16
    order = np.argsort(series | start)
    starts, latest_end = (series | start)[order], np.maximum.accumulate((series | end)[order])
    first = np.flatnonzero(np.concatenate([[True], starts[1:] > latest_end[:-1] + ERA_GAP]))
    count = np.diff(first, append=len(order))
    rows = order[first]
    last_date = latest_end[first + count - 1] & 0xFFFF
    return {"person": person[rows], "concept": concept[rows], "start": start[rows], "end": last_date, "count": count}


def _person_tables(chart: Chart, person_ids: np.ndarray) -> Iterator[Table]:
    people = chart.people
    index_year = people.index_date.astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
    last_date = people.index_date + people.last_day
    yield "person", {
        "person_id": person_ids,
        "gender_concept_id": np.where(people.female, concepts.FEMALE, concepts.MALE),
        "year_of_birth": index_year - people.age,
        "month_of_birth": chart.rng.integers(1, 13, len(people)),
        "day_of_birth": chart.rng.integers(1, 29, len(people)),
        "race_concept_id": people.race,
        "ethnicity_concept_id": people.ethnicity,
    }  # fmt: skip
    yield "observation_period", {
        "observation_period_id": person_ids,
        "person_id": person_ids,
        "observation_period_start_date": people.index_date + people.first_day,
        "observation_period_end_date": last_date,
        "period_type_concept_id": concepts.EHR,
    }  # fmt: skip
    yield "death", {
        "person_id": person_ids[people.dies],
        "death_date": last_date[people.dies],
        "death_type_concept_id": concepts.EHR,
    }  # fmt: skip


def _truth_tables(chart: Chart, outcomes: list[Events], person_ids: np.ndarray) -> Iterator[Table]:
    people = chart.people
    day_zero = np.zeros(len(people), dtype=int)
    cohorts = [(TARGET_COHORT_ID, np.arange(len(people)), day_zero, day_zero)]
    cohorts += [(e.outcome.cohort_id, e.person, e.day, e.day + e.outcome.days_in_cohort) for e in outcomes]
    ids, persons, starts, ends = zip(*cohorts, strict=True)
    person = np.concatenate(persons)
    yield "cohort", {
        "cohort_definition_id": np.repeat(ids, [len(members) for members in persons]),
        "subject_id": person_ids[person],
        "cohort_start_date": people.index_date[person] + np.concatenate(starts),
        "cohort_end_date": people.index_date[person] + np.minimum(np.concatenate(ends), people.last_day[person]),
    }  # fmt: skip
    for events in outcomes:
        yield "true_risk", {"person_id": person_ids, "outcome": events.outcome.name, "risk": events.true_risk}
