"""Specifications that OHDSI's studies published."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

import omop_plp as plp
from omop_plp.omop.cohorts.build import cohort_rows
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.site import locate
from tests.helpers import assert_same_rows, cells_of

# What CirceR, CohortGenerator 0.12.2, FeatureExtraction 3.14 and PatientLevelPrediction 6.6 gave for the template.
FROM_R = Path(__file__).parent / "from_r"
QUIETLY = {"report": False, "quiet": True}
RCRI = {
    "original_rcri": {"table": {0: 0.004, 1: 0.009, 2: 0.07, 3: 0.11}},
    "recalibrated_rcri": {"table": {0: 0.039, 1: 0.06, 2: 0.101, 3: 0.15}},
    "mdcalc_rcri": {"table": {0: 0.005, 1: 0.011, 2: 0.05, 3: 0.1}},
}
COMMON_OUTCOMES = (114, 112, 104, 107)


@pytest.fixture(scope="module")
def studies(shared):
    return shared / "data/ohdsi_studies"


def with_simulated_cohorts(specification, folder, **options):
    """Return the study file of a specification, with the simulated target and common outcomes for its cohorts."""
    content = yaml.safe_load(plp.init(folder / "study.yaml", specification=specification, **options).read_text())
    content["targets"] = {name: {"table": "cohort", "id": 4} for name in content["targets"]}
    for number, name in enumerate(content["outcomes"]):
        content["outcomes"][name] = {"table": "cohort", "id": COMMON_OUTCOMES[number % 4]}
    return content


def test_the_template_runs_on_gibleed_with_rs_population_and_covariates(studies, gibleed, tmp_path):
    study = plp.load_study(studies / "strategus_template.json")
    data, theirs = plp.extract(study, gibleed), pd.read_csv(FROM_R / "template_population.csv.gz")
    theirs.columns = ["subject_id", "cohort_start_date", "outcome_count", "time_at_risk", "survival_time"]
    assert_same_rows(data.population("gi_bleed")[list(theirs)], theirs)
    cells = pd.read_csv(FROM_R / "template_covariates.csv.gz", header=0, names=["subject_id", "covariate_id", "value"])
    assert_same_rows(cells_of(data)[list(cells)], cells)
    results = plp.run(study, {"gibleed": gibleed}, tmp_path, **QUIETLY)
    assert results.metrics.query("metric == 'auroc' and split == 'test'").value.item() > 0.55


@pytest.mark.parametrize(("name", "count", "finds_rows"), [("ehden_ra", 132, True), ("heart_failure", 2, False)])
def test_an_exports_cohorts_build_and_its_designs_train(studies, sites, tmp_path, request, name, count, finds_rows):
    study = plp.load_study(studies / f"{name}.json")
    assert (len(study.problems), study.origin.skipped) == (count, ())
    cohorts = {one.id: one for problem in study.problems for one in (problem.target_cohort, problem.outcome_cohort)}
    with connect(locate(sites["site1"])) as db:
        assert (sum(len(cohort_rows(db, one)) for one in cohorts.values()) > 0) == finds_rows
    content = with_simulated_cohorts(studies / f"{name}.json", tmp_path)
    assert plp.load_study(tmp_path / "study.yaml").problems == study.problems
    if not request.config.getoption("everything"):  # The others differ only in the cohorts that were replaced.
        content["problems"] = [{"target": study.problems[0].target, "outcome": study.problems[0].outcome}]
    results = plp.run(content, {"a": sites["site1"]}, tmp_path / "out", **QUIETLY)
    assert (len(results.model_files), len(results.table("skipped"))) == (len(plp.load_study(content).problems), 0)


def test_the_three_cardiac_risk_scores_validate_once_their_mapping_is_stated(studies, sites, tmp_path):
    specification = studies / "rcri/validation.json"
    content = with_simulated_cohorts(specification, tmp_path, mappings=RCRI)
    assert sum(len(item["validate"]) for item in content["problems"]) == 93
    (target,) = content["targets"].values()
    # The first is made to predict the outcome, so that the scores can be recalibrated.
    later_nausea = {"cohort": target, "in_cohort": {"cohort": {"table": "cohort", "id": 114}, "days": [200, 600]}}
    stand_ins = [later_nausea, *({"table": "cohort", "id": number} for number in (104, 107, 112, 120, 110))]
    for item, cohort in zip(content["covariates"], stand_ins, strict=False):
        item["cohort"]["cohort"] = cohort
    # A small site has too few events in a month and in half a year's entries, so one problem is made larger.
    content["populations"][content["problems"][0]["population"]]["risk_window"] = [1, 365]
    content["problems"] = [content["problems"][0] | {"entries": {}}, content["problems"][-1]]
    (tmp_path / "simulated.yaml").write_text(yaml.safe_dump(content))
    results = plp.run(tmp_path / "simulated.yaml", {"a": sites["site1"]}, tmp_path / "out", **QUIETLY)
    risks = results.metrics.query("metric == 'mean_risk'").set_index("learner").value
    assert all(RCRI[name]["table"][0] < risks[name] < RCRI[name]["table"][2] for name in RCRI)
    assert set(results.table("updates").learner) == RCRI.keys()
