"""Drift: what alerts, what does not, and the remedies."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import omop_plp as plp
from omop_plp.simulate.drift import Drift
from omop_plp.simulate.plain_tables import surgery
from tests.helpers import SIMULATED, command, command_here, write_yaml

STUDY = {"table": {"outcome": "died", "id": "id", "date": "date", "risk_days": 30, "ignore": "true_risk"}}


def table(seed, rows=25_000, *drift):
    return surgery(rows, np.random.default_rng(seed), Drift(*drift))


def develop(rows, out, **settings):
    plp.run(STUDY | settings, {"a": rows}, out, report=False, quiet=True)
    return out


def watch(model, rows, out, name="later", **options):
    return plp.monitor(model, {name: rows}, out, **{"by": "year", "report": False, "quiet": True} | options)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    early = table(0, 40_000).assign(date=lambda rows: rows.date - pd.Timedelta(days=1826))
    return develop(early, tmp_path_factory.mktemp("model"))


def test_stable_data_do_not_alert_however_many_people_come(model, tmp_path):
    alerts = [
        len(watch(model, table(seed, size), tmp_path).alerts) for seed, size in enumerate([300, 3000, 30_000] * 4, 1)
    ]
    assert sum(map(bool, alerts)) <= 1
    growing = table(20, 50_000).query("date >= '2019-01-01' or id % 20 == 0")
    assert watch(model, growing, tmp_path, by="month").alerts.empty


@pytest.mark.parametrize(
    ("kind", "size", "alert"),
    [("case_mix", 1, "mean risk"), ("event_rate", 2.5, "calibration"), ("relationship", 1, "discrimination")],
)
def test_a_sudden_shift_alerts_from_its_first_period(model, tmp_path, kind, size, alert):
    rows = table(1, 25_000, "sudden", kind, pd.Timestamp("2018-01-01").date(), size)
    alerts = watch(model, rows, tmp_path).alerts
    assert alerts.period.iloc[0] == "2018"
    assert alert in alerts.alerts.iloc[0]
    assert watch(model, rows, tmp_path, until="2017-12-31").alerts.empty


def test_the_figures_are_those_of_each_periods_rows(model, tmp_path):
    rows = table(2)
    rows.loc[rows.date >= "2018-01-01", "measure_1"] += 0.5
    rows.loc[rows.date >= "2018-01-01", "history_1"] = 1
    results = watch(model, rows, tmp_path, since="2018-01-01")
    own = rows.assign(risk=plp.predict(model, rows, quiet=True).risk).query("date.dt.year == 2018")
    period = results.table("periods").set_index("period").loc["2018"]
    assert [period.rows, period.auroc, period.mean_risk] == pytest.approx(
        [len(own), roc_auc_score(own.died, own.risk), own.risk.mean()]
    )
    shifts = results.table("shifts").query("period == '2018'").set_index("name")
    assert set(shifts.index[:2]) == set(shifts.index[shifts.alert]) == {"measure_1", "history_1"}
    assert shifts.distance["measure_1"] == pytest.approx(
        stats.ks_2samp(own.measure_1, table(0).measure_1).statistic, abs=0.02
    )
    assert shifts.distance["history_1"] == pytest.approx(1 - table(0).history_1.mean(), abs=0.01)


def test_inputs_alert_before_outcomes_are_known(model, tmp_path):
    rows = table(3, 25_000, "sudden", "case_mix", pd.Timestamp("2019-01-01").date())
    for given in (rows, rows.assign(died=rows.died.mask(rows.date >= "2019-01-01")), rows.drop(columns="died")):
        last = watch(model, given, tmp_path).table("periods").iloc[-1]
        assert (last.period, last.state, np.isnan(last.auroc)) == ("2019", "outcomes pending", True)
        assert "covariates" in last.alerts
    assert watch(model, rows, tmp_path, until="2020-02-01").table("periods").state.iloc[-1] == "complete"


@pytest.mark.parametrize("has_ids", [True, False])
def test_training_rows_do_not_flatter(tmp_path, has_ids):
    rows = table(4, 12_000).assign(id=lambda rows: rows.id if has_ids else np.nan)
    forest = {"n_estimators": 30, "min_samples_leaf": 1, "min_samples_split": 2, "max_samples": 1}
    folder = develop(rows.query("date < '2018-01-01'"), tmp_path / "m", learners={"random_forest": forest})
    periods = watch(folder, rows, tmp_path / "out").table("periods")
    assert periods.auroc.max() < 0.95
    trained = plp.Results(folder).table("populations").iloc[0]
    assert periods.training_rows.sum() == trained.training_rows
    (elsewhere := tmp_path / "else/where").mkdir(parents=True)
    moved, renumbered = shutil.copy(next(folder.glob("models/*")), elsewhere), rows.assign(id=np.arange(12_000) + 10**6)
    pd.testing.assert_frame_equal(watch(folder, renumbered, tmp_path / "out").table("periods"), periods)
    states = watch(moved, renumbered, tmp_path / "out").table("periods").state
    assert states.tolist()[1:5] == ["only training rows"] * 3 + ["complete"]


def test_the_command_on_omop(tmp_path):
    (site,) = plp.simulate_sites(12_000, 1, tmp_path, 5, drift="sudden", drift_from="2019-01-01", drift_size=2)
    study = write_yaml(tmp_path / "s.yaml", SIMULATED | {"entries": {"before_date": "2018-01-01"}})
    plp.run(study, {"a": site}, tmp_path / "m", report=False, quiet=True)
    arguments = "monitor", tmp_path / "m", "--db", f"a={site}", "--by", "year", "--out", tmp_path / "out"
    assert command_here(*arguments, "--until", "2018-12-31", "--no-report").returncode == 0
    assert plp.Results(tmp_path / "out").table("periods").state.tolist()[-2:] == ["complete", "outcomes pending"]
    done = command(*arguments)
    assert (done.returncode, "DRIFT in 2019." in done.stdout) == (3, True)
    assert "drifted, first 2019" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    plp.export(tmp_path / "out", tmp_path / "e.zip")
    shared = pd.read_csv(plp.write_report(tmp_path / "e.zip", tmp_path / "r").with_name("periods.csv"))
    assert not (shared[["rows", "events", "training_rows"]] % 10).any(axis=None)


def test_the_remedies(tmp_path):
    """Events rise by half in the last year of training, and a laboratory changes its unit in the test period."""
    rows = table(6, 60_000, "sudden", "event_rate", pd.Timestamp("2018-01-01").date(), 2.5)
    rows.loc[rows.date >= "2019-07-01", "measure_1"] += 2
    remedies = [
        "none",
        "recent_weights",
        {"recent_window": 330},
        {"recalibrate": 330},
        {"standardise": ["training", "quarter"]},
    ]
    settings = {"split": {"by": "time", "test_from": "2019-01-01"}, "evaluation": {"before_and_after": "2019-07-01"}}
    results = plp.run(STUDY | settings | {"remedies": remedies}, {"a": rows}, tmp_path, quiet=True)
    ratios = (
        results.table("subgroups")
        .query("grouping == 'date'")
        .pivot(index="remedy", columns="group", values="observed_expected")
    )
    before, after = ratios["before 2019-07-01"], ratios["from 2019-07-01"]
    assert before["none"] > before["recent_weights"] + 0.08 > before["recalibrate:330"] + 0.16
    assert before[["recent_window:330", "recalibrate:330"]].tolist() == pytest.approx([1, 1], abs=0.15)
    assert after["standardise:training"] == after["none"] < 0.7 * after["standardise:quarter"]
    assert results.table("models").set_index("remedy").training_rows["recent_window:330"] < 12_000
    assert 'id="remedies"' in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_model_without_a_profile_is_refused_with_the_remedy(model, tmp_path):
    with pytest.raises(plp.InputError, match="no profile"):
        watch(replace(plp.load_model(model), profile=None), table(7, 500), tmp_path)


def test_a_later_test_period_is_no_baseline_and_codes_keep_their_values(tmp_path):
    rows = table(8, 30_000, "sudden", "relationship", pd.Timestamp("2018-01-01").date(), 2)
    rows = rows.assign(emergency=1 + (rows.emergency == "yes"), history_1=2 - rows.history_1)
    folder = develop(rows, tmp_path / "m", split={"by": "time", "test_from": "2018-01-01"})
    results = watch(folder, rows, tmp_path / "out", since="2018-01-01")
    assert results.alerts.set_index("period").alerts["2018"] == "discrimination"
    shifts = results.table("shifts").query("period == '2018'").set_index("name")
    for name in ("emergency", "history_1"):
        assert [shifts.development[name], shifts.here[name]] == pytest.approx([rows[name].mean()] * 2, abs=0.02)
