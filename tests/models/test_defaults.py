"""A default model claims no more than its held-out predictions bear out."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import omop_plp as plp
from omop_plp.cli.summaries import print_models
from omop_plp.data.sparse import SparseRows
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.losses import LogisticLoss
from omop_plp.models.solvers.path import PathSolver
from tests.helpers import SMALL_TREES, TABLE, risky_matrix, train, trainer_for


@pytest.mark.parametrize("learner", ["lasso", *SMALL_TREES, "naive_bayes"], ids=["lasso", "forest", "xgboost", "bayes"])
def test_on_noise_the_risks_stay_near_the_event_rate(learner):
    """The truth is 0.2 for everyone, so the scaled Brier score on new people follows from the risks alone."""
    scores = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        matrix = np.c_[rng.normal(size=(1200, 15)), rng.random((1200, 45)) < 0.2]
        trainer = trainer_for(matrix, rng.random(1200) < 0.2, learners=[learner], split={"test_fraction": 0.75})
        trained = train(trainer)
        cells = trained.inputs.read(trainer.design.cells, trainer.split.population.rows[trainer.split.is_test])
        risks = 1 / (1 + np.exp(-trained.correction.apply(trained.predictor.log_odds(cells))))
        scores.append(-np.mean((risks - 0.2) ** 2) / 0.16)
    assert np.mean(scores) > -0.02


def test_a_flags_penalty_goes_by_the_root_of_its_standard_deviation():
    matrix, labels = risky_matrix(0, rows=1500, columns=12)
    matrix[:, 1] -= 1  # as a common flag is after imputation
    matrix[:, 2] += np.random.default_rng(0).normal(size=1500)
    scales = np.where(np.arange(12) == 2, matrix.std(axis=0), np.sqrt(matrix.std(axis=0)))
    solver = PathSolver(
        ColumnMatrix.of_columns(SparseRows.from_dense(matrix.T)),
        LogisticLoss(labels, np.ones(1500)),
        root_flags=True,
        tolerance=1e-13,
    )
    theirs = LogisticRegression(l1_ratio=1, C=1 / (1500 * 0.005), solver="saga", tol=1e-9, max_iter=5000)
    expected = theirs.fit(matrix / scales, labels).coef_[0] / scales
    assert 3 < np.count_nonzero(expected) < 12
    np.testing.assert_allclose(solver.solve(0.005).all_coefficients(12), expected, atol=1e-4)


@pytest.mark.parametrize(("flagged", "note"), [(20, ""), (8, "no covariate is common enough")])
def test_a_rare_strong_flag_is_used_or_the_run_says_why_not(tmp_path, capsys, flagged, note):
    rows = np.arange(2000)
    table = pd.DataFrame(
        {"id": rows, "flag": 1 * (rows < flagged), "y": 1 * np.where(rows < flagged, rows % 2, rows % 25 == 0)}
    )
    results = plp.run(TABLE, {"a": table}, tmp_path, report=False, quiet=True)
    (model,) = results.table("models").itertuples()
    assert (model.covariates, bool(model.note)) == (0 if note else 1, bool(note))
    print_models(results)
    assert note in capsys.readouterr().out
    risks = plp.load_model(tmp_path).predict(plp.extract(TABLE, table))
    assert risks[0] == pytest.approx(table.y.mean(), rel=0.1) if note else risks[0] > 0.2


def test_readmission_on_few_real_patients(shared, tmp_path):
    study, site = shared / "faults/studies/readmission.yaml", shared / "data/mimic_demo"
    results = plp.run(study, {"a": site}, tmp_path, report=False, quiet=True)
    assert results.table("populations").leaving.item() == "no_event"
    assert results.metrics.query("metric == 'brier_scaled' and split == 'test'").value.item() > -0.05
    risks = plp.load_model(tmp_path).predict(plp.extract(study, site))
    assert 0.05 < risks.min() <= risks.max() < 0.7


def test_with_weak_evidence_the_final_model_varies_no_more_than_the_held_out_ones():
    """On a wide table of noise, a network's refit on all rows is more extreme than its fits in the folds."""
    for seed in range(4):
        rng = np.random.default_rng(seed)
        trainer = trainer_for(rng.random((200, 400)) < 0.1, rng.random(200) < 0.25, learners=["neural_network"])
        trained = train(trainer)
        cells = trained.inputs.read(trainer.design.cells, trainer.split.held_out_order[0])
        assert trained.predictor.log_odds(cells).std() > 1.1 * trained.held_out_scores.std()
        assert trained.correction.apply(trained.predictor.log_odds(cells)).std() < 0.4
        assert expit(trained.correction.apply(trained.predictor.log_odds(cells))).mean() == pytest.approx(
            trainer.split.training_labels.mean()
        )


@pytest.mark.parametrize("columns", [12, 80])
def test_a_large_lasso_is_the_optimum_at_its_penalty(columns):
    """From 20,000 rows the search is rough, and equal rows of a few flags are merged. The final fit is still exact."""
    matrix, labels = risky_matrix(4, 30_000, columns)
    trainer = trainer_for(matrix, labels, training={"flag_penalty": "sd"})
    trained, rows = train(trainer), trainer.split.is_training
    spreads, penalty = matrix[rows].std(axis=0), trained.tuned.best.settings["lambda"]
    theirs = LogisticRegression(C=1 / (penalty * rows.sum()), l1_ratio=1, solver="saga", tol=1e-7, max_iter=500)
    theirs.fit((matrix[rows] - matrix[rows].mean(axis=0)) / spreads, labels[rows])
    assert trained.tuned.refit().predictor.coefficients == pytest.approx(theirs.coef_[0] / spreads, abs=2e-3)


@pytest.mark.parametrize(("n_lambdas", "skips"), [(100, True), (30, False)])
def test_a_large_lasso_skips_only_close_penalties_and_tunes_as_well_as_the_exhaustive_search(n_lambdas, skips):
    matrix, labels = risky_matrix(5, 30_000, 80)
    fast, whole = (
        train(
            trainer_for(matrix, labels, training={"search": search}, learners={"lasso": {"n_lambdas": n_lambdas}})
        ).tuned
        for search in ("fast", "exhaustive")
    )
    path = [trial.settings["lambda"] for trial in whole.trials]
    places = [path.index(trial.settings["lambda"]) for trial in fast.trials]
    assert set(np.diff(places)) == ({1, 2} if skips else {1})
    assert fast.best.tuning_score == pytest.approx(whole.best.tuning_score, rel=1e-4)
