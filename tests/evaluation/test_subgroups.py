"""Subgroups, Table 1, instability and sample sizes, against other libraries and worked cases."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.metrics import precision_score, recall_score, roc_auc_score
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from omop_plp.data.follow_up import FollowUp
from omop_plp.data.row_values import RowValues
from omop_plp.evaluation import sample_size
from omop_plp.evaluation.instability import Movement, instability_tables
from omop_plp.evaluation.predictions import Predictions
from omop_plp.evaluation.subgroups import Grouping, subgroup_tables
from omop_plp.evaluation.table_one import table_one


def detailed(p, group, threshold=0.2):
    table = pd.DataFrame(subgroup_tables(p, "by", Grouping(["a", "b"], group), [threshold])[1])
    return table.set_index(["group", "metric"])


def test_each_groups_figures_and_gaps_equal_scikit_learn_and_statsmodels():
    rng = np.random.default_rng(0)
    scores, group = rng.normal(-1.5, 1, 1500), 1 * (rng.random(1500) < 0.3)
    labels, flagged = rng.random(1500) < expit(scores + 0.5 * group), expit(scores) >= 0.2
    found, counts = detailed(Predictions(labels, scores), group), []
    for name, own in (("a", group == 0), ("b", group == 1)):
        y, flag = labels[own], flagged[own]
        expected = {
            "auroc": roc_auc_score(y, scores[own]),
            "observed_expected": y.sum() / expit(scores[own]).sum(),
            "calibration_slope": sm.Logit(y, sm.add_constant(scores[own])).fit(disp=0).params[1],
            "sensitivity": recall_score(y, flag),
            "specificity": recall_score(~y, ~flag),
            "ppv": precision_score(y, flag),
            "npv": precision_score(~y, ~flag),
            "net_benefit": ((y & flag).sum() - (~y & flag).sum() / 4) / len(y),
        }
        assert found.loc[name].value.to_dict() == pytest.approx(expected, abs=1e-6)
        counts = [(y & flag).sum(), y.sum(), *counts]
        ends = found.loc[(name, "sensitivity"), ["lower", "upper"]].tolist()
        assert ends == pytest.approx(proportion_confint(*counts[:2], method="wilson"))
    ends = found.loc[("b", "sensitivity"), ["gap_lower", "gap_upper"]].tolist()
    assert ends == pytest.approx(confint_proportions_2indep(*counts, method="newcomb"))
    np.testing.assert_allclose(found.loc["b"].gap, found.loc["b"].value - found.loc["a"].value)
    assert set(found.reference) == {"a"}
    assert found.loc["a"].gap.isna().all()


def test_a_share_of_one_still_has_an_interval_and_a_share_of_nobody_has_a_reason():
    labels = np.arange(40) % 4 == 0
    found = detailed(Predictions(labels, np.linspace(0, 1, 40)), np.zeros(40, int)).loc["a"]
    assert found.loc["sensitivity", ["lower", "upper"]].tolist() == pytest.approx(
        proportion_confint(10, 10, method="wilson")
    )
    assert found.note["npv"] == "it is a share of no rows"


def test_censoring_that_differs_by_group_does_not_move_the_figures():
    rng, size = np.random.default_rng(1), 60_000
    scores, group = rng.normal(-1.2, 1, size), np.arange(size) % 2
    event = rng.exponential(1 / -np.log1p(-expit(scores))).round(3)
    lost = rng.exponential(np.where(group, 0.9, 8)).round(3)
    follow_up = FollowUp.until(1, np.minimum(event, lost), 1 * (event <= lost))
    seen, truth = follow_up.status == 1, detailed(Predictions(event <= 1, scores), group)
    found = detailed(Predictions(seen, scores, None, follow_up), group)
    assert ((found.value - truth.value).abs() < 3 * found.standard_error).all()
    crude = detailed(Predictions(seen, scores), group)
    assert truth.value["b", "ppv"] - crude.value["b", "ppv"] > 0.1


def test_the_gaps_intervals_cover_when_people_are_in_both_groups():
    rng, covered, widths = np.random.default_rng(2), [], []
    for _ in range(150):
        person, group = np.repeat(np.arange(250), 2), np.tile([0, 1], 250)
        scores = rng.normal(-1, 1, 250)[person] + rng.normal(0, 0.3, 500)
        labels = np.where(rng.random(500) < 0.8, rng.random(250)[person], rng.random(500)) < expit(scores)
        found = detailed(Predictions(labels, scores, person), group, 0.3).loc["b"]
        covered.append((found.gap_lower <= 0) & (found.gap_upper >= 0))
        widths.append((found.gap_upper - found.gap_lower) / (found.upper - found.lower))
    assert pd.concat(covered, axis=1).mean(axis=1).between(0.9, 0.995).all()
    # For independent groups of one size, the ratio would be the square root of 2.
    assert pd.concat(widths, axis=1).mean(axis=1).max() < 1.25


def test_table_one_by_hand():
    labels, nan = np.array([1, 1, 1, 0, 0, 0, 0], bool), np.nan
    described = [
        RowValues.of_numbers("x", np.array([1, 3, nan, 4, 6, 8, nan])),
        RowValues.of_numbers("flag", np.array([1, 1, 0, 1, 0, 0, 0.0])),
        RowValues("band", np.array([1, 2, 3, 4, 5, nan, 7])).banded([2, 5]),
    ]
    found = pd.DataFrame(table_one(described, labels)).set_index(["characteristic", "level"]).sort_index(kind="stable")
    means = found.loc["x", ""]
    assert (means["mean"].tolist(), means.rows.tolist()) == ([4.4, 2, 6], [5, 2, 3])
    assert means.sd.tolist() == pytest.approx(np.sqrt([7.3, 2, 4]))
    assert means.difference.iloc[0] == pytest.approx(-4 / np.sqrt(3))
    assert found.loc["flag", "yes"].share.tolist() == pytest.approx([3 / 7, 2 / 3, 1 / 4])
    counts = {level: own.tolist() for level, own in found.loc["band"].rows.groupby("level")}
    assert counts == {"under 2": [1, 1, 0], "2 to under 5": [3, 2, 1], "5 and over": [2, 0, 2], "missing": [1, 0, 1]}


def test_instability_by_hand():
    refitted = np.array([[0.10, 0.5], [0.25, 0.5], [0.13, 0.1], [0.12, 0.7]])
    tables = instability_tables(Movement.of(np.array([0.12, 0.5]), refitted, [0.2]), [0.2], 4)
    assert [row["value"] for row in tables["instability"]] == pytest.approx([(0.04 + 0.15) / 2, 0.25])
    groups = pd.DataFrame(tables["instability_groups"])[["risk_from", "lower", "upper", "mape"]]
    np.testing.assert_allclose(groups, [[0.1, 0.1, 0.25, 0.04], [0.5, 0.1, 0.7, 0.15]])


def test_sample_sizes_equal_the_examples_of_pmsampsize():
    """Its manual's two binary examples. It finds R-squared by simulation, and prints 0.2902 for the second."""
    assert sample_size.rows_by_criterion(0.174, 24, 0.288) == (623, 662, 221)
    assert sample_size.rows_by_criterion(0.174, 24, 0.2902) == (617, 661, 221)
    assert (r_squared := sample_size.r_squared_of(0.89, 0.174)) == pytest.approx(0.2902, abs=0.0015)
    assert sample_size.rows_to_develop(0.174, 24, r_squared) == pytest.approx(661, abs=1)


@pytest.mark.parametrize(("auroc", "rate"), [(0.6, 0.5), (0.75, 0.02), (0.95, 0.3)])
def test_r_squared_is_that_of_a_logistic_regression_on_such_scores(auroc, rate):
    sizes = round(50_000 * rate), round(50_000 * (1 - rate))
    events, others = (norm.ppf((np.arange(size) + 0.5) / size) for size in sizes)
    scores, labels = np.r_[events + np.sqrt(2) * norm.ppf(auroc), others], np.repeat([1, 0], sizes)
    fit = sm.Logit(labels, sm.add_constant(scores)).fit([logit(rate), 0], disp=0)
    assert roc_auc_score(labels, scores) == pytest.approx(auroc, abs=1e-3)
    assert sample_size.r_squared_of(auroc, rate) == pytest.approx(1 - np.exp(-fit.llr / 50_000), rel=0.002)
