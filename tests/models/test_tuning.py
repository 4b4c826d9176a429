"""Searches, kinds of validation, the automatic search, and comparisons between samplers."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score
from statsmodels.stats.multitest import multipletests

import omop_plp as plp
from omop_plp.evaluation import comparisons
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.training.split import TEST, UNUSED, Split
from omop_plp.models.training.tuners import tuner_for
from omop_plp.study.choices import LogRange, Range
from tests.helpers import TABLE, metric, mixed_table
from tests.models.test_lab import fitted

DATED = {"table": TABLE["table"] | {"date": "day", "risk_days": 30}}


def run(settings, table, out, **options):
    return plp.run(TABLE | settings, {"a": table}, out, quiet=True, **{"report": False} | options)


def test_a_bayesian_search_finds_a_peak_sooner_than_a_random_one():
    def best(kind, seed):
        tuner, tuning_scores = tuner_for(kind, {"x": LogRange((1e-3, 1e3)), "n": Range((1, 50))}, seed, 40), []
        while tried := tuner.ask():
            assert 1e-3 <= tried["x"] <= 1e3
            assert tried["n"] in range(1, 51)
            tuning_scores.append(-(np.log10(tried["x"]) ** 2) - (tried["n"] / 10 - 1) ** 2)
            tuner.tell(tuning_scores[-1])
        return max(tuning_scores)

    assert best("bayesian", 0) == best("bayesian", 0)
    assert np.mean([best("bayesian", seed) - best("random", seed) for seed in range(8)]) > 0


@pytest.mark.parametrize("tuner", ["grid", "random", "bayesian"])
def test_the_ratio_and_the_number_kept_are_tuned_like_any_setting(tmp_path, tuner):
    settings = {"samplers": {"undersample": {"tune": [1, 2]}}, "selectors": {"anova": {"keep": {"tune": [1, 3]}}}}
    settings |= {
        "learners": {"knn": {"n_neighbors": [1, 25]}},
        "training": {"tuner": tuner, "trials": 7, "metric": "auroc"},
    }
    results = run(settings, mixed_table(0, 1500), tmp_path)
    tried, (model,) = results.table("tuning"), results.table("models").itertuples()
    assert len(tried) == 8 if tuner == "grid" else 3 < len(tried) < 8
    assert (model.sampler, model.selector, model.covariates) == ("undersample:tuned", "anova:tuned", 3)
    assert json.loads(model.settings) == json.loads(tried.settings[tried.cv_auroc.idxmax()])
    assert json.loads(model.settings).keys() == {"ratio", "keep", "n_neighbors"}
    assert plp.load_study(tmp_path / "resolved_study.yaml") == plp.load_study(TABLE | settings)


def test_a_grid_refuses_a_range(tmp_path):
    with pytest.raises(plp.InputError, match="is a range"):
        run({"learners": {"svm": {"C": {"from": 1, "to": 2}}}}, mixed_table(0), tmp_path)


@pytest.mark.parametrize(
    ("name", "theirs", "tolerance"),
    [("auroc", roc_auc_score, 1e-12), ("auprc", average_precision_score, 0.02), ("log_loss", log_loss, 1e-12)],
)
def test_the_score_is_the_mean_over_repeated_folds(name, theirs, tolerance):
    settings = {"learners": "lasso", "training": {"metric": name, "average": "folds"}, "split": {"repeats": 2}}
    _, trained, _ = fitted(mixed_table(1, 1500), **settings)
    trainer, risks = trained.trainer, 1 / (1 + np.exp(-trained.held_out_scores))
    scores = [
        theirs(trainer.split.labels[trainer.split.held_out_order[r, own]], risks[r, own])
        for r, own in trainer.split.held_out_parts()
    ]
    assert len(scores) == 6
    assert (trainer.split.repeats[0] != trainer.split.repeats[1]).mean() > 0.4
    assert abs(trained.tuned.best.tuning_score) == pytest.approx(np.mean(scores), abs=tolerance)


def test_the_best_of_many_flatters_and_nested_cross_validation_does_not(tmp_path):
    settings = {"learners": {"knn": {"n_neighbors": list(range(1, 20, 2))}}}
    settings["selectors"] = {"anova": {"keep": {"tune": [1, 2, 3, 5, 8, 13]}}}
    settings["training"] = {"metric": "auroc"}
    rng = np.random.default_rng(0)
    sites = {
        str(number): pd.DataFrame(rng.normal(size=(100, 30))).assign(id=range(100), y=rng.permutation(100) < 45)
        for number in range(8)
    }
    nested = [
        run(settings | {"split": {"outer_folds": 3}}, table, tmp_path / name).metrics.query("metric == 'auroc'")
        for name, table in sites.items()
    ]
    tested = pd.concat(nested).query("split == 'test'")
    assert (set(tested.rows), set(tested.note)) == ({100}, {"from nested cross-validation"})
    assert tested.value.mean() == pytest.approx(0.5, abs=0.05)
    best = [plp.Results(tmp_path / name).table("tuning").cv_auroc.max() for name in sites]
    assert np.mean(best) > 0.57

    alone = run(settings | {"split": {"test_fraction": 0}}, sites["0"], tmp_path / "alone", report=True)
    assert set(alone.metrics.split) == {"cv"}
    assert alone.metrics.query("metric == 'auroc'").note.item().endswith("optimistic")
    assert "The study kept no test rows" in (alone.folder / "report.html").read_text(encoding="utf-8")


def test_a_split_by_time_drops_what_reaches_the_test_period(tmp_path):
    table = mixed_table(0, 1000).assign(day=lambda rows: pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.id, "D"))
    table.loc[[5, 6], "id"] = 900
    study = plp.load_study(DATED | {"split": {"by": "time"}})
    population = plp.extract(study, table).select("y")
    side = pd.Series(Split(population, study).fold, population.rows).sort_index()
    assert side.index[side == TEST].tolist() == list(range(750, 1000))
    assert side.index[side == UNUSED].tolist() == [5, 6, *range(720, 750)]
    assert run(study.resolved(), table, tmp_path).table("attrition").entries.tolist() == [1000, 1000, 968]
    with pytest.raises(plp.InputError, match="risk_days"):
        plp.load_study({"table": {"outcome": "y", "date": "day"}, "split": {"by": "time"}})


def test_the_automatic_search_stacks_replays_and_travels(tmp_path):
    table = mixed_table(0, 2000)
    table["y"] |= (table.x3 > 55) & (table.x4 > 55)
    rules = {"training": {"min_leaf_persons": 10}}
    timed = run(rules | {"learners": {"automl": {"seconds": 3}}}, table, tmp_path / "timed")
    count = json.loads(timed.table("models").settings.item())["trials"]
    replayed = run(rules | {"learners": {"automl": {"trials": count}}}, table, tmp_path / "replayed", jobs=1)
    pd.testing.assert_frame_equal(timed.metrics, replayed.metrics)

    results = run(rules | {"learners": {"automl": {"trials": 6}}}, table, tmp_path / "whole", report=True)
    board = [json.loads(one) for one in results.table("tuning").settings]
    assert (len(board), len({one["family"] for one in board})) == (8, 6)
    assert metric(results, "auroc") > metric(run({}, table, tmp_path / "lasso"), "auroc") + 0.03
    assert set(results.table("permutation").name[:4]) == {"x0", "x1", "x3", "x4"}
    assert results.table("overlap").query("family == against").eval("shared == listed").all()
    assert len(plp.package(results, tmp_path / "p.zip").models) == 1
    elsewhere = plp.validate(
        tmp_path / "p.zip", {"b": (table := mixed_table(1, 2000))}, tmp_path / "v", report=False, quiet=True
    )
    risks = plp.predict(results.folder, table, quiet=True).risk
    assert metric(elsewhere, "auroc", "external") == pytest.approx(roc_auc_score(table.y, risks))


def test_ranks_by_hand():
    """Rank sums of 7, 12 and 17 over six data sets give Friedman's statistic 25/3, on two degrees of freedom."""
    found = comparisons.rank_methods(np.array([[3, 2, 1]] * 4 + [[2, 3, 1], [3, 1, 2]]))
    np.testing.assert_allclose(found.of_each.sum(axis=0), [7, 12, 17])
    assert found.wins.tolist() == [[3, 5, 6], [1, 3, 5], [0, 1, 3]]
    assert found.friedman_p == pytest.approx(np.exp(-25 / 6))
    # 2.343 is the tabulated critical value for three methods.
    assert found.critical_difference == pytest.approx(2.343 * np.sqrt(3 * 4 / (6 * 6)), abs=1e-3)
    assert found.nemenyi_p[0, 2] < 0.05 < found.nemenyi_p[0, 1]


def test_benjamini_hochberg_and_agreement():
    rng = np.random.default_rng(0)
    labels = rng.random(500) < 0.3
    models = {str(noise): Predictions(labels, labels + rng.normal(0, noise, 500)) for noise in (0.8, 1, 1.2, 2)}
    pairs = pd.DataFrame(comparisons.paired_tests(models)).query("metric == 'auroc'")
    np.testing.assert_allclose(pairs.q_value, multipletests(pairs.p_value, method="fdr_bh")[1])
    correlations = np.array([[1, 0.2, 0.8], [0.2, 1, 0.4], [0.8, 0.4, 1]])
    found = comparisons.agreement(np.array([0, 1]), np.array([1, 2]), correlations)
    assert found == pytest.approx({"jaccard": 1 / 3, "ochiai": 0.5, "correlation": 0.9, "zucknick": 1.8 / 3})


def test_a_run_compares_its_samplers(tmp_path):
    table = mixed_table(0, 2000)
    results = run({"samplers": ["none", "near_miss", "smote"], "selectors": {"anova": 5}}, table, tmp_path)
    models = [tmp_path / f"models/a.y.lasso.{name}.anova-5.zip" for name in ("near_miss", "none")]
    paired = plp.compare(*models, plp.extract(TABLE, table), "y").set_index("metric").loc["auroc"]
    pair = results.table("pairs").query("sampler == 'near_miss' and metric == 'auroc'").iloc[0]
    assert [pair.value, pair.lower] == pytest.approx([paired.value, paired.lower], abs=1e-5)
    assert pair.p_value == pytest.approx(2 * stats.norm.sf(abs(paired.value) / paired.standard_error), rel=1e-2)
    agreement = results.table("agreement")
    assert len(agreement) == 3
    assert ((agreement.jaccard > 0.2) & (agreement.jaccard <= agreement.ochiai) & (agreement.correlation <= 1)).all()
