"""Reads the written files as a recipient would, looking for a count from 1 to 9."""

import base64
import gzip
import io
import json
import re
import zipfile

import duckdb
import numpy as np
import pandas as pd
import pytest

import omop_plp as plp
from omop_plp.models.training.split import Split
from omop_plp.results.sharing.aggregates import SHARED
from omop_plp.results.sharing.disclosure import release
from omop_plp.results.sharing.export import read_export
from omop_plp.results.tables import EVALUATION
from omop_plp.study.skipping import SHARED_REASONS
from tests.helpers import GI_BLEED, TABLE, mixed_table, write_yaml

COUNT = re.compile(r"rows|events|entries|persons|left_early|having|at_risk")
FIRST_ID = 7_700_000_000_001
NAME = '=HYPERLINK("x")'


def write_site(folder, seed):
    """Small cells wherever they can hide: rare and near-universal conditions, a rare sex, a few early exclusions."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(150, 1500))
    person = FIRST_ID + np.arange(size)
    sizes = [3, size - 2, *rng.integers(1, 25, 6), *rng.integers(30, size // 2, int(rng.choice([1, 12])))]
    has = np.array([rng.permutation(size) < count for count in sizes])
    risk = 1 / (1 + np.exp(rng.uniform(1.5, 3) - rng.normal(0.8, 0.6, len(sizes)) * (np.array(sizes) < size - 2) @ has))
    events = [(4, who, 0) for who in person] + [(4, who, 200) for who in person[: int(rng.choice([0, 0, 40]))]]
    for outcome, prior in ((1, 0), (2, rng.integers(1, 10))):
        events += [(outcome, who, 50) for who in person[rng.random(size) < risk]]
        events += [(outcome, who, -50) for who in person[size - prior :]]
    tables = {
        "person": {"person_id": person, "year_of_birth": rng.normal(1960, 12, size).astype(int)}
        | {"gender_concept_id": np.where(rng.permutation(size) < rng.choice([4, size // 2]), 8507, 8532)},
        "observation_period": {"person_id": person}
        | {"observation_period_start_date": np.where(np.arange(size) < 3, -100, -900)}
        | {"observation_period_end_date": np.where(rng.random(size) < 0.01, 300, 900)},
        "cohort": pd.DataFrame(events, columns=["cohort_definition_id", "subject_id", "cohort_start_date"]).eval(
            "cohort_end_date = cohort_start_date"
        ),
        "condition_occurrence": {"person_id": person[has.nonzero()[1]], "condition_concept_id": has.nonzero()[0] + 1}
        | {"condition_start_date": -5},
        "concept": {"concept_id": np.arange(len(sizes)) + 1, "concept_name": NAME},
    }
    folder.mkdir()
    for name, columns in tables.items():
        table = pd.DataFrame(columns)
        dates = {key: pd.Timestamp("2013-07-19") + pd.to_timedelta(table[key], "D") for key in table if "_date" in key}
        duckdb.from_df(table.assign(**dates)).write_parquet(str(folder / f"{name}.parquet"))
    return folder


@pytest.fixture(scope="module", params=range(8))
def released(request, tmp_path_factory):
    folder, seed = tmp_path_factory.mktemp("disclosure"), request.param
    study = {
        "name": NAME,
        "target": GI_BLEED["target"],
        "outcomes": {
            name: {"table": "cohort", "id": number} for name, number in [("one", 1), (NAME, 2)][: 1 + seed % 2]
        },
        "population": {"first_exposure_only": seed % 4 < 2},
        "covariates": ["gender", "condition_occurrence", *["age"] * (seed > 3)],
        "samplers": ["none", {"undersample": 1}],
        "evaluation": {"learning_curve": [0.3]},
    }
    sites = {name: write_site(folder / name, [seed, number]) for number, name in enumerate("ab")}
    results = plp.run(study, sites, folder / "out", report=False, quiet=True)
    plp.export(results, folder / "export.zip")
    with zipfile.ZipFile(folder / "export.zip") as archive:
        texts = {name: archive.read(name).decode() for name in archive.namelist()}
    tables = {name[:-4]: pd.read_csv(io.StringIO(text)) for name, text in texts.items() if name.endswith(".csv")}
    return results, tables, texts


def is_small(counts):
    return (np.abs(counts) > 0.5) & (np.abs(counts) < 9.5)


def test_no_count_or_difference_of_counts_is_small(released):
    _, tables, _ = released
    counts = pd.concat(table[name] for table in tables.values() for name in table if COUNT.search(name)).dropna()
    assert len(counts) > 100
    assert not is_small(np.subtract.outer(*[np.r_[0, counts.unique()]] * 2)).any()


def test_every_shared_whole_number_is_tested_as_a_count_or_is_known_to_be_none():
    whole = {name for columns, _ in SHARED.values() for name, kind in columns.items() if kind in (int, "Int64")}
    no_counts = {"covariate_id", "covariates", "listed", "points", "predictors", "rank", "shared", "step", "total"}
    assert {name for name in whole if not COUNT.search(name)} == no_counts


def test_shares_and_curves_give_back_only_rounded_counts(released):
    _, tables, _ = released
    covariates = tables["covariates"].merge(tables["populations"]).query("is_share")
    np.testing.assert_allclose(covariates.mean_with * covariates.events, covariates.having_with, atol=0.3)
    for _, curve in tables["curves"].groupby(list(EVALUATION)):
        for share, total in ((curve.sensitivity, curve.events.sum()), (curve.flagged, curve.rows.sum())):
            assert not is_small(np.diff(np.r_[share * total, 0])).any()
        np.testing.assert_allclose(curve.observed * curve.rows, curve.events, atol=0.3)


def test_each_published_cell_truly_holds_ten(released):
    results, tables, _ = released
    exact = results.table("risk_groups")
    for key, curve in tables["curves"].groupby(list(EVALUATION)):
        own = exact[(exact[list(EVALUATION)] == [name.removeprefix("'") for name in key]).all(axis=1)]
        true = own.groupby(np.searchsorted(curve.risk_from, own.risk_from + 1e-12))[["rows", "events"]].sum()
        assert min(true.events.min(), (true.rows - true.events).min()) >= 10
        *running, total = np.abs((true.events.to_numpy(int) - curve.events)[::-1].cumsum())
        assert max(running, default=0) <= 5
        # A test set's total is its stated share of the population's rounded count.
        assert total <= (11 if "test" in key else 5)
    shown = tables["subgroups"].replace({"outcome": {f"'{NAME}": NAME}})[[*EVALUATION, "grouping", "group"]].astype(str)
    groups = results.table("subgroups").merge(shown, how="left", indicator="shown").eval("others = rows - events")
    assert groups.query("shown == 'both'")[["events", "others"]].ge(10).all(axis=None)
    for _, own in groups.groupby([*EVALUATION, "grouping"]):
        if (own.shown == "both").any():
            assert not is_small(own.query("shown != 'both'")[["events", "others"]].sum().to_numpy(int)).any()


def test_no_figure_has_more_digits_than_its_error_warrants(released):
    results, tables, _ = released
    exact, shown = results.metrics, tables["metrics"]
    is_shown = shown.value.notna() & (exact.standard_error > 0)
    assert is_shown.sum() > 10
    places = np.ceil(-np.log10(exact.standard_error[is_shown] / 50))
    for name in ("value", "lower", "upper"):
        scaled = (shown[name][is_shown] * 10**places).dropna()
        np.testing.assert_allclose(scaled, scaled.round(), atol=1e-6)
    assert not is_small(exact[is_shown].eval("events", engine="python").astype(int)).any()
    assert not is_small(exact[is_shown].eval("rows - events", engine="python").astype(int)).any()


def test_the_event_rate_is_that_of_the_rounded_counts(released):
    rates = released[1]["metrics"].query("metric == 'event_rate'").dropna(subset="standard_error")
    assert len(rates)
    assert ((rates.value - rates.events / rates.rows).abs() <= rates.standard_error / 2).all()


def test_free_text_holds_no_number_from_the_data(released):
    """The only numbers are the minimum, the study's own settings, and those of fixed sentences."""
    _, tables, texts = released
    columns = {"metrics": "note", "models": "note", "notes": "note", "attrition": "description", "skipped": "reason"}
    said = [text for name, column in columns.items() for text in tables[name][column].dropna()]
    said += json.loads(texts["manifest.json"])["withheld"]
    numbers = set(re.findall(r"\d+", " ".join(said).replace("undersample:1", "").replace("of 0 or 1", "")))
    assert numbers <= {"0", "10", "364", "365"}
    assert not any(
        'lambda"' in one.replace("largest_lambda", "") for name in ("models", "tuning") for one in tables[name].settings
    )


def test_f1_and_the_smooth_curve_single_nobody_out(released):
    results, tables, _ = released
    local = results.table("evaluations")
    f1, smooth = (
        tables[name].replace({"outcome": {f"'{NAME}": NAME}}).merge(local, on=list(EVALUATION))
        for name in ("metrics", "smooth_calibration")
    )
    assert f1.query("metric == 'max_f1' and smallest_at_max_f1 < 10")[["lower", "standard_error"]].isna().all(axis=None)
    assert (smooth.rows > 50).all()


def test_no_id_date_path_or_formula_is_written(released):
    results, _, texts = released
    for name, text in texts.items():
        assert not re.search(rf"77000000\d{{5}}|2013-0|{re.escape(str(results.folder.parent))}", text), name
        if name.endswith(".csv"):
            cells = pd.read_csv(io.StringIO(text), dtype=str).stack().dropna()
            assert not any(re.match(r"[=+@]|-\D", cell) for cell in cells), name
    assert not re.search(r"(have|has) [1-9] ", texts["skipped.csv"])


def test_the_report_holds_only_what_the_export_does(tmp_path):
    study = GI_BLEED | {
        "outcomes": {"y": {"table": "cohort", "id": 2}},
        "covariates": ["gender", "condition_occurrence"],
    }
    site = write_yaml(tmp_path / "site.yaml", {"location": str(write_site(tmp_path / "a", 3)), "min_cell_count": 25})
    results = plp.run(study, {"a": site}, tmp_path / "out")
    plp.export(results, tmp_path / "export.zip")
    page = (results.folder / "report.html").read_text()
    assert page == plp.write_report(tmp_path / "export.zip", tmp_path / "again").read_text()
    packed = re.search(r'id="table-attrition"[^>]*>([^<]*)', page)[1]
    attrition = pd.read_csv(io.BytesIO(gzip.decompress(base64.b64decode(packed))))
    assert (attrition.entries % 25 == 0).all()
    assert (results.table("attrition").entries % 25 != 0).any()


def test_a_model_of_one_covariate_does_not_give_its_cells_away(tmp_path):
    person = np.arange(2000)
    rows = pd.DataFrame({"id": person, "y": 1 * (person < 300), "marker": 1 * ((person < 20) | (person >= 1996))})
    results = plp.run(TABLE, {"a": rows}, tmp_path / "out", report=False, quiet=True)
    assert results.metrics.query("split == 'test' and metric == 'auroc'").value.item() > 0.5
    assert "are withheld (test)" in plp.export(results, tmp_path / "export.zip")[0]
    with zipfile.ZipFile(tmp_path / "export.zip") as archive:
        assert pd.read_csv(archive.open("metrics.csv")).query("split == 'test'").value.isna().all()
        assert pd.read_csv(archive.open("covariates.csv")).empty


def test_a_failures_message_stays_at_the_site(tmp_path, monkeypatch):
    def fail(*_):
        raise ValueError("person 4711 in /home/me")

    monkeypatch.setattr("omop_plp.models.learners.penalised.Lasso.tune", fail)
    results = plp.run(TABLE, {"a": mixed_table(0)}, tmp_path / "out", quiet=True)
    plp.export(results, tmp_path / "export.zip")
    with zipfile.ZipFile(tmp_path / "export.zip") as archive:
        assert (
            pd.read_csv(archive.open("skipped.csv")).reason[0]
            == "it ended with an error; the site's own log has the details"
        )
    assert "/home/me" in results.table("skipped").reason[0]
    assert "1 task failed" in (page := (results.folder / "report.html").read_text())
    assert "/home/me" not in page


@pytest.mark.parametrize("seed", range(3))
def test_survival_thresholds_and_periods_give_no_small_count(tmp_path, seed):
    rng, size = np.random.default_rng(seed), 500 * 3**seed
    rows = mixed_table(seed, size).assign(
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.exponential(120, size).astype(int), "D")
    )
    rows = rows.assign(
        id=FIRST_ID + rows.id, time=np.where(rows.y, rng.integers(1, 12, size), rng.integers(4, 60, size))
    )
    study = {"table": {"outcome": "y", "time": "time", "id": "id", "date": "day"}, "survival": {"horizon": 12}}
    results = plp.run(
        study | {"learners": "coxnet"}, {"a": rows, "b": rows[::2]}, tmp_path / "run", report=False, quiet=True
    )
    later = rows.assign(day=rows.day + pd.Timedelta(days=2000), flag=1 * (rng.random(size) < 0.03))
    watched = plp.monitor(
        results.folder / "models/a.y.coxnet.none.zip", {"c": later}, tmp_path / "watch", by="month", report=False
    )
    plp.export([results, watched], tmp_path / "export.zip")
    tables = read_export(tmp_path / "export.zip").tables
    for name in ("survival_curves", "periods", "curves"):
        assert len(counts := tables[name].filter(regex="rows|events|at_risk").stack().dropna())
        assert not (counts % 10).any()

    keys = [*EVALUATION, "group"]
    true = results.table("survival_curves").merge(tables["survival_curves"][[*keys, "time"]])
    assert true.groupby(keys).events.diff().fillna(true.events).min() >= 10
    cells = results.table("cutoffs").merge(tables["cutoffs"][[*EVALUATION, "rule"]]).merge(results.table("evaluations"))
    assert len(cells)
    assert not any(
        is_small(cells.eval(cell, engine="python").astype(int)).any()
        for cell in ("flagged_events", "events - flagged_events")
    )

    exact = watched.table("periods").set_index("period")
    assert is_small(exact.events.dropna().astype(int)).any()
    for row in tables["periods"].query("state != 'baseline'").itertuples():
        if exact.rows[row.period] < 10:
            assert np.isnan(row.mean_risk)
        if not (np.isnan(row.auroc) and np.isnan(row.event_rate) and np.isnan(row.observed_expected)):
            assert not is_small(exact.events[row.period])
    shown = watched.table("shifts").merge(tables["shifts"].dropna(subset="here")[["period", "name"]])
    assert 0 < len(shown) < len(watched.table("shifts"))
    assert not is_small(shown.having.astype(int)).any()


def test_a_reworded_skip_reason_stays_at_the_site(tmp_path, monkeypatch):
    usual = Split.reason_to_skip

    def reworded(split):
        skip = usual(split)
        return skip and skip._replace(reason=f"seven, or {split.training_labels.sum()} people, fell ill")

    monkeypatch.setattr(Split, "reason_to_skip", reworded)
    few = mixed_table(1).assign(y=lambda rows: 1 * (rows.id < 9))
    results = plp.run(TABLE, {"a": mixed_table(0), "b": few}, tmp_path / "out", report=False, quiet=True)
    assert results.table("skipped").reason.tolist() == ["seven, or 7 people, fell ill"]
    plp.export(results, tmp_path / "export.zip")
    with zipfile.ZipFile(tmp_path / "export.zip") as archive:
        assert not any(b"fell ill" in archive.read(name) for name in archive.namelist())
    assert read_export(tmp_path / "export.zip").tables["skipped"].reason.tolist() == [
        SHARED_REASONS["few_training_events"]
    ]


@pytest.fixture(scope="module")
def one_model(tmp_path_factory):
    return plp.run(TABLE, {"a": mixed_table(0)}, tmp_path_factory.mktemp("one"), report=False, quiet=True)


def shared_with(results, **changes):
    """The shared tables of results whose tables have these columns changed."""

    class Changed(plp.Results):
        def table(self, name):
            return super().table(name).assign(**changes.get(name, {}))

    return release(Changed(results.folder)).tables


def test_parameters_are_unaltered_only_if_they_were_rounded_in_training(one_model):
    def importance(table):
        return np.where(table["rank"] == 0, -2.718, 0.1234)

    columns = {"rank": lambda table: np.arange(len(table)), "importance": importance, "value_if_missing": 51.25}
    for rounding, expected in ((True, [[-2.718, 51.25], [0.1234, 51.25]]), (False, [[-2.5, 51], [0.1, 51]])):
        tables = shared_with(one_model, models={"rounded": rounding}, importance=columns)
        assert tables["importance"][["importance", "value_if_missing"]][:2].to_numpy().tolist() == expected
        assert len(tables["models"].fit[0]) == (12 if rounding else 2)
    for column in ("rarest_covariate", "fewest_people"):
        tables = shared_with(one_model, models={column: 9})
        assert tables["importance"].empty
        assert tables["models"].correction_intercept.isna().all()


def test_rates_of_leaving_and_a_models_note_give_no_count(one_model):
    populations = {"rows": 604, "events": 123, "event_rate_no_event": 123 / 604, "event_rate_censored": 141.3 / 604}
    tables = shared_with(one_model, populations=populations, models={"note": "Only 7 of 1,023 people have x1."})
    assert tables["populations"][["event_rate_no_event", "event_rate_censored"]].iloc[0].tolist() == [0.2, 0.233]
    assert tables["models"].note[0] == "Only some of some people have x1."
    tables = shared_with(one_model, populations=populations | {"events": 4})
    assert tables["populations"][["events", "event_rate_no_event", "event_rate_censored"]].isna().all(axis=None)


def test_means_of_a_tables_flags_do_not_reveal_their_denominator(tmp_path):
    rng, is_ill = np.random.default_rng(0), np.arange(900) < 37
    flags = {f"flag_{n}": 1 * (rng.random(900) < np.where(is_ill, 0.5, 0.3)) for n in range(30)}
    results = plp.run(TABLE, {"a": pd.DataFrame(flags).assign(id=range(900), y=1 * is_ill)}, tmp_path, report=False)
    means = release(results).tables["covariates"].mean_with.to_numpy()
    assert len(means) > 20
    step = np.gcd.reduce((means * 10_000).round().astype(int)) / 10_000
    assert all((np.abs(means - (means * events).round() / events) <= step / 2).all() for events in range(35, 45))


def test_one_site_under_two_names_is_refused_and_two_of_one_size_are_not(one_model, tmp_path):
    rows = mixed_table(1)
    # The same outcomes, and so the same counts, with slightly different measurements.
    other = rows.assign(x0=rows.x0 + np.random.default_rng(0).normal(0, 3, len(rows)))
    for name, table in {"b": rows, "again": rows, "other": other}.items():
        plp.validate(one_model.folder, {name: table}, tmp_path / name, report=False, quiet=True)
    plp.export([tmp_path / "b", tmp_path / "other"], tmp_path / "export.zip")
    with pytest.raises(plp.InputError, match="'b' and 'again' are one site under two names"):
        plp.export([tmp_path / "b", tmp_path / "again"], tmp_path / "export.zip")


def test_a_model_of_one_flag_is_compared_by_its_shown_auroc(tmp_path):
    sets = {"full": "*", "flag": ["is_b"], "other_flag": ["is_high"]}
    rows = mixed_table(0, 3000).eval("is_b = 1 * (kind == 'b')\nis_high = 1 * (x0 > 50)", engine="python")
    results = plp.run(TABLE | {"covariate_sets": sets}, {"a": rows}, tmp_path, report=False, quiet=True)
    tables = release(results).tables
    aurocs = tables["metrics"].query("metric == 'auroc' and split == 'test'").set_index("covariate_set").value
    assert tables["pairs"][["against", "metric"]].to_numpy().tolist() == [["full", "auroc"]] * 2
    for pair in tables["pairs"].itertuples():
        assert pair.value == pytest.approx(
            aurocs[pair.covariate_set] - aurocs["full"], abs=(pair.upper - pair.lower) / 15
        )
        assert pair.upper < 0 < pair.q_value < 0.05
