"""What the report says of each kind of run, against what that run did. The HTML is enough for all of it."""

import html
import json
import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import omop_plp as plp
from omop_plp.evaluation.across_models.ranking import ranking_tables
from omop_plp.evaluation.across_models.sampling import choice_of
from omop_plp.results.report import best, criteria, overview, verdicts
from omop_plp.results.report.development import calibration_of
from omop_plp.results.report.horizons import horizon_of
from omop_plp.results.report.methods import methods_of
from omop_plp.results.report.omissions import with_ids_of_unnamed
from omop_plp.results.report.wording import ProblemNames
from omop_plp.results.report.work import Work
from omop_plp.study.model_key import ModelKey
from omop_plp.workflows.gathering import gathered
from tests.helpers import SIMULATED, TABLE, mixed_table, write_yaml

pytestmark = pytest.mark.xdist_group("report")

RIDGE = {"ridge": {"n_lambdas": 3}}
QUIETLY = {"report": False, "quiet": True}
# No report may say any of these unless it holds a development.
OF_DEVELOPMENT = ("We developed", "we tuned", "held out", "training median", "Candidate", "rebalanced by", "Riley")


class Page:
    """A report's markup without its scripts, and its words."""

    def __init__(self, folder, name="report.html"):
        self.source = (folder / name).read_text(encoding="utf-8")
        self.markup = re.sub(r"<(script|style)\b.*?</\1>", "", self.source, flags=re.DOTALL)

    def part(self, name):
        tag = re.search(rf'<(\w+) id="{name}"', self.markup)
        return self.markup[tag.start() : self.markup.index(f"</{tag[1]}>", tag.start())]

    def text(self, name):
        return words(self.part(name))

    def items(self, name, number=0):
        """Each item of a checklist: its topic, its evidence, and what is left to the authors."""
        table = self.part(name).split("<tbody>")[1 + number].split("</tbody>")[0]
        cell = re.compile(r"<t[hd]\b.*?</t[hd]>", re.DOTALL)
        rows = (list(map(words, cell.findall(row))) for row in table.split("<tr>"))
        return {row[0]: row[1:] for row in rows if row}

    def data(self, name):
        return json.loads(re.search(rf'id="{name}">(.*?)</script>', self.source, re.DOTALL)[1])


def words(markup):
    text = html.unescape(re.sub(r"<[^>]*>", " ", markup)).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(text.split())


@pytest.fixture(params=["report.html", "report-local.html"])
def read(request):
    """Every sentence must hold in both reports."""
    return lambda results: Page(getattr(results, "folder", results), request.param)


def methods(*results):
    return words(" ".join(methods_of(Work(gathered(results, None))).paragraphs.values()))


@pytest.fixture(scope="module")
def nested_run(tmp_path_factory):
    """Nested validation of times in years, with a competing event, no id, and a tuned ratio and selector."""
    table, rng = mixed_table(0, 900).drop(columns="id"), np.random.default_rng(0)
    table["y"] = table.y.mask((table.y == 0) & (rng.random(900) < 0.15), 2)
    study = {
        "table": {"outcome": "y", "time": "follow_up_years", "competing": 2},
        "survival": {"horizon": 4},
        "split": {"outer_folds": 2, "folds": 2},
        "learners": {"coxnet": {"l1_ratio": 0.5, "n_lambdas": 3}},
        "samplers": [{"undersample": {"ratio": {"tune": [2, 3]}}}, {"undersample": 100}],
        "selectors": {"t_test": {"keep": 4, "when": "before_sampling"}},
    }
    table["follow_up_years"] = rng.uniform(0.1, np.where(table.y > 0, 4, 12))
    return plp.run(study, {"a": table}, tmp_path_factory.mktemp("nested"), quiet=True)


@pytest.mark.parametrize("kind", ["development", "validation", "survival", "monitoring", "awkward", "nested"])
def test_every_link_leads_to_a_section_that_is_shown(request, read, kind):
    markup = read(request.getfixturevalue(f"{kind}_run")).markup
    shown = {name for name, rest in re.findall(r' id="([^"]+)"([^>]*)>', markup) if "hidden" not in rest}
    links = set(re.findall(r'href="#([a-z-]+)"', markup))
    assert len(links) > 4
    assert links <= shown


def test_a_development_with_an_existing_model(read, development_run):
    page = read(development_run)
    said = page.text("paragraph")
    for sentence in (
        "We developed 4 models on north and south, each on one of them. “old” is a published model.",
        "We held out 25% of persons, stratified by outcome, as a test set.",
        "ridge penalty and best-subset logistic regression (up to 3 predictors) by the pooled log-loss of 3-fold",
        "Class imbalance was left as it is.",
        "We scored “old”, unchanged, on the same test rows as our own models.",
        "development was repeated on bootstrap samples",
    ):
        assert sentence in said
    assert not re.search("horizon|censor|pooled by|updated|monitored|OMOP|selected", said)
    assert page.text("methods").count("Harrell") == 0
    origins = zip(development_run.table("models").learner, page.data("model-notes"), strict=True)
    assert {note["origin"] for learner, note in origins if learner == "old"} == {"A published model"}


def test_probast_has_two_parts_and_tripod_leaves_open_what_was_not_done(read, development_run):
    page = read(development_run)
    developing, evaluating, tripod = page.items("probast"), page.items("probast", 1), page.items("tripod")
    assert [number for number in developing if number[0] == "4"] == ["4.1", "4.2", "4.3", "4.4", "4.5"]
    assert [number for number in evaluating if number[0] == "4"] == [f"4.{number}" for number in range(1, 8)]
    assert (developing["4.1"][0], evaluating["4.2"][0]) == ("Sample size", "Sample size")
    assert "No person is on both sides" in evaluating["4.5"][1]
    assert "Setting and definitions" in tripod["16"][0]
    assert "case mix" not in " ".join(tripod["16"]).lower()
    assert "Case mix" in tripod["20c"][0]
    for number in ("12d", "12f"):
        assert tripod[number][1] == ""
        assert tripod[number][2].startswith("open")


def test_a_validating_site_claims_no_development(read, validation_run):
    page = read(validation_run)
    said = page.text("methods")
    assert "4 models were developed earlier, on north and south." in said
    assert "We validated models, unchanged, on east." in said
    assert [claim for claim in (*OF_DEVELOPMENT, "same test rows") if claim in said] == []
    assert "Development: quality" not in said
    assert not {"12a", "12b", "12c", "15", "22"} & page.items("tripod").keys()
    assert "Training set" not in page.text("participants")


def test_a_coordinators_report_says_who_did_what(pooled_folder):
    page = Page(pooled_folder)
    said = page.text("paragraph")
    assert "We developed 4 models on north and south" in said
    assert "We validated models, unchanged, on north, south, east and west." in said
    assert "developed earlier, on" not in said
    _, evidence, left = page.items("tripod")["12d"]
    assert "random effects" in evidence
    assert left == ""


def test_monitoring_describes_no_development(read, monitoring_run):
    page = read(monitoring_run)
    said, periods = page.text("methods"), monitoring_run.table("periods").query("rows > 0 and state != 'baseline'")
    assert f"We monitored a by quarter, from {periods.period.iloc[0]} to {periods.period.iloc[-1]}." in said
    assert [
        claim for claim in (*OF_DEVELOPMENT, "We validated", "Decision curves", "Brier score.") if claim in said
    ] == []


def test_a_mix_of_development_and_monitoring_has_both(survival_run, monitoring_run):
    said = methods(survival_run, monitoring_run)
    assert "We tested on entries from 2018-01-01" in said
    assert "We monitored a by quarter" in said
    assert "Against drift, we compared no remedy with higher weights for recent rows." in said


def test_a_published_model_that_is_validated_and_updated(tmp_path):
    terms = {"x0": {"column": "x0", "minus": 50, "coefficient": 0.07, "if_missing": "refuse"}}
    stated = TABLE | {"source": "Lee 1999", "terms": terms, "risk": {"intercept": -1.5}}
    file = write_yaml(tmp_path / "old.yaml", stated)
    page = Page(plp.validate(file, {"a": mixed_table(0)}, tmp_path / "out", update="intercept", quiet=True).folder)
    said = page.text("methods")
    assert "“old” is a published model (Lee 1999). Its development is not part of these results." in said
    assert [claim for claim in OF_DEVELOPMENT if claim in said] == []
    _, evidence, left = page.items("tripod")["12f"]
    assert "a new intercept at a" in evidence
    assert left == ""


def test_nested_validation_with_a_tuned_ratio_a_selector_and_a_competing_event(read, nested_run):
    page = read(nested_run)
    said = page.text("paragraph")
    for sentence in (
        "nested cross-validation: rows were tested in 2 outer folds",
        "random undersampling (with the ratio tuned among 2:1 and 3:1)",
        "by Welch's t-test (keeping 4, before sampling)",
        "A competing event was the value “2” in the column “y”.",
        "Cox regression had one model for each cause",
        "Models predicted y by 4 years.",
    ):
        assert sentence in said
    # The data already met 100:1, and a table without an id has no persons.
    assert not re.search(r"\b1:1|100:1|persons?\b", said)
    assert "Test set" not in page.text("participants")
    assert "Each was also tested once" in page.text("participants")
    assert len(re.findall(r"[ ≈]900 ", page.text("sample-size"))) == 2


def test_a_cox_model_claims_no_correction(read, nested_run):
    page = read(nested_run)
    assert set(nested_run.table("models").correction_intercept) == {0}
    assert "Breslow's baseline hazard of the unsampled training rows" in page.text("paragraph")
    assert not re.search("corrected|shift of the log-odds|calibrated by", page.text("paragraph"))
    assert [note["is_corrected"] for note in page.data("model-notes")] == [False, False]
    assert "after correction" not in page.markup


@pytest.mark.parametrize(
    ("training", "expected"),
    [
        ({}, {"none": "line", "undersample:1": "line"}),
        ({"calibrate": False}, {"none": "none", "undersample:1": "intercept"}),
        ({"correction": "formula"}, {"none": "none", "undersample:1": "shift"}),
    ],
)
def test_the_calibration_that_is_described_is_the_one_in_the_model(tmp_path, training, expected):
    study = TABLE | {"learners": RIDGE, "samplers": ["none", "undersample"], "training": training | {"rounding": False}}
    results = plp.run(study, {"a": mixed_table(0)}, tmp_path, **QUIETLY)
    work, saved = Work(gathered(results, None)), results.table("models").set_index("sampler")
    assert {one.key.sampler: calibration_of(one.recipe, one.approach.training) for one in work.developed} == expected
    for sampler, way in expected.items():
        intercept, slope, rows, events = saved.loc[
            sampler, ["correction_intercept", "correction_slope", "training_rows", "training_events"]
        ]
        assert (slope != 1) == (way == "line")
        assert (intercept == 0) == (way == "none")
        assert (intercept == pytest.approx(np.log(events / (rows - events)), abs=1e-6)) == (way == "shift")
    assert {key.sampler for key in work.corrected} == {"undersample:1"}


def test_two_studies_side_by_side_each_keep_their_methods(tmp_path):
    def run(name, **settings):
        study = TABLE | {"name": name, "learners": "logistic_regression"} | settings
        return plp.run(study, {"a": mixed_table(0)}, tmp_path / name, **QUIETLY)

    said = methods(run("first"), run("second", split={"test_fraction": 0}))
    assert "For the population first: We held out 25% of persons" in said
    assert "For the population second: No rows were held out" in said
    assert "We fitted logistic regression with fixed settings" in said
    assert "we tuned" not in said


def test_omop_methods_and_a_models_page_name_the_population(read, many_problems_run):
    page = read(many_problems_run)
    assert "An entry was a row of cohort 4 in the site's table “cohort”." in page.text("paragraph")
    problems = pd.DataFrame(page.data("problems")["problems"])
    (setting,) = problems.query("target == 'women' and population == 'half' and covariate_set == 'full'").setting
    assert setting.startswith("Target: women. Population: half. Covariate set: full. We included people")
    assert "(female; aged 18 to 120) who had at least 365 days of earlier observation" in setting
    assert setting.endswith("Risk window: from day 1 to day 180 after cohort entry.")


def test_cohort_criteria_and_competing_events_are_spelt_out():
    rules = {"prior_outcome_lookback_days": 90, "min_time_at_risk": 30}
    study = plp.load_study(SIMULATED | {"population": rules, "survival": {"competing": "seizure"}})
    (problem,) = study.problems
    entry = criteria.definition(problem.target_cohort)
    assert entry.startswith("the first ever diagnosis of “major depression”, with 365 days of observation before it")
    assert "at least 1 drug exposure of “antidepressant” (days \N{MINUS SIGN}30 to 30)" in entry
    assert "no diagnosis of “psychosis” (up to day \N{MINUS SIGN}1)" in entry
    assert "(looking back 90 days) and had more than 30 days at risk" in criteria.participants(problem)
    death, other = criteria.competing_events(problem)
    assert death == "a recorded death"
    assert "“seizure" in other
    assert horizon_of(problem).by == "by day 365"


@pytest.mark.parametrize(
    ("column", "by"),
    [("OS_MONTHS", "by 6 months"), ("days to death", "by 6 days"), ("holiday", "by 6 in the unit of “holiday”")],
)
def test_a_tables_unit_is_its_columns(column, by):
    study = plp.load_study({"table": {"outcome": "y", "time": column}, "survival": {"horizon": 6}})
    assert horizon_of(study.problems[0]).by == by


def test_a_survival_summary_has_the_horizon_and_the_c_index(nested_run):
    page = Page(nested_run.folder, "report-local.html")
    exact = nested_run.metrics.query("metric == 'harrell_c' and split == 'test'").value
    assert "AUROC by 4 years is" in page.text("trust")
    assert any(f"Harrell's C is {value:.2f}" in page.text("trust") for value in exact)
    for part in ("leaders", "model-list", "participants", "sampling", "sample-size"):
        assert "by 4 years" in page.text(part)


def drawn(results, name, **where):
    return plp.plot(results, name, **where)._repr_svg_()


def test_survival_plots_have_the_horizon_and_the_numbers_at_risk(survival_run, development_run):
    model = {"developed_on": "a", "learner": "coxnet", "sampler": "none", "remedy": "none"}
    assert words(drawn(survival_run, "calibration", **model)).count("risk by 30 days") == 2
    assert " by " not in words(drawn(development_run, "calibration", developed_on="north", learner="ridge"))
    plot = plp.plot(survival_run, "survival", **model)
    curves, text = pd.DataFrame(plot.spec["datasets"]["survival_curves"]), words(plot._repr_svg_())
    assert "Days of follow-up" in text
    assert "At risk in a At risk in b" in text
    at_the_end = curves.query("time == 30")
    assert len(at_the_end) == 4
    assert {f"{number:,}" for number in (*at_the_end.rows, *at_the_end.at_risk.astype(int))} <= set(text.split())


def test_a_drift_mark_is_only_on_the_measure_that_alerted(monitoring_run):
    alerts = monitoring_run.table("periods").alerts
    kinds = {"mean_risk": "mean risk", "auroc": "discrimination", "observed_expected": "calibration"}
    expected = {name: alerts.str.contains(kind).sum() for name, kind in kinds.items()} | {"event_rate": 0}
    assert expected["mean_risk"] > 0 == expected["auroc"]
    for name, marks in expected.items():
        assert plp.plot(monitoring_run, f"drift_{name}")._repr_svg_().count('fill="#b00020"') == marks


def test_the_drift_verdict_names_the_first_period_and_its_covariates(read, monitoring_run):
    first = monitoring_run.alerts.iloc[0]
    strongest = monitoring_run.table("shifts").query("alert and period == @first.period").iloc[0]
    assert (first.period, strongest["name"], strongest.here > strongest.development) == ("2019-Q1", "age", True)
    assert "first 2019-Q1: in mean risk and covariates. In that period “age” rose." in read(monitoring_run).text(
        "drifted"
    )


def summary(sampler="none", cv=0.7, **ratios):
    """A model from `a`, with an observed/expected and its interval at each site."""
    model = overview.ModelSummary(0, ModelKey("a", "y", "lasso", sampler), False, 5)
    model.scores["auroc", "cv", "a"] = overview.Score(cv)
    for site, ratio in ratios.items():
        split = "test" if site == "a" else "external"
        model.scores["auroc", split, site] = overview.Score(0.7, 0.65, 0.75, 500)
        model.scores["observed_expected", split, site] = overview.Score(*ratio)
    return model


def test_take_care_covers_other_sites():
    model = summary(a=(1, 0.9, 1.1), b=(0.78, 0.7, 0.87), c=(1.35, 1.2, 1.5), d=(1.3, 0.9, 1.9), e=(1.2, 1.1, 1.3))
    assert model.doubts == ["risks too high at b", "risks too low at c", "risks may be too low at d"]
    assert "Take care: risks too high at b; risks too low at c" in verdicts.trust([model], ProblemNames([]))


def test_the_grid_and_the_models_page_flag_a_miscalibrated_site(validation_run):
    page = Page(validation_run.folder, "report-local.html")
    are_low = (validation_run.metrics.query("metric == 'observed_expected'").value > 1.25).tolist()
    assert page.text("sites").count("risks too low") == sum(are_low) > 0
    assert ["risks too low at east" in note["doubts"] for note in page.data("model-notes")] == are_low


def test_the_summary_counts_the_leaders_that_it_cannot_show():
    said = verdicts.trust([summary(a=(1, 0.9, 1.1)), summary(), summary()], ProblemNames([]))
    assert "of 1 of the 3 leading models is 0.70. For the other 2 it is withheld or has no estimate." in said


def test_the_grid_shows_the_leading_model():
    models = [summary("none", 0.70), summary("undersample:1", 0.72), summary("oversample:1", 0.71)]
    assert overview.grids_of(models) == {"y": overview.leaders_of(models)} == {"y": [models[1]]}


def test_a_model_of_recent_rows_or_an_empty_one_does_not_lead_by_its_cross_validation():
    whole, recent, longer, empty = (summary(cv=cv) for cv in (0.70, 0.80, 0.75, 0.9))
    recent.key, longer.key = (
        one.key._replace(remedy=f"recent_window:{days}") for one, days in ((recent, 90), (longer, 365))
    )
    empty.key, empty.covariates = empty.key._replace(learner="ridge"), 0
    assert overview.leaders_of([recent, longer, empty, whole]) == [whole]
    assert overview.leaders_of([recent, longer]) == [longer]
    assert empty.doubts[0] == "empty model"


def test_a_withheld_score_is_called_so_and_does_not_make_an_empty_model_the_best():
    withheld = overview.Score(note="withheld: it could reveal a count under 10")
    empty, other = (
        summary(cv=0.5, a=(1, 0.9, 1.1)),
        overview.ModelSummary(1, ModelKey("b", "y", "lasso", "none"), False, 5),
    )
    empty.covariates = 0
    other.scores = {("auroc", *place): withheld for place in (("cv", "b"), ("test", "b"), ("external", "a"))}
    assert best.best_by_outcome([empty, other], [empty, other], []) == {"y": other}
    assert best.outcomes_with_withheld_rivals([empty, other]) == {"y"}
    assert (other.elsewhere("auroc"), other.doubts) == (withheld, ["AUROC withheld"])


def test_covariates_that_the_vocabulary_lacks_are_told_apart():
    table = pd.DataFrame({"covariate_id": [8507001, 1002], "name": ["gender = Unknown concept", "age"]})
    assert [*with_ids_of_unnamed(table).name] == ["gender = Unknown concept (covariate 8507001)", "age"]


def ranked(scores):
    """The ranks and the verdict, from the cross-validated and the test AUROC of each outcome, sampler and remedy."""
    rows = [
        ModelKey("a", outcome, "lasso", sampler, remedy=remedy)._asdict() | {"cv_auroc": cv, "value": test}
        for (outcome, sampler, remedy), (cv, test) in scores.items()
    ]
    table = pd.DataFrame(rows).assign(metric="auroc", split="test", chosen=True, sampling="applied")
    tables = defaultdict(lambda: table, agreement=pd.DataFrame(columns=["sampler", "against"]))
    ranks = ranking_tables(tables)["sampling_ranks"]
    return ranks, verdicts.ranking(ranks, table.sampler.unique())


def test_a_sampler_that_loses_to_every_twin_does_not_win():
    # Cross-validation picks the remedy that tests well for the sampler, and the one that tests badly for none.
    ranks, said = ranked(
        {
            ("y", "none", "none"): (0.80, 0.70),
            ("y", "none", "recent_weights"): (0.79, 0.76),
            ("y", "smote", "none"): (0.78, 0.69),
            ("y", "smote", "recent_weights"): (0.79, 0.74),
            ("y", "none", "recent_window:90"): (0.60, 0.50),
        }
    )
    assert ranks.sampler.tolist() == ["none", "smote"]
    assert ranks.gain.tolist() == pytest.approx([0, -0.015])
    assert "First place goes to no sampling" in said


@pytest.mark.parametrize(
    ("gains", "sentence"),
    [
        ((0, 0), "First place is a tie between no sampling and smote"),
        ((0.02, -0.02), "First place is a tie between no sampling and smote"),
        ((0.001, 0.001), "does no better than tie with no sampling"),
        ((0.02, 0.03), "First place goes to smote, with a mean rank of 1.0 of 2. Any order could be chance"),
    ],
)
def test_a_tie_is_called_a_tie(gains, sentence):
    scores = {(outcome, "none", "none"): (0.7, 0.7) for outcome in "xy"}
    scores |= {(outcome, "smote", "none"): (0.7, 0.7 + gain) for outcome, gain in zip("xy", gains, strict=True)}
    said = ranked(scores | {("x", "near_miss", "none"): (0.9, 0.9)})[1]
    assert sentence in said
    assert said.endswith("Left out for lack of an estimate on every data set: near_miss.")


def test_a_sampler_that_was_never_needed_is_not_ranked(read, awkward_run):
    assert "of 2." in read(awkward_run).text("ranking")
    assert "undersample:100" not in read(awkward_run).text("ranking")


def test_the_remedies_of_one_data_set_are_not_independent_evidence():
    keys = [ModelKey("a", "y", "lasso", "smote", remedy=f"recent_window:{days}") for days in range(8)]
    choice = choice_of(pd.DataFrame(keys).assign(auroc_change=np.linspace(0.01, 0.02, 8)))
    assert choice.tasks == 8
    assert np.isnan(choice.p_value)
