"""Rows that a model was developed on are never scored as unseen, and independent rows are never left out."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import omop_plp as plp
from tests.data import test_leaving as leaving
from tests.helpers import SIMULATED, TABLE, mixed_table

QUIETLY = {"report": False, "quiet": True}
FOREST = {
    "learners": {"random_forest": {"n_estimators": 10, "min_samples_leaf": 1, "min_samples_split": 2, "max_samples": 1}}
}
DATED = {"table": TABLE["table"] | {"date": "date"}}


def dated(seed, rows, start="2015-01-01"):
    """Unrelated sites have the same ids and dates."""
    return mixed_table(seed, rows).assign(date=pd.date_range(start, periods=rows))


def flags(seed, rows, count=3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(1 * (rng.random((rows, count)) < 0.4)).add_prefix("flag")
    return table.assign(id=np.arange(rows), y=1 * (rng.random(rows) < 0.1 + 0.15 * table.sum(axis=1) * 3 / count))


def renumbered(table):
    return table.sample(frac=1, random_state=0).assign(id=np.arange(len(table)) + 10**6)


def scored(results):
    return results.table("evaluations").query("split == 'external'")[["rows", "events"]].to_numpy().tolist()


def assert_skipped(models, site, out, name="b"):
    with pytest.raises(plp.InputError, match="developed on these rows"):
        plp.validate(models, {name: site}, out, **QUIETLY)
    assert set(plp.Results(out).table("skipped").cause) == {"trained_here"}
    assert plp.Results(out).metrics.empty


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forest")
    plp.run(DATED | FOREST, {"a": dated(0, 1500)}, folder / "results", **QUIETLY)
    return folder / "results", shutil.copy(next(folder.glob("results/models/*")), tmp_path_factory.mktemp("moved"))


def test_a_run_scores_only_the_rows_that_a_site_does_not_share(tmp_path):
    table = mixed_table(0, 900)
    sites = {"a": table[:600], "copy": renumbered(table[:600]), "b": renumbered(table[400:])}
    results = plp.run(TABLE | FOREST, sites, tmp_path, **QUIETLY)
    skipped = results.table("skipped")[["developed_on", "evaluated_on", "cause"]].to_numpy().tolist()
    assert skipped == [["a", "copy", "trained_here"], ["copy", "a", "trained_here"]]
    found = results.metrics.query("developed_on == 'a' and split == 'external' and metric == 'auroc'").iloc[0]
    new = table[600:]
    risks = plp.predict(tmp_path / results.table("models").file[0], new, quiet=True).risk
    assert [found.rows, found.events, found.value] == pytest.approx([300, new.y.sum(), roc_auc_score(new.y, risks)])
    assert "new rows alone" in found.note
    assert set(results.table("notes").database) == set(sites)


@pytest.mark.parametrize(
    "change",
    [
        renumbered,
        lambda rows: renumbered(rows).assign(x3=lambda rows: rows.x3 * 2),
        lambda rows: renumbered(rows).assign(date=lambda rows: rows.date + pd.Timedelta(days=4000)),
        lambda rows: renumbered(rows).assign(y=lambda rows: rows.y.to_numpy()[::-1]),
        lambda rows: renumbered(pd.concat([rows, rows])),
        lambda rows: renumbered(rows[:40]),
    ],
    ids=["renumbered", "other unit", "shifted dates", "other outcomes", "doubled", "a few"],
)
def test_a_changed_copy_is_known(forest, change, tmp_path):
    assert_skipped(forest[0], change(dated(0, 1500)), tmp_path)


@pytest.mark.parametrize("has_travelled", [False, True])
def test_a_refreshed_home_is_scored_on_its_later_rows(forest, has_travelled, tmp_path):
    model, later = forest[has_travelled], dated(1, 400, "2020-01-01")
    results = plp.validate(model, {"b": renumbered(pd.concat([dated(0, 1500), later]))}, tmp_path, **QUIETLY)
    assert scored(results) == [[400, later.y.sum()]]
    assert "not scored as unseen" in results.table("notes").note.item()
    assert_skipped(model, renumbered(dated(0, 1500)), tmp_path)


@pytest.mark.parametrize("has_travelled", [False, True])
def test_another_site_with_the_same_name_ids_and_dates_is_external(forest, has_travelled, tmp_path):
    results = plp.validate(forest[has_travelled], {"a": (other := dated(2, 1500))}, tmp_path, **QUIETLY)
    assert scored(results) == [[1500, other.y.sum()]]
    assert "different names" in results.table("notes").note.item()


@pytest.mark.parametrize("count", [3, 12])
def test_rows_that_people_share_by_chance(tmp_path, count):
    table, extra = flags(0, 3000, count), flags(1, 200, count)
    plp.run(TABLE | {"learners": "ridge"}, {"a": table}, tmp_path / "a", **QUIETLY)

    def validated(site):
        return scored(plp.validate(tmp_path / "a", {"b": site}, tmp_path / "b", **QUIETLY))

    for seed, rows in enumerate([100, 3000, 3000, 20_000], 2):
        assert validated(other := flags(seed, rows, count)) == [[rows, other.y.sum()]]
    assert_skipped(tmp_path / "a", renumbered(table), tmp_path / "b")
    if count > 3:
        assert validated(renumbered(pd.concat([table, extra]))) == [[200, extra.y.sum()]]
    assert validated(pd.concat([table[:1000], extra.assign(id=extra.id + 5000)])) == [[200, extra.y.sum()]]


def test_a_model_that_was_split_by_time_finds_its_home(tmp_path):
    study = {"table": DATED["table"] | {"risk_days": 30}, "split": {"by": "time"}}
    plp.run(study, {"a": dated(5, 1500)}, tmp_path / "a", **QUIETLY)
    plp.package(tmp_path / "a", tmp_path / "p.zip")
    assert_skipped(tmp_path / "p.zip", renumbered(dated(5, 1500)), tmp_path / "b")


def test_an_updated_model_has_seen_both_sites(forest, tmp_path):
    plp.validate(forest[0], {"b": dated(3, 1500)}, tmp_path / "updated", update="intercept", **QUIETLY)
    (moved := tmp_path / "moved").mkdir()
    shutil.copy(next(tmp_path.glob("updated/models/*")), moved)
    for model in (tmp_path / "updated", moved):
        for seed in (0, 3):
            assert_skipped(model, dated(seed, 1500), tmp_path / "out", "c")
        assert scored(plp.validate(model, {"c": dated(4, 1500)}, tmp_path / "out", **QUIETLY))[0][0] == 1500


def test_omop_rows_are_known_under_other_ids_and_other_covariates(tmp_path):
    (site,) = plp.simulate_sites(3000, 1, tmp_path, 3)
    study = SIMULATED | FOREST | {"samplers": ["none", {"undersample": 1}]}
    results = plp.run(study, {"a": site}, tmp_path / "a", **QUIETLY)
    with duckdb.connect(copy := shutil.copy(site, tmp_path / "copy.duckdb")) as db:
        for (table,) in db.sql("SELECT table_name FROM duckdb_columns WHERE column_name = 'person_id'").fetchall():
            db.execute(f"UPDATE {table} SET person_id = 900000 - person_id")
    paths = [tmp_path / "a" / file for file in results.table("models").file]
    (tmp_path / "b/c").mkdir(parents=True)
    moved = shutil.copy(paths[0], tmp_path / "b/c")
    for model in (paths[0], moved):
        assert_skipped(model, copy, tmp_path / "validated")

    def periods(model, database):
        return plp.monitor(model, {"b": database}, tmp_path / "watched", by="year", **QUIETLY).table("periods")

    expected = periods(paths[0], site)
    assert expected.training_rows.sum() == results.table("populations").training_rows.item()
    pd.testing.assert_frame_equal(periods(paths[0], copy), expected)
    pd.testing.assert_frame_equal(periods(moved, site), expected)
    with pytest.raises(plp.InputError, match="No row is left"):
        periods(moved, copy)
    assert set(plp.Results(tmp_path / "watched").table("periods").state) == {"baseline", "only training rows"}

    wider = plp.load_study(study).resolved()
    data = plp.extract(wider | {"covariates": [*wider["covariates"], "index_year"]}, copy)
    one, other = results.metrics.query("split == 'test' and metric == 'auroc'").value
    assert plp.compare(*paths, data, "nausea").set_index("metric").value["auroc"] == pytest.approx(one - other)
    with pytest.raises(plp.InputError, match="among one model's development data"):
        plp.compare(*paths, data, "nausea", "external")
    with pytest.raises(plp.InputError, match="known to be in the test set"):
        plp.compare(*map(plp.load_model, paths), data, "nausea")


def test_large_sites_that_share_a_few_people_lose_only_those(tmp_path):
    """From 20,000 rows, the sites are first compared whole."""
    own, other = leaving.people(1, 21_000), leaving.people(2, 21_000)
    sharing = pd.concat([other[:-150], own[-150:]]).assign(id=range(21_000))
    tables = {"own": own, "other": other, "sharing": sharing}
    folders = {name: leaving.site(tmp_path / name, table) for name, table in tables.items()}
    model = plp.run(leaving.STUDY, {"own": folders.pop("own")}, tmp_path / "run", **QUIETLY).folder
    rows = plp.validate(model, folders, tmp_path / "validated", **QUIETLY).table("evaluations")
    rows = rows.set_index("evaluated_on").rows
    assert rows["other"] == 21_000
    assert 21_000 - 160 <= rows["sharing"] <= 21_000 - 150
