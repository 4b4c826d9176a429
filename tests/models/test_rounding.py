"""A rounded model pins no small count, predicts as well as the exact one, and is shown as it is."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

import omop_plp as plp
from omop_plp._utils.cores import Cores
from omop_plp._utils.rounding import rounded
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.assessment.description import model_of, strongest
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.calibration.updating import update
from omop_plp.models.model_file import model_from_bytes, model_to_bytes
from omop_plp.models.predictors import Linear
from omop_plp.models.predictors.tree_walks import LEAF
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.losses import LogisticLoss
from omop_plp.models.solvers.path import PathSolver
from omop_plp.models.training.recipe import recipes_of
from omop_plp.models.training.split import Split
from omop_plp.models.training.trainer import Trainer
from omop_plp.results.sharing.disclosure import release
from omop_plp.results.sharing.package import open_package, write_package
from tests.helpers import STORED, TABLE, mixed_table

QUIETLY = {"report": False, "quiet": True}
FOREST = {"random_forest": {"n_estimators": 20, "max_samples": 1.0, "min_samples_leaf": 10, "min_samples_split": 2}}
BOOSTED = {"xgboost": {"n_estimators": 60, "max_depth": 3, "learning_rate": 0.1}}
TREE = {"decision_tree": {"max_depth": 3, "min_samples_leaf": 10}}
LASSO = {"lasso": {"n_lambdas": 15, "lambda_min_ratio": 0.02}}


class Site:
    """Trains one model on a table, and keeps the exact fit beside the model that is saved."""

    def __init__(self, table, /, **settings):
        study = plp.load_study(TABLE | settings)
        self.data, (self.recipe,) = plp.extract(study, table), recipes_of(study)
        self.trainer = Trainer(Split(self.data.select("y"), study), self.data.design)
        self.trained = self.trainer.train(self.recipe, Cores(1))
        self.assessment = Assessment(study, "a", study.problems[0], self.data, self.trainer.split.population)
        self.model = self.saved(self.trained)

    def saved(self, trained):
        return model_of(trained, self.recipe, self.assessment)

    def refitted(self, flags, labels):
        """Return the model that other flags and outcomes would give, with the same settings and calibration."""
        tuned, learner = self.trained.tuned, self.recipe.learner
        whole = tuned.task.whole
        cells = whole.source.to_dense()
        cells[np.ix_(whole.rows, whole.inputs.columns)] = flags
        sample = replace(whole, source=SparseRows.from_dense(cells), labels=labels)
        task = replace(tuned.task, make_whole=lambda: sample)
        if "lambda" in tuned.best.settings:
            solver = PathSolver(ColumnMatrix.of(sample.cells()), LogisticLoss(labels, sample.weights))
            solution = solver.solve(tuned.best.settings["lambda"])
            predictor = Linear(float(solution.intercept), solution.all_coefficients(sample.width))
        else:
            (predictor,) = learner.fit(learner.prepare(sample), [tuned.best.settings], task.seed, task.cores)
        predictor, used = predictor.narrowed()
        changes = {"predictor": predictor, "inputs": sample.inputs.only(used), "tuned": tuned._replace(task=task)}
        return self.saved(self.trained._replace(**changes))


def flag_table(seed, flags, rows=900):
    rng = np.random.default_rng(seed)
    matrix = 1 * (rng.random((rows, flags)) < rng.uniform(0.025, 0.06, flags))
    outcome = rng.random(rows) < expit(-3.2 + matrix @ rng.uniform(1.2, 2.2, flags))
    return pd.DataFrame(matrix).add_prefix("flag").assign(id=np.arange(rows), y=1 * outcome)


def received(model, folder):
    """Return the model as it is read from a package, or None if it is withheld. An exact one is approved."""
    (file := folder / "model.zip").write_bytes(model_to_bytes(model))
    approved = [] if model.development.rounded else [file.name]
    if not write_package(model.study, [file], folder / "package.zip", 10, approved).models:
        return None
    return model_from_bytes(open_package(folder / "package.zip").read("models/model.zip"))


def are_alike(*models):
    """Return whether two models have the same parameters, to within the solver's tolerance."""
    one, other = (
        np.concatenate([model.correction, *map(np.ravel, vars(model.predictor).values())]) for model in models
    )
    return models[0].covariate_names == models[1].covariate_names and one.tolist() == pytest.approx(
        other.tolist(), abs=5e-3
    )


def counts_that_fit(site, sent):
    """Return, for each flag with 1 to 9 events, up to three counts of events that give the parameters that were sent.

    This recipient is better off than a real one: it knows the method, the exact penalty and how the flags overlap. It
    tries other numbers of events and of people for each flag, the nearest tables first, and keeps those that agree with
    the model's rounded sizes. A table that it cannot rule out is one that a real recipient cannot rule out either.
    """
    whole = site.trained.tuned.task.whole
    flags = whole.cells().to_dense() != 0
    groups = [*(flags.T & (flags.sum(axis=1) == 1)), ~flags.any(axis=1)]
    rows = [[np.flatnonzero(group & (whole.labels == label)) for label in (False, True)] for group in groups]
    events, sizes = flags.T.astype(int) @ whole.labels, flags.sum(axis=0)
    fitting = {flag: {count} for flag, count in enumerate(events) if 1 <= count <= 9}
    assert are_alike(site.refitted(flags, whole.labels), sent)
    more_events = [range(-min(3, len(ill)), min(3, len(well) - 2) + 1) for well, ill in rows]
    more_people = [
        [more for more in (-2, 0, 2) if size + more > 10 and (size + more) // 5 == size // 5] + [0] for size in sizes
    ]
    tables = sorted(
        product(product(*more_events), product(*map(set, more_people))),
        key=lambda table: sum(map(abs, [*table[0][:-1], sum(table[0]), *table[1]])),
    )
    for changes, joiners in tables[: 1000 if sent.development.rounded else 15]:
        if all(len(counts) >= 3 or events[flag] + changes[flag] in counts for flag, counts in fitting.items()):
            continue
        labels, others = whole.labels.copy(), flags.copy()
        for change, own in zip(changes, rows, strict=True):
            labels[own[int(change < 0)][: abs(change)]] ^= True
        for flag, more in enumerate(joiners):
            others[(rows[-1][0][: -2 * flag - 1] if more > 0 else rows[flag][0])[::-1][: abs(more)], flag] ^= True
        has_its_events = rounded(labels.sum()) == rounded(whole.labels.sum())
        if has_its_events and are_alike(site.refitted(others, labels), sent):
            for flag, counts in fitting.items():
                counts.add(events[flag] + changes[flag])
    return list(fitting.values())


@pytest.mark.parametrize("sampler", ["none", {"undersample": 10}], ids=str)
@pytest.mark.parametrize("learner", [LASSO, "logistic_regression", TREE], ids=str)
def test_no_small_count_can_be_solved_for(learner, sampler, tmp_path):
    def choices(rounding, seeds):
        found = []
        for seed in seeds:
            training = {"rounding": rounding, "flag_penalty": "sd", "min_leaf_persons": 10}
            site = Site(flag_table(seed, 1 + seed % 3), learners=[learner], samplers=[sampler], training=training)
            if (sent := received(site.model, tmp_path)) and len(sent.covariate_ids):
                found += map(len, counts_that_fit(site, sent))
        return found

    assert len(found := choices(True, [0, 1, 2, 3, 4, 5, 7, 9, 12])) >= 2
    assert min(found) >= 3
    assert min(choices(False, range(3))) == 1


@pytest.mark.parametrize("learner", ["naive_bayes", FOREST, BOOSTED, {"neural_network": {"epochs": 2}}], ids=str)
def test_a_model_that_rounding_cannot_protect_is_withheld(learner, tmp_path):
    """Many trees on one flag average their rounding errors out."""
    for events, is_sent in ((5, False), (30, True)):
        row = np.arange(900)
        table = pd.DataFrame({"id": row, "flag": 1 * (row < 90), "y": 1 * ((row < events) | (row > 860))})
        site = Site(table, learners=[learner], split={"test_fraction": 0}, training={"min_leaf_persons": 10})
        assert bool(received(site.model, tmp_path)) == is_sent


def test_an_update_does_not_give_the_events_at_a_level_away():
    scores, updates = np.repeat([-1.5, -3.0], [40, 960]), []
    for events in range(4, 16):
        labels = (np.arange(1000) < events) | (np.arange(1000) >= 958 + events)
        updates.append(update("slope", Predictions(labels, scores), np.arange(1000), 0)[0])
        assert expit(updates[-1].apply(scores)).sum() == pytest.approx(42, abs=3)
    assert all(updates.count(one) >= 3 for one in updates[2:6])


def awkward_table(seed, rows):
    """With a value in days, a skewed one, and one that lies far from 0."""
    table = mixed_table(seed, rows, intercept=-2.2)
    return table.assign(x0=(365 * table.x0).round(), x1=np.exp(table.x1 / 10), x2=2000 + table.x2 / 3)


@pytest.mark.parametrize("learner", [LASSO, "naive_bayes", FOREST, BOOSTED, {"neural_network": {"epochs": 5}}], ids=str)
def test_rounding_costs_next_to_nothing(learner):
    site = Site(table := awkward_table(0, 8000), learners=[learner], split={"test_fraction": 0.75})
    rows, trained = site.trainer.split.population.rows[site.trainer.split.is_test], site.trained
    cells = trained.inputs.read(site.data.design.cells, rows)
    exact, rounded = (
        expit(trained.correction.apply(trained.predictor.log_odds(cells))),
        site.model.predict(site.data)[rows],
    )
    assert roc_auc_score(table.y[rows], rounded) == pytest.approx(roc_auc_score(table.y[rows], exact), abs=0.002)
    assert rounded.mean() == pytest.approx(exact.mean(), rel=0.02)
    assert 0 < np.abs(rounded - exact).mean() < 0.01
    if learner in (FOREST, BOOSTED):
        trees, splits = site.model.predictor, site.model.predictor.column != LEAF
        assert not trees.value[splits].any()
        assert not trees.threshold[~splits].any()
        skewed = site.model.covariate_names.index("x1")
        places = trees.threshold[trees.column == skewed] + site.model.columns.medians[skewed]
        assert np.abs(places[:, None] - table.x1.to_numpy()).min() > 1e-7


def score_by_hand(importance, data):
    """Return the sum of terms, from the table of coefficients and the covariates' values."""
    score, values = np.zeros(len(data.entries)), data.design.cells.to_dense()
    names = [data.design_name(column) for column in range(values.shape[1])]
    for term in importance.itertuples():
        if term.rank == 0:
            score += term.importance
            continue
        value = values[:, column := names.index(term.name)]
        if data.design.is_imputed[column] and pd.notna(term.value_if_missing):
            value = np.where(values[:, column + 1], value, term.value_if_missing)
        score += term.importance * value
    return score


def test_the_coefficients_in_the_file_give_the_risks_of_predict(tmp_path):
    table = awkward_table(3, 700).assign(x0=lambda table: table.x0.mask(table.id % 7 == 0))
    table = table.join(pd.DataFrame(np.random.default_rng(0).normal(size=(700, 60))).add_prefix("noise"))
    study = TABLE | {"learners": ["logistic_regression"], "samplers": [{"undersample": 3}]}
    results = plp.run(study, {"a": table}, tmp_path, report=False, quiet=True)
    model, importance = plp.load_model(next(tmp_path.glob("models/*.zip"))), pd.read_csv(tmp_path / "importance.csv")
    assert model.correction.slope < 0.9
    assert importance.value_if_missing.notna().any()
    assert all(float(f"{value:.6g}") == value for value in importance.importance)
    data = plp.extract(results.study, table)
    np.testing.assert_allclose(expit(score_by_hand(importance, data)), model.predict(data), rtol=1e-9)

    # As in a model from R, which has scales, and in one that was updated.
    width = len(model.covariate_ids)
    other = replace(
        model, columns=replace(model.columns, scales=np.linspace(1, 3, width)), correction=Correction(-1, 0.7)
    )
    np.testing.assert_allclose(
        score_by_hand(pd.DataFrame(strongest(other)), data), logit(other.predict(data)), atol=1e-8
    )


@pytest.mark.parametrize("causes", [1, 2])
def test_a_cox_model_keeps_its_risks_and_is_shown_whole(causes):
    table = awkward_table(4, 1500).assign(t=lambda table: np.where(table.y, (table.id % 9 + 1) / 10, 1))
    columns = TABLE["table"] | {"time": "t"}
    if causes == 2:
        table.loc[(table.y == 0) & (table.x3 + table.id % 20 > 70), ["y", "t"]] = 2, 0.45
        columns["competing"] = 2
    site = Site(table, table=columns, survival={"horizon": 1}, learners=[{"coxnet": {"l1_ratio": 1, "n_lambdas": 10}}])
    exact = expit(site.trained.predictor.log_odds(site.trained.inputs.read(site.data.design.cells, np.arange(1500))))
    risks, importance = site.model.predict(site.data), pd.DataFrame(strongest(site.model))
    assert risks.mean() == pytest.approx(exact.mean(), rel=0.03)
    assert np.abs(risks - exact).mean() < 0.01
    if causes == 1:
        np.testing.assert_allclose(-np.expm1(-np.exp(score_by_hand(importance, site.data))), risks, rtol=1e-9)
    else:
        assert importance["rank"].min() == 1


@pytest.mark.parametrize("version", [1, 2])
def test_models_of_earlier_releases_are_exact_so_they_need_approval(version, tmp_path):
    packed = plp.package(STORED / f"results_v{version}", tmp_path / "p.zip")
    exact = [name for name, reason in packed.withheld.items() if "Develop it again" in reason]
    assert (packed.models, bool(exact)) == ([], True)
    assert plp.package(STORED / f"results_v{version}", tmp_path / "p.zip", approve=exact).models == exact


@pytest.mark.parametrize("step", [{"remedies": ["recent_weights"]}, {"samplers": ["smote_enn"]}], ids=str)
def test_a_rounded_tree_keeps_weights_that_differ_by_leaf(step):
    """With the flag, the events all come late and so weigh more."""
    rng, row = np.random.default_rng(0), np.arange(4000)
    table = pd.DataFrame({"id": row, "flag": row % 2, "x": rng.normal(size=4000)})
    table["day"] = pd.Timestamp("2010-01-01") + pd.to_timedelta(row, "D")
    table["y"] = 1 * (rng.random(4000) < np.where(table.flag, 0.6 * (row > 2000), 0.2 * (row < 2000)))
    tree = {"decision_tree": {"max_depth": 1, "min_samples_leaf": 10}}
    site = Site(table, table=TABLE["table"] | {"date": "day"}, learners=[tree], **step)
    cells = site.trained.inputs.read(site.data.design.cells, row)
    exact = expit(site.trained.correction.apply(site.trained.predictor.log_odds(cells)))
    np.testing.assert_allclose(site.model.predict(site.data), exact, rtol=0.1)


def test_a_model_states_the_training_counts_that_an_export_does(tmp_path):
    """Two different roundings of one count would leave fewer values than either does."""
    table, stated, plain = mixed_table(0, 207), [], []
    for events in (25, 33, 44, 46):
        results = plp.run(TABLE, {"a": table.assign(y=1 * (table.id < events))}, tmp_path / str(events), **QUIETLY)
        development, (shown,) = (
            plp.load_model(results.folder).development,
            release(results).tables["models"].itertuples(),
        )
        assert (development.training_rows, development.training_events) == (shown.training_rows, shown.training_events)
        assert development.case_mix["event rate"] == pytest.approx(
            shown.training_events / shown.training_rows, abs=1e-3
        )
        stated.append(development.training_events)
        plain.append(rounded(results.table("models").training_events.item()))
    assert stated != plain
