"""The command, as a user meets it."""

import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import suppress

import duckdb
import pandas as pd
import pytest

import omop_plp as plp
from omop_plp.cli import main
from tests.helpers import DOCS, GI_BLEED, TABLE, command, command_line, contents, mixed_table, write_yaml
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
    assert plp.load_model(tmp_path, "gibleed.gi_bleed.lasso.oversample-10.zip").development.sampling == "not needed"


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
def test_a_terminal_gets_one_moving_line(tmp_path):
    screen, terminal = os.openpty()
    mixed_table(0).to_csv(tmp_path / "rows.csv", index=False)
    arguments = command_line(
        "run", write_yaml(tmp_path / "s.yaml", TABLE), "--db=a=rows.csv", "--out=out", "--no-report"
    )
    with subprocess.Popen(arguments, stderr=terminal, cwd=tmp_path, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
            while chunk := os.read(screen, 10_000):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    (line,) = (line for line in shown.decode().split("\r\n") if "Fits: 0 of 1 done" in line)
    assert line.rsplit("\x1b[2K")[-1].endswith("Fits: 1 of 1 done")


@pytest.fixture(scope="module")
def earlier(sites, tmp_path_factory):
    study = GI_BLEED | {"covariate_sets": {"age": "age", "sex": "gender"}, "learners": "logistic_regression"}
    return plp.run(study, {"g": sites["site1"]}, tmp_path_factory.mktemp("earlier"), report=False).folder


def test_one_model_is_picked_from_several_by_a_name_that_the_message_lists(sites, earlier, tmp_path, capsys):
    arguments = ["predict", str(earlier), "--db", f"a={sites['site2']}", "--out", str(tmp_path / "risks.csv")]
    assert main(arguments) == 2
    advice, *names = capsys.readouterr().err.splitlines()
    assert "holds 2 models. Pick one with --model NAME" in advice
    assert [name.strip() for name in names] == [file.name for file in plp.Results(earlier).model_files]
    assert main([*arguments, "--model", "sex"]) == 2
    name = capsys.readouterr().err.splitlines()[1].strip()
    assert main([*arguments, "--model", name.removesuffix(".zip")]) == 0
    assert pd.read_csv(tmp_path / "risks.csv").risk.nunique() <= 2
    assert plp.load_model(earlier, name).key.covariate_set == "sex"


def without_drugs(site, folder):
    with duckdb.connect(copy := shutil.copyfile(site, folder / "cdm.duckdb")) as db:
        db.execute("DROP TABLE drug_exposure; DROP TABLE drug_era")
    return copy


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
        ({}, lambda *_: DOCS / "errors.md", "as a DuckDB database"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(sites, earlier, tmp_path, capfd, settings, location, message):
    before, site = contents(earlier), location(sites["site1"], tmp_path) if location else sites["site1"]
    study = write_yaml(tmp_path / "study.yaml", GI_BLEED | settings)
    assert main(["run", str(study), "--db", f"g={site}", "--out", str(earlier)]) == 2
    shown = capfd.readouterr()
    assert sum(line.startswith("Error") for line in shown.err.splitlines()) == 1
    assert message in shown.err.splitlines()[-1]
    assert PASSWORD not in shown.err + shown.out
    assert contents(earlier) == before


def test_a_star_is_expanded_where_the_shell_does_not_do_it(tmp_path, capsys):
    (sent := tmp_path / "sent [1]").mkdir()
    report = ["report", str(sent / "*.zip"), "--out", str(tmp_path / "pooled")]
    assert main(report) == 2 and "*.zip" in capsys.readouterr().err
    shutil.copyfile(DOCS.parent / "tests/stored/export_v3.zip", sent / "north.zip")
    assert main(report) == 0 and (tmp_path / "pooled/report.html").exists()
    shutil.copyfile(sent / "north.zip", sent / "south.zip")
    assert main(report) == 2
    assert f"{sent / 'north.zip'} and {sent / 'south.zip'} both hold" in capsys.readouterr().err


def test_an_export_tells_its_reader_that_it_holds_coefficients(tmp_path):
    assert main(["export", str(DOCS.parent / "tests/stored/export_v3*.zip"), "--to", str(tmp_path / "sent.zip")]) == 0
    with zipfile.ZipFile(tmp_path / "sent.zip") as sent:
        assert "coefficient" in set(pd.read_csv(sent.open("importance.csv")).measure)
        assert "can give a linear model or a score in full" in sent.read("README.txt").decode()
