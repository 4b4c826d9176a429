"""Entries, windows and sites, on tables worked by hand."""

import gc
import shutil
import tracemalloc

import duckdb
import numpy as np
import pytest

import omop_plp as plp
from omop_plp.data.sparse import NO_VALUES, SparseRows
from omop_plp.omop.cohorts.build import build_together, cohort_rows, cohort_sql
from omop_plp.omop.covariates.assembly import Records, factorize, flags, joined_starts, keys_by_row
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.site import locate
from omop_plp.simulate import concepts
from tests.helpers import (
    GI_BLEED,
    assert_same_rows,
    cells_of,
    contents,
    day,
    one_person,
    rows_of,
    write_cdm,
    write_yaml,
)
from tests.postgres import PASSWORD

BIG = -(2**63) + 5
AGE_ONLY = GI_BLEED | {"covariates": ["age_group"]}


def atlas_definition(domain, concept, **conditions):
    """Return an ATLAS cohort of each person's first record of a concept or of one of its descendants."""
    items = [{"concept": {"CONCEPT_ID": concept}, "includeDescendants": True}]
    return {
        "ConceptSets": [{"id": 0, "name": "entry", "expression": {"items": items}}],
        "PrimaryCriteria": {
            "CriteriaList": [{domain: {"CodesetId": 0, **conditions}}],
            "ObservationWindow": {},
            "PrimaryCriteriaLimit": {"Type": "First"},
        },
    }


def test_repeated_rows_overlapping_periods_and_64_bit_ids(on_engine, tmp_path):
    cdm = write_cdm(
        tmp_path,
        person=[(BIG, 1970, 8507), (BIG + 1, 1980, 8532)],
        observation_period=[(BIG, -400, 10), (BIG, -5, 200), (BIG + 1, -400, 10), (BIG + 1, 11, 500)],
        cohort=[(4, BIG, 0, 3)] * 9 + [(4, BIG, 0, 7), (4, BIG + 1, 0, None), (4, 99, 0, 0), (3, BIG, 150, 150)],
    )
    accepted = {"person.person_id": 0.5, "observation_period.person_id": 0.5}
    site = locate(on_engine(cdm)).model_copy(update={"accept_broken_rows": accepted})
    data = plp.extract(AGE_ONLY, site)
    population = data.population("gi_bleed")
    assert population.subject_id.tolist() == [BIG, BIG + 1]
    assert population[["outcome_count", "time_at_risk"]].values.tolist() == [[1, 200], [0, 365]]
    unmerged = plp.extract(AGE_ONLY, site.model_copy(update={"merge_periods": False})).population("gi_bleed")
    assert unmerged.time_at_risk.tolist() == [200, 10]
    assert data.entries.days_in_cohort.tolist() == [7, 0]
    assert data.attrition("gi_bleed").entries[:3].tolist() == [12, 3, 2]


@pytest.mark.parametrize(
    ("rules", "index_days", "days_after"),
    [
        ({}, [-100, 0, 50], [1000, 900, 850]),
        ({"from_date": day(0)}, [0, 50], [900, 850]),
        ({"before_date": day(50)}, [-100, 0], [150, 50]),
        ({"washout_days": 900}, [0, 50], [900, 850]),
        ({"first_only": True}, [-100], [1000]),
    ],
)
def test_entry_rules(tmp_path, rules, index_days, days_after):
    cdm = one_person(tmp_path, cohort=[(4, 1, start, start) for start in (50, 0, -100, 901)])
    data = plp.extract(AGE_ONLY | {"entries": rules}, cdm)
    assert data.rows.cohort_start_date.dt.date.tolist() == [day(number) for number in index_days]
    assert data.entries.days_observed_after.tolist() == days_after


def test_a_sample_is_whole_persons_and_the_same_on_every_engine(parquet_site, on_engine):
    study = GI_BLEED | {"target": {"table": "cohort", "id": 5}, "entries": {"sample_persons": 100}}
    everyone, sample = plp.extract(study | {"entries": {}}, parquet_site), plp.extract(study, on_engine(parquet_site))
    chosen = set(sample.rows.subject_id)
    assert len(chosen) == 100
    assert_same_rows(cells_of(sample), cells_of(everyone).query("subject_id in @chosen"))
    assert chosen == set(plp.extract(study, parquet_site).rows.subject_id)
    assert len(chosen & set(plp.extract(study | {"seed": 1}, parquet_site).rows.subject_id)) < 20


def test_windows_include_both_ends_and_never_share_an_id(on_engine, tmp_path):
    days = {10: -366, 11: -365, 12: -91, 13: -90, 14: -1, 15: 0, 16: 1, 0: -5}
    cdm = one_person(tmp_path, condition_occurrence=[(1, *item) for item in days.items()], concept=[(13, "Cough")])
    windows = [[-90, -1], [-365, 0], ["any", -91]]
    data = plp.extract(GI_BLEED | {"covariates": [{"condition_occurrence": each} for each in windows]}, on_engine(cdm))
    names = dict(data.covariates.values.tolist())
    assert list(names) == [10101, 11101, 12101, 11102, 12102, 13102, 14102, 15102, 13103, 14103]
    assert names[13103] == "condition_occurrence during day -90 through -1 days relative to index: Cough"
    assert names[10101] == "condition_occurrence any time prior through -91 days relative to index: Unknown concept"


def test_the_sparse_product_equals_a_dense_one():
    rng = np.random.default_rng(0)
    recorded, links = rng.random((60, 40)) < 0.1, rng.random((40, 9000)) < 0.01
    rows, codes = (np.tile(part, 2)[::-1].astype(np.int32) for part in np.nonzero(recorded))
    batches = [Records(rows[own] - first, codes[own], 30) for first, own in ((0, rows < 30), (30, rows >= 30))]
    distinct, by_row = keys_by_row(batches)
    product = flags(by_row, *np.nonzero(links[distinct])).to_scipy()
    assert product.has_canonical_format
    assert np.array_equal(product.toarray(), (recorded @ links)[:, : product.shape[1]])
    keys = rng.integers(-(2**63), 2**63, 50_000)[rng.integers(50_000, size=200_000)]
    distinct, codes = factorize(keys)
    assert np.array_equal(distinct[codes], keys)
    assert len(distinct) == len(np.unique(keys))


SCHEMAS = {"*": 'cdm"; DROP TABLE person; --', "cohort": "Results @x {y}?#%s"}
SCHEMAS |= {"concept": "o'vocab", "concept_ancestor": "o'vocab"}
SITE = {"cdm_schema": SCHEMAS["*"], "vocabulary_schema": SCHEMAS["concept"], "cohort_schema": SCHEMAS["cohort"]}


def test_postgresql_schemas_from_a_site_file_stay_names(postgres, parquet_site, tmp_path, monkeypatch):
    url = postgres.load(parquet_site, schemas=SCHEMAS).replace(f":{PASSWORD}", "")
    monkeypatch.setenv("CDM_PASSWORD", PASSWORD)
    site = write_yaml(tmp_path / "site.yaml", SITE | {"location": url, "password_env": "CDM_PASSWORD"})
    assert_same_rows(cells_of(plp.extract(GI_BLEED, site)), cells_of(plp.extract(GI_BLEED, parquet_site)))


def test_a_duckdb_file_with_schemas_is_only_read(parquet_site, tmp_path):
    with duckdb.connect(tmp_path / "it's.duckdb") as db:
        for file in parquet_site.glob("*.parquet"):
            schema = SCHEMAS.get(file.stem, SCHEMAS["*"]).replace('"', '""')
            table = file.stem.replace("cohort", "ours")
            db.execute(f'CREATE SCHEMA IF NOT EXISTS "{schema}"')
            db.execute(f'CREATE TABLE "{schema}".{table} AS FROM read_parquet(?) ORDER BY random()', [str(file)])
    site = write_yaml(tmp_path / "site.yaml", SITE | {"location": "it's.duckdb", "cohort_tables": {"cohort": "ours"}})
    before = contents(tmp_path)
    assert_same_rows(cells_of(plp.extract(GI_BLEED, site)), cells_of(plp.extract(GI_BLEED, parquet_site)))
    assert contents(tmp_path) == before


def test_offsets_past_32_bits_stay_exact():
    heights = np.array([0, 2**31 - 5, 2**32], np.int64)
    wide = SparseRows(heights, np.empty(0, np.int32), NO_VALUES, 1)
    assert joined_starts([wide, wide]).tolist() == [0, 2**32 - 10, 2**33]


def test_repeated_extractions_hold_no_memory(sites):
    study = GI_BLEED | {"covariates": "ohdsi_default"}
    plp.extract(study, sites["site1"])
    tracemalloc.start()
    size = plp.extract(study, sites["site1"]).cells.indices.nbytes
    for _ in range(4):
        plp.extract(study, sites["site1"])
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < size / 4


@pytest.mark.parametrize("absent", [True, False])
def test_eras_are_derived_and_the_results_say_so(on_engine, tmp_path, absent):
    cdm = one_person(
        tmp_path,
        # Gaps of 30 days join, and of 31 do not. A long record bridges short ones within it.
        condition_occurrence=[(1, 7, -100, None, -60), (1, 7, -90, None, -89), (1, 7, -30), (1, 7, 2), (1, 0, 0)],
        # As in OHDSI's script, a negative supply and an ingredient from outside RxNorm give no era.
        drug_exposure=[(1, 11, -50, None, 10), *[(1, 12, -10, -8)] * 2, (1, 11, 23, None, 0), (1, 11, 200, 210, -1)],
        concept=[
            (10, "Ingredient", "Drug", "RxNorm", "Ingredient", "S"),
            (11, "Pill", "Drug", "RxNorm", "Drug", "S"),
            (13, "Another", "Drug", "RxNorm Extension", "Ingredient", "S"),
        ],
        concept_ancestor=[(10, 11), (10, 12), (11, 11), (13, 12)],
        **{} if absent else {"condition_era": [], "drug_era": []},
    )
    for table, concept in (("condition_era", "condition"), ("drug_era", "drug")):
        sql = f"""SELECT {concept}_concept_id AS subject_id, {table}_start_date AS cohort_start_date,
                  {table}_end_date AS cohort_end_date FROM @cdm_database_schema.{table}"""
        eras = {"condition": [(7, -100, -29), (7, 2, 3)], "drug": [(10, -50, -8), (10, 23, 24)]}[concept]
        found = rows_of({"sql": sql}, on_engine(cdm))
        assert [(s, a.date(), b.date()) for s, a, b in found.values] == [(s, day(a), day(b)) for s, a, b in eras]
    data = plp.extract(GI_BLEED | {"covariates": [{"drug_era": [-8, -8]}]}, on_engine(cdm))
    assert data.covariate_ids.tolist() == [10405]
    assert "derived from 'drug_exposure'" in data.notes[0]


def test_derived_eras_equal_the_simulators_own(sites, on_engine, tmp_path):
    with duckdb.connect(sites["site1"], read_only=True) as db:
        for table in (
            "person",
            "observation_period",
            "cohort",
            "condition_occurrence",
            "drug_exposure",
            "concept",
            "concept_ancestor",
        ):
            db.sql(f"FROM {table}").write_parquet(str(tmp_path / f"{table}.parquet"))
    study = GI_BLEED | {"covariates": [{"condition_era": [0, 0]}, {"drug_era_start": [-180, 0]}]}
    assert_same_rows(cells_of(plp.extract(study, on_engine(tmp_path))), cells_of(plp.extract(study, sites["site1"])))


def test_only_the_tables_that_a_study_reads_are_required(parquet_site, tmp_path):
    folder = tmp_path / "extract [1]"
    folder.mkdir()
    for table in ("person", "observation_period", "cohort"):
        shutil.copyfile(parquet_site / f"{table}.parquet", folder / f"{table.upper()}.parquet")
    assert plp.extract(AGE_ONLY, folder).matrix.nnz == 1000


def test_blank_vocabulary_flags_are_nulls_on_a_server_too(postgres, sites, tmp_path):
    blank = shutil.copy(sites["site1"], tmp_path / "blank.duckdb")
    with duckdb.connect(blank) as db:
        db.execute("UPDATE concept SET invalid_reason = '' WHERE invalid_reason IS NULL")
    for cohort in ("nausea", {"atlas": atlas_definition("ConditionOccurrence", concepts.MAJOR_DEPRESSION)}):
        expected = rows_of(cohort, sites["site1"])
        assert len(expected) > 100
        for location in (blank, postgres.load(blank)):
            assert_same_rows(rows_of(cohort, location), expected)


def test_text_from_a_server_in_another_encoding(postgres):
    with postgres.admin("postgres") as cursor:
        cursor.execute("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with connect(locate(postgres.url("latin"))) as db:
        assert db.rows("SELECT CHR(233) AS letter") == [("é",)]


def test_records_read_in_batches_give_the_same_matrix(sites, monkeypatch):
    study = GI_BLEED | {"covariates": ["condition_inpatient", "drug_group_era", "condition_count", "charlson"]}
    whole = plp.extract(study, sites["site1"])
    monkeypatch.setattr("omop_plp.omop.covariates.source._ROWS_IN_A_BATCH", len(whole.entries) // 3)
    batched = plp.extract(study, sites["site1"])
    assert np.array_equal(batched.covariate_ids, whole.covariate_ids)
    assert (batched.matrix != whole.matrix).nnz == 0


def test_cohorts_built_together_have_the_rows_that_each_has_alone(sites):
    cohorts = [problem.outcome_cohort for problem in plp.load_study("yang2024").problems]
    with connect(plp.Site(location=str(sites["site1"])), 1) as db:
        db.persons = db.upload(person_id=np.arange(1, 2000, 2))
        build_together(db, cohorts)
        assert len(db.built_cohorts) == len(cohorts)
        for cohort in cohorts:
            rows = cohort_rows(db, cohort)
            alone = db.rows(cohort_sql(db, cohort))
            assert list(zip(rows.person, rows.start, rows.end, strict=True)) == sorted(alone)
