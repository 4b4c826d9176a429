"""The command, in a process of its own."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import omop_plp as plp
from tests.helpers import GI_BLEED, command, contents, write_yaml
from tests.postgres import PASSWORD, free_port


def test_the_gibleed_study_writes_27_models(shared, gibleed, tmp_path):
    done = command("run", shared / "studies/gibleed.yaml", "--db", f"gibleed={gibleed}", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert len(list((tmp_path / "models").iterdir())) == 27
    assert str(tmp_path / "report.html") in done.stdout
    assert "Fits: 15 of 15 done" in (tmp_path / "run.log").read_text()

    metrics = pd.read_csv(tmp_path / "metrics.csv")
    keys = ["developed_on", "evaluated_on", "outcome", "learner", "sampler", "split", "metric"]
    assert list(metrics)[:10] == [*keys, "value", "lower", "upper"]
    value = metrics.query("split == 'test'").pivot(index=["sampler", "learner"], columns="metric", values="value")
    assert len(value) == 27
    assert value.auroc.between(0.55, 0.75).all()
    assert value.observed_expected.between(0.85, 1.15).all()
    assert (value.observed_expected_uncorrected["undersample:1"] < 0.5).all()
    assert value.loc["oversample:10"].equals(value.loc["none"])
    assert (
        plp.load_model(tmp_path / "models/gibleed.gi_bleed.lasso.oversample-10.zip").development["sampling"]
        == "not needed"
    )


def test_simulate_init_and_run_on_two_sites(tmp_path):
    assert command("simulate", "--persons", 2000, "--sites", 2, "--out", "sites", cwd=tmp_path).returncode == 0
    assert command("init", cwd=tmp_path).returncode == 0
    databases = ["--db", "a=sites/site1.duckdb", "--db", "b=sites/site2.duckdb"]
    done = command("run", "study.yaml", *databases, "--out", "out", "--no-report", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    aurocs = plp.Results(tmp_path / "out").metrics.query("metric == 'auroc'")
    assert set(aurocs.developed_on + aurocs.evaluated_on + " " + aurocs.split) == {
        *("aa cv", "aa test", "ab external", "bb cv", "bb test", "ba external")
    }
    assert not (tmp_path / "out/report.html").exists()


def test_help_imports_nothing_heavy():
    script = "import sys, omop_plp.cli; assert not {'numpy', 'pydantic', 'duckdb'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
    assert "simulate" in command("--help").stdout


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_one_moving_line(shared, gibleed, tmp_path):
    screen, terminal = os.openpty()
    arguments = ["run", shared / "studies/minimal.yaml", "--db", f"g={gibleed}", "--out", tmp_path, "--no-report"]
    subprocess.run([sys.executable, "-m", "omop_plp", *arguments], stderr=terminal, check=True)
    assert b"Fits: 0 of 1 done\r\x1b[KFits: 1 of 1 done" in os.read(screen, 10_000)


@pytest.fixture(scope="module")
def earlier(gibleed, tmp_path_factory):
    return plp.run(GI_BLEED, {"g": gibleed}, tmp_path_factory.mktemp("earlier"), report=False).folder


def without_drugs(gibleed, tmp_path):
    return shutil.copytree(gibleed, tmp_path / "cdm", ignore=shutil.ignore_patterns("drug_*"))


@pytest.mark.parametrize(
    ("settings", "location", "message"),
    [
        ({"populaton": {}}, None, "Did you mean 'population'?"),
        ({}, without_drugs, "needs the table 'drug_exposure'"),
        ({"target": {"table": "cohort", "id": 99}}, None, "The target cohort is empty"),
        (
            {"outcomes": {"never": {"table": "cohort", "id": 99}}},
            None,
            "for 'never' in 'g', the training rows have 0 events",
        ),
        ({"population": {"washout_days": 99999}}, None, "the population has 0 rows"),
        ({"population": {"risk_window": [0, 30]}}, None, "reach into the risk window"),
        ({}, lambda *_: f"postgresql://me:{PASSWORD}@127.0.0.1:{free_port()}/cdm", "Connection refused"),
        ({}, lambda *_: f"postgresql://me:a@{PASSWORD}@127.0.0.1:{free_port()}/cdm", "more than one '@'"),
        ({}, lambda *_: f"me:{PASSWORD}@127.0.0.1/cdm", "neither a file nor a URL"),
        ({}, lambda _, folder: folder / "gone.duckdb", "There is no file or folder"),
        ({}, lambda gibleed, _: gibleed / "README.md", "as a DuckDB database"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_results_alone(gibleed, earlier, tmp_path, settings, location, message):
    before = contents(earlier)
    study = write_yaml(tmp_path / "study.yaml", GI_BLEED | settings)
    done = command("run", study, "--db", f"g={location(gibleed, tmp_path) if location else gibleed}", "--out", earlier)
    assert done.returncode == 2
    assert sum(line.startswith("Error") for line in done.stderr.splitlines()) == 1
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert PASSWORD not in done.stderr + done.stdout
    assert contents(earlier) == before
