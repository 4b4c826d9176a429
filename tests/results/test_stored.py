"""What was stored in each format opens whole. The tests of format 1's models and packages are beside their like."""

import pandas as pd
import pytest

import omop_plp as plp
from omop_plp.models.predictors import PREDICTORS
from omop_plp.results.sharing.aggregates import SHARED
from omop_plp.results.sharing.export import read_export
from omop_plp.results.tables import EVALUATION, TABLES
from tests.helpers import GI_BLEED, STORED, mixed_table, write_cdm

SURVIVAL_TABLE = {
    "table": {"outcome": "y", "competing": 2, "time": "time", "id": "id", "date": "day"},
    "survival": {"horizon": 10},
}


@pytest.mark.parametrize("version", [2, 3])
def test_every_model_gives_the_risks_that_it_gave(version):
    for name, risks in pd.read_csv(STORED / f"risks_v{version}.csv").items():
        found = plp.predict(STORED / f"results_v{version}/models" / name, STORED / "table_v2.csv.gz", quiet=True)
        assert found.risk[::30].tolist() == pytest.approx(risks.tolist(), rel=1e-9)


def test_every_kind_of_model_has_a_stored_sample():
    files = [*STORED.glob("results_*/models/*"), STORED / "mapped_score_v3.zip", STORED / "ensemble_v3.zip"]
    assert {plp.load_model(file).predictor.kind for file in files} == PREDICTORS.keys()


def test_a_combined_ensemble_gives_the_risks_that_it_gave_and_knows_its_sites(tmp_path):
    file = STORED / "ensemble_v3.zip"
    assert plp.predict(file, mixed_table(9), quiet=True).risk[:4].tolist() == pytest.approx(
        [0.0912318, 0.1375507, 0.0418662, 0.2840884], rel=1e-5
    )
    sites = {"renamed": mixed_table(1, 900, intercept=-1.6), "new": mixed_table(9)}
    assert set(plp.validate(file, sites, tmp_path, report=False, quiet=True).metrics.evaluated_on) == {"new"}


def test_a_mapped_score_gives_the_risks_of_its_table(tmp_path):
    """A woman has 1 point, and earlier insomnia gives 2. The table has rows for 0, 1 and 3 points."""
    cdm = write_cdm(
        tmp_path / "cdm",
        person=[(1, 1950, 8507), (2, 1950, 8532), (3, 1950, 8532)],
        observation_period=[(person, -900, 900) for person in (1, 2, 3)],
        cohort=[*((11, person, 0, 0) for person in (1, 2, 3)), (13, 3, -800, -800)],
        concept=[],
    )
    assert plp.predict(STORED / "mapped_score_v3.zip", cdm, quiet=True).risk.tolist() == pytest.approx(
        [0.01, 0.05, 0.4]
    )


def test_a_package_of_format_3_is_validated(tmp_path):
    validated = plp.validate(STORED / "package_v3.zip", {"c": mixed_table(5)}, tmp_path, report=False, quiet=True)
    evaluated = validated.table("evaluations")
    assert set(evaluated.learner) == {"best_subset", "known", "logistic_regression", "points"}


def test_a_package_of_format_2_is_validated_and_monitored(tmp_path):
    table, expected = STORED / "table_v2.csv.gz", pd.read_csv(STORED / "risks_v2.csv")
    # Its own rows would be refused, so these have other measurements.
    table = pd.read_csv(table).eval("x0 = x0 + 4\nx1 = x1 - 4\nx3 = x3 + 4")
    validated = plp.validate(STORED / "package_v2.zip", {"c": table}, tmp_path, report=False, quiet=True)
    assert len(validated.table("evaluations")) == 5
    assert (
        len(
            plp.monitor(
                STORED / "package_v2.zip", {"c": table}, tmp_path / "m", name=expected.columns[0], report=False
            ).table("periods")
        )
        > 5
    )


@pytest.mark.parametrize("version", [1, 2, 3])
def test_results_and_exports_open_whole(version, tmp_path):
    results, export = plp.Results(STORED / f"results_v{version}"), read_export(STORED / f"export_v{version}.zip")
    for name in TABLES:
        file = results.folder / f"{name}.csv"
        assert len(results.table(name)) == (len(pd.read_csv(file)) if file.exists() else 0)
    assert export.tables.keys() == SHARED.keys()
    assert len(export.tables["metrics"]) == len(results.metrics)
    assert plp.load_study(results.study).resolved() == results.study.resolved()
    plp.export(results, tmp_path / "again.zip")
    then, now = (
        one.tables["curves"].groupby(list(EVALUATION)).events.sum()
        for one in (export, read_export(tmp_path / "again.zip"))
    )
    assert len(then)
    assert now.to_dict() == pytest.approx(then.to_dict(), abs=10)
    assert plp.write_report(STORED / f"export_v{version}.zip", tmp_path / "report").exists()


def test_a_site_on_format_1_pools_with_one_on_format_2(sites, tmp_path):
    study = plp.Results(STORED / "results_v1").study.resolved() | {"target": GI_BLEED["target"]}
    later = plp.run(study, {"later": sites["site1"]}, tmp_path / "later", report=False, quiet=True)
    report = plp.write_report([STORED / "export_v1.zip", later], tmp_path / "report")
    assert set(pd.read_csv(report.with_name("models.csv")).developed_on) == {"gibleed", "later"}
