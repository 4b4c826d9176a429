"""Metrics against scikit-learn, statsmodels and cases worked by hand."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn import metrics as sk

from omop_plp.evaluation.calibration import calibration_table
from omop_plp.evaluation.metrics import evaluate


def metrics_of(labels, scores):
    labels, scores = np.array(labels, bool), np.array(scores, float)
    return {row["metric"]: row for row in evaluate(labels, scores, scores + 1, 10)["metrics"]}


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_other_libraries(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(-2, 1, 2000).round(seed)  # few digits make many ties
    labels = rng.random(2000) < expit(0.7 * scores - 1)
    ours = {name: row["value"] for name, row in metrics_of(labels, scores).items()}
    precision, recall, _ = sk.precision_recall_curve(labels, scores)
    binomial = sm.families.Binomial()
    expected = {
        "auroc": sk.roc_auc_score(labels, scores),
        "average_precision": sk.average_precision_score(labels, scores),
        "max_f1": np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12)),
        "brier": sk.brier_score_loss(labels, expit(scores)),
        "brier_uncorrected": sk.brier_score_loss(labels, expit(scores + 1)),
        "observed_expected": labels.mean() / expit(scores).mean(),
        "calibration_intercept": sm.GLM(labels, np.ones(2000), binomial, offset=scores).fit().params[0],
        "calibration_slope": sm.GLM(labels, sm.add_constant(scores), binomial).fit().params[1],
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-7)
    curve = evaluate(labels, scores, scores, 10)["roc"]
    false_positive_rates, sensitivities, _ = sk.roc_curve(labels, scores)
    theirs = np.interp([point["false_positive_rate"] for point in curve], false_positive_rates, sensitivities)
    np.testing.assert_allclose([point["sensitivity"] for point in curve], theirs, atol=1e-6)


def test_risks_that_round_to_one_still_rank():
    assert metrics_of([0, 1], [38, 39])["auroc"]["value"] == 1


@pytest.mark.parametrize(
    ("labels", "scores", "metric", "reason"),
    [
        ([0, 0, 0], [1, 2, 3], "auroc", "no events"),
        ([1, 1], [1, 2], "calibration_intercept", "everyone has the event"),
        ([0, 1, 0], [1, 1, 1], "calibration_slope", "same risk"),
        ([0, 0, 1], [1, 2, 3], "calibration_slope", "separate"),
        ([], [], "brier", "no rows"),
    ],
)
def test_what_cannot_be_estimated_is_missing_with_its_reason(labels, scores, metric, reason):
    row = metrics_of(labels, scores)[metric]
    assert row["value"] is None
    assert reason in row["note"]


def test_calibration_bins_keep_ties_together():
    risks = np.array([0.1, 0.1, 0.1, 0.1, 0.1, 0.2, 0.4, 0.8])
    table = calibration_table(np.array([0, 0, 1, 0, 0, 0, 1, 1], bool), np.log(risks / (1 - risks)), 4)
    assert [(row["rows"], row["events"]) for row in table] == [(5, 1), (1, 0), (2, 2)]
    assert [row["predicted"] for row in table] == pytest.approx([0.1, 0.2, 0.6])
