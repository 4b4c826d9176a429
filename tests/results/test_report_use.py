"""Using a report: on a phone, on paper, through links and as saved files."""

import gzip
import io
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import omop_plp as plp
from omop_plp.results import report
from omop_plp.results.report.plots import PLOTS
from tests.helpers import mixed_table
from tests.results.conftest import HOME, ODD
from tests.results.reading import follow, printed_pages, shown_table, text_of
from tests.results.recipient import tables_of_report

LOCAL, RIDGE_LINK = "report-local.html", "#model?developed_on=north&outcome=y&learner=ridge"
CHOOSE = """([name, value]) => {
    const select = document.querySelector(`#problem-filter [name=${name}]`);
    select.value = value;
    select.dispatchEvent(new Event("change", {bubbles: true}));
}"""
# Scrolls each table to its far end, and gives those whose last row's name is then out of view.
LOST_NAMES = """async () => {
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    const boxes = [...document.querySelectorAll(".scroll")].filter((box) => box.checkVisibility());
    const wide = boxes.filter((box) => box.scrollWidth > box.clientWidth + 1);
    const lost = wide.filter((box) => {
        box.scrollLeft = box.scrollWidth;
        const row = [...box.querySelectorAll("tbody tr")].findLast((one) => one.checkVisibility());
        const name = [...row.children].find((one) => one.checkVisibility()), at = name.getBoundingClientRect();
        const names = [...row.cells].slice(0, [...row.cells].findIndex((cell) => !cell.matches(".text")));
        return at.left < 0 || at.right > innerWidth || names.some((one) => !name.textContent.includes(one.textContent));
    });
    return [wide.length, lost.map((box) => box.textContent), document.documentElement.scrollWidth <= innerWidth];
}"""


def test_a_print_straight_after_opening_is_whole(opened_in_each, many_problems_run):
    with opened_in_each(many_problems_run.folder / LOCAL, "?target=women&population=year", is_awaited=False) as page:
        pages = printed_pages(page)
        assert not page.evaluate("() => document.querySelector('#participants details[open], #printed-models *')")
    text, chosen = " ".join(pages), "target == 'women' and population == 'year'"
    assert "Only part of the report is shown. Target: women. Population: year." in text
    # This runs down the margin, where the PDF's reader finds spaces within words.
    assert all("staysatthesite" in one.replace(" ", "") for one in pages)
    # Each flow diagram is under a fold. No other part of the report has these words in this order.
    populations = pd.read_csv(many_problems_run.folder / "populations.csv").query(chosen)
    for row in populations.itertuples():
        assert text.count(f"{row.test_rows:,} entries, {row.test_events:,} events") == len(populations) == 2
    covariates = pd.read_csv(many_problems_run.folder / "covariates.csv").query(f"{chosen} and covariate_set == 'full'")
    assert len(covariates) > 15
    assert [name for name in covariates.name.str.split(" relative to index: ").str[-1] if name not in text] == []
    assert text.count("Observed risk") == 2
    assert all(words in text for words in ("Entries, n", "Sources of data", "Calibration intercept"))


def test_a_long_list_is_shown_in_steps_and_printed_whole(opened, awkward_run):
    with opened(awkward_run.folder / LOCAL) as page:
        page.evaluate("document.querySelector('#model-list tbody').dataset.list = 2")
        page.get_by_role("button", name="Test AUROC").click()
        rows = page.locator("#model-list tbody tr:visible")
        assert rows.count() == 2
        assert page.locator("#models .more").inner_text() == "Show more (2 of 9 shown)"
        page.emulate_media(media="print")
        assert rows.count() == 9


def test_a_phone_shows_the_best_model_first_and_keeps_names_in_view(opened_in_each, many_problems_run):
    with opened_in_each(many_problems_run.folder / LOCAL, width=390) as page:
        assert re.search(r"nausea\s+ridge.*0\.\d{3}", text_of(page, "#best tbody"), re.DOTALL)
        assert 0 < page.evaluate("() => document.querySelector('#best table').getBoundingClientRect().bottom") < 600
        for link, fewest in ((None, 4), (page.evaluate("() => document.querySelector('#best a').hash"), 2)):
            if link:
                follow(page, link)
            wide, lost, does_page_fit = page.evaluate(LOST_NAMES)
            assert wide >= fewest and lost == [] and does_page_fit


def test_filters_survive_back_and_reload(opened_in_each, many_problems_run):
    def listed():
        return shown_table(page, "#model-list")[["Target", "Population", "Test AUROC"]].to_numpy().tolist()

    with opened_in_each(many_problems_run.folder / LOCAL, is_awaited=False) as page:
        follow(page, "#models", "#models")
        page.evaluate(CHOOSE, ["target", "women"])
        page.evaluate("() => document.querySelector('#model-list th:not(.text) button').click()")
        chosen = listed()
        assert [row[0] for row in chosen] == ["women"] * 4 and chosen == sorted(chosen, key=lambda row: row[2])[::-1]
        follow(page, page.evaluate("() => document.querySelector('#model-list a').hash"))
        page.reload()
        page.wait_for_selector("#one-model h1")
        for _ in range(2):
            page.go_back()
            page.wait_for_selector("#models")
            assert listed() == chosen
        page.reload()
        assert listed() == chosen and text_of(page, "#problem-filter output") == "4 of 8 problems"


def test_a_link_names_its_model_in_any_report_and_an_unknown_one_says_so(opened, development_run, tmp_path):
    with opened(development_run.folder / LOCAL) as page:
        link = page.locator("#model-list tr", has_text="south").get_by_role("link", name="ridge").get_attribute("href")
        assert link == "#model?developed_on=south&outcome=y&learner=ridge"
        for unknown, said in (
            (link.replace("ridge", "%3Cb%3E"), "no such model. The link names: developed on “south”, outcome “y”"),
            ("#model-0", "nothing at the link #model-0"),
            ("#model?learner=ridge", "These have those names"),
        ):
            follow(page, unknown, f"#unknown-link:has-text('{said}')")
            assert page.locator("#summary").is_visible() and not page.locator("#unknown-link b").count()
        page.locator("#unknown-link li a").last.click()
        page.wait_for_selector("#unknown-link", state="hidden")
        assert page.url.endswith(link)
    # Here it is the only model, and there it was one of six.
    model = development_run.folder / "models/south.y.ridge.none.zip"
    alone = plp.validate(model, {"east": mixed_table(2)}, tmp_path, quiet=True)
    with opened(alone.folder / LOCAL, link) as page:
        assert page.title().startswith("y: ridge, from south")


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def saved_table(page, part):
    name, content = saved(page, page.locator(part).get_by_role("button", name="Save as CSV").first)
    return name, pd.read_csv(io.BytesIO(content))


def test_saved_files_say_what_they_hold_with_one_number_to_a_cell(opened, development_run):
    folder, study = development_run.folder, "local.wound-infection"
    aurocs = development_run.metrics.query("metric == 'auroc' and split == 'test'")
    with opened(folder / LOCAL) as page:
        name, table = saved_table(page, "#models")
        table = table.merge(aurocs, left_on=["Developed on", "Learner"], right_on=["developed_on", "learner"])
        assert name == f"{study}.model-list.csv" and len(table) == 6
        for title, column in (("Test AUROC", "value"), ("Test AUROC, lower", "lower"), ("Test AUROC, upper", "upper")):
            assert table[title].tolist() == pytest.approx(table[column].tolist(), abs=0.00051)
        name, table = saved_table(page, "#characteristics")
        row, x0 = table.set_index("Characteristic").loc["X0, mean (SD)"], mixed_table(1, 1500).x0
        assert name == f"{study}.y.table-1-north-south.csv"
        assert [row["south, All"], row["south, All, % or SD"]] == pytest.approx([x0.mean(), x0.std()], abs=0.051)
        assert "on south, observed/expected" in saved_table(page, "#sites")[1]
        page.locator("#tripod summary").click()
        assert not saved_table(page, "#tripod")[1].Evidence.str.endswith("See").any()
        follow(page, RIDGE_LINK)
        name, table = saved_table(page, "[data-table=flagging]")
        exact = development_run.table("thresholds").query("developed_on == 'north' and learner == 'ridge'")
        exact = exact.query("split == 'test' and threshold == 0.2").sensitivity.item()
        assert name == f"{study}.y-ridge-from-north.north-test-set.flagging.csv"
        assert table.set_index("Risk of at least, %")["Sensitivity, %"][20] == pytest.approx(100 * exact, abs=0.051)
        name, content = saved(page, page.locator("[data-plot=roc] button"))
        words = list(ElementTree.fromstring(content).itertext())
        assert name == f"{study}.y-ridge-from-north.roc.svg"
        assert {"ROC curve", "Wound infection", "y: ridge, from north", "Sensitivity"} <= set(words)


def test_rounded_figures_and_odd_names_are_saved_as_numbers_and_text(opened, awkward_run):
    file = awkward_run.folder / "report.html"
    with opened(file) as page:
        name, content = saved(page, page.get_by_role("button", name="metrics.csv", exact=True))
        assert re.fullmatch(r"[\w-]+\.metrics\.csv", name)
        assert pd.read_csv(io.BytesIO(content)).equals(tables_of_report(file)["metrics"].drop(columns="part"))
        page.locator("#model-filter").get_by_label("Sampler").select_option("none")
        table = saved_table(page, "#models")[1]
        assert table.Outcome.tolist() == [f"'{ODD}"] * 3
        page.locator("#model-list tr", has_text=HOME).get_by_role("link").filter(visible=True).click()
        for part in ("[data-pivot]", "[data-table=flagging]"):
            table = saved_table(page, part)[1]
            assert any(", from" in title for title in table)
            texts = table.select_dtypes(exclude="number").iloc[:, 1:].stack().dropna()
            assert not texts.str.contains(r"\d\.\d").any()


def test_a_plot_that_python_saves_has_a_title(development_run):
    assert len({spec["title"] for spec in PLOTS.values()}) == len(PLOTS)
    svg = plp.plot(development_run, "calibration", developed_on="north", learner="ridge")._repr_svg_()
    assert {"Calibration", "north, y, ridge, none"} <= set(ElementTree.fromstring(svg).itertext())


def test_the_page_unpacks_every_kind_of_gzip_block(chromium):
    rng = np.random.default_rng(0)
    noise, skewed = rng.bytes(70_000), bytes(np.minimum(rng.geometric(0.3, 90_000), 255).astype(np.uint8))
    contents = [b"", b"short", b"a" * 1000, noise, skewed + noise[:30_000] * 2]
    cases = [(content, gzip.compress(content, level, mtime=0)) for content in contents for level in (0, 2, 9)]
    script = (Path(report.__file__).parent / "templates/gunzip.js").read_text(encoding="utf-8")
    with chromium([]) as page:
        unpack = f"all => {{ {script}\nreturn all.map((one) => gunzip(Uint8Array.fromHex(one)).toHex()) }}"
        assert page.evaluate(unpack, [packed.hex() for _, packed in cases]) == [content.hex() for content, _ in cases]
