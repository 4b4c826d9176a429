"""A script's statements mean what they would mean if each were run by itself."""

import pandas as pd
import pytest

from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.scripts import USUAL_PARAMETERS, Script
from omop_plp.omop.database.site import locate
from tests.helpers import assert_same_rows, rows_of, write_cdm
from tests.omop.test_warehouses import relayed

NUMBERS = "SELECT person_id AS id INTO #n FROM @cdm_database_schema.person;"  # 1 to 5
STARTS = {
    "declared": "CREATE TABLE #p (id INT, PRIMARY KEY (id)); INSERT INTO #p VALUES (1), (2);",
    "selected": "SELECT id INTO #p FROM #n WHERE id < 3 ORDER BY id;",
}
ON_1_AND_2 = {
    "INSERT INTO #p SELECT id FROM #n WHERE id IN (2, 3) EXCEPT SELECT id FROM #n WHERE id < 3": [1, 2, 3],
    "INSERT INTO #p (id) SELECT 2 UNION SELECT 2": [1, 2, 2],
    "INSERT INTO #p (SELECT id FROM #n) INTERSECT (SELECT 4)": [1, 2, 4],
    "INSERT INTO #p SELECT TOP (1) id FROM #n ORDER BY id DESC": [1, 2, 5],
    "INSERT INTO #p SELECT n.id FROM #n n WHERE id > 4 ORDER BY n.id": [1, 2, 5],
    "INSERT INTO #p SELECT TOP 1 7 FROM #n UNION ALL SELECT TOP 2 8 FROM #n": [1, 2, 7, 8, 8],
    "WITH w AS (SELECT id FROM #n) INSERT INTO #p SELECT TOP 1 id FROM w ORDER BY id DESC": [1, 2, 5],
    "INSERT INTO #p WITH w AS (SELECT 3 AS id) (SELECT id FROM w) UNION SELECT 4": [1, 2, 3, 4],
    "DELETE FROM #p WHERE id = 1 OR NULLIF(id, 2) = 9": [2],
    "DELETE FROM #p WHERE EXISTS (SELECT 1 FROM #n WHERE #n.id = #p.id + 4)": [2],
    "TRUNCATE TABLE #p": [],
    "DROP TABLE #p; WITH w AS (SELECT id FROM #n) SELECT TOP 1 id INTO #p FROM w ORDER BY id DESC": [5],
    "DROP TABLE #p; SELECT 1 AS id, 2 AS b INTO #p; INSERT INTO #p (b, id) VALUES (7, 3); "
    "INSERT INTO #p (b) VALUES (9); INSERT INTO #p VALUES (4, 8); DELETE FROM #p WHERE b = 9": [1, 3, 4],
    "DROP TABLE #p; CREATE TABLE #p (id INT DEFAULT 6 NOT NULL, b INT); INSERT INTO #p (b) VALUES (1)": [6],
}


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    people = [(number,) for number in range(1, 6)]
    return write_cdm(tmp_path_factory.mktemp("cdm"), person=people, cohort=[(0, 1, 0, 0), (1, 2, 0, 0)])


@pytest.fixture(scope="module", params=["duckdb", "reader", "scratcher", "mssql"])
def db(request, cdm):
    if request.param == "mssql":
        yield relayed("mssql", cdm)
        return
    place = cdm if request.param == "duckdb" else request.getfixturevalue("postgres").load(cdm, request.param)
    with connect(locate(place)) as connected:
        yield connected


def column_of(db, sql, name="id"):
    result = Script.read(sql, USUAL_PARAMETERS).run(db)
    return sorted(value for (value,) in db.rows(f"SELECT {name} FROM {result} r"))


@pytest.mark.parametrize("start", STARTS)
def test_a_statement_keeps_its_meaning(db, start):
    found = {sql: column_of(db, f"{NUMBERS} {STARTS[start]} {sql}; SELECT id FROM #p") for sql in ON_1_AND_2}
    assert found == ON_1_AND_2


@pytest.mark.spark_too
def test_a_statement_keeps_its_meaning_on_every_engine(on_engine, cdm):
    with connect(locate(on_engine(cdm))) as db:
        test_a_statement_keeps_its_meaning(db, "declared")
        test_a_statement_keeps_its_meaning(db, "selected")
        test_rows_deleted_from_the_cohort_table_are_not_read_again(db)


def test_rows_deleted_from_the_cohort_table_are_not_read_again(db):
    table = "@target_database_schema.@target_cohort_table"
    sql = f"DELETE FROM {table} WHERE cohort_definition_id = 0; SELECT subject_id FROM {table}"
    assert column_of(db, sql, "subject_id") == [2]


def test_circes_statistics_are_left_out(db):
    table = "@results_database_schema.cohort_summary_stats"
    statistics = f"DELETE FROM {table} WHERE mode_id = 0; INSERT INTO {table} (base_count) SELECT COUNT(*) FROM #n;"
    assert column_of(db, f"{NUMBERS} {statistics} SELECT id FROM #n") == [1, 2, 3, 4, 5]


def test_the_sql_that_java_circe_writes_selects_its_rows(shared):
    atlas = shared / "data/atlas"
    expected, files = pd.read_csv(atlas / "expected_rows.csv.gz"), sorted((atlas / "phenotype_sql").glob("*.sql"))
    assert len(files) == 14
    for file in files:
        assert_same_rows(
            rows_of(str(file), atlas / "cdm"), expected[expected.definition == f"phenotypes/{file.stem}.json"]
        )


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("DELETE FROM @results_database_schema.cohort_summary_stats DELETE FROM #p; SELECT 1", "cannot be run"),
        ("CREATE TABLE #p (id INT IDENTITY(1, 1), b INT); SELECT id FROM #p", "numbers itself"),
        ("INSERT INTO cohort SELECT 1, 1, NULL, NULL; SELECT 1 AS subject_id", "both inserts"),
    ],
)
def test_what_would_change_its_meaning_is_refused(sql, message):
    with pytest.raises(ValueError, match=message):
        Script.read(sql, USUAL_PARAMETERS)
