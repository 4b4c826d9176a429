"""In Chromium and Firefox, each kind of report shows the numbers of its CSV files."""

import pandas as pd
import pytest

from tests.results.reading import assert_true_of, follow, shown_table, text_of

MEASURES = {
    "AUROC": "auroc",
    "AUPRC": "auprc",
    "Observed/expected": "observed_expected",
    "Calibration slope": "calibration_slope",
    "Brier score": "brier",
}
RIDGE_LINK, IS_RIDGE = (
    "#model?developed_on=north&outcome=y&learner=ridge",
    "developed_on == 'north' and learner == 'ridge'",
)
AUROC = ["auroc", "auroc_lower", "auroc_upper"]
# Each browser reads one of a run's two reports. Both read the pooled one, and Chromium reads exact ones in other tests.
both_reports = pytest.mark.parametrize(
    ("opened_in_each", "is_exact"),
    [("chromium", False), ("firefox", True)],
    ids=["chromium-shared", "firefox-local"],
    indirect=["opened_in_each"],
)


def report(folder, is_exact):
    return folder / ("report-local.html" if is_exact else "report.html")


def check_performance(page, metrics, is_exact, measures=MEASURES):
    """The first table of the open model's page, against that model's rows of metrics.csv."""
    shown = shown_table(page, "#one-model [data-pivot] table").set_index("Measure")
    evaluations = metrics.groupby(["evaluated_on", "split"])
    assert len(evaluations) == shown.shape[1]
    for (database, split), own in evaluations:
        column = shown[{"cv": "Cross-validation", "test": f"{database} (test set)"}.get(split, database)]
        for title, metric in measures.items():
            row = own.set_index("metric").loc[metric]
            assert_true_of(column[title], row.value, row.lower, row.upper, is_exact=is_exact)
        if is_exact:
            assert column[["Rows", "Events"]].tolist() == [f"{row.rows:,.0f}", f"{row.events:,.0f}"]


def check_best(page, row, is_exact):
    (shown,) = shown_table(page, "#best table").to_numpy()
    assert shown[0].startswith(row.outcome) and shown[1].startswith(f"{row.learner} from {row.developed_on}")
    assert_true_of(shown[2], row.value, row.lower, row.upper, is_exact=is_exact)


@both_reports
def test_development(opened_in_each, development_run, is_exact):
    folder = development_run.folder
    metrics = pd.read_csv(folder / "metrics.csv")
    aurocs = metrics.query("metric == 'auroc'").set_index(["split", "developed_on", "learner"], drop=False).sort_index()
    with opened_in_each(report(folder, is_exact)) as page:
        listed = shown_table(page, "#model-list").set_index(["Developed on", "Learner"])
        assert len(listed) == len(aurocs.loc["test"]) == 6
        for key, row in aurocs.loc["test"].iterrows():
            assert_true_of(listed["Test AUROC"][key], row.value, row.lower, row.upper, is_exact=is_exact)
            assert_true_of(listed["External AUROC"][key], aurocs.loc["external"].value[key], is_exact=is_exact)
        if is_exact:
            check_best(page, aurocs.loc["test"].loc[aurocs.loc["cv"].value.idxmax()], is_exact)
        follow(page, RIDGE_LINK)
        check_performance(page, metrics.query(IS_RIDGE), is_exact)
        tested = f"{IS_RIDGE} and split == 'test'"
        flagging = shown_table(page, "[data-table=flagging] table").set_index("Risk of at least")
        for threshold, row in pd.read_csv(folder / "thresholds.csv").query(tested).set_index("threshold").iterrows():
            for title, rate in (("Flagged", row.flagged), ("Sensitivity", row.sensitivity)):
                assert_true_of(flagging[title][f"{threshold:.1%}"], rate, is_exact=is_exact)
        groups = shown_table(page, "[data-table=subgroups] table").set_index("Group")["AUROC (95% CI)"]
        assert list(groups.index) == ["a", "b", "c"]
        for row in pd.read_csv(folder / "subgroups.csv").query(tested).itertuples():
            assert_true_of(groups[row.group], row.auroc, row.auroc_lower, row.auroc_upper, is_exact=is_exact)


@both_reports
def test_validation(opened_in_each, validation_run, is_exact):
    metrics = pd.read_csv(validation_run.folder / "metrics.csv")
    with opened_in_each(report(validation_run.folder, is_exact)) as page:
        listed = shown_table(page, "#model-list").set_index(["Developed on", "Learner"])
        for row in metrics.query("metric == 'observed_expected'").itertuples():
            assert_true_of(listed["Observed/ expected"][row.developed_on, row.learner], row.value, is_exact=is_exact)
        if is_exact:
            aurocs = metrics.query("metric == 'auroc' and learner != 'old'")
            check_best(page, aurocs.loc[aurocs.value.idxmax()], is_exact)
        follow(page, RIDGE_LINK)
        check_performance(page, metrics.query(IS_RIDGE), is_exact)


@both_reports
def test_survival(opened_in_each, survival_run, is_exact):
    metrics = pd.read_csv(survival_run.folder / "metrics.csv")
    metrics = metrics.query("developed_on == 'a' and learner == 'coxnet' and sampler == 'none' and remedy == 'none'")
    link = "#model?developed_on=a&outcome=died&learner=coxnet&selector=anova:8"
    with opened_in_each(report(survival_run.folder, is_exact), link, is_awaited=False) as page:
        indices = {f"{name}\N{RIGHT SINGLE QUOTATION MARK}s C": f"{name.lower()}_c" for name in ("Harrell", "Uno")}
        check_performance(page, metrics, is_exact, MEASURES | indices)
        page.wait_for_selector("[data-plot=survival] .mark-line path")


@both_reports
def test_monitoring(opened_in_each, monitoring_run, is_exact):
    periods = pd.read_csv(monitoring_run.folder / "periods.csv").query("state == 'complete'")
    with opened_in_each(report(monitoring_run.folder, is_exact)) as page:
        assert periods.dropna(subset="alerts").period.iloc[0] == "2019-Q1"
        assert "2019-Q1" in text_of(page, "#drifted")
        shown = shown_table(page, "[data-table=periods] table").set_index("Period").loc[periods.period]
        assert shown.Alerts.tolist() == periods.alerts.fillna("").tolist()
        known = periods[shown.AUROC.str.contains(r"^\d").to_numpy()]
        assert len(known) >= (periods.auroc.count() if is_exact else 5)
        latest = known.iloc[-1]
        assert f"scored in {latest.period} at a" in text_of(page, "#best")
        assert_true_of(shown_table(page, "#best table").iloc[0, 2], *latest[AUROC], is_exact=is_exact)
        for row in known.itertuples():
            assert_true_of(shown.AUROC[row.period], row.auroc, row.auroc_lower, row.auroc_upper, is_exact=is_exact)
            assert_true_of(shown["Mean risk"][row.period], row.mean_risk, is_exact=is_exact)


def test_pooled(opened_in_each, pooled_folder, development_run, validation_run):
    folders = (development_run.folder, validation_run.folder, pooled_folder.with_name("west"))
    at_the_sites = pd.concat(pd.read_csv(folder / "metrics.csv") for folder in folders)
    pooled = pd.read_csv(pooled_folder / "pooled.csv").query(IS_RIDGE).set_index("metric")
    with opened_in_each(pooled_folder / "report.html", RIDGE_LINK, is_awaited=False) as page:
        check_performance(page, at_the_sites.query(IS_RIDGE), is_exact=False)
        shown = shown_table(page, "[data-table=pooled] table").set_index("Pooled validations")
        for title in ("AUROC", "Observed/expected", "Calibration slope"):
            row = pooled.loc[MEASURES[title]]
            assert shown.Sites[title] == "3"
            figure = shown["Estimate (95% CI)"][title].removeprefix("≈")
            assert_true_of(figure, row.value, row.lower, row.upper, is_exact=False)
        grid = shown_table(page, "#sites .grid")
        grid = grid.set_index(["Developed on", grid.Model.str.split().str[0]])
        for row in at_the_sites.query("metric == 'auroc' and split != 'cv'").itertuples():
            assert_true_of(grid[f"on {row.evaluated_on}"][row.developed_on, row.learner], row.value, is_exact=False)
