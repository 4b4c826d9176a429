"""This code beside release 0.2.0, in the same run."""

import compileall
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import yaml

import omop_plp as plp
from benchmarks.harness import GI_BLEED, HERE, WORK, Bench, Timed, fresh_folder, mean_test_auroc, process, show

RELEASE = "3f0e7e5"
EVERYONE = {"table": "cohort", "id": 4}
# Release 0.2.0 has no subsets, so it gets the women by SQL.
WOMEN_SQL = """SELECT subject_id, cohort_start_date, cohort_end_date FROM @cdm_database_schema.cohort c
JOIN @cdm_database_schema.person p ON p.person_id = c.subject_id
WHERE cohort_definition_id = 4 AND gender_concept_id = 8532"""
OUTCOMES = {f"outcome_{n}": {"table": "cohort", "id": n} for n in (3, 103, 104, 107, 108, 109, 110, 111, 112, 117, 120)}
WINDOWS = {f"{days}d": {"risk_window": [1, days]} for days in (90, 180, 365)}
COVARIATE_SETS = {
    "full": ["gender", "age_group", "condition_occurrence", "drug_group_era"],
    "age_sex": ["gender", "age_group"],
}


def lasso_beside_release(bench: Bench) -> None:
    """Database to one tuned, evaluated lasso, with each version's defaults. The runs alternate."""
    sites, seconds = bench.sites(2)[:1], {}
    for _, code in product(range(8), both_versions()):
        seconds.setdefault(code, []).append(run_with(code, GI_BLEED, sites, code.name, "--no-report").seconds)
    then, now = (median(times[1:]) for times in seconds.values())
    aurocs = [mean_test_auroc(WORK / "results" / code.name) for code in seconds]
    show("0.2.0", f"{then:.2f} s, test AUROC {aurocs[0]:.4f}")
    show("now", f"{now:.2f} s, test AUROC {aurocs[1]:.4f}: {now / then:.2f} times as long")


def many_problems(bench: Bench) -> None:
    """2 targets, 11 outcomes, 3 windows and 2 covariate sets on two sites, with reports: one study against twelve."""
    sites = bench.sites(2)
    for code in both_versions():
        run_with(code, GI_BLEED, sites[:1], "compiling", "--no-report")
    study = {
        "targets": {"all": EVERYONE, "women": {"cohort": EVERYONE, "gender": [8532]}},
        "outcomes": OUTCOMES,
        "populations": WINDOWS,
        "covariate_sets": COVARIATE_SETS,
    }
    now = run_with(HERE.parent, study, sites, "problems")
    show(f"one study, {len(plp.Results(WORK / 'results/problems').table('models'))} models", str(now))
    separate = [
        {"target": target, "outcomes": OUTCOMES, "population": window, "covariates": covariates}
        for target, window, covariates in product(
            (EVERYONE, {"sql": WOMEN_SQL}), WINDOWS.values(), COVARIATE_SETS.values()
        )
    ]
    then = sum(run_with(_code_at(RELEASE), one, sites, "separate").seconds for one in separate)
    show(f"{len(separate)} studies on 0.2.0", f"{then:.0f} s: {then / now.seconds:.2f} times as long")


def run_with(code: Path, study: dict[str, Any], sites: list[Path], name: str, *options: str) -> Timed:
    (file := fresh_folder(name) / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    databases = [f"--db=site{number}={site}" for number, site in enumerate(sites, start=1)]
    # With -P, the current folder does not come before `code` on the import path.
    command = [sys.executable, "-P", "-m", "omop_plp", "run", file, *databases, "--out", file.parent, *options]
    return process(*command, PYTHONPATH=str(code))


def both_versions(commit: str = RELEASE) -> tuple[Path, Path]:
    """Return the folders of a commit and of this code, each with its bytecode written, as after `pip install`."""
    for code in (folders := (_code_at(commit), HERE.parent)):
        compileall.compile_dir(code / "omop_plp", quiet=1)
    return folders


def _code_at(commit: str) -> Path:
    if not (folder := WORK / commit).exists():
        archive = WORK / f"{commit}.tar"
        subprocess.run(["git", "archive", "--output", archive.resolve(), commit], cwd=HERE.parent, check=True)
        shutil.unpack_archive(archive, folder, filter="data")
    return folder
