"""Populations, covariates and metrics against what OHDSI's R packages return."""

import json

import numpy as np
import pandas as pd
import pytest

import omop_plp as plp
from tests.helpers import assert_same_rows, cells_of, evaluated

PROBLEMS = {"nsaid_gibleed": (4, 3), "amoxicillin_sinusitis": (5, 6)}
COVARIATES = {
    "paper": ["gender", "age_group", {"condition_group_era": [-365, 0]}, {"drug_group_era": [-365, 0]}],
    "default": "ohdsi_default",
    "paper_script": ["gender", "age_group", {"condition_occurrence": [-365, 0]}, {"drug_group_era": [-365, 0]}],
}


def study(target, outcome, **settings):
    return {
        "target": {"table": "cohort", "id": target},
        "outcomes": {"y": {"table": "cohort", "id": outcome}},
    } | settings


def our_population(theirs):
    return {
        "first_exposure_only": theirs["firstExposureOnly"],
        "washout_days": theirs["washoutPeriod"],
        "exclude_prior_outcome": theirs["removeSubjectsWithPriorOutcome"],
        "prior_outcome_lookback_days": theirs["priorOutcomeLookback"],
        "risk_window": [theirs["riskWindowStart"], theirs["riskWindowEnd"]],
        "start_anchor": theirs["startAnchor"].replace(" ", "_"),
        "end_anchor": theirs["endAnchor"].replace(" ", "_"),
        "restrict_to_cohort_end": theirs["restrictTarToCohortEnd"],
        "min_time_at_risk": theirs["minTimeAtRisk"] if theirs["requireTimeAtRisk"] else None,
        "keep_events_with_short_follow_up": theirs["includeAllOutcomes"],
        "count_outcomes": not theirs["binary"],
    }


@pytest.mark.parametrize("problem", PROBLEMS)
def test_populations_and_attrition_equal_r(shared, gibleed, on_engine, problem):
    settings = json.loads((shared / "reference/population_settings.json").read_text())
    attrition = pd.read_csv(shared / f"reference/{problem}/attrition.csv")
    assert len(settings) == 10
    for name, theirs in settings.items():
        data = plp.extract(
            study(*PROBLEMS[problem], population=our_population(theirs), covariates=["gender"]), on_engine(gibleed)
        )
        assert_same_rows(data.population("y"), pd.read_csv(shared / f"reference/{problem}/population_{name}.csv.gz"))
        steps = attrition[attrition.population == name][["target_count", "unique_people", "outcomes"]][1:]
        assert data.attrition("y").dropna()[["entries", "persons", "events"]].values.tolist() == steps.values.tolist()


@pytest.mark.parametrize(
    ("problem", "name"),
    [*(("nsaid_gibleed", name) for name in COVARIATES), ("amoxicillin_sinusitis", "paper")],
)
def test_covariates_equal_r(shared, gibleed, on_engine, problem, name):
    assert_covariates_equal_r(shared, on_engine(gibleed), problem, name)


@pytest.mark.spark_too
def test_the_default_covariates_of_repeated_entries_equal_r(shared, gibleed, on_engine):
    assert_covariates_equal_r(shared, on_engine(gibleed), "amoxicillin_sinusitis", "default")


def assert_covariates_equal_r(shared, location, problem, name):
    data = plp.extract(study(*PROBLEMS[problem], covariates=COVARIATES[name]), location)
    reference = shared / "reference" / problem
    assert_same_rows(data.rows, pd.read_csv(reference / "plp_cohorts.csv.gz"))
    assert_same_rows(cells_of(data), pd.read_csv(reference / f"covariates_{name}.csv.gz"))
    names = pd.read_csv(reference / f"covariate_ref_{name}.csv").rename(columns={"covariate_name": "name"})
    assert_same_rows(data.covariates, names)


def test_drug_classes_equal_r(shared, on_engine):
    data = plp.extract(study(1, 2), on_engine(shared / "data/atc_claims/cdm"))
    assert_same_rows(cells_of(data), pd.read_csv(shared / "data/atc_claims/covariates.csv.gz"))


@pytest.mark.parametrize("model", ["lasso_paper", "lasso_default", "gbm_paper", "gbm_default"])
@pytest.mark.parametrize("split", ["Test", "Train", "CV"])
def test_metrics_equal_r(shared, model, split):
    folder = shared / "reference/nsaid_gibleed/models" / model
    predictions = pd.read_csv(folder / "predictions.csv.gz", float_precision="round_trip")
    predictions = predictions.query("evaluation_type == @split")
    theirs = pd.read_csv(folder / "evaluation_statistics.csv").query("evaluation == @split").set_index("metric").value
    scores = np.log(predictions.value / (1 - predictions.value)).to_numpy()
    table = evaluated(predictions.outcome_count, scores)["metrics"]
    ours = {row["metric"]: row for row in table}
    # R ranks on a linear predictor that it does not store. In this model, a few of those differ in the last bit alone.
    tolerance = 5e-5 if model == "lasso_default" else 1e-9
    assert [ours["auroc"][end] for end in ("value", "lower", "upper")] == pytest.approx(
        theirs[["AUROC", "95% lower AUROC", "95% upper AUROC"]].tolist(), abs=tolerance
    )
    assert ours["brier"]["value"] == pytest.approx(theirs["brier score"], abs=1e-12)
    assert ours["auprc"]["value"] == pytest.approx(theirs["AUPRC"], abs=tolerance)
    assert ours["calibration_slope"]["value"] == pytest.approx(theirs["weak calibration gradient"], abs=1e-6)
    for name, their_name in (("mean", "Eavg"), ("90", "E90"), ("max", "Emax")):
        assert ours[f"calibration_error_{name}"]["value"] == pytest.approx(theirs[their_name], abs=1e-6)


def test_thresholds_equal_r(shared):
    folder = shared / "reference/nsaid_gibleed/models/gbm_default"
    predictions = pd.read_csv(folder / "predictions.csv.gz").query("evaluation_type == 'Test'")
    theirs = pd.read_csv(folder / "threshold_summary.csv.gz").query("evaluation == 'Test' and true_positive_count > 0")
    scores = np.log(predictions.value / (1 - predictions.value))
    thresholds = (theirs.prediction_threshold - 1e-12).tolist()
    ours = pd.DataFrame(evaluated(predictions.outcome_count, scores, thresholds=thresholds)["thresholds"])
    names = {"sensitivity": "sensitivity", "specificity": "specificity", "ppv": "positive_predictive_value"}
    names |= {"npv": "negative_predictive_value", "f1": "f_1_score"}
    assert len(ours) > 100
    np.testing.assert_allclose(ours[list(names)].astype(float), theirs[list(names.values())], atol=1e-12)


def test_the_covariate_summary_and_subgroups_equal_r(shared, gibleed, tmp_path):
    folder = shared / "reference/nsaid_gibleed/models/lasso_default"
    results = plp.validate(folder / "model", {"g": gibleed}, tmp_path, report=False, quiet=True)
    both = results.table("covariates").merge(pd.read_csv(folder / "covariate_summary.csv.gz"), on="covariate_id")
    assert len(both) == 200
    flags = both.query("is_share")
    assert flags.having_with.tolist() == flags._with_outcome__covariate_count.fillna(0).tolist()
    # R's means leave out the rows of a split in which nobody has the covariate.
    both = both[(both.filter(regex="^_(train|test)_.*count") > 0).all(axis=1)]
    assert len(both) > 50
    np.testing.assert_allclose(both.mean_with, both._with_outcome__covariate_mean, atol=1e-12)
    np.testing.assert_allclose(both.difference, both._standardized_mean_diff, atol=1e-9)
    theirs = pd.read_csv(folder / "demographic_summary.csv").query("evaluation != 'CV'").groupby("gen_group").sum()
    ours = results.table("subgroups").query("grouping == 'sex'")
    assert ours[["rows", "events"]].values.tolist() == theirs.filter(like="_person_count").values.tolist()
