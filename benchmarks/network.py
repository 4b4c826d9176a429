"""The commands that pass models and results between sites, and the report."""

import shutil
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from playwright.sync_api import sync_playwright

import omop_plp as plp
from benchmarks import harness
from benchmarks.harness import NINE_SAMPLERS, Bench, fresh_folder, median_call, omop_plp, show
from benchmarks.release import both_versions
from omop_plp.evaluation.metrics import replicate_metrics
from omop_plp.evaluation.predictions import Predictions
from omop_plp.evaluation.tables import evaluate
from omop_plp.results.folder import REPORTS
from omop_plp.study.settings import Evaluation

_PERSONS = 10_000
_ONE_REPORT = "3d1f72a"  # the last commit that wrote a single report
_COMMON_OUTCOMES = (104, 107, 109, 110, 111, 112, 114, 117, 120)


def study_of(outcomes: int) -> dict:
    """27 models an outcome. The outcomes are common ones, repeated, and the trees are small, so that every model exists
    and developing thousands takes minutes."""
    forest = {"n_estimators": 5, "min_samples_split": 2, "min_samples_leaf": 10, "max_samples": 1.0}
    boosting = {"n_estimators": 10, "max_depth": 4, "learning_rate": 0.3}
    return {
        "target": {"table": "cohort", "id": 4},
        "outcomes": {f"outcome_{n + 1}": {"table": "cohort", "id": _COMMON_OUTCOMES[n % 9]} for n in range(outcomes)},
        "learners": [{"lasso": {"n_lambdas": 30}}, {"random_forest": forest}, {"xgboost": boosting}],
        "samplers": harness.sampler_entries(NINE_SAMPLERS),
        "training": {"min_leaf_persons": 10},
    }


def commands(bench: Bench) -> None:
    """Each command with 27 and with 567 models, on sites of 10,000 persons."""
    here, there, *_ = bench.sites(4, _PERSONS)
    for outcomes in (1, 21):
        harness.run(study_of(outcomes), [here], developed := fresh_folder("developed"))
        out, site = fresh_folder("network"), f"--db=there={there}"
        package, model = out / "models.zip", "--model=site1.outcome_1.lasso.none.zip"
        steps = {
            "package": (developed, "--to", package),
            "validate": (package, site, "--out", out / "validated", "--no-report"),
            "export": (developed, out / "validated", "--to", out / "export.zip"),
            "report": (out / "export.zip", "--out", out / "report"),
            "predict": (package, model, site, "--out", out / "risks.csv"),
            "convert": (package, model, "--to", out / "score.sql"),
        }
        for name, arguments in steps.items():
            show(f"{name}, {len(list((developed / 'models').iterdir()))} models", str(omop_plp(name, *arguments)))


def evaluation(bench: Bench) -> None:
    """Every table of one evaluation, and the bootstrap."""
    rng = np.random.default_rng(bench.seed)
    for rows, rate in ((2_500, 0.1), (25_000, 0.01), (25_000, 0.2), (250_000, 0.01)):
        scores = rng.normal(np.log(rate), 1, rows)
        labels = rng.random(rows) < 1 / (1 + np.exp(-scores))
        whole, _ = median_call(lambda: evaluate(Predictions(labels, scores), scores + 1, Evaluation(), groupings={}))  # noqa: B023
        resampled, _ = median_call(lambda: replicate_metrics(Predictions(labels, scores), 2000, 0), 1)  # noqa: B023
        show(f"{rows:,} rows, {labels.mean():.0%} events", f"{whole:.3f} s; 2,000 replicates {resampled:.2f} s")


def large_report(bench: Bench) -> None:
    """Both reports of 1 and of 21 outcomes, 27 models each, on 4 sites, beside the one report of an earlier commit."""
    for outcomes in (1, 21):
        (then, now), results, out = _report_times(
            study_of(outcomes), bench.sites(4, _PERSONS), f"four-sites-{outcomes}"
        )
        sizes = " and ".join(f"{(out / name).stat().st_size / 1e6:.0f}" for name in REPORTS)
        show(f"{len(plp.Results(results).table('models')):,} models, {sizes} MB", f"written in {now}")
        show("the one report of before", f"{then}: both now take {now.seconds / then.seconds:.2f} times as long")
    for name in REPORTS:
        show(f"{name} in Chromium", _opening_times(out / name))


def _report_times(study: dict, sites: list[Path], name: str) -> tuple[list[harness.Timed], Path, Path]:
    """Return each version's time to report on its own results, and this version's folders of results and reports."""
    times, databases = [], [f"--db=site{number}={site}" for number, site in enumerate(sites, start=1)]
    for code in both_versions(_ONE_REPORT):
        # With -P, the current folder does not come before `code` on the import path.
        command = partial(harness.process, sys.executable, "-P", "-m", "omop_plp", PYTHONPATH=str(code))
        (results := harness.WORK / "results" / f"{name}-{code.name}").mkdir(parents=True, exist_ok=True)
        (results / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
        command("run", results / "study.yaml", *databases, "--out", results, "--no-report")
        both = ["--exact"] if times else []
        runs = [command("report", results, "--out", out := fresh_folder("large-report"), *both) for _ in range(3)]
        times.append(sorted(runs)[1])
    return times, results, out


def _opening_times(file: Path) -> str:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        started = time.perf_counter()
        page.goto(file.resolve().as_uri())
        page.wait_for_selector("body[data-ready]")
        opened = time.perf_counter()
        page.locator("#leaders a").last.click()
        page.wait_for_selector("#one-model h1")
        return f"opens with its plots in {opened - started:.1f} s, a model in {time.perf_counter() - opened:.1f} s"
