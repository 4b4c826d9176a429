"""The export for OHDSI: its form, its source in the gate, and what goes with it."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import omop_plp as plp
from omop_plp.cli import main
from omop_plp.results.sharing.disclosure.estimates import shown_estimates
from omop_plp.results.sharing.export import read_export
from tests.helpers import SIMULATED, STORED, TABLE, mixed_table

NORTH, SOUTH = "north", "-St Mary's"
TREES = {"xgboost": {"n_estimators": 5, "max_depth": 2, "learning_rate": 0.3}}
STUDY = SIMULATED | {
    "target": {"cohort": SIMULATED["target"], "id": 1001, "name": "Treated, as in Yang's study"},
    "covariates": ["gender", "age", "condition_occurrence"],
    "populations": {"as_in_r": {"leaving": "no_event"}, "censored": {"leaving": "censored"}},
    "learners": ["lasso", TREES],
}
COUNTS = "count(_at_risk|_with_outcome)?$|^unique_people$|^outcomes$"


def tables_of(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".csv") and "/" not in name]
        return {name.removesuffix(".csv"): pd.read_csv(io.BytesIO(archive.read(name))) for name in names}


def performances_of(tables):
    """Return R's performances with the names of their databases, population and learner."""
    names = tables["database_details"].set_index("database_id").database_meta_data_id
    settings = tables["model_designs"].merge(tables["model_settings"]).set_index("model_design_id").model_settings_json
    table = tables["performances"]
    parameters = pd.DataFrame([json.loads(settings[one])["param"] for one in table.model_design_id])
    return table.assign(
        developed_on=table.development_database_id.map(names),
        evaluated_on=table.validation_database_id.map(names),
        population=parameters.population,
        learner=parameters.learner,
    )


@pytest.fixture(scope="module")
def results(sites, tmp_path_factory):
    databases = {NORTH: sites["site1"], SOUTH: sites["site2"]}
    return plp.run(STUDY, databases, tmp_path_factory.mktemp("ohdsi") / "out", report=False, quiet=True)


@pytest.fixture(scope="module")
def notes(results):
    plp.export(results, results.folder.parent / "own.zip")
    return plp.export(results, results.folder.parent / "ohdsi.zip", format="ohdsi")


@pytest.fixture(scope="module")
def exported(results, notes):
    return results.folder.parent / "ohdsi.zip"


@pytest.fixture(scope="module")
def tables(exported):
    return tables_of(exported)


def test_columns_types_and_keys_follow_rs_specification(shared, exported, tables):
    specification = pd.read_csv(shared / "reference/results_model/resultsDataModelSpecification.csv")
    specification["column_name"] = specification.column_name.str.strip()
    assert tables.keys() == set(specification.table_name)
    lacking = set()
    for name, columns in specification.groupby("table_name"):
        table = tables[name]
        assert list(table) == list(columns.column_name), name
        with zipfile.ZipFile(exported) as archive:
            written = pd.read_csv(archive.open(f"{name}.csv"), dtype=str)
        for column in columns.itertuples():
            values = written[column.column_name].dropna()
            if column.data_type in ("int", "bigint"):
                assert values.str.fullmatch(r"-?\d+").all(), column
                assert column.data_type == "bigint" or (values.astype(int).abs() < 2**31).all(), column
            if column.data_type == "float":
                assert np.isfinite(values.astype(float)).all(), column
            if column.primary_key == "Yes":
                assert table[column.column_name].is_unique, column
            if column.is_required == "Yes" and len(values) < len(table):
                lacking.add((name, column.column_name))
    quantiles = ("st_dev", "min", "p_25", "median", "p_75", "max")
    withheld = {("calibration_summary", f"{name}_predicted_probability") for name in quantiles}
    assert lacking == withheld | {("attrition", "outcomes")}


def test_every_id_refers_to_a_row(tables):
    owners = {table.columns[0]: name for name, table in tables.items() if name.endswith(("_settings", "tars"))}
    owners |= {"model_design_id": "model_designs", "performance_id": "performances"}
    owners |= dict.fromkeys(("target_id", "outcome_id"), "cohorts") | {"cohort_definition_id": "cohort_definition"}
    owners |= dict.fromkeys(("development_database_id", "validation_database_id"), "database_details")
    owners |= {"database_meta_data_id": "database_meta_data"}
    for name, table in tables.items():
        own = owners | {"attrition": {"outcome_id": "cohort_definition"}}.get(name, {})
        for column in own.keys() & {*table}:
            assert set(table[column]) <= set(tables[own[column]].iloc[:, 0]), (name, column)
    performances = performances_of(tables)
    assert len(performances) == 2 * 2 * 4
    assert len(tables["model_designs"]) == 4
    assert (performances.model_development == (performances.developed_on == performances.evaluated_on)).all()
    assert tables["cohorts"].cohort_definition_id[0] == 1001
    # R pastes these into its SQL.
    assert tables["cohorts"].cohort_name.tolist() == ["Treated, as in Yang\u2019s study", "Nausea"]
    assert set(performances.evaluated_on) == {NORTH, "_-St Mary\u2019s"}


def test_the_statistics_are_the_gates_and_count_censored_rows_as_r_does(exported, tables):
    ours = read_export(exported.with_name("own.zip")).tables["metrics"].query("developed_on == @NORTH")
    ours = ours.set_index(["population", "learner", "split", "metric"])
    theirs = tables["evaluation_statistics"].merge(performances_of(tables)).query("developed_on == @NORTH")
    theirs = theirs.set_index(["population", "learner", "evaluation", "metric"]).value
    for population, ending in (("as_in_r", ""), ("censored", "_no_event")):
        for split, evaluation in (("cv", "CV"), ("test", "Test"), ("external", "Validation")):
            auroc, brier = (ours.loc[population, "lasso", split, name + ending] for name in ("auroc", "brier"))
            names = ["AUROC", "95% lower AUROC", "brier score", "populationSize", "outcomeCount"]
            found = [theirs[population, "lasso", evaluation, name] for name in names]
            assert found == [auroc.value, auroc.lower, brier.value, auroc.rows, auroc.events]
    assert ours.value["censored", "lasso", "cv", "brier"] > ours.value["censored", "lasso", "cv", "brier_no_event"]


def test_a_figure_that_ignores_censoring_follows_the_rounded_events_that_were_seen():
    """Of 1,000 rows, 104 had an event and 126 would have had without censoring. They are shown as 100 and 130."""
    sizes = {"size": 1000.0, "size_with": 104.0, "shown_rows": 1000.0, "shown_events": 100.0}
    rates = {"rate": 0.126, "shown_rate": 0.13, "has_few_risks": False, "is_expected_known": False}
    exact = {"metric": ["brier", "brier_no_event"], "value": [0.126 * 0.874, 0.104 * 0.896], "standard_error": 1e-4}
    shown = shown_estimates(pd.DataFrame(exact | sizes | rates))
    assert shown.value.tolist() == pytest.approx([0.13 * 0.87, 0.1 * 0.9], abs=1e-4)


def test_curves_that_allow_for_censoring_are_left_out_and_listed(tables, notes):
    for name in ("calibration_summary", "threshold_summary"):
        assert set(tables[name].merge(performances_of(tables)).population) == {"as_in_r"}
    assert any("leaving: no_event" in note for note in notes)


def test_the_tables_hold_nothing_that_our_own_export_does_not(exported, tables, tmp_path):
    plp.export(exported.with_name("own.zip"), tmp_path / "again.zip", format="ohdsi")
    again = tables_of(tmp_path / "again.zip")
    assert again["models"].intercept.isna().all()
    for name, table in tables.items():
        dropped = ["intercept", "execution_date_time"]
        pd.testing.assert_frame_equal(*(one.drop(columns=dropped, errors="ignore") for one in (table, again[name])))
    counts = np.concatenate([table.filter(regex=COUNTS).to_numpy(float).ravel() for table in tables.values()])
    assert len(counts := counts[~np.isnan(counts)]) > 1000
    assert (counts % 10 == 0).all()


def test_linear_models_go_as_folders_and_others_as_designs(results, exported, tables, notes, sites, tmp_path):
    with zipfile.ZipFile(exported) as archive:
        archive.extractall(tmp_path)
    developed = performances_of(tables).query("model_development == 1 and developed_on == @NORTH")
    models = tables["models"].rename(columns={"database_id": "development_database_id"})
    folders = developed.merge(models, on=["model_design_id", "development_database_id"])
    folders = folders.set_index(["population", "learner"]).plp_model_file
    files = results.table("models").set_index(["developed_on", "population", "learner"]).file
    file = files[NORTH, "censored", "lasso"]
    ours, theirs = plp.load_model(results.folder / file), plp.load_model(tmp_path / folders["censored", "lasso"])
    data = plp.extract(ours.study, sites["site1"])
    assert ours.predict(data).std() > 0.01
    np.testing.assert_allclose(theirs.predict(data), ours.predict(data))
    assert json.loads((tmp_path / folders["censored", "xgboost"] / "model.json").read_text()).keys() == {"note"}
    assert sum("xgboost" in note and "only its design" in note for note in notes) == 4


def test_a_model_that_a_package_would_withhold_is_withheld(results, tmp_path, capsys):
    assert not plp.package(results, tmp_path / "package.zip", min_cell_count=5000).models
    options = ["--to", str(tmp_path / "r.zip"), "--format", "ohdsi", "--min-cell-count", "5000"]
    assert main(["export", str(results.folder), *options]) == 0
    assert capsys.readouterr().out.count("rests on fewer than 5000 people") == 8
    with zipfile.ZipFile(tmp_path / "r.zip") as archive:
        assert not any(b"coefficient" in archive.read(name) for name in archive.namelist() if "models/" in name)
    assert tables_of(tmp_path / "r.zip")["evaluation_statistics"].empty


def test_a_validating_site_describes_each_design_as_its_developer_does(results, tables, tmp_path):
    plp.package(results, tmp_path / "package.zip")
    (site,) = plp.simulate_sites(1500, 1, tmp_path / "sites", seed=11)
    there = plp.validate(tmp_path / "package.zip", {"west": site}, tmp_path / "out", report=False, quiet=True)
    plp.export(there, tmp_path / "west.zip", format="ohdsi")
    theirs = tables_of(tmp_path / "west.zip")
    assert set(theirs["evaluation_statistics"].evaluation) == {"Validation"}
    assert theirs["models"].empty
    for name in (name for name in tables if name.endswith("_settings") or name == "cohort_definition"):
        assert len(theirs[name]) and set(theirs[name].iloc[:, -1].dropna()) <= set(tables[name].iloc[:, -1]), name
    assert set(theirs["cohorts"].cohort_definition_id) == set(tables["cohorts"].cohort_definition_id)


def test_results_of_an_earlier_release_keep_their_cohort_ids(tmp_path):
    notes = plp.export(STORED / "results_v1", tmp_path / "r.zip", format="ohdsi")
    tables = tables_of(tmp_path / "r.zip")
    assert tables["cohorts"].cohort_definition_id.tolist() == [4, 3]
    assert "AUROC" in set(tables["evaluation_statistics"].metric)
    assert any("its parameters are exact" in note for note in notes)


def test_what_the_tables_cannot_hold_gets_one_message(sites, tmp_path):
    table = plp.run(TABLE, {"a": mixed_table(0)}, tmp_path / "table", report=False, quiet=True)
    study = SIMULATED | {"covariates": ["age"], "survival": {}, "learners": ["coxnet"]}
    survival = plp.run(study, {"a": sites["site1"]}, tmp_path / "survival", report=False, quiet=True)
    for results, message in ((table, "a study on a plain table"), (survival, "a survival study")):
        with pytest.raises(plp.InputError, match=f"this is {message}. Export it without --format ohdsi"):
            plp.export(results, tmp_path / "r.zip", format="ohdsi")
    with pytest.raises(plp.InputError, match="no export format 'odhsi'"):
        plp.export(table, tmp_path / "r.zip", format="odhsi")
    assert not (tmp_path / "r.zip").exists()
