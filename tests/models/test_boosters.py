"""LightGBM and AdaBoost, each against its library."""

import importlib.util
import sys

import lightgbm
import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import roc_auc_score

import omop_plp as plp
from omop_plp.models.learners.adaboost import SortedColumns
from omop_plp.models.learners.lightgbm import BinnedSample
from omop_plp.models.model_file import model_from_bytes, model_to_bytes
from tests.helpers import TABLE, mixed_table, risky_matrix, train, trainer_for
from tests.models.test_lab import fitted

LIGHTGBM = {"n_estimators": 12, "max_depth": 4, "learning_rate": 0.3}
ADABOOST = {"n_estimators": 40, "learning_rate": 0.8}


def flags_counts_and_values(seed):
    rng = np.random.default_rng(seed)
    flags, _ = risky_matrix(seed, rows=1200, columns=12)
    values = np.c_[rng.normal(size=(1200, 2)), rng.poisson(1, 1200), rng.integers(-3, 4, 1200), -flags[:, 5]]
    matrix = np.c_[flags[:, :5], values]
    log_odds = matrix @ [1, -1, 1, 0, 0, 1, -0.5, 0.4, 0.4, 1] - 1.5 + (values[:, 0] > 0)
    return matrix, rng.random(1200) < 1 / (1 + np.exp(-log_odds))


def scores_and_sample(seed, **settings):
    matrix, labels = flags_counts_and_values(seed)
    trained = train(trainer := trainer_for(matrix, labels, **settings))
    sample = trained.tuned.task.whole
    assert sample.width == matrix.shape[1]
    ours = trained.predictor.log_odds(trained.inputs.read(trainer.design.cells, np.arange(len(labels))))
    return ours, matrix.astype(np.float32), sample


@pytest.mark.parametrize(
    ("options", "sampler"),
    [
        ({}, "none"),
        ({"max_depth": -1, "num_leaves": 7, "min_child_samples": 5}, {"oversample": 1}),
        ({"reg_alpha": 0.5, "reg_lambda": 3, "scale_pos_weight": 4}, {"undersample": 1}),
        ({"is_unbalance": True}, "none"),
        ({"min_child_samples": 5000}, "none"),
    ],
    ids=str,
)
def test_lightgbm_gives_the_librarys_scores(options, sampler):
    ours, matrix, sample = scores_and_sample(0, learners=[{"lightgbm": LIGHTGBM | options}], samplers=[sampler])
    theirs = lightgbm.LGBMClassifier(**LIGHTGBM | options, n_jobs=1, verbose=-1)
    theirs.fit(matrix[sample.rows], sample.labels, sample_weight=sample.weights)
    np.testing.assert_allclose(ours, theirs.predict(matrix, raw_score=True), atol=1e-9)


@pytest.mark.parametrize(("seed", "sampler"), [(0, "none"), (1, "class_weights"), (2, {"oversample": 1})], ids=str)
def test_adaboost_gives_scikit_learns_scores(seed, sampler):
    ours, matrix, sample = scores_and_sample(seed, learners=[{"adaboost": ADABOOST}], samplers=[sampler])
    theirs = AdaBoostClassifier(**ADABOOST).fit(matrix[sample.rows], sample.labels, sample.weights)
    np.testing.assert_allclose(ours, theirs.decision_function(matrix), atol=1e-9)


def test_adaboost_stops_at_a_perfect_stump():
    matrix = np.random.default_rng(0).normal(size=(200, 2))
    trained = train(trainer_for(matrix, matrix[:, 1] > 0, learners="adaboost"))
    assert (trained.inputs.columns.tolist(), trained.predictor.value.tolist()) == ([1], [0, -2, 2])


@pytest.mark.parametrize(
    ("name", "options", "owner", "method"),
    [("lightgbm", LIGHTGBM, BinnedSample, "trees"), ("adaboost", ADABOOST, SortedColumns, "stumps")],
)
def test_numbers_of_trees_share_a_fit(name, options, owner, method, monkeypatch):
    def scores(counts):
        trainer = trainer_for(*flags_counts_and_values(1), learners=[{name: options | {"n_estimators": counts}}])
        return [trial.tuning_score for trial in train(trainer).tuned.trials]

    alone, fits, original = scores(4) + scores(9), [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: fits.append(1) or original(*arguments))
    assert scores([4, 9]) == alone
    assert len(fits) == 3 + 1


@pytest.mark.parametrize(
    "learner",
    [
        {"lightgbm": LIGHTGBM | {"min_child_samples": 1}},
        {"lightgbm": LIGHTGBM | {"min_child_samples": 1, "scale_pos_weight": 20}},
        {"adaboost": {"n_estimators": 100, "learning_rate": 1}},
    ],
    ids=str,
)
def test_leaves_hold_enough_people_on_request(learner):
    matrix, labels = flags_counts_and_values(2)

    def fewest(least):
        settings = {"learners": [learner], "training": {"min_leaf_persons": least}}
        return train(trainer_for(matrix, labels, np.arange(len(labels)) // 3, **settings)).fewest_people

    assert fewest(1) < 15 <= fewest(15)


@pytest.mark.parametrize("learner", [{"lightgbm": LIGHTGBM}, {"adaboost": ADABOOST}], ids=str)
def test_rounding_keeps_the_risks_and_predicting_needs_no_library(learner, monkeypatch):
    # With whole numbers, many values are the median, which is where LightGBM likes to split.
    table = mixed_table(3, 3000, signal=1.5)
    table = table.assign(x0=(table.x0 / 10).round(), x1=(table.x1 / 10).round())
    exact, _, data = fitted(table, learners=[learner], training={"rounding": False})
    content = model_to_bytes(fitted(table, learners=[learner])[0])
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    rounded = model_from_bytes(content)
    assert rounded.development.rounded
    assert 0 < np.abs(rounded.predict(data) - exact.predict(data)).mean() < 0.015
    assert roc_auc_score(table.y, rounded.predict(data)) > roc_auc_score(table.y, exact.predict(data)) - 0.005


@pytest.mark.parametrize("options", [{"scale_pos_weight": 8}, {"is_unbalance": True}], ids=str)
def test_weighted_classes_still_give_true_risks(options):
    table, training = mixed_table(4, 3000), {"calibrate": False, "correction": "formula"}
    model, _, data = fitted(table, learners=[{"lightgbm": LIGHTGBM | options}], training=training)
    assert model.predict(data).mean() == pytest.approx(table.y.mean(), rel=0.1)


def test_lightgbm_is_refused_before_work_starts(monkeypatch, tmp_path):
    with pytest.raises(plp.InputError, match="Keep one of them"):
        plp.load_study(TABLE | {"learners": [{"lightgbm": {"is_unbalance": True, "scale_pos_weight": 2}}]})
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(plp.InputError, match=r"omop-plp\[lightgbm\]"):
        plp.run(TABLE | {"learners": "lightgbm"}, {"a": mixed_table(0)}, tmp_path)


def test_one_stump_that_tells_a_small_count_is_not_sent():
    table = mixed_table(0, 400)[["id"]].assign(flag=lambda table: 1 * (table.id < 40))
    table["y"] = 1 * np.where(table.flag, table.id >= 3, table.id % 9 == 0)
    model, *_ = fitted(table, learners=[{"adaboost": {"n_estimators": 1}}], split={"test_fraction": 0})
    assert len(model.predictor.roots) == 1
    assert model.development.fewest_people <= 3
