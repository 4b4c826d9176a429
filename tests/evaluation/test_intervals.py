"""Intervals against a known truth, and the bootstrap, pooling and sample sizes against independent answers."""

from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from omop_plp.evaluation import sample_size
from omop_plp.evaluation.comparisons import compare
from omop_plp.evaluation.metrics import METRICS, estimate, replicate_metrics
from omop_plp.evaluation.pooling import pool
from omop_plp.evaluation.predictions import Predictions
from omop_plp.evaluation.tables import estimates
from omop_plp.study.settings import Evaluation
from tests.helpers import BCG_TRIALS

HEADLINE = [name for name, metric in METRICS.items() if "error" not in name and not metric.needs_times]


def draw(seed, persons, entries=1):
    """Two imperfect models. A person's entries share most of their risk, and their luck."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(persons), entries)
    true = rng.normal(-2.3, 1, persons)[person] + rng.normal(0, 0.2, len(person))
    labels = rng.random(persons)[person] < expit(true)
    models = (0.9 * true + rng.normal(0, noise, persons)[person] for noise in (0.4, 0.8))
    return [Predictions(labels, scores, person if entries > 1 else None) for scores in models]


@cache
def truth():
    one, other = draw(0, 2_000_000)
    one = one[np.argsort(one.scores)], one, other
    return {name: estimate(name, one[0]).value for name in HEADLINE}, {k: v.value for k, v in compare(*one[1:]).items()}


def coverage(found, true):
    return {name: np.mean([one[name].lower <= true[name] <= one[name].upper for one in found]) for name in true}


@pytest.mark.parametrize(("entries", "replicates", "samples"), [(1, 0, 2000), (3, 0, 2000), (3, 200, 400)])
def test_intervals_cover_the_truth_95_times_in_100(entries, replicates, samples):
    rules = Evaluation(bootstrap=replicates)
    found = [estimates(draw(seed, 2000, entries)[0], rules, seed) for seed in range(1, samples + 1)]
    allowed = 0.04 if replicates else 0.02
    for name, share in coverage(found, truth()[0]).items():
        # The best of many thresholds is biased upwards, and resampling adds to that.
        assert 0.95 - allowed * (2 if replicates and name == "max_f1" else 1) < share < 0.95 + allowed, name


def test_ignoring_persons_would_not_cover_and_paired_intervals_do():
    samples = [draw(seed, 2000, 3) for seed in range(1, 401)]
    naive = [{"auroc": estimate("auroc", Predictions(one.labels, one.scores))} for one, _ in samples]
    assert coverage(naive, {"auroc": truth()[0]["auroc"]})["auroc"] < 0.85
    assert all(0.91 < share < 0.99 for share in coverage([compare(*pair) for pair in samples], truth()[1]).values())


@pytest.mark.parametrize("digits", [1, 9])
def test_a_replicate_equals_evaluating_the_resampled_persons(digits):
    given = draw(1, 1500, 2)[0]
    given = Predictions(given.labels, given.scores.round(digits), given.person)
    replicates = replicate_metrics(given, 3, seed=4)
    # A metric that the bootstrap lacked would quietly keep the interval of its formula.
    assert replicates.keys() == set(HEADLINE)
    for number, persons in enumerate(np.random.default_rng(4).integers(1500, size=(3, 1500), dtype=np.uint32)):
        resampled = given[np.r_[2 * persons, 2 * persons + 1]]
        for name, values in replicates.items():
            tolerance = 0.02 if name.startswith("calibration") else 1e-10
            assert values[number] == pytest.approx(estimate(name, resampled).value, abs=tolerance), name


def test_the_slopes_error_is_statsmodels_clustered_one():
    p = draw(2, 1000, 3)[0]
    model = sm.GLM(p.labels, sm.add_constant(p.scores), sm.families.Binomial())
    theirs = model.fit(cov_type="cluster", cov_kwds={"groups": p.person, "use_correction": False})
    assert estimate("calibration_slope", p).standard_error == pytest.approx(theirs.bse[1], rel=1e-5)
    intercept = estimate("calibration_line_intercept", p)
    assert (intercept.value, intercept.standard_error) == pytest.approx((theirs.params[0], theirs.bse[0]), rel=1e-5)


def test_pooling_gives_the_published_result_for_the_bcg_trials():
    # Colditz et al. 1994, as analysed in Viechtbauer's paper on metafor (2010): cases and others, vaccinated and not.
    a, b, c, d = BCG_TRIALS
    pooled = pool(np.log(a / (a + b) / (c / (c + d))), 1 / a - 1 / (a + b) + 1 / c - 1 / (c + d))
    assert (pooled.value, pooled.tau**2, pooled.i_squared) == pytest.approx((-0.7145, 0.3132, 0.9222), abs=1e-4)
    assert (pooled.lower, pooled.upper) == pytest.approx((-1.1084, -0.3206), abs=1e-4)


def test_the_prediction_interval_holds_a_new_site():
    rng = np.random.default_rng(0)
    variances = rng.uniform(0.02, 0.08, 8) ** 2
    found = [pool(rng.normal(1, np.sqrt(variances + 0.2**2)), variances) for _ in range(1500)]
    assert 0.93 < np.mean([one.lower < 1 < one.upper for one in found]) < 0.97
    assert 0.93 < np.mean([one.prediction_lower < rng.normal(1, 0.2) < one.prediction_upper for one in found]) < 0.975


def test_sample_sizes():
    # The example of Riley et al. 2019, part II.
    assert sample_size.rows_to_develop(0.174, 24, r_squared=0.288) == 662
    true = truth()[0]
    for name, width, rows in (
        ("auroc", 0.1, sample_size.rows_for_auroc(true["event_rate"], true["auroc"])),
        ("observed_expected", 0.2, sample_size.rows_for_observed_expected(true["event_rate"])),
    ):
        found = [estimate(name, draw(seed, rows)[0]) for seed in range(40)]
        widths = [(one.upper - one.lower) / (1 if name == "auroc" else one.value) for one in found]
        assert np.mean(widths) == pytest.approx(width, rel=0.1)
