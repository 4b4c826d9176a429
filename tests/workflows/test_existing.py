"""A study's existing models are scored on the rows of its own, at home and across a network."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import omop_plp as plp
from tests.helpers import SIMULATED, TABLE, mixed_table, write_yaml

STUDY = SIMULATED | {"covariates": ["gender", "condition_occurrence"]}
ON_OMOP = {
    "terms": {
        "Age": {"covariate": "age", "minus": 50, "coefficient": -0.01, "if_missing": 50},
        "Insomnia": {"cohort": "insomnia", "window": ["any", 0], "coefficient": 0.5},
    },
    "risk": {"intercept": -3},
}
ON_A_TABLE = {
    "terms": {"x0": {"column": "x0", "minus": 50, "coefficient": 0.07, "if_missing": "refuse"}},
    "risk": {"intercept": -1.5},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return STUDY | {"existing_models": {"old": write_yaml(tmp_path_factory.mktemp("model") / "old.yaml", ON_OMOP)}}


@pytest.fixture(scope="module")
def results(study, sites, tmp_path_factory):
    return plp.run(study, sites, tmp_path_factory.mktemp("results"), report=False)


def auroc(found):
    return roc_auc_score(found.observed, found.risk, sample_weight=found.get("weight"))


def test_it_has_the_same_rows_and_a_paired_difference(results):
    for split in ("test", "external"):
        ours, old = (results.predictions(developed_on="site1", learner=one, split=split) for one in ("lasso", "old"))
        assert ours.drop(columns=["learner", "risk"]).equals(old.drop(columns=["learner", "risk"]))
    ours, old = (results.predictions(developed_on="site1", learner=one, split="test") for one in ("lasso", "old"))
    pair = results.table("pairs").query("developed_on == 'site1' and metric == 'auroc'").squeeze()
    assert (pair.learner, pair.against) == ("lasso", "old")
    assert pair.value == pytest.approx(auroc(ours) - auroc(old), abs=1e-5)
    # The lasso has two groups of risk that may be shared, which make no curve.
    for is_exact, drawn in ((True, {"lasso", "old"}), (False, {"old"})):
        plot = plp.plot(results, "decision_existing", database="site1", exact=is_exact)
        assert {row["model"] for row in plot.spec["datasets"]["existing_curves"]} == drawn


def test_its_covariates_are_extracted_and_stay_out_of_our_models(results, study, sites, tmp_path):
    plain = plp.run(STUDY, {"site1": sites["site1"]}, tmp_path / "plain", report=False)
    assert plain.model_files[0].read_bytes() == (results.folder / "models" / plain.model_files[0].name).read_bytes()
    data = plp.extract(study, plp.snapshot(study, sites["site1"], tmp_path / "copy.duckdb"))
    assert not data.covariates.name.isin(["Age", "Insomnia"]).any()
    ages = plp.extract(STUDY | {"covariates": ["age"]}, sites["site1"]).matrix.toarray()[:, 0]
    added = results.model(learner="old", developed_on="site1").linear_predictor(data) + 3 + 0.01 * (ages - 50)
    assert set(added.round(9)) == {0, 0.5}
    again = plp.run(study, {"site1": data}, tmp_path / "again", report=False)
    assert again.predictions().equals(results.predictions(developed_on="site1", evaluated_on="site1"))
    with pytest.raises(plp.InputError, match="without the covariates of an existing model"):
        plp.run(study, {"site1": plp.extract(STUDY, sites["site1"])}, tmp_path / "other")


def test_a_term_that_matches_nothing_stops_the_run_and_the_check(sites, tmp_path):
    term = {"covariate": "drug_exposure", "concepts": 31967, "window": [-9, 0], "points": 1}
    study = STUDY | {"existing_models": {"old": write_yaml(tmp_path / "old.yaml", ON_OMOP | {"terms": {"odd": term}})}}
    with pytest.raises(plp.InputError, match=r"'old' in database 'a'.*'odd' matches no record"):
        plp.run(study, {"a": sites["site1"]}, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    (error,) = (one.text for one in plp.check(study, {"a": sites["site1"]}) if one.level == "error")
    assert "'odd' matches no record" in error


def test_the_check_of_a_table_finds_a_value_that_the_model_refuses(tmp_path):
    terms = {"x2": {"column": "x2", "coefficient": 0.01, "if_missing": "refuse"}}
    study = TABLE | {"existing_models": {"old": write_yaml(tmp_path / "old.yaml", ON_A_TABLE | {"terms": terms})}}
    (error,) = (one.text for one in plp.check(study, {"a": mixed_table(0)}) if one.level == "error")
    assert "is missing: x2" in error


def test_a_table_through_a_network_with_only_a_sampled_model(tmp_path):
    existing = {"old": write_yaml(tmp_path / "old.yaml", ON_A_TABLE)}
    study = {"table": TABLE["table"] | {"ignore": "x0"}, "samplers": [{"undersample": 1}], "existing_models": existing}
    home = plp.run(study, {"a": mixed_table(0, 2000)}, tmp_path / "a", report=False)
    assert "x0" not in home.model(learner="lasso").covariate_names
    package, table = plp.package(home, tmp_path / "models.zip").path, mixed_table(1, 2000)
    away = plp.validate(package, {"b": table}, tmp_path / "b", report=False)
    found = away.predictions(learner="old", covariate_set="default").set_index("subject_id").risk[table.id]
    assert found.tolist() == pytest.approx(list(expit(-1.5 + 0.07 * (table.x0 - 50))))
    exports = [tmp_path / "a.zip", tmp_path / "b.zip"]
    for results, file in zip((home, away), exports, strict=True):
        plp.export(results, file)
    page = plp.write_report(exports, tmp_path / "report").read_text(encoding="utf-8")
    # The test rows of `a` have too few groups of risk that may be shared.
    assert page.count('data-plot="decision_existing"') == 1
    exact = plp.plot(home, "decision_existing", database="a", exact=True).spec["datasets"]["existing_curves"]
    assert {row["model"] for row in exact} == {"lasso", "old"}
    assert 'id="learner-tests"' in page
    curves = plp.plot(exports, "decision_existing", database="b").spec["datasets"]["existing_curves"]
    assert [sum(row["model"] == name for row in curves) > 5 for name in ("lasso", "old")] == [True, True]
    there = plp.run(package, {"b": table}, tmp_path / "developed", report=False)
    assert set(there.table("pairs").against) == {"old"}


def test_a_model_of_ours_is_never_scored_on_its_training_rows(tmp_path):
    tables = {"a": mixed_table(0, 1500)}
    earlier = plp.run(TABLE, tables, tmp_path / "earlier", report=False)
    study = TABLE | {"learners": ["ridge"], "existing_models": {"old": earlier.folder}}
    same_split = plp.run(study, tables, tmp_path / "same", report=False)
    assert np.array_equal(same_split.predictions(learner="old").risk, earlier.predictions(split="test").risk)
    package = plp.package(earlier, tmp_path / "old.zip").path
    for number, source in enumerate((earlier.folder, package)):
        resplit = study | {"seed": 5, "existing_models": {"old": source}}
        results = plp.run(resplit, {"renamed": tables["a"]}, tmp_path / str(number), report=not number)
        assert set(results.metrics.learner) == {"ridge"}
        assert results.table("skipped").cause.tolist() == ["trained_here"]


def test_it_goes_with_its_own_outcome_and_window_and_may_be_from_r(results, sites, tmp_path):
    plp.convert(results.model(learner="lasso", developed_on="site1"), tmp_path / "r_folder")
    many = STUDY | {
        "covariates": ["gender"],
        "outcomes": {"nausea": "nausea", "insomnia": "insomnia"},
        "populations": {"1y": {}, "90d": {"risk_window": [1, 90]}},
    }
    with pytest.raises(plp.InputError, match="Say which this model predicts"):
        plp.check(many | {"existing_models": {"old": write_yaml(tmp_path / "old.yaml", ON_OMOP)}}, sites)
    many["existing_models"] = {"theirs": {"model": tmp_path / "r_folder", "outcome": "nausea"}}
    found = plp.run(many, {"site2": sites["site2"]}, tmp_path / "out", report=False).predictions(learner="theirs")
    assert {*found.outcome, *found.population} == {"nausea", "1y"}
    expected = results.predictions(learner="lasso", developed_on="site1", split="external").set_index("subject_id")
    assert found.risk.tolist() == pytest.approx(expected.risk[found.subject_id].tolist())
