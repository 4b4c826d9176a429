"""Pooled and combined models, on small tables whose truth is known."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import omop_plp as plp
from omop_plp.models.across_sites.combining import combined_model
from omop_plp.models.across_sites.scaling import Validations
from omop_plp.models.across_sites.unrecorded import unrecorded_columns
from omop_plp.results.sharing.export import read_export
from tests.helpers import SMALL_TREES, STORED, TABLE, command_here, contents, mixed_table

BOTH = {"across_sites": ["pooled", "combined"]}
INTERCEPTS = {"a": -2.6, "b": -1.6, "c": -0.8}
SENDABLE_TREES = {"learners": ["lasso", SMALL_TREES[1]], "training": {"min_leaf_persons": 10}}


def run(study, sites, out, **options):
    return plp.run(TABLE | study, sites, out, **{"report": False, "quiet": True, "jobs": 1} | options)


def model(results, developed_on, learner="lasso"):
    return plp.load_model(results.folder, f"{developed_on.lower()}.y.{learner}.none")


def log_odds(fitted, table):
    return logit(plp.predict(fitted, table, quiet=True).risk.to_numpy())


def slope_of(fitted, name):
    return fitted.coefficients.query("name == @name and term == 'value'").coefficient.sum()


def weights_of(parts):
    events = np.array([one.development.training_events for one in parts])
    return events / events.sum()


@pytest.fixture(scope="module")
def tables():
    """Their ids repeat, and their event rates differ."""
    return {name: mixed_table(seed, 1500, intercept=one) for seed, (name, one) in enumerate(INTERCEPTS.items())}


@pytest.fixture(scope="module")
def results(tables, tmp_path_factory):
    return run(BOTH | SENDABLE_TREES, tables, tmp_path_factory.mktemp("across"))


def test_each_site_scores_the_models_without_it_and_the_pooled_one_on_its_test_rows(results):
    rows = results.metrics.query("developed_on not in @INTERCEPTS and learner == 'lasso' and metric == 'auroc'")
    expected = {(f"{way}_without_{site}", site, "external") for way in BOTH["across_sites"] for site in INTERCEPTS}
    assert {*zip(rows.developed_on, rows.evaluated_on, rows.split, strict=True)} == expected | {
        ("pooled", site, "test") for site in INTERCEPTS
    }
    own, pooled = (results.predictions(developed_on=name, learner="lasso", split="test") for name in ("b", "pooled"))
    assert pooled.query("evaluated_on == 'b'").subject_id.tolist() == own.subject_id.tolist()


@pytest.mark.parametrize("learner", ["lasso", "xgboost"])
def test_a_combined_model_is_a_line_in_the_weighted_mean_of_its_parts(results, learner):
    parts, combined = [model(results, site, learner) for site in INTERCEPTS], model(results, "combined", learner)
    table = mixed_table(9).dropna()
    mean = weights_of(parts) @ [log_odds(one, table) for one in parts]
    assert log_odds(combined, table) == pytest.approx(combined.correction.apply(mean))
    assert combined.predictor.kind == ("linear" if learner == "lasso" else "ensemble")


def test_combined_risks_are_calibrated_at_a_typical_new_site(results, tmp_path):
    packed = plp.combine([plp.package(results, tmp_path / "sent.zip").path], tmp_path / "alone.zip", quiet=True)
    alone, table = plp.load_model(packed.path, "combined.y.lasso.none"), mixed_table(9, 20_000, intercept=-1.6)
    assert alone.development.settings["slope_from"] == "models"
    for fitted in (alone, model(results, "combined"), model(results, "pooled")):
        scores = log_odds(fitted, table)
        assert LogisticRegression(C=1e9).fit(scores[:, None], table.y).coef_.item() == pytest.approx(1, abs=0.12)
        assert table.y.mean() / expit(scores).mean() == pytest.approx(1, abs=0.17)


def test_the_largest_sites_validation_counts_least_since_it_is_of_the_others_models(results):
    large, *small = (model(results, site) for site in INTERCEPTS)
    counts = {"training_rows": 100_000, "training_events": 10_000}
    parts = [replace(large, development=large.development.model_copy(update=counts)), *small]
    alone = combined_model(parts, None).correction.slope
    at_a, at_b = (combined_model(parts, None, Validations({site: (1.5, 0.05)})).correction.slope for site in "ab")
    # The prior variance is 0.25^2. A site adds 0.05^2 + 0.1^2, and the large one about 1.4 times the prior's too.
    assert (at_a / alone, at_b / alone) == pytest.approx((1 + 0.5 / 2.6, 1 + 0.5 / 1.2), abs=0.01)


def test_nothing_of_a_site_reaches_the_models_without_it(results, tables, tmp_path):
    other = run(
        BOTH | SENDABLE_TREES | {"learners": ["lasso"]}, tables | {"c": mixed_table(7, 400, signal=2)}, tmp_path
    )
    before, after = (contents(one.folder / "models") for one in (results, other))
    unchanged = {name.partition(".")[0] for name in after if before[name] == after[name]}
    assert unchanged == {"a", "b", "combined_without_c", "pooled_without_c"}


@pytest.mark.parametrize("way", ["combined", "pooled"])
def test_a_renamed_site_with_new_ids_does_not_score_a_model_that_it_helped_to_build(results, tables, tmp_path, way):
    with zipfile.ZipFile(plp.package(results, tmp_path / "sent.zip").path) as package:
        files = [package.extract(name, tmp_path / "sent") for name in package.namelist() if f"/{way}" in name]
    sites = {"renamed": tables["b"].assign(id=lambda table: table.id + 5000), "b2": mixed_table(8, 1500)}
    scored = plp.validate(files, sites, tmp_path / "out", report=False, quiet=True).table("evaluations")
    assert set(scored.query("evaluated_on == 'renamed'").developed_on) == (
        {"combined_without_b"} if way == "combined" else set()
    )
    assert len(scored.query("evaluated_on == 'b2'")) == len(files)
    with pytest.raises(plp.InputError, match="Every row of these data"):
        plp.compare(files[0], model(results, "a"), plp.extract(TABLE, tables["b"]), "y", split="external")


def test_a_renamed_site_is_known_by_its_size_where_the_models_read_one_flag(tmp_path):
    def site(seed, rows=900):
        rng = np.random.default_rng(seed)
        flag = 1 * (rng.random(rows) < 0.4)
        return pd.DataFrame({"id": rng.permutation(rows), "flag": flag, "y": 1 * (rng.random(rows) < 0.1 + 0.3 * flag)})

    found = run(BOTH, {"a": site(0), "b": site(1)}, tmp_path / "run")
    with zipfile.ZipFile(plp.package(found, tmp_path / "sent.zip").path) as package:
        files = [
            package.extract(name, tmp_path) for name in package.namelist() if name.startswith(("models/c", "models/p"))
        ]
    sites = {"renamed": site(1).assign(id=range(900)), "new": site(2)}
    scored = plp.validate(files, sites, tmp_path / "out", report=False, quiet=True).table("evaluations")
    assert scored.query("evaluated_on == 'renamed'").developed_on.tolist() == ["combined_without_b"]
    assert len(scored.query("evaluated_on == 'new'")) == len(files) == 4


def test_shared_patients_are_not_scored_as_unseen(tables, tmp_path):
    shared = pd.concat([tables["a"][:700], mixed_table(8, 800).assign(id=lambda table: table.id + 5000)])
    found = run(BOTH, {"a": tables["a"], "b": tables["b"], "d": shared}, tmp_path).table("evaluations")
    assert found.query("developed_on.str.endswith('without_d')").rows.tolist() == [800, 800]
    tested = found.query("evaluated_on == 'd' and split == 'test'").set_index("developed_on").rows
    assert tested["pooled"] < tested["d"]


@pytest.mark.parametrize("learner", ["lasso", "logistic_regression", "ridge", "best_subset"])
def test_pooling_tells_a_sites_level_from_its_case_mix(tmp_path, learner):
    """`marker` only says which site a row is from, and `x` is higher where the intercept is lower."""
    rng, sites, levels = np.random.default_rng(0), {}, {"a": 0.0, "b": -1.5, "c": -3.0}
    for number, (name, level) in enumerate(levels.items()):
        x, marker = rng.normal(number, 1, (2, 2500))
        events = rng.random(2500) < expit(level - 1 + 0.8 * x)
        sites[name] = pd.DataFrame({"id": range(2500), "x": x, "marker": marker, "y": 1 * events})
    pooled = model(run({"across_sites": "pooled", "learners": [learner]}, sites, tmp_path), "pooled", learner)
    assert slope_of(pooled, "x") == pytest.approx(0.8, abs=0.1)
    assert slope_of(pooled, "marker") == pytest.approx(0, abs=0.07)
    assert pooled.development.site_intercepts == pytest.approx({"a": 1.5, "b": 0, "c": -1.5}, abs=0.25)
    for name, table in sites.items():
        assert expit(log_odds(pooled.at_site(name), table)).mean() == pytest.approx(table.y.mean(), rel=0.06)
    with pytest.raises(plp.InputError, match="It has one for: a, b, c"):
        pooled.at_site("d")


def test_a_column_that_a_site_lacks_is_not_taken_for_a_zero(tables, tmp_path):
    sites = tables | {"c": tables["c"].drop(columns="x0")}
    found = run(BOTH, sites, tmp_path / "run")
    sent = plp.combine(plp.package(found, tmp_path / "sent.zip").path, tmp_path / "alone.zip", quiet=True).path
    for fitted in (plp.load_model(sent, "combined.y.lasso.none"), model(found, "combined"), model(found, "pooled")):
        assert slope_of(fitted, "x0") == pytest.approx(1 / 12, rel=0.2)
        assert expit(log_odds(fitted, tables["b"])).mean() == pytest.approx(tables["b"].y.mean(), rel=0.3)
    validated = plp.validate(sent, {"c": sites["c"]}, tmp_path / "c", report=False)
    in_run, by_package = (one.metrics.query("developed_on == 'combined_without_c'").value for one in (found, validated))
    assert len(in_run) and in_run.tolist() == pytest.approx(by_package.tolist(), nan_ok=True)
    assert "x0" in set(validated.table("absent").name) and "no column 'x0'" in validated.table("notes").note.item()
    with pytest.raises(plp.InputError, match="has no column 'x0'"):
        plp.predict(model(found, "combined"), sites["c"])


def test_only_a_clear_effect_without_a_substitute_or_a_whole_analysis_counts_as_unrecorded():
    def lacked(effects, ids=(1102, 2102, 3102), events=(400, 400)):
        effects = np.array(effects, float)
        return unrecorded_columns(effects, effects != 0, np.array(events, float), np.array(ids), True)[1].tolist()

    assert lacked([[0.5, 0.3, 0.1], [0, 0.3, 0]]) == [True, False, False]
    assert not any(lacked([[0.5, 0.3, 0], [0, 0.3, 0.4]]))
    assert not any(lacked([[0.5, 0.3, 0.1], [0, 0.3, 0]], events=(30, 4000)))
    ids = [*range(102, 10_102, 1000), *range(410, 10_410, 1000)]
    assert lacked([[0.05] * 20, [0.05] * 10 + [0] * 10], ids) == [False] * 10 + [True] * 10
    assert not any(lacked([[0.05] * 20, [0.05] * 3 + [0] * 17], ids))


def test_a_withheld_model_is_no_part_and_no_difference_reveals_a_count(tables, tmp_path):
    strict = tmp_path / "c.csv"
    tables["c"].to_csv(strict, index=False)
    few = mixed_table(5, 200).assign(y=[1] * 4 + [0] * 196)
    sites = tables | {"c": plp.Site(location=str(strict), min_cell_count=500), "few": few}
    found = run(BOTH, sites, tmp_path / "run")
    assert "'c, y, lasso, none' is left out of the combined model" in (found.folder / "run.log").read_text()
    assert [part.key.developed_on for part in model(found, "combined").parts] == ["a", "b"]
    assert set(found.metrics.query("developed_on == 'combined'").evaluated_on) == {"c", "few"}

    pooled, counts = model(found, "pooled"), found.table("models").set_index("developed_on")
    assert set(pooled.development.site_intercepts) == {"a", "b", "c"}
    assert pooled.development.training_events == counts.training_events["pooled_without_few"]
    packed = plp.package(found, tmp_path / "sent.zip", min_cell_count=10)
    assert set(packed.withheld) == {f"pooled_without_{site}.y.lasso.none.zip" for site in sites}
    plp.export(found, tmp_path / "export.zip", min_cell_count=10)
    shared = read_export(tmp_path / "export.zip").tables
    assert "pooled" in set(shared["importance"].developed_on)
    assert not shared["importance"].developed_on.str.startswith("pooled_without").any()
    assert shared["metrics"].query("developed_on == 'pooled_without_a'").value.notna().any()


def test_an_estimator_of_the_users_is_pooled_and_not_combined(tables, tmp_path):
    found = run(BOTH | {"learners": [LogisticRegression()]}, {name: tables[name] for name in "ab"}, tmp_path)
    pooled, data = found.model(developed_on="pooled"), plp.extract(TABLE, tables["a"])
    assert pooled.at_site("a").predict(data).mean() == pytest.approx(tables["a"].y.mean(), rel=0.1)
    assert "combined model: an estimator of your own cannot be saved" in (tmp_path / "run.log").read_text()


def test_with_many_events_a_coarser_path_gives_the_risks_of_the_exhaustive_search(tmp_path):
    sites, new = {name: mixed_table(seed, 2000, intercept=0) for seed, name in enumerate("ab")}, mixed_table(9)
    fast, full = (
        model(run({"across_sites": "pooled", "training": {"search": search}}, sites, tmp_path / search), "pooled")
        for search in ("fast", "exhaustive")
    )
    assert fast.development.training_events > 1400
    assert np.abs(expit(log_odds(fast, new)) - expit(log_odds(full, new))).mean() < 0.005


def test_sites_too_small_for_a_model_can_be_pooled(tmp_path):
    sites = {
        name: mixed_table(seed, 150).assign(y=lambda t: 1 * (t.x0.rank() > 139)) for seed, name in enumerate("abc")
    }
    found = run(BOTH, sites, tmp_path, report=True)
    assert slope_of(model(found, "pooled"), "x0") > 0 and not found.failures
    assert found.table("skipped").set_index("developed_on").cause["combined"] == "few_sites"


def test_sampled_and_curved_models_are_combined_as_corrected(tables, tmp_path):
    study = {
        "samplers": [{"undersample": 1}],
        "preprocessing": {"splines": ["x0"]},
        "learners": ["logistic_regression"],
    }
    found, table = run(BOTH | study, tables, tmp_path), mixed_table(9).dropna()
    *parts, combined, pooled = (
        plp.load_model(found.folder, f"{name}.y.logistic_regression.undersample-1")
        for name in (*INTERCEPTS, "combined", "pooled")
    )
    mean = weights_of(parts) @ [log_odds(one, table) for one in parts]
    assert log_odds(combined, table) == pytest.approx(combined.correction.apply(mean))
    for fitted in (combined, pooled):
        assert "cube" in set(fitted.coefficients.term)
        assert expit(log_odds(fitted, table)).mean() == pytest.approx(table.y.mean(), rel=0.2)
        assert plp.convert(fitted, tmp_path / f"{fitted.key.developed_on}.html").exists()


@pytest.mark.parametrize("competing", [None, 2])
def test_survival_models(tmp_path, competing):
    def site(seed, rate, rows=1500):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(2, rows))
        hazard, other = rate * np.exp(0.7 * x), 0.03 if competing else 1e-12
        times = np.c_[rng.uniform(3, 30, rows), rng.exponential(1 / hazard), rng.exponential(1 / other, rows)]
        table = pd.DataFrame({"id": range(rows), "x": x, "noise": noise, "y": times.argmin(1), "time": times.min(1)})
        return table, hazard / (hazard + other) * -np.expm1(-10 * (hazard + other))

    columns = {"outcome": "y", "id": "id", "time": "time", "competing": competing}
    study = BOTH | {"table": columns, "survival": {"horizon": 10}, "learners": [{"coxnet": {"l1_ratio": 1}}]}
    rates = {"a": 0.014, "b": 0.02, "c": 0.028}
    found = run(study, {name: site(seed, rate)[0] for seed, (name, rate) in enumerate(rates.items())}, tmp_path)
    table, truth = site(9, 0.02)
    for way in ("pooled", "combined"):
        fitted = model(found, way, "coxnet")
        assert np.abs(expit(log_odds(fitted, table)) - truth).mean() < 0.02
        assert fitted.predictor.kind == ("ensemble" if competing and way == "combined" else "hazards")


def test_a_run_resumes_and_adds_only_the_work_across_sites(tables, tmp_path):
    run({}, tables, tmp_path)
    files = {file: file.stat().st_mtime_ns for file in tmp_path.glob(".store/*.zip")}
    first = run(BOTH, tables, tmp_path).metrics
    assert all(file.stat().st_mtime_ns == time for file, time in files.items())
    files = {file: file.stat().st_mtime_ns for file in [*tmp_path.glob(".store/*.zip"), *tmp_path.glob("*.csv")]}
    assert run(BOTH, tables, tmp_path).metrics.equals(first)
    assert all(file.stat().st_mtime_ns == time for file, time in files.items())
    assert len(run({}, tables, tmp_path).model_files) == 3


@pytest.mark.parametrize("way", ["pooled", "combined"])
def test_one_of_its_sites_gives_an_ensemble_its_own_intercept(results, tables, tmp_path, way):
    file = results.folder / f"models/{way}.y.xgboost.none.zip"
    updated = plp.validate(file, {"a": tables["a"]}, tmp_path, update="intercept", report=False, quiet=True)
    before, after = (expit(log_odds(one, tables["a"])).mean() / tables["a"].y.mean() for one in (file, tmp_path))
    assert before > 1.5 and after == pytest.approx(1, abs=0.2) and updated.metrics.empty


def test_what_combine_refuses_and_leaves_out(results, tables, tmp_path):
    def refused(words, *sources):
        with pytest.raises(plp.InputError, match=words):
            plp.combine(sources, tmp_path / "out.zip")
        assert not (tmp_path / "out.zip").exists()

    a, b = (results.folder / f"models/{site}.y.lasso.none.zip" for site in "ab")
    refused("No problem and learner has a model from two sites. Every model is from 'a'", a, a)
    refused("such as 'a, y, lasso, none' and 'b, y, xgboost, none'", a, b.with_name("b.y.xgboost.none.zip"))
    refused("There is no file or folder", a, tmp_path / "none.zip")
    refused("different models called 'a, y", a, run({}, {"a": tables["b"]}, tmp_path / "refit"))
    refused("one site under two names", a, run(SENDABLE_TREES, {"z": tables["a"]}, tmp_path / "twin"))
    as_codes = tables["b"].assign(x0=np.where(tables["b"].x0 > 50, "high", "low"))
    refused("'x0' holds numbers at one site", a, run({}, {"z": as_codes}, tmp_path / "kinds"))
    other = run({"table": TABLE["table"] | {"ignore": "x3"}}, {"z": tables["b"]}, tmp_path / "other")
    refused("define the population differently", a, other)
    exact = run({"training": {"rounding": False}}, {"z": tables["c"]}, tmp_path / "exact")
    done = command_here("combine", a, b, exact.folder, "--to", tmp_path / "out.zip")
    assert "'z, y, lasso, none' is left out: its parameters are exact" in " ".join(done.stderr.split())
    assert "Models: 3" in done.stdout


def test_a_package_of_an_unrelated_study_adds_nothing_even_if_it_comes_first(results, tmp_path):
    sent = plp.package(results, tmp_path / "sent.zip").path
    alone = plp.combine(sent, tmp_path / "alone.zip", quiet=True)
    mixed = plp.combine([STORED / "package_v1.zip", sent], tmp_path / "mixed.zip", quiet=True)
    assert mixed.path.read_bytes() == alone.path.read_bytes()


def test_a_validation_of_another_version_is_not_used(results, tmp_path):
    later = run({}, {"c": mixed_table(7, 1500)}, tmp_path / "later")
    plp.export(results, export := tmp_path / "export.zip")
    files = [results.folder / f"models/{site}.y.lasso.none.zip" for site in "ab"]
    done = command_here("combine", *files, later.folder, export, "--to", tmp_path / "out.zip")
    assert "'a' validated another version of 'combined_without_a" in " ".join(done.stderr.split())


@pytest.mark.parametrize("name", ["pooled", "combined", "combined_without_a"])
def test_a_database_cannot_take_the_name_of_such_a_model(tables, tmp_path, name):
    with pytest.raises(plp.InputError, match="Give the database another name"):
        run({}, {name: tables["a"]}, tmp_path)


def test_the_setting_is_checked_and_waits_for_a_second_database(tables, tmp_path):
    with pytest.raises(plp.InputError, match="across_sites"):
        plp.load_study(TABLE | {"across_sites": ["averaged"]})
    assert len(run(BOTH, {"a": tables["a"]}, tmp_path).model_files) == 1
