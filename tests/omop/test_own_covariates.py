"""Covariates from cohorts, SQL and functions, and what happens to missing values."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.impute import SimpleImputer

import omop_plp as plp
from omop_plp._utils.cores import Cores
from omop_plp.data.design import DesignMatrix
from omop_plp.data.sparse import SparseRows
from omop_plp.models.training.recipe import recipes_of
from omop_plp.omop.database.site import locate
from tests.helpers import (
    GI_BLEED,
    SIMULATED,
    SMALL_TREES,
    assert_same_rows,
    cells_of,
    one_person,
    trainer_for,
    write_cdm,
)

PROCEDURES = """SELECT e.row_id, 1555 AS covariate_id, COUNT(*) AS covariate_value, 'procedures' AS covariate_name
FROM @entries e JOIN @cdm_database_schema.procedure_occurrence p ON p.person_id = e.subject_id
WHERE p.procedure_date BETWEEN DATEADD(day, @start_day, e.cohort_start_date) AND e.cohort_start_date
GROUP BY e.row_id"""


def from_cohort(number, **settings):
    return {"cohort": {"called": "gout", "cohort": {"table": "cohort", "id": number}, **settings}}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {7150: 1}),
        ({"value": "count"}, {7150: 3}),
        ({"value": "count", "window": ["any", -1], "analysis_id": 160}, {7160: 3}),
        ({"value": "log_age", "covariate_id": 700456, "window": [-30, 0]}, {700456: math.log(45)}),
        ({"window": [-30, -1]}, {}),
    ],
)
def test_a_cohort_counts_when_it_overlaps_the_window(on_engine, tmp_path, settings, expected):
    rows = [(-800, -366), (-700, -365), (-31, None), (0, 5), (0, 9), (1, 9)]
    cdm = one_person(tmp_path, cohort=[(4, 1, 0, 0), *((7, 1, *row) for row in rows)])
    site = locate(on_engine(cdm)).model_copy(update={"accept_broken_rows": {"cohort.cohort_end_date": 0.2}})
    data = plp.extract(GI_BLEED | {"covariates": [from_cohort(7, **settings)]}, site)
    assert dict(cells_of(data).set_index("covariate_id").value) == expected


def test_a_cohort_that_was_never_generated_is_an_error_and_an_empty_one_a_warning(tmp_path):
    study = GI_BLEED | {"covariates": [from_cohort(7)]}
    with pytest.raises(plp.InputError, match="needs cohort 7, which has no row in 'cohort'"):
        plp.extract(study, one_person(tmp_path / "never"))
    assert "cohort 'gout'" in plp.extract(study, one_person(tmp_path / "empty", cohort_definition=[(7,)])).notes[0]


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    """Twenty people who enter twice, with procedures before, within and after a window of 3,000 days."""
    rng, persons = np.random.default_rng(0), range(1, 21)
    days = rng.choice([-3001, -3000, -2950, -5, 0, 1, 50, 51], 70).tolist()
    return write_cdm(
        tmp_path_factory.mktemp("procedures"),
        person=[(one, 1970, (8507, 8532)[one % 2]) for one in persons],
        observation_period=[(one, -4000, 900) for one in persons],
        cohort=[(4, one, start, start) for one in persons for start in (0, 50)],
        procedure_occurrence=[(int(rng.integers(1, 19)), 5, day) for day in days],
        concept=[],
    )


def count_procedures(rows, query):
    done = query("SELECT person_id AS subject_id, procedure_date FROM @cdm_database_schema.procedure_occurrence")
    pairs = rows.merge(done)
    days = (pd.to_datetime(pairs.procedure_date) - pairs.cohort_start_date).dt.days
    counts = pairs[days.between(-3000, 0)].groupby("row_id").size()
    return pd.DataFrame({"row_id": counts.index, "covariate_id": 1555, "covariate_value": counts.values})


@pytest.mark.spark_too
def test_sql_and_pandas_agree(cdm, on_engine, tmp_path):
    (file := tmp_path / "procedures.sql").write_text(PROCEDURES)
    by_sql, by_function = (
        plp.extract(GI_BLEED | {"covariates": [item]}, on_engine(cdm))
        for item in ({"sql": {"file": str(file), "window": [-3000, 0]}}, {"function": count_procedures})
    )
    assert by_sql.matrix.max() > 1
    assert_same_rows(cells_of(by_sql), cells_of(by_function))
    assert by_sql.covariate_names == ["procedures"]


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ("row_id, 8532001 AS covariate_id, 1", "8532001 comes from both gender and sql 'mine'"),
        ("0 AS row_id, 5 AS covariate_id, row_id", "two values of 5"),
        ("row_id + 1 AS row_id, 5 AS covariate_id, 1", "a row_id that no entry has"),
        ("row_id, 1", "no column 'covariate_id'"),
    ],
)
def test_faulty_cells_are_refused(cdm, select, message):
    mine = {"sql": {"called": "mine", "sql": f"SELECT {select} AS covariate_value FROM @entries e"}}
    with pytest.raises(plp.InputError, match=message):
        plp.extract(GI_BLEED | {"covariates": ["gender", mine]}, cdm)


def test_a_changed_function_is_never_served_a_stale_model(sites, tmp_path):
    def run(modulus):
        def mine(rows, _):
            return rows.assign(covariate_id=5, covariate_value=rows.subject_id % modulus)

        study = SIMULATED | {"covariates": ["gender", {"function": mine}], "learners": SMALL_TREES[1:]}
        return plp.run(study, {"a": sites["site1"]}, tmp_path, report=False).metrics

    assert not run(3).equals(run(7))


def test_stored_zeros_do_not_make_a_flag_common(sites, tmp_path):
    ill = plp.extract(SIMULATED, sites["site1"]).population("nausea").query("outcome_count > 0").subject_id

    def rare(rows, _):
        return rows.assign(covariate_id=5, covariate_value=1 * rows.subject_id.isin(ill.iloc[:9]))

    results = plp.run(SIMULATED | {"covariates": {"function": rare}}, {"a": sites["site1"]}, tmp_path, report=False)
    assert results.table("models").covariates.item() == 0


def test_each_fold_imputes_as_scikit_learn_would_from_its_training_rows():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((400, 3)) < 0.4, np.nan, rng.normal(140, 4, (400, 3)).round())
    values[:5, 0] = 0
    rows, columns = np.nonzero(~np.isnan(values))
    cells = SparseRows.from_scipy(sparse.csr_matrix((values[rows, columns], (rows, columns))))
    trainer = trainer_for(np.zeros((400, 1)), rng.random(400) < 0.3)
    trainer = type(trainer)(trainer.split, DesignMatrix.of(cells, np.ones(3, bool)))
    for fold in trainer.task(recipes_of(trainer.method)[0], Cores()).folds:
        imputer = SimpleImputer(strategy="median", add_indicator=True).fit(values[fold.training.rows])
        theirs, ours = imputer.transform(values[fold.held_out.rows]), fold.held_out.cells().to_scipy().toarray()
        np.testing.assert_array_equal(ours[:, ::2] + imputer.statistics_, theirs[:, :3])
        np.testing.assert_array_equal(ours[:, 1::2], 1 - theirs[:, 3:])


@pytest.mark.parametrize("learner", ["lasso", *SMALL_TREES], ids=str)
def test_a_saved_model_tells_missing_from_zero(sites, tmp_path, learner):
    # Whoever has the outcome has a low value, often exactly 0; a third of everyone has none.
    ill = set(plp.extract(SIMULATED, sites["site1"]).population("nausea").query("outcome_count > 0").subject_id)

    def level(rows, _):
        value = np.where(rows.subject_id.isin(ill), rows.row_id % 2, 10 + rows.row_id % 5)
        return rows.assign(covariate_id=5, covariate_value=value)[rows.row_id % 3 > 0]

    study = SIMULATED | {"covariates": [{"function": {"function": level, "absent": "missing"}}], "learners": [learner]}
    results = plp.run(study, {"a": sites["site1"]}, tmp_path, report=False)
    data = plp.extract(study, sites["site1"])
    risks = plp.load_model(next((results.folder / "models").iterdir())).predict(data)
    has_value, value = np.diff(data.matrix.indptr) > 0, data.matrix.toarray()[:, 0]
    assert risks[has_value & (value == 0)].min() > risks[~has_value].max()
