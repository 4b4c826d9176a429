"""One model from several sites: how much it gains at a site that it has not seen, and how long it takes."""

import shutil
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import omop_plp as plp
from benchmarks import harness
from benchmarks.harness import GI_BLEED, LUNG, RADIOMICS, Bench, fresh_folder, median_call, omop_plp, show
from omop_plp._utils.cores import Cores, available_cores
from omop_plp.evaluation.metrics import estimate
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.model_file import model_from_bytes
from omop_plp.models.training.recipe import recipes_of
from omop_plp.workflows.runner.site_tasks import SiteTasks

# The simulator's outcomes that at least 1% of people have.
_OUTCOMES = (3, 104, 107, 108, 109, 110, 111, 112, 114, 117, 120)
# In percent of the option --persons.
_SIZES, _UNSEEN_SIZE = {"equal": (7, 7, 7, 7), "unequal": (20, 4, 2, 1)}, 20
_METRICS = ("auroc", "calibration_slope", "observed_expected")


def gain(bench: Bench) -> None:
    """Lassos from four sites, at a fifth that they have not seen: 11 outcomes, with equal and with unequal sites."""
    outcomes = {f"outcome_{number}": {"table": "cohort", "id": number} for number in _OUTCOMES}
    study = plp.load_study(GI_BLEED | {"outcomes": outcomes, "across_sites": "combined"})
    *files, last = bench.sites(5, bench.persons * _UNSEEN_SIZE // 100)
    unseen, tables = plp.extract(study, last), {}
    for kind, shares in _SIZES.items():
        folder, sizes = fresh_folder(f"across-{kind}"), [bench.persons * share // 100 for share in shares]
        sites = {one.stem: plp.extract(study, _part(one, size, folder)) for one, size in zip(files, sizes, strict=True)}
        results = plp.run(study, sites, folder / "run", report=False, quiet=True)
        models = [(model.key.developed_on, model) for model in map(plp.load_model, results.model_files)]
        alone = plp.combine([plp.package(results, folder / "sent.zip").path], folder / "alone.zip", quiet=True)
        of_all = (name for name in alone.models if name.startswith("combined."))
        models += [("from the models alone", plp.load_model(alone.path, name)) for name in of_all]
        models += [("pooled", model) for model in _pooled(study, sites)]
        rows = [{"model": name, **_scores(model, unseen)} for name, model in models if "_without_" not in name]
        tables[kind] = pd.DataFrame(rows).assign(sizes=kind)
        _summarise(f"{kind}: {', '.join(f'{size:,}' for size in sizes)}", tables[kind])
        left_out = results.metrics.query("developed_on.str.startswith('combined_') and metric == 'calibration_slope'")
        show("  without each site, at that site", f"median slope {left_out.value.median():.2f}")
    _summarise("all", pd.concat(tables.values()))


def _part(file: Path, persons: int, folder: Path) -> Path:
    with duckdb.connect(copy := shutil.copy(file, folder)) as db:
        kept = f"SELECT person_id FROM person ORDER BY hash(person_id) LIMIT {persons}"
        db.execute(f"DELETE FROM cohort WHERE subject_id NOT IN ({kept})")
    return Path(copy)


def _pooled(study: plp.Study, sites: dict[str, plp.Dataset]) -> list[plp.Model]:
    """The task that a run has for `pooled`, without those that leave out each site."""
    keys, cores = [problem.key for problem in study.problems], Cores(available_cores())
    first, *others = (SiteTasks(study, name, dict.fromkeys(keys, data)) for name, data in sites.items())
    with threadpool_limits(1, user_api="blas"):
        return [model_from_bytes(first.pool(others, key, recipes_of(study)[0], "pooled", cores).model) for key in keys]


def _scores(model: plp.Model, data: plp.Dataset) -> dict[str, Any]:
    population = data.select(model.key.outcome)
    scored = Predictions(population.labels, model.linear_predictor(data)[population.rows], None, population.follow_up)
    return {"outcome": model.key.outcome} | {name: estimate(name, scored).value for name in _METRICS}


def _summarise(label: str, table: pd.DataFrame) -> None:
    """A task without a model of some kind counts as an AUROC of 0.5. One site's model is the mean over the sites."""
    aurocs = table.pivot(index=["sizes", "outcome"], columns="model", values="auroc")
    single = aurocs.filter(like="site").mean(axis=1).fillna(0.5).mean()
    mean = aurocs.fillna(0.5).mean()
    show(f"{label}; {len(aurocs)} tasks", f"AUROC of one site {single:.3f}, of the first {mean.site1:.3f}")
    for name in ("pooled", "combined", "from the models alone"):
        own = table[table.model == name]
        shares = [(mean[name] - base) / (mean.pooled - base) for base in (single, mean.site1)]
        low, middle, high = own.calibration_slope.dropna().quantile([0.25, 0.5, 0.75])
        show(
            f"  {name}",
            f"AUROC {mean[name]:.3f}; {shares[0]:.0%} of pooling's gain, {shares[1]:.0%} over the first site; median "
            f"slope {middle:.2f} ({low:.2f} to {high:.2f}), observed/expected {own.observed_expected.median():.2f}",
        )


def lung(bench: Bench) -> None:
    """Two-year survival at three real sites. Each scores the other two's models, and those without it."""
    sites = {name: RADIOMICS[name] for name in ("HarvardRT", "Maastro", "Moffitt")}
    study = LUNG | {"across_sites": ["pooled", "combined"]}
    results = plp.run(study, sites, fresh_folder("across-lung"), report=False, quiet=True)
    external = results.metrics.query("split == 'external' and metric in @_METRICS")
    for (site, model), own in external.groupby(["evaluated_on", "developed_on"]):
        auroc, slope, ratio = (own[own.metric == name].iloc[0] for name in _METRICS)
        show(
            f"{model} at {site}",
            f"AUROC {auroc.value:.3f} ({auroc.lower:.3f} to {auroc.upper:.3f}), slope {slope.value:.2f}, "
            f"observed/expected {ratio.value:.2f}",
        )
    for row in results.records("skipped"):
        show(f"{row['developed_on']} at {row['evaluated_on']}", row["reason"])


def pooling_time(bench: Bench) -> None:
    """From the databases to one lasso, for one site and for four pooled. Then whole runs, which fit nine lassos."""
    study, files = plp.load_study(GI_BLEED), bench.sites(4)

    def alone() -> object:
        (problem,), data = study.problems, plp.extract(study, files[0])
        with threadpool_limits(1, user_api="blas"):
            tasks = SiteTasks(study, "site1", {problem.key: data})
            return tasks.develop(problem.key, recipes_of(study)[0], Cores(available_cores()))

    one, _ = median_call(alone, 3)
    four, _ = median_call(lambda: _pooled(study, {file.stem: plp.extract(study, file) for file in files}), 3)
    show("one site, and four pooled", f"{one:.2f} s and {four:.2f} s: {four / one:.1f} times")
    runs = {
        "one site": (GI_BLEED, files[:1]),
        "four, pooled and without each": (GI_BLEED | {"across_sites": "pooled"}, files),
    }
    for label, (asked, sites) in runs.items():
        show(f"the command run: {label}", str(harness.run(asked, sites, fresh_folder("across-time"))))


def combining_time(bench: Bench) -> None:
    """The command combine on the packages of 30 sites, each with a twentieth of the persons and one lasso."""
    study, folder = GI_BLEED | {"outcomes": {"nausea": {"table": "cohort", "id": 114}}}, fresh_folder("across-30")
    packages, widths = [], []
    for file in bench.sites(30, bench.persons // 20):
        results = plp.run(study, {file.stem: file}, folder / file.stem, report=False, quiet=True)
        packages.append(plp.package(results, folder / f"{file.stem}.zip").path)
        widths.append(results.table("models").covariates.item())
    timed = harness.middle(lambda: omop_plp("combine", *packages, "--to", folder / "combined.zip"), 3)
    size = (folder / "combined.zip").stat().st_size / 1e6
    show(f"30 packages, with a median of {np.median(widths):.0f} covariates", f"{timed}; writes {size:.1f} MB")
