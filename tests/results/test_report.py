"""The report, in Chromium with no network."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import wilcoxon

import omop_plp as plp
from omop_plp.evaluation.across_models import sampling
from omop_plp.results.report import verdicts, wording
from omop_plp.results.report.page import render
from omop_plp.results.report.plots import PLOTS
from omop_plp.study.model_key import ModelKey
from omop_plp.workflows.gathering import gathered
from tests.helpers import TABLE, mixed_table
from tests.results.conftest import EVERYONE, HOME, NAUSEA, ODD, RIDGE
from tests.results.recipient import tables_of_report

QUIETLY = {"report": False, "quiet": True}


@pytest.fixture
def page(opened, awkward_run):
    with opened(awkward_run.folder / "report.html") as page:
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
    page.locator("#model-filter").get_by_label("Sampler").select_option(sampler)
    assert listed(page).count() == 1
    listed(page).get_by_role("link").press("Enter")
    page.wait_for_selector("#one-model h1")
    return page.locator("#one-model")


@pytest.mark.parametrize("sampler", ["none", "undersample:1"])
def test_filter_open_a_model_and_read_the_shared_numbers(page, awkward_run, sampler):
    metrics = shared_metrics(awkward_run).query("developed_on == 'part' and sampler == @sampler")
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
    assert page.locator("#one-model figure svg").count() == 9 + (sampler != "none")
    page.go_back()
    assert listed(page).get_by_role("link").evaluate("link => link === document.activeElement")


def test_the_list_sorts_by_keyboard(page, awkward_run):
    page.get_by_role("button", name="Test AUROC").press("Enter")
    shown = [numbers(text)[0] for text in listed(page).locator("[data-metric=auroc]").all_inner_texts()]
    exact = shared_metrics(awkward_run).query("metric == 'auroc' and split == 'test'").value
    assert shown == pytest.approx(sorted(exact, reverse=True), abs=0.00051)
    page.get_by_role("button", name="Test AUROC").press("Enter")
    assert numbers(listed(page).locator("[data-metric=auroc]").first.inner_text())[0] == shown[-1]


def test_the_grid_is_development_by_validation(page, awkward_run):
    auroc = shared_metrics(awkward_run).query("metric == 'auroc' and sampler == 'none' and split != 'cv'")
    expected = auroc.pivot(index="developed_on", columns="evaluated_on", values="value").loc[[HOME, "part", "rest"]]
    shown = [numbers(text)[0] for text in page.locator(".grid td[style]").all_inner_texts()]
    # The other two sites hold only rows of the first, so its model is not validated there.
    assert len(shown) == 7
    assert shown == pytest.approx(expected[[HOME, "part", "rest"]].stack().dropna().tolist(), abs=0.00051)


def test_problems_and_the_verdict_are_on_the_first_screen(page, awkward_run):
    auroc = (
        shared_metrics(awkward_run)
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
    assert model.locator("h1").inner_text() == f"{ODD}: ridge"
    assert any(text.startswith("home =</script>") for text in model.locator("svg text").all_text_contents())
    assert page.locator("main script, b").count() == 0


def test_a_single_model(opened, sites, tmp_path):
    results = plp.run({"target": EVERYONE, "outcomes": {"nausea": NAUSEA}} | RIDGE, {"a": sites["site1"]}, tmp_path)
    entries = [f"{(count + 5) // 10 * 10:,}" for count in results.table("attrition").entries]
    with opened(results.folder / "report.html") as page:
        assert "no sampled model to compare" in page.locator("#verdict").inner_text()
        assert page.locator("#sites, .problem").count() == 0
        assert page.locator(".attrition td:nth-child(2)").all_inner_texts() == entries
        strongest = results.table("covariates").name[0].split(" relative to index: ")[-1]
        assert strongest in page.locator("#participants [data-table] tbody").inner_text()
        assert not page.locator("#problem-filter").is_visible()
        assert "held out 25% of persons" in page.locator("#paragraph").inner_text()
        assert page.locator("#tripod .flag").count() > 8
        assert "performance by sex" in page.locator("#tripod").text_content()
        assert "No person is on both sides" in page.locator("#probast").text_content()
        page.locator("#leaders a").click()
        page.wait_for_selector("#one-model h1")
        assert page.locator("#one-model figure svg").count() == 5
    assert "<table" in results._repr_html_()


def test_a_tables_report_claims_only_what_was_done(opened, tmp_path):
    table = {"outcome": "y", "predictors": {"x0": "numbers", "kind": "categories"}}
    results = plp.run({"table": table}, {"a": mixed_table(0)}, tmp_path, quiet=True)
    with opened(results.folder / "report.html") as page:
        assert "were 2 named columns" in page.locator("#paragraph").inner_text()
        assert "by sex" not in page.locator("#tripod").text_content()
        probast = page.locator("#probast").text_content()
    assert "No person is on both sides" not in probast
    assert "names no id" in probast


def test_every_plot_is_one_call_away(awkward_run, tmp_path):
    for name in ("roc", "forest_auroc", "learning", "sampling_test", "sampling_calibration"):
        assert (
            plp.plot(
                awkward_run, name, sampler="undersample:1", **{} if "sampling" in name else {"developed_on": "part"}
            )
            ._repr_svg_()
            .count("<path")
            > 5
        )
    assert (
        plp.plot(awkward_run, "roc", developed_on="part", sampler="none").save(tmp_path / "roc.pdf").read_bytes()[:4]
        == b"%PDF"
    )
    with pytest.raises(plp.InputError, match="of one model, and 3 match"):
        plp.plot(awkward_run, "roc", sampler="none")


@pytest.mark.parametrize(("gain", "sentence"), [(0.03, "Sampling helped"), (-0.01, "Sampling did not help")])
def test_the_verdict_follows_the_results(gain, sentence):
    rng = np.random.default_rng(0)
    keys = pd.MultiIndex.from_product(
        [list("abcdefghijkl"), ["none", "undersample:1"], ["cv", "test"]], names=["outcome", "sampler", "split"]
    )
    metrics = keys.to_frame(index=False).assign(developed_on="a", evaluated_on="a", learner="lasso", metric="auroc")
    metrics = metrics.assign(**ModelKey._field_defaults)
    metrics["value"] = 0.7 + gain * (metrics.sampler != "none") + rng.normal(0, 0.01, len(metrics))
    models = metrics.query("split == 'cv'").assign(sampling="applied")
    populations = pd.DataFrame({"database": "a", "outcome": list("abcdefghijkl"), "rows": 1000, "events": 100})
    populations = populations.assign(**ModelKey._field_defaults)
    tables = sampling.sampling_tables({"metrics": metrics, "models": models, "populations": populations})
    choice = sampling.choice_of(tables["sampler_choices"])
    assert verdicts.sampling(tables["sampling_changes"], choice, False).startswith(sentence)
    cv_none, test_none, cv_sampled, test_sampled = metrics.value.to_numpy().reshape(12, 4).T
    changes = np.where(cv_sampled > cv_none, test_sampled - test_none, 0)
    assert choice.median == pytest.approx(np.median(changes))
    assert gain < 0 or choice.p_value == pytest.approx(wilcoxon(changes).pvalue)
    assert tables["imbalance"].imbalance_ratio.tolist() == [9] * 12


def test_rare_events_do_not_round_to_zero():
    assert wording.significant(0.00029987) == "0.000300"


def test_the_lab_survival_and_time_have_their_figures(opened, survival_run, monitoring_run):
    results, watched = survival_run, monitoring_run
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
    with opened(results.folder / "report.html") as page:
        assert "By Friedman's test" in page.locator("#ranking").inner_text()
        for summary in page.locator("details[data-part]:has(figure) > summary").all():
            summary.evaluate("one => { one.parentElement.open = true }")
        look(page)
        page.locator("#model-list a", has_text="automl").first.click()
        page.wait_for_selector("#one-model h1")
        assert "Uno\N{RIGHT SINGLE QUOTATION MARK}s C" in page.locator("#one-model").inner_text()
        look(page)
    assert PLOTS.keys() - drawn == {
        "learning",
        "calibration_uncorrected",
        "covariate_sets",
        "decision_existing",
        "model_sizes",
        "instability",
        "table_one",
    }
    for name in ("sampling_wins", "remedies_auprc"):
        assert plp.plot(results, name)._repr_svg_().count("<path") > 5


def test_many_problems_are_named_filtered_and_compared(opened, many_problems_run):
    results = many_problems_run
    exact = results.metrics.query("metric == 'auroc' and split == 'test'")
    exact = exact.pivot(index=["target", "population"], columns="covariate_set", values="value").eval("full - age_sex")
    with opened(results.folder / "report.html") as page:
        assert "(female; aged 18 to 120)" in page.locator("#definitions").inner_text()
        methods = page.locator("#paragraph").inner_text()
        assert "For the covariate set age_sex, candidate predictors were gender and age." in methods
        assert "from day 1 to day 180 after cohort entry and from day 1 to day 365" in methods
        assert page.locator("#compared").inner_text().startswith("full against age_sex")
        assert page.locator("#comparisons figure svg").count() == 1
        assert page.locator("#leaders tbody tr:visible").count() == 8
        for title, name in (("Target", "women"), ("Population", "year")):
            page.locator("#problem-filter").get_by_label(title).select_option(name)
        assert page.locator("#problem-filter output").inner_text() == "2 of 8 problems"
        for items in ("#leaders tbody tr", "#model-list tbody tr", "#participants details[data-part]"):
            assert page.locator(f"{items}:visible").count() == 2
        value, lower, upper = numbers(
            page.locator("#covariate_set-tests [data-metric=difference]:visible").inner_text()
        )
        assert value == pytest.approx(exact["women", "year"], abs=(upper - lower) / 15)
        page.get_by_label("Covariate set").first.select_option("age_sex")
        listed(page).get_by_role("link").click()
        assert page.locator("#one-model h1").inner_text() == "nausea, women, year, age_sex: ridge"
        assert (
            "(female; aged 18 to 120), who has nausea from day 1 to day 365" in page.locator("#one-model").inner_text()
        )
        assert "covariate set\tfull\tAUROC" in page.locator("[data-table=paired_tests]").inner_text()


def test_studies_and_validations_of_different_designs_are_side_by_side(tmp_path):
    def run(name, **settings):
        return plp.run(
            TABLE | {"name": name, "learners": RIDGE["learners"]} | settings,
            {"a": mixed_table(0)},
            tmp_path / str(settings),
            **QUIETLY,
        )

    def populations(*sources):
        report = plp.write_report(sources, tmp_path / f"report{len(list(tmp_path.iterdir()))}")
        rows = pd.read_csv(report.with_name("metrics.csv")).query("metric == 'auroc' and split != 'cv'")
        return rows.groupby("population").split.agg(sorted).to_dict()

    first, reseeded = run("first"), run("second", seed=1)
    narrow = run("narrow", table=TABLE["table"] | {"ignore": "x0"})
    apart = [
        plp.validate(one.model_files[0], {"b": mixed_table(1)}, tmp_path / f"apart{number}", **QUIETLY)
        for number, one in enumerate((first, reseeded, narrow))
    ]
    together = plp.validate([first.folder, narrow.folder], {"c": mixed_table(2)}, tmp_path / "together", **QUIETLY)
    both = ["external", "test"]
    assert populations(first, reseeded, *apart[:2]) == {"first": both, "second": both}
    assert populations(first, narrow, together) == {"first": both, "narrow": both}
    assert list(populations(apart[0], apart[2], together).values()) == [["external"] * 2] * 2
    with pytest.raises(plp.InputError, match="have one name but are of different studies: their 'seed' differ"):
        populations(first, run("first", seed=2))


def test_the_tables_and_figures_for_a_paper(opened, tmp_path):
    sites = {HOME: mixed_table(0, 2000), "other": mixed_table(1, 1500)}
    sites = {name: table.rename(columns={"kind": ODD}) for name, table in sites.items()}
    study = TABLE | {
        "learners": RIDGE["learners"],
        "evaluation": {"subgroups": ODD, "thresholds": 0.2, "instability": 20},
    }
    results = plp.run(study, sites, tmp_path, quiet=True)
    with opened(tmp_path / "report.html") as page:
        page.wait_for_selector("#characteristics table")
        assert page.locator("#characteristics .site").all_inner_texts() == list(sites)
        assert f"{ODD}, n (%)" in page.locator("#characteristics tbody th").all_inner_texts()
        cells = page.locator("#characteristics tr", has_text="X0, mean (SD)").locator("td").all_inner_texts()
        ill = sites["other"].query("y == 1").x0
        assert numbers(cells[5]) == pytest.approx([ill.mean(), ill.std()], abs=0.15)
        page.locator("#participants details:has(.attrition) summary").first.click()
        flow = page.wait_for_selector("[data-plot=flow] svg").text_content()
        assert "Training set" in flow and "1,500 entries" in flow
        page.locator("#leaders a").first.click()
        for name in ("precision_recall", "risk_distribution", "instability"):
            page.wait_for_selector(f"#one-model [data-plot={name}] svg")
        page.get_by_text("other: flagging at a risk of 20.0%").click()
        shown = page.locator("[data-layout=subgroupGaps] details[open]").last.locator("tbody td:nth-child(3)")
        exact = results.table("subgroup_metrics").query("evaluated_on == 'other' and split == 'external'")
        exact = 100 * exact.query("metric == 'sensitivity'").value
        assert [float(text.split("%")[0]) for text in shown.all_inner_texts()] == pytest.approx(exact.tolist(), abs=9)
        assert sum("gap" in text for text in shown.all_inner_texts()) == 2


def test_the_page_holds_every_digit_of_a_coefficient(tmp_path):
    results = plp.run(TABLE, {"a": mixed_table(0)}, tmp_path, **QUIETLY)
    shared = gathered(results, None)
    shared.tables["importance"]["importance"] = -12.3456789
    (tmp_path / "page.html").write_text(render(shared), encoding="utf-8")
    assert set(tables_of_report(tmp_path / "page.html")["importance"].importance) == {-12.3456789}
