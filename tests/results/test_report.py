"""What the report holds, read in Chromium with no network."""

import re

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
from tests.results.reading import assert_true_of, shown_table, text_of
from tests.results.recipient import tables_of_report

QUIETLY = {"report": False, "quiet": True}


def listed(page):
    return page.locator("#model-list tbody tr:visible")


def open_model(page, database, sampler):
    page.get_by_label("Developed on").select_option(database)
    page.locator("#model-filter").get_by_label("Sampler").select_option(sampler)
    assert listed(page).count() == 1
    listed(page).get_by_role("link").press("Enter")
    page.wait_for_selector("#one-model h1")
    return page.locator("#one-model")


def drawn_plots(page):
    return set(page.eval_on_selector_all("figure:has(g.role-mark > *)", "all => all.map(one => one.dataset.plot)"))


def test_the_summary_the_grid_and_the_list_of_awkward_sites(opened, awkward_run):
    aurocs = awkward_run.metrics.query("metric == 'auroc' and split != 'cv'").dropna(subset="value")
    tested = aurocs.query("split == 'test'").pivot(index="developed_on", columns="sampler", values="value")
    with opened(awkward_run.folder / "report-local.html") as page:
        median = text_of(page, "#verdict").split("In 3 comparisons, it changed the test AUROC by a median of ")[1]
        assert_true_of(median, (tested["undersample:1"] - tested["none"]).median(), is_exact=True)
        assert "6 tasks skipped" in text_of(page, ".problem.skipped")
        assert all(page.locator(part).bounding_box()["y"] < 720 for part in ("#best", "#verdict", ".problem.skipped"))
        # The other two sites hold only rows of the first, so its model is not validated there.
        assert page.locator("#sites td[style]").count() == 7
        for row in shown_table(page, "#sites .grid").to_dict("records"):
            sampler = next(iter(re.findall(r"undersample:\d+", row["Model"])), "none")
            own = aurocs[(aurocs.developed_on == row["Developed on"]) & (aurocs.sampler == sampler)]
            assert len(own)
            for one in own.itertuples():
                assert_true_of(row[f"on {one.evaluated_on}"], one.value, is_exact=True)
        assert "sampling_calibration" in drawn_plots(page)
        for is_descending in (True, False):
            page.get_by_role("button", name="Test AUROC").press("Enter")
            shown = [float(text.split()[0]) for text in shown_table(page, "#model-list")["Test AUROC"]]
            assert shown == pytest.approx(sorted(tested.to_numpy().ravel(), reverse=is_descending), abs=0.00051)
        for sampler in ("none", "undersample:1"):
            model = open_model(page, "part", sampler)
            table = shown_table(page, "[data-pivot] table").set_index("Measure")
            assert list(table)[:3] == ["part (test set)", HOME, "rest"]
            assert table.eventless.AUROC == "not estimable: there are no events"
            assert model.locator("figure svg").count() == 9 + (sampler != "none")
            assert ("Observed/expected before the correction" in table.index) == (sampler != "none")
            page.go_back()
            page.wait_for_selector("#models")
            assert listed(page).get_by_role("link").evaluate("link => link === document.activeElement")
        before = awkward_run.metrics.query("developed_on == 'part' and sampler == 'undersample:1' and split == 'test'")
        before = before.set_index("metric").loc["observed_expected_uncorrected", ["value", "lower", "upper"]]
        assert_true_of(table["part (test set)"]["Observed/expected before the correction"], *before, is_exact=True)


def test_odd_names_stay_text(opened, awkward_run):
    with opened(awkward_run.folder / "report.html") as page:
        assert page.title() == f"{ODD}: prediction report"
        assert page.locator("#summary h1").inner_text() == ODD
        assert HOME in page.locator("#characteristics .site").all_inner_texts()
        model = open_model(page, HOME, "none")
        assert model.locator("h1").inner_text() == f"{ODD}: ridge"
        assert any(text.startswith("home =</script>") for text in model.locator("svg text").all_text_contents())
        assert page.locator("main script, b").count() == 0


def test_a_single_model(opened, sites, tmp_path):
    results = plp.run({"target": EVERYONE, "outcomes": {"nausea": NAUSEA}} | RIDGE, {"a": sites["site1"]}, tmp_path)
    entries = [f"≈{(count + 5) // 10 * 10:,}" for count in results.table("attrition").entries]
    with opened(results.folder / "report.html") as page:
        assert "no sampled model to compare" in page.locator("#verdict").inner_text()
        assert page.locator("#sites, #whole .problem").count() == 0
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
        assert "calibration" in drawn_plots(page)
    assert "<table" in results._repr_html_()


def test_a_tables_report_claims_only_what_was_done(tmp_path):
    table = {"outcome": "y", "predictors": {"x0": "numbers", "kind": "categories"}}
    results = plp.run({"table": table}, {"a": mixed_table(0)}, tmp_path, **QUIETLY)
    page = render(gathered(results, None))
    assert "were 2 named columns" in page and "names no id" in page
    assert "by sex" not in page and "No person is on both sides" not in page


def test_every_plot_is_one_call_away(awkward_run, tmp_path):
    for name in ("forest_auroc", "learning", "sampling_calibration"):
        where = {} if "sampling" in name else {"developed_on": "part"}
        assert plp.plot(awkward_run, name, sampler="undersample:1", **where)._repr_svg_().count("<path") > 5
    saved = plp.plot(awkward_run, "calibration", developed_on="part", sampler="none").save(tmp_path / "plot.pdf")
    assert saved.read_bytes()[:4] == b"%PDF"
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
    with opened(monitoring_run.folder / "report-local.html") as page:
        assert page.locator("#drift .flag:visible").count() > 0
        drawn = drawn_plots(page)
    with opened(survival_run.folder / "report-local.html") as page:
        assert "By Friedman's test" in page.locator("#ranking").inner_text()
        for summary in page.locator("details[data-part]:has(figure) > summary").all():
            summary.press("Enter")
        page.wait_for_function("!document.querySelector('#whole figure:not(.filled)')")
        page.locator("#model-list a", has_text="automl").first.click()
        page.wait_for_selector("#one-model h1")
        drawn |= drawn_plots(page)
    # Other tests draw the rest.
    elsewhere = {"learning", "calibration_uncorrected", "covariate_sets", "decision_existing", "model_sizes"}
    assert PLOTS.keys() - drawn == elsewhere | {"instability", "sampling_calibration", "table_one"}
    assert plp.plot(survival_run, "sampling_wins")._repr_svg_().count("<path") > 5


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
        (difference,) = shown_table(page, "#covariate_set-tests")["Difference (95% CI)"]
        assert_true_of(difference.split(" (")[0], exact["women", "year"], is_exact=False)
        assert page.locator("#characteristics summary:visible").all_inner_texts() == ["nausea, women, year"]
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


def test_the_tables_and_figures_for_a_paper(opened, development_run):
    with opened(development_run.folder / "report-local.html") as page:
        assert page.locator("#characteristics .site").all_inner_texts() == ["north", "south"]
        cells = page.locator("#characteristics tr", has_text="X0, mean (SD)").locator("td").all_inner_texts()
        ill = mixed_table(1, 1500).query("y == 1").x0
        assert cells[5] == f"{ill.mean():.1f} ({ill.std():.1f})"
        page.locator("#participants details:has(.attrition) summary").first.click()
        flow = page.wait_for_selector("[data-plot=flow] svg").text_content()
        assert "Training set" in flow and "1,500 entries" in flow
        page.get_by_role("navigation").get_by_text("Existing models").click()
        page.locator("#model-list a", has_text="best_subset").first.click()
        page.locator(".contents").get_by_text("Gaps between subgroups").click()
        assert 0 < page.get_by_role("heading", name="Gaps between subgroups").bounding_box()["y"] < 200
        plots = {"decision_existing", "precision_recall", "risk_distribution", "instability", "model_sizes"}
        assert plots <= drawn_plots(page)
        page.get_by_text("south: flagging at a risk of 20.0%").click()
        shown = page.locator("[data-layout=subgroupGaps] details[open]").last.locator("tbody td:nth-child(3)")
        exact = development_run.table("subgroup_metrics").query("developed_on == 'north' and learner == 'best_subset'")
        exact = exact.query("split == 'external' and metric == 'sensitivity' and threshold == 0.2")
        for text, row in zip(shown.all_inner_texts(), exact.itertuples(), strict=True):
            assert_true_of(text, row.value, row.lower, row.upper, is_exact=True)
        assert sum("gap" in text for text in shown.all_inner_texts()) == 2


def test_the_page_holds_every_digit_of_a_coefficient(validation_run, tmp_path):
    shared = gathered(validation_run, None)
    shared.tables["importance"]["importance"] = -12.3456789
    (tmp_path / "page.html").write_text(render(shared), encoding="utf-8")
    assert set(tables_of_report(tmp_path / "page.html")["importance"].importance) == {-12.3456789}
