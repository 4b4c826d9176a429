"""Saved models: the same risks as the libraries that fitted them, and safe to open."""

import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse, stats
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

import omop_plp as plp
from omop_plp._utils.cores import Cores
from omop_plp.data.sparse import SparseRows
from omop_plp.models.learners import boosting
from omop_plp.results.tables import TABLES
from tests.helpers import GI_BLEED, SMALL_TREES, STORED, everyone, risky_matrix


@pytest.fixture(scope="module")
def valued():
    matrix, labels = risky_matrix(0)
    matrix[:, :20] *= np.random.default_rng(0).normal(0.5, 2, (len(labels), 20))
    return sparse.csr_matrix(matrix), labels


@pytest.fixture(scope="module")
def results(sites, tmp_path_factory):
    study = {"target": "treated_depression", "outcomes": {"nausea": "nausea"}, "learners": ["lasso", *SMALL_TREES]}
    return plp.run(study | {"samplers": [{"undersample": 2}]}, sites, tmp_path_factory.mktemp("out"), report=False)


@pytest.mark.parametrize("is_mostly_stored", [False, True])
def test_our_boosted_trees_score_as_xgboost_does(valued, is_mostly_stored):
    matrix, labels = valued
    if is_mostly_stored:  # Such a matrix is scored by other code, which must also know where absent cells go.
        rng = np.random.default_rng(1)
        values = rng.normal(labels[:, None], size=(len(labels), 8))
        matrix = sparse.csr_matrix(values * (rng.random(values.shape) < np.where(labels, 0.5, 0.8)[:, None]))
    cells, learner = (
        SparseRows.from_scipy(matrix),
        boosting.XGBoost(name="xgboost", n_estimators=[10, 30], max_depth=4, learning_rate=0.3),
    )
    prepared = learner.prepare(everyone(cells, labels))
    for candidate, ours in zip(
        learner.candidates(), learner.fit(prepared, learner.candidates(), 0, Cores()), strict=True
    ):
        theirs = xgboost.XGBClassifier(**candidate, base_score=labels.mean(), n_jobs=1).fit(matrix, labels)
        np.testing.assert_allclose(expit(ours.log_odds(cells)), theirs.predict_proba(matrix)[:, 1], atol=1e-6)


@pytest.fixture(scope="module")
def rare_flags():
    """Most columns have a handful of rows, and some of those decide the label."""
    rng = np.random.default_rng(0)
    flags = rng.random((1500, 400)) < rng.permutation(np.geomspace(0.001, 0.03, 400))
    return sparse.csr_matrix(flags, dtype=np.float32), flags[:, :60].any(axis=1) ^ (rng.random(1500) < 0.1)


@pytest.mark.parametrize(
    "settings", [{}, {"min_child_weight": [0.5, 6]}, {"min_child_weight": 1e6}, {"colsample_bytree": 0.5}]
)
def test_boosting_without_the_rarest_columns_gives_xgboosts_trees(rare_flags, settings):
    matrix, labels = rare_flags
    cells, weights = SparseRows.from_scipy(matrix), 1.0 + 2 * labels
    learner = boosting.XGBoost(name="xgboost", n_estimators=40, max_depth=6, learning_rate=0.3, **settings)
    prepared = learner.prepare(replace(everyone(cells, labels), weights=weights))
    fixed = {"base_score": np.average(labels, weights=weights), "n_jobs": 1, "seed_per_iteration": True}
    for candidate in learner.candidates():
        (ours,) = learner.fit(prepared, [candidate], 0, Cores())
        theirs = xgboost.XGBClassifier(**candidate, **fixed).fit(matrix, labels, sample_weight=weights)
        np.testing.assert_allclose(expit(ours.log_odds(cells)), theirs.predict_proba(matrix)[:, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("exhaustive", "depths", "is_narrowed"), [(False, [4, 5, 6], True), (True, [4, 5, 6], False), (False, 6, False)]
)
def test_only_a_fast_search_keeps_xgboost_to_the_flags_with_the_highest_correlations(exhaustive, depths, is_narrowed):
    rng = np.random.default_rng(0)
    matrix = np.c_[rng.random((2000, 2500)) < 0.05, rng.normal(size=2000)]
    labels = rng.random(2000) < expit(matrix[:, :20].sum(axis=1) - 2)
    strongest = np.argsort(-np.abs(stats.pearsonr(matrix[:, :-1], 1.0 * labels[:, None]).statistic))
    learner = boosting.XGBoost(name="xgboost", n_estimators=60, learning_rate=0.3, max_depth=depths)
    sample = everyone(SparseRows.from_scipy(sparse.csr_matrix(matrix)), labels)
    prepared = learner.prepare_for(SimpleNamespace(exhaustive=exhaustive), sample)
    used = set(learner.fit(prepared, learner.candidates()[-1:], 0, Cores())[0].narrowed()[1])
    assert {*range(20), 2500} <= used
    assert used.isdisjoint(strongest[850:]) == is_narrowed


def test_a_model_alone_in_a_new_process_gives_the_risks_that_were_evaluated(results, sites, tmp_path):
    script = (
        "import sys, numpy, omop_plp as plp\n"
        "models = [plp.load_model(path) for path in sys.argv[3:]]\n"
        "numpy.save(sys.argv[1], [model.predict(plp.extract(model.study, sys.argv[2])) for model in models])\n"
        "assert not {'sklearn', 'xgboost'} & set(sys.modules)"
    )
    models = results.table("models").query("developed_on == 'site1'")
    paths = [results.folder / file for file in models.file]
    subprocess.run([sys.executable, "-c", script, tmp_path / "risks.npy", sites["site2"], *paths], check=True)
    data = plp.extract(plp.load_model(paths[0]).study, sites["site2"])
    weights = (population := data.select("nausea")).follow_up.weights
    external = results.metrics.query("split == 'external' and developed_on == 'site1'").set_index(["learner", "metric"])
    for learner, path, risks in zip(models.learner, paths, np.load(tmp_path / "risks.npy"), strict=True):
        np.testing.assert_array_equal(risks, plp.load_model(path).predict(data))
        tied = risks[population.rows].round(12)  # Equal sums of coefficients can differ in their last bit.
        for metric, score in (("auroc", roc_auc_score), ("brier", brier_score_loss)):
            assert score(population.labels, tied, sample_weight=weights) == pytest.approx(
                external.value[learner, metric]
            )


def test_columns_are_matched_by_id(results, sites):
    model = plp.load_model(results.folder / "models/site1.nausea.lasso.undersample-2.zip")
    data = plp.extract(model.study, sites["site2"])
    coefficients = pd.Series(model.predictor.coefficients, model.covariate_ids)
    by_hand = data.matrix @ coefficients.reindex(data.covariates.covariate_id, fill_value=0).to_numpy()
    assert np.ptp(by_hand) > 0.5
    np.testing.assert_allclose(
        model.predict(data),
        expit(model.correction.intercept + model.correction.slope * (by_hand + model.predictor.intercept)),
    )


@pytest.mark.parametrize("drugs", [[], [{"drug_group_era": [-365, -1]}]])
def test_a_model_refuses_a_missing_family_or_another_window(results, sites, drugs):
    model = plp.load_model(results.folder / "models/site1.nausea.lasso.undersample-2.zip")
    data = plp.extract(
        model.study.resolved() | {"covariates": ["gender", "age_group", "condition_occurrence", *drugs]}, sites["site2"]
    )
    with pytest.raises(plp.InputError, match="needs the covariates 'drug_group_era'"):
        model.predict(data)


def saved(array):
    np.save(buffer := io.BytesIO(), array, allow_pickle=True)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("left.npy", lambda old: saved(np.load(io.BytesIO(old)) + 10**6), "damaged"),
        ("absent.npy", lambda old: saved(np.load(io.BytesIO(old)) * 0), "damaged"),
        ("column.npy", lambda old: saved(np.load(io.BytesIO(old)) + 10**6), "damaged"),
        ("value.npy", lambda old: saved(np.array([print], object)), "damaged"),
        ("model.json", lambda old: old[:100], "damaged"),
        ("model.json", lambda old: json.dumps(json.loads(old) | {"version": 99}), "newer release"),
    ],
)
def test_an_altered_model_is_refused(results, tmp_path, member, change, message):
    original = results.folder / "models/site1.nausea.random_forest.undersample-2.zip"
    with zipfile.ZipFile(original) as old, zipfile.ZipFile(tmp_path / "model.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    with pytest.raises(plp.InputError, match=message):
        plp.load_model(tmp_path / "model.zip")


def test_results_and_models_of_format_1_open_whole(gibleed):
    stored = plp.Results(STORED / "results_v1")
    expected = pd.read_csv(STORED / "risks_v1.csv")
    assert len(stored.table("models")) == 3
    for model in stored.table("models").itertuples():
        loaded = plp.load_model(stored.folder / model.file)
        risks = loaded.predict(plp.extract(loaded.study, gibleed))
        np.testing.assert_allclose(risks[: len(expected)], expected[model.learner], rtol=1e-12)
    assert (
        plp.load_study(stored.folder / "resolved_study.yaml").problems[0].target_cohort
        == plp.load_study(GI_BLEED).problems[0].target_cohort
    )
    assert set(stored.metrics.split) == {"cv", "test"}
    assert all(len(stored.table(name)) == len(stored.records(name)) for name in TABLES)
