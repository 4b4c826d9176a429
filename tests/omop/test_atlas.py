"""ATLAS definitions against the rows of OHDSI's Java Circe, and the faults that Circe would let through."""

import json

import pandas as pd
import pytest

import omop_plp as plp
from tests.conftest import SHARED
from tests.helpers import GI_BLEED, assert_same_rows, one_person, rows_of

ATLAS = SHARED / "data/atlas"
DEFINITIONS = sorted(file.relative_to(ATLAS).as_posix() for file in ATLAS.glob("*/*.json"))
INFARCTION = "depression/plp_task_Acute_MI.json"
# A small definition with each part that the tests of faults spoil.
VISIT_BEFORE = {
    "Criteria": {"VisitOccurrence": {"CodesetId": 2}},
    "StartWindow": {"Start": {"Coeff": -1}, "End": {"Days": 0, "Coeff": 1}},
    "Occurrence": {"Type": 2, "Count": 1},
}
WRITTEN = json.dumps(
    {
        "ConceptSets": [
            {"id": number, "expression": {"items": [{"concept": {"CONCEPT_ID": concept}, "includeDescendants": True}]}}
            for number, concept in ((1, 4329847), (2, 9201))
        ],
        "PrimaryCriteria": {
            "CriteriaList": [{"ConditionOccurrence": {"CodesetId": 1}}],
            "ObservationWindow": {"PriorDays": 0, "PostDays": 0},
        },
        "InclusionRules": [{"name": "After a stay", "expression": {"Type": "ALL", "CriteriaList": [VISIT_BEFORE]}}],
        "CollapseSettings": {"CollapseType": "ERA", "EraPad": 0},
        "CensorWindow": {"StartDate": None, "EndDate": None},
    }
)


@pytest.fixture(scope="session")
def expected(shared):
    table = pd.read_csv(ATLAS / "expected_rows.csv.gz")
    return lambda definition: table[table.definition == definition]


def test_all_122_definitions_are_found(shared):
    assert len(DEFINITIONS) == 122


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_a_definition_selects_circes_rows(expected, on_engine, definition):
    assert_same_rows(rows_of(str(ATLAS / definition), on_engine(ATLAS / "cdm")), expected(definition))


@pytest.mark.parametrize("definition", DEFINITIONS)
def test_and_on_postgresql_with_temporary_tables(expected, postgres, definition):
    assert_same_rows(rows_of(str(ATLAS / definition), postgres.load(ATLAS / "cdm", "scratcher")), expected(definition))


@pytest.mark.parametrize("definition", ["depression/plp_task_target_MDD_treated.json", INFARCTION, *DEFINITIONS[30:31]])
def test_some_on_spark(expected, spark, definition):
    site = plp.Site(location="spark://", cdm_schema=str(ATLAS / "cdm"))
    assert_same_rows(rows_of(str(ATLAS / definition), site), expected(definition))
    assert not spark.catalog.listTables()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"InclusionRules"', '"InclusionRule"', "InclusionRule: unknown key. Did you mean 'InclusionRules'"),
        ('"includeDescendants"', '"includeDescendents"', r"items\[0\].includeDescendents: unknown key"),
        ('"ConditionOccurrence"', '"ConditionOccurence"', "Did you mean 'ConditionOccurrence'"),
        ('"CodesetId": 2', '"CodesetId": 9', "CodesetId: there is no concept set 9"),
        ('"Type": "ALL"', '"Type": "EVERY"', "'EVERY' is unknown"),
        ('"Coeff": -1', '"Coeff": -2', "'-2' is unknown"),
        ('"PriorDays": 0', '"PriorDays": "soon"', "PriorDays: this is the wrong kind of value"),
        ('"id": 2', '"id": 1', "two have the id 1"),
        ('"EndDate": null', '"EndDate": "31/12/2020"', "is not a date"),
        ('"EraPad": 0', '"EraPad": 0, "EraPad": 9', "given twice"),
        ('"EraPad": 0', '"EraPad": {', "not valid JSON"),
    ],
)
def test_a_fault_is_refused_with_its_place(tmp_path, old, new, message):
    assert old in WRITTEN
    (file := tmp_path / "cohort.json").write_text(WRITTEN.replace(old, new, 1))
    with pytest.raises(plp.InputError, match=rf"cohort\.json.*{message}"):
        plp.load_study(GI_BLEED | {"target": str(file)})


def test_a_missing_section_is_named():
    with pytest.raises(plp.InputError, match="target: The definition lacks 'PrimaryCriteria'"):
        plp.load_study(GI_BLEED | {"target": {"atlas": {"ConceptSets": []}}})


def test_the_web_apis_wrapper_and_a_byte_order_mark_change_nothing(tmp_path):
    wrapped = json.dumps({"id": 5, "name": "MI", "expression": WRITTEN})
    (plain := tmp_path / "plain.json").write_text(WRITTEN)
    (file := tmp_path / "cohort.JSON").write_text(wrapped, encoding="utf-8-sig")
    one, other = (plp.load_study(GI_BLEED | {"target": str(path)}) for path in (file, plain))
    assert one.problems == other.problems == plp.load_study(one.resolved()).problems


def test_text_in_a_filter_stays_text(on_engine, tmp_path):
    text = "it's @x; {1}?{2} #t -- CAST(a AS FLOAT)"
    empty = (None,) * 3
    cdm = one_person(tmp_path, observation=[(1, 5, 3, *empty, f"and {text}."), (1, 5, 9, *empty, "it's")])
    entry = {"Observation": {"ValueAsString": {"Text": text, "Op": "contains"}}}
    definition = {
        "PrimaryCriteria": {"CriteriaList": [entry], "ObservationWindow": {}, "PrimaryCriteriaLimit": {"Type": "All"}},
        "ExpressionLimit": {"Type": "Last"},
    }
    assert rows_of({"atlas": definition}, on_engine(cdm)).cohort_start_date.dt.day.tolist() == [4]


def test_spark_reads_catalog_schemas(expected, spark):
    spark.sql("CREATE DATABASE cdm")
    for table in ("concept", "concept_ancestor", "condition_occurrence", "observation_period"):
        spark.read.parquet(str(ATLAS / f"cdm/{table}.parquet")).write.saveAsTable(f"cdm.{table}")
    site = plp.Site(location="spark://", cdm_schema="spark_catalog.cdm")
    assert_same_rows(rows_of("insomnia", site), expected("depression/plp_task_insomnia.json"))
    with pytest.raises(plp.InputError, match="needs the table"):
        rows_of("insomnia", site.model_copy(update={"cdm_schema": "cdm`.concept; DROP DATABASE cdm CASCADE; --"}))
    assert spark.catalog.databaseExists("cdm")
