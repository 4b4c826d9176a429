"""Models that come from R, and models that are written for R or as SQL."""

import json
import shutil
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg2
import pytest
from scipy.special import expit

import omop_plp as plp
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.model import Columns, Model
from omop_plp.models.predictors import Linear
from omop_plp.models.summaries import Development
from omop_plp.omop.covariates.families import FAMILIES
from omop_plp.study.model_key import ModelKey
from omop_plp.study.study import Design
from tests.helpers import GI_BLEED, command_here, rows_of, tidy, write_cdm
from tests.interop.test_r_folders import FILES, r_folder

MODELS = "reference/nsaid_gibleed/models"
FIRST_CONDITION_AFTER_A_DRUG = {
    "ConceptSets": [],
    "PrimaryCriteria": {
        "CriteriaList": [{"ConditionOccurrence": {}}],
        "ObservationWindow": {"PriorDays": 365},
        "PrimaryCriteriaLimit": {"Type": "First"},
    },
    "InclusionRules": [
        {
            "name": "A drug in the year before",
            "expression": {
                "Type": "ALL",
                "CriteriaList": [
                    {
                        "Criteria": {"DrugExposure": {}},
                        "StartWindow": {"Start": {"Days": 365, "Coeff": -1}, "End": {"Days": 0, "Coeff": 1}},
                        "Occurrence": {"Type": 2, "Count": 1},
                    }
                ],
            },
        }
    ],
}
EVERYONE = {"first_exposure_only": False, "washout_days": 0, "exclude_prior_outcome": False}


@pytest.mark.parametrize("name", ["lasso_paper", "lasso_default", "gbm_paper", "gbm_default"])
def test_rs_models_give_rs_risks(shared, gibleed, name):
    ours = tidy(plp.predict(shared / MODELS / name / "model", gibleed).dropna(subset="risk"))
    theirs = tidy(pd.read_csv(shared / MODELS / name / "predictions_reloaded.csv.gz"))
    assert ours.subject_id.tolist() == theirs.subject_id.tolist()
    np.testing.assert_allclose(ours.risk, theirs.value, atol=1e-6, rtol=0)


def test_rs_model_is_validated_with_its_own_or_the_sites_cohorts(shared, gibleed, tmp_path):
    folder = shared / MODELS / "gbm_paper"
    done = command_here("validate", folder / "model", "--db", f"g={gibleed}", "--out", tmp_path / "ids", "--no-report")
    assert done.returncode == 0, done.stderr
    own = plp.validate(folder / "model", {"g": gibleed}, tmp_path / "own", study=GI_BLEED, report=False)
    rows = pd.read_csv(folder / "predictions_reloaded.csv.gz").merge(
        pd.read_csv(folder.parents[1] / "population_paper.csv.gz")
    )
    for results in (own, plp.Results(tmp_path / "ids")):
        brier = results.metrics.query("metric == 'brier'").value.item()
        assert brier == pytest.approx(((rows.value - rows.outcome_count) ** 2).mean(), abs=1e-7)


@pytest.fixture(scope="module")
def pandemic(tmp_path_factory):
    """A man of 86 with cancer and kidney disease, and a woman of 37 whose COPD starts on the index day."""
    return write_cdm(
        tmp_path_factory.mktemp("pandemic"),
        person=[(1, 1929, 8507), (2, 1978, 8532)],
        observation_period=[(1, -900, 90), (2, -900, 90)],
        cohort=[(12, 1, 0, 0), (12, 2, 0, 0), (13, 1, 5, 5), (15, 1, -800, -700), (21, 1, -1, -1), (16, 2, 0, 0)],
        cohort_definition=[(number,) for number in range(11, 22)],
        condition_era=[(1, 5, -40, -40), (2, 5, 0, 0)],
        drug_era=[(2, 6, -9, -9)],
        concept=[(31317, "Dysphagia", "Condition")],
        concept_ancestor=[(31317, 5, 1), (441840, 31317, 4)],
    )


def coefficients_of(folder):
    saved = json.loads((folder / "model.json").read_text())
    return saved["intercept"], dict(
        zip(*(saved["coefficients"][key] for key in ("covariateId", "coefficient")), strict=True)
    )


def test_the_published_lasso(shared, pandemic):
    intercept, beta = coefficients_of(folder := shared / "data/plp_models/dataDrivenF")
    model = plp.load_model(folder)
    assert beta[17003] * beta[8507001] * beta[31317210] != 0
    by_hand = [intercept + beta[17003] + beta[8507001] + beta[31317210], intercept]
    np.testing.assert_allclose(model.linear_predictor(plp.extract(model.study, pandemic)), by_hand)


def test_the_published_points_score(shared, pandemic):
    _, beta = coefficients_of(folder := shared / "data/plp_models/cato")
    points = [-46 + 4 + 25 + beta[1501699] + beta[2101699], -46 + beta.get(7003, 0)]
    assert plp.predict(folder, pandemic).points.tolist() == points


def test_a_points_score_never_passes_for_a_risk(pandemic, tmp_path):
    score = {"intercept": -46, "coefficients": {"covariateId": [8507001], "coefficient": [50]}}
    folder = r_folder(tmp_path / "points", model=score, modelDesign={"targetId": 12, "outcomeId": 13})
    points = np.array([-46 + 50, -46])
    model = plp.load_model(folder)
    with pytest.raises(plp.InputError, match="points score, which is not a risk"):
        model.predict(plp.extract(model.study, pandemic))
    assert plp.predict(folder, pandemic).set_index("subject_id").drop(columns="cohort_start_date").to_dict("list") == {
        "points": points.tolist(),
        "reason": [None, None],
    }
    metrics = plp.validate(folder, {"p": pandemic}, tmp_path / "out", report=False).metrics.set_index("metric")
    assert metrics.value["auroc"] == 1
    assert "points, not risks" in metrics.note["observed_expected"]
    with pytest.raises(plp.InputError, match="A mapping is for a points score"):
        plp.load_model(r_folder(tmp_path / "risks"), mapping=(0, 1))
    own = {"target": {"table": "cohort", "id": 12}, "outcomes": {"a": "nausea", "b": "vertigo"}}
    with pytest.raises(plp.InputError, match="outcome 'cohort_13', which your study does not define"):
        plp.predict(folder, pandemic, study=own)
    rules = FILES["modelDesign"]["populationSettings"] | {"removeSubjectsWithPriorOutcome": False}
    reads_no_outcome = r_folder(tmp_path / "anyone", model=score, modelDesign={"populationSettings": rules})
    assert plp.predict(reads_no_outcome, pandemic, study=own).points.tolist() == points.tolist()
    done = command_here(
        "predict", folder, "--db", f"p={pandemic}", "--out", tmp_path / "risks.csv", "--mapping", -0.5, 0.1
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(pd.read_csv(tmp_path / "risks.csv").risk, expit(-0.5 + 0.1 * points))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model", {"mapping": "function(x) system('id')"}, "R code, which is never run"),
        ("model", {"coefficients": {"covariateId": [1], "coefficient": [1, 2]}}, "damaged"),
        ("preprocessing", {"featureEngineering": [{"funct": "splines"}]}, "feature engineering"),
        ("attributes", {"modelType": "survival"}, "not a model of a binary outcome"),
        ("modelDesign", {"covariateSettings": {"attr_fun": "my::builder"}}, "from the R function 'my::builder'"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(tmp_path, file, change, message):
    with pytest.raises(plp.InputError, match=message):
        plp.load_model(r_folder(tmp_path / "model", **{file: change}))


@pytest.fixture(scope="module")
def site(sites, tmp_path_factory):
    """A simulated site with a cohort table, since R knows a cohort only by its id. It has the ids of GI_BLEED."""
    cohorts = {4: "treated_depression", 3: "nausea", 6: "insomnia"}
    rows = pd.concat(rows_of(name, sites["site1"]).assign(cohort_definition_id=key) for key, name in cohorts.items())
    with duckdb.connect(file := shutil.copy(sites["site1"], tmp_path_factory.mktemp("with_cohorts"))) as db:
        db.execute("DROP TABLE IF EXISTS cohort")
        dates = "cohort_start_date::DATE AS cohort_start_date, cohort_end_date::DATE AS cohort_end_date"
        db.from_df(rows).select(f"cohort_definition_id, subject_id, {dates}").create("cohort")
    return file


def test_a_corrected_lasso_goes_to_r_and_back(site, tmp_path):
    cohort = {"cohort": {"called": "insomnia", "cohort": {"table": "cohort", "id": 6}, "value": "count"}}
    covariates = [{"ohdsi_default": {"end_day": -1, "exclude": [80180]}}, "age", cohort]
    study = GI_BLEED | {"covariates": covariates, "samplers": [{"undersample": 1}]}
    (path,) = (plp.run(study, {"a": site}, tmp_path / "out", report=False).folder / "models").iterdir()
    folder = tmp_path / "for_r"
    assert command_here("convert", path, "--to", folder).returncode == 0
    data, scored = plp.extract(study, site), plp.predict(path, site).dropna(subset="risk")
    assert scored.risk.nunique() > 10
    intercept, beta = coefficients_of(folder)
    by_hand = data.rows.assign(risk=expit(intercept + data.matrix @ data.covariates.covariate_id.map(beta).fillna(0)))
    np.testing.assert_allclose(scored[list(data.rows)].merge(by_hand).risk, scored.risk)
    np.testing.assert_allclose(plp.predict(folder, site).risk[scored.index], scored.risk)
    theirs, ours = (plp.load_model(one).design.problem.rules.model_dump() for one in (folder, path))
    assert theirs == ours | {"leaving": "no_event"}


def linear_model(study, predictor, columns, correction):
    design = Design.of_study(plp.load_study(study))
    key = ModelKey("a", design.problem.outcome, "lasso", "none")
    return Model(predictor, columns, correction, key, design, Development())


def model_of_everything(study, data):
    """Return a model of some columns of every family, with arbitrary coefficients, so that each family's SQL counts."""
    rng, design = np.random.default_rng(0), data.design
    columns = pd.DataFrame(
        {"analysis": data.covariate_ids[design.covariate] % 1000, "rows": design.cells.to_scipy().getnnz(0)}
    )
    used = np.sort(columns.sort_values("rows").groupby("analysis").tail(12).index)
    ones, size = np.ones(len(used)), abs(design.cells.to_scipy()[:, used]).max(0).toarray().ravel()
    ids = data.covariate_ids[design.covariate[used]]
    described = Columns(
        ids, [""] * len(used), design.is_indicator[used], 3.0 * design.is_imputed[used], ones, ones, ones * np.nan
    )
    predictor = Linear(-1.0, rng.normal(0, 0.2, len(used)) / np.maximum(size, 1))
    return linear_model(study, predictor, described, Correction(0.3, 0.8))


def run_script(request, model, file, folder, dialect, **options):
    """Return the rows that a model's script gives on a DuckDB file, or on a copy of it in PostgreSQL."""
    script = plp.convert(model, folder / "score.sql", dialect=dialect, **options).read_text()
    if dialect == "duckdb":
        connection = duckdb.connect(file, read_only=True)
    else:
        connection = psycopg2.connect(request.getfixturevalue("postgres").load(file))
    with closing(connection):
        (cursor := connection.cursor()).execute(script)
        return pd.DataFrame(cursor.fetchall(), columns=["subject_id", "cohort_start_date", "risk", "reason"])


def as_duckdb(parquet_folder, file):
    with duckdb.connect(file) as db:
        for table in parquet_folder.glob("*.parquet"):
            db.read_parquet(str(table)).create(table.stem)
    return file


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
@pytest.mark.parametrize("source", ["rules", "atlas", "table"])
def test_the_script_gives_pythons_risks(request, site, tmp_path, dialect, source):
    if source == "rules":
        # Simulated sites have no care sites.
        families = [name for name, family in FAMILIES.items() if not family.uses_the_future and name != "care_site"]
        cohorts = [
            {"cohort": {"called": value, "cohort": cohort, "value": value, "window": ["any", 0]}}
            for value, cohort in (("count", "acute_myocardial_infarction"), ("log_age", "nausea"))
        ]
        study = {"target": "treated_depression", "covariates": [*families, *cohorts]}
    elif source == "atlas":
        study = {"target": {"atlas": FIRST_CONDITION_AFTER_A_DRUG}}
    else:
        study = {"covariates": {"ohdsi_default": {"exclude": 4152280}}}
    study = GI_BLEED | study | {"population": EVERYONE}
    model = model_of_everything(study, data := plp.extract(study, site))
    theirs = run_script(request, model, site, tmp_path, dialect)
    theirs = tidy(theirs[theirs.reason != "Outside every observation period"].drop(columns="reason"))
    ours = tidy(data.rows.assign(risk=model.predict(data)))
    assert ours.risk.std() > 0.03
    pd.testing.assert_frame_equal(theirs, ours, check_dtype=False, rtol=1e-10)


def reasons_from_both(request, folder, dialect, merge_periods=True, washout_days=0, **tables):
    """Return each person's reason for having no risk, or "", once `predict` and the script agree on it."""
    cohort = [(4, person[0], 0, 0) for person in tables["person"]]
    file = as_duckdb(write_cdm(folder / "cdm", cohort=cohort, concept=[], **tables), folder / "cdm.duckdb")
    site = plp.Site(location=str(file), merge_periods=merge_periods)
    study = plp.load_study(GI_BLEED | {"covariates": "gender", "population": EVERYONE | {"washout_days": washout_days}})
    one = np.ones(1)
    columns = Columns(np.array([8507001]), ["male"], one == 0, 0 * one, one, one / 2, one / 2)
    model = linear_model(study, Linear(-2.0, one), columns, Correction())
    theirs = tidy(run_script(request, model, file, folder, dialect, site=site))
    ours = tidy(plp.predict(model, site, quiet=True))
    for found in (ours, theirs):
        np.testing.assert_allclose(found.risk.astype(float), np.where(ours.reason.isna(), expit(-1), np.nan))
    assert ours.reason.fillna("").tolist() == theirs.reason.fillna("").tolist()
    return ours.reason.fillna("").tolist()


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_an_impossible_age_gets_no_risk_even_from_a_model_without_age(request, tmp_path, dialect):
    persons = [(one, 2015 - age, 8507) for one, age in enumerate([-1, 0, 150, 151], 1)]
    periods = [(one, -9, 9) for one in range(1, 5)]
    refused = "Value far outside those in development: age"
    found = reasons_from_both(request, tmp_path, dialect, person=persons, observation_period=periods)
    assert found == [refused, "", "", refused]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
@pytest.mark.parametrize("merge_periods", [True, False])
def test_overlapping_periods_are_always_one_and_adjoining_ones_by_choice(request, tmp_path, dialect, merge_periods):
    overlapping, adjoining, repeated = [(1, -90, 0), (1, -5, 9)], [(2, -90, -6), (2, -5, 9)], [(3, -90, 9)] * 2
    tables = {
        "person": [(one, 1970, 8507) for one in (1, 2, 3)],
        "observation_period": overlapping + adjoining + repeated,
    }
    found = reasons_from_both(request, tmp_path, dialect, merge_periods, washout_days=30, **tables)
    assert found == ["", "" if merge_periods else "Observed for fewer than 30 days before entry (washout)", ""]


def test_trees_and_withheld_models_are_not_converted(site, tmp_path):
    study = GI_BLEED | {"learners": ["lasso", {"xgboost": {"n_estimators": 5, "max_depth": 2, "learning_rate": 0.3}}]}
    lasso, trees = sorted((plp.run(study, {"a": site}, tmp_path / "out", report=False).folder / "models").iterdir())
    with pytest.raises(plp.InputError, match="Only a linear model"):
        plp.convert(trees, tmp_path / "score.sql", min_cell_count=1)
    with pytest.raises(plp.InputError, match="withheld"):
        plp.convert(lasso, tmp_path / "score.sql", min_cell_count=1000)
    assert not (tmp_path / "score.sql").exists()
