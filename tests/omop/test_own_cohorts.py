"""Cohorts from a user's SQL and from files of rows."""

import zipfile

import duckdb
import pandas as pd
import pytest

import omop_plp as plp
from tests.helpers import GI_BLEED, SIMULATED, contents, rows_of, write_cdm
from tests.omop.test_cohorts import days_of

ERAS = "FROM @cdm_database_schema.drug_era WHERE drug_concept_id = @drug"
DATES = "person_id, drug_era_start_date, drug_era_end_date"
AMOXICILLIN = {"parameters": {"drug": 1713332}}
SCRIPTS = [
    f"SELECT person_id AS subject_id, drug_era_start_date cohort_start_date, drug_era_end_date cohort_end_date {ERAS}",
    f"""-- The usual form; it's deleted first.
    DELETE FROM @target_database_schema.@target_cohort_table WHERE cohort_definition_id = @target_cohort_id;
    INSERT INTO @target_database_schema.@target_cohort_table
      (subject_id, cohort_start_date, cohort_end_date, cohort_definition_id)
    SELECT {DATES}, @target_cohort_id {ERAS} AND 'a;b' <> 'delete (';""",
    """{DEFAULT @early = 1980}
    IF OBJECT_ID('tempdb..#drugs', 'U') IS NOT NULL DROP TABLE #drugs;
    CREATE TABLE #drugs (id BIGINT NOT NULL, weight NUMERIC(5, 2));
    INSERT INTO #drugs (id) VALUES (@drug), (-1); /* nothing else; */
    WITH wanted AS (SELECT id FROM #Drugs)
    SELECT e.* INTO #eras FROM @cdm_database_schema.DRUG_ERA e JOIN wanted ON id = e.drug_concept_id;"""
    + "".join(
        f"""INSERT INTO @cohort_database_schema.@cohort_table
        SELECT @cohort_definition_id, {DATES} FROM #eras WHERE YEAR(drug_era_start_date) {side} @early;"""
        for side in ("<", ">=")
    )
    + "TRUNCATE TABLE #eras; DROP TABLE #eras;",
    f"""SELECT TOP 99999 {DATES} INTO #eras {ERAS} AND person_id < 1000;
    INSERT INTO #eras SELECT TOP 99999 {DATES} {ERAS} AND person_id >= 1000;
    INSERT INTO cohort SELECT 0, e.* FROM #eras e UNION ALL SELECT 0, -person_id, drug_era_start_date, NULL FROM #eras;
    DELETE FROM @target_database_schema.@target_cohort_table WHERE cohort.subject_id < 0;""",
]


# The scripts split these rows by their year (day -14,000 is in 1977) and by their person.
AMOXICILLIN_ERAS = [(1, -14_000, -13_990), (1, 0, 14), (2, 5, 5), (1000, -14_000, -13_000), (1001, 30, 40)]


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    eras = [(person, 1713332, *days) for person, *days in AMOXICILLIN_ERAS]
    return write_cdm(
        tmp_path_factory.mktemp("own"),
        person=[(1,), (2,), (1000,), (1001,)],
        drug_era=[*eras, (1, 1118084, 3, 4), (3, 1118084, 0, 9)],
        cohort=[(4, 1, 3, 4), *((5, *era) for era in AMOXICILLIN_ERAS)],
    )


@pytest.mark.spark_too
@pytest.mark.parametrize("sql", SCRIPTS, ids=["select", "insert", "steps", "delete"])
def test_a_template_gives_its_rows_and_writes_nothing(cdm, on_engine, sql):
    assert days_of({"sql": sql, **AMOXICILLIN}, on_engine(cdm)) == AMOXICILLIN_ERAS


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (f"SELECT {DATES} {ERAS} AND person_id = @someone", "nothing fills @someone"),
        (
            "DELETE FROM @cdm_database_schema.person; SELECT 1",
            "'DELETE FROM @cdm_database_schema.person' cannot be run",
        ),
        ("SELECT 1 AS x DROP TABLE person", "'DROP TABLE person' cannot be run"),
        ("WITH x AS (DELETE FROM person RETURNING *) SELECT * FROM x", "cannot be run"),
        ("SELECT * INTO kept FROM person", "cannot be run"),
        ("DELETE FROM cohort WHERE 1 = 1 INSERT INTO cohort SELECT 1", "cannot be run"),
        ("INSERT INTO cohort SELECT 1, 1, 1, 1; SELECT * FROM @cohort_database_schema.cohort", "after inserting"),
        ("SELECT 1) x; SELECT (1", "closes nothing"),
        ("SELECT 'open", "line 1 is never closed"),
        ("SELECT 1 AS x INTO #a", "it gives no rows"),
    ],
)
def test_a_template_that_cannot_run_is_refused_when_the_study_is_read(tmp_path, sql, message):
    (file := tmp_path / "cohort.sql").write_text(sql)
    with pytest.raises(plp.InputError, match=rf"cohort\.sql: .*{message}"):
        plp.load_study(GI_BLEED | {"target": {"file": str(file), **AMOXICILLIN}})


def test_old_line_ends_and_pasted_spaces(cdm, tmp_path):
    (file := tmp_path / "cohort.sql").write_bytes(f"{SCRIPTS[0]} -- all\rAND\xa0person_id = 1".encode())
    assert set(rows_of({"file": str(file), **AMOXICILLIN}, cdm).subject_id) == {1}


def test_a_star_gives_every_column_in_order(cdm, on_engine, tmp_path):
    # The cohort table must have exactly the four usual columns.
    columns = duckdb.read_parquet(str(cdm / "cohort.parquet")).project("* EXCLUDE cohort_id")
    columns.write_parquet(str(tmp_path / "cohort.parquet"))
    sql = "INSERT INTO cohort SELECT * FROM @cohort_database_schema.cohort WHERE cohort_definition_id = 5"
    assert days_of({"sql": sql}, on_engine(tmp_path)) == AMOXICILLIN_ERAS
    # Two eras start on the same day, so DISTINCT must see the columns that the outer query does not name.
    distinct = "SELECT 1 subject_id, drug_era_start_date cohort_start_date FROM (SELECT DISTINCT * {}) e"
    assert len(rows_of({"sql": distinct.format(ERAS), **AMOXICILLIN}, on_engine(cdm))) == len(AMOXICILLIN_ERAS)


def test_an_id_needs_its_column(cdm, tmp_path):
    (file := tmp_path / "rows.csv").write_text("cohort_id,subject_id,cohort_start_date\n1,1,2020-01-01\n")
    with pytest.raises(plp.InputError, match="no cohort_definition_id to find 3 by"):
        rows_of({"file": str(file), "id": 3}, cdm)


def test_a_function_that_writes_is_stopped_by_the_server(postgres, tmp_path, cdm):
    url = postgres.load(cdm, "scratcher", schemas={"*": "public"})
    with postgres.admin(url.rsplit("/", 1)[1]) as cursor:
        cursor.execute(
            "CREATE FUNCTION wipe() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'DELETE FROM person; SELECT 1'"
        )
        with pytest.raises(plp.InputError, match="read-only transaction"):
            rows_of({"sql": "SELECT wipe() AS subject_id"}, url)
        cursor.execute("SELECT COUNT(*) FROM person")
        assert cursor.fetchone() == (4,)


def test_rows_from_a_file_give_the_definitions_model_and_stay_out_of_it(sites, tmp_path):
    site = sites["site1"]
    targets, outcomes = rows_of("treated_depression", site), rows_of("nausea", site)
    both = pd.concat([targets.assign(cohort_definition_id=4), outcomes.assign(cohort_definition_id=3)])
    both.sample(frac=1, random_state=0).to_csv(tmp_path / "all.csv", index=False)
    nausea = outcomes.rename(columns={"subject_id": "PERSON_ID"})
    nausea[["cohort_start_date", "PERSON_ID"]].to_csv(tmp_path / "nausea.csv", sep=";")
    defined = SIMULATED | {"covariates": ["gender", "age"]}
    study = defined | {
        "target": {"file": str(tmp_path / "all.csv"), "id": 4},
        "outcomes": {"nausea": str(tmp_path / "nausea.csv")},
    }
    ours, theirs = (
        plp.run(one, {"g": site}, tmp_path / name, report=False) for name, one in (("a", study), ("b", defined))
    )
    pd.testing.assert_frame_equal(ours.metrics, theirs.metrics)
    with zipfile.ZipFile(next((ours.folder / "models").iterdir())) as model:
        saved = model.read("model.json").decode()
    assert str(tmp_path) not in saved
    assert str(nausea.cohort_start_date.iloc[0].date()) not in saved

    before, events = contents(ours.folder), ours.table("populations").events[0]
    case = plp.extract(study, site).population("nausea").query("outcome_count > 0").subject_id.iloc[0]
    nausea[case != nausea.PERSON_ID].to_csv(tmp_path / "nausea.csv")
    assert plp.run(study, {"g": site}, ours.folder, report=False).table("populations").events[0] == events - 1
    assert contents(ours.folder) != before
    with pytest.raises(plp.InputError, match="persons of one database"):
        plp.run(study, sites, tmp_path / "c")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "cohort_definition_id,subject_id,cohort_start_date\n1,1,2020-01-01\n2,1,2020-01-01",
            r"several cohorts \(1, 2\)",
        ),
        ("subject_id,day\n1,2020-01-01", "needs the columns subject_id and cohort_start_date"),
        ("subject_id,cohort_start_date\n1,\n", "rows without a subject_id or a cohort_start_date"),
        ("subject_id,cohort_start_date\n1,2020-01-01\n\n2,01/02/2020", "line 4: cohort_start_date '01/02/2020'"),
    ],
)
def test_ambiguous_rows_are_refused(cdm, tmp_path, text, message):
    (file := tmp_path / "rows.csv").write_text(text)
    with pytest.raises(plp.InputError, match=message):
        rows_of(str(file), cdm)
