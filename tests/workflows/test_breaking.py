"""Damage, interruptions and nonsense. Each must end in a clear message or in the right result."""

import copy
import gzip
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml

import omop_plp as plp
from omop_plp.models.model_file import model_from_bytes
from omop_plp.omop.database.site import locate
from omop_plp.results.sharing.archive import write_archive
from tests.helpers import GI_BLEED, TABLE, command, command_here, command_line, mixed_table, write_yaml
from tests.omop.test_atlas import WRITTEN
from tests.postgres import PostgresServer, find_binaries
from tests.workflows.test_runner import numbers

ROOT = Path(__file__).parents[2]
# Set FUZZ to 20 or so for a longer run.
ROUNDS = int(os.environ.get("FUZZ", 1))
ODD = [
    None,
    True,
    -1,
    0,
    2**70,
    1e308,
    0.5,
    "",
    "x",
    "\x00",
    "a" * 300,
    "../x.yaml",
    [],
    [[]],
    [None],
    {},
    {"a": 1},
    {"tune": []},
]
DATED = {"table": TABLE["table"] | {"date": "day"}, "samplers": ["none", "smote"]}
ROWS = mixed_table(0, 1500).assign(day=lambda rows: np.datetime64("2020-01-01") + rows.id.to_numpy().astype("m8[D]"))
ELSEWHERE = mixed_table(2, 300).assign(day=ROWS.day)


def mutated(content, rng):
    """With one item, anywhere, replaced by something odd or removed."""
    content = holder = copy.deepcopy(content)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.8):
            break
        holder = holder[key]
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(rng.choice(ODD))
    return content


def damaged(content, rng):
    place = rng.randrange(len(content))
    return content[:place] + rng.choice([b"", bytes([content[place] ^ 1 << rng.randrange(8)]) + content[place + 1 :]])


def refused_or(call):
    try:
        return call()
    except plp.InputError as error:
        assert len(str(error)) > 20
        return None


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    learners = ["lasso", "naive_bayes", "svm", {"automl": {"trials": 3}}]
    study = DATED | {
        "learners": learners,
        "samplers": "none",
        "training": {"min_leaf_persons": 10},
        "remedies": {"standardise": "year"},
    }
    results = plp.run(study, {"a": ROWS}, folder / "results", report=False, quiet=True)
    plp.package(results, folder / "package.zip")
    plp.export(results, folder / "export.zip")
    return folder


@pytest.mark.parametrize("name", ["starter", "ke2024", "datta2019", "kagerbauer2024", "cohort", "atlas", "site"])
def test_fuzzed_settings_are_read_or_refused(name, tmp_path):
    rng, file, refusals = random.Random(name), tmp_path / ("one.json" if name == "atlas" else "one.yaml"), 0
    read = plp.load_study
    if name == "site":
        content, read = {"location": ".", "cdm_schema": "a", "cohort_tables": {"a": "b"}, "table": {"id": "x"}}, locate
    elif name in ("cohort", "atlas"):
        written = (ROOT / "cohorts/hypothyroidism.yaml").read_bytes() if name == "cohort" else WRITTEN
        content, read = yaml.safe_load(written), lambda path: plp.load_study(GI_BLEED | {"target": str(path)})
    else:
        content = plp.load_study(name).resolved()
    for number in range(60 * ROUNDS):
        text = json.dumps(mutated(content, rng), default=str).encode()
        file.write_bytes(
            text if number % 4 else damaged(yaml.safe_dump(content).encode() if name != "atlas" else text, rng)
        )
        refusals += refused_or(lambda: read(file)) is None
    assert refusals > 10


def test_fuzzed_tables_are_read_or_refused(tmp_path):
    rng, content = random.Random(0), ROWS[:30].to_csv(index=False).encode()
    found = []
    for _ in range(150 * ROUNDS):
        (tmp_path / "t.csv").write_bytes(damaged(content, rng))
        found.append(refused_or(lambda: plp.extract(DATED, tmp_path / "t.csv")))
    assert 0.2 < np.mean([data is None for data in found]) < 0.95


def test_a_fuzzed_model_is_refused_or_can_be_used(stored, tmp_path):
    rng, refusals = random.Random(0), 0
    for file in sorted(stored.glob("results/models/*")) * 25 * ROUNDS:
        with zipfile.ZipFile(file) as old, zipfile.ZipFile(tmp_path / "m.zip", "w") as new:
            for name in old.namelist():
                content = old.read(name)
                new.writestr(name, json.dumps(mutated(json.loads(content), rng)) if name == "model.json" else content)
        risks = refused_or(lambda: plp.predict(tmp_path / "m.zip", ROWS[:40], explain=1, quiet=True))
        assert risks is None or (risks.risk.between(0, 1) != risks.reason.notna()).all()
        refusals += risks is None
        if rng.random() < 0.3:
            refused_or(
                lambda: plp.monitor(
                    tmp_path / "m.zip", {"b": ELSEWHERE}, tmp_path / "w", by="year", report=False, quiet=True
                )
            )
            refused_or(
                lambda: plp.validate(tmp_path / "m.zip", {"b": ELSEWHERE}, tmp_path / "v", report=False, quiet=True)
            )
    assert refusals > 20


@pytest.mark.parametrize("kind", ["package", "export"])
def test_a_fuzzed_archive_with_right_checksums_is_read_or_refused(stored, tmp_path, kind):
    rng = random.Random(kind)
    with zipfile.ZipFile(stored / f"{kind}.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    described = {name: json.loads(members.pop(name)) for name in ("manifest.json", "study.json")}
    refusals = 0
    for _ in range(12 * ROUNDS):
        which = rng.choice(list(described))
        manifest, study = (described | {which: mutated(described[which], rng)}).values()
        (file := tmp_path / "a.zip").unlink(missing_ok=True)
        write_archive(file, {"format": "x"} | manifest, (members | {"study.json": json.dumps(study).encode()}).items())
        if kind == "export":
            refusals += refused_or(lambda file=file: plp.write_report(file, tmp_path / "report")) is None
        else:
            refusals += (
                refused_or(
                    lambda file=file: plp.validate(file, {"b": ELSEWHERE}, tmp_path / "v", report=False, quiet=True)
                )
                is None
            )
    assert refusals


def test_a_stored_file_that_was_cut_or_altered_never_gives_another_number(stored, tmp_path):
    rng, data = random.Random(1), plp.extract(DATED, ROWS[:50])
    folder = shutil.copytree(stored, tmp_path / "copy")
    model = next(folder.glob("results/models/*automl*"))
    readers = {
        model: lambda: model_from_bytes(model.read_bytes()).predict(data).tolist(),
        folder / "package.zip": lambda: plp.load_model(folder / "package.zip", model.name).predict(data).tolist(),
        folder / "export.zip": lambda: plp.plot(folder / "export.zip", "roc", learner="lasso").spec,
        folder / "results/metrics.csv": lambda: plp.Results(folder / "results").metrics.to_csv(),
        folder / "results/resolved_study.yaml": lambda: plp.Results(folder / "results").study,
        folder / "results/run.json": lambda: (
            plp.Results(folder / "results").minimum(),
            plp.Results(folder / "results").failures,
        ),
    }
    for file, read in readers.items():
        whole, expected = file.read_bytes(), read()
        for _ in range(20 * ROUNDS):
            file.write_bytes(damaged(whole, rng))
            assert refused_or(read) in (None, expected), file.name
        file.write_bytes(whole)


def test_a_snapshot_that_was_cut_or_altered_never_gives_other_data(tmp_path):
    rng, whole = random.Random(0), gzip.decompress((ROOT / "tests/stored/snapshot_v1.duckdb.gz").read_bytes())
    study, found = GI_BLEED | {"entries": {"sample_persons": 20}, "covariates": ["gender", "age"]}, []
    for number in range(8 * ROUNDS):
        (file := tmp_path / f"{number}.duckdb").write_bytes(damaged(whole, rng) if number else whole)
        found.append(refused_or(lambda file=file: plp.extract(study, file).content_hash("gi_bleed")))
        file.unlink()
    assert set(found) == {found[0], None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "items, the limit",
        ),
        ("a: &a [*a]", "nested too deeply"),
        ("a: " + "[" * 150 + "]" * 150, "nested too deeply"),
        ("a: " + "[" * 100_000, "cannot be read as YAML"),
        ("#" * 6_000_000, "larger than 5 MB"),
        (
            yaml.safe_dump(TABLE | {"samplers": {"smote": {"k": list(range(1, 200)), "ratio": list(range(1, 200))}}}),
            "combinations",
        ),
    ],
    ids=["aliases", "circle", "deep", "deeper", "large", "combinations"],
)
def test_past_a_limit_a_study_is_refused(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(plp.InputError, match=message):
        plp.load_study(tmp_path / "study.yaml")


def test_a_run_that_is_killed_at_random_moments_ends_with_the_same_numbers(tmp_path):
    ROWS.to_csv(tmp_path / "a.csv", index=False)
    mixed_table(1, 1500).assign(day=ROWS.day).to_csv(tmp_path / "b.csv", index=False)
    study = write_yaml(tmp_path / "s.yaml", DATED | {"learners": ["lasso", "naive_bayes", "decision_tree"]})
    arguments = ["run", study, *(f"--db={name}={tmp_path / name}.csv" for name in "ab"), "--no-report", "--out"]
    assert command_here(*arguments, tmp_path / "unbroken").returncode == 0
    rng = random.Random(0)
    for _ in range(5 * ROUNDS):
        with subprocess.Popen(
            command_line(*arguments, tmp_path / "out"), stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
        ) as process:
            for _ in range(rng.randrange(5, 16)):
                process.stderr.readline()
            time.sleep(rng.random() / 20)
            process.kill()
        found = refused_or(lambda: plp.Results(tmp_path / "out").metrics)
        assert found is None or found.equals(plp.Results(tmp_path / "unbroken").metrics)
    assert command_here(*arguments, tmp_path / "out").returncode == 0
    assert numbers(tmp_path / "out") == numbers(tmp_path / "unbroken")


def test_a_server_that_stops_mid_query_gives_one_message_and_the_run_can_be_repeated(postgres, sites, tmp_path):
    slow = "SELECT subject_id, cohort_start_date FROM @cdm_database_schema.cohort WHERE cohort_definition_id = 4"
    study = write_yaml(tmp_path / "s.yaml", GI_BLEED | {"target": {"sql": slow}})
    with PostgresServer(find_binaries()) as server:
        url = server.load(sites["site1"])
        arguments = "run", study, "--db", f"g={url}", "--out", tmp_path / "out", "--no-report"
        with server.admin(url.rsplit("/")[-1]) as blocker, server.admin("postgres") as watcher:
            blocker.execute("BEGIN; LOCK drug_era")

            def stop_once_it_waits():
                while not (watcher.execute("SELECT 1 FROM pg_locks WHERE NOT granted") or watcher.fetchone()):
                    time.sleep(0.05)
                server.call("pg_ctl", "-w", "-l", str(server.home / "log"), "-m", "immediate", "restart")

            (stopper := threading.Thread(target=stop_once_it_waits, daemon=True)).start()
            done = command(*arguments)
            stopper.join(30)
        assert (done.returncode, "Traceback" in done.stderr, (tmp_path / "out").exists()) == (1, False, False)
        assert "PostgreSQL stopped answering" in done.stderr
        assert command_here(*arguments).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory as Linux does")
def test_short_of_memory_a_run_says_so_and_keeps_the_rest(tmp_path):
    mixed_table(0, 20_000).to_csv(tmp_path / "t.csv", index=False)
    study = write_yaml(
        tmp_path / "s.yaml", TABLE | {"learners": ["lasso", {"neural_network": {"units": 100_000_000, "epochs": 1}}]}
    )
    capped = "ulimit -d 3000000; exec " + shlex.join(
        command_line("run", study, "--db=a=t.csv", "--out=out", "--no-report")
    )
    done = subprocess.run(["sh", "-c", capped], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "ran out of memory" in done.stderr
    assert plp.Results(tmp_path / "out").table("models").learner.tolist() == ["lasso"]
