"""Best subsets and points scores: their search, and what a study makes of them."""

from collections import defaultdict
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import omop_plp as plp
from omop_plp._utils.errors import InputError
from omop_plp.data.sparse import SparseRows
from omop_plp.models.learners.best_subset import candidates_of
from omop_plp.models.preprocess.cut_points import items_of, roundest
from omop_plp.models.rounding.trained import rounded_model
from omop_plp.models.solvers.small_logistic import fit_logistic
from omop_plp.models.solvers.subsets import SubsetSearch
from omop_plp.models.solvers.whole_points import whole_points
from omop_plp.workflows.gathering import gathered
from tests.helpers import SIMULATED, TABLE, metric, mixed_table, train, trainer_for

EXACT = {"training": {"rounding": False}, "split": {"test_fraction": 0}}


def labels_for(log_odds, seed=0):
    return np.random.default_rng(seed).random(len(log_odds)) < 1 / (1 + np.exp(-np.asarray(log_odds)))


def path_of(matrix, labels, most, required=()):
    candidates, *_ = candidates_of(SparseRows.from_dense(matrix.T), np.arange(0))
    search = SubsetSearch(candidates, labels, np.ones(len(labels)), 1e-4, required)
    return [set(subset.chosen.tolist()) for subset in search.path(most)]


def run(table, folder, learner, **settings):
    table.assign(id=table.get("id", np.arange(len(table)))).to_csv(folder / "table.csv", index=False)
    study = TABLE | {"learners": [learner]} | settings
    results = plp.run(study, {"a": folder / "table.csv"}, folder / "out", report=False, quiet=True, jobs=1)
    assert results.table("skipped").empty
    return results


def test_the_fit_is_a_weighted_ridge_regression():
    rng = np.random.default_rng(0)
    matrix, weights = rng.normal(size=(300, 4)) * (rng.random((300, 4)) < 0.6), rng.uniform(0, 3, 300)
    labels = labels_for(matrix @ [1, -2, 0, 0.5] - 1)
    fit = fit_logistic(sm.add_constant(matrix), labels, weights, 0.5, np.full(5, 6.0))
    peer = LogisticRegression(C=2, tol=1e-10).fit(matrix, labels, weights)
    np.testing.assert_allclose(fit.coefficients, np.r_[peer.intercept_, peer.coef_[0]], atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_what_trying_every_subset_does(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(400, 7)) + rng.normal(size=(400, 1))
    matrix[:, 4:] = matrix[:, 4:] > 1
    labels = labels_for(matrix @ rng.normal(0, 0.8, 7) - 1, seed)

    def loss(columns):
        return -sm.Logit(labels, sm.add_constant(matrix[:, list(columns)])).fit(disp=0).llf

    assert path_of(matrix, labels, 3)[1:] == [set(min(combinations(range(7), size), key=loss)) for size in (1, 2, 3)]


def test_a_code_is_dropped_when_others_make_it_redundant_and_copies_never_enter():
    rng = np.random.default_rng(1)
    first, second, other = rng.random((3, 6000)) < 0.2
    parent = first | second
    matrix = np.c_[parent, first, second, other, parent, first, ~first, rng.random((6000, 80)) < 0.1].astype(float)
    labels = labels_for(-2.5 + 1.6 * first + 1.6 * second + 0.6 * other)
    assert path_of(matrix, labels, 3)[1:] == [{0}, {1, 2}, {1, 2, 3}]
    assert path_of(matrix, labels, 4, [np.array([20])])[1::2] == [{20, 0}, {20, 1, 2, 3}]


def test_a_rare_flag_with_a_few_events_does_not_displace_a_better_one():
    labels = np.arange(20_000) < 100
    matrix = np.zeros((20_000, 60))
    for column in range(59):
        matrix[np.r_[column : column + 2, 200 + 10 * column : 210 + 10 * column], column] = 1
    matrix[np.r_[:45, 10_000:14_000], 59] = 1
    assert path_of(matrix, labels, 1)[1] == {59}


@pytest.mark.parametrize("seed", range(3))
def test_whole_points_lose_no_more_than_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    matrix = 1.0 * (rng.random((1500, 3)) < [0.1, 0.3, 0.5])
    labels, signs = labels_for(matrix @ rng.uniform(0.4, 2, 3) * [1, -1, 1][seed] - 1, seed), [1, -1, 1][seed]
    fit = fit_logistic(sm.add_constant(matrix), labels, np.ones(1500), 1e-6, np.zeros(4))

    def loss(points):
        risks = sm.Logit(labels, sm.add_constant(matrix @ points)).fit(disp=0).predict()
        return log_loss(labels, risks, normalize=False)

    found, of_a_point = whole_points(fit.coefficients[1:], fit.information, 1e-6, 3, np.zeros(3, bool))
    assert (found * signs >= 0).all() and np.abs(found).max() <= 3
    assert of_a_point == pytest.approx(
        sm.Logit(labels, sm.add_constant(matrix @ found)).fit(disp=0).params[1], rel=0.02
    )
    assert loss(found) < min(map(loss, product((1, 2, 3), repeat=3))) + 0.1


def test_the_roundest_numbers():
    lows, highs = np.transpose([(0, 1), (61.3, 67.9), (0.0123, 0.0171), (-3.2, 4), (10, 11), (2, 2), (-140, -95)])
    np.testing.assert_array_equal(roundest(lows, highs), [1, 65, 0.015, 0, 11, np.nan, -100])


@pytest.mark.parametrize("seed", range(5))
def test_cut_points_are_round_have_people_between_them_and_hold_the_right_rows(seed):
    rng = np.random.default_rng(seed)
    height = int(rng.integers(60, 400))
    values = np.c_[rng.lognormal(0, 2, height), rng.normal(-5, 0.1, height), rng.poisson(1, height)]
    values[rng.random(height) < 0.3, :2] = np.nan
    medians = np.r_[np.nanmedian(values[:, :2], axis=0), 0]
    cells = np.nan_to_num(values - medians)
    candidates, column, cuts = items_of(SparseRows.from_dense(cells.T), medians, 10)
    assert set(column) == {0, 1, 2} and cuts[column == 2][0] == 1
    assert not np.isin(cuts, values[:, :2]).any() and all(len(f"{abs(cut):g}".strip("0.")) <= 5 for cut in cuts)
    expected = np.where(cuts <= medians[column], values[:, column] < cuts, values[:, column] >= cuts)
    np.testing.assert_array_equal(candidates.design(np.arange(len(cuts)))[:, 1:], expected)
    for one in range(3):
        bands = np.searchsorted(cuts[column == one] - medians[one], cells[:, one], "right")
        assert np.bincount(bands, minlength=(column == one).sum() + 1).min() >= 10


@pytest.mark.parametrize("repeats", [1, 3])
def test_odds_ratios_are_the_models_with_the_regressions_errors(tmp_path, repeats):
    table = mixed_table(2, 1500).drop(columns="x2")
    table = pd.concat([table.assign(x4=table.x4 + copy) for copy in range(repeats)])
    results = run(table, tmp_path, {"best_subset": {"max_predictors": 3, "always": "FLAG"}}, **EXACT)
    found = results.table("odds_ratios").set_index("name")
    assert set(found.index) == {"flag", "x0", "x1"} and found.note.str.contains("ignores").all()
    assert list(found.comparison[["flag", "x0"]]) == ["yes against no", "for each 1 more"]
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": table.id}} if repeats > 1 else {}
    peer = sm.Logit(table.y, sm.add_constant(table[found.index])).fit(disp=0, **clusters)
    slope, shown = results.table("models").correction_slope.item(), results.table("importance").set_index("name")
    np.testing.assert_allclose(np.log(found.odds_ratio), slope * peer.params[1:], rtol=0.02, atol=0.002)
    np.testing.assert_allclose(np.log(found.odds_ratio), shown.importance[found.index])
    np.testing.assert_allclose(np.log(found.upper / found.lower) / 2 / 1.96, peer.bse[1:], rtol=0.02)


@pytest.mark.parametrize("learner", ["best_subset", "points"])
def test_sampling_and_a_selector_keep_the_forced_predictors_and_the_event_rate(tmp_path, learner):
    table = mixed_table(3, 5000, intercept=-3).assign(constant=1)
    settings = {"samplers": [{"oversample": 1}], "selectors": [{"t_test": 3}]}
    results = run(table, tmp_path, {learner: {"max_predictors": 6, "always": ["x3", "flag", "constant"]}}, **settings)
    assert {"x0", "x1", "x3", "flag"} <= set(results.table("importance").name)
    assert "does not have 'constant'" in results.table("models").note.item()
    assert metric(results, "auroc") > 0.72 and 0.8 < metric(results, "observed_expected") < 1.25


def test_a_forced_category_is_one_predictor_with_its_most_common_level_as_the_reference(tmp_path):
    table = mixed_table(9, 2000)
    table.loc[:400, "kind"] = "c"
    results = run(table, tmp_path, {"best_subset": {"max_predictors": 2, "always": "kind"}}, **EXACT)
    ratios = results.table("odds_ratios")
    assert list(ratios.name[:2]) == ["kind = a", "kind = b"] and len(ratios) == 3
    assert ratios.standard_error.max() < 0.2


def test_a_forced_predictor_outlasts_rounding(tmp_path):
    half = mixed_table(4, 500)
    # Each person comes once with each value, so it has no effect at all.
    table = pd.concat([half.assign(idle=value) for value in (0, 1, 2)])
    results = run(table, tmp_path, {"best_subset": {"always": "idle"}}, split={"test_fraction": 0})
    assert results.table("odds_ratios").set_index("name").odds_ratio["idle"] == 1


@pytest.mark.parametrize("learner", ["best_subset", "points"])
def test_separation_gives_a_finite_model_whose_small_cells_stay(tmp_path, learner):
    table = mixed_table(5, 1500, intercept=-2.5)
    table["marker"] = table.y * (table.id % 3 == 0)
    table["rare"] = 1 * ((table.y == 0) & (table.id % 60 == 0))
    table.loc[table.index[table.y == 1][:3], "rare"] = 1
    results = run(table, tmp_path, {learner: {"always": "rare"}}, split={"test_fraction": 0})
    assert 2 < results.table("importance").set_index("name").importance["marker"] < 9
    if learner == "best_subset":
        exact, shared = results.table("odds_ratios"), gathered(results, None).tables["odds_ratios"]
        assert exact.lower.notna().all() and set(shared.name[shared.lower.isna()]) >= {"marker", "rare"}
        np.testing.assert_allclose(shared.odds_ratio, exact.odds_ratio)
        errors = np.log(shared.upper / shared.lower) / np.log(exact.upper / exact.lower)
        assert errors.dropna().between(0.8, 1.2).all() and errors.notna().sum() >= 2
        assert (np.abs(errors.dropna() - 1) > 1e-6).all()


def test_a_spline_finds_a_u_shape(tmp_path):
    table = mixed_table(6, 3000)
    table["y"] = 1 * labels_for(((table.x4 - 50) / 10) ** 2 * 0.7 - 2)
    results = run(table, tmp_path, {"best_subset": {"max_predictors": 1, "splines": 3}})
    ratios = results.table("odds_ratios")
    assert metric(results, "auroc") > 0.66 and set(ratios.name) == {"x4"}
    assert (ratios.lower.iloc[[0, -1]] > 1).all() and " against " in ratios.comparison[0]


def test_a_score_recovers_its_truth_and_its_tables_give_its_risks(tmp_path):
    table = mixed_table(7, 12_000)
    table["y"] = 1 * labels_for(-2.5 + 0.9 * (2 * (table.x0 >= 60) + (table.x2 < 45) - table.flag))
    results = run(table, tmp_path, {"points": {"max_predictors": 3}})
    items, risks = results.table("points"), results.table("point_risks").set_index("total").risk
    assert items[["name", "condition", "cut_point"]].values.tolist() == [
        ["flag", "at least", 1],
        ["x0", "at least", 60],
        ["x2", "below", 45],
    ]
    np.testing.assert_allclose(items.points / items.points[1], [-0.5, 1, 0.5], atol=0.11)
    totals = np.c_[table.flag == 1, table.x0 >= 60, table.x2 < 45] @ items.points
    predicted = plp.predict(tmp_path / "out", tmp_path / "table.csv", quiet=True).risk
    np.testing.assert_allclose(predicted, risks[totals])
    sizes, shared = results.table("model_sizes"), gathered(results, None).tables
    assert list(sizes.predictors) == [1, 2, 3] and sizes.cv_auroc.is_monotonic_increasing and sizes.chosen.iloc[-1]
    np.testing.assert_allclose(shared["model_sizes"].cv_auroc, sizes.cv_auroc, atol=0.003)
    # With about 1,100 events, four of them can move the AUROC of one predictor by 0.002.
    assert round(shared["model_sizes"].cv_auroc[0] / 0.002, 6) % 1 == 0
    assert list(shared["tuning"].settings) == ['{"predictors": 3}']
    pd.testing.assert_series_equal(shared["point_risks"].risk, risks.reset_index(drop=True))
    assert gathered(results, 5000).tables["points"].empty


def test_a_score_does_not_tell_the_few_events_of_a_rare_item():
    """A recipient knows the sizes, but neither item's events. Without a calibration, only they are behind the score."""
    rows, counts_behind = np.arange(1500), defaultdict(set)
    settings = {"split": {"test_fraction": 0}, "training": {"correction": "formula", "calibrate": False}}
    for common, rare in product(range(72, 80), range(13)):
        holders = np.r_[:common, 500 : 900 - common], np.r_[150 - rare : 150, 1000 : 1020 - rare]
        items = np.column_stack([np.isin(rows, own) for own in holders])
        trainer = trainer_for(items, rows < 150, learners=[{"points": {"min_predictors": 2}}], **settings)
        rounded = rounded_model(train(trainer), 0)
        risks = rounded.predictor.risk_by_total(rounded.correction)
        counts_behind[tuple(np.round(list(risks.values()), 9))].add(rare)
    assert len(counts_behind) > 3
    assert [counts for counts in counts_behind.values() if len(counts) == 1 and 0 < min(counts) < 10] == []


def test_noise_gives_no_more_than_chance(tmp_path):
    rng = np.random.default_rng(8)
    table = pd.DataFrame(rng.normal(size=(300, 100)).round(3)).add_prefix("x").assign(y=1 * (rng.random(300) < 0.4))
    results = run(table, tmp_path, {"points": {"min_predictors": 5}})
    assert results.table("model_sizes").cv_auroc.max() < 0.6
    assert np.ptp(results.table("point_risks").risk.tolist() or [0]) < 0.25


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"always": "gendre"}, "Database 'a': points is always to have 'gendre'.*Did you mean 'gender'"),
        ({"always": "condition_occurrence"}, "more than 100 covariates"),
        ({"always": ["age", "gender"], "max_predictors": 1}, "Raise max_predictors"),
    ],
)
def test_faults_are_named_before_anything_is_written(sites, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        plp.run(SIMULATED | {"learners": [{"points": settings}]}, {"a": sites["site1"]}, tmp_path / "out", quiet=True)
    assert not (tmp_path / "out").exists()


def test_covariates_are_found_by_family_name_or_id(sites):
    simulated = plp.extract(SIMULATED, sites["site1"])

    def ids(name):
        return set(simulated.covariate_ids[simulated.covariates_called(name)].tolist())

    assert ids("gender") == {8507001, 8532001} and ids("Gender = Female") == ids("8532001") == {8532001}
    assert {one % 1000 for one in ids("age")} == {3} and not ids("race")
