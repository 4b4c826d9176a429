"""What each metric declares of itself holds."""

import numpy as np
import pytest

from omop_plp.evaluation.metrics import METRICS, estimate, metrics_where
from omop_plp.evaluation.predictions import Predictions
from tests.models.test_survival import cohort, predictions


@pytest.mark.parametrize("name", metrics_where(lambda metric: metric.best is not None))
def test_the_true_risks_are_nearer_the_best_value_than_spoilt_ones(name):
    true = predictions(cohort(0, 3000))
    noise = np.random.default_rng(1).normal(1, 1.5, len(true))
    spoilt = Predictions(true.labels, true.scores + noise, None, true.follow_up)
    best = np.clip(METRICS[name].best, -1e3, 1e3)
    assert abs(estimate(name, true).value - best) < abs(estimate(name, spoilt).value - best)


@pytest.mark.parametrize("name", metrics_where(lambda metric: metric.interval))
def test_an_interval_gives_back_its_standard_error(name):
    value, lower, upper, error, _ = estimate(name, predictions(cohort(0, 3000)))
    assert METRICS[name].interval.error(value, lower, upper) == pytest.approx(error)
