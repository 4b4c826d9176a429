"""The automatic search."""

import numpy as np
import pandas as pd
from scipy import sparse

import omop_plp as plp
from benchmarks import harness
from benchmarks.harness import GI_BLEED, HERE, LUNG, RADIOMICS, SHARED, SURGERY, Bench, fresh_folder, process, show
from omop_plp.models.training.split import TEST, first_folds

BUDGET = 14
# A small table's test rows give an AUROC only to within 0.1, so it is split several times.
SPLITS = 3


def beside_flaml(bench: Bench) -> None:
    """The same training and test rows. FLAML has 14 seconds, and we have 7."""
    python, found = harness.python_with("flaml[automl]"), []
    tasks = {name: (LUNG, site) for name, site in RADIOMICS.items()}
    tasks["GiBleed"] = GI_BLEED, SHARED / "data/gibleed"
    tasks["surgery, 30,000"] = SURGERY, bench.tables("surgery", 30_000)[0]
    tasks["OMOP, 20,000"] = {"target": "treated_depression", "outcomes": {"y": "nausea"}}, bench.sites(1, 20_000)[0]
    plp.run(
        SURGERY | {"learners": {"automl": {"trials": 5}}},
        {"a": bench.tables("surgery", 3000)[0]},
        fresh_folder("automl"),
        quiet=True,
    )
    runs = [(name, bench.seed + split) for name in tasks for split in range(1 if "," in name else SPLITS)]
    for name, seed in runs:
        settings, site = tasks[name]
        study = plp.load_study(settings | {"seed": seed, "learners": {"automl": {"seconds": BUDGET / 2}}})
        results = plp.run(study, {"a": site}, folder := fresh_folder("automl"), report=False, quiet=True)
        ours, seconds = harness.mean_test_auroc(folder), results.table("models").seconds.item()
        data = plp.extract(study, site)
        population = data.select(study.problems[0].outcome)
        matrix, is_test = data.matrix[population.rows], first_folds(population, study.split, study.seed) == TEST
        np.save(folder / "rows.npy", [population.labels, is_test])
        if "table" in settings:
            is_stored = sparse.csr_matrix((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape).toarray()
            dense = np.where((is_stored == 0) & data.absent_is_missing, np.nan, matrix.toarray())
            np.save(folder / "X.npy", np.where(np.isnan(dense), np.nanmedian(dense[~is_test], axis=0), dense))
        else:
            sparse.save_npz(folder / "X.npz", matrix[:, matrix[~is_test].getnnz(axis=0) >= 10])
        theirs, their_seconds = map(
            float, process(python, HERE / "peers/auto_flaml.py", folder, BUDGET).output.split()[-2:]
        )
        found.append({"task": name, "ours": ours, "FLAML": theirs, "our seconds": seconds, "theirs": their_seconds})
    table = pd.DataFrame(found)
    by_task = table.groupby("task", sort=False).mean()
    print(by_task.round(3).to_string())
    error = (table.ours - table.FLAML).sem()
    show(
        "mean of the tasks",
        f"ours {by_task.ours.mean():.3f}, FLAML {by_task.FLAML.mean():.3f}, standard error {error:.3f}",
    )
