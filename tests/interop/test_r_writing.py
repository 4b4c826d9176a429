"""What R would get wrong in a converted model is mended or refused, and R's own forms of an id are read."""

import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import omop_plp as plp
from omop_plp.interop.r_models.design import covariates_for_r
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.model import Columns
from omop_plp.models.predictors import Linear
from omop_plp.omop.covariates.answer_ids import ids_in_r
from tests.helpers import GI_BLEED, STORED, one_person, tidy, write_cdm
from tests.interop.test_portable import EVERYONE, coefficients_of, linear_model
from tests.interop.test_r_folders import r_folder

ANSWERS = {"target": {"table": "cohort", "id": 1}, "outcomes": {"y": {"table": "cohort", "id": 2}}}
ANSWERS["covariates"] = ["measurement_value_concept", "observation_value_concept"]
IN_COHORT = {"called": "Crohn's {a}?{@b}", "cohort": {"table": "cohort", "id": 2}, "window": ["any", 0]}
RUN_IN_R = ANSWERS | {
    "covariates": [*ANSWERS["covariates"], "age", "race", "care_site", {"cohort": IN_COHORT | {"value": "count"}}]
}
# The concept, the answer and the id that FeatureExtraction 3.14.0 gave them on DuckDB 1.5.1.
ON_DUCKDB = [
    (46235214, 45884084, 3183185019402714),
    (3013721, 45884084, 45128401418714),
    (3051031, 2000000789, 3775183546759714),
    (3004501, 2000000789, 3240858577287714),
    (3009542, 4069590, 1082897737158714),
    (3014576, 45878583, 1888173505891714),
]


def model_with(coefficients, intercept=-2.0, **study):
    ones = np.ones(len(coefficients))
    ids, names = np.array(list(coefficients), np.int64), [f"covariate {one}" for one in coefficients]
    columns = Columns(ids, names, ones == 0, 0 * ones, ones, ones / 2, ones / 2)
    predictor = Linear(intercept, np.array(list(coefficients.values()), float))
    return linear_model(GI_BLEED | study, predictor, columns, Correction())


def design_in(folder):
    return json.loads((folder / "modelDesign.json").read_text())


@pytest.mark.parametrize("cells", ["covariates.csv.gz", "coded_answers_on_duckdb.csv.gz"])
def test_coded_answers_give_our_risks_on_rs_cells_from_either_engine(shared, tmp_path, cells):
    reference = shared / "reference/all_analyses"
    data = plp.extract(ANSWERS, reference / "cdm")
    slopes = np.random.default_rng(0).normal(0, 0.5, len(data.covariate_ids))
    model = model_with(dict(zip(data.covariate_ids.tolist(), slopes, strict=True)), **ANSWERS)
    intercept, beta = coefficients_of(folder := plp.convert(model, tmp_path / "for_r"))
    theirs = pd.read_csv(reference / cells)
    sums = theirs.covariate_id.map(beta).groupby([theirs.subject_id, theirs.cohort_start_date]).sum().rename("sum")
    both = tidy(data.rows.assign(risk=model.predict(data))).join(sums, list(data.rows))
    assert both.risk.std() > 0.03
    np.testing.assert_allclose(expit(intercept + both["sum"].fillna(0)), both.risk)
    assert plp.load_model(folder).covariate_ids.tolist() == model.covariate_ids.tolist()


def model_that_r_ran(data):
    """Return a model of every covariate, whose coefficients follow from their ids alone."""
    slopes = {one: (one % 1009 - 504) / (1e5 if one == 1002 else 1e3) for one in data.covariate_ids.tolist()}
    return replace(model_with(slopes, **RUN_IN_R), correction=Correction(0.3, 0.8))


def test_r_gave_our_risks_from_a_converted_model(shared, tmp_path):
    """The stored files are the settings that PatientLevelPrediction 6.6.0 ran on DuckDB, and its first risks."""
    accepted = {"visit_occurrence.visit_end_date": 0.07}
    site = plp.Site(location=str(shared / "reference/all_analyses/cdm"), accept_broken_rows=accepted)
    model = model_that_r_ran(data := plp.extract(RUN_IN_R, site))
    written = design_in(plp.convert(model, tmp_path / "for_r"))["covariateSettings"]
    assert written == json.loads((STORED / "r_converted_settings.json").read_text())
    theirs = pd.read_csv(STORED / "r_converted_risks.csv")
    both = theirs.merge(tidy(data.rows.assign(risk=model.predict(data))))
    assert len(both) == len(theirs) == 100
    np.testing.assert_allclose(both.risk, both.value, rtol=1e-12)


def test_every_analysis_is_written_under_rs_own_name(shared):
    reference = shared / "reference/all_analyses"
    (problem,) = plp.load_study(reference / "study.yaml").problems
    theirs = json.loads((reference / "covariates_settings.json").read_text())
    (ours,) = covariates_for_r(problem).settings
    assert ours == theirs


@pytest.mark.parametrize("names_concepts", [True, False])
@pytest.mark.parametrize("engine_of_r", ["duckdb", "postgresql"])
def test_both_forms_of_a_coded_answers_id_are_read(tmp_path, engine_of_r, names_concepts):
    persons = range(1, len(ON_DUCKDB) + 2)
    cdm = write_cdm(
        tmp_path / "cdm",
        person=[(one, 1970, 8507) for one in persons],
        observation_period=[(one, -9, 90) for one in persons],
        cohort=[(1, one, 0, 0) for one in persons] + [(2, 1, 5, 5)],
        measurement=[(one, row[0], -1, *[None] * 4, row[1]) for one, row in enumerate(ON_DUCKDB, 1)],
        concept=[],
    )
    truncated = [
        ((concept * 2654435769 // 4096 & 1048575) * 4194304 + (answer * 2654435769 // 1024 & 4194303)) * 1000 + 714
        for concept, answer, _ in ON_DUCKDB
    ]
    rounded, slopes = [row[2] for row in ON_DUCKDB], [0.1 * one for one in persons[:-1]]
    assert len({other - one for one, other in zip(truncated, rounded, strict=True)}) > 2
    ids = rounded if engine_of_r == "duckdb" else truncated
    settings = {"MeasurementValueAsConceptLongTerm": True, "attr_fun": "getDbDefaultCovariateData"}
    coefficients = {"coefficients": {"covariateId": ids, "coefficient": slopes}}
    folder = r_folder(tmp_path / "model", model=coefficients, modelDesign={"covariateSettings": settings})
    if names_concepts:
        listed = pd.DataFrame(ON_DUCKDB, columns=["conceptId", "valueAsConceptId", "covariateId"])
        listed.assign(covariateId=ids).to_csv(folder / "covariateImportance.csv", index=False)
        assert plp.load_model(folder).covariate_ids.tolist() == truncated
    np.testing.assert_allclose(plp.predict(folder, cdm, quiet=True).risk, expit(-2.25 + np.array([*slopes, 0])))


def cohort_covariate(**settings):
    return {"cohort": {"called": "asthma", "cohort": {"table": "cohort", "id": 7}} | settings}


@pytest.mark.parametrize(
    ("covariates", "ids", "message"),
    [
        (cohort_covariate(value="log_age"), [7150], "log age of 'asthma' at age 0"),
        (cohort_covariate(cohort="nausea", covariate_id=7150), [7150], "'asthma' has none"),
        (cohort_covariate(cohort={"table": "other", "id": 7}), [7150], "one cohort table"),
        (cohort_covariate(covariate_id=2**53 + 1), [2**53 + 1], "too long for R"),
        ("care_site", [2**31 * 1000 + 12], "too long for R"),
        ({"care_site": {"skip_unknown": True}}, [3012], "'care_site' with 'skip_unknown'"),
        ("charlson_hierarchy", [1963], "nothing like 'charlson_hierarchy'"),
        ({"drug_era": {"window": [-9, 0], "analysis_id": 401}}, [5401], "another window"),
        ("measurement_value_concept", ids_in_r(5714)[:2], "the same id"),
    ],
)
def test_what_r_would_get_wrong_is_refused(tmp_path, covariates, ids, message):
    with pytest.raises(plp.InputError, match=f"cannot be written for R: .*{message}"):
        plp.convert(model_with(dict.fromkeys(ids, 0.5), covariates=[covariates]), tmp_path / "for_r")
    assert not list(tmp_path.iterdir())


def test_a_target_and_an_outcome_with_one_id_are_refused(tmp_path):
    model = model_with({8507001: 0.5}, outcomes={"y": {"table": "outcomes", "id": 4}})
    with pytest.raises(plp.InputError, match="both have the id 4"):
        plp.convert(model, tmp_path / "for_r")


def test_settings_that_r_cannot_run_are_mended(tmp_path):
    covariates = [
        cohort_covariate(called="Crohn's {a}?{@b}", value="log_age"),
        {"measurement_value_concept": {"covariate_ids": [5714]}},
        *("care_site", "charlson_hierarchy"),
    ]
    adults = {"cohort": GI_BLEED["target"], "age": [18, "any"]}
    model = model_with({3012: 1.0, 7150: 2.0}, covariates=covariates, target=adults)
    design = design_in(folder := plp.convert(model, tmp_path / "for_r"))
    standard, cohort = design["covariateSettings"]
    assert {flag for flag, value in standard.items() if value is True} == {
        *("CareSiteId", "MeasurementValueAsConceptLongTerm")
    }
    assert standard["includedCovariateIds"] == []
    assert cohort["covariateName"].startswith("Crohn") and not set(cohort["covariateName"]) & set("'{}@")
    # The subset is not cohort 4, nor any cohort that a site's table would hold by chance.
    assert 10**9 < design["targetId"] < 2**31
    assert plp.load_model(folder).gives_risks


def test_an_empty_model_has_a_term_for_r_to_join_to(tmp_path):
    folder = plp.convert(model_with({}, covariates=["gender"], population=EVERYONE), tmp_path / "for_r")
    assert coefficients_of(folder) == (-2, {0: 0})
    assert plp.predict(folder, one_person(tmp_path / "cdm"), quiet=True).risk.tolist() == [pytest.approx(expit(-2))]


def test_a_stored_model_keeps_the_care_site_that_it_was_developed_with(tmp_path):
    (stored,) = (STORED / "results_v1/models").glob("*lasso*")
    with zipfile.ZipFile(stored) as old, zipfile.ZipFile(content := io.BytesIO(), "w") as new:
        header = json.loads(old.read("model.json"))
        header["study"]["covariates"] = [{"care_site": {"analysis_id": 12}}]
        header["columns"]["ids"][0] = 4012
        for name in old.namelist():
            new.writestr(name, json.dumps(header) if name == "model.json" else old.read(name))
    (tmp_path / "model.zip").write_bytes(content.getvalue())
    model = plp.load_model(tmp_path / "model.zip")
    visits = [(1, 9201, -9, 5, 4), (1, 9201, 0, 0)]
    cohorts = [(4, 1, 0, 0), (3, 1, 5, 5)]
    cdm = one_person(tmp_path / "cdm", person=[(1, 1970, 0, 0, 0, 3)], visit_occurrence=visits, cohort=cohorts)
    assert plp.extract(model.study, cdm).covariate_ids.tolist() == [4012]
    with pytest.raises(plp.InputError, match="define differently"):
        model.predict(plp.extract(GI_BLEED | {"covariates": "care_site"}, cdm))
