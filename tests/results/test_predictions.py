"""What a notebook gets from a run: predictions, the split, coefficients and its own estimator."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

import omop_plp as plp
from omop_plp.results.tables import EVALUATION
from omop_plp.workflows.runner import predictions as keeping
from tests.helpers import SIMULATED, TABLE, mixed_table

STUDY = SIMULATED | {"samplers": ["none", {"undersample": 2}], "population": {"leaving": "censored"}}


@pytest.fixture(scope="module")
def results(sites, tmp_path_factory):
    return plp.run(STUDY, sites, tmp_path_factory.mktemp("results"), report=False)


def named_table(seed):
    table = mixed_table(seed)
    return table.assign(id=[f"person-{seed}-{number}" for number in table.id])


def assert_metrics_follow(results):
    """Every evaluation has predictions, from which scikit-learn gets its metrics."""
    found, stated = results.predictions(), results.metrics.set_index([*EVALUATION, "metric"]).value.sort_index()
    evaluations = found.assign(repeat=found.get("repeat", 1), weight=found.get("weight", 1)).groupby(list(EVALUATION))
    assert len(evaluations) == len(results.table("evaluations"))
    for key, own in evaluations:
        for name, score in (("auroc", roc_auc_score), ("brier", brier_score_loss)):
            by_repeat = [score(one.observed, one.risk, sample_weight=one.weight) for _, one in own.groupby("repeat")]
            assert np.mean(by_repeat) == pytest.approx(stated[(*key, name)], abs=1e-9), (key, name)


def test_metrics_follow_from_the_predictions_and_their_censoring_weights(results):
    found = results.predictions()
    assert set(found.split) == {"cv", "test", "external"}
    assert (found.weight == 0).any()
    assert_metrics_follow(results)


@pytest.mark.parametrize(
    "settings",
    [{"split": {"repeats": 2}}, {"split": {"outer_folds": 2}}, {"learners": [{"points": {"max_predictors": 2}}]}],
)
def test_metrics_follow_on_a_table(settings, tmp_path):
    tables = {"a": named_table(0), "b": named_table(1)}
    results = plp.run(TABLE | settings, tables, tmp_path, report=False)
    assert_metrics_follow(results)
    external = results.predictions(developed_on="a", split="external").set_index("subject_id").loc[tables["b"].id]
    assert external.observed.tolist() == tables["b"].y.tolist()
    assert external.risk.to_numpy() == pytest.approx(plp.predict(results.model(developed_on="a"), tables["b"]).risk)


def test_the_split_is_that_of_the_predictions(results):
    split, found = results.split(database="site1"), results.predictions(developed_on="site1", sampler="none")
    for side, name in (("training", "cv"), ("test", "test")):
        assert set(split.subject_id[split.side == side]) == set(found.subject_id[found.split == name])
    assert set(split.fold.dropna()) == {1, 2, 3}
    assert split.fold.isna().equals(split.side == "test")


def test_validation_keeps_its_predictions(results, sites, tmp_path):
    model = results.folder / "models/site1.nausea.lasso.none.zip"
    validated = plp.validate(model, {"site2": sites["site2"]}, tmp_path, report=False)
    expected = results.predictions(developed_on="site1", sampler="none", split="external")
    pd.testing.assert_frame_equal(validated.predictions(), expected)


def test_a_wrong_filter_or_a_damaged_store_is_named(results, tmp_path):
    with pytest.raises(plp.InputError, match=r"No prediction has the learner 'laso'.*lasso"):
        results.predictions(learner="laso")
    with pytest.raises(plp.InputError, match="cannot be picked by 'lerner'"):
        results.predictions(lerner="lasso")
    with pytest.raises(plp.InputError, match="4 models match"):
        results.model()
    copy = shutil.copytree(results.folder, tmp_path / "copy")
    next(copy.glob(".store/*.npz")).write_bytes(b"other")
    with pytest.raises(plp.InputError, match="missing, or was changed"):
        plp.Results(copy).predictions()
    shutil.rmtree(copy / ".store")
    with pytest.raises(plp.InputError, match="holds no predictions"):
        plp.Results(copy).predictions()


def test_no_id_leaves_the_site(tmp_path):
    results = plp.run(TABLE, {"a": named_table(0)}, tmp_path / "results")
    plp.export(results, tmp_path / "export.zip")
    plp.package(results, tmp_path / "package.zip")
    archives = [zipfile.ZipFile(tmp_path / name) for name in ("export.zip", "package.zip")]
    contents = [archive.read(name) for archive in archives for name in archive.namelist()]
    contents += [file.read_bytes() for file in results.folder.iterdir() if file.is_file()]
    spellings = ["person-0-".encode(encoding) for encoding in ("utf-8", "utf-32-le")]
    assert not any(one in content for one in spellings for content in contents)
    assert any(spellings[1] in file.read_bytes() for file in results.folder.glob(".store/*.bin"))


def test_a_large_study_keeps_no_predictions_until_it_is_asked_to(tmp_path, monkeypatch):
    monkeypatch.setattr(keeping, "MOST_BYTES", 1000)
    results = plp.run(TABLE, {"a": mixed_table(0)}, tmp_path, report=False)
    assert not list(tmp_path.glob(".store/*.npz"))
    with pytest.raises(plp.InputError, match="keep_predictions=True"):
        results.predictions()
    assert_metrics_follow(plp.run(TABLE, {"a": mixed_table(0)}, tmp_path, report=False, keep_predictions=True))


def risks_from(coefficients, data):
    values = np.full(data.matrix.shape, np.nan)
    cells = data.matrix.tocoo()
    values[cells.row, cells.col] = cells.data
    by_id, total = pd.DataFrame(values, columns=data.covariates.covariate_id), 0
    for row in coefficients.itertuples():
        given = by_id.get(row.covariate_id, pd.Series(np.nan, by_id.index))
        x = given.fillna(row.value_if_missing)
        amounts = {"intercept": 1, "value": x, "has_value": given.notna(), "cube": (x - row.at).clip(lower=0) ** 3}
        total += row.coefficient * (amounts | {"at_least": x >= row.at, "below": x < row.at})[row.term]
    return expit(total) if coefficients.attrs["link"] == "logistic" else 1 - np.exp(-np.exp(total))


@pytest.mark.parametrize(
    "settings",
    [
        {"samplers": [{"undersample": 1}]},
        {"learners": ["ridge"], "preprocessing": {"splines": [{"covariates": "all", "knots": 4}]}},
        {"learners": [{"points": {"max_predictors": 3}}]},
        {"learners": ["coxnet"], "table": TABLE["table"] | {"time": "x4"}, "survival": {"horizon": 55}},
    ],
)
def test_the_coefficients_give_the_risks(settings, tmp_path):
    data = plp.extract(TABLE | settings, mixed_table(0))
    model = plp.run(TABLE | settings, {"a": data}, tmp_path, report=False).model()
    assert len(model.coefficients) > 2
    assert risks_from(model.coefficients, data).to_numpy() == pytest.approx(model.predict(data), abs=1e-7)


def test_a_dataset_gives_the_results_of_its_database(results, sites, tmp_path):
    datasets = {name: plp.extract(STUDY, plp.Site(location=str(one), min_cell_count=15)) for name, one in sites.items()}
    again = plp.run(STUDY, datasets, tmp_path, report=False)
    assert again.metrics.equals(results.metrics)
    assert again.minimum() == 15
    others = {
        "another population": {"population": {"risk_window": [1, 90]}},
        "another covariate set": {"covariates": ["gender"]},
        "another outcome": {"outcomes": {"nausea": "vertigo"}},
        "without the outcome 'vertigo'": {"outcomes": {"vertigo": "vertigo"}},
        "without 'race'": {"evaluation": {"subgroups": ["race"]}},
        "another target": {"entries": {"sample_persons": 500}},
    }
    for words, changes in others.items():
        with pytest.raises(plp.InputError, match=words):
            plp.run(STUDY | changes, datasets, tmp_path / "other", report=False)
    assert not (tmp_path / "other").exists()


def test_run_gives_back_the_fitted_estimator(tmp_path):
    study = TABLE | {"learners": [LogisticRegression(), {"random_forest": {"n_estimators": 5}}]}
    data = plp.extract(study, mixed_table(0))
    results = plp.run(study, {"a": data}, tmp_path, report=False)
    model = results.model(learner="LogisticRegression")
    assert model.estimator.coef_.shape == (1, len(model.covariate_names))
    scores = model.estimator.decision_function(model.estimator_input(data))
    assert scores == pytest.approx(model.linear_predictor(data, corrected=False))
    with pytest.raises(plp.InputError, match="never saved"):
        plp.Results(tmp_path).model(learner="LogisticRegression")
    for attribute, words in (("estimator", "not an estimator of your own"), ("coefficients", "not one sum of terms")):
        with pytest.raises(plp.InputError, match=words):
            getattr(results.model(learner="random_forest"), attribute)
