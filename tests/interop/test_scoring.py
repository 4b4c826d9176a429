"""A risk only where the model applies, from `predict` and from the script."""

import json
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import psycopg2
import pytest
from scipy.special import expit, logit

import omop_plp as plp
from omop_plp.cli import main
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.drift.profile import profile_of
from omop_plp.models.drift.ranges import valid_range
from omop_plp.models.model import Columns, Model
from omop_plp.models.model_file import model_to_bytes
from omop_plp.models.predictors import Linear
from omop_plp.models.summaries import Development, Profile
from omop_plp.study.model_key import ModelKey
from omop_plp.study.study import Design
from tests.helpers import GI_BLEED, TABLE, contents, day, mixed_table, tidy, write_cdm

FIRST, UNOBSERVED = "Not the person's first entry", "Outside every observation period"
WASHOUT = "Observed for fewer than 365 days before entry (washout)"
FAR, UNSEEN = "Value far outside those in development: ", "Category not seen in development: "
# Each entry's person and day, and its reason under the default rules.
ENTRIES = [
    (1, 0, None),
    (1, 50, FIRST),
    (2, 0, WASHOUT),  # 364 days
    (3, 0, None),  # 365 days, and no follow-up
    (4, -950, UNOBSERVED),
    (4, 10, None),
    (5, 0, "Had the outcome before the risk window"),
    (6, 0, None),  # an outcome before observation, and one in the risk window
    (7, 0, UNOBSERVED),
    (8, 0, "Not in the table person"),
    (9, 0, FAR + "age"),
    (10, 0, FAR + "the patient's visits"),
    (11, 0, UNSEEN + "gender"),
    (12, 0, "No year of birth"),
]


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    periods = {person: (-900, 90) for person in range(1, 13) if person != 7} | {2: (-364, 90), 3: (-365, 0)}
    periods[4] = (-100, 90)  # it adjoins an earlier one
    born = {9: 1880, 12: None}
    return write_cdm(
        tmp_path_factory.mktemp("cdm"),
        person=[(one, born.get(one, 1960), 8532 if one == 11 else 8507) for one in range(1, 13) if one != 8],
        observation_period=[(1, -100, 60), (4, -900, -101), *((person, *days) for person, days in periods.items())],
        cohort=[(4, person, start, start) for person, start, _ in [ENTRIES[0], *ENTRIES]]
        + [(3, 5, 0, 0), (3, 6, -901, -901), (3, 6, 1, 1)],
        visit_occurrence=[(1, 9202, -5, -5), *((10, 9202, -number, -number) for number in range(1, 8))],
        concept=[],
    )


def cohort_model(**settings):
    """The log-odds are -2 and a half for each visit, in men of 20 to 120 with up to 6 visits."""
    study = plp.load_study(GI_BLEED | {"covariates": ["gender", "age_group", "visit_count"]} | settings)
    visits, one = 1000 + study.problems[0].covariates[2].analysis_id, np.ones(1)
    columns = Columns(np.array([visits]), ["the patient's visits"], one == 0, 0 * one, one, one, one)
    profile = {"rows": 100, "persons": 100, "until": 0, "having": [20], "means": [0.2], "bins": [[[], []]]}
    profile |= {"unseen_persons": 0, "risk_bins": None, "metrics": {}}
    profile |= {"ranges": [[0, 6]], "ages": [20, 120], "genders": [8507]}
    key, design = ModelKey("elsewhere", "gi_bleed", "lasso", "none"), Design.of_study(study)
    return Model(Linear(-2.0, one / 2), columns, Correction(), key, design, Development(), profile=Profile(**profile))


def reasons_of(table):
    return [reason if isinstance(reason, str) else None for reason in table.reason]


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        ({}, {}),
        ({"entries": {"first_only": True, "sample_persons": 1, "before_date": "2001-01-01"}}, {5: FIRST}),
        (
            {"population": {"first_exposure_only": False, "risk_window": [2, 30], "min_time_at_risk": 300}},
            {1: None, 7: "Had the outcome before the risk window"},
        ),
    ],
)
def test_predict_and_the_script_give_each_entry_a_risk_or_a_reason(request, cdm, tmp_path, engine, settings, changes):
    model = cohort_model(**settings)
    expected = pd.DataFrame(ENTRIES, columns=["subject_id", "cohort_start_date", "reason"])
    reasons = [changes.get(row, reason) for row, (_, _, reason) in enumerate(ENTRIES)]
    risks = np.where([bool(reason) for reason in reasons], np.nan, expit(-2 + (expected.subject_id == 1) / 2))
    expected = expected.assign(cohort_start_date=expected.cohort_start_date.map(day), risk=risks)
    if engine == "duckdb":
        location, connection = cdm, duckdb.connect()
        for table in cdm.glob("*.parquet"):
            connection.read_parquet(str(table)).create(table.stem)
    else:
        connection = psycopg2.connect(location := request.getfixturevalue("postgres").load(cdm))
    (cursor := connection.cursor()).execute(plp.convert(model, tmp_path / "score.sql", dialect=engine).read_text())
    ours = plp.predict(model, location, quiet=True)
    theirs = pd.DataFrame(cursor.fetchall(), columns=list(ours))
    connection.close()
    for found in map(tidy, (ours, theirs)):
        assert reasons_of(found) == reasons
        columns = ["subject_id", "cohort_start_date", "risk"]
        pd.testing.assert_frame_equal(found[columns], tidy(expected[columns]), check_dtype=False)


def test_dates_select_entries_but_the_first_is_judged_on_all(cdm, tmp_path):
    model = cohort_model()
    table = plp.predict(model, cdm, since=day(10), until=str(day(50)), explain=1, quiet=True)
    assert (table.subject_id.tolist(), reasons_of(table)) == ([1, 4], [FIRST, None])
    assert reasons_of(plp.predict(model, cdm, since=day(11), quiet=True)) == [FIRST]
    plp.predict(model, cdm, tmp_path / "none.csv", since=day(51), quiet=True)
    assert (tmp_path / "none.csv").read_text() == "subject_id,cohort_start_date,risk,reason\n"
    with pytest.raises(plp.InputError, match="is after until"):
        plp.predict(model, cdm, since=day(1), until=day(0))


def test_a_sites_study_changes_only_the_rules_that_it_states(cdm):
    model = cohort_model(population={"washout_days": 901})
    assert plp.predict(model, cdm, study=GI_BLEED, quiet=True).query("subject_id == 1").risk.isna().all()
    own = GI_BLEED | {"population": {"washout_days": 0}, "outcomes": {"other": {"table": "absent", "id": 1}}}
    assert plp.predict(model, cdm, study=own, quiet=True).dropna(subset="risk").subject_id.tolist() == [*range(1, 7)]


def test_an_outcomes_file_is_not_needed_where_no_outcome_is_read(cdm, tmp_path):
    (file := tmp_path / "events.csv").write_text(f"subject_id,cohort_start_date\n5,{day(0)}\n")
    outcomes = {"gi_bleed": {"cohort": str(file), "gender": [8507]}}
    for excludes in (False, True):
        model = cohort_model(outcomes=outcomes, population={"exclude_prior_outcome": excludes})
        (tmp_path / f"{excludes}.zip").write_bytes(model_to_bytes(model))
    file.unlink()
    assert plp.predict(tmp_path / "False.zip", cdm, quiet=True).query("subject_id == 5").risk.item() == expit(-2)
    with pytest.raises(plp.InputError, match=r"events\.csv"):
        plp.predict(tmp_path / "True.zip", cdm, quiet=True)


def patients(seed, rows):
    rng = np.random.default_rng(seed + 100)
    ward = rng.choice(["east", "west", *(f"rare {number}" for number in range(20))], rows, p=[0.49] * 2 + [0.001] * 20)
    return mixed_table(seed, rows).assign(crp=rng.lognormal(1, 1.5, rows), ward=ward)


@pytest.fixture(scope="module")
def developed(tmp_path_factory):
    study, out = TABLE | {"learners": "logistic_regression"}, tmp_path_factory.mktemp("developed")
    return plp.run(study, {"a": patients(0, 1500)}, out, report=False, quiet=True).folder


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [("x0", 999, FAR), ("x1", -999, FAR), ("flag", 2, FAR), ("crp", 1e9, FAR), ("kind", "d", UNSEEN)],
)
def test_a_value_unlike_any_in_development_gives_no_risk(developed, column, value, reason):
    model, table = plp.load_model(developed), patients(1, 200).drop(columns="y")
    usual = model.predict(plp.extract(TABLE, patients(1, 200)))
    table.loc[:9, column] = value
    found = plp.predict(model, table, explain=1, quiet=True)
    assert reasons_of(found) == [reason + column] * 10 + [None] * 190
    assert found[["risk", "contribution_1"]][:10].isna().all(axis=None)
    np.testing.assert_array_equal(found.risk[10:], usual[10:])
    assert column in found.attrs["drifted"]


def test_a_rare_category_is_not_listed_and_is_refused_only_once_it_is_common(developed):
    model = plp.load_model(developed)
    assert len(model.profile.categories["ward"][0]) == 2
    renamed = plp.predict(model, (table := patients(2, 300)).replace("east", "E"), quiet=True)
    assert renamed.risk.isna().tolist() == (table.ward == "east").tolist()


def test_a_model_without_stored_ranges_goes_by_its_means_and_spreads(developed):
    model, table = replace(plp.load_model(developed), profile=None), patients(3, 2000)
    table.loc[0, "x0"] = 999
    assert reasons_of(plp.predict(model, table, quiet=True)) == [FAR + "x0"] + [None] * 1999


SHAPES = {
    "normal": lambda rng, size: rng.normal(3, 1, size),
    "lognormal": lambda rng, size: rng.lognormal(0, 2, size),
    "heavy on both sides": lambda rng, size: rng.standard_t(3, size),
    "mostly zero": lambda rng, size: (rng.random(size) < 0.1) * rng.gamma(0.7, 900, size),
    "counts": lambda rng, size: rng.negative_binomial(0.3, 0.05, size).astype(float),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [200, 5000])
def test_ranges_hardly_ever_refuse_the_development_distribution(shape, size):
    rng = np.random.default_rng(0)
    later, ranges = SHAPES[shape](rng, 50_000), [valid_range(SHAPES[shape](rng, size)) for _ in range(50)]
    assert np.mean([np.mean((later < lowest) | (later > highest)) for lowest, highest in filter(None, ranges)]) < 2e-4


def test_a_range_gives_only_the_magnitude_of_the_largest_value():
    others = np.random.default_rng(0).normal(50, 10, 500)
    assert len({valid_range(np.r_[others, largest])[1] for largest in range(200, 400)}) <= 2


def test_the_profiles_metrics_pin_no_count_of_events(developed):
    model, data = plp.load_model(developed), plp.extract(TABLE, patients(0, 1500))
    log_odds, seen = logit(np.linspace(0.01, 0.1, 400)), []
    for events in range(15, 35):
        labels = np.isin(np.arange(400), np.arange(399, 0, -7)[:events])
        metrics = profile_of(model, data, np.arange(1500), Predictions(labels, log_odds), True).metrics
        assert metrics["observed_expected"][0] == pytest.approx(events / 22, abs=1.5 * metrics["observed_expected"][1])
        seen.append(json.dumps([metrics["event_rate"], metrics["observed_expected"]]))
    assert [seen.count(one) for one in dict.fromkeys(seen)] == [10, 10]


def test_small_batches_seldom_alert_and_drift_gives_status_3(developed, tmp_path, capsys):
    model, table = plp.load_model(developed), patients(4, 1500)
    batches = [table[start : start + size] for size in (1, 5, 30) for start in range(0, 1500, 150)]
    assert not any(plp.predict(model, batch, quiet=True).attrs["drifted"] for batch in batches)
    arguments = ["predict", str(developed), "--db", f"a={tmp_path / 'in.csv'}", "--out", str(tmp_path / "risks.csv")]
    table[:300].to_csv(tmp_path / "in.csv", index=False)
    assert main([*arguments, "--fail-on-drift"]) == 0
    table[:200].assign(x3=table.x3 + 10).to_csv(tmp_path / "in.csv", index=False)
    assert main([*arguments, "--fail-on-drift"]) == 3
    assert "drifted from the development data: x3." in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "risks.csv").risk.notna().sum() == 200
    assert main(arguments) == 0


def test_only_our_own_unchanged_output_is_replaced(developed, tmp_path):
    model, table = plp.load_model(developed), patients(5, 20)
    writers = {
        "risks.csv": lambda path: plp.predict(model, table, path, quiet=True),
        "score.sql": lambda path: plp.convert(cohort_model(), path),
        "export.zip": lambda path: plp.export(developed, path),
        "package.zip": lambda path: plp.package(developed, path),
    }
    for name, write in writers.items():
        write(path := tmp_path / name)
        write(path)
        (copy := tmp_path / f"copy of {name}").write_bytes(path.read_bytes())
        path.write_bytes(path.read_bytes() + b"\n")
        before = contents(tmp_path)
        for theirs in (path, copy):
            with pytest.raises(plp.InputError, match="Give another name"):
                write(theirs)
        assert contents(tmp_path) == before
    plp.predict(model, table, output := tmp_path / "output.csv", quiet=True)
    with pytest.raises(plp.InputError, match="is an input"):
        plp.predict(model, tmp_path / ".." / tmp_path.name / "output.csv", output)


def test_a_report_replaces_no_file_that_was_edited(tmp_path):
    results = plp.run(TABLE, {"a": mixed_table(0)}, tmp_path, quiet=True)
    earlier = (report := tmp_path / "report.html").read_bytes()
    assert plp.write_report(results, tmp_path, min_cell_count=50).read_bytes() != earlier
    report.write_bytes(edited := report.read_bytes() + b"<p>My notes</p>")
    with pytest.raises(plp.InputError, match="Give another name"):
        plp.write_report(results, tmp_path, min_cell_count=50)
    assert report.read_bytes() == edited


def test_an_unknown_ending_is_refused(cdm, tmp_path):
    with pytest.raises(plp.InputError, match=r"ending '\.docx'"):
        plp.convert(cohort_model(), tmp_path / "chart.docx")
    with pytest.raises(plp.InputError, match=r"ending '\.xlsx'"):
        plp.predict(cohort_model(), cdm, tmp_path / "risks.xlsx")
    assert not list(tmp_path.iterdir())
