"""python -m benchmarks [NAME ...]: runs each benchmark, or all, and prints its figures."""

import argparse

from benchmarks import (
    accuracy,
    across_sites,
    automl,
    borrowing,
    defaults,
    drift,
    extraction,
    features,
    lab,
    network,
    papers,
    release,
    scaling,
    small_models,
    solver,
    studies,
    survival,
    trees,
)
from benchmarks.harness import Bench

BENCHMARKS = {
    "startup": studies.startup,
    "solver": solver.sparse_path,
    "dense": solver.dense_path,
    "extraction": extraction.groups,
    "default": scaling.ohdsi_default,
    "sources": scaling.sources,
    "postgresql": scaling.postgresql_beside_release,
    "shapes": studies.shapes,
    "outcomes": studies.outcomes,
    "million": studies.million,
    "memory": scaling.memory,
    "ten_million": scaling.ten_million,
    "validation": studies.validation,
    "lasso": studies.lasso,
    "release": release.lasso_beside_release,
    "problems": release.many_problems,
    "models": studies.models,
    "forest": trees.forest_beside_scikit_learn,
    "paper_release": trees.paper_beside_release,
    "accuracy_release": trees.accuracy_beside_release,
    "automl_release": trees.automl_beside_release,
    "accuracy": accuracy.fast_against_exhaustive,
    "lasso_rules": defaults.lasso_rules,
    "little_signal": defaults.little_signal,
    "leaving": defaults.leaving,
    "refit": borrowing.refit,
    "commands": network.commands,
    "evaluation": network.evaluation,
    "report": network.large_report,
    "across_sites": across_sites.gain,
    "across_lung": across_sites.lung,
    "pooling_time": across_sites.pooling_time,
    "combining_time": across_sites.combining_time,
    "grid": lab.grid,
    "calibration": lab.calibration,
    "coxnet": survival.coxnet,
    "automl": automl.beside_flaml,
    "small_models": small_models.beside_the_lasso,
    "small_peers": small_models.beside_peers,
    "drift": drift.alerts,
    "drift_tables": drift.alerts_on_tables,
    "features": features.every_feature,
    "yang": papers.yang,
    "ke": papers.ke,
    "demircioglu": papers.demircioglu,
    "datta": papers.datta,
    "kagerbauer": papers.kagerbauer,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--persons", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=11, help="of the simulated sites")
    parser.add_argument(
        "--samplers",
        nargs="+",
        metavar="SAMPLER",
        help="for `models` and `accuracy_release`",
    )
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    bench = Bench(options.persons, options.seed, options.samplers)
    for name in options.names or BENCHMARKS:
        print(f"\n== {name}: {BENCHMARKS[name].__doc__}", flush=True)
        BENCHMARKS[name](bench)


main()
