"""From the target cohort's rows to the entries that become the rows of the matrix."""

import numpy as np

from omop_plp._utils.arrays import changes, sort_order
from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import seeded_hash
from omop_plp._utils.periods import day_number
from omop_plp.data.entries import AttritionStep, OutcomeDays, TargetEntries
from omop_plp.omop.cohorts.rules import periods_sql
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.templates import template
from omop_plp.study.settings import Entries


def select_entries(db: Database, rows: Spans, rules: Entries, seed: int) -> tuple[TargetEntries, list[AttritionStep]]:
    if not len(rows):
        raise InputError("The target cohort is empty. Check its id or its concepts against this database.")
    attrition: list[AttritionStep] = []

    def record(description: str, persons: np.ndarray) -> None:
        if not len(persons):
            raise InputError(f"No entry of the target cohort passes the step '{description}'. Check the cohort.")
        attrition.append(AttritionStep(description, len(persons), int(changes(persons).sum())))

    record("In the target cohort", rows.person)
    if rules.first_only:
        # The earliest start and the earliest end, as in PatientLevelPrediction.
        firsts = np.flatnonzero(rows.starts_person)
        rows = Spans(rows.person[firsts], rows.start[firsts], np.minimum.reduceat(rows.end, firsts))
        record("First entry ever", rows.person)
    if len(distinct := rows.one_per_start()) < len(rows):
        rows = distinct
        record("Repeated rows collapsed", rows.person)
    entries = _within_observation(db, rows)
    record("Within an observation period", entries.subject_id)
    if rules.from_date:
        entries = entries[entries.index_day >= day_number(rules.from_date)]
        record(f"On or after {rules.from_date}", entries.subject_id)
    if rules.before_date:
        entries = entries[entries.index_day < day_number(rules.before_date)].censored_on(day_number(rules.before_date))
        record(f"Before {rules.before_date}", entries.subject_id)
    if rules.washout_days:
        entries = entries[entries.days_observed_before >= rules.washout_days]
        record(f"Observed for {rules.washout_days} days before", entries.subject_id)
    if rules.sample_persons and rules.sample_persons < attrition[-1].persons:
        hashes = seeded_hash(entries.subject_id, seed, "sample")
        entries = entries[hashes <= np.unique(hashes)[rules.sample_persons - 1]]
        record(f"Sample of {rules.sample_persons} persons", entries.subject_id)
    return entries, attrition


def outcome_days(entries: TargetEntries, outcome: Spans) -> OutcomeDays:
    """The distinct days on which an outcome starts, within each entry's observation period."""
    first, last = entries.index_day - entries.days_observed_before, entries.index_day + entries.days_observed_after
    rows, events = outcome.one_per_start().starting_between(entries.subject_id, first, last)
    return OutcomeDays(rows, events.start - entries.index_day[rows])


def _within_observation(db: Database, rows: Spans) -> TargetEntries:
    sql = template(
        "cohorts/persons",
        persons=db.upload(person_id=rows.person[rows.starts_person]),
        person=db.table("person", "person_id", "year_of_birth", "gender_concept_id"),
        periods=periods_sql(db),
    )
    found = db.arrays(
        sql, person_id="int64", first_day="int32", last_day="int32", year_of_birth="int32", gender_concept_id="int64"
    )
    order = sort_order(found["person_id"], found["first_day"])
    person, first_day, last_day, birth_year, gender = (values[order] for values in found.values())
    if (changes(birth_year, gender) & ~changes(person)).any():
        raise InputError("The table 'person' has rows that share a person_id but differ. Keep one row for each person.")
    periods = Spans(person, first_day, last_day).merged()
    if len(periods) < len(person):
        db.note("Some observation periods overlap. Those that share a day are treated as one.")

    period = periods.count_starting_by(rows.person, rows.start) - 1
    rows, periods = rows[period >= 0], periods[period[period >= 0]]
    observed = (periods.person == rows.person) & (rows.start <= periods.end)
    rows, periods = rows[observed], periods[observed]
    who = np.searchsorted(person, rows.person)
    return TargetEntries(
        subject_id=rows.person,
        index_day=rows.start,
        days_observed_before=rows.start - periods.start,
        days_observed_after=periods.end - rows.start,
        days_in_cohort=rows.end - rows.start,
        birth_year=birth_year[who],
        gender=gender[who],
    )
