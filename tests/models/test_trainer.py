"""Splits, samplers and corrections, and the tests that would catch a leak."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import omop_plp as plp
from omop_plp._utils.cores import Cores
from omop_plp.models.training.recipe import recipes_of
from omop_plp.models.training.split import TEST, Split, assign_folds
from omop_plp.models.training.trainer import Trainer
from tests.helpers import SIMULATED, SMALL_TREES, risky_matrix, train, trainer_for

each_learner = pytest.mark.parametrize("learner", ["lasso", *SMALL_TREES], ids=["lasso", "forest", "xgboost"])


def held_back_scores(trainer, trained):
    cells = trained.inputs.read(trainer.design.cells, trainer.split.population.rows[trainer.split.is_test])
    return trained.predictor.log_odds(cells)


def assert_same_model(one, other):
    assert (one.tuned.best, one.correction) == (other.tuned.best, other.correction)
    np.testing.assert_array_equal(one.inputs, other.inputs)
    np.testing.assert_equal(vars(one.predictor), vars(other.predictor))


@pytest.mark.parametrize("seed", range(10))
def test_a_person_is_on_one_side_whatever_the_row_order(seed):
    rng = np.random.default_rng(seed)
    persons, labels = rng.integers(-200, 200, 2000) * 2**50, rng.random(2000) < 0.05
    folds = assign_folds(persons, labels, 0.25, 3, seed)
    assert len(set(zip(persons, folds, strict=True))) == len(set(persons))
    assert len(set(persons[labels & (folds == TEST)])) == len(set(persons[labels])) // 4
    order = rng.permutation(2000)
    assert np.array_equal(assign_folds(persons[order], labels[order], 0.25, 3, seed), folds[order])


def test_a_covariate_that_names_the_person_gives_nothing_away():
    persons = np.arange(400).repeat(5)
    labels = (np.random.default_rng(0).random(400) < 0.4)[persons]
    trainer = trainer_for(
        np.eye(400)[persons], labels, persons, preprocessing={"min_persons": 1}, learners=SMALL_TREES[0]
    )
    trained = train(trainer)
    assert roc_auc_score(labels[trainer.split.is_test], held_back_scores(trainer, trained)) == 0.5
    assert roc_auc_score(trained.tuned.task.scorer.labels, trained.tuned.held_out_scores) == pytest.approx(
        0.5, abs=0.06
    )


@each_learner
def test_shuffled_labels_under_oversampling_score_at_chance(learner):
    matrix, labels = risky_matrix(1, rows=6000)
    aurocs = []
    for shuffled in (labels, np.random.default_rng(0).permutation(labels)):
        trained = train(trainer_for(matrix, shuffled, learners=[learner], samplers=[{"oversample": 1}]))
        aurocs.append(roc_auc_score(trained.tuned.task.scorer.labels, trained.tuned.held_out_scores))
    assert aurocs[0] > 0.6
    assert aurocs[1] == pytest.approx(0.5, abs=0.04)


@each_learner
def test_changing_test_rows_changes_no_model(learner):
    matrix, labels = risky_matrix(2)
    settings = {"learners": [learner], "samplers": [{"undersample": 2}]}
    trainer = trainer_for(matrix := np.c_[matrix, np.zeros(len(labels))], labels, **settings)
    matrix[trainer.split.is_test] = labels[trainer.split.is_test, None]
    changed = trainer_for(matrix, labels, **settings)
    changed.split.labels[changed.split.is_test] = True
    assert_same_model(train(trainer), train(changed))


@each_learner
def test_the_number_of_cores_changes_nothing(learner):
    trainer = trainer_for(*risky_matrix(3), learners=[learner], samplers=[{"oversample": 2}])
    assert_same_model(train(trainer, cores=1), train(trainer, cores=8))


@pytest.mark.parametrize("minority", [True, False])
@pytest.mark.parametrize(
    ("sampler", "few", "many"),
    [({"undersample": 4}, 90, 360), ({"oversample": 4}, 2250, 9000), ({"undersample": 500}, 90, 9000)],
)
def test_ratios_and_corrections_go_by_the_minority_class(minority, sampler, few, many):
    labels = (np.arange(12_120) < 120) == minority
    trainer = trainer_for(np.zeros((len(labels), 1)), labels, samplers=[sampler])
    task = trainer.task(recipes_of(trainer.method)[0], Cores())
    is_minority = task.whole.labels == minority
    assert (task.whole.weights[is_minority].sum(), task.whole.weights[~is_minority].sum()) == (few, many)
    assert task.shift == pytest.approx(np.log(0.01 / (few / many)) * (1 if minority else -1))
    for training, held_out in task.folds:
        assert held_out.weights.tolist() == [1] * 3030
        assert not set(training.rows) & set(held_out.rows)
    trained = train(trainer)
    assert expit(trained.correction.apply(held_back_scores(trainer, trained))) == pytest.approx(labels.mean())


def test_rare_covariates_are_judged_by_persons_within_each_fold():
    persons, labels = np.arange(400).repeat(2), np.arange(800) % 10 < 2
    fold = trainer_for(np.zeros((800, 1)), labels, persons).split.fold
    matrix = np.zeros((800, 4))
    matrix[np.flatnonzero(fold == 0)[:20], 0] = 1  # ten persons, all in fold 0
    matrix[np.flatnonzero(fold == 1)[:10], 1] = 1  # five persons, and a fold needs two thirds of ten
    matrix[fold == TEST, 2] = matrix[:, 3] = 1
    trainer = trainer_for(matrix, labels, persons)
    task = trainer.task(recipes_of(trainer.method)[0], Cores())
    assert [each.training.inputs.columns.tolist() for each in task.folds] == [[], [0], [0]]
    assert task.whole.inputs.columns.tolist() == [0]
    matrix[np.flatnonzero(fold == 1)[:18], 1] = 1  # nine persons
    for floor, expected in ((None, [[1], [0], [0, 1]]), (10, [[], [0], [0]])):
        trainer = trainer_for(matrix, labels, persons, preprocessing={"min_persons_in_folds": floor})
        task = trainer.task(recipes_of(trainer.method)[0], Cores())
        assert [each.training.inputs.columns.tolist() for each in task.folds] == expected
        assert task.whole.inputs.columns.tolist() == [0]


@pytest.mark.parametrize("sampler", ["undersample", "oversample"])
@each_learner
def test_a_balanced_model_is_far_from_calibrated_until_corrected(simulated, learner, sampler):
    study = plp.load_study(SIMULATED | {"learners": [learner], "samplers": [{sampler: 1}]})
    trainer = Trainer(Split(simulated.select("nausea"), study), simulated.design)
    trained = train(trainer)
    scores, observed = (
        held_back_scores(trainer, trained),
        np.mean(
            trainer.split.population.follow_up[trainer.split.is_test].weights
            * trainer.split.labels[trainer.split.is_test]
        ),
    )
    assert observed / expit(scores).mean() < 0.4
    assert observed / expit(trained.correction.apply(scores)).mean() == pytest.approx(1, abs=0.12)
