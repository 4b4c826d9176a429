"""Time to event, against statsmodels, sums over all pairs, and a known hazard."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

import omop_plp as plp
from omop_plp.data.follow_up import FollowUp
from omop_plp.evaluation.metrics import estimate
from omop_plp.evaluation.predictions import Predictions
from omop_plp.evaluation.thresholds import learn_cutoffs, threshold_table
from tests.helpers import SIMULATED, metric

STUDY = {"table": {"outcome": "status", "time": "time", "ignore": "true_risk"}, "survival": {"horizon": 4}}
STUDY |= {"learners": {"coxnet": {"l1_ratio": 1, "n_lambdas": 20}}}


def cohort(seed, rows, death=0.0, loss=0.15):
    """Constant hazards, so the true risk has a closed form."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    ill, dead = 0.03 * np.exp(table.a + table.b / 2), death * np.exp(table.c + table.a / 2) + 1e-12
    times = np.array([rng.exponential(1 / loss, rows), rng.exponential(1 / ill), rng.exponential(1 / dead)])
    true_risk = ill / (ill + dead) * -np.expm1(-4 * (ill + dead))
    return table.assign(time=np.ceil(times.min(axis=0) * 50) / 50, status=times.argmin(axis=0), true_risk=true_risk)


def predictions(table):
    follow_up = FollowUp.until(4, table.time.to_numpy(), table.status.to_numpy())
    return Predictions(
        follow_up.status == 1, np.log(table.true_risk / (1 - table.true_risk)).to_numpy(), None, follow_up
    )


@pytest.mark.parametrize("l1_ratio", [1, 0.3])
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_the_objective_matches_an_independent_solvers(l1_ratio, form):
    table, copies = cohort(0, 300).assign(time=lambda rows: rows.time.round()), np.arange(300) % 3 + 1
    matrix = table[list("abcdef")].to_numpy()
    matrix = matrix if form == "dense" else 1.0 * (matrix > 0.8)
    rows = np.repeat(np.arange(300), copies)
    theirs, spread = (
        PHReg(table.time[rows].to_numpy(), matrix[rows], table.status[rows].to_numpy()),
        matrix[rows].std(0),
    )
    penalties = [0.05, 0.02, 0.002]
    ours = plp.CoxnetRegression(penalties, l1_ratio).fit(
        matrix if form == "dense" else sparse.csr_matrix(matrix), table[["status", "time"]], copies
    )
    for penalty, coefficients in zip(penalties, ours.coef_path_, strict=True):

        def objective(halves, penalty=penalty):
            beta = halves[:6] - halves[6:]
            l1, l2 = penalty * l1_ratio * spread, penalty * (1 - l1_ratio) * spread**2
            slope = -theirs.score(beta) / len(rows) + l2 * beta
            value = -theirs.loglike(beta) / len(rows) + l1 @ (halves[:6] + halves[6:]) + l2 @ beta**2 / 2
            return value, np.r_[l1 + slope, l1 - slope]

        best = optimize.minimize(objective, np.zeros(12), jac=True, bounds=[(0, None)] * 12, tol=1e-14).fun
        assert objective(np.r_[coefficients.clip(0), (-coefficients).clip(0)])[0] == pytest.approx(best, rel=1e-6)
    assert np.count_nonzero(ours.coef_) > 3


def test_the_weights_give_kaplan_meier_and_aalen_johansen():
    for death in (0, 0.1):
        follow_up = predictions(cohort(1, 500, death)).follow_up
        if death:
            theirs = CumIncidenceRight(follow_up.time, follow_up.status)
            times, risks = theirs.times, theirs.cinc[0]
        else:
            theirs = SurvfuncRight(follow_up.time, follow_up.status)
            times, risks = theirs.surv_times, 1 - theirs.surv_prob
        np.testing.assert_allclose(follow_up.cumulative_risk(times), risks, atol=1e-12)


@pytest.mark.parametrize("death", [0, 0.1])
def test_concordance_is_the_sum_over_all_pairs(death):
    p = predictions(cohort(2, 400, death))
    p.scores = p.scores.round(1)
    time, status, seen = p.follow_up.time, p.follow_up.status, p.follow_up.chance_uncensored
    outlasts = (time > time[:, None]) | ((time == time[:, None]) & (status != 1))
    agrees = (1 + np.sign(p.scores[:, None] - p.scores)) / 2
    for name, chance in (("harrell_c", np.ones(400)), ("uno_c", seen)):
        weights = (
            (status == 1)[:, None] * np.where(outlasts, 1 / chance[:, None], (status == 2) / chance) / chance[:, None]
        )
        assert estimate(name, p).value == pytest.approx((weights * agrees).sum() / weights.sum())


def test_heavy_censoring_leaves_the_metrics_and_their_coverage_alone():
    names = ("auroc", "uno_c", "brier", "observed_expected", "calibration_slope", "event_rate", "auprc")
    everyone = predictions(cohort(0, 300_000, 0.05, loss=1e-9))
    truth = {name: estimate(name, everyone).value for name in names}
    samples = [predictions(cohort(seed, 2500, 0.05, loss=0.25)) for seed in range(1, 201)]
    for name in names:
        found = pd.DataFrame([estimate(name, p) for p in samples])
        assert found.value.mean() == pytest.approx(truth[name], rel=0.025), name
        assert 0.91 <= ((found.lower <= truth[name]) & (truth[name] <= found.upper)).mean() <= 0.995, name
    benefits = [threshold_table(p, [0.15])[0]["net_benefit"] for p in (everyone, *samples)]
    assert np.mean(benefits[1:]) == pytest.approx(benefits[0], rel=0.04)
    assert np.mean([p.labels.mean() for p in samples]) < 0.75 * truth["event_rate"]


@pytest.mark.parametrize("death", [0, 0.15])
@pytest.mark.parametrize("sampler", ["none", "undersample", "oversample"])
def test_absolute_risks_are_the_true_ones(tmp_path, sampler, death):
    table = cohort(3, 20_000, death)
    study = STUDY | {"samplers": sampler, "table": STUDY["table"] | ({"competing": 2} if death else {})}
    results = plp.run(study, {"a": table}, tmp_path, report=False, quiet=True)
    risks = plp.predict(tmp_path, table, quiet=True).risk
    assert np.abs(risks - table.true_risk).mean() < 0.012
    theirs = CumIncidenceRight(table.time.to_numpy(), table.status.to_numpy())
    assert risks.mean() == pytest.approx(theirs.cinc[0][theirs.times <= 4][-1], rel=0.04)
    assert metric(results, "observed_expected") == pytest.approx(1, abs=0.1)
    curves = results.table("survival_curves").query("time == 4").set_index("group").risk
    assert curves["high risk"] > 3 * curves["lower risk"]


def test_a_classifier_is_calibrated_for_those_who_were_lost(tmp_path):
    table = cohort(4, 20_000, loss=0.3)
    plp.run(STUDY | {"learners": "lasso", "samplers": "undersample"}, {"a": table}, tmp_path, report=False, quiet=True)
    assert plp.predict(tmp_path, table, quiet=True).risk.mean() == pytest.approx(table.true_risk.mean(), rel=0.07)


def test_threshold_rules_by_hand():
    risks = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8])
    p = Predictions(np.array([0, 0, 1, 0, 0, 1, 1, 1], bool), np.log(risks / (1 - risks)))
    found = learn_cutoffs(p, np.array([0, 1, 0, 1, 1, 1, 0, 1]))
    assert found == {"mean": 0.45, "balanced": 0.6, "sensitivity": 0.6, "specificity": 0.6}


def test_nobody_at_the_horizon_is_no_estimate(tmp_path):
    short = cohort(5, 2000).query("time < 3")
    results = plp.run(STUDY, {"a": cohort(6, 2000), "short": short}, tmp_path, quiet=True)
    there = results.metrics.query("split == 'external'").set_index("metric")
    assert there.note["brier"] == "nobody was followed to the horizon"
    assert there.value["harrell_c"] > 0.7


def test_on_omop_death_competes(sites, tmp_path):
    study = SIMULATED | {
        "survival": {"competing": "death"},
        "learners": STUDY["learners"],
        "samplers": ["none", "undersample"],
    }
    population = plp.extract(study, sites["site1"]).population("nausea")
    with duckdb.connect(sites["site1"], read_only=True) as db:
        rows = population.merge(db.sql("SELECT person_id AS subject_id, death_date FROM death").df(), how="left")
    days = (rows.death_date - rows.cohort_start_date).dt.days
    dies_first = (days <= 365) & (rows.outcome_count == 0)
    assert dies_first.sum() > 5
    assert (rows.status == 2).tolist() == dies_first.tolist()
    assert rows.survival_time[dies_first].tolist() == days[dies_first].tolist()
    results = plp.run(study, sites, tmp_path / "out", quiet=True)
    assert results.metrics.query("metric == 'uno_c' and split == 'external'").value.min() > 0.52
    assert len(plp.package(results, tmp_path / "p.zip").models) == 4
    assert len(plp.predict(tmp_path / "out/models/site1.nausea.coxnet.none.zip", sites["site2"], quiet=True)) == 4000


def test_carvalhos_table_where_events_are_the_majority(shared, tmp_path):
    study = STUDY | {"table": {"outcome": "Status", "time": "Survival"}, "split": {"outer_folds": 5}}
    table = shared / "data/radiomics/Carvalho2018.csv"
    results = plp.run(study | {"samplers": ["none", "undersample"]}, {"a": table}, tmp_path, quiet=True)
    found = results.metrics.query("split == 'test'").pivot(index="sampler", columns="metric", values="value")
    rows = pd.read_csv(table)
    theirs = SurvfuncRight(rows.Survival, rows.Status)
    assert found.event_rate.tolist() == pytest.approx([1 - theirs.surv_prob[theirs.surv_times <= 4][-1]] * 2)
    assert found.observed_expected.tolist() == pytest.approx([1, 1], abs=0.05)
    assert found.event_rate.min() > 0.5


def test_recalibrating_on_recent_rows_allows_for_their_short_follow_up(tmp_path):
    table = cohort(7, 30_000, loss=1e-9).assign(entered=lambda rows: rows.index % 1000 / 100)
    is_cut = table.time > 10 - table.entered
    table = table.assign(time=table.time.mask(is_cut, 10 - table.entered), status=table.status.mask(is_cut, 0))
    table["entered"] = pd.Timestamp("2010-01-01") + pd.to_timedelta((365 * table.entered).round(), "D")
    study = STUDY | {"table": STUDY["table"] | {"date": "entered"}, "learners": "lasso"}
    results = plp.run(
        study | {"remedies": ["recent_weights", {"recalibrate": 1800}]}, {"a": table}, tmp_path, report=False
    )
    for file in results.table("models").file:
        assert plp.predict(tmp_path / file, table).risk.mean() == pytest.approx(table.true_risk.mean(), rel=0.07)


def test_a_rare_competing_event_withholds_the_model_and_short_follow_up_updates_nothing(tmp_path):
    study, table = STUDY | {"table": STUDY["table"] | {"competing": 2}}, cohort(8, 3000, death=0.0004)
    assert 0 < (table.query("time <= 4").status == 2).sum() < 10
    results = plp.run(study, {"a": table}, tmp_path / "a", report=False, quiet=True)
    assert len(plp.package(results, tmp_path / "p.zip").withheld) == 1
    short = cohort(9, 3000, death=0.1).assign(
        status=lambda rows: rows.status * (rows.time < 2), time=lambda rows: rows.time.clip(upper=2)
    )
    updated = plp.validate(tmp_path / "a", {"b": short}, tmp_path / "b", update="intercept", report=False, quiet=True)
    assert updated.table("skipped").reason.tolist() == ["it was not updated: nobody was followed to the horizon"]
