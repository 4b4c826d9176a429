"""What the fast search costs in test AUROC."""

import pandas as pd

import omop_plp as plp
from benchmarks.harness import GI_BLEED, SHARED, Bench, fresh_folder, sampler_entries, show

# Cohort id, persons and sampler. Rarer outcomes get more persons, so that each task has enough events to score.
TASKS = [
    (114, 6_000, "none"),
    (112, 6_000, "oversample:2"),
    (106, 8_000, "none"),
    (104, 10_000, "none"),
    (107, 10_000, "oversample:1"),
    (110, 15_000, "none"),
    (120, 15_000, "oversample:10"),
    (108, 20_000, "undersample:1"),
    (3, 20_000, "none"),
    (111, 30_000, "undersample:2"),
    (105, 30_000, "undersample:10"),
    (116, 40_000, "undersample:2"),
]


def aurocs(study: dict, site: object) -> pd.DataFrame:
    """Test AUROC by learner and sampler, under each search."""
    columns = {}
    for search in ("fast", "exhaustive"):
        settings = {"learners": ["lasso", "random_forest", "xgboost"], "training": {"search": search}}
        metrics = plp.run(study | settings, {"site": site}, fresh_folder("accuracy"), report=False, quiet=True).metrics
        tested = metrics.query("split == 'test' and metric == 'auroc'").set_index(["learner", "sampler"])
        columns |= {search: tested.value, "rate": tested.events / tested.rows}
    return pd.DataFrame(columns).eval("change = fast - exhaustive")


def summarise(label: str, table: pd.DataFrame) -> None:
    changes = ", ".join(f"{name} {change:+.4f}" for name, change in table.change.groupby("learner").mean().items())
    error = f" (standard error {table.change.sem():.4f})" if len(table) > 3 else ""
    show(label, f"exhaustive {table.exhaustive.mean():.4f}, fast {table.change.mean():+.4f}{error}: {changes}")


def fast_against_exhaustive(bench: Bench) -> None:
    """Mean test AUROC of the fast search, less that of the exhaustive one."""
    tables = []
    for seed, (cohort, persons, sampler) in enumerate(TASKS, start=bench.seed + 1):
        settings = {"seed": seed, "outcomes": {"y": {"table": "cohort", "id": cohort}}}
        study = GI_BLEED | settings | {"samplers": sampler_entries([sampler])}
        tables.append(aurocs(study, bench.sites(persons=persons, seed=seed)[0]))
        summarise(f"{persons:,} persons, {tables[-1].rate.iloc[0]:.1%} events, {sampler}", tables[-1])
    summarise(f"all {len(TASKS)} simulated tasks", pd.concat(tables))
    if not (gibleed := SHARED / "data/gibleed").is_dir():
        return show("GiBleed", "skipped: it is not in ../shared or $OMOP_PLP_SHARED")
    study = GI_BLEED | {"samplers": sampler_entries(["none", "undersample:1", "oversample:2"])}
    tables = [aurocs(study | {"seed": seed}, gibleed) for seed in range(bench.seed, bench.seed + 5)]
    return summarise("GiBleed, 3 samplers by 5 seeds", pd.concat(tables))
