"""Selects the entries of the target cohort that become the rows of the matrix."""

from dataclasses import replace

import numpy as np

from omop_plp._utils.arrays import changes, sort_order, sorted_distinct
from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import seeded_hash
from omop_plp._utils.periods import day_number
from omop_plp.data.entries import AttritionStep, BrokenRows, OutcomeDays, TargetEntries
from omop_plp.omop.cohorts.rules import periods_sql
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.database import broken_rows
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.templates import template
from omop_plp.study.settings import Entries

_OLDEST_AGE = 150
_EMPTY_GENDER = -1


class NoEntries(InputError):
    """A target has no entries. That stops a study only if all of its targets have none."""


def _refusal(db: Database, empty: str) -> InputError:
    return InputError(broken) if (broken := broken_rows.refusal(db)) else NoEntries(empty)


def select_entries(db: Database, rows: Spans, rules: Entries, seed: int) -> tuple[TargetEntries, list[AttritionStep]]:
    """Return the entries that pass the rules, and the numbers that remain after each step."""
    if not len(rows):
        empty = "The target cohort is empty. Check its id or its concepts against this database."
        raise _refusal(db, empty)
    attrition: list[AttritionStep] = []

    def record(description: str, persons: np.ndarray) -> None:
        if not len(persons):
            empty = f"No entry of the target cohort passes the step '{description}'. Check the cohort."
            raise _refusal(db, empty)
        attrition.append(AttritionStep(description, len(persons), int(changes(persons).sum())))

    record("In the target cohort", rows.person)
    if rules.first_only:
        # As in PatientLevelPrediction, this takes each person's earliest start and earliest end.
        firsts = np.flatnonzero(rows.starts_person)
        rows = Spans(rows.person[firsts], rows.start[firsts], np.minimum.reduceat(rows.end, firsts))
        record("First entry ever", rows.person)
    if len(distinct := rows.one_per_start()) < len(rows):
        rows = distinct
        record("Repeated rows collapsed", rows.person)
    entries = _within_observation(db, rows)
    record("Within an observation period", entries.subject_id)
    if len(entries := _with_sound_demographics(db, entries)) < attrition[-1].entries:
        record("With a possible year of birth", entries.subject_id)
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
        entries = entries[hashes <= sorted_distinct(hashes)[rules.sample_persons - 1]]
        record(f"Sample of {rules.sample_persons} persons", entries.subject_id)
    return entries, attrition


def outcome_days(entries: TargetEntries, outcome: Spans) -> OutcomeDays:
    """Return the distinct days on which an outcome starts, within each entry's observation period."""
    first, last = entries.index_day - entries.days_observed_before, entries.index_day + entries.days_observed_after
    rows, events = outcome.one_per_start().starting_between(entries.subject_id, first, last)
    return OutcomeDays(rows, events.start - entries.index_day[rows])


def _count_unknown_persons(db: Database, rows: Spans, persons: str) -> None:
    for table in ("person", "observation_period"):
        sql = f"SELECT t.person_id FROM {db.stored_table(table)} t JOIN {persons} w ON w.person_id = t.person_id"
        lacking = int(np.isin(rows.person, db.arrays(sql, person_id="int64")["person_id"], invert=True).sum())
        cause = "is absent for the person of a target entry"
        broken_rows.record(db, BrokenRows(table, "person_id", cause, lacking, len(rows)))


def _with_sound_demographics(db: Database, entries: TargetEntries) -> TargetEntries:
    """Return the entries without those of an impossible age. An empty year of birth or gender stays, as unknown."""
    is_known = entries.birth_year != 0
    unborn, too_old = is_known & (entries.age < 0), is_known & (entries.age > _OLDEST_AGE)
    no_gender = entries.gender == _EMPTY_GENDER
    for column, cause, is_broken in (
        ("year_of_birth", "is empty for a target entry", ~is_known),
        ("year_of_birth", "is after a target entry's index date", unborn),
        ("year_of_birth", "is more than a lifetime before a target entry's index date", too_old),
        ("gender_concept_id", "is empty for a target entry", no_gender),
    ):
        broken_rows.record(db, BrokenRows("person", column, cause, int(is_broken.sum()), len(entries)))
    return replace(entries, gender=np.where(no_gender, 0, entries.gender))[~(unborn | too_old)]


def _within_observation(db: Database, rows: Spans) -> TargetEntries:
    """Return the rows that start within an observation period, with their periods and demographics."""
    persons = db.upload(person_id=rows.person[rows.starts_person])
    sql = template(
        "cohorts/persons",
        persons=persons,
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
    broken_rows.count_periods(db, persons)
    if changes(person).sum() < rows.starts_person.sum():
        _count_unknown_persons(db, rows, persons)
    # Only a site that turns merging off still has overlaps here.
    periods = Spans(person, first_day, last_day).merged()
    if len(periods) < len(person):
        db.note("Some observation periods overlap. Those that share a day are treated as one.")

    period = periods.count_starting_by(rows.person, rows.start) - 1
    rows, periods = rows[period >= 0], periods[period[period >= 0]]
    observed = (periods.person == rows.person) & (rows.start <= periods.end)
    rows, periods = rows[observed], periods[observed]
    person_row = np.searchsorted(person, rows.person)
    return TargetEntries(
        subject_id=rows.person,
        index_day=rows.start,
        days_observed_before=rows.start - periods.start,
        days_observed_after=periods.end - rows.start,
        days_in_cohort=rows.end - rows.start,
        birth_year=birth_year[person_row],
        gender=gender[person_row],
    )
