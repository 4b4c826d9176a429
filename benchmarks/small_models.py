"""Points scores and best subsets, beside the lasso, FasterRisk and abess."""

import hashlib
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import omop_plp as plp
from benchmarks import harness
from benchmarks.harness import GI_BLEED, HERE, LUNG, RADIOMICS, SHARED, SURGERY, WORK, Bench, fresh_folder, show
from omop_plp._utils.cores import Cores
from omop_plp.data.dataset import Dataset
from omop_plp.models.assessment.description import model_of
from omop_plp.models.assessment.development import Developer
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.training.recipe import recipes_of
from omop_plp.study.study import Study

NAUSEA = {"target": "treated_depression", "outcomes": {"y": "nausea"}}
WITH_AGE = {"covariates": ["age", "gender", "condition_occurrence", "drug_group_era"]}
PROBLEMS = {"nausea, with age in years": NAUSEA | WITH_AGE, "a rare outcome, flags alone": GI_BLEED}
# A small table's test rows give an AUROC only to within 0.1, so it is split several times.
SPLITS = 3
# On OMOP, the peers get only this many columns, the strongest in the training rows, or FasterRisk would take minutes.
STRONGEST = 300


def beside_the_lasso(bench: Bench) -> None:
    """From a database to a tuned and evaluated model, as whole commands."""
    for label, problem in PROBLEMS.items():
        show(label, "; ".join(f"{one} {_timed(bench, problem, one)}" for one in ("lasso", "points", "best_subset")))


def _timed(bench: Bench, problem: dict[str, Any], learner: str) -> str:
    study = problem | {"learners": [learner]}
    timed = harness.middle(lambda: harness.run(study, bench.sites(), fresh_folder("small")), times=3)
    return f"{timed}, AUROC {harness.mean_test_auroc(WORK / 'results/small'):.3f}"


def beside_peers(bench: Bench) -> None:
    """At most 10 terms, on the same training and test rows. Times are processor seconds on one thread."""
    found = []
    for name, (settings, site) in tasks(bench).items():
        for seed in range(bench.seed, bench.seed + (1 if "," in name else SPLITS)):
            study = plp.load_study(settings | {"seed": seed, "learners": ["points", "best_subset"]})
            data = plp.extract(study, site)
            found.append({"task": name} | ours(study, data) | theirs(study, data))
    table = pd.DataFrame(found)
    by_task = table.groupby("task", sort=False).mean()
    by_task["times as fast"] = by_task["fasterrisk s"] / by_task["points s"]
    print(pd.concat([by_task, by_task.mean().to_frame("mean").T]).round(3).to_string())
    for one, other in (("points", "fasterrisk"), ("best_subset", "abess")):
        gaps = by_task[one] - by_task[other]
        show(f"{one} less {other}", f"{gaps.mean():.3f}, standard error {gaps.sem():.3f} over the tasks")


def tasks(bench: Bench) -> dict[str, tuple[dict[str, Any], Any]]:
    folder, cancer = fresh_folder("small-tables"), load_breast_cancer(as_frame=True)
    diabetes = load_diabetes(as_frame=True, scaled=False)
    cancer.data.assign(y=1 - cancer.target).to_csv(folder / "cancer.csv", index=False)
    diabetes.data.assign(y=1 * (diabetes.target > 200)).to_csv(folder / "diabetes.csv", index=False)
    return {name: (LUNG, site) for name, site in RADIOMICS.items()} | {
        "Wisconsin": ({"table": {"outcome": "y"}}, folder / "cancer.csv"),
        "Diabetes": ({"table": {"outcome": "y"}}, folder / "diabetes.csv"),
        "GiBleed, 2,694": (GI_BLEED | WITH_AGE, SHARED / "data/gibleed"),
        "surgery, 10,000": (SURGERY, bench.tables("surgery", 10_000)[0]),
        "OMOP, 20,000": (NAUSEA | WITH_AGE, bench.sites(1, 20_000)[0]),
    }


def developer_for(study: Study, data: Dataset) -> Developer:
    (problem,) = study.problems
    return Developer(Assessment(study.method, "a", problem, data, data.select(problem.outcome)))


def ours(study: Study, data: Dataset) -> dict[str, float]:
    """The time covers preparing the folds, tuning, the final fit, calibration and rounding. It is the second call's."""
    found = {}
    for recipe in recipes_of(study) * 2:
        developer, started = developer_for(study, data), time.process_time()
        with threadpool_limits(1):
            model = model_of(developer.trainer.train(recipe, Cores(1)), recipe, developer.assessment)
        seconds, split = time.process_time() - started, developer.split
        auroc = roc_auc_score(split.labels[split.is_test], developer.assessment.scores(model, split.is_test))
        found |= {recipe.learner.name: auroc, f"{recipe.learner.name} s": seconds}
    return found


def theirs(study: Study, data: Dataset) -> dict[str, float]:
    """A missing value is the median. abess gets the values standardised, and FasterRisk cut at their deciles."""
    split = developer_for(study, data).split
    labels, is_test, matrix = split.labels, split.is_test, data.design.cells.to_scipy()[split.population.rows]
    columns = np.flatnonzero(matrix[~is_test].getnnz(axis=0) >= 10)
    values, is_imputed = matrix[:, columns].toarray().astype(float), data.design.is_imputed[columns]
    for place in np.flatnonzero(is_imputed):
        has_value = values[:, place + 1] > 0
        values[~has_value, place] = np.median(values[has_value & ~is_test, place])
    values = values[:, values[~is_test].std(axis=0) > 0]
    if study.cohort_problems:
        strengths = [abs(np.corrcoef(column, labels[~is_test])[0, 1]) for column in values[~is_test].T]
        values = values[:, np.argsort(strengths)[::-1][:STRONGEST]]
    flags = np.hstack([column[:, None] > _thresholds(column[~is_test]) for column in values.T])
    folder, found = fresh_folder("small"), {}
    np.save(folder / "rows.npy", [labels, is_test])
    standardised = (values - values[~is_test].mean(axis=0)) / values[~is_test].std(axis=0)
    for name, given in (("fasterrisk", flags), ("abess", standardised)):
        np.save(folder / f"{name}.npy", given)
        found[name], found[f"{name} s"] = _peer(name, folder)
    return found


def _thresholds(values: np.ndarray) -> np.ndarray:
    distinct = np.unique(values)
    cuts = distinct if len(distinct) <= 10 else np.unique(np.quantile(values, np.arange(1, 10) / 10))
    return cuts[cuts < distinct[-1]]


def _peer(name: str, folder: Path) -> tuple[float, ...]:
    """Return a peer's AUROC and seconds. They are kept, so each peer runs once on the same rows."""
    script = HERE / "peers/risk_scores.py"
    inputs = b"".join(file.read_bytes() for file in (script, folder / "rows.npy", folder / f"{name}.npy"))
    if not (kept := WORK / f"{name}-{hashlib.sha256(inputs).hexdigest()[:16]}.txt").exists():
        kept.write_text(harness.process(harness.python_with(name), script, name, folder).output)
    return tuple(map(float, kept.read_text().split()[-2:]))
