"""Resuming, staleness, interruptions and failures."""

import errno
import os
import random
import shutil
import signal
import subprocess
import threading
import time

import duckdb
import pytest

import omop_plp as plp
from omop_plp._utils.cores import Cores
from omop_plp.cli import main
from omop_plp.models.learners.forest import RandomForest
from omop_plp.workflows.runner import plan
from omop_plp.workflows.runner.folder import OutputFolder
from omop_plp.workflows.runner.site_tasks import SiteTasks
from tests.helpers import SMALL_TREES, TABLE, command, command_line, contents, mixed_table, write_yaml
from tests.postgres import PASSWORD

TARGET, NAUSEA = {"table": "cohort", "id": 4}, {"table": "cohort", "id": 114}
STUDY = {"target": TARGET, "outcomes": {"nausea": NAUSEA}, "covariates": ["gender", "age", "drug_era"]}
SAMPLERS = {"samplers": ["none", {"undersample": [3, 2, 1]}, {"oversample": [3, 2, 1]}]}


def run(study, databases, out, **options):
    return plp.run(study, databases, out, report=False, **options)


def numbers(folder):
    """Every published file but those that hold timings, or their checksum."""
    files = contents(folder).items()
    apart = (".store", "earlier", "run.log", "run.json", "models.csv")
    return {name: hashed for name, hashed in files if not name.startswith(apart)}


@pytest.fixture
def calls(monkeypatch):
    """The extractions, fits and validations that really happen."""
    seen = []

    def spy(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: (seen.append(name), real(*arguments))[1])

    spy(plan, "extract_datasets")
    spy(SiteTasks, "develop")
    spy(SiteTasks, "validate")
    return seen


@pytest.fixture(scope="module")
def site(sites):
    return sites["site1"]


@pytest.fixture(scope="module")
def unbroken(site, tmp_path_factory):
    return numbers(run(STUDY | SAMPLERS, {"g": site}, tmp_path_factory.mktemp("unbroken"), jobs=1).folder)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    mixed_table(0, intercept=-2).to_csv(file := tmp_path_factory.mktemp("table") / "rows.csv", index=False)
    return file


@pytest.fixture(scope="module")
def unbroken_on_table(table, tmp_path_factory):
    return numbers(run(TABLE | SAMPLERS, {"g": table}, tmp_path_factory.mktemp("unbroken"), jobs=1).folder)


def test_a_second_run_does_only_what_is_missing(sites, tmp_path, calls):
    study = {"target": "treated_depression", "outcomes": {"nausea": "nausea", "insomnia": "insomnia"}}
    first = run(study, sites, tmp_path).metrics
    assert calls == ["extract_datasets"] * 2 + ["develop"] * 4 + ["validate"] * 4
    calls.clear()
    (tmp_path / "metrics.csv").unlink()
    assert run(study, sites, tmp_path).metrics.equals(first)
    assert calls == []
    run(study | {"outcomes": study["outcomes"] | {"diarrhea": "diarrhea"}}, sites, tmp_path)
    assert calls == ["extract_datasets"] * 2 + ["develop"] * 2 + ["validate"] * 2


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"target": {"cohort": TARGET, "age": [25, 120]}},
        {"outcomes": {"nausea": {"table": "cohort", "id": 112}}},
        {"population": {"exclude_prior_outcome": False}},
        {"covariates": ["gender", {"condition_occurrence": ["any", 0]}]},
        {"learners": [{"lasso": {"l1_ratio": 0.5}}]},
        {"samplers": [{"undersample": 1}]},
    ],
)
def test_a_changed_study_gives_what_a_fresh_run_gives(site, tmp_path, change):
    old = numbers(plp.run(STUDY, {"g": site}, tmp_path / "reused", report="seed" in change).folder)
    new = numbers(run(STUDY | change, {"g": site}, tmp_path / "reused").folder)
    assert new == numbers(run(STUDY | change, {"g": site}, tmp_path / "fresh").folder)
    assert new["metrics.csv"] != old["metrics.csv"]


def test_changed_files_and_changed_code_are_not_reused(site, tmp_path, calls, monkeypatch):
    site = shutil.copyfile(site, tmp_path / "site.duckdb")
    before = run(STUDY, {"a": site}, tmp_path / "out").table("populations")
    with duckdb.connect(site) as db:
        db.execute("DELETE FROM cohort WHERE subject_id % 10 = 0")
    assert run(STUDY, {"a": site}, tmp_path / "out").table("populations").rows[0] < before.rows[0]
    monkeypatch.setattr(plan, "code_identity", lambda: "another release")
    run(STUDY, {"a": site}, tmp_path / "out")
    assert calls.count("develop") == 3


def test_a_server_is_read_again_and_gives_the_numbers_of_a_file(postgres, site, tmp_path, calls, unbroken):
    url = postgres.load(shutil.copyfile(site, tmp_path / "own copy.duckdb"))
    for _ in range(2):
        assert numbers(run(STUDY | SAMPLERS, {"g": url}, tmp_path / "out").folder) == unbroken
    assert (calls.count("extract_datasets"), calls.count("develop")) == (2, 7)
    with postgres.admin(url.rsplit("/")[-1]) as cursor:
        cursor.execute("DELETE FROM drug_era WHERE person_id % 2 = 0")
    assert numbers(run(STUDY | SAMPLERS, {"g": url}, tmp_path / "out").folder)["metrics.csv"] != unbroken["metrics.csv"]
    assert not any(PASSWORD.encode() in file.read_bytes() for file in (tmp_path / "out").rglob("*.*") if file.is_file())


@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_finishes_with_the_same_numbers(site, tmp_path, unbroken, stop):
    arguments = ["run", write_yaml(tmp_path / "study.yaml", STUDY | SAMPLERS), "--db", f"g={site}", "--no-report"]
    arguments += ["--out", tmp_path / "out"]
    for _ in range(2):
        with subprocess.Popen(
            command_line(*arguments),
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
        ) as process:
            if any("Fits: 1 of" in line for line in process.stderr):
                process.send_signal(getattr(signal, stop))
            assert "Traceback" not in process.stderr.read()
    assert command(*arguments).returncode == 0
    assert "already done" in (tmp_path / "out/run.log").read_text()
    assert numbers(tmp_path / "out") == unbroken


@pytest.mark.parametrize("writes", [0, 3, 8, 16, 25, 33])
def test_a_disk_that_fills_at_any_write_loses_nothing(table, tmp_path, monkeypatch, unbroken_on_table, writes):
    earlier = numbers(run(TABLE | {"seed": 1}, {"g": table}, tmp_path).folder)
    allowed = iter(range(writes))

    def fsync(_):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        run(TABLE | SAMPLERS, {"g": table}, tmp_path)
    assert numbers(tmp_path) in (earlier, unbroken_on_table)
    assert numbers(run(TABLE | SAMPLERS, {"g": table}, tmp_path).folder) == unbroken_on_table


def test_damaged_stored_work_is_done_again(table, tmp_path, unbroken_on_table):
    run(TABLE | SAMPLERS, {"g": table}, tmp_path)
    stored = sorted((tmp_path / ".store").glob("*.*")) + sorted(tmp_path.glob("models/*"))
    for file in random.Random(0).sample(stored, 12):
        file.write_bytes(file.read_bytes()[:-30])
    assert numbers(run(TABLE | SAMPLERS, {"g": table}, tmp_path).folder) == unbroken_on_table


def test_two_runs_cannot_share_a_folder(table, tmp_path):
    with OutputFolder(tmp_path, "run").claimed():
        second = command("run", write_yaml(tmp_path / "study.yaml", TABLE), "--db", f"g={table}", "--out", tmp_path)
    assert second.returncode == 2
    assert "Another run is writing" in second.stderr


def test_other_files_are_never_lost(table, tmp_path):
    (tmp_path / "theirs/models").mkdir(parents=True)
    with pytest.raises(plp.InputError, match="already has 'models'"):
        run(TABLE, {"g": table}, tmp_path / "theirs")
    old = set(contents(run(TABLE, {"g": table}, tmp_path / "ours").folder / "models").values())
    run(TABLE | {"seed": 1}, {"g": table}, tmp_path / "ours")
    assert old <= set(contents(tmp_path / "ours").values())


def test_the_users_files_stay_and_earlier_models_are_moved_to_a_safe_place_aloud(tmp_path, capsys):
    table, study = {"a": mixed_table(0)}, TABLE | {"learners": ["naive_bayes", "logistic_regression"]}
    first = contents(run(study, table, tmp_path).folder / "models")
    (tmp_path / "models/drafts").mkdir()
    own = ["notes.txt", "models/notes.txt", "models/mine.zip", "models/drafts/a.zip"]
    for name in (*own, "metrics.csv"):
        (tmp_path / name).write_text(name)
    capsys.readouterr()
    second = TABLE | {"learners": "naive_bayes", "seed": 5}
    run(second, table, tmp_path)
    assert f"moved to {tmp_path / 'earlier/1'}" in capsys.readouterr().err
    assert [(tmp_path / name).read_text() for name in own] == own
    assert contents(tmp_path / "earlier/1/models") == first
    assert (tmp_path / "earlier/1/metrics.csv").read_text() == "metrics.csv"

    brought_back = shutil.copy(tmp_path / "earlier/1/models/a.y.logistic_regression.none.zip", tmp_path / "models")
    before = contents(tmp_path / "models")
    run(second, table, tmp_path)
    with pytest.raises(plp.InputError, match="was not written by a run") as error:
        run(study, table, tmp_path)
    assert str(brought_back) in str(error.value)
    assert contents(tmp_path / "models") == before
    assert [place.name for place in (tmp_path / "earlier").iterdir()] == ["1"]


def test_one_failed_task_does_not_stop_the_rest(table, tmp_path, monkeypatch):
    study = write_yaml(tmp_path / "study.yaml", TABLE | {"learners": [SMALL_TREES[0], "lasso"]})
    arguments = ["run", str(study), "--db", f"g={table}", "--out", str(tmp_path / "out"), "--no-report"]
    with monkeypatch.context() as patch:
        patch.setattr(RandomForest, "fit", lambda *_: 1 / 0)
        assert main(arguments) == 1
    results = plp.Results(tmp_path / "out")
    assert set(results.metrics.learner) == {"lasso"}
    assert results.table("skipped")[["learner", "status"]].values.tolist() == [["random_forest", "failed"]]
    assert main(arguments) == 0
    assert set(plp.Results(tmp_path / "out").metrics.learner) == {"lasso", "random_forest"}


def test_what_falls_below_a_minimum_is_listed_with_its_reason(tmp_path):
    study = TABLE | {"minimum_events": {"test": 100, "external": 100}}
    results = run(study, {"g": mixed_table(0, 3000), "small": mixed_table(1, 300)}, tmp_path)
    skipped = results.table("skipped").set_index(["developed_on", "evaluated_on"]).reason
    assert "minimum_events.test is 100" in skipped["small", "small"]
    assert "minimum_events.external is 100" in skipped["g", "small"]
    assert (results.failures, set(results.metrics.evaluated_on)) == (0, {"g"})


def test_a_site_without_events_is_validated_as_not_estimable(sites, tmp_path):
    with duckdb.connect(spared := shutil.copyfile(sites["site2"], tmp_path / "spared.duckdb")) as db:
        db.execute("DELETE FROM cohort WHERE cohort_definition_id = 114")
    results = run(STUDY, {"s": sites["site1"], "g": spared}, tmp_path / "out")
    external = results.metrics.query("split == 'external'")
    auroc = external.set_index("metric").loc["auroc"]
    assert (auroc.isna().value, auroc.note, auroc.rows) == (True, "there are no events", 4000)


def test_names_stay_names_in_files_and_spreadsheets(site, tmp_path):
    names = ["=1+1", "../up", "NA", "na", "'quoted\", é"]
    results = run(STUDY | {"outcomes": dict.fromkeys(names, NAUSEA), "covariates": "age"}, {"007": site}, tmp_path)
    assert results.metrics.outcome.unique().tolist() == names
    assert set(results.metrics.developed_on) == {"007"}
    assert ",'=1+1," in (tmp_path / "metrics.csv").read_text(encoding="utf-8")
    assert len({file.name.lower() for file in (tmp_path / "models").iterdir()}) == 5


@pytest.mark.parametrize("count", [1, 3])
def test_nested_work_uses_every_core_and_no_more(count):
    cores, lock, busy, peaks = Cores(count), threading.Lock(), set(), []

    def work(item):
        with lock:
            busy.add(threading.get_ident())
            peaks.append(len(busy))
        time.sleep(0.02)
        with lock:
            busy.remove(threading.get_ident())
        return item

    sizes = [1, 12, 2, 5]
    assert cores.map(lambda size: cores.map(work, range(size)), sizes) == [list(range(size)) for size in sizes]
    assert max(peaks) == count
