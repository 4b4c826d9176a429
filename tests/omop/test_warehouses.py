"""Each warehouse gives DuckDB's rows.

Snowflake, Redshift and BigQuery run on their stand-ins. SQL Server and Databricks have none: each statement for them
is parsed in its dialect, and then answered by DuckDB.
"""

import re
import shutil

import duckdb
import numpy as np
import pytest
import sqlglot

import omop_plp as plp
from omop_plp.omop.cohorts.build import cohort_rows
from omop_plp.omop.covariates.families import FAMILIES
from omop_plp.omop.database import inspection
from omop_plp.omop.database.connect import ENGINES, connect
from omop_plp.omop.database.domains import CONDITION
from omop_plp.omop.extraction import read_datasets
from omop_plp.simulate import concepts
from omop_plp.workflows.engine_check import engine_findings
from tests.conftest import STAND_INS
from tests.helpers import GI_BLEED, assert_same_rows, cells_of, one_person
from tests.omop.test_atlas import ATLAS, DEFINITIONS, INFARCTION
from tests.omop.test_own_covariates import PROCEDURES

RELAYED = {"mssql": "tsql", "databricks": "databricks"}
SCHEMA = 'it\'s "a" `b` [c]; --'


class Relay:
    """A driver's connection and cursor. It parses a statement as the warehouse's dialect, and runs it on DuckDB."""

    def __init__(self, folder, dialect):
        self.duck, self.dialect = duckdb.connect(), dialect
        schema = SCHEMA.replace('"', '""')
        self.duck.execute(f'CREATE SCHEMA "{schema}"')
        for file in folder.glob("*.parquet"):
            self.duck.execute(f"""CREATE VIEW "{schema}".{file.stem} AS FROM '{file}'""")

    def execute(self, sql):
        for tree in sqlglot.parse(sql, self.dialect):
            self._run(tree, sql)

    def _run(self, tree, sql):
        assert not tree.find(sqlglot.exp.Command), sql
        # sqlglot leaves these two as they are, and DuckDB reads neither.
        text = re.sub(r"\bCAST\('19700101' AS DATE\)", "DATE '1970-01-01'", tree.sql("duckdb"))
        if self.dialect == "tsql":  # SQL Server's FLOAT has 64 bits, and sqlglot takes it for 32.
            text = text.replace(" AS REAL)", " AS DOUBLE)")
        self.duck.execute(re.sub(r"STRFTIME\((\d+), '0+FM'\)", r"'\1'", text))

    def cancel(self):
        self.duck.interrupt()

    def __getattr__(self, name):
        return getattr(self.duck, name)

    def cursor(self):
        return self

    def close(self):
        pass


def relayed(engine, folder):
    relay = Relay(folder, RELAYED[engine])
    kind = type("Relayed", (ENGINES[engine].load(),), {"_connect": lambda _: relay})
    return kind(plp.Site(location=f"{engine}://", cdm_schema=SCHEMA))


@pytest.fixture(params=[*STAND_INS, *RELAYED])
def opened(request):
    """Turns a folder of Parquet tables into a connection to the warehouse under test."""
    if request.param in RELAYED:
        return lambda folder, schema=None: relayed(request.param, folder)
    return lambda *arguments: connect(request.getfixturevalue(request.param).load(*arguments))


@pytest.fixture(scope="module")
def families(request, parquet_site):
    """A study and its cells. Without --everything, it has one family for each way of building them."""
    names = list(FAMILIES)
    if not request.config.getoption("everything"):
        kinds = {(type(one.builder), getattr(one.builder, "groups", None)): name for name, one in FAMILIES.items()}
        names = list(kinds.values())
    own = {"sql": {"called": "own", "sql": PROCEDURES, "window": [-3000, 0]}}
    study = plp.load_study(GI_BLEED | {"covariates": [*names, own], "entries": {"sample_persons": 300}})
    return study, cells_of(plp.extract(study, parquet_site))


def test_covariates_and_check(parquet_site, families, opened):
    study, expected = families
    recorded = duckdb.read_parquet(str(parquet_site / "condition_occurrence.parquet")).df().condition_concept_id
    with opened(parquet_site) as db:
        (data,) = read_datasets(db, study.cohort_problems, study.seed).values()
        assert_same_rows(cells_of(data), expected)
        assert inspection.unmapped_records(db, CONDITION) == ((recorded == 0).sum(), len(recorded))
        assert inspection.persons_with_overlapping_periods(db) == 0
        assert inspection.absent_concepts(db, {concepts.MAJOR_DEPRESSION, 5}) == [5]


def test_derived_drug_eras_are_the_simulators_own(parquet_site, opened, tmp_path):
    folder = shutil.copytree(parquet_site, tmp_path / "cdm", ignore=shutil.ignore_patterns("drug_era.*"))
    days = "DATEDIFF(day, drug_era_start_date, drug_era_end_date)"
    with opened(folder) as db:
        found = db.rows(f"SELECT person_id, drug_concept_id, {days} AS days FROM {db.table('drug_era')} e")
    stored = duckdb.read_parquet(str(parquet_site / "drug_era.parquet"))
    expected = stored.select("person_id, drug_concept_id, drug_era_end_date - drug_era_start_date").fetchall()
    assert sorted(found) == sorted(expected) != []


def test_the_cases_with_known_answers(opened, tmp_path):
    with opened(one_person(tmp_path)) as db:
        findings = engine_findings("site", db)
    assert len(findings) > 10 and [one.text for one in findings if one.level != "ok"] == []


def test_a_schemas_name_stays_a_name(request, opened, tmp_path):
    # sqlglot cannot read BigQuery's escaped backtick.
    schema = SCHEMA.replace("`", "") if request.node.callspec.params["opened"] == "bigquery" else SCHEMA
    with opened(one_person(tmp_path), schema) as db:
        assert db.rows(f"SELECT year_of_birth FROM {db.table('person')} p") == [(1970,)]


def assert_same_cohorts(opened, folder, names):
    with opened(folder) as db, connect(plp.Site(location=str(folder))) as duck:
        for name in names:
            cohort = plp.load_study(GI_BLEED | {"target": name}).problems[0].target_cohort
            np.testing.assert_equal(vars(cohort_rows(db, cohort)), vars(cohort_rows(duck, cohort)), err_msg=name)


def test_bundled_cohorts(parquet_site, request, opened):
    bundled = ["hyponatremia"]
    if request.config.getoption("everything"):
        bundled = [problem.outcome for problem in plp.load_study("yang2024").problems]
    assert_same_cohorts(opened, parquet_site, ["treated_depression", *bundled])


def test_published_atlas_cohorts(shared, request, opened):
    # The last has a GROUP BY before a UNION, which the translator would get wrong for BigQuery.
    names = [INFARCTION, "phenotypes/725.json"]
    # With --everything, test_atlas.py runs every definition on the stand-ins.
    if request.config.getoption("everything") and request.node.callspec.params["opened"] in RELAYED:
        names = DEFINITIONS
    assert_same_cohorts(opened, ATLAS / "cdm", [str(ATLAS / name) for name in names])
