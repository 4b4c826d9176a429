"""Models from and for R, and as SQL."""

import json
import shutil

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
from omop_plp.omop.covariates.families import FAMILIES
from omop_plp.study.document import Received
from tests.helpers import GI_BLEED, command, tidy, write_cdm

MODELS = "reference/nsaid_gibleed/models"


@pytest.mark.parametrize("name", ["lasso_paper", "lasso_default", "gbm_paper", "gbm_default"])
def test_rs_models_give_rs_risks(shared, gibleed, name):
    ours = tidy(plp.predict(shared / MODELS / name / "model", gibleed).dropna(subset="risk"))
    theirs = tidy(pd.read_csv(shared / MODELS / name / "predictions_reloaded.csv.gz"))
    assert ours.subject_id.tolist() == theirs.subject_id.tolist()
    np.testing.assert_allclose(ours.risk, theirs.value, atol=1e-6, rtol=0)


def test_rs_model_is_validated_with_its_own_or_the_sites_cohorts(shared, gibleed, tmp_path):
    folder = shared / MODELS / "gbm_paper"
    done = command("validate", folder / "model", "--db", f"g={gibleed}", "--out", tmp_path / "ids")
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


def test_a_points_score_never_passes_for_a_risk(shared, pandemic, tmp_path):
    _, beta = coefficients_of(folder := shared / "data/plp_models/cato")
    points = np.array([-46 + 4 + 25 + beta[1501699] + beta[2101699], -46 + beta.get(7003, 0)])
    model = plp.load_model(folder)
    with pytest.raises(plp.InputError, match="points score, which is not a risk"):
        model.predict(plp.extract(model.study, pandemic))
    assert plp.predict(folder, pandemic).set_index("subject_id").drop(columns="cohort_start_date").to_dict("list") == {
        "points": points.tolist(),
        "reason": [None, None],
    }
    metrics = plp.validate(folder, {"p": pandemic}, tmp_path / "out").metrics.set_index("metric")
    assert metrics.value["auroc"] == 1
    assert "points, not risks" in metrics.note["observed_expected"]
    with pytest.raises(plp.InputError, match="A mapping is for a points score"):
        plp.load_model(folder.parent / "dataDrivenF", mapping=(0, 1))
    own = {"target": {"table": "cohort", "id": 12}, "outcomes": {"a": "nausea", "b": "vertigo"}}
    assert plp.predict(folder, pandemic, study=own).points.tolist() == points.tolist()
    done = command("predict", folder, "--db", f"p={pandemic}", "--out", tmp_path / "risks.csv", "--mapping", -0.5, 0.1)
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(pd.read_csv(tmp_path / "risks.csv").risk, expit(-0.5 + 0.1 * points))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.json", {"mapping": "function(x) system('id')"}, "does not map to a risk"),
        ("model.json", {"coefficients": {"covariateId": [1], "coefficient": [1, 2]}}, "damaged"),
        ("preprocessing.json", {"featureEngineering": [{"funct": "splines"}]}, "feature engineering"),
        ("attributes.json", {"modelType": "survival"}, "not a model of a binary outcome"),
        ("modelDesign.json", {"covariateSettings": {"attr_fun": "my::builder"}}, "from the R function builder"),
    ],
)
def test_what_cannot_be_reproduced_is_refused(shared, tmp_path, file, change, message):
    folder = shutil.copytree(shared / "data/plp_models/cato", tmp_path / "model", copy_function=shutil.copyfile)
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | change))
    with pytest.raises(plp.InputError, match=message):
        plp.load_model(folder)


def test_a_corrected_lasso_goes_to_r_and_back(gibleed, tmp_path):
    cohort = {"cohort": {"called": "sinusitis", "cohort": {"table": "cohort", "id": 6}, "value": "count"}}
    covariates = [{"ohdsi_default": {"end_day": -1, "exclude": [80180]}}, "age", cohort]
    study = GI_BLEED | {"covariates": covariates, "samplers": [{"undersample": 1}]}
    (path,) = (plp.run(study, {"g": gibleed}, tmp_path / "out", report=False).folder / "models").iterdir()
    folder = tmp_path / "for_r"
    assert command("convert", path, "--to", folder).returncode == 0
    data, risks = plp.extract(study, gibleed), plp.predict(path, gibleed).risk.dropna()
    intercept, beta = coefficients_of(folder)
    np.testing.assert_allclose(expit(intercept + data.matrix @ data.covariates.covariate_id.map(beta).fillna(0)), risks)
    np.testing.assert_allclose(plp.predict(folder, gibleed).risk.dropna(), risks)
    assert plp.load_model(folder).study["population"] == plp.load_model(path).study["population"] | {
        "leaving": "no_event"
    }


def model_of_everything(study, data):
    """Some columns of every family, with arbitrary coefficients, so that each family's SQL counts."""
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
    return Model(predictor, described, Correction(0.3, 0.8), Received(plp.load_study(study).resolved()), {})


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
@pytest.mark.parametrize("source", ["simulated", "gibleed"])
def test_the_script_gives_pythons_risks(request, shared, sites, gibleed, tmp_path, dialect, source):
    families = [name for name, family in FAMILIES.items() if not family.uses_the_future and name != "care_site"]
    cohorts = [
        {"cohort": {"called": value, "cohort": cohort, "value": value, "window": ["any", 0]}}
        for value, cohort in (("count", "acute_myocardial_infarction"), ("log_age", "nausea"))
    ]
    if source == "gibleed":
        study = GI_BLEED | {
            "target": {"table": "cohort", "id": 5},
            "covariates": {"ohdsi_default": {"exclude": 4112343}},
        }
        with duckdb.connect(file := tmp_path / "gibleed.duckdb") as db:
            for table in gibleed.glob("*.parquet"):
                db.read_parquet(str(table)).create(table.stem)
    else:
        target = str(shared / "data/atlas/depression/plp_task_target_MDD_treated.json")
        study, file = GI_BLEED | {"target": target, "covariates": [*families, *cohorts]}, sites["site1"]
    study |= {"population": {"first_exposure_only": False, "washout_days": 0, "exclude_prior_outcome": False}}
    model = model_of_everything(study, data := plp.extract(study, file))
    script = plp.convert(model, tmp_path / "score.sql", dialect=dialect).read_text()
    if dialect == "duckdb":
        connection = duckdb.connect(file, read_only=True)
    else:
        connection = psycopg2.connect(request.getfixturevalue("postgres").load(file))
    (cursor := connection.cursor()).execute(script)
    theirs = pd.DataFrame(cursor.fetchall(), columns=["subject_id", "cohort_start_date", "risk", "reason"])
    theirs = tidy(theirs[theirs.reason != "Outside every observation period"].drop(columns="reason"))
    connection.close()
    ours = tidy(data.rows.assign(risk=model.predict(data)))
    assert ours.risk.std() > 0.03
    pd.testing.assert_frame_equal(theirs, ours, check_dtype=False, rtol=1e-10)


def test_trees_and_withheld_models_are_not_converted(shared, gibleed, tmp_path):
    with pytest.raises(plp.InputError, match="Only a linear model"):
        plp.convert(shared / MODELS / "gbm_paper/model", tmp_path / "score.sql")
    (path,) = (plp.run(GI_BLEED, {"g": gibleed}, tmp_path / "out", report=False).folder / "models").iterdir()
    with pytest.raises(plp.InputError, match="withheld"):
        plp.convert(path, tmp_path / "score.sql", min_cell_count=1000)
    assert not (tmp_path / "score.sql").exists()
