import duckdb
import pytest

import omop_plp as plp


def as_parquet(file, folder):
    """Write each table of a DuckDB file into the folder, and return the folder."""
    with duckdb.connect(file, read_only=True) as db:
        for (table,) in db.sql("SHOW TABLES").fetchall():
            db.table(table).write_parquet(str(folder / f"{table}.parquet"))
    return folder


@pytest.fixture
def file_on_engine(engine, on_engine, tmp_path_factory):
    """Turns a DuckDB file into a location on the engine under test."""
    if engine in ("duckdb", "postgresql"):
        return on_engine
    return lambda file: on_engine(as_parquet(file, tmp_path_factory.mktemp("tables")))


@pytest.fixture(scope="session")
def parquet_site(tmp_path_factory):
    """A simulated site of 1,000 persons, as a folder of Parquet tables. Everyone has one entry in cohort 4.

    Two cohorts are added: 1 has the persons with an even id, and 5 has two entries for everyone.
    """
    (file,) = plp.simulate_sites(1_000, 1, tmp_path_factory.mktemp("simulated"), seed=11)
    with duckdb.connect(file) as db:
        db.execute("""INSERT INTO cohort
            SELECT 1, subject_id, cohort_start_date, cohort_end_date FROM cohort
            WHERE cohort_definition_id = 4 AND subject_id % 2 = 0
            UNION ALL
            SELECT 5, subject_id, cohort_start_date + days, cohort_start_date + days
            FROM cohort, (VALUES (0), (10)) later(days) WHERE cohort_definition_id = 4""")
    return as_parquet(file, tmp_path_factory.mktemp("parquet"))
