"""The report, in Chromium with no network."""

import shutil
from contextlib import contextmanager
from functools import cache

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from playwright.sync_api import sync_playwright
from scipy.stats import wilcoxon

import omop_plp as plp
from omop_plp.results.report import sampling, wording
from omop_plp.results.report.plots import PLOTS
from omop_plp.simulate.drift import Drift
from omop_plp.simulate.plain_tables import surgery
from omop_plp.workflows.gathering import gathered
from tests.conftest import unavailable
from tests.helpers import GI_BLEED, mixed_table

pytestmark = pytest.mark.xdist_group("report")

ODD = "=</script><script>document.title='x'</script> \"$x$\", & <b>"
HOME = f"home {ODD}"


@pytest.fixture(scope="module")
def network(shared, gibleed, tmp_path_factory):
    """Three sites that develop models, one without events and one whose population is empty."""
    folder = tmp_path_factory.mktemp("network")

    def site(name, cohort):
        copy = shutil.copytree(gibleed, folder / name, copy_function=shutil.copyfile)
        duckdb.sql(cohort.replace("COHORT", f"'{gibleed}/cohort.parquet'")).write_parquet(str(copy / "cohort.parquet"))
        return copy

    earlier_outcome = "3 AS cohort_definition_id, cohort_start_date - 1 AS cohort_start_date"
    targets = "FROM COHORT WHERE cohort_definition_id = 4"
    databases = {
        HOME: gibleed,
        "part": site("part", "FROM COHORT WHERE subject_id % 3 > 0"),
        "rest": site("rest", "FROM COHORT WHERE subject_id % 4 > 0"),
        "eventless": site("eventless", f"SELECT * {targets}"),
        "empty": site("empty", f"SELECT * {targets} UNION ALL SELECT * REPLACE ({earlier_outcome}) {targets}"),
    }
    study = yaml.safe_load((shared / "studies/gibleed.yaml").read_text())
    study |= {"name": ODD, "outcomes": {ODD: study["outcomes"]["gi_bleed"]}, "learners": ["lasso"]}
    study |= {"covariates": [*study["covariates"], "age", {"procedure_occurrence": ["any", 0]}]}
    study |= {"samplers": ["none", {"undersample": [20, 1]}], "evaluation": {"learning_curve": [0.5]}}
    return plp.run(study, databases, folder / "out", quiet=True)


@pytest.fixture(scope="module")
def opened():
    """Opens a report, and fails if it logs anything or asks for anything else."""
    chromium = shutil.which("chromium")
    if chromium is None:
        unavailable("chromium is not on the PATH")

    @contextmanager
    def open_page(file):
        page, noise = browser.new_page(offline=True), []
        page.set_default_timeout(15_000)
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "blob:")) or noise.append(request.url))
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready]")
        yield page
        page.close()
        assert noise == []

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield open_page


@pytest.fixture
def page(opened, network):
    with opened(network.folder / "report.html") as page:
        yield page


def numbers(text):
    return [
        float(word)
        for word in text.replace("\N{MINUS SIGN}", "-").translate(str.maketrans("()", "  ")).split()
        if word != "to"
    ]


@cache
def shared_metrics(results):
    """The metrics as they leave the site. Each AUROC is within half a standard error of the exact one."""
    shown = gathered(results, None).tables["metrics"]
    gaps = ((shown.value - results.metrics.value) / shown.standard_error)[shown.metric == "auroc"]
    assert gaps.abs().max() <= 0.501
    return shown


def listed(page):
    return page.locator("#model-list tbody tr:visible")


def open_model(page, database, sampler):
    page.get_by_label("Developed on").select_option(database)
    page.locator(".filters").get_by_label("Sampler").select_option(sampler)
    assert listed(page).count() == 1
    listed(page).get_by_role("link").press("Enter")
    page.wait_for_selector("#one-model h1")
    return page.locator("#one-model")


@pytest.mark.parametrize("sampler", ["none", "undersample:1"])
def test_filter_open_a_model_and_read_the_shared_numbers(page, network, sampler):
    metrics = shared_metrics(network).query("developed_on == 'part' and sampler == @sampler")
    table = open_model(page, "part", sampler).locator("[data-pivot]")
    assert table.locator("thead th").all_inner_texts()[1:4] == ["part (test set)", HOME, "rest"]
    titles = {"AUROC": "auroc", "Observed/expected": "observed_expected", "Calibration slope": "calibration_slope"}
    titles |= {"Observed/expected before the correction": "observed_expected_uncorrected"} if sampler != "none" else {}
    for title, metric in titles.items():
        cells = table.locator("tr", has=page.get_by_text(title, exact=True)).locator("td").all_inner_texts()
        for cell, where in zip(
            cells, ("split == 'test'", "evaluated_on == @HOME", "evaluated_on == 'rest'"), strict=False
        ):
            expected = metrics.query(f"metric == '{metric}' and {where}")[["value", "lower", "upper"]].to_numpy()[0]
            assert numbers(cell) == pytest.approx(expected, abs=0.00051 if metric == "auroc" else 0.0051), (
                title,
                where,
            )
    assert "not estimable: there are no events" in table.inner_text()
    assert page.locator("#one-model figure svg").count() == 7 + (sampler != "none")
    page.go_back()
    assert listed(page).get_by_role("link").evaluate("link => link === document.activeElement")


def test_the_list_sorts_by_keyboard(page, network):
    page.get_by_role("button", name="Test AUROC").press("Enter")
    shown = [numbers(text)[0] for text in listed(page).locator("[data-metric=auroc]").all_inner_texts()]
    exact = shared_metrics(network).query("metric == 'auroc' and split == 'test'").value
    assert shown == pytest.approx(sorted(exact, reverse=True), abs=0.00051)
    page.get_by_role("button", name="Test AUROC").press("Enter")
    assert numbers(listed(page).locator("[data-metric=auroc]").first.inner_text())[0] == shown[-1]


def test_the_grid_is_development_by_validation(page, network):
    auroc = shared_metrics(network).query("metric == 'auroc' and sampler == 'none' and split != 'cv'")
    expected = auroc.pivot(index="developed_on", columns="evaluated_on", values="value").loc[[HOME, "part", "rest"]]
    shown = [numbers(text)[0] for text in page.locator(".grid td[style]").all_inner_texts()]
    # The other two sites hold only rows of the first, so its model is not validated there.
    assert len(shown) == 7
    assert shown == pytest.approx(expected[[HOME, "part", "rest"]].stack().dropna().tolist(), abs=0.00051)


def test_problems_and_the_verdict_are_on_the_first_screen(page, network):
    auroc = (
        shared_metrics(network)
        .query("metric == 'auroc' and split == 'test'")
        .pivot(index="developed_on", columns="sampler", values="value")
    )
    median = (
        page.locator("#verdict").inner_text().split("In 3 comparisons, it changed the test AUROC by a median of")[1]
    )
    assert numbers(median.rstrip(".")) == pytest.approx([(auroc["undersample:1"] - auroc["none"]).median()], abs=0.0015)
    assert "6 tasks skipped" in page.locator(".problem.skipped").inner_text()
    assert all(page.locator(part).bounding_box()["y"] < 720 for part in ("#verdict", ".problem.skipped", "#leaders"))


def test_odd_names_stay_text(page):
    assert page.title() == f"{ODD}: prediction report"
    assert page.locator("#summary h1").inner_text() == ODD
    model = open_model(page, HOME, "none")
    assert model.locator("h1").inner_text() == f"{ODD}: lasso"
    assert any(text.startswith("home =</script>") for text in model.locator("svg text").all_text_contents())
    assert page.locator("main script, b").count() == 0


def test_tables_and_figures_can_be_saved(page, network):
    def saved(button):
        with page.expect_download() as download:
            button.click()
        return download.value.path()

    whole = pd.read_csv(saved(page.get_by_role("button", name="metrics.csv")))
    assert list(whole) == list(network.metrics)
    assert len(whole) == len(network.metrics)
    page.locator(".filters").get_by_label("Sampler").select_option("none")
    shown = pd.read_csv(saved(page.locator("#models").get_by_role("button", name="Save as CSV")))
    assert shown.Outcome.tolist() == [f"'{ODD}"] * 3
    assert saved(page.get_by_role("button", name="Save as SVG").first).read_text().startswith("<svg")


def test_a_narrow_screen_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    open_model(page, "part", "undersample:1")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_single_model(opened, gibleed, tmp_path):
    results = plp.run(GI_BLEED, {"g": gibleed}, tmp_path)
    with opened(results.folder / "report.html") as page:
        assert "no sampled model to compare" in page.locator("#verdict").inner_text()
        assert page.locator("#sites, .problem").count() == 0
        assert page.locator(".attrition td:nth-child(2)").all_inner_texts()[:2] == ["2,690", "2,630"]
        assert "Diverticular disease" in page.locator("#participants [data-table] tbody").inner_text()
        assert "held out 25% of persons" in page.locator("#paragraph").inner_text()
        assert page.locator("#tripod .flag").count() > 8
        assert "performance by sex" in page.locator("#tripod").text_content()
        assert "No person is on both sides" in page.locator("#probast").text_content()
        page.locator("#leaders a").click()
        page.wait_for_selector("#one-model h1")
        assert page.locator("#one-model figure svg").count() == 3
    assert "<table" in results._repr_html_()


def test_a_tables_report_claims_only_what_was_done(opened, tmp_path):
    table = {"outcome": "y", "predictors": {"x0": "numbers", "kind": "categories"}}
    results = plp.run({"table": table}, {"a": mixed_table(0)}, tmp_path, quiet=True)
    with opened(results.folder / "report.html") as page:
        assert "from 2 named columns" in page.locator("#paragraph").inner_text()
        assert "by sex" not in page.locator("#tripod").text_content()
        probast = page.locator("#probast").text_content()
    assert "No person is on both sides" not in probast
    assert "names no id" in probast


def test_every_plot_is_one_call_away(network, tmp_path):
    for name in ("roc", "forest_auroc", "learning", "sampling_test", "sampling_calibration"):
        assert (
            plp.plot(network, name, sampler="undersample:1", **{} if "sampling" in name else {"developed_on": "part"})
            ._repr_svg_()
            .count("<path")
            > 5
        )
    assert (
        plp.plot(network, "roc", developed_on="part", sampler="none").save(tmp_path / "roc.pdf").read_bytes()[:4]
        == b"%PDF"
    )
    with pytest.raises(plp.InputError, match="of one model, and 3 match"):
        plp.plot(network, "roc", sampler="none")


@pytest.mark.parametrize(("gain", "sentence"), [(0.03, "Sampling helped"), (-0.01, "Sampling did not help")])
def test_the_verdict_follows_the_results(gain, sentence):
    rng = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product(
        [list("abcdefghijkl"), ["none", "undersample:1"], ["cv", "test"]], names=["outcome", "sampler", "split"]
    )
    metrics = keys.to_frame(index=False).assign(developed_on="a", evaluated_on="a", learner="lasso", metric="auroc")
    metrics[["selector", "remedy"]] = "none"
    metrics["value"] = 0.7 + gain * (metrics.sampler != "none") + rng.normal(0, 0.01, len(metrics))
    models = metrics.query("split == 'cv'").assign(sampling="applied")
    populations = pd.DataFrame({"database": "a", "outcome": list("abcdefghijkl"), "rows": 1000, "events": 100})
    tables = sampling.sampling_tables({"metrics": metrics, "models": models, "populations": populations})
    choice = sampling.choice_of(tables["sampler_choices"])
    assert sampling.verdict(tables["sampling_changes"], choice, False).startswith(sentence)
    cv_none, test_none, cv_sampled, test_sampled = metrics.value.to_numpy().reshape(12, 4).T
    changes = np.where(cv_sampled > cv_none, test_sampled - test_none, 0)
    assert choice.median == pytest.approx(np.median(changes))
    assert gain < 0 or choice.p_value == pytest.approx(wilcoxon(changes).pvalue)
    assert tables["imbalance"].imbalance_ratio.tolist() == [9] * 12


def test_rare_events_do_not_round_to_zero():
    assert wording.significant(0.00029987) == "0.000300"


def test_the_lab_survival_and_time_have_their_figures(opened, tmp_path):
    def site(seed):
        rng = np.random.default_rng(seed)
        rows = surgery(4000, rng, Drift("sudden", "case_mix", pd.Timestamp("2019-01-01").date(), 2))
        rows["died"] = 1 * (rng.random(4000) < 10 * rows.true_risk)
        return rows.assign(days=np.where(rows.died, rng.integers(1, 31, 4000), rng.integers(10, 200, 4000)))

    study = {
        "table": {"outcome": "died", "time": "days", "id": "id", "date": "date", "risk_days": 30, "ignore": "true_*"},
        "survival": {"horizon": 30},
        "split": {"by": "time", "test_from": "2018-01-01"},
        "evaluation": {"before_and_after": "2019-01-01"},
        "learners": [{"coxnet": {"l1_ratio": 1, "n_lambdas": 8}}, {"automl": {"trials": 2, "samplers": ["none"]}}],
        "samplers": ["none", "undersample", "near_miss"],
        "selectors": {"anova": 8},
        "remedies": ["none", "recent_weights"],
    }
    results = plp.run(study, {"a": site(0), "b": site(1)}, tmp_path / "run", report=False, quiet=True)
    watched = plp.monitor(
        results.folder, {"a": site(0)}, tmp_path / "watch", name="a.died.coxnet.none.anova-8.zip", quiet=True
    )
    drawn = set()

    def look(page):
        page.wait_for_function(
            "![...document.querySelectorAll('figure')].some(one => one.offsetParent && !one.querySelector('svg'))"
        )
        drawn.update(
            page.eval_on_selector_all("figure:has(svg g.role-mark > *)", "all => all.map(one => one.dataset.plot)")
        )

    with opened(watched.folder / "report.html") as page:
        assert "first 2019-Q1" in page.locator("#drifted").inner_text()
        assert page.locator("#drift .flag:visible").count() > 0
        look(page)
    with opened(plp.write_report(results, tmp_path / "report")) as page:
        assert "By Friedman's test" in page.locator("#ranking").inner_text()
        for summary in page.locator("#sampling details[data-part] summary").all():
            summary.click()
        look(page)
        page.locator("#model-list a", has_text="automl").first.click()
        page.wait_for_selector("#one-model h1")
        assert "Uno\N{RIGHT SINGLE QUOTATION MARK}s C" in page.locator("#one-model").inner_text()
        look(page)
    assert PLOTS.keys() - drawn == {"learning", "calibration_uncorrected"}
    for name in ("sampling_wins", "remedies_auprc"):
        assert plp.plot(results, name)._repr_svg_().count("<path") > 5
