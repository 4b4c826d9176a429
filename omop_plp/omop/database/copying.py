"""Copies what has been read from a database into a DuckDB file."""

import json
from pathlib import Path

from omop_plp._utils.errors import InputError
from omop_plp.omop.database.base import Database, quoted
from omop_plp.omop.database.engines.duck import SNAPSHOT_TABLE, SNAPSHOT_VERSION, Duck, literal
from omop_plp.omop.database.specification import VOCABULARY_TABLES, column_type

_ABOUT_NO_PATIENT = VOCABULARY_TABLES | {"care_site", "cdm_source", "cohort_definition", "provider"}
_CASTS = {"BIGINT": "CAST({} AS BIGINT)", "DOUBLE": "CAST({} AS FLOAT)", "DATE": "CAST({} AS DATE)"}


def copy_used(db: Database, persons: str, persons_digest: str, file: Path, threads: int) -> None:
    """Copy the columns that the study has used, for an uploaded table of persons, into a new DuckDB file.

    Temporary files are written to the same folder.
    """
    with Duck(db.site, threads) as target:
        # Every DuckDB since 1.0 can open this storage format.
        target.execute(f"ATTACH {literal(file)} AS snapshot (TYPE duckdb, STORAGE_VERSION 'v1.0.0')")
        for name, table in list(db.tables.items()):
            if table.used:
                rows = _filter_to_persons(db, name, persons)
                types = {column: column_type(column) for column in table.columns if column in table.used}
                selected = ", ".join(
                    f"{_CASTS.get(kind, '{}').format(f'r.{column}')} AS {column}" for column, kind in types.items()
                )
                db.export(f"SELECT {selected} FROM {table.sql} r {rows}", text := file.with_name("table.csv"))
                columns = ", ".join(f"{quoted(column)} {kind}" for column, kind in types.items())
                target.execute(f"CREATE TABLE snapshot.{quoted(name)} ({columns})")
                if text.stat().st_size:
                    options = "AUTO_DETECT false, HEADER false, DELIMITER ',', QUOTE '\"', ESCAPE '\"', NEW_LINE '\\n'"
                    target.execute(f"COPY snapshot.{quoted(name)} FROM {literal(text)} (FORMAT csv, {options})")
                text.unlink()
        # The loss was judged on the whole database. Among the copied persons its share may be larger.
        accepted = {f"{broken.table}.{broken.column}": 1 for broken in db.broken_rows}
        settings = json.dumps({"merge_periods": db.site.merge_periods, "accept_broken_rows": accepted})
        about = (
            f"SELECT {SNAPSHOT_VERSION} AS version, {literal(persons_digest)} AS persons, {literal(settings)} AS site"
        )
        target.execute(f"CREATE TABLE snapshot.{SNAPSHOT_TABLE} AS {about}")
        # DETACH would not report a failure to write.
        target.execute("CHECKPOINT snapshot")
        target.execute("DETACH snapshot")


def _filter_to_persons(db: Database, name: str, persons: str) -> str:
    """Return the WHERE clause that limits a table to these persons, or nothing if it holds no patient data."""
    table, wanted = db.tables[name], f"IN (SELECT p.person_id FROM {persons} p)"
    if name in _ABOUT_NO_PATIENT:
        return ""
    for column in ("person_id", "subject_id"):
        if column in table.columns:
            table.used.add(column)
            return f"WHERE r.{column} {wanted}"
    if name == "location":
        person = db.table("person", "person_id", "location_id")
        return f"WHERE r.location_id IN (SELECT o.location_id FROM {person} o WHERE o.person_id {wanted})"
    raise InputError(f"The study reads the table '{name}', whose rows cannot be limited to its persons. Run it online.")
