"""The versions that results record."""

import xgboost

from omop_plp.workflows.runner.provenance import versions


def test_the_xgboost_that_runs_is_recorded_when_both_of_its_packages_are_listed(tmp_path, monkeypatch):
    for name in ("xgboost", "xgboost_cpu"):
        (tmp_path / f"{name}-0.1.dist-info").mkdir()
        (tmp_path / f"{name}-0.1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 0.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert versions.__wrapped__()["xgboost"] == xgboost.__version__
