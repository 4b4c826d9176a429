"""Writes simulated sites as DuckDB files."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.files import scratch_in
from omop_plp._utils.progress import hide_duckdb_progress
from omop_plp.simulate import schema
from omop_plp.simulate.care import add_routine_care, add_treated_depression
from omop_plp.simulate.chart import Chart
from omop_plp.simulate.drift import Drift
from omop_plp.simulate.events import add_outcomes
from omop_plp.simulate.plain_tables import TABLES
from omop_plp.simulate.population import Site
from omop_plp.simulate.risk import RiskModel
from omop_plp.simulate.tables import Table, Tabulator, site_tables
from omop_plp.simulate.vocabulary import vocabulary_tables

log = logging.getLogger("omop_plp")

CHUNK_PERSONS = 25_000  # This limits memory. The packed keys of eras allow up to 65,536.
MAX_PERSONS = 20_000_000  # With more persons, record ids would outgrow the CDM's 32-bit integers.
NULL_WHEN_ZERO = ("unit_concept_id", "value_as_concept_id")


def simulate(
    persons: int, sites: int, out: str | Path, seed: int = 0, drift: Drift | None = None, table: str | None = None
) -> list[Path]:
    """Write `site1.duckdb`, `site2.duckdb` and so on into the folder `out`, and return their paths.

    Each is a CDM 5.4 database of `persons` people treated for depression, with ready-made cohorts and each person's
    true risk of 21 outcomes. A site's data depend only on these settings and its number. No file is overwritten.
    """
    _check_whole_number("persons", persons, 1, MAX_PERSONS)
    _check_whole_number("sites", sites, 1)
    _check_whole_number("seed", seed, 0)
    if not isinstance(out, str | os.PathLike):
        raise InputError(f"simulate: out must be the path of a folder, but got {out!r}.")
    if table is not None and table not in TABLES:
        raise InputError(f"simulate: there is no table '{table}'. {suggest(table, TABLES)}")
    if table == "proteins" and drift and drift.shape:
        raise InputError("simulate: the table of proteins has no dates, so it cannot drift. Use the surgery table.")
    paths = [Path(out) / f"site{number}.{'csv' if table else 'duckdb'}" for number in range(1, sites + 1)]
    for path in paths:
        _refuse_existing(path)
    with scratch_in(Path(out)) as scratch:
        for number, path in enumerate(paths, start=1):
            draft = Path(scratch).resolve() / f"{path.stem}.partial"
            if table:
                rng = np.random.default_rng([number, seed])
                TABLES[table](int(persons), rng, drift or Drift()).to_csv(draft, index=False, lineterminator="\n")
            else:
                _write_site(draft, number, int(persons), int(seed), drift or Drift())
            _refuse_existing(path)
            draft.rename(path)
            log.info("Simulated %s persons in %s", f"{persons:,}", path)
    return paths


def _check_whole_number(name: str, value: object, least: int, most: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least or (most and int(value) > most):
        allowed = f"from {least} to {most:,}" if most else f"of {least} or more"
        raise InputError(f"simulate: {name} must be a whole number {allowed}, but got {value!r}.")


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and simulate never overwrites. Remove it or choose another folder.")


def _write_site(path: Path, number: int, persons: int, seed: int, drift: Drift) -> None:
    rng = np.random.default_rng([number, seed])
    site = Site(number, rng)
    model = RiskModel(site, rng)
    with duckdb.connect(config={"memory_limit": "1GB", "temp_directory": str(path.with_suffix(".spill"))}) as database:
        hide_duckdb_progress(database)
        database.execute("SET preserve_insertion_order = false")  # This lets all cores load one table.
        # The old storage format keeps the file readable by every DuckDB since 1.0.
        database.execute(f"ATTACH {_quoted(str(path))} AS site (TYPE duckdb, STORAGE_VERSION 'v1.0.0'); USE site")
        database.begin()
        for table in schema.TABLES:
            database.execute(schema.create_table(table))
        for table, frame in vocabulary_tables().items():
            _insert(database, table, dict(frame.items()))
        for table, columns in site_tables(f"site{number}", seed):
            _insert(database, table, columns)
        tabulator = Tabulator()

        def draw(done: int) -> list[Table]:
            chart = Chart(drift.people(site.draw_people(min(CHUNK_PERSONS, persons - done), rng)), rng)
            add_routine_care(chart, site)
            risk = drift.risks(chart.people.index_date, model.yearly_risk(chart))
            add_treated_depression(chart)
            return list(tabulator.tables(chart, add_outcomes(chart, risk)))

        # One thread draws the next persons while DuckDB stores the last, so the order of the draws never varies.
        with ThreadPoolExecutor(1) as drawing:
            coming = drawing.submit(draw, 0)
            for done in range(CHUNK_PERSONS, persons + CHUNK_PERSONS, CHUNK_PERSONS):
                tables = coming.result()
                if done < persons:
                    coming = drawing.submit(draw, done)
                for table, columns in tables:
                    _insert(database, table, columns)
        database.commit()
        database.execute("CHECKPOINT site")


def _insert(database: duckdb.DuckDBPyConnection, table: str, columns: dict[str, Any]) -> None:
    """Append rows, given as arrays and constants. Other columns stay NULL."""
    selected = []
    for name, values in columns.items():
        expression = name if np.ndim(values) else _quoted(values) if isinstance(values, str) else str(values)
        if name.endswith("_date"):
            expression = f"DATE '1970-01-01' + CAST({expression} AS INTEGER)"
        selected.append(f"NULLIF({expression}, 0)" if name in NULL_WHEN_ZERO else expression)
    arrays = {name: values for name, values in columns.items() if np.ndim(values)}
    # DuckDB finds the frame by its name. A registered one would stay in memory until the transaction ends.
    batch = pd.DataFrame(arrays, copy=False)  # noqa: F841
    database.execute(f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(selected)} FROM batch")


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
