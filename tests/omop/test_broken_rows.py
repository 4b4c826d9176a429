"""Rows that a study reads but cannot use are counted by cause, and more than a trace of them stops it."""

import shutil

import duckdb
import pytest
import yaml

import omop_plp as plp
from tests.helpers import GI_BLEED, write_yaml

# 200 persons enter in 2015. Each has a cough (7), a drug era and an outcome, and 20 also have a fever (8).
SOUND = """
CREATE TABLE person AS SELECT range person_id, 1970 year_of_birth, 8507 gender_concept_id FROM range(200);
CREATE TABLE observation_period AS SELECT person_id, DATE '2010-01-01' observation_period_start_date,
  DATE '2020-01-01' observation_period_end_date FROM person;
CREATE TABLE cohort AS SELECT id cohort_definition_id, person_id subject_id, day cohort_start_date, day cohort_end_date
  FROM person, (VALUES (4, DATE '2015-01-01'), (3, DATE '2015-03-01'), (9, NULL)) v(id, day);
CREATE TABLE condition_occurrence AS SELECT row_number() OVER () condition_occurrence_id, person_id,
  concept condition_concept_id, DATE '2014-12-01' condition_start_date, NULL::DATE condition_end_date,
  NULL::BIGINT visit_occurrence_id FROM person, (VALUES (7), (8)) v(concept) WHERE concept = 7 OR person_id < 20;
CREATE TABLE drug_era AS SELECT person_id, 5 drug_concept_id, DATE '2014-11-01' drug_era_start_date,
  DATE '2014-12-01' drug_era_end_date FROM person;
CREATE TABLE death AS SELECT person_id, DATE '2020-01-01' death_date FROM person WHERE person_id < 50;
CREATE TABLE concept AS SELECT range concept_id, 'Name' concept_name FROM range(9);
"""
STUDY = GI_BLEED | {"covariates": ["age", "drug_era"]}
FEVER = {"concepts": {"fever": {"include_exactly": [8]}}, "entry": [{"condition": "fever"}]}
FEVER_IN_ATLAS = {
    "ConceptSets": [{"id": 0, "expression": {"items": [{"concept": {"CONCEPT_ID": 8}}]}}],
    "PrimaryCriteria": {"CriteriaList": [{"ConditionOccurrence": {"CodesetId": 0}}], "ObservationWindow": {}},
}
UNDATED_FEVER = "UPDATE condition_occurrence SET condition_start_date = NULL WHERE condition_occurrence_id = (\
    SELECT min(condition_occurrence_id) FROM condition_occurrence WHERE condition_concept_id = 8)"


def setting(table, change, cohort=None):
    where = f"subject_id < 10 AND cohort_definition_id = {cohort}" if cohort else "person_id < 10"
    return f"UPDATE {table} SET {change} WHERE {where}"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with duckdb.connect(file := tmp_path_factory.mktemp("sound") / "cdm.duckdb") as db:
        db.execute(SOUND)
    return file


@pytest.fixture
def changed(sound, tmp_path):
    def change(sql):
        with duckdb.connect(file := shutil.copy(sound, tmp_path / "cdm.duckdb")) as db:
            db.execute(sql)
        return file

    return change


@pytest.mark.parametrize(
    ("sql", "study", "column", "counts"),
    [
        (setting("cohort", "cohort_start_date = NULL", 3), {}, "cohort.cohort_start_date", (10, 200)),
        (setting("cohort", "subject_id = NULL", 3), {}, "cohort.subject_id", (10, 200)),
        (setting("cohort", "cohort_end_date = '2001-01-01'", 4), {}, "cohort.cohort_end_date", (10, 200)),
        (
            setting("cohort", "cohort_end_date = NULL", 4),
            {"population": {"end_anchor": "cohort_end"}},
            "cohort.cohort_end_date",
            (10, 200),
        ),
        *(
            (setting("observation_period", change), study, "observation_period.observation_period_end_date", (10, 200))
            for change, study in (
                ("observation_period_end_date = NULL", {}),
                ("observation_period_end_date = '2001-01-01'", {"target": FEVER}),
            )
        ),
        ("DELETE FROM person WHERE person_id < 10", {}, "person.person_id", (10, 200)),
        ("DELETE FROM observation_period WHERE person_id < 10", {}, "observation_period.person_id", (10, 200)),
        (
            "DELETE FROM observation_period WHERE person_id < 10",
            {"target": FEVER},
            "observation_period.person_id",
            (10, 20),
        ),
        (setting("person", "year_of_birth = 2016"), {}, "person.year_of_birth", (10, 200)),
        (setting("person", "year_of_birth = NULL"), {}, "person.year_of_birth", (10, 200)),
        (setting("drug_era", "drug_era_end_date = NULL"), {}, "drug_era.drug_era_end_date", (10, 200)),
        (setting("drug_era", "drug_concept_id = NULL"), {}, "drug_era.drug_concept_id", (10, 200)),
        (setting("death", "death_date = NULL"), {"survival": {"competing": "death"}}, "death.death_date", (10, 50)),
        *(
            (UNDATED_FEVER, {"outcomes": {"fever": cohort}}, "condition_occurrence.condition_start_date", (1, 20))
            for cohort in (FEVER, {"atlas": FEVER_IN_ATLAS})
        ),
        (
            setting("condition_occurrence", "condition_start_date = NULL"),
            {"covariates": ["condition_era"]},
            "condition_occurrence.condition_start_date",
            (20, 220),
        ),
    ],
)
def test_a_loss_stops_the_study_until_the_site_accepts_it(changed, tmp_path, sql, study, column, counts):
    file = changed(sql)
    with pytest.raises(plp.InputError, match=rf"{column} is .*: {counts[0]} of {counts[1]} rows") as refusal:
        plp.extract(STUDY | study, file)
    line = yaml.safe_load(str(refusal.value).splitlines()[-1])
    (broken,) = plp.extract(
        STUDY | study, write_yaml(tmp_path / "site.yaml", {"location": file.name} | line)
    ).broken_rows
    assert (f"{broken.table}.{broken.column}", broken.rows, broken.of_rows) == (column, *counts)


def test_broken_rows_that_the_study_does_not_read_are_no_loss(changed):
    assert plp.extract(STUDY, changed(UNDATED_FEVER)).broken_rows == []


def test_a_few_broken_rows_are_counted_and_the_study_goes_on(changed):
    data = plp.extract(STUDY, changed("UPDATE person SET year_of_birth = 2099 WHERE person_id < 2"))
    assert (len(data.rows), [broken.rows for broken in data.broken_rows]) == (198, [2])


def test_check_names_every_cause_even_if_no_entry_is_left(changed, file_on_engine):
    file = changed(f"DELETE FROM observation_period; {setting('cohort', 'cohort_start_date = NULL', 4)}")
    errors = " ".join(found.text for found in plp.check(STUDY, {"a": file_on_engine(file)}) if found.level == "error")
    assert "observation_period.person_id is absent for the person of a target entry: 190 of 190 rows" in errors
    assert "cohort.cohort_start_date is empty for the target cohort: 10 of 200 rows" in errors
    assert "Check the cohort" not in errors


def test_an_accepted_share_is_a_limit_and_a_snapshot_keeps_the_decision(changed, tmp_path):
    file = str(changed("DELETE FROM person WHERE person_id < 10"))
    with pytest.raises(plp.InputError, match=r"\{person.person_id: 0.05\}"):
        plp.extract(STUDY, plp.Site(location=file, accept_broken_rows={"person.person_id": 0.04}))
    site = plp.Site(location=file, accept_broken_rows={"person.person_id": 0.05})
    assert plp.extract(STUDY, plp.snapshot(STUDY, site, tmp_path / "copy.duckdb")).broken_rows[0].rows == 10
