"""The tree builder beside scikit-learn, and the studies that rest on it beside release 0.2.0."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import omop_plp as plp
from benchmarks.harness import (
    GI_BLEED,
    NINE_SAMPLERS,
    SURGERY,
    WORK,
    Bench,
    mean_test_auroc,
    median_call,
    sampler_entries,
    show,
)
from benchmarks.release import both_versions, run_with
from benchmarks.studies import PAPER
from omop_plp._utils.cores import Cores
from omop_plp.data.sparse import SparseRows
from omop_plp.models.learners.forest import RandomForest
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.sample import Sample

SETTINGS = {"n_estimators": 100, "max_depth": 17, "min_samples_split": 2, "min_samples_leaf": 1, "max_samples": 1.0}
# Cohorts of the simulator, from 0.4% to 9% events.
TEN_OUTCOMES = (3, 104, 106, 107, 108, 110, 111, 112, 114, 120)


def forest_beside_scikit_learn(bench: Bench) -> None:
    """100 trees on half the rows, on one thread each, from the matrix to the fitted forest. The rest are test rows."""
    for name, covariates in (("flags", {}), ("ohdsi_default", {"covariates": "ohdsi_default"})):
        matrix, labels = _population_of(plp.extract(GI_BLEED | covariates, bench.sites(2)[0]), "gi_bleed")
        _compare(name, matrix[:, np.flatnonzero(matrix.getnnz(axis=0) >= len(labels) / 1000)], labels, 3)
    table = plp.extract(SURGERY, bench.tables("surgery", bench.persons)[0])
    _compare("a dense table", *_population_of(table, "died"), 1, is_dense=True)


def _population_of(data: plp.Dataset, outcome: str) -> tuple[Any, np.ndarray]:
    population = data.select(outcome)
    return data.cells.rows(population.rows).to_scipy(np.float32), population.labels


def _compare(name: str, matrix: Any, labels: np.ndarray, times: int, is_dense: bool = False) -> None:
    half = len(labels) // 2
    rows, width, cells = np.arange(half), matrix.shape[1], SparseRows.from_scipy(matrix)
    sample = Sample(
        cells, rows, Inputs(np.arange(width), np.zeros(width)), rows, 1, labels[:half], *np.ones((2, half), int)
    )
    learner, training = RandomForest(name="random_forest", **SETTINGS), matrix[:half].tocsc()
    training = np.asfortranarray(training.toarray()) if is_dense else training
    ours, (forest,) = median_call(lambda: learner.fit(learner.prepare(sample), learner.candidates(), 0, Cores()), times)
    theirs, peer = median_call(lambda: RandomForestClassifier(**SETTINGS).fit(training, labels[:half]), times)
    scores = forest.log_odds(cells)[half:], peer.predict_proba(matrix[half:])[:, 1]
    nodes = len(forest.column), sum(tree.tree_.node_count for tree in peer.estimators_)
    for who, seconds, own, count in zip(("ours", "scikit-learn"), (ours, theirs), scores, nodes, strict=True):
        figures = f"{seconds:.2f} s, {count / 100:.0f} nodes a tree, test AUROC {roc_auc_score(labels[half:], own):.3f}"
        show(f"{name}, {half:,} by {width:,}: {who}", f"{figures}: {seconds / ours:.1f} times ours")


def paper_beside_release(bench: Bench) -> None:
    """The paper's 27 models for one outcome, with each version's defaults and no report."""
    _beside_release("27 models", PAPER, bench.sites(2)[0], bench.sites(persons=500)[0])


def automl_beside_release(bench: Bench) -> None:
    """An automatic search of 5 trials on a table of twice as many rows as `--persons`."""
    large, small = (bench.tables("surgery", rows)[0] for rows in (2 * bench.persons, 2000))
    _beside_release("automl", SURGERY | {"learners": {"automl": {"trials": 5}}}, large, small)


def accuracy_beside_release(bench: Bench) -> None:
    """Mean test AUROC of the paper's models on ten outcomes. Each version has its defaults, and the same test rows."""
    study = PAPER | {"outcomes": {f"outcome_{n}": {"table": "cohort", "id": n} for n in TEN_OUTCOMES}}
    study |= {"samplers": sampler_entries(bench.samplers or NINE_SAMPLERS)}
    tables = []
    for code in both_versions():
        run_with(code, study, bench.sites(2)[:1], code.name, "--no-report")
        tested = plp.Results(WORK / "results" / code.name).metrics.query("split == 'test' and metric == 'auroc'")
        tables.append(tested.set_index(["outcome", "learner", "sampler"]).value)
    changes = (tables[1] - tables[0]).dropna()
    for name, own in [*changes.groupby("learner"), ("all", changes)]:
        error = own.groupby("outcome").mean().sem()
        show(f"{name}, {len(own)} models", f"now less 0.2.0: {own.mean():+.4f} (standard error {error:.4f})")


def _beside_release(name: str, study: dict[str, Any], site: Any, small_site: Any) -> None:
    seconds = []
    for code in both_versions():
        compiling = study if "table" in study else study | {"outcomes": {"y": {"table": "cohort", "id": 114}}}
        run_with(code, compiling, [small_site], "compiling", "--no-report")
        timed = run_with(code, study, [site], code.name, "--no-report")
        seconds.append(timed.seconds)
        figures = f"{timed}, mean test AUROC {mean_test_auroc(WORK / 'results' / code.name):.4f}"
        show(
            f"{name}, {'now' if seconds[1:] else '0.2.0'}", f"{figures}: {seconds[0] / timed.seconds:.1f} times as fast"
        )
