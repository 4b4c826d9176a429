"""Every sampler, selector and learner: one contract, and each against its library."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from imblearn import combine, over_sampling, under_sampling
from scipy import stats
from scipy.special import expit
from sklearn import feature_selection, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

import omop_plp as plp
from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import Unworkable
from omop_plp.interop.study_files import REGISTRIES
from omop_plp.models.assessment.description import model_of
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.model_file import model_from_bytes, model_to_bytes
from omop_plp.models.training.recipe import recipes_of
from omop_plp.models.training.split import WHOLE, Split
from omop_plp.models.training.trainer import Trainer
from tests.helpers import SIMULATED, TABLE, metric, mixed_table, risky_matrix, train, trainer_for

QUICK = {
    "random_forest": {"n_estimators": 10, "min_samples_split": 2, "min_samples_leaf": 10, "max_samples": 1},
    "xgboost": {"n_estimators": 15, "max_depth": 3, "learning_rate": 0.2, "colsample_bytree": 0.7},
    "gradient_boosting": {"n_estimators": 20, "learning_rate": 0.2},
    "lightgbm": {"n_estimators": 15, "max_depth": 3, "learning_rate": 0.2},
    "adaboost": {"n_estimators": [10, 30], "learning_rate": 0.5},
    "neural_network": {"epochs": 10},
    "elastic_net": {"l1_ratio": 0.5, "n_lambdas": 15},
    "coxnet": {"l1_ratio": 0.5, "n_lambdas": 15},
    "svm": {"C": 1},
    "automl": {"trials": 2},
}
STEPS = [
    (key, name) for key in ("samplers", "selectors", "learners") for name in REGISTRIES[key].kinds if name != "own"
]


def trainer_of(table, /, **settings):
    study = plp.load_study(TABLE | {"learners": "logistic_regression"} | settings)
    data = plp.extract(study, table)
    return Trainer(Split(data.select("y"), study), data.design), data


def fitted(table, /, cores=1, **settings):
    trainer, data = trainer_of(table, **settings)
    (recipe,) = recipes_of(trainer.method)
    trained = trainer.train(recipe, Cores(cores))
    return (
        model_of(
            trained, recipe, Assessment(trainer.method, "a", trainer.method.problems[0], data, trainer.split.population)
        ),
        trained,
        data,
    )


@pytest.mark.parametrize(("key", "name"), STEPS)
def test_the_contract(key, name):
    options = {"learners": QUICK.get(name), "selectors": None if name == "none" else 3}.get(key)
    settings, times = {key: [{name: options}], "split": {"test_fraction": 0.5}}, {}
    if name == "coxnet":
        settings |= {"table": TABLE["table"] | {"time": "t"}, "survival": {"horizon": 1}}
        times = {"t": lambda table: np.where(table.y, (table.id % 9 + 1) / 10, 1)}

    # With many columns of noise, any leak from a sampler or a selector would show.
    noise = mixed_table(1, 1200, signal=0).assign(**times)
    noise = noise.join(pd.DataFrame(np.random.default_rng(0).normal(size=(1200, 40))).add_prefix("n"))
    model, trained, data = fitted(noise, **settings)
    rows, labels = trained.split.population.rows, trained.split.labels
    tested = trained.split.is_test
    assert roc_auc_score(labels[tested], model.predict(data)[rows[tested]]) == pytest.approx(0.5, abs=0.09)
    assert trained.tuned.best.auroc == pytest.approx(0.5, abs=0.1)

    table = mixed_table(2, 1200).assign(**times)
    model, trained, data = fitted(table, **settings)
    trainer, risks = trained.trainer, model.predict(data)
    tested = trainer.split.population.rows[trainer.split.is_test]
    assert roc_auc_score(table.y[tested], risks[tested]) > 0.62
    assert table.y[tested].mean() / risks[tested].mean() == pytest.approx(1, abs=0.15)
    for (training, held_out), own in zip(trained.tuned.task.folds, trainer.split.in_fold, strict=True):
        assert held_out.rows.tolist() == trainer.split.population.rows[own].tolist()
        assert (held_out.synthetic, set(held_out.weights)) == (None, {1})
        assert not set(training.rows) & {*held_out.rows, *tested}

    # Other values in the test rows, and other cores, give the very same model.
    table.loc[tested, "x0"] = 1000 * table.y[tested]
    assert model_to_bytes(fitted(table, cores=3, **settings)[0]) == model_to_bytes(model)
    np.testing.assert_array_equal(model_from_bytes(model_to_bytes(model)).predict(data), risks)


def measured(seed=3, **settings):
    """A table of measured values alone, with its standardised training rows."""
    table = mixed_table(seed).drop(columns=["x2", "flag", "kind"])
    trainer, _ = trainer_of(table, **settings)
    rows = table.loc[trainer.split.population.rows[trainer.split.is_training]]
    return trainer, StandardScaler().fit_transform(rows.filter(like="x")), rows.y.to_numpy()


def whole(trainer):
    return trainer.preparation.training_for(recipes_of(trainer.method)[0], WHOLE)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("near_miss", under_sampling.NearMiss()),
        ({"edited_neighbours": 5}, under_sampling.EditedNearestNeighbours(n_neighbors=5)),
        ("all_knn", under_sampling.AllKNN()),
        ("tomek_links", under_sampling.TomekLinks()),
        ({"smote": {"k": 3}}, over_sampling.SMOTE(k_neighbors=3, random_state=42)),
        ("svm_smote", over_sampling.SVMSMOTE(random_state=42)),
        ("smote_enn", combine.SMOTEENN(random_state=42)),
        ("smote_tomek", combine.SMOTETomek(random_state=42)),
        (combine.SMOTETomek(), combine.SMOTETomek(random_state=42)),
        (under_sampling.OneSidedSelection(), under_sampling.OneSidedSelection(random_state=42)),
    ],
    ids=str,
)
def test_a_sampler_gives_imbalanced_learns_rows(ours, theirs):
    trainer, matrix, labels = measured(samplers=[ours])
    sample, real = whole(trainer), whole(measured()[0]).cells().to_dense()
    found = StandardScaler().fit(real).transform(sample.cells().to_dense())
    expected, expected_labels = theirs.fit_resample(matrix, labels)
    assert len(expected) != len(matrix)
    found, expected = np.c_[found, sample.labels], np.c_[expected, expected_labels]
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-9)


@pytest.mark.parametrize("sampler", ["smote", "svm_smote", over_sampling.ADASYN()], ids=str)
def test_a_made_row_has_whole_flags_and_one_category(sampler):
    trainer, data = trainer_of(mixed_table(4), samplers=[sampler])
    sample = whole(trainer)
    made = pd.DataFrame(sample.synthetic.to_dense(), columns=list(map(data.design_name, sample.inputs.columns)))
    assert len(made) > 100
    assert set(made.filter(regex="flag|kind|has a value").to_numpy().ravel()) == {0, 1}
    assert set(made.filter(like="kind").sum(axis=1)) == {1}


def test_a_wide_sparse_matrix_stays_sparse_or_is_refused(simulated, monkeypatch):
    monkeypatch.setattr(type(simulated.cells), "to_dense", None)
    population = simulated.select("nausea")

    def thinned(**settings):
        return Trainer(Split(population, plp.load_study(SIMULATED | settings)).thinned(0.15), simulated.design)

    assert len(whole(thinned(samplers="tomek_links")).rows) < thinned().split.is_training.sum()
    with pytest.raises(Unworkable, match="every covariate is a flag"):
        whole(thinned(samplers="smote"))
    with pytest.raises(Unworkable, match="Add a selector"):
        train(Trainer(Split(population, plp.load_study(SIMULATED | {"learners": "knn"})), simulated.design))


def test_a_sampler_that_wipes_out_a_class_fails_alone_and_says_so(tmp_path):
    study = TABLE | {"samplers": ["none", {"edited_neighbours": 60}]}
    results = plp.run(study, {"a": mixed_table(0, signal=0, intercept=-0.4)}, tmp_path, report=False, quiet=True)
    assert (results.failures, results.table("models").sampler.tolist()) == (1, ["none"])
    assert "removed every row of one class" in results.table("skipped").reason.item()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"logistic_regression": {"C": 0.05}}, linear_model.LogisticRegression(C=0.05, tol=1e-10)),
        ("naive_bayes", naive_bayes.GaussianNB()),
        ({"knn": {"n_neighbors": 7}}, neighbors.KNeighborsClassifier(7)),
        ({"svm": {"C": 2}}, svm.SVC(C=2, gamma="auto")),
        (
            {"decision_tree": {"max_depth": 3, "min_samples_leaf": 10}},
            tree.DecisionTreeClassifier(max_depth=3, min_samples_leaf=10),
        ),
        (
            {"gradient_boosting": {"n_estimators": 20, "max_features": 1}},
            GradientBoostingClassifier(n_estimators=20, learning_rate=0.05, min_samples_leaf=20),
        ),
    ],
    ids=str,
)
def test_a_learner_scores_as_scikit_learns(ours, theirs):
    trainer, matrix, labels = measured(learners=[ours])
    trained, theirs = train(trainer), theirs.fit(matrix, labels)
    found = trained.predictor.log_odds(trained.inputs.read(trainer.design.cells, whole(trainer).rows))
    if hasattr(theirs, "decision_function"):
        np.testing.assert_allclose(found, theirs.decision_function(matrix), atol=2e-3 if "svm" in ours else 1e-5)
    else:
        # Ours keep clear of 0 and 1, by half a vote or by one row.
        risks = (expit(found) * 8 - 0.5) / 7 if "knn" in ours else expit(found)
        np.testing.assert_allclose(
            risks, theirs.predict_proba(matrix)[:, 1], atol=0.06 if "decision_tree" in ours else 1e-6
        )


def test_naive_bayes_on_flags_is_bernoullis():
    matrix, labels = risky_matrix(0)
    trainer = trainer_for(matrix, labels, learners="naive_bayes")
    theirs = naive_bayes.BernoulliNB().fit(matrix[trainer.split.is_training], labels[trainer.split.is_training])
    np.testing.assert_allclose(
        expit(train(trainer).predictor.log_odds(trainer.design.cells)), theirs.predict_proba(matrix)[:, 1]
    )


def test_selectors_rank_as_their_statistics_do():
    rng = np.random.default_rng(0)
    labels = rng.random(400) < 0.25
    matrix = rng.normal(labels[:, None] * rng.normal(0, 0.4, 30), 1 + labels[:, None] * rng.random(30))
    trainer = trainer_for(matrix, labels)
    sample, (matrix, labels) = whole(trainer), (part[trainer.split.is_training] for part in (matrix, labels))
    grid = np.linspace(-15, 15, 6001)[:, None]
    one, other = (stats.norm.pdf(grid, matrix[side].mean(0), matrix[side].std(0)) for side in (labels, ~labels))
    path = [plp.LassoClassifier(penalty).fit(matrix, labels).coef_[0] != 0 for penalty in np.geomspace(0.3, 0.003, 300)]
    expected = {
        "anova": feature_selection.f_classif(matrix, labels)[0],
        "t_test": np.abs(stats.ttest_ind(matrix[labels], matrix[~labels], equal_var=False).statistic),
        "bhattacharyya": -np.sqrt(one * other).sum(axis=0),
    }
    for name, scores in expected.items():
        assert (
            REGISTRIES["selectors"].kinds[name](name=name, keep=5).ranking(sample, 0).tolist()
            == np.argsort(-scores).tolist()
        )
    first = REGISTRIES["selectors"].kinds["lasso"](name="lasso", keep=5).ranking(sample, 0)[:5]
    assert set(first) == set(np.argsort(-np.sum(path, axis=0))[:5])


def test_a_fold_is_resampled_once_and_ranked_once(tmp_path, monkeypatch):
    calls = []
    for kind, method in ((over_sampling.SMOTE, "fit_resample"), (REGISTRIES["selectors"].kinds["anova"], "ranking")):
        real = getattr(kind, method)
        monkeypatch.setattr(kind, method, lambda *given, real=real: (calls.append(real.__name__), real(*given))[1])
    study = TABLE | {"samplers": "smote", "selectors": {"anova": [2, 4]}, "learners": ["knn", "naive_bayes"]}
    assert len(plp.run(study, {"a": mixed_table(0)}, tmp_path, report=False, quiet=True).table("models")) == 4
    assert sorted(calls) == ["fit_resample"] * 4 + ["ranking"] * 4


def test_selection_before_sampling_sees_only_real_rows():
    kept = [
        whole(
            trainer_of(mixed_table(5, signal=0.3), samplers=sampler, selectors={"anova": {"keep": 4, "when": when}})[0]
        )
        for sampler, when in (
            ("none", "after_sampling"),
            ("near_miss", "before_sampling"),
            ("near_miss", "after_sampling"),
        )
    ]
    assert kept[0].inputs.columns.tolist() == kept[1].inputs.columns.tolist() != kept[2].inputs.columns.tolist()


def test_the_formula_is_not_enough_after_a_sampler_that_is_not_random():
    table = mixed_table(6, 6000, intercept=-3)
    ratios = []
    # Tuning on log-loss would hide part of the formula's error behind a heavier penalty.
    for training in ({"correction": "formula", "metric": "auroc"}, {"correction": "auto"}):
        model, _, data = fitted(table, samplers="smote_enn", learners="lasso", training=training)
        ratios.append(table.y.mean() / model.predict(data).mean())
    assert ratios[0] < 0.9
    assert ratios[1] == pytest.approx(1, abs=0.05)


def test_your_own_estimator_is_evaluated_everywhere_but_not_saved(tmp_path):
    sites = {name: mixed_table(seed).drop(columns=["flag", "kind", "x2"]) for seed, name in enumerate("ab")}
    study = TABLE | {"learners": [linear_model.LogisticRegression(C=100, tol=1e-10), "logistic_regression"]}
    study["training"] = {"rounding": False}  # A foreign estimator is never rounded.
    for _ in range(2):
        results = plp.run(
            study | {"samplers": [over_sampling.ADASYN()]}, sites, tmp_path / "out", report=False, quiet=True
        )
    table = results.metrics.query("metric == 'brier'").pivot(
        index=["developed_on", "split"], columns="learner", values="value"
    )
    np.testing.assert_allclose(table.LogisticRegression, table.logistic_regression, rtol=1e-4)
    assert not plp.package(results, tmp_path / "p.zip").models
    rounded = study | {"samplers": [over_sampling.ADASYN()], "training": {}}
    packed = plp.package(plp.run(rounded, sites, tmp_path / "rounded", report=False, quiet=True), tmp_path / "p.zip")
    assert (len(packed.models), list(packed.withheld)) == (
        2,
        [f"{name}, y, LogisticRegression, ADASYN" for name in "ab"],
    )
    validated = plp.validate(tmp_path / "p.zip", {"c": mixed_table(2)}, tmp_path / "v", report=False, quiet=True)
    assert len(validated.table("evaluations")) == 2
    with pytest.raises(plp.InputError, match="given as a Python object"):
        plp.run(tmp_path / "p.zip", sites, tmp_path / "again")
    with pytest.raises(plp.InputError, match="cannot name code"):
        plp.load_study(TABLE | {"learners": [{"own": "os.system"}]})


def test_a_model_that_holds_rows_never_leaves(tmp_path):
    results = plp.run(TABLE | {"learners": ["knn", "svm"]}, {"a": mixed_table(0)}, tmp_path, report=False, quiet=True)
    packed = plp.package(results, tmp_path / "p.zip", min_cell_count=1)
    assert (packed.models, len(packed.withheld)) == ([], 2)
    with pytest.raises(plp.InputError, match="cannot be approved"):
        plp.package(results, tmp_path / "p.zip", approve=["a.y.knn.none.zip"])
    model = plp.load_model(tmp_path, "a.y.knn.none.zip")
    with pytest.raises(plp.InputError, match="damaged"):
        model_from_bytes(model_to_bytes(replace(model, predictor=replace(model.predictor, count=10**6))))


def test_any_model_explains_itself(tmp_path):
    table = mixed_table(0)
    plp.run(TABLE | {"learners": "naive_bayes"}, {"a": table}, tmp_path, report=False, quiet=True)
    model = plp.load_model(tmp_path)
    (row,) = plp.predict(model, table[:1].assign(x0=90.0), explain=1, quiet=True).itertuples()
    median = model.columns.medians[model.covariate_names.index("x0")]
    without = plp.predict(model, table[:1].assign(x0=median), quiet=True).risk.item()
    assert row.covariate_1 == "x0"
    assert expit(np.log(without / (1 - without)) + row.contribution_1) == pytest.approx(row.risk)
    assert metric(plp.Results(tmp_path), "auroc") > 0.7


def test_naive_bayes_is_withheld_if_a_class_has_a_small_cell():
    table = mixed_table(0)
    table["flag"] = (table.flag == 1) & ((table.y == 0) | (table.id < 90))
    assert 0 < table.query("y == 1").flag.sum() < 10
    assert fitted(table, learners="naive_bayes")[1].fewest_people < 10 <= fitted(table)[1].fewest_people


def test_the_settings_of_two_steps_never_share_a_name():
    """Tuning and its table know a setting by its name alone."""
    names = [
        {name for kind in REGISTRIES[key].kinds.values() for name in kind.model_fields}
        - {"name", "called", "object", "checksum"}
        for key in ("learners", "samplers", "selectors")
    ]
    assert len(set.union(*names)) == sum(map(len, names))
