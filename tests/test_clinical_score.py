"""The manual's page leads from a simulated site to a score, its comparison, a calculator and a paper's tables."""

import re
from pathlib import Path

import pandas as pd
import pytest

import omop_plp as plp
from tests.helpers import DOCS, blocks
from tests.test_docs import play

PAGE = "clinical-score.md"


def test_the_page_from_start_to_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in zip(("today.yaml", "score.yaml"), blocks(PAGE, "yaml"), strict=True):
        Path(name).write_text(text, encoding="utf-8")
    play(PAGE)
    play(PAGE, "python")

    named = re.findall(r"`(\w+)\.csv`", (DOCS / PAGE).read_text(encoding="utf-8").partition("## For the paper")[2])
    tables = {name: pd.read_csv(f"report/{name}.csv") for name in named}
    assert [name for name, table in tables.items() if table.empty] == []
    assert set(tables["table_one"].database) == {"north", "south"}
    aurocs = tables["metrics"].query("metric == 'auroc'").set_index(["split", "learner"]).value.dropna()
    assert set(aurocs["external"].index) == {"lasso", "points", "today"}
    pair = tables["pairs"].query("metric == 'auroc' and learner == 'points' and against == 'today'").squeeze()
    assert pair.value == pytest.approx(aurocs["test", "points"] - aurocs["test", "today"], abs=0.03)

    # The equation, the table of risks and the predictions are of one score.
    equation, risks = pd.read_csv("score.csv"), plp.Results("south").predictions(learner="points").risk
    assert equation.points.dropna().tolist() == tables["points"].points.tolist()
    listed = plp.Results("north").table("point_risks").risk
    assert all((listed - risk).abs().min() < 1e-6 for risk in risks.unique())
    assert "Risk of nausea" in Path("score.html").read_text(encoding="utf-8")
    plp.write_report(["north", "south.zip"], "report", exact=True)
    shared, exact = (Path("report", name).read_text(encoding="utf-8") for name in ("report.html", "report-local.html"))
    assert [page.count('data-plot="decision_existing"') for page in (shared, exact)] == [1, 2]
