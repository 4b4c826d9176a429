"""Which model to use: the statistics against published examples, and the verdicts on tables made by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import omop_plp as plp
from omop_plp.evaluation.across_models.choosing import choice_tables
from omop_plp.evaluation.across_models.pooled import left_out_table
from omop_plp.evaluation.pooling import mean_over_sites
from omop_plp.results.report.choice import choices_of
from omop_plp.results.report.ranges.estimates import RULES
from omop_plp.study.model_key import MODEL, ModelKey
from tests.helpers import BCG_TRIALS, TABLE, mixed_table

SITES = ["a", "b", "c", "d", "e"]
LEVEL = dict(zip(SITES, [0.62, 0.75, 0.66, 0.71, 0.69], strict=True))


def row(developed_on, site, value, metric="auroc", split="external", learner="lasso", error=0.01):
    names = ModelKey(developed_on, "y", learner, "none")._asdict() | {"evaluated_on": site, "split": split}
    margins = {"value_margin": 0, "error_margin": 0, "is_withheld": False, "note": ""}
    return names | {"metric": metric, "value": value, "standard_error": error} | margins


def network(gains, sites=SITES, own=0.0, learner="lasso", noise=0.002):
    """Each model's AUROC is its site's level, plus the model's gain and a little noise."""
    rng, rows = np.random.default_rng(0), []
    for site in sites:
        ways = {f"{way}_without_{site}": gains[way] for way in ("combined", "pooled") if way in gains}
        for model, gain in ({name: gains.get(name, 0) for name in sites} | ways | {site: own}).items():
            value, split = LEVEL[site] + gain + rng.normal(0, noise), "test" if model == site else "external"
            rows.append(row(model, site, value, split=split, learner=learner))
    return rows


def choice(rows):
    metrics = pd.DataFrame(rows)
    sites = metrics.evaluated_on.unique().tolist()
    tables = {"metrics": metrics, "models": metrics[list(MODEL)].drop_duplicates().assign(existing_from="")}
    (found,) = choices_of(choice_tables(tables, sites) | {"left_out": left_out_table(metrics, sites)})
    return found


def test_the_left_out_sites_are_pooled_as_the_bcg_trials_are():
    """Each trial stands for a site. The figures are those of the metafor package's example, with `test="knha"`."""
    ill, well, ill_controls, well_controls = BCG_TRIALS
    treated, controls = ill + well, ill_controls + well_controls
    ratios = ill / treated / (ill_controls / controls)
    errors = ratios * np.sqrt(1 / ill - 1 / treated + 1 / ill_controls - 1 / controls)
    sites = [f"site{number}" for number in range(13)]
    rows = [
        row(f"combined_without_{site}", site, ratio, "observed_expected", error=error)
        for site, ratio, error in zip(sites, ratios, errors, strict=True)
    ]
    # None of these is the score of a site that was left out.
    rows += [row(name, "site1", 9, "observed_expected") for name in ("combined_without_site0", "combined", "site0")]
    (found,) = left_out_table(pd.DataFrame(rows), sites).itertuples()
    assert (found.developed_on, found.sites, found.note) == ("combined", 13, "")
    published = (-0.7145, -1.1084, -0.3206, 0.3132)
    assert (*np.log([found.value, found.lower, found.upper]), found.tau**2) == pytest.approx(published, abs=1e-4)
    # The prediction interval of Higgins, Thompson and Spiegelhalter (2009), worked by hand from those figures.
    reach = 2.201 * np.sqrt(0.3132 + (0.3939 / 2.179) ** 2)
    expected = (-0.7145 - reach, -0.7145 + reach)
    assert np.log([found.prediction_lower, found.prediction_upper]) == pytest.approx(expected, abs=1e-3)


def test_a_difference_has_students_interval():
    extra_sleep = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])  # Student (1908)
    assert mean_over_sites(extra_sleep) == pytest.approx((1.58, 0.7001, 2.4599), abs=1e-4)
    table = pd.DataFrame(rows := network({"combined": 0.03}, noise=0.01)).query("split == 'external'")
    is_combined = table.developed_on.str.startswith("combined")
    pair = table[is_combined].value, table[~is_combined].groupby("evaluated_on").value.mean()
    (found,) = (one for one in choice(rows).differences if one.against == "others")
    assert (found.lower, found.upper) == pytest.approx(tuple(stats.ttest_rel(*pair).confidence_interval()))


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ({"combined": 0.03}, "use the combined model."),
        ({"combined": 0.02, "pooled": 0.04}, "use the pooled model."),
        ({"combined": 0.02, "c": 0.05}, "use the model of c."),
        ({"combined": 0.031, "pooled": 0.027}, "it is a tie between the combined model and the pooled model."),
        ({}, "it is a tie between the models of 5 sites."),
    ],
)
def test_the_verdict_names_a_winner_or_a_tie(gains, verdict):
    assert choice(network(gains)).for_a_new_site == f"For a new hospital, {verdict}"


def test_a_gain_that_varies_between_sites_is_a_tie():
    found = choice(network({"combined": 0.02}, noise=0.04))
    assert found.outcome == "tie" and all(one.value > 0.005 for one in found.differences if one.question == "new site")


def test_the_sites_are_told_whether_to_keep_their_own():
    for own, words in ((0.06, "do worse with the combined"), (0.03, "ties with their own"), (0, "do better with")):
        assert words in " ".join(choice(network({"combined": 0.03}, own=own)).details)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_too_few_sites_are_said_in_place_of_an_interval(count):
    found = choice(network({"combined": 0.03}, SITES[:count]))
    (pooled,), said = found.left_out, " ".join(found.details)
    assert (np.isnan(pooled.lower), np.isnan(pooled.prediction_lower)) == (count < 3, count < 4)
    assert pooled.note.startswith("Too few sites") == ("too few sites for a prediction" in said) == (count < 4)
    assert ("too few for an interval" in said) == ("95% CI" not in said) == (count < 3)
    assert ("too few sites to name one model" in found.for_a_new_site) == (count < 4)


@pytest.mark.parametrize(("ratios", "is_given"), [((0.9, 1.1, 1.0, 1.2), True), ((0.2, 3, 0.6, 1.5), False)])
def test_an_interval_too_wide_to_mean_anything_is_not_given(ratios, is_given):
    pairs = zip(SITES[:4], ratios, strict=True)
    rows = [row(f"combined_without_{site}", site, ratio, "observed_expected") for site, ratio in pairs]
    said = " ".join(choice(network({"combined": 0.03}, SITES[:4]) + rows).details)
    assert "can expect an AUROC of" in said
    assert ("and observed/expected of" in said) == ("The sites are too few" not in said) == is_given


def test_the_learner_is_picked_by_cross_validation_alone():
    rows = network({"combined": 0.03}) + network({"combined": 0.1}, learner="xgboost")
    rows += [row("a", "a", value, split="cv", learner=name) for name, value in (("xgboost", 0.6), ("lasso", 0.7))]
    assert choice(rows[::-1]).method == "lasso"


def test_the_whole_model_counts_only_at_a_site_that_did_not_build_it():
    rows = network({}, SITES[:3]) + [row("combined", site, 0.9) for site in ("a", "e")]
    assert list(choice(rows).columns["combined"].cells) == ["e"]


def test_the_range_of_a_pooled_ratio_is_never_negative():
    ratios = {"a": 0.09, "b": 4.9, "c": 0.4}
    rows = [row(f"combined_without_{site}", site, value, "observed_expected") for site, value in ratios.items()]
    ranges = RULES["left_out"](table := left_out_table(pd.DataFrame(rows), ratios), {})
    assert ranges["value_least"].item() == ranges["lower_least"].item() == 0
    assert ranges["upper_most"].item() > table.upper.item()


def test_the_page_lists_no_model_that_leaves_a_site_out(tmp_path):
    sites = {name: mixed_table(seed, 700) for seed, name in enumerate(["a", "b", "<c>"])}
    study = TABLE | {"across_sites": ["combined"], "learners": {"ridge": {"n_lambdas": 4}}}
    page = plp.write_report(plp.run(study, sites, tmp_path / "run", report=False, quiet=True), tmp_path).read_text()
    sections = dict(re.findall(r'<section id="(\w+)"(.*?)</section>', page, re.DOTALL))
    for name in ("summary", "sites", "models"):
        assert ">combined<" in sections[name] and "combined_without" not in sections[name]
    assert "&lt;c&gt;" in sections["choice"] and "<c>" not in sections["choice"]
    assert "also built without each of" in sections["methods"]
    # Each site's model has two validations, and the combined model has three.
    assert sections["sites"].count("too few sites for an interval") == 3
    assert "too few sites for a prediction interval" in sections["choice"]
    left_out, metrics = (
        pd.read_csv(tmp_path / f"{name}.csv").query("metric == 'auroc'") for name in ("left_out", "metrics")
    )
    scored = metrics[metrics.developed_on == "combined_without_" + metrics.evaluated_on].value
    assert left_out.sites.tolist() == [3] and scored.min() < left_out.value.item() < scored.max()
    shown = re.findall(r'data-kind="combined" data-value="(.*?)"', sections["choice"])
    assert sorted(map(float, shown)) == pytest.approx(sorted(scored))
