"""Nothing in a folder from R that bears on its risks is ignored."""

import json

import pytest
from scipy.special import expit

import omop_plp as plp
from tests.helpers import write_cdm

FILES = {
    "attributes": {"class": "plpModel", "modelType": "binary", "predictionFunction": "predictGlm"},
    "model": {"intercept": -2.25, "coefficients": {"covariateId": [8507001], "coefficient": [0.75]}},
    "preprocessing": {"requiresDenseMatrix": False},
    "trainDetails": {},
    "modelDesign": {
        "targetId": 1,
        "outcomeId": 2,
        "covariateSettings": {"DemographicsGender": True, "attr_fun": "getDbDefaultCovariateData"},
        "populationSettings": {"requireTimeAtRisk": False, "riskWindowStart": 1, "riskWindowEnd": 30}
        | {"startAnchor": "cohort start", "endAnchor": "cohort start"},
    },
}


def r_folder(folder, **changes):
    folder.mkdir()
    for name, content in FILES.items():
        (folder / f"{name}.json").write_text(json.dumps(content | changes.get(name, {})))
    (folder / "covariateImportance.csv").write_text("covariateId,covariateName\n8507001,male\n")
    return folder


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    return write_cdm(
        tmp_path_factory.mktemp("cdm"),
        person=[(1, 1950, 8507), (2, 1950, 8532)],
        observation_period=[(1, -9, 90), (2, -9, 90)],
        cohort=[(1, 1, 0, 0), (1, 2, 0, 0), (2, 1, 5, 5), (3, 2, 5, 5)],
        concept=[],
    )


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("attributes", {"predictionFunction": "Study::predictGlm"}, "prediction function 'Study::predictGlm'"),
        ("attributes", {"predictionFunction": {"serialized_code": ["58"]}}, "R code of its own"),
        ("attributes", {"predictionFunction": "predictCyclops"}, "prediction function 'predictCyclops'"),
        ("attributes", {"correctionFactor": 0.4}, "'correctionFactor' in its attributes.json"),
        ("modelDesign", {"modelSettings": {"settings": {"predict": "shifted"}}}, "prediction function 'shifted'"),
        ("modelDesign", {"featureEngineeringSettings": {"attr_fun": "splineCovariates"}}, "feature engineering"),
        ("model", {"predictionFunction": "other"}, "prediction function 'other'"),
        ("model", {"offset": 0.3}, "'offset' in its model.json"),
        ("preprocessing", {"imputation": {"method": "mean"}}, "'imputation' in its preprocessing.json"),
        ("preprocessing", {"tidyCovariates": {"centres": [1.5]}}, "'centres' in its tidyCovariates"),
    ],
)
def test_an_unknown_step_is_refused_by_name(tmp_path, file, change, message):
    with pytest.raises(plp.InputError, match=message):
        plp.load_model(r_folder(tmp_path / "model", **{file: change}))


def test_a_covariate_that_is_listed_twice_counts_twice(cdm, tmp_path):
    twice = {"coefficients": {"covariateId": [8507001, 8507001], "coefficient": [0.75, 0.5]}}
    risks = plp.predict(r_folder(tmp_path / "model", model=twice), cdm, quiet=True).risk
    assert risks.tolist() == pytest.approx(expit([-1, -2.25]))


@pytest.mark.parametrize("given", [".", "model.rds"])
def test_the_old_form_is_named(tmp_path, given):
    (tmp_path / "model.rds").write_bytes(b"\x1f\x8b")
    with pytest.raises(plp.InputError, match=r"old form.*savePlpModel"):
        plp.load_model(tmp_path / given)


def test_validation_is_labelled_with_the_studys_outcome(cdm, tmp_path):
    study = {"target": {"table": "cohort", "id": 1}, "outcomes": {"falls": {"table": "cohort", "id": 3}}}
    study |= {"population": {"washout_days": 0, "risk_window": [1, 30]}}
    results = plp.validate(r_folder(tmp_path / "model"), {"a": cdm}, tmp_path / "out", study=study, report=False)
    assert set(results.metrics.outcome) == set(results.table("models").outcome) == {"falls"}
    assert results.metrics.query("metric == 'auroc'").value.item() == 0  # the woman falls, and her risk is the lower
