"""People who leave early: which reading a site gets, and whether risks and metrics are the true ones."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import omop_plp as plp
from omop_plp.evaluation.metrics import METRICS, estimate, with_bootstrap
from omop_plp.evaluation.predictions import Predictions
from tests.helpers import DAY_0, GI_BLEED, metric

STUDY = GI_BLEED | {"covariates": ["gender", "age"]}


def people(seed, count, leaving=0.0, by_age=False, dying=0.0):
    """Days count from each person's index date. The true risk rises steeply with age."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 90, count)
    risk = expit(-2.4 + (age - 55) / 20)
    leaves = rng.random(count) < leaving * (0.2 + 1.6 * (age - 20) / 70 if by_age else 1)
    death = np.where(rng.random(count) < dying, rng.integers(1, 366, count), 9999)
    event = np.where(rng.random(count) < risk, rng.integers(1, 366, count), 9999)
    end = np.minimum(np.where(leaves, rng.integers(1, 365, count), rng.integers(400, 900, count)), death)
    columns = {"index": rng.integers(0, 1500, count), "age": age, "end": end, "event": event, "death": death}
    return pd.DataFrame(columns).assign(id=range(count), risk=risk, last_visit=end - rng.geometric(0.02, count))


def site(folder, table):
    """A folder of Parquet tables, with an outcome wherever it fell within observation."""
    folder.mkdir()
    table = table.assign(start=pd.Timestamp(DAY_0) + pd.to_timedelta(table["index"], "D"))
    selects = {
        "person": "id AS person_id, year(start) - age AS year_of_birth, 8507 AS gender_concept_id FROM t",
        "observation_period": "id AS person_id, on_day(start, -400) AS observation_period_start_date,"
        ' on_day(start, "end") AS observation_period_end_date FROM t',
        "cohort": "4 AS cohort_definition_id, id AS subject_id, on_day(start, 0) AS cohort_start_date,"
        " on_day(start, 0) AS cohort_end_date FROM t UNION ALL"
        ' SELECT 3, id, on_day(start, event), on_day(start, event) FROM t WHERE event <= least("end", 365)',
        "death": "id AS person_id, on_day(start, death) AS death_date FROM t WHERE death <= 365",
        "visit_occurrence": "id AS person_id, on_day(start, last_visit) AS visit_end_date FROM t",
        "concept": "8507 AS concept_id, 'male' AS concept_name",
    }
    with duckdb.connect() as db:
        db.register("t", table)
        db.execute("CREATE MACRO on_day(start, days) AS start::DATE + days::INT")
        for name, select in selects.items():
            db.sql(f"SELECT {select}").write_parquet(str(folder / f"{name}.parquet"))
    return folder


def population(folder, table, **rules):
    return plp.extract(STUDY | {"population": rules}, site(folder, table)).select("gi_bleed")


def rate(found):
    return np.mean(found.labels * (found.follow_up.weights if found.follow_up else 1))


def test_weights_by_hand(tmp_path):
    """One of the five who are at risk on day 100 is lost then, so the others count 5/4. A death is no loss."""
    table = people(0, 6).assign(
        end=[500, 100, 200, 500, 500, 250],
        event=[50, 9999, 9999, 300, 9999, 9999],
        death=[9999, 9999, 200, 9999, 9999, 260],
    )
    found = population(tmp_path / "a", table, leaving="censored")
    assert found.follow_up.weights.tolist() == pytest.approx([1, 0, 1.25, 1.25, 1.25, 1.25])
    assert found.left_early.tolist() == [False, True, False, False, False, False]
    as_before = population(tmp_path / "b", table, leaving="censored", death="censored")
    assert as_before.follow_up.weights.tolist() == pytest.approx([1, 0, 0, 2.5, 2.5, 0])
    assert population(tmp_path / "c", table, leaving="no_event").follow_up is None


@pytest.mark.parametrize(
    "learner",
    ["lasso", {"xgboost": {"n_estimators": 30, "max_depth": 2, "learning_rate": 0.2}}],
    ids=["lasso", "xgboost"],
)
@pytest.mark.parametrize("by_age", [False, True])
def test_risks_and_metrics_are_the_true_ones_when_half_leave(tmp_path, learner, by_age):
    table = people(1, 60_000, leaving=0.5, by_age=by_age)
    folder = site(tmp_path / "site", table)
    results = plp.run(STUDY | {"learners": learner}, {"a": folder}, tmp_path / "out", report=False, quiet=True)
    risks = plp.load_model(results.folder).predict(plp.extract(STUDY, folder))
    for group in (table.age < 60, table.age >= 60):
        assert risks[group].mean() == pytest.approx((table.event[group] <= 365).mean(), rel=0.05)
    assert metric(results, "event_rate") == pytest.approx(table.risk.mean(), rel=0.07)
    (sizes,) = results.table("populations").itertuples()
    assert sizes.leaving == "censored"
    assert sizes.event_rate_censored == pytest.approx((table.event <= 365).mean(), rel=0.03)
    assert sizes.event_rate_no_event < 0.8 * table.risk.mean()


@pytest.mark.parametrize("learner", ["lasso", "decision_tree"])
def test_a_group_in_which_everyone_leaves_keeps_its_true_risk(tmp_path, learner):
    """As at the age of retirement in claims, or in the last index year. Only its events are ever known in full."""
    table = people(6, 60_000)
    is_old = table.age >= 65
    table["end"] = table.end.mask(is_old, 1 + table.id % 364)
    folder = site(tmp_path / "site", table.assign(last_visit=table.end - table.id % 97))
    results = plp.run(STUDY | {"learners": learner}, {"a": folder}, tmp_path / "out", report=False, quiet=True)
    risks = plp.load_model(results.folder).predict(plp.extract(STUDY, folder))
    for group in (is_old, ~is_old):
        assert risks[group].mean() == pytest.approx(table.risk[group].mean(), rel=0.07)


def test_a_model_without_age_has_the_true_mean_risk_when_the_old_leave(tmp_path):
    table = people(8, 40_000, leaving=0.5, by_age=True)
    folder, study = site(tmp_path / "site", table), STUDY | {"covariates": ["gender", "index_month"]}
    results = plp.run(study, {"a": folder}, tmp_path / "out", report=False, quiet=True)
    risks = plp.load_model(results.folder).predict(plp.extract(study, folder))
    assert risks.mean() == pytest.approx(table.risk.mean(), rel=0.04)


def test_death_ends_the_risk(tmp_path):
    table = people(2, 40_000, leaving=0.3, dying=0.4)
    truth = (table.event <= table.death.clip(upper=365)).mean()
    found = population(tmp_path / "a", table)
    assert rate(found) == pytest.approx(truth, rel=0.04)
    exposure = found.follow_up.exposure_weights(np.ones(len(table)))
    assert np.average(found.labels, weights=exposure) == pytest.approx(truth, rel=0.04)
    assert rate(population(tmp_path / "b", table, death="censored")) > 1.15 * truth


@pytest.mark.parametrize("padding", [0, 60])
def test_periods_that_only_span_encounters_are_not_censoring(tmp_path, padding):
    table = people(3, 300, leaving=0.5).assign(index=lambda rows: rows["index"] * 30)
    assert population(tmp_path / "enrolment", table).leaving == "censored"
    table["last_visit"] = table.end - padding
    found = population(tmp_path / "encounters", table)
    assert (found.leaving, found.follow_up) == ("no_event", None)
    assert population(tmp_path / "stated", table, leaving="censored").follow_up.is_lost.sum() > 100


def test_people_who_never_come_back_stay_in_where_periods_only_span_encounters(tmp_path):
    table = people(4, 400).assign(index=lambda rows: rows["index"] * 30)
    has_event = table.event <= 365
    table["end"] = table.end.mask(~has_event & (table.id % 3 == 0), 0)
    table["last_visit"] = table.end
    found = population(tmp_path / "a", table)
    assert (len(found.rows), found.labels.sum(), found.time_at_risk.min()) == (400, has_event.sum(), 0)
    assert len(population(tmp_path / "b", table, leaving="no_event").rows) == (table.end > 0).sum()


@pytest.mark.parametrize("periods", ["cut", "left open", "spanning encounters"])
def test_the_end_of_the_database_is_censoring(tmp_path, periods):
    table = people(4, 40_000).assign(index=lambda rows: rows["index"] // 2)
    left = 760 - table["index"]
    table = table.assign(event=table.event.mask(table.event > left, 9999), end=table.end.clip(upper=left))
    table["last_visit"] = table.end - table.id % 40
    if periods == "left open":
        table["end"] = table.end.mask(table.end == left, 30_000 - table["index"])
    elif periods == "spanning encounters":
        table["end"] = table["last_visit"] = np.where(table.event <= 365, table.end, table.last_visit.clip(lower=1))
    found = population(tmp_path / "a", table)
    assert found.labels.mean() < 0.82 * table.risk.mean()
    assert rate(found) == pytest.approx(table.risk.mean(), rel=0.05)


def test_the_bootstrap_allows_for_censoring(tmp_path):
    table = people(5, 6_000, leaving=0.5)
    found = population(tmp_path / "a", table)
    p = Predictions(found.labels, logit(table.risk.to_numpy()), None, found.follow_up)
    formulas = {name: estimate(name, p) for name in METRICS}
    resampled = with_bootstrap(formulas, p, 400, seed=0)
    for name in ("auroc", "brier", "observed_expected", "calibration_slope", "event_rate"):
        error = formulas[name].standard_error
        assert resampled[name][1:3] == pytest.approx(formulas[name][1:3], abs=0.5 * error), name
