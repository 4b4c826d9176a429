"""Every command and its API call, on a small input, a usual one and ten times that."""

import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import yaml

import omop_plp as plp
from benchmarks.harness import SURGERY, Bench, fresh_folder, omop_plp, show

SIZES = (2_000, 20_000, 200_000)
OMOP = {"target": "treated_depression", "outcomes": {"vertigo": "vertigo"}, "samplers": ["none", {"undersample": 2}]}
DESCRIBED = {
    "subgroups": ["gender", "age_group", "year", "race", "ethnicity", {"name": "earlier nausea", "cohort": "nausea"}],
    "table_one": ["age", "gender", "race", "ethnicity", "charlson"],
}
# A name, the command's arguments if it has a command, and the same work through the API. Each writes to `out`.
Feature = tuple[str, list[Any], Any]


def every_feature(bench: Bench) -> None:
    """Seconds for the command and, after the slash, for the API in a process that has already used it."""
    found: dict[str, list[str]] = {}
    for number, size in enumerate((SIZES[0], *SIZES)):
        folder = fresh_folder("features")
        for name, arguments, call in _features(folder, folder / "out", size, 100 * bench.seed + number):
            command = f"{omop_plp(*arguments).seconds:.1f}" if arguments else "-"
            _remove(folder / "out")
            started = time.perf_counter()
            call()
            found.setdefault(name, []).append(f"{command} / {time.perf_counter() - started:.2f}")
            if (folder / "out").exists():
                (folder / "out").rename(folder / name)
    show("persons or rows", "".join(f"{size:<16,}" for size in SIZES))
    for name, figures in found.items():
        show(name, "".join(f"{one:<16}" for one in figures[1:]))


def _features(folder: Path, out: Path, size: int, seed: int) -> Iterator[Feature]:
    quietly: dict[str, Any] = {"report": False, "quiet": True}
    to, quick = ["--out", out], ["--out", out, "--no-report"]

    def study(name: str, settings: dict[str, Any]) -> Path:
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
        return folder / f"{name}.yaml"

    def run(name: str, settings: dict[str, Any], site: Path) -> Feature:
        return (
            name,
            ["run", study(name, settings), f"--db=a={site}", *quick],
            lambda: plp.run(settings, {"a": site}, out, **quietly),
        )

    sizes = ["--persons", size, "--seed", seed, *to]
    # A model's own rows are never validated or monitored, so those commands get other people.
    (other,) = plp.simulate_sites(size, 1, folder / "other", seed + 50)
    (other_table,) = plp.simulate_sites(size, 1, folder / "other table", seed + 50, table="surgery")
    yield "simulate", ["simulate", *sizes], lambda: plp.simulate_sites(size, 1, out, seed)
    site, file, results = folder / "simulate/site1.duckdb", study("omop", OMOP), folder / "run"
    model, db = results / "models/a.vertigo.lasso.none.zip", f"--db=b={other}"
    yield "check", ["check", file, db], lambda: plp.check(file, {"b": other})
    yield "snapshot", ["snapshot", file, db, "--to", out], lambda: plp.snapshot(file, other, out, quiet=True)
    yield run("run", OMOP, site)
    yield run("run, coxnet with death", OMOP | {"learners": "coxnet", "survival": {"competing": "death"}}, site)
    expected: dict[str, Any] = {"parameters": 24, "auroc": 0.75}
    yield (
        "check, with a sample size",
        ["check", file, db, *(f"--{name}={value}" for name, value in expected.items())],
        lambda: plp.check(file, {"b": other}, **expected),
    )
    yield run("run, named subgroups and Table 1", OMOP | {"evaluation": DESCRIBED}, site)
    yield run("run, 20 bootstrap refits", OMOP | {"samplers": "none", "evaluation": {"instability": 20}}, site)
    yield "package", ["package", results, "--to", out], lambda: plp.package(results, out)
    yield "validate", ["validate", results, db, *quick], lambda: plp.validate(results, {"b": other}, out, **quietly)
    yield "export", ["export", results, "--to", out], lambda: plp.export(results, out)
    yield "report", ["report", results, *to], lambda: plp.write_report(results, out)
    for name in ("table_one", "flow", "precision_recall", "risk_distribution"):
        where = {} if name in ("table_one", "flow") else {"sampler": "none"}
        yield f"plot {name}", [], partial(plp.plot, results, name, **where)
    yield "predict", ["predict", model, db, *to], lambda: plp.predict(model, other, out, quiet=True)
    yield "convert", ["convert", model, "--to", out], lambda: plp.convert(model, out)
    yield "monitor", ["monitor", model, db, *quick], lambda: plp.monitor(model, {"b": other}, out, **quietly)

    yield (
        "simulate a table",
        ["simulate", "--table=surgery", *sizes],
        lambda: plp.simulate_sites(size, 1, out, seed, table="surgery"),
    )
    table, fitted = folder / "simulate a table/site1.csv", folder / "run, table"
    yield run("run, table", SURGERY, table)
    yield run(
        "run, table with SMOTE and a selector", SURGERY | {"samplers": "smote", "selectors": {"anova": 20}}, table
    )
    yield run("run, table with automl of 5 trials", SURGERY | {"learners": {"automl": {"trials": 5}}}, table)
    yield (
        "predict, table",
        ["predict", fitted, f"--db=b={other_table}", *to],
        lambda: plp.predict(fitted, other_table, out, quiet=True),
    )
    yield (
        "monitor, table",
        ["monitor", fitted, f"--db=b={other_table}", *quick],
        lambda: plp.monitor(fitted, {"b": other_table}, out, **quietly),
    )


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
