"""No warehouse runs here. Each statement for one is parsed in its dialect, and then answered by DuckDB."""

import re

import duckdb
import numpy as np
import pytest
import sqlglot

import omop_plp as plp
from omop_plp.omop.cohorts.build import cohort_rows
from omop_plp.omop.covariates.families import FAMILIES
from omop_plp.omop.database import inspection
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.domains import CONDITION
from omop_plp.omop.database.engines.warehouses import WAREHOUSES, Warehouse
from omop_plp.omop.database.urls import url_of, without_secrets
from omop_plp.omop.extraction import read_datasets
from omop_plp.simulate import concepts
from tests.helpers import GI_BLEED, assert_same_rows, cells_of
from tests.omop.test_atlas import ATLAS, DEFINITIONS
from tests.omop.test_own_covariates import PROCEDURES
from tests.postgres import PASSWORD, free_port

PARSERS = {"mssql": "tsql", "redshift": "redshift", "snowflake": "snowflake", "bigquery": "bigquery"}
PARSERS |= {"databricks": "databricks"}
SCHEMA = 'it\'s "a" `b` [c]; --'


class Relay:
    """A driver's connection and cursor. It parses a statement as the warehouse's dialect, and runs it on DuckDB."""

    def __init__(self, folder, dialect, without=()):
        self.duck, self.dialect = duckdb.connect(), dialect
        schema = SCHEMA.replace('"', '""')
        self.duck.execute(f'CREATE SCHEMA "{schema}"')
        for file in folder.glob("*.parquet"):
            if file.stem not in without:
                self.duck.execute(f"""CREATE VIEW "{schema}".{file.stem} AS FROM '{file}'""")

    def execute(self, sql):
        (tree,) = sqlglot.parse(sql, self.dialect)
        assert not tree.find(sqlglot.exp.Command), sql
        # sqlglot leaves these two as they are, and DuckDB reads neither.
        text = re.sub(r"\bCAST\('19700101' AS DATE\)", "DATE '1970-01-01'", tree.sql("duckdb"))
        if self.dialect == "tsql":  # SQL Server's FLOAT has 64 bits, and sqlglot takes it for 32.
            text = text.replace(" AS REAL)", " AS DOUBLE)")
        self.duck.execute(re.sub(r"STRFTIME\((\d+), '0+FM'\)", r"'\1'", text))

    def __getattr__(self, name):
        return getattr(self.duck, name)

    def cursor(self):
        return self

    def close(self):
        pass


def relayed(engine, folder, without=()):
    relay = Relay(folder, PARSERS[engine], without)
    methods = {"_connect": lambda _: relay, "_execute": Warehouse._execute}
    return type("Relayed", (WAREHOUSES[engine],), methods)(plp.Site(location=f"{engine}://", cdm_schema=SCHEMA))


@pytest.mark.parametrize("warehouse", WAREHOUSES)
def test_every_family_and_check(parquet_site, warehouse):
    own = {"sql": {"called": "own", "sql": PROCEDURES, "window": [-3000, 0]}}
    study = plp.load_study(GI_BLEED | {"covariates": [*FAMILIES, own], "entries": {"sample_persons": 300}})
    db = relayed(warehouse, parquet_site)
    (data,) = read_datasets(db, study.cohort_problems, study.seed).values()
    assert_same_rows(cells_of(data), cells_of(plp.extract(study, parquet_site)))
    recorded = duckdb.read_parquet(str(parquet_site / "condition_occurrence.parquet")).df().condition_concept_id
    assert inspection.unmapped_records(db, CONDITION) == ((recorded == 0).sum(), len(recorded))
    assert inspection.persons_with_overlapping_periods(db) == 0
    assert inspection.absent_concepts(db, {concepts.MAJOR_DEPRESSION, 5}) == [5]
    derived = relayed(warehouse, parquet_site, without=("condition_era", "drug_era"))
    assert not any(derived.is_empty(derived.table(eras)) for eras in ("condition_era", "drug_era"))


def assert_same_cohorts(warehouse, folder, names):
    db = relayed(warehouse, folder)
    with connect(plp.Site(location=str(folder))) as duck:
        for name in names:
            cohort = plp.load_study(GI_BLEED | {"target": name}).problems[0].target_cohort
            np.testing.assert_equal(vars(cohort_rows(db, cohort)), vars(cohort_rows(duck, cohort)), err_msg=name)


@pytest.mark.parametrize("warehouse", WAREHOUSES)
def test_bundled_cohorts(parquet_site, request, warehouse):
    bundled = ["open_angle_glaucoma", "hyponatremia"]
    if request.config.getoption("everything"):
        bundled = [problem.outcome for problem in plp.load_study("yang2024").problems]
    assert_same_cohorts(warehouse, parquet_site, ["treated_depression", *bundled])


@pytest.mark.parametrize("warehouse", WAREHOUSES)
def test_published_atlas_cohorts(shared, request, warehouse):
    # The last has a GROUP BY before a UNION, which the translator would get wrong for BigQuery.
    names = DEFINITIONS if request.config.getoption("everything") else [*DEFINITIONS[::25], "phenotypes/725.json"]
    assert_same_cohorts(warehouse, ATLAS / "cdm", [str(ATLAS / name) for name in names])


def test_a_missing_driver_is_named():
    with pytest.raises(plp.InputError, match="pip install snowflake-sqlalchemy"):
        plp.extract(GI_BLEED, f"snowflake://me:{PASSWORD}@127.0.0.1/cdm")


def test_a_refused_connection_hides_the_password():
    with pytest.raises(plp.InputError, match=r"Cannot connect to Redshift .*refused") as refusal:
        plp.extract(GI_BLEED, f"redshift://me:{PASSWORD}@127.0.0.1:{free_port()}/cdm")
    assert PASSWORD not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["x://me:p%40ss@h", "x://h?access_token=p%40ss", "x://?odbc_connect=UID%3Dme%3BPWD%3Dp%40ss"]
)
def test_secrets_are_removed_from_a_drivers_message(url):
    assert without_secrets(Exception("bad p@ss, p%40ss"), url_of(plp.Site(location=url))) == "bad ***, ***"
