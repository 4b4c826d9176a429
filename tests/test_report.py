import shutil
from contextlib import contextmanager

import duckdb
import matplotlib
import numpy as np
import pandas as pd
import pytest
import yaml
from omop_plp.report.figures import Artist
from playwright.sync_api import sync_playwright

import omop_plp as plp
from omop_plp.report import curves, wording
from omop_plp.report.page import render
from omop_plp.report.sampling import Differences, Effect
from omop_plp.results import Results

from .conftest import unavailable

ODD = "_<script>document.title='x'</script> \"$x$\" & <b>"
HOME = f"home {ODD}"


@pytest.fixture(scope="module")
def study(shared):
    return yaml.safe_load((shared / "studies/gibleed.yaml").read_text()) | {"learners": ["lasso"]}


@pytest.fixture(scope="module")
def network(study, gibleed, tmp_path_factory):
    """Two sites that develop models, one without events and one whose population is empty."""
    folder = tmp_path_factory.mktemp("network")

    def site(name, cohort):
        copy = folder / name
        copy.mkdir()
        for file in gibleed.glob("*.parquet"):
            if file.stem.lower() == "cohort":
                duckdb.sql(cohort.replace("COHORT", f"'{file}'")).write_parquet(str(copy / file.name))
            else:
                shutil.copyfile(file, copy / file.name)
        return copy

    earlier_outcome = "3 AS cohort_definition_id, cohort_start_date - 1 AS cohort_start_date"
    targets = "FROM COHORT WHERE cohort_definition_id = 4"
    databases = {
        HOME: gibleed,
        "part": site("part", "FROM COHORT WHERE subject_id % 3 > 0"),
        "eventless": site("eventless", f"SELECT * {targets}"),
        "empty": site("empty", f"SELECT * {targets} UNION ALL SELECT * REPLACE ({earlier_outcome}) {targets}"),
    }
    changes = {
        "name": ODD,
        "outcomes": {ODD: study["outcomes"]["gi_bleed"]},
        "samplers": ["none", {"undersample": [20, 1]}],
    }
    return plp.run(study | changes, databases, folder / "out", jobs=1, quiet=True)


@pytest.fixture(scope="module")
def opened():
    """Opens a page, and fails if it logs anything or asks for anything."""
    chromium = shutil.which("chromium")
    if chromium is None:
        unavailable("chromium is not on the PATH")

    @contextmanager
    def open_page(html):
        page, noise = browser.new_page(offline=True), []
        for event in ("console", "pageerror", "request"):
            page.on(event, lambda what: noise.append(what))
        page.set_content(html)
        yield page
        page.close()
        assert noise == []

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield open_page


@pytest.fixture(scope="module")
def page(opened, network):
    with opened((network.folder / "report.html").read_text(encoding="utf-8")) as page:
        yield page


def edited(results, folder, **changes):
    shutil.copytree(results.folder, folder / "copy")
    for name, change in changes.items():
        change(results.table(name)).to_csv(folder / f"copy/{name}.csv", index=False)
    return Results(folder / "copy")


def number(text):
    return float(text.split()[0].replace("\N{MINUS SIGN}", "-"))


def home_row(page, sampler):
    return page.locator(f'#analysis-1 .models tr[data-sampler="{sampler}"]')


@pytest.mark.parametrize("sampler", ["none", "undersample:1"])
def test_numbers_are_those_of_the_metrics_table(page, network, sampler):
    metrics = network.metrics.query("developed_on == @HOME and sampler == @sampler")
    test, row = metrics.query("split == 'test'").set_index("metric"), home_row(page, sampler)
    for name in ["auprc", "max_f1", "brier", "observed_expected", "calibration_slope"]:
        error = 0.005 if name in ("observed_expected", "calibration_slope") else 0.0005
        for metric in [name] + [f"{name}_uncorrected"] * (name not in ("auprc", "max_f1")):
            shown = number(row.locator(f"[data-metric={metric}]").inner_text())
            assert shown == pytest.approx(test.value[metric], abs=error), metric
    interval = "{value:.3f} ({lower:.3f} to {upper:.3f})".format(**test.loc["auroc"])
    assert row.locator("[data-metric=auroc]").inner_text() == interval

    auroc = metrics.query("metric == 'auroc'").set_index("evaluated_on")
    assert row.locator("[data-metric=cv]").inner_text() == f"{auroc[auroc.split == 'cv'].value.item():.3f}"
    external = [text.strip() for text in row.locator("[data-metric=external]").all_inner_texts()]
    assert external == [f"{auroc.value['part']:.3f}", auroc.note["eventless"], "there are no rows"]


def test_attrition_and_early_leavers_are_counted(page, network):
    steps = network.table("attrition").query("database == 'part'")
    shown = page.locator("#analysis-2 .attrition td:nth-child(2)").all_inner_texts()
    assert shown == [f"{entries:,}" for entries in steps.entries]
    left = network.table("populations").set_index("database").left_early["part"]
    assert f"entries, {left} (" in page.locator("#analysis-2 .follow-up").inner_text()


def test_sampling_is_compared_only_where_it_was_applied(page, network):
    auroc = network.metrics.query("metric == 'auroc'").pivot(
        index=["split", "developed_on", "evaluated_on"], columns="sampler", values="value"
    )
    medians = (auroc["undersample:1"] - auroc["none"]).groupby("split").median()
    not_needed, internal, external = page.locator("#sampling td").all_inner_texts()
    assert not_needed == "not needed"
    assert [number(internal), number(external)] == pytest.approx([medians["test"], medians["external"]], abs=0.0005)
    assert home_row(page, "undersample:20").locator("th").inner_text() == "undersample:20 *"
    assert home_row(page, "undersample:1").locator("th").inner_text() == "undersample:1"


def test_skipped_tasks_are_grouped_and_in_sight(page, network):
    skipped = network.table("skipped")
    problems = page.locator(".problem").all_inner_texts()
    assert len(problems) == skipped.reason.nunique() < len(skipped)
    for text, (reason, rows) in zip(problems, skipped.groupby("reason", sort=False), strict=True):
        assert f"{len(rows)} tasks skipped: {reason}" in text
        assert all(f"in {database} (3 models)" in text for database in rows.developed_on)


def test_odd_names_stay_text(page):
    assert page.title() == f"{ODD}: prediction report"
    assert page.locator("h1").inner_text() == ODD
    assert page.locator("h3").first.inner_text() == f"{ODD} in {HOME}"
    assert page.locator("script, b").count() == 0


def test_odd_names_stay_text_in_a_figure(opened):
    figure = Artist([ODD]).differences({"lasso": {ODD: Effect(Differences([0.01]), was_applied=True)}}, "lasso")
    with opened(str(figure)) as page:
        assert ODD in page.locator("svg text").all_text_contents()


def test_failures_come_first_and_covariates_lead_with_the_concept(opened, network, tmp_path):
    def with_failure(skipped):
        return pd.concat([skipped, skipped.tail(1).assign(status="failed", reason=ODD)])

    name = f"condition_occurrence during day -365 through 0 days relative to index: {ODD}"
    results = edited(network, tmp_path, skipped=with_failure, importance=lambda table: table.assign(name=name))
    with opened(render(results)) as page:
        assert page.locator(".problem p").first.inner_text() == f"1 task failed: {ODD}"
        assert page.locator(".covariates tbody span").first.inner_text() == ODD


@pytest.mark.parametrize(("sampler", "plots"), [("none", 2), ({"undersample": 1}, 3)])
def test_a_single_model_has_nothing_to_compare(opened, study, gibleed, tmp_path, sampler, plots):
    results = plp.run(study | {"samplers": [sampler]}, {"a": gibleed}, tmp_path / "out", jobs=1, quiet=True)
    html = (results.folder / "report.html").read_text(encoding="utf-8")
    with opened(html) as page:
        assert page.locator("#sampling, #problems").count() == 0
        assert page.locator("figure svg").count() == plots
        assert "from day 1 to day 365 after cohort entry" in page.locator(".question").inner_text()
    with matplotlib.rc_context({"axes.grid": True}):
        assert render(results) == html


def test_a_narrow_screen_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_large_study_says_which_plots_it_leaves_out(opened, network, monkeypatch):
    monkeypatch.setattr(curves, "_MOST_SETS_WITH_EXTERNAL", 1)
    monkeypatch.setattr(curves, "_MOST_SETS", 1)
    with opened(render(network)) as page:
        assert page.locator(".analysis figure svg").count() == 3
        assert "no external plots" in page.locator("#analysis-1").inner_text()
        assert "too many plots" in page.locator("#analysis-2").inner_text()


def test_fine_calibration_bins_are_pooled_by_their_rows():
    bins = np.tile([[30, 3, 0.1], [10, 5, 0.3]], (10, 1))
    np.testing.assert_allclose(curves.pooled(bins), [[0.15, 0.2]] * 10)


def test_rare_events_do_not_round_to_zero():
    assert wording.share(3, 10_000) == "0.030%"
    assert wording.significant(0.00029987) == "0.000300"


@pytest.mark.parametrize(("observed", "is_flagged"), [(0.0003, True), (0.4, False)])
def test_a_calibration_plot_says_when_its_scales_differ(observed, is_flagged):
    figure = Artist([]).calibration({"none": np.array([[0.5, observed]])})
    assert ("Unequal scales" in figure) == is_flagged
