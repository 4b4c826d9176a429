"""Samplers, selectors and learners on plain tables."""

import json
import sys

import numpy as np
import pandas as pd

import omop_plp as plp
from benchmarks.harness import HERE, RADIOMICS, SURGERY, Bench, fresh_folder, process, run, show
from omop_plp.interop.study_files import REGISTRIES
from omop_plp.models.training.split import first_folds

_STRENGTHS = {"C": [2**-6, 2**-2, 2**2, 2**6]}
GRID = {
    "samplers": ["none", "smote", "tomek_links", "smote_tomek"],
    "selectors": ["anova", "extra_trees"],
    "keep": [2, 8, 32],
    "learners": {
        "knn": {"n_neighbors": [1, 5, 9]},
        "logistic_regression": _STRENGTHS,
        "naive_bayes": {},
        "svm": _STRENGTHS,
    },
}


def grid(bench: Bench) -> None:
    """A part of Demircioğlu's grid on the largest lung site, beside pipelines under GridSearchCV."""
    table = pd.read_csv(RADIOMICS["HarvardRT"].location).rename(columns={"surv2yr": "y"})
    # The peer has no rule for missing values or flags, so neither side gets any.
    table = table.dropna(thresh=1000).reset_index(drop=True)
    measured = table.filter(regex="^(?!logit|general|id$|y$)").dropna(axis=1)
    table = table[["id", "y"]].join(
        measured.loc[:, measured.nunique() > 100].rename(columns=str.lower).sort_index(axis=1)
    )
    study = {
        "table": {"outcome": "y", "id": "id"},
        "split": {"test_fraction": 0, "folds": 5},
        "training": {"search": "exhaustive", "average": "folds"},
        "samplers": GRID["samplers"],
        "selectors": [{name: {"tune": GRID["keep"]}} for name in GRID["selectors"]],
        "learners": [{name: settings} for name, settings in GRID["learners"].items()],
    }
    population, folder = plp.extract(study, table).select("y"), fresh_folder("grid")
    table.iloc[population.rows].to_csv(file := folder / "table.csv", index=False)
    np.save(folder / "folds.npy", first_folds(population, plp.load_study(study).split, 42))
    run(study, [file], fresh_folder("grid-warm"))
    ours = run(study, [file], out := fresh_folder("grid-ours"))
    theirs = process(
        sys.executable, HERE / "peers/grid_search.py", file, folder / "folds.npy", json.dumps(GRID), folder / "scores"
    )
    expected = json.loads((folder / "scores").read_text())
    found = plp.Results(out).table("tuning").groupby(["sampler", "selector", "learner"]).cv_auroc
    show(
        f"{len(found.obj)} candidates, {table.shape[1] - 2} columns",
        f"ours {ours}; theirs {theirs}: {theirs.seconds / ours.seconds:.1f} times",
    )
    # Our extra trees draw other random numbers than scikit-learn's, so only `anova` can give the same scores.
    for selector in GRID["selectors"]:
        gaps = np.concatenate(
            [own.to_numpy() - expected[" ".join(names)] for names, own in found if names[1].startswith(selector)]
        )
        show(
            f"  our AUROC less theirs, with {selector}",
            f"{np.mean(np.abs(gaps) < 1e-9):.0%} equal, mean {gaps.mean():+.4f}, largest {np.abs(gaps).max():.4f}",
        )


def calibration(bench: Bench) -> None:
    """Every sampler with every learner, developed on 10,000 operations: mean risk against the truth on 30,000 more."""
    quick = {
        "random_forest": {"n_estimators": 50, "min_samples_split": 2, "min_samples_leaf": 10, "max_samples": 1},
        "xgboost": {"n_estimators": 100, "max_depth": 3, "learning_rate": 0.05},
        "gradient_boosting": {"n_estimators": 50},
        "elastic_net": {"l1_ratio": 0.5},
        "svm": {"C": 1},
        "knn": {"n_neighbors": 25},
        "neural_network": {"epochs": 5},
        "decision_tree": {"max_depth": 5, "min_samples_leaf": 20},
    }
    learners = [
        {name: quick.get(name)} for name in REGISTRIES["learners"].kinds if name not in ("own", "coxnet", "automl")
    ]
    study = SURGERY | {
        "learners": learners,
        "samplers": [name for name in REGISTRIES["samplers"].kinds if name != "own"],
    }
    (site,), (other,) = bench.tables("surgery", 10_000), bench.tables("surgery", 30_000, seed=bench.seed + 1)
    results = plp.run(
        study | {"split": {"test_fraction": 0}}, {"a": site}, fresh_folder("calibration"), report=False, quiet=True
    )
    models, data = results.table("models"), plp.extract(study, other)
    # Against the development site's own event rate, so that the luck of its 200 events does not count.
    rate = pd.read_csv(site).died.mean()
    for name, corrected in (("before", False), ("after", True)):
        models[name] = [
            rate / plp.load_model(results.folder / file).predict(data, corrected).mean() for file in models.file
        ]
        show(
            f"{len(models)} pairs, {name} the correction",
            " ".join(f"{x:.2f}" for x in models[name].quantile([0, 0.05, 0.5, 0.95, 1])),
        )
    print(models.pivot(index="sampler", columns="learner", values="after").round(2).to_string())
