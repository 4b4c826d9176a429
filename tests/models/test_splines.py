"""Splines and scaling: against patsy, statsmodels and scikit-learn, and wherever a model is shown or used."""

import re
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import patsy
import psycopg2
import pytest
import statsmodels.api as sm
import yaml
from scipy.special import expit, logit
from sklearn import linear_model, preprocessing, svm

import omop_plp as plp
from omop_plp._utils.rounding import significant
from omop_plp.data.sparse import SparseRows
from omop_plp.models.model_file import is_sound, model_from_bytes, model_to_bytes
from omop_plp.models.predictors import Curved
from omop_plp.models.predictors.splines import Splines
from omop_plp.models.training.recipe import recipes_of
from omop_plp.models.training.split import WHOLE
from tests.helpers import GI_BLEED, TABLE, blocks, metric, mixed_table, tidy, train, trainer_for, write_cdm
from tests.models.test_lab import fitted, trainer_of

UNPENALISED = [{"logistic_regression": {"C": 1e12}}]
EXACT = {"rounding": False, "calibrate": False, "correction": "formula"}


def bending(seed, rows=2000):
    """The risk is lowest at a middling sodium, which some lack. It also rises with a count."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"sodium": rng.normal(140, 4, rows), "visits": rng.poisson(3, rows), "id": np.arange(rows)})
    table["flag"] = 1 * (rng.random(rows) < 0.3)
    table["y"] = 1 * (rng.random(rows) < expit(-2.8 + ((table.sodium - 140) / 5) ** 2 + table.visits / 5 + table.flag))
    return table.assign(sodium=table.sodium.mask(rng.random(rows) < 0.1))


def knots_of(model):
    return np.unique(model.predictor.splines.own_knots(model.columns.medians))


def test_terms_by_hand():
    # With knots -1, 1 and 3, the term is [(x + 1)+^3 - 2 (x - 1)+^3 + (x - 3)+^3] / 16, less 1/16 at x = 0.
    cells = SparseRows.from_dense(np.array([[1.0, -2], [0, 0], [0, 2], [5, 0], [1, 4], [0, 5]]))
    found = Splines.of({1: np.array([-1.0, 1, 3])}).expanded(cells).to_dense()
    np.testing.assert_allclose(found, np.c_[cells.to_dense(), np.array([-1, 0, 24, 0, 71, 95]) / 16])


@pytest.mark.parametrize(
    ("rule", "formula"),
    [
        ({"knots": 5}, "cr(sodium, knots=knots[1:-1], lower_bound=knots[0], upper_bound=knots[-1])"),
        ({"knots": [120, 137, 143, 160], "basis": "cubic"}, "bs(sodium, knots=[137, 143], include_intercept=True)"),
    ],
    ids=["restricted", "cubic"],
)
def test_the_fit_is_that_of_patsy_and_statsmodels(rule, formula):
    table = bending(0).drop(columns="visits").dropna()
    settings = {"preprocessing": {"splines": rule | {"covariates": "all"}}, "split": {"test_fraction": 0}}
    model, _, data = fitted(table, learners=UNPENALISED, training=EXACT, **settings)
    theirs = patsy.dmatrix(f"0 + {formula} + flag", {"knots": knots_of(model), **table})
    np.testing.assert_allclose(model.predict(data), sm.Logit(table.y, theirs).fit(disp=0).predict(), atol=1e-4)


def test_knots_are_round_quantiles_of_each_folds_own_rows():
    table, settings = bending(1).drop(columns="visits"), {"preprocessing": {"splines": "all"}}
    model, trained, _ = fitted(table, **settings)
    split, knots = trained.split, knots_of(model)
    values = table.sodium[split.population.rows[split.is_training]]
    np.testing.assert_allclose(knots, values.quantile([0.05, 0.35, 0.65, 0.95]), atol=0.55)
    assert (knots % 0.5 == 0).all()

    table.loc[split.population.rows[split.in_fold[0] | split.is_test], "sodium"] += 30
    trainer, _ = trainer_of(table, **settings)
    before, after = trained.tuned.task.folds[0], trainer.preparation.fold_for(recipes_of(trainer.method)[0], 0)
    for sample in after:
        np.testing.assert_array_equal(sample.splines.knots, before.training.splines.knots)


@pytest.mark.parametrize("rule", [{"knots": 9}, {"knots": 5, "basis": "cubic"}, {"knots": [-9, -2, 0, 0.01, 1, 2, 9]}])
def test_each_stretch_between_knots_holds_enough_people(rule):
    rng, persons = np.random.default_rng(0), np.arange(600) // 5
    values, settings = rng.normal(size=120)[persons], {"splines": rule | {"covariates": "all"}}
    trainer = trainer_for(values[:, None], rng.random(600) < 0.3, persons, preprocessing=settings)
    sample = trainer.preparation.training_for(recipes_of(trainer.method)[0], WHOLE)
    knots, values = np.unique(sample.splines.knots), np.unique(values[sample.rows])
    knots = knots[1:-1] if "basis" in rule else knots  # those two follow from the others
    inner = knots[(knots > values[0]) & (knots < values[-1])]
    assert len(inner) >= 2
    assert not np.isin(inner, values).any()
    assert np.bincount(np.searchsorted(inner, values)).min() >= 10


def test_a_term_that_rests_on_few_people_counts_against_sending_the_model():
    table = bending(2).drop(columns="visits")
    rule = {"covariates": "all", "knots": [135, 150, 151, 155]}
    model, *_ = fitted(table, learners=UNPENALISED, preprocessing={"splines": rule, "min_persons": 2})
    assert model.development.fewest_people <= (table.sodium > 150).sum() < 20


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    learners = ["lasso", {"ridge": {"n_lambdas": 10}}, "logistic_regression", {"best_subset": 3}, "points"]
    study = TABLE | {
        "learners": learners,
        "preprocessing": {"splines": ["Sodium", {"covariates": "visits", "knots": 3}]},
    }
    return plp.run(study, {"a": bending(3), "b": bending(4)}, tmp_path_factory.mktemp("run"), quiet=True)


def model_in(results, learner):
    return plp.load_model(results.folder / f"models/a.y.{learner}.none.zip")


@pytest.mark.parametrize("learner", ["lasso", "ridge", "logistic_regression", "best_subset"])
def test_what_is_shown_of_a_model_gives_its_risks(results, learner):
    model, new = model_in(results, learner), bending(5, 300)
    assert isinstance(model.predictor, Curved)
    shown = results.table("importance").query("developed_on == 'a' and learner == @learner")
    columns = {"(intercept)": 1, "sodium (has a value)": new.sodium.notna(), **new}
    log_odds = 0
    for row in shown.fillna({"value_if_missing": 0}).itertuples():
        cube = re.fullmatch(r"max\((\w+) - (.*), 0\)\^3", row.name)
        values = np.maximum(new[cube[1]] - float(cube[2]), 0) ** 3 if cube else pd.Series(columns[row.name], new.index)
        log_odds += row.importance * values.fillna(row.value_if_missing)
    np.testing.assert_allclose(plp.predict(model, new, quiet=True).risk, expit(log_odds), rtol=1e-8)
    assert shown.query("rank == 1").name.item() == "sodium"


def test_splines_find_the_bend_here_and_elsewhere(results, tmp_path):
    straight = plp.run(TABLE, {"a": bending(3), "b": bending(4)}, tmp_path, report=False, quiet=True).metrics
    external = "metric == 'auroc' and split == 'external' and learner == 'lasso'"
    assert results.metrics.query(external).value.min() > straight.query(external).value.max() + 0.05
    slopes = results.metrics.query("metric == 'calibration_slope' and split == 'external'").value
    assert slopes.between(0.75, 1.25).all()
    assert "restricted cubic splines" in (results.folder / "report.html").read_text(encoding="utf-8")


def test_an_explanation_gives_a_covariates_whole_curve(results):
    model = model_in(results, "lasso")
    median = model.columns.medians[model.covariate_names.index("sodium")]
    people = pd.DataFrame({"id": [1, 2], "sodium": [131, median], "visits": 3, "flag": 0})
    found = plp.predict(model, people, explain=1, quiet=True)
    assert found.iloc[0].filter(like="1").tolist() == ["sodium", pytest.approx(-np.diff(logit(found.risk))[0])]


def test_rounding_keeps_the_risks():
    table, settings = bending(6), {"preprocessing": {"splines": "all"}}
    exact, _, data = fitted(table, training={"rounding": False}, **settings)
    rounded, *_ = fitted(table, **settings)
    assert 0 < np.abs(rounded.predict(data) - exact.predict(data)).mean() < 0.01
    assert (significant(knots_of(rounded), 4) == knots_of(rounded)).all()


def test_a_damaged_spline_is_refused(results):
    model = model_in(results, "lasso")
    column, knots = model.predictor.splines
    assert is_sound(model_from_bytes(model_to_bytes(model)))
    for change in ({"column": column + 9}, {"column": column - 9}, {"knots": 0 * knots}, {"members": ()}):
        with pytest.raises(plp.InputError, match="damaged"):
            model_from_bytes(model_to_bytes(replace(model, predictor=replace(model.predictor, **change))))


def test_competing_hazards_bend(tmp_path):
    rng, table = np.random.default_rng(7), bending(7, 3000)
    sodium = table.sodium.fillna(140)
    times = rng.exponential(1 / np.c_[0.1 * np.exp(((sodium - 140) / 6) ** 2), 0.2 * np.exp(table.flag)])
    table = table.assign(t=times.min(axis=1).clip(0.001, 1), y=(1 + times.argmin(axis=1)) * (times.min(axis=1) < 1))
    study = {"table": TABLE["table"] | {"time": "t", "competing": 2}, "survival": {"horizon": 1}}
    study |= {"learners": [{"coxnet": {"l1_ratio": 1}}], "samplers": [{"undersample": 2}]}
    found = plp.run(study | {"preprocessing": {"splines": "all"}}, {"a": table}, tmp_path, report=False, quiet=True)
    people = pd.DataFrame({"id": [1, 2, 3], "sodium": [133, 140, 147], "visits": 3, "flag": 0})
    hazard = 0.1 * np.exp(((people.sodium - 140) / 6) ** 2)
    truth = hazard / (hazard + 0.2) * -np.expm1(-hazard - 0.2)
    np.testing.assert_allclose(plp.predict(tmp_path, people, quiet=True).risk, truth, rtol=0.3)
    assert metric(found, "observed_expected") == pytest.approx(1, abs=0.2)


@pytest.fixture(scope="module")
def on_omop(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("omop")
    born = rng.integers(1925, 1995, 900)
    has_outcome = rng.random(900) < expit(-2 + ((born - 1960) / 20) ** 2)
    cdm = write_cdm(
        folder / "cdm",
        person=[(one, int(year), 8507) for one, year in enumerate(born)],
        observation_period=[(one, -900, 900) for one in range(900)],
        cohort=[(4, one, 0, 0) for one in range(900)] + [(3, int(one), 9, 9) for one in np.flatnonzero(has_outcome)],
        concept=[],
    )
    study = GI_BLEED | {"covariates": ["age"], "preprocessing": {"splines": "age", "scaling": "minmax"}}
    plp.run(study, {"a": cdm}, folder / "run", report=False, quiet=True)
    return plp.load_model(folder / "run"), cdm


def test_the_script_gives_the_same_risks(request, on_omop, engine, tmp_path):
    model, cdm = on_omop
    assert isinstance(model.predictor, Curved)
    if engine == "duckdb":
        connection = duckdb.connect()
        for table in cdm.glob("*.parquet"):
            connection.read_parquet(str(table)).create(table.stem)
    else:
        connection = psycopg2.connect(request.getfixturevalue("postgres").load(cdm))
    (cursor := connection.cursor()).execute(plp.convert(model, tmp_path / "score.sql", dialect=engine).read_text())
    ours = plp.predict(model, cdm, quiet=True)
    theirs = pd.DataFrame(cursor.fetchall(), columns=list(ours))
    connection.close()
    np.testing.assert_allclose(tidy(theirs).risk, tidy(ours).risk, rtol=1e-9)


def test_a_model_with_splines_is_not_written_for_r(on_omop, tmp_path):
    with pytest.raises(plp.InputError, match="has splines"):
        plp.convert(on_omop[0], tmp_path / "for_r")
    assert not (tmp_path / "for_r").exists()


@pytest.mark.parametrize(
    ("splines", "message"),
    [
        ({"covariates": "sodium", "knots": 2}, "3 to 20 knots"),
        ({"covariates": "sodium", "knots": [3, 2, 1]}, "above the one before"),
        ("sodum", "names 'sodum'.*Did you mean 'sodium'"),
    ],
)
def test_bad_splines_are_refused(splines, message, tmp_path):
    with pytest.raises(plp.InputError, match=message):
        plp.run(TABLE | {"preprocessing": {"splines": splines}}, {"a": bending(0, 200)}, tmp_path, quiet=True)


@pytest.mark.parametrize(("name", "scaler"), [("minmax", "MinMaxScaler"), ("robust", "RobustScaler")])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"logistic_regression": {"C": 0.05}}, linear_model.LogisticRegression(C=0.05, tol=1e-10)),
        ("lasso", linear_model.LogisticRegression(l1_ratio=1, solver="saga", tol=1e-9, max_iter=5000, random_state=0)),
        ({"svm": {"C": 2}}, svm.SVC(C=2, gamma="auto", tol=1e-3)),
    ],
    ids=["ridge", "lasso", "svm"],
)
def test_scaling_is_scikit_learns_with_two_digits(name, scaler, ours, theirs):
    table = mixed_table(3).drop(columns=["x2", "kind"]).assign(x1=lambda table: np.exp(table.x1 / 10))
    trainer, _ = trainer_of(table, learners=[ours], preprocessing={"scaling": name})
    trained, rows = train(trainer), trainer.split.population.rows[trainer.split.is_training]
    matrix = table.loc[rows].drop(columns=["id", "y"])
    scaler = getattr(preprocessing, scaler)().fit(matrix)
    matrix = (matrix - matrix.mean()) / significant(scaler.data_range_ if name == "minmax" else scaler.scale_, 2)
    if ours == "lasso":
        theirs.set_params(C=1 / (trained.tuned.best.settings["lambda"] * len(rows)))
    found = trained.predictor.log_odds(trained.inputs.read(trainer.design.cells, rows))
    np.testing.assert_allclose(found, theirs.fit(matrix, table.y[rows]).decision_function(matrix), atol=3e-3)


def test_the_manuals_settings_work_with_other_steps_and_at_another_site(tmp_path):
    def site(seed):
        table = bending(seed, 900)
        return table.assign(age=table.id % 60 + 20, date=pd.Timestamp("2015") + pd.to_timedelta(table.id * 2, "D"))

    study = {"table": TABLE["table"] | {"date": "date"}, "samplers": "smote", "selectors": [{"anova": 4}]}
    study |= yaml.safe_load(next(block for block in blocks("recipes.md", "yaml") if block.startswith("preprocessing")))
    study |= {"learners": [{"elastic_net": {"l1_ratio": 0.5, "n_lambdas": 10}}], "split": {"outer_folds": 2}}
    plp.run(study, {"a": site(0)}, tmp_path / "run", report=False, quiet=True)
    plp.package(tmp_path / "run", tmp_path / "models.zip")
    elsewhere = plp.validate(tmp_path / "models.zip", {"b": site(1)}, tmp_path / "b", report=False, quiet=True)
    model = plp.load_model(tmp_path / "run")
    risks = model.predict(plp.extract(model.study, site(1)))
    assert isinstance(model.predictor, Curved)
    assert metric(elsewhere, "brier", "external") == pytest.approx(((risks - site(1).y) ** 2).mean())
    assert not plp.monitor(model, {"b": site(1)}, tmp_path / "monitor", report=False, quiet=True).failures
