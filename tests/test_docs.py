"""The manual's examples are true."""

import json
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import yaml

import omop_plp as plp
from omop_plp.cli import main
from omop_plp.evaluation.metrics import METRICS
from omop_plp.interop.study_files import REGISTRIES
from omop_plp.omop.covariates.families import FAMILIES
from omop_plp.results.report.plots import PLOTS
from omop_plp.results.tables import TABLES
from omop_plp.simulate import concepts
from omop_plp.study.table import TableColumns
from tests.helpers import DOCS, GI_BLEED, SIMULATED, blocks, one_person, rows_of
from tests.omop.test_extraction import atlas_definition

ABBREVIATED = {"calibration_error_90", "calibration_error_max"}


def play(page, language="sh"):
    """In the current folder."""
    for block in blocks(page, language):
        if language == "python":
            exec(block, {})
        for line in block.splitlines() if language == "sh" else ():
            assert main(shlex.split(line)[1:]) == 0, line


def test_the_listed_defaults_are_the_defaults():
    whole, learners, steps = map(yaml.safe_load, blocks("studies.md", "yaml")[:1] + blocks("recipes.md", "yaml")[:2])
    assert plp.load_study(whole) == plp.load_study(GI_BLEED)
    assert whole == whole | plp.load_study(whole).model_dump(mode="json", include={"split", "training", "evaluation"})
    assert whole.keys() == plp.load_study(GI_BLEED).resolved().keys()
    listed = plp.load_study(GI_BLEED | learners | steps)
    assert listed.learners == plp.load_study(GI_BLEED | {"learners": [one.name for one in listed.learners]}).learners
    for key in ("learners", "samplers", "selectors"):
        assert {one.name for one in getattr(listed, key)} == REGISTRIES[key].kinds.keys() - {"own"}


def test_the_tutorial_and_working_offline(sites, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, concept in (("target.json", concepts.MAJOR_DEPRESSION), ("nausea.json", 31967)):
        Path(name).write_text(json.dumps(atlas_definition("ConditionOccurrence", concept)))
    for name, source in (("hospital.duckdb", sites["site1"]), ("other.duckdb", sites["site2"])):
        shutil.copyfile(source, name)
    Path("many.yaml").write_text(blocks("tutorial.md", "yaml")[0])
    for page in ("tutorial.md", "offline.md", "monitoring.md"):
        play(page)
    play("offline.md", "python")
    assert plp.Results("offline").metrics.equals(plp.Results("results").metrics)
    assert Path("calibration.svg").exists()


def test_tables_survival_and_remedies(sites, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.yaml").write_text(blocks("tables.md", "yaml")[0])
    assert yaml.safe_load(Path("study.yaml").read_text())["table"].keys() == TableColumns.model_fields.keys()
    play("tables.md")
    play("recipes.md", "python")
    (proteins,) = plp.simulate_sites(1000, 1, "proteins", table="proteins")
    on_omop, on_a_table, remedies = map(yaml.safe_load, blocks("survival.md", "yaml") + blocks("monitoring.md", "yaml"))
    runs = [(on_omop, sites["site1"], 2), (on_a_table, proteins, 2), (SIMULATED | remedies, sites["site1"], 6)]
    for number, (study, site, models) in enumerate(runs):
        assert len(plp.run(study, {"a": site}, str(number), report=False).table("models")) == models


def test_across_sites(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for file, name in zip(plp.simulate_sites(1500, 3, "."), ("north", "south", "east"), strict=True):
        file.rename(f"{name}.duckdb")
    Path("study.yaml").write_text(blocks("across-sites.md", "yaml")[0])
    play("across-sites.md")
    assert re.search(r"^ *pooled .* 0\.\d+ *$", capsys.readouterr().out, re.MULTILINE)
    metrics = plp.Results("results").metrics.query("developed_on == 'pooled' and evaluated_on == 'north'")
    at_site = metrics.query("metric == 'mean_risk'").value.item()
    assert pd.read_csv("risks.csv").risk.mean() == pytest.approx(at_site, rel=0.08)
    plp.export("results", "ohdsi.zip", format="ohdsi")
    assert b"pooled_without_north" in b"".join(map((sent := zipfile.ZipFile("ohdsi.zip")).read, sent.namelist()))


def test_small_models(sites, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(sites["site1"], "hospital.duckdb")
    Path("small.yaml").write_text(blocks("small-models.md", "yaml")[0])
    play("small-models.md")
    assert '<th class="add">Points' in Path("score.html").read_text(encoding="utf-8")
    assert "age in years" in Path("equation.csv").read_text(encoding="utf-8")
    plot = plp.plot("small", "model_sizes", learner="points")
    (full,) = {row["full_auroc"] for row in plot.spec["datasets"]["model_sizes"]}
    exact = plp.Results("small").metrics.query("learner == 'lasso' and split == 'cv' and metric == 'auroc'")
    assert full == pytest.approx(exact.value.item(), abs=0.005) and ">lasso</text>" in plot._repr_svg_()


def test_the_tables_for_a_paper(sites, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(sites["site1"], "hospital.duckdb")
    Path("paper.yaml").write_text(blocks("paper.md", "yaml")[0])
    play("paper.md")
    play("paper.md", "python")
    assert "Race, n (%)" in Path("table_1.html").read_text(encoding="utf-8")


def test_the_listed_messages_exist():
    source = "".join(file.read_text(encoding="utf-8") for file in (DOCS.parent / "omop_plp").rglob("*.py"))
    rows = re.findall(r"^\| (`.*?) \|", (DOCS / "errors.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert len(rows) > 10
    assert [words for row in rows for words in re.findall("`(.*?)`", row) if words not in source] == []


def test_the_cohorts_and_covariates_run(sites, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(
        rows_of(
            yaml.safe_load(blocks("cohorts.md", "yaml")[0]) | {"entry": {"condition": "hypothyroidism"}}, sites["site1"]
        )
    )
    cdm = one_person(tmp_path / "cdm", drug_era=[(1, 7, 0, 5), (1, 8, 9, 12), (1, 7, 50, 60)])
    assert len(rows_of({"sql": blocks("cohorts.md", "sql")[0], "parameters": {"drug": 7}}, cdm)) == 2
    Path("procedures.sql").write_text(blocks("covariates.md", "sql")[0])
    standard, own = (
        plp.extract(GI_BLEED | yaml.safe_load(block), sites["site1"]) for block in blocks("covariates.md", "yaml")
    )
    assert {number % 1000 for number in standard.covariate_ids} == {1, 210, 212, 410, 952}
    assert 1555 in own.covariate_ids
    assert (
        plp.Site(**yaml.safe_load(blocks("databases.md", "yaml")[0])).model_fields_set == plp.Site.model_fields.keys()
    )


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("covariates.md", FAMILIES),
        ("results.md", [*PLOTS, *(f"{name}.csv" for name in TABLES), *sorted(METRICS.keys() - ABBREVIATED)]),
    ],
)
def test_everything_is_listed(page, names):
    assert [name for name in names if f"`{name}`" not in (DOCS / page).read_text(encoding="utf-8")] == []


def test_links_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
