"""The tree builder and the scoring of trees, against scikit-learn and against searches by hand."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from omop_plp._utils.cores import Cores
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import expit
from omop_plp.models.learners.boosting import XGBoost
from omop_plp.models.learners.forest import RandomForest
from omop_plp.models.learners.trees import GradientBoosting
from omop_plp.models.predictors import Forest
from omop_plp.models.preprocess.selectors import ExtraTrees
from omop_plp.models.trees.bins import MOST_BINS
from omop_plp.models.trees.growing import TreeBuilder, bootstrap
from tests.helpers import everyone


def drawn(kind, rows=900, seed=0):
    """Return a matrix, labels and weights.

    The weights differ, so no two splits are equally good. Their sums are exact, or scikit-learn would split pure nodes.
    """
    rng = np.random.default_rng(seed)
    flags = 1.0 * (rng.random((rows, 150)) < np.geomspace(0.6, 0.004, 150))
    values = rng.normal(size=(rows, 12)).astype(np.float32)
    values[:, :3], values[:, 3], values[:, 4] = values[:, :3].round(), np.abs(values[:, 3]), -np.abs(values[:, 4])
    seldom = values * (rng.random(values.shape) < 0.07)
    matrix = {"flags": flags, "dense": values, "seldom": seldom, "mixed": np.c_[seldom, flags, values]}[kind]
    labels = rng.random(rows) < expit(matrix[:, ::3] @ rng.normal(size=matrix[:, ::3].shape[1]) - 0.5)
    return matrix.astype(float), labels, rng.integers(2**13, 2**18, rows) / 2**16


def sample_of(matrix, labels, **changed):
    return replace(everyone(SparseRows.from_scipy(sparse.csr_matrix(matrix)), labels), **changed)


def groups(leaf_of_row):
    return {tuple(np.flatnonzero(leaf_of_row == leaf)) for leaf in np.unique(leaf_of_row)}


def one_tree(tree, width):
    return Forest.joined(0.0, width, [tree.for_joining()])


@pytest.mark.parametrize("kind", ["flags", "dense", "seldom", "mixed"])
@pytest.mark.parametrize(
    "settings", [{}, {"max_depth": 5}, {"min_samples_leaf": 7, "max_depth": 12}, {"min_samples_split": 30}], ids=str
)
def test_with_all_columns_the_splits_are_scikit_learns(kind, settings):
    matrix, labels, weights = drawn(kind)
    weights[::7] = 0
    sample, counted = sample_of(matrix, labels), weights > 0
    ours, leaf_of_row = TreeBuilder(sample).tree(1.0 * labels, weights, 0, **settings)
    theirs = DecisionTreeClassifier(random_state=0, **settings).fit(matrix, labels, weights)
    assert theirs.get_n_leaves() > 5
    assert groups(leaf_of_row[counted]) == groups(theirs.apply(matrix[counted]))
    risks = one_tree(ours, sample.width).leaf_sums(sample.cells())
    np.testing.assert_allclose(risks[counted], theirs.predict_proba(matrix[counted])[:, 1], atol=1e-12)


@pytest.mark.parametrize("kind", ["flags", "dense", "seldom"])
def test_thresholds_gains_and_the_risks_of_new_rows_are_scikit_learns(kind):
    (matrix, labels, weights), (new, *_) = drawn(kind), drawn(kind, 333, seed=1)
    settings = {"max_depth": 5, "min_samples_leaf": 20}
    tree, _ = TreeBuilder(sample_of(matrix, labels)).tree(1.0 * labels, weights, 0, **settings)
    ours, theirs = one_tree(tree, matrix.shape[1]), DecisionTreeClassifier(**settings).fit(matrix, labels, weights)
    with_some_zeros = SparseRows.from_dense(new, np.arange(333)[:, None] % 2 == 0)
    np.testing.assert_allclose(ours.leaf_sums(with_some_zeros), theirs.predict_proba(new)[:, 1], atol=1e-12)
    np.testing.assert_allclose(tree.importance(ours.width), theirs.feature_importances_, atol=1e-6)


def test_a_column_with_too_many_values_is_split_within_a_bin_of_the_best_place():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(30_000, 1))
    labels = rng.random(30_000) < np.where(matrix[:, 0] > 0.7, 0.9, 0.1)
    _, leaf_of_row = TreeBuilder(sample_of(matrix, labels)).tree(1.0 * labels, np.ones(30_000), 0, max_depth=1)
    theirs = DecisionTreeClassifier(max_depth=1).fit(matrix, labels)
    assert (leaf_of_row != theirs.apply(matrix)).sum() <= 30_000 / MOST_BINS


def test_a_tree_cut_back_is_the_tree_with_a_larger_minimum_split():
    matrix, labels, weights = drawn("dense")
    sample = sample_of(matrix, labels, weights=weights)
    learner = RandomForest(
        name="random_forest", n_estimators=1, min_samples_split=[2, 25], max_features="all", bootstrap=False
    )
    candidates = [one for one in learner.candidates() if (one["min_samples_leaf"], one["max_samples"]) == (1, 1)]
    _, cut = learner.fit(learner.prepare(sample), candidates, 0, Cores())
    theirs = DecisionTreeClassifier(min_samples_split=25, max_depth=17).fit(matrix, labels, weights)
    np.testing.assert_allclose(cut.leaf_sums(sample.cells()), theirs.predict_proba(matrix)[:, 1], atol=1e-6)


@pytest.mark.parametrize("kind", ["flags", "mixed"])
def test_our_bagging_converges_on_scikit_learns_forest(kind):
    (matrix, labels, _), settings = drawn(kind), {"n_estimators": 150, "max_depth": 9, "min_samples_leaf": 3}
    learner = RandomForest(name="random_forest", min_samples_split=2, max_samples=1.0, **settings)
    (ours,) = learner.fit(learner.prepare(sample := sample_of(matrix, labels)), learner.candidates(), 0, Cores())
    forests = [RandomForestClassifier(**settings, random_state=seed).fit(matrix, labels) for seed in (0, 1)]
    one, other = (theirs.predict_proba(matrix)[:, 1] for theirs in forests)
    assert np.abs(expit(ours.log_odds(sample.cells())) - one).mean() < 1.2 * np.abs(other - one).mean()
    assert len(ours.column) == pytest.approx(sum(tree.tree_.node_count for tree in forests[0].estimators_), rel=0.08)


@pytest.mark.parametrize(("rows", "shares"), [(20_000, (0.5, 1.0)), (100_000, (0.25, 0.25)), (104_321, (0.25, 0.25))])
def test_a_lighter_forest_draws_a_share_that_does_not_tell_the_number_of_rows(rows, shares):
    assert RandomForest(name="random_forest", max_samples=[0.5, 1.0]).lighter_for(rows).max_samples == shares


@pytest.mark.parametrize("kind", [GradientBoosting, XGBoost])
def test_lighter_boosting_takes_half_as_many_steps_of_twice_the_length(kind):
    learner = kind(name=kind.known_as, n_estimators=[1, 25, 200], learning_rate=[0.08, 0.6])
    assert learner.lighter_for(100_000) == learner
    lighter = learner.lighter_for(100_001)
    assert (lighter.n_estimators, lighter.learning_rate) == ((1, 13, 100), (0.16, 1.0))


def test_a_bootstrap_draws_every_copy_equally_often():
    copies = np.repeat(np.arange(50), np.arange(50) % 3 + 1)
    draws = bootstrap(copies, 50, 100_000, 3)
    assert stats.chisquare(draws, np.bincount(copies) * 100_000 / len(copies)).pvalue > 0.01


@pytest.mark.parametrize("kind", ["flags", "mixed"])
def test_gradient_boosting_with_weights_is_scikit_learns(kind):
    (matrix, labels, weights), settings = drawn(kind), {"n_estimators": 15, "learning_rate": 0.2, "max_features": 1.0}
    learner, sample = GradientBoosting(name="gradient_boosting", **settings), sample_of(matrix, labels, weights=weights)
    (ours,) = learner.fit(learner.prepare(sample), learner.candidates(), 0, Cores())
    theirs = GradientBoostingClassifier(min_samples_leaf=20, **settings).fit(matrix, labels, weights)
    np.testing.assert_allclose(ours.log_odds(sample.cells()), theirs.decision_function(matrix), atol=1e-6)


@pytest.mark.parametrize("kind", ["dense", "mixed"])
def test_extra_trees_agree_with_scikit_learns_as_two_of_its_seeds_do(kind):
    matrix, labels, weights = drawn(kind, 400)
    ours = ExtraTrees(name="extra_trees", keep=[3]).scores(sample_of(matrix, labels, weights=weights), 0)
    one, other = (
        ExtraTreesClassifier(random_state=seed).fit(matrix, labels, weights).feature_importances_ for seed in (0, 1)
    )
    assert np.abs(ours - one).mean() < 2 * np.abs(other - one).mean()


@pytest.mark.parametrize("kind", ["flags", "dense", "seldom"])
def test_a_split_is_the_best_that_leaves_enough_people_on_each_side(kind):
    matrix, _, weights = drawn(kind, 300)
    person = np.sort(np.random.default_rng(0).zipf(1.3, 300) % 97)
    # The outcome belongs to a few people with many rows, who are at one end of most columns.
    labels = np.isin(person, [1, 2, 3])
    matrix[labels, 1::2] = matrix[:, 1::2].max(axis=0) * (1 if kind == "flags" else 2)
    sample = sample_of(matrix, labels, subject_ids=person, min_leaf_persons=10)

    def gain(is_left):
        if min(len(set(person[is_left])), len(set(person[~is_left]))) < 10:
            return 0
        theirs = DecisionTreeRegressor().fit(is_left[:, None], labels, weights).tree_
        return theirs.impurity * theirs.weighted_n_node_samples @ [1, -1, -1]

    stump, leaf_of_row = TreeBuilder(sample).tree(1.0 * labels, weights, 0, max_depth=1)
    best = max(gain(column <= value) for column in matrix.T[:40] for value in np.unique(column)[::4])
    assert stump.nodes["gain"][0] == pytest.approx(gain(leaf_of_row == 1), rel=1e-5)
    assert gain(leaf_of_row == 1) >= best > 0
    _, leaf_of_row = TreeBuilder(sample).tree(weights, weights, 0)
    people = [len(set(person[list(rows)])) for rows in groups(leaf_of_row)]
    assert len(people) > 2
    assert min(people) == 10


def test_synthetic_rows_are_not_people():
    (matrix, labels, _), (made, *_) = drawn("dense", 200), drawn("dense", 200, seed=1)
    sample = sample_of(matrix, labels, min_leaf_persons=10)
    sample = sample.with_synthetic(SparseRows.from_dense(made + 3), np.ones(200, bool))
    _, leaf_of_row = TreeBuilder(sample).tree(1.0 * sample.labels, sample.weights, 0)
    assert min(np.count_nonzero(np.array(rows) < 200) for rows in groups(leaf_of_row)) == 10
