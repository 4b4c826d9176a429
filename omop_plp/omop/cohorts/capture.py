"""Finds out why a database's observation periods end: by death, by leaving, or only with the last encounter."""

from contextlib import suppress

import numpy as np

from omop_plp._utils.arrays import changes, distinct_count
from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import seeded_hash
from omop_plp.data.entries import TargetEntries
from omop_plp.data.leaving import DAYS_FROM_END_TO_DEATH, Capture
from omop_plp.omop.cohorts.build import competing_rows
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import CONDITION, DRUG, PROCEDURE, VISIT
from omop_plp.omop.database.templates import day_number_sql, template
from omop_plp.study.settings import PopulationRules

_SAMPLED_PERSONS = 1_000
# Periods are taken to span only a person's encounters if the share of them that end a fixed number of days after the
# last record exceeds the share expected by chance by this much.
_LEAST_EXCESS = 0.15
# The chance share is estimated from these days before the last record. Nearer records may belong to the same stay.
_EARLIER_DAYS = (8, 92)
# An end date that this share of persons have in common is the end of the database, and not a sign that they left.
_SHARED_END = 0.05
# A shared end date this many days after the last record means that the period is still open.
_FAR_AHEAD = 365
# With fewer persons than this near the last recorded day, the data have no common end, as when dates were shifted.
_FEWEST_NEAR_THE_END = 10


def read_capture(db: Database, entries: TargetEntries, rules: PopulationRules) -> Capture:
    """Return whether periods only span encounters, the days to each entry's death, and the day recording stopped."""
    days_to_death = _days_to_death(db, entries)
    if rules.leaving == "no_event":
        return Capture(False, days_to_death)
    ends, is_last_entry = entries.index_day + entries.days_observed_after, np.roll(changes(entries.subject_id), -1)
    rows = np.flatnonzero(is_last_entry & (days_to_death > entries.days_observed_after + DAYS_FROM_END_TO_DEATH))
    rows = np.sort(rows[np.argsort(seeded_hash(entries.subject_id[rows], 0, "capture"))[:_SAMPLED_PERSONS]])
    if not len(rows) or not len(records := _record_days(db, entries.subject_id[rows])):
        return Capture(False, days_to_death)
    days, counts = np.unique(ends[rows], return_counts=True)
    shared_ends = days[counts >= max(_SHARED_END * len(rows), 2)]
    own = rows[~np.isin(ends[rows], shared_ends)]
    if rules.leaving == "auto" and _end_with_a_record(records, entries.subject_id[own], ends[own]):
        last_day = float(np.quantile(ends, 0.99, method="higher"))
        is_near = entries.index_day + rules.risk_window[1] > last_day
        has_an_end = is_near.mean() > 0.02 and distinct_count(entries.subject_id[is_near]) >= _FEWEST_NEAR_THE_END
        return Capture(True, days_to_death, last_day if has_an_end else np.inf)
    last_day = max(float(np.quantile(records.start, 0.999, method="higher")), float(entries.index_day.max()))
    is_left_open = (shared_ends > last_day + _FAR_AHEAD).any() and records.starts_person.sum() >= 100
    return Capture(False, days_to_death, last_day if is_left_open else np.inf)


def _days_to_death(db: Database, entries: TargetEntries) -> np.ndarray:
    days = np.full(len(entries), np.inf)
    if db.has_table("death") and {"person_id", "death_date"} <= set(db.columns("death")):
        rows, deaths = competing_rows(db, "death").starting_between(
            entries.subject_id, entries.index_day, entries.index_day + np.int64(2**30)
        )
        np.minimum.at(days, rows, (deaths.start - entries.index_day[rows]).astype(float))
    return days


def _record_days(db: Database, persons: np.ndarray) -> Spans:
    """Return the days on which these persons' visits end. If most have no visit, other records count too."""
    sources = [(VISIT.table, "visit_end_date"), *((one.table, one.start) for one in (CONDITION, DRUG, PROCEDURE))]
    wanted, person, day = db.upload(person_id=persons), np.empty(0, np.int64), np.empty(0, np.int32)
    for table, column in sources:
        # The study does not need these tables, so one that cannot be read is passed over.
        with suppress(InputError):
            sql = template(
                "cohorts/record_days",
                records=db.table(table, "person_id", column),
                date_column=column,
                record_day=day_number_sql(f"r.{column}"),
                persons=wanted,
            )
            found = db.arrays(sql, person_id="int64", record_day="int32")
            person, day = np.r_[person, found["person_id"]], np.r_[day, found["record_day"]]
        if table == VISIT.table and 2 * distinct_count(person) > len(persons):
            break
    return Spans.sorted(person, day, day).one_per_start()


def _end_with_a_record(records: Spans, persons: np.ndarray, ends: np.ndarray) -> bool:
    """Return whether periods tend to end on the day of a person's last record, or a fixed number of days after it."""
    person, earlier = records.starting_between(persons, ends - np.int64(2**30), ends)
    if not len(person):
        return False
    gaps = ends[person] - earlier.start
    last_gaps, counts = np.unique(gaps[np.roll(changes(person), -1)], return_counts=True)
    before = gaps - last_gaps[np.argmax(counts)]
    by_chance = np.bincount(before[(before >= _EARLIER_DAYS[0]) & (before <= _EARLIER_DAYS[1])]).max(initial=0)
    return bool((counts.max() - by_chance) / counts.sum() >= max(_LEAST_EXCESS, 1.5 / np.sqrt(counts.sum())))
