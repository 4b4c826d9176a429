"""Metrics against scikit-learn, statsmodels and cases worked by hand."""

import numpy as np
import pytest
import statsmodels.api as sm
from imblearn.metrics import geometric_mean_score
from scipy.special import expit
from sklearn import metrics as sk

import omop_plp as plp
from omop_plp.evaluation.discrimination import Ranking
from tests.helpers import SIMULATED, evaluated


def metrics_of(labels, scores):
    return {row["metric"]: row for row in evaluated(labels, scores, np.add(scores, 1))["metrics"]}


@pytest.mark.parametrize("rows", [2, 3, 63, 64, 65, 129, 1000])
def test_the_weighted_auroc_equals_a_count_over_every_pair(rows):
    rng = np.random.default_rng(rows)
    scores = rng.choice([-np.inf, np.inf, *rng.normal(size=rows // 2)], rows)
    labels, weights = np.r_[True, False, rng.random(rows - 2) < 0.3], np.r_[1, 1, rng.choice([0, 0.5, 3], rows - 2)]
    events, others = scores[labels][:, None], scores[~labels]
    won = (events > others) + (events == others) / 2
    expected = np.average(won, weights=np.outer(weights[labels], weights[~labels]))
    assert Ranking(labels, scores, weights).auroc() == pytest.approx(expected, abs=1e-12)
    assert Ranking(labels, scores).auroc() == pytest.approx(won.mean(), abs=1e-12)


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
        "brier_scaled": sk.d2_brier_score(labels, expit(scores)),
        "brier_uncorrected": sk.brier_score_loss(labels, expit(scores + 1)),
        "observed_expected": labels.mean() / expit(scores).mean(),
        "calibration_intercept": sm.GLM(labels, np.ones(2000), binomial, offset=scores).fit().params[0],
        "calibration_slope": sm.GLM(labels, sm.add_constant(scores), binomial).fit().params[1],
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-7)
    tables = evaluated(labels, scores, thresholds=0.1)
    flagged, (at_a_tenth,) = expit(scores) >= 0.1, tables["thresholds"]
    (_, false), (_, true) = sk.confusion_matrix(labels, flagged)
    assert at_a_tenth["net_benefit"] == pytest.approx((true - false / 9) / 2000)
    assert at_a_tenth["g_mean"] == pytest.approx(geometric_mean_score(labels, flagged, average="binary"))
    for group in tables["risk_groups"]:
        later = [one for one in tables["risk_groups"] if one["risk_from"] >= group["risk_from"]]
        assert sum(one["events"] for one in later) == labels[expit(scores) >= group["risk_from"]].sum()


def test_a_learning_curve_rises_to_the_model_itself(sites, tmp_path):
    study = SIMULATED | {"evaluation": {"learning_curve": [0.01, 0.25], "bootstrap": 50}}
    results = plp.run(study, {"a": sites["site1"]}, tmp_path, report=False)
    small, whole = results.table("learning").itertuples()
    assert small.training_rows == pytest.approx(whole.training_rows / 4, rel=0.1)
    assert small.auroc < whole.auroc == results.metrics.query("split == 'test' and metric == 'auroc'").value.item()


def test_two_models_are_compared_on_the_rows_that_neither_saw(sites, tmp_path):
    results = plp.run(
        SIMULATED | {"samplers": ["none", {"undersample": 1}]}, {"a": sites["site1"]}, tmp_path, report=False
    )
    one, other = results.metrics.query("split == 'test' and metric == 'auroc'").itertuples()
    paths = [results.folder / file for file in results.table("models").file]
    paired = plp.compare(*paths, plp.extract(SIMULATED, sites["site1"]), "nausea").set_index("metric").loc["auroc"]
    assert paired.value == pytest.approx(one.value - other.value)
    assert 0 < paired.standard_error < one.standard_error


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
    table = evaluated([0, 0, 1, 0, 0, 0, 1, 1], np.log(risks / (1 - risks)), calibration_bins=4)["calibration"][:3]
    assert [(row["rows"], row["events"]) for row in table] == [(5, 1), (1, 0), (2, 2)]
    assert [row["predicted"] for row in table] == pytest.approx([0.1, 0.2, 0.6])
