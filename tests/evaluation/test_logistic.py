"""The log-loss and its derivatives, against SciPy's functions."""

import numpy as np
import pytest
from scipy.special import expit, log_expit

from omop_plp.evaluation.calibration import log_loss
from omop_plp.evaluation.logistic import summed_log_loss


@pytest.mark.parametrize("label", [False, True])
def test_each_rows_loss_and_derivatives_are_right_to_13_digits_however_small(label):
    sizes = np.r_[0, np.geomspace(1e-12, 299, 1000), np.log(2) * np.arange(0.5, 20, 0.5)]
    log_odds, sign = np.r_[sizes, -sizes], -1 if label else 1
    labels, weights = np.full(len(log_odds), label), np.linspace(0.5, 3, len(log_odds))
    found = summed_log_loss(labels, log_odds, weights)
    np.testing.assert_allclose(found.gradient, sign * weights * expit(sign * log_odds), rtol=1e-13)
    np.testing.assert_allclose(found.curvature, weights * expit(log_odds) * expit(-log_odds), rtol=1e-13)
    losses = [log_loss(labels[:9], np.full(9, one)) for one in log_odds]
    np.testing.assert_allclose(losses, -log_expit(-sign * log_odds), rtol=1e-13)
    assert found.value == pytest.approx(weights @ -log_expit(-sign * log_odds), rel=1e-13)


@pytest.mark.parametrize(("score", "loss"), [(np.inf, 0), (1e6, 0), (-1e6, 1e6), (-np.inf, np.inf), (np.nan, np.nan)])
def test_an_events_loss_at_extreme_log_odds(score, loss):
    np.testing.assert_allclose(log_loss(np.ones(21, bool), np.full(21, score)), loss, atol=1e-100)


def test_arrays_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="Each row"):
        summed_log_loss(np.ones(3, bool), np.ones(2), np.ones(3))
