"""The exact report and the one that may be shared: what each holds, and how both are written."""

import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

import omop_plp as plp
from omop_plp._utils.errors import InputError
from omop_plp._utils.spreadsheets import frame_to_csv
from omop_plp.cli import main
from omop_plp.evaluation.thresholds import confusion_rates
from omop_plp.results.folder import LOCAL_REPORT, REPORT, REPORTS
from omop_plp.results.report.existing import existing_curves
from omop_plp.results.report.packing import table_file
from omop_plp.results.report.page import report_tables
from omop_plp.results.report.ranges import descriptions
from omop_plp.results.report.ranges.sizes import evaluation_sizes
from omop_plp.results.report.wording import held
from omop_plp.results.tables import EVALUATION
from omop_plp.workflows.gathering import gathered
from tests.helpers import TABLE, mixed_table
from tests.results.ranges import ranges_beside_exact
from tests.results.recipient import tables_of_report

STUDY = TABLE | {"learners": {"ridge": {"n_lambdas": 4}}}


def text_of(file):
    return file.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("run", "tables"),
    [
        ("development_run", {"metrics", "flagging", "subgroups", "subgroup_metrics", "table_one", "paired_tests"}),
        ("validation_run", {"metrics", "flagging", "differences", "covariates"}),
        ("survival_run", {"metrics", "flagging", "subgroups", "tuning"}),
        ("monitoring_run", {"periods", "shifts"}),
        ("many_problems_run", {"metrics", "flagging", "populations"}),
    ],
)
def test_every_range_holds_the_exact_figure(run, tables, request, development_run):
    found = ranges_beside_exact(request.getfixturevalue(run))
    assert tables <= {*found.table}
    assert found[~found.holds].to_dict("records") == []


def test_the_range_of_a_case_mix_allows_for_its_two_digits(validation_run):
    shown = report_tables(gathered(validation_run, None))
    rows = shown["differences"][:2].assign(covariate_id=None, item=["share female", "mean age"], is_share=[True, False])
    rows = rows.assign(development=[0.61, 9.5], here=[0.6625, 12.0], difference=[0.11, np.nan])
    found = descriptions.RULES["differences"](rows, shown | {"sizes": evaluation_sizes(shown)})
    assert found["development_least"] == pytest.approx([0.605, 9.45])
    assert found["here_most"][1] == pytest.approx(12.5)


def test_a_higher_threshold_never_has_a_higher_range(development_run):
    shown = tables_of_report(development_run.folder / REPORT)["flagging"].dropna(subset="flagged_least")
    steps = shown.sort_values("threshold").groupby(list(EVALUATION))[["flagged_least", "sensitivity_most"]].diff()
    assert -1 < steps.max().max() < 1e-3


def test_flagging_everyone_has_no_specificity_whatever_the_last_bits_of_the_weights():
    rates = confusion_rates(0.1 + 0.2, 0.7 - 0.4, 0.3, 0.3, 0.01)
    assert (rates["specificity"], rates["flagged"], np.isnan(rates["npv"])) == (0, 1, True)


def test_ranges_are_narrow_where_the_counts_are_large(validation_run):
    shown = tables_of_report(validation_run.folder / REPORT)["metrics"].dropna(subset="value")
    widths = (shown.value_most - shown.value_least).groupby(shown.metric).max()
    assert 0 < widths["auroc"] <= 0.005
    assert 0 < widths["event_rate"] <= 0.02


@pytest.mark.parametrize(
    ("least", "most", "options", "text"),
    [
        (0.7831, 0.7834, {}, "0.783"),
        (0.781, 0.783, {}, "0.78"),
        (0.784, 0.786, {}, "0.78\N{EN DASH}0.79"),
        (0.5, 0.636, {"percent": True}, "50%\N{EN DASH}64%"),
        (11.475, 11.525, {}, "11.5"),
        (-0.003, 0.002, {"sign": True}, "\N{MINUS SIGN}0.003 to +0.002"),
    ],
)
def test_a_range_is_written_with_the_digits_that_hold(least, most, options, text):
    assert held(least, most, **options) == text


def test_what_is_written_is_true_of_any_value_in_the_range():
    for size, width, place in np.random.default_rng(0).uniform([-4, -5, 0.01], [3, 0, 0.99], (2000, 3)):
        least, most = 10**size, 10**size * (1 + 10**width)
        exact, ends = least + place * (most - least), held(least, most).split("\N{EN DASH}")
        if len(ends) == 2:
            assert float(ends[0]) <= exact <= float(ends[1])
        else:
            assert f"{exact:.{len(ends[0].partition('.')[2])}f}" == ends[0]


def test_the_local_report_holds_the_stored_figures_and_the_shared_one_says_nothing_more_than_an_export(
    development_run, tmp_path
):
    local = tables_of_report(development_run.folder / LOCAL_REPORT)
    stored = pd.concat([development_run.table("thresholds"), development_run.table("cutoffs")])
    both = local["flagging"].merge(stored, on=[*EVALUATION, "threshold"])
    assert len(local["flagging"]) == len(stored) <= len(both)
    np.testing.assert_allclose(both.sensitivity_x, both.sensitivity_y, atol=1e-6)
    assert sorted(local["populations"].events) == sorted(development_run.table("populations").events)
    assert "stays at the site" in text_of(development_run.folder / LOCAL_REPORT)

    plp.export(development_run, export := tmp_path / "export.zip")
    assert text_of(plp.write_report(export, tmp_path / "report")) == text_of(development_run.folder / REPORT)
    assert not (tmp_path / "report" / LOCAL_REPORT).exists()


def test_the_files_beside_a_report_are_written_as_pandas_writes_them(development_run):
    odd = pd.DataFrame({"text, odd": ['=a "b"\nc', "", "d,e"], "x": [0.1, np.nan, 1e-9]})
    odd["count"] = pd.array([1, None, 3])
    for table in (odd, odd[:0], development_run.metrics, development_run.table("models")):
        assert table_file(table) == frame_to_csv(table)


def test_no_report_enters_a_package_or_an_export(development_run, models_package, tmp_path):
    plp.export(development_run, tmp_path / "export.zip")
    for file in (models_package, tmp_path / "export.zip"):
        with zipfile.ZipFile(file) as archive:
            assert [name for name in archive.namelist() if name.endswith(".html")] == []


def test_a_site_sees_its_own_figures_exactly_beside_rounded_exports(development_run, validation_run, tmp_path, capsys):
    plp.export(development_run, export := tmp_path / "export.zip")
    out = tmp_path / "out"
    assert not main(["report", str(export), str(validation_run.folder), "--out", str(out), "--exact"])
    assert f"Report:  {out / LOCAL_REPORT}" in capsys.readouterr().out
    local, shared = (tables_of_report(out / name)["metrics"].dropna(subset="value") for name in (LOCAL_REPORT, REPORT))
    assert (local.value_least.isna() == (local.evaluated_on == "east")).all()
    assert shared.value_least.notna().all()
    assert "Figures from north and south came in an export" in text_of(out / LOCAL_REPORT)
    assert (pd.read_csv(out / "populations.csv").events % 10 == 0).all()

    assert main(["report", str(export), "--out", str(out), "--exact"]) == 2
    assert not main(["report", str(validation_run.folder), "--out", str(out)])
    assert "add --exact" in capsys.readouterr().out
    assert not (out / LOCAL_REPORT).exists()


def test_a_model_file_names_its_study_wherever_it_is_validated(development_run, tmp_path):
    model = shutil.copy(development_run.folder / "models/north.y.ridge.none.zip", tmp_path)
    results = plp.validate(model, {"east": mixed_table(2, 300)}, tmp_path / "out", report=False, quiet=True)
    assert gathered(results, None).about.study == "Wound infection"


def test_a_plot_is_rounded_unless_exact_is_asked_for_and_says_which(validation_run, tmp_path):
    shared, exact = (
        plp.plot(validation_run, "calibration", learner="ridge", developed_on="north", exact=is_exact).spec
        for is_exact in (False, True)
    )
    assert all(row["rows"] % 10 == 0 for row in shared["datasets"]["calibration_groups"])
    bins = validation_run.table("calibration").query("corrected and learner == 'ridge' and developed_on == 'north'")
    assert [row["observed"] for row in exact["datasets"]["calibration_groups"]] == pytest.approx([*bins.observed])
    assert "rounded" in shared["title"]["subtitle"][-1]
    assert "stays at the site" in exact["title"]["subtitle"][-1]
    plp.export(validation_run, tmp_path / "export.zip")
    with pytest.raises(InputError, match="An export has no exact figures"):
        plp.plot(tmp_path / "export.zip", "roc", exact=True)


@pytest.fixture(scope="module")
def few_events(tmp_path_factory):
    """The site `a` has about 20 test events, and `b` has too few for any test figure to be shared."""
    sites = {"a": mixed_table(0, 380, signal=1.5), "b": mixed_table(1, 150), "c": mixed_table(2, 900)}
    study = STUDY | {"evaluation": {"subgroups": "kind"}}
    return plp.run(study, sites, tmp_path_factory.mktemp("few"), quiet=True)


@pytest.mark.parametrize("name", REPORTS)
def test_a_roc_curve_encloses_the_auroc_or_the_page_says_why_there_is_none(few_events, name):
    tables = tables_of_report(few_events.folder / name)
    aurocs = few_events.metrics.query("metric == 'auroc' and split != 'cv'").set_index(list(EVALUATION)).value
    drawn = tables["curves"].query("is_drawn").groupby(list(EVALUATION))
    for key, curve in drawn:
        area = np.trapezoid(np.r_[0, curve.sensitivity[::-1]], np.r_[0, 1 - curve.specificity[::-1]])
        assert area == pytest.approx(aurocs[key], abs=0.025)
        assert (curve.risk_from > 0).sum() >= 3
    assert len(drawn) + len(tables["missing_curves"]) == len(aurocs)
    # The model of `b` is shrunk until its risks are nearly equal.
    assert len(drawn) == 6 if name == LOCAL_REPORT else 0 < len(drawn) < 6


def test_a_plot_says_why_a_curve_is_missing(few_events):
    spec = plp.plot(few_events, "roc", developed_on="b").spec
    assert spec["datasets"]["curves"] == []
    assert "b: The curves are withheld" in " ".join(spec["title"]["subtitle"])


def test_withheld_thresholds_and_subgroups_keep_their_rows_and_say_why(few_events):
    local, shared = (tables_of_report(few_events.folder / name) for name in (LOCAL_REPORT, REPORT))
    for name, figure in (("flagging", "sensitivity_least"), ("subgroups", "auroc")):
        assert len(shared[name].groupby(list(EVALUATION))) == len(local[name].groupby(list(EVALUATION))) == 9
        blank = shared[name][shared[name][figure].isna()]
        assert len(blank)
        assert blank.note.str.match("withheld: .").all()
    assert len(shared["flagging"]) == len(local["flagging"])
    assert ranges_beside_exact(few_events).holds.all()


def test_the_summary_says_which_leading_models_it_leaves_out(few_events):
    aurocs = few_events.metrics.query("metric == 'auroc' and split == 'test'").value
    assert f"of the 3 leading models is from {aurocs.min():.2f} to {aurocs.max():.2f}" in text_of(
        few_events.folder / LOCAL_REPORT
    )
    assert "the AUROC of 2 of the 3 leading models" in (page := text_of(few_events.folder / REPORT))
    assert "For the other it is withheld" in page


def test_both_reports_are_resumed_replaced_and_left_out_alike(tmp_path):
    def run(seed, report=True):
        plp.run(STUDY | {"seed": seed}, {"a": mixed_table(0, 200)}, tmp_path, report=report, quiet=True)
        return [(tmp_path / name).exists() for name in REPORTS]

    assert run(1) == run(1, report=False) == [True, True]
    (tmp_path / LOCAL_REPORT).write_text("edited")
    assert run(2, report=False) == [False, False]
    assert text_of(tmp_path / "earlier/1" / LOCAL_REPORT) == "edited"


def test_a_file_of_the_users_is_not_replaced_by_the_local_report(few_events, tmp_path):
    (tmp_path / LOCAL_REPORT).write_text("mine")
    with pytest.raises(InputError, match=LOCAL_REPORT):
        plp.run(STUDY, {"a": mixed_table(0, 200)}, tmp_path, quiet=True)
    with pytest.raises(InputError, match=LOCAL_REPORT):
        plp.write_report(few_events, tmp_path)
    assert [(file.name, text_of(file)) for file in tmp_path.iterdir()] == [(LOCAL_REPORT, "mine")]


def test_the_curves_against_an_existing_model_are_only_those_that_are_drawn(development_run):
    tables = report_tables(gathered(development_run, None))
    assert "ridge" in {*tables["existing_curves"].learner}
    tables["curves"] = tables["curves"].assign(is_drawn=tables["curves"].learner != "ridge")
    assert {*existing_curves(tables).learner} == {"best_subset", "old"}


def test_an_empty_model_says_so_and_a_count_of_people_is_not_called_few(tmp_path):
    table = mixed_table(0, 400)[["y", "x0"]].assign(x0=1.0, id=np.arange(400) // 10)
    study = STUDY | {"table": {"outcome": "y", "id": "id"}}
    folder = plp.run(study, {"a": table}, tmp_path, quiet=True).folder
    assert {*tables_of_report(folder / REPORT)["attrition"].persons} == {40}
    assert "Take care: empty model" in text_of(folder / LOCAL_REPORT)
    assert '"remarks": "The model is empty' in text_of(folder / LOCAL_REPORT)


@pytest.fixture(scope="module")
def monitored(tmp_path_factory):
    """Return a function that monitors a year in which this many of 1,000 rows have a flag that 19% had."""
    folder, rng = tmp_path_factory.mktemp("falling"), np.random.default_rng(0)

    def year(number, rows, flagged, level):
        table = pd.DataFrame({"id": np.arange(rows) + 10_000 * number, "date": f"{number}-06-01"})
        table["flag"], table["level"] = 1 * (np.arange(rows) < flagged), rng.normal(0, 1.5, rows)
        table["level"] += level - table.level.mean()
        return table.assign(y=1 * (rng.random(rows) < 0.12 + 0.2 * table.flag + 0.03 * (table.level - 11.4)))

    study = STUDY | {"table": {"outcome": "y", "id": "id", "date": "date", "risk_days": 1}}
    study |= {"name": "Flags", "split": {"test_fraction": 0}}
    model = plp.run(study, {"a": year(2018, 3000, 570, 11.37)}, folder / "model", report=False, quiet=True).folder
    later = year(2020, 1000, 0, 11.48)

    def monitor(flagged, report=True):
        table = later.assign(flag=1 * (later.index < flagged))
        return plp.monitor(model, {"a": table}, folder / str(flagged), by="year", report=report, quiet=True)

    return monitor


def test_a_flag_that_nearly_vanishes_is_named_first_with_its_direction(monitored):
    folder = monitored(3).folder
    local, shared = (tables_of_report(folder / name)["shifts"].set_index("name") for name in (LOCAL_REPORT, REPORT))
    for shifts in (local, shared):
        assert (shifts.index[0], shifts.direction.iloc[0], shifts.alert.iloc[0]) == ("flag", "fell", True)
    assert all("In that period “flag” fell" in text_of(folder / name) for name in REPORTS)
    assert all("<h1>Flags</h1>" in text_of(folder / name) for name in REPORTS)
    assert local.here["flag"] == pytest.approx(0.003)
    assert (shared.here_least["flag"], shared.here_most["flag"]) == (0, pytest.approx(0.016))
    assert 11.3 < shared.here_least["level"] <= 11.48 <= shared.here_most["level"] < 11.7


def test_the_row_of_a_rare_flag_is_the_same_for_any_count_from_0_to_14(monitored, tmp_path):
    rows = []
    for flagged in (0, 9, 14, 15):
        plp.export(monitored(flagged, report=False), export := tmp_path / f"{flagged}.zip")
        with zipfile.ZipFile(export) as archive:
            rows += [line for line in archive.read("shifts.csv").splitlines() if b",flag," in line]
    assert rows[0] == rows[1] == rows[2] != rows[3]
