"""Counts the rows that a study would read but cannot use, and stops it if there are too many.

One query shows that a table is sound. Only a table with a broken row is counted cause by cause.
"""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from omop_plp._utils.errors import InputError
from omop_plp.data.entries import BrokenRows
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.domains import DATED_TABLES, DatedTable
from omop_plp.omop.database.eras import ERA_SOURCES
from omop_plp.omop.database.periods import END, PERIOD_COLUMNS, START
from omop_plp.omop.database.reads import CohortRead, Reads
from omop_plp.omop.database.templates import template

log = logging.getLogger(__name__)

# A study stops if one cause breaks more than this share of rows, unless the site file accepts more.
TOLERATED_SHARE = 0.01

# The SQL condition on a row `r`, by column and cause.
Faults = dict[tuple[str, str], str]


@contextmanager
def counting_broken_rows(
    db: Database, purpose: str, needs_cohort_end: bool = False, only: Collection[str] | None = None
) -> Iterator[None]:
    """Count the broken rows among those that are read inside the block. `only` limits it to some CDM tables."""
    db.reads = reads = Reads()
    yield
    for era in db.derived_eras & reads.columns.keys():
        source = ERA_SOURCES[era].table
        reads.columns[source] |= db.tables[source].used
        reads.concept_sets[source] |= reads.concept_sets[era]
        del reads.columns[era]
    for name in sorted(reads.columns.keys() & DATED_TABLES.keys()):
        if only is None or name in only:
            _count_records(db, DATED_TABLES[name], reads, purpose)
    for cohort in reads.cohorts:
        _count_cohort(db, cohort, purpose, needs_cohort_end)
    if db.persons is None and "observation_period" in reads.columns:
        count_periods(db, None)


def count_periods(db: Database, persons: str | None) -> None:
    """Count the broken observation periods of an uploaded table of persons, or of everyone."""
    faults = _faults(PERIOD_COLUMNS, START, END)
    _count(db, "observation_period", db.tables["observation_period"].sql, faults, _among("person_id", persons))


def record(db: Database, broken: BrokenRows) -> None:
    """Keep a count, unless it is zero or the same cause has been counted already."""
    if broken.rows and all(broken[:3] != known[:3] for known in db.broken_rows):
        db.broken_rows.append(broken)


def described(broken: BrokenRows) -> str:
    return (
        f"{_column(broken)} {broken.cause}: {broken.rows:,} of {broken.of_rows:,} rows "
        f"({broken.rows / broken.of_rows:.1%})."
    )


def is_accepted(db: Database, broken: BrokenRows) -> bool:
    return broken.rows / broken.of_rows <= max(TOLERATED_SHARE, db.site.accept_broken_rows.get(_column(broken), 0))


def refusal(db: Database) -> str | None:
    """Return why the study may not go on, with the line that accepts the loss; or None if it may."""
    refused = [broken for broken in db.broken_rows if not is_accepted(db, broken)]
    if not refused:
        return None
    shares = dict(db.site.accept_broken_rows)
    for broken in refused:
        percent = -(-100 * broken.rows // broken.of_rows)
        shares[_column(broken)] = max(percent / 100, shares.get(_column(broken), 0))
    listed = "".join(f"\n  {described(broken)}" for broken in refused)
    line = ", ".join(f"{column}: {share:g}" for column, share in shares.items())
    return (
        f"More than {TOLERATED_SHARE:.0%} of some rows that the study reads are broken, which would bias its results."
        f"{listed}\nCorrect them. To accept the loss instead, give a site file as the location, "
        f"with its 'location' and this line:\n  accept_broken_rows: {{{line}}}"
    )


def require_accepted(db: Database) -> None:
    """Raise InputError if too many rows are broken. Otherwise log those that are."""
    if reason := refusal(db):
        raise InputError(reason)
    for broken in db.broken_rows:
        log.warning(f"Broken rows: {described(broken)}")


def _column(broken: BrokenRows) -> str:
    return f"{broken.table}.{broken.column}"


def _faults(required: Collection[str], start: str, end: str | None) -> Faults:
    faults = {(column, "is empty"): f"r.{column} IS NULL" for column in required}
    if end:
        faults[end, f"is before {start}"] = f"DATEDIFF(day, r.{start}, r.{end}) < 0"
    return faults


def _among(column: str, table: str | None, key: str = "person_id") -> dict[str, str]:
    return {column: f"r.{column} IN (SELECT w.{key} FROM {table} w)"} if table else {}


def _count_records(db: Database, table: DatedTable, reads: Reads, purpose: str) -> None:
    read, sql = reads.columns[table.name], db.tables[table.name].sql
    required = [column for column in table.required if column in read]
    faults = _faults(required, table.start, table.end if {table.start, table.end} <= read else None)
    persons = _among("person_id", db.persons) if "person_id" in read else {}
    for name, concepts in (reads.concept_sets[table.name] or {"": None}).items():
        scope = dict(persons)
        if table.concept in read:
            scope |= _among(table.concept, concepts and f"({concepts})", "concept_id")
        place = f" in concept set '{name}' of {purpose}" if concepts else "" if db.persons else f" for {purpose}"
        _count(db, table.name, sql, faults, scope, place)
        if db.persons is None and {"person_id", table.concept} <= read:
            _count_unknown_persons(db, table, reads, scope, place)


def _count_unknown_persons(db: Database, table: DatedTable, reads: Reads, scope: Mapping[str, str], place: str) -> None:
    """Count the records of persons who are absent from a joined table, since a cohort's SQL silently drops them."""
    for joined, other in (("observation_period", "person"), ("person", "observation_period")):
        if joined not in reads.columns:
            continue
        known, everyone = (db.stored_table(name, "person_id") for name in (joined, other))
        lacking = f"SELECT 1 AS one FROM {everyone} r LEFT JOIN {known} k ON k.person_id = r.person_id"
        if db.finds_any(f"{lacking} WHERE k.person_id IS NULL") or db.is_empty(everyone):
            records = template(
                "cdm/unknown_persons", records=db.tables[table.name].sql, known=known, concept_column=table.concept
            )
            cause = f"is absent for the person of a row of {table.name}{place}"
            record(db, BrokenRows(joined, "person_id", cause, *_counts(db, f"({records})", "known_id IS NULL", scope)))


def _count_cohort(db: Database, cohort: CohortRead, purpose: str, needs_end: bool) -> None:
    required, scope = [cohort.person, "cohort_start_date"], _among(cohort.person, db.persons)
    if needs_end and cohort.end:
        required.append(cohort.end)
    if cohort.cohort_id is not None:
        required.append("cohort_definition_id")
        scope["cohort_definition_id"] = f"r.cohort_definition_id = {cohort.cohort_id}"
    _count(db, cohort.name, cohort.sql, _faults(required, "cohort_start_date", cohort.end), scope, f" for {purpose}")


def _count(db: Database, name: str, sql: str, faults: Faults, scope: Mapping[str, str], place: str = "") -> None:
    """Count a table's broken rows for each cause.

    `scope` holds the conditions that select the study's rows, keyed by the column that each needs.
    """
    if not (faults and db.finds_any(f"SELECT 1 AS one FROM {sql} r WHERE {' OR '.join(faults.values())}")):
        return
    for (column, cause), is_broken in faults.items():
        # A row without a person or a concept may be any person's or concept's, so it is compared with them all.
        usable = {needed: condition for needed, condition in scope.items() if needed != column}
        record(db, BrokenRows(name, column, cause + place, *_counts(db, sql, is_broken, usable)))


def _counts(db: Database, sql: str, is_broken: str, scope: Mapping[str, str]) -> tuple[int, int]:
    conditions = "".join(f" AND {condition}" for condition in scope.values())
    ((broken, total),) = db.few_rows(
        template("cdm/broken_rows", records=sql, is_broken=is_broken, conditions=conditions)
    )
    return int(broken or 0), int(total)
