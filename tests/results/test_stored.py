"""What was stored in each format opens whole. The tests of format 1's models and packages are beside their like."""

import pandas as pd
import pytest

import omop_plp as plp
from omop_plp.models.predictors import PREDICTORS
from omop_plp.results.sharing.aggregates import SHARED
from omop_plp.results.sharing.export import read_export
from omop_plp.results.tables import EVALUATION, TABLES
from tests.helpers import GI_BLEED, STORED

SURVIVAL_TABLE = {
    "table": {"outcome": "y", "competing": 2, "time": "time", "id": "id", "date": "day"},
    "survival": {"horizon": 10},
}


def test_every_kind_of_model_gives_the_risks_that_it_gave(tmp_path):
    table, expected = STORED / "table_v2.csv.gz", pd.read_csv(STORED / "risks_v2.csv")
    for name, risks in expected.items():
        found = plp.predict(STORED / "results_v2/models" / name, table, quiet=True).risk[::30]
        assert found.tolist() == pytest.approx(risks.tolist(), rel=1e-9)
    assert {plp.load_model(file).predictor.kind for file in STORED.glob("results_*/models/*")} == PREDICTORS.keys()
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


@pytest.mark.parametrize("version", [1, 2])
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


def test_a_site_on_format_1_pools_with_one_on_format_2(gibleed, tmp_path):
    study = plp.Results(STORED / "results_v1").study.resolved() | {"target": GI_BLEED["target"]}
    later = plp.run(study, {"later": gibleed}, tmp_path / "later", report=False, quiet=True)
    report = plp.write_report([STORED / "export_v1.zip", later], tmp_path / "report")
    assert set(pd.read_csv(report.with_name("models.csv")).developed_on) == {"gibleed", "later"}
