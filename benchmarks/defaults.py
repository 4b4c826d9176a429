"""Whether the default settings give better models, and right risks where people leave early."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

import omop_plp as plp
from benchmarks.harness import GI_BLEED, LUNG, RADIOMICS, SHARED, SURGERY, Bench, fresh_folder, show

RULES = {
    "AUROC, sd": {"metric": "auroc", "flag_penalty": "sd", "calibrate": False},
    "log-loss, sd": {"flag_penalty": "sd", "calibrate": False},
    "log-loss, square root": {"calibrate": False},
    "and calibrated": {},
}
# Cohort ids of simulated outcomes, each with the share of the site's persons that is tested.
SIMULATED = {114: 0.9, 112: 0.9, 104: 0.8, 107: 0.8, 120: 0.7, 110: 0.7, 109: 0.5, 117: 0.5, 3: 0.25, 108: 0.25}
LEARNERS = ["lasso", "ridge", "elastic_net", "logistic_regression", "random_forest", "xgboost", "gradient_boosting"]
LEARNERS += ["decision_tree", "naive_bayes", "knn", "svm", "neural_network"]
# The chance of leaving early, as SQL, for a share of all persons and an age rank from 0 to 1.
LEAVING = {"at random": "{share}", "by age": "2 * {share} * age_rank * 0.8 + 0.2 * {share}"}
_STAYS = "FROM @cdm_database_schema.visit_occurrence WHERE visit_concept_id IN (9201, 262, 8883, 581385, 8870)"
READMISSION = {
    "target": {"sql": f"SELECT person_id, visit_end_date AS cohort_start_date {_STAYS}"},
    "outcomes": {"readmission": {"sql": f"SELECT person_id, visit_start_date AS cohort_start_date {_STAYS}"}},
    "population": {
        "washout_days": 0,
        "risk_window": [1, 30],
        "first_exposure_only": False,
        "exclude_prior_outcome": False,
    },
    "covariates": ["gender", "age", "condition_occurrence", "drug_exposure", "procedure_occurrence", "visit_count"],
}


def tested(study: dict[str, Any], site: Any, seeds: range) -> pd.DataFrame:
    """Return each learner's test metrics, with a row for each seed."""
    runs = (
        plp.run(study | {"seed": seed}, {"site": site}, fresh_folder("defaults"), report=False, quiet=True)
        for seed in seeds
    )
    tables = (run.metrics.query("split == 'test'") for run in runs)
    return pd.concat(table.pivot(index="learner", columns="metric", values="value") for table in tables)


def real_tasks() -> Iterator[tuple[str, dict[str, Any], Any]]:
    yield "mimic_demo, readmission", READMISSION, SHARED / "data/mimic_demo"
    yield from ((name, LUNG, site) for name, site in RADIOMICS.items())


def lasso_rules(bench: Bench) -> None:
    """The lasso's test AUROC and scaled Brier score, by what it is tuned on and how a flag's penalty is scaled."""
    site, one, ten = bench.sites()[0], range(bench.seed, bench.seed + 1), range(bench.seed, bench.seed + 10)
    tasks = [
        (f"simulated outcome {cohort}", GI_BLEED | outcome(cohort) | {"split": {"test_fraction": share}}, site, one)
        for cohort, share in SIMULATED.items()
    ]
    tasks.append(
        ("simulated surgery", SURGERY | {"split": {"test_fraction": 0.8}}, bench.tables("surgery", 50_000)[0], one)
    )
    tasks.append(("GiBleed", GI_BLEED, SHARED / "data/gibleed", ten))
    tasks += [(*task, ten) for task in real_tasks()]
    print(f"  {'':<52}{'; '.join(RULES)}")
    table, shown = [], ["auroc", "brier_scaled", "calibration_slope"]
    for name, study, location, seeds in tasks:
        table.append([tested(study | {"training": rule}, location, seeds)[shown].mean() for rule in RULES.values()])
        show(name, "; ".join("{:.4f}, {:+.4f}, slope {:.2f}".format(*means) for means in table[-1]))
    show(
        f"mean of {len(tasks)} tasks", "; ".join(f"{one:.4f}, {other:+.4f}" for one, other, _ in np.mean(table, axis=0))
    )


def little_signal(bench: Bench) -> None:
    """Each learner's scaled Brier score on test rows, over ten splits of pure noise and of small real data."""
    rng, seeds = np.random.default_rng(bench.seed), range(bench.seed, bench.seed + 10)
    tasks = list(real_tasks())
    for rows, columns in ((400, 50), (2000, 200)):
        noise = pd.DataFrame(np.c_[rng.normal(size=(rows, columns // 2)), rng.random((rows, columns // 2)) < 0.1])
        table = noise.add_prefix("x").assign(y=1 * (rng.random(rows) < 0.15))
        tasks.append((f"noise, {rows} by {columns}", {"table": {"outcome": "y"}}, table))
    for name, study, location in tasks:
        scores = tested(study | {"learners": LEARNERS}, location, seeds).brier_scaled
        means = scores.groupby("learner").mean()
        show(
            name,
            f"lasso {means.lasso:+.3f}; lowest mean {means.min():+.3f} ({means.idxmin()}); "
            f"lowest of all {scores.min():+.3f} ({scores.idxmin()})",
        )


def leaving(bench: Bench) -> None:
    """True over predicted risk on an intact site, for models developed where people leave. Means of 8 seeds."""
    rows = []
    study = GI_BLEED | outcome(104) | {"learners": ["lasso", {"random_forest": {"n_estimators": 50}}, "xgboost"]}
    for seed in range(bench.seed, bench.seed + 8):
        intact = _changed(bench.sites(persons=20_000, seed=seed)[0], "intact", _ONLY_FOLLOWED)
        data = plp.extract(study, intact)
        population = data.population("y")
        with duckdb.connect(intact, read_only=True) as database:
            truth = database.sql("SELECT person_id, risk FROM true_risk WHERE outcome = 'constipation'").df()
        true_risk = truth.set_index("person_id").risk[population.subject_id].mean()
        for share, how in [(0.0, "at random"), *((share, how) for share in (0.15, 0.5) for how in LEAVING)]:
            site = _changed(intact, "leaving", _LEAVE.format(chance=LEAVING[how].format(share=share), seed=seed))
            results = plp.run(study, {"site": site}, fresh_folder("defaults"), report=False, quiet=True)
            ratios = {"seen": true_risk / results.table("populations").event_rate_no_event.item()}
            for model in results.table("models").itertuples():
                risks = plp.load_model(results.folder / model.file).predict(data)[population.index]
                ratios[model.learner] = true_risk / risks.mean()
            rows.append({"leaving": f"{share:.0%} leave {how}", **ratios})
    for name, means in pd.DataFrame(rows).groupby("leaving").mean().iterrows():
        show(str(name), ", ".join(f"{learner} {ratio:.3f}" for learner, ratio in means.items()))


def outcome(cohort: int) -> dict[str, Any]:
    return {"outcomes": {"y": {"table": "cohort", "id": cohort}}}


_ONLY_FOLLOWED = """
DELETE FROM cohort c USING observation_period o
WHERE c.cohort_definition_id = 4 AND person_id = subject_id AND observation_period_end_date < cohort_start_date + 365
"""
_LEAVE = """
UPDATE observation_period o
SET observation_period_end_date = cohort_start_date + 1 + (hash(subject_id, 1) % 364)::INT
FROM (
  SELECT c.*, percent_rank() OVER (ORDER BY year(cohort_start_date) - year_of_birth) AS age_rank
  FROM cohort c JOIN person ON person_id = subject_id WHERE cohort_definition_id = 4
) t
WHERE o.person_id = subject_id AND hash(subject_id, 2, {seed}) % 10000 < 10000 * ({chance})
"""


def _changed(site: Path, name: str, statement: str) -> Path:
    shutil.copy(site, copy := fresh_folder(name) / "changed.duckdb")
    with duckdb.connect(copy) as database:
        database.execute(statement)
    return copy
