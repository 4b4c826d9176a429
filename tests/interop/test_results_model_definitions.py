"""Each figure under one of R's names, from exact inputs, equals the one that R computed from the same predictions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from omop_plp.data.follow_up import FollowUp
from omop_plp.evaluation.predictions import Predictions
from omop_plp.evaluation.tables import evaluate
from omop_plp.interop.results_model import performance
from omop_plp.study.settings import Evaluation


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "reference/nsaid_gibleed/models/gbm_default"


@pytest.fixture(scope="module")
def predictions(folder):
    return pd.read_csv(folder / "predictions.csv.gz").query("evaluation_type == 'Test'")


@pytest.mark.parametrize("is_censored", [False, True])
def test_the_statistics_equal_rs(folder, predictions, is_censored):
    labels, scores = predictions.outcome_count.to_numpy(bool), logit(predictions.value.to_numpy())
    is_lost = ~labels & (np.arange(len(labels)) % 3 == 0)
    times = np.where(is_lost, 10.0, np.where(labels, 100.0, 365.0))
    follow_up = FollowUp(times, labels.astype(int), 365, is_survival=False)
    given = Predictions(labels, scores, None, follow_up if is_censored else None)
    metrics = pd.DataFrame(evaluate(given, scores, Evaluation())["metrics"]).assign(performance_id=1, split="test")
    assert (metrics.set_index("metric").value["event_rate"] > 1.2 * labels.mean()) == is_censored
    ours = performance.evaluation_statistics(metrics).set_index("metric").value
    theirs = pd.read_csv(folder / "evaluation_statistics.csv").query("evaluation == 'Test'").set_index("metric").value
    left_out = {"Average Precision", "Hosmer-Lemeshow calibration intercept", "Hosmer-Lemeshow calibration gradient"}
    assert set(ours.index) == set(theirs.index) - left_out
    np.testing.assert_allclose(ours, theirs[ours.index], atol=5e-5, rtol=0)


def test_the_threshold_summary_equals_rs(folder, predictions):
    theirs = pd.read_csv(folder / "threshold_summary.csv.gz").query("evaluation == 'Test'")
    cuts = np.sort(theirs.prediction_threshold.to_numpy())
    groups = predictions.outcome_count.groupby(cuts[np.searchsorted(cuts, predictions.value + 1e-12) - 1])
    curves = groups.agg(rows="size", events="sum").rename_axis("risk_from").reset_index()
    ours = performance.threshold_summary(curves.assign(performance_id=1, split="test")).iloc[:, 2:]
    assert ours.shape[0] > 100 and ours.shape[1] == 23
    expected = theirs[list(ours)].replace(np.inf, np.nan)
    np.testing.assert_allclose(ours.astype(float), expected.astype(float), rtol=6e-4, atol=1e-12)


def test_the_covariate_summary_equals_rs(shared):
    theirs = pd.read_csv(shared / "reference/results_model/example/covariate_summary.csv")
    theirs = theirs.query("performance_id == 1 and covariate_count > 0 and with_outcome_covariate_count > 0")
    names = {"covariate_name": "name", "covariate_value": "importance"}
    for ours, group in (("with", "with_outcome"), ("without", "with_no_outcome")):
        names |= {f"{group}_covariate_count": f"having_{ours}", f"{group}_covariate_mean": f"mean_{ours}"}
    given = theirs[["performance_id", "covariate_id", *names]].rename(columns=names)
    population = pd.DataFrame({"performance_id": [1], "rows": 2630, "events": 479})
    found = performance.covariate_summary(given.drop(columns="importance").assign(is_share=True), population, given)
    numbers = list(theirs.select_dtypes("number"))
    assert len(found) > 3
    np.testing.assert_allclose(found[numbers], theirs[numbers], rtol=1e-3, atol=1e-4)
