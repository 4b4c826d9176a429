"""The `omop-plp` command."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import NoReturn

import omop_plp as plp
from omop_plp.errors import InputError
from omop_plp.version import __version__

_LOCATION = "a DuckDB file, a folder or zip of Parquet or CSV tables, a database URL, or a site file (.yaml)"


def command() -> NoReturn:
    """The process's entry point; `main` is the part that leaves the interpreter as it found it."""
    # The package shares out the cores itself, and idle BLAS threads spin at start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so the default collector would mostly rescan them.
    gc.set_threshold(200_000)
    status = main()
    with suppress(OSError):
        sys.stdout.flush()
    # Everything is on disk. Tearing down the libraries takes long, and after Ctrl-C a fit may still be running.
    os._exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return options.action(options) or 0
    except InputError as error:
        return _stop(2, f"Error: {error}")
    except KeyboardInterrupt:
        return _stop(1, "\nInterrupted. Finished tasks are kept: run the same command to go on.")
    except (OSError, MemoryError) as error:
        return _stop(
            1, f"Error: {str(error) or 'Out of memory'}. Once that is put right, run the same command to go on."
        )


def _stop(status: int, message: str) -> int:
    print(message, file=sys.stderr, flush=True)
    return status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # A misplaced URL would be repeated with its password.
        super().error(" ".join("(a URL)" if "://" in word else word for word in message.split()))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="omop-plp", description="Patient-level prediction on OMOP CDM databases.")
    parser.add_argument("--version", action="version", version=f"omop-plp {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, action: object, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(action=action)
        return added

    demo = add("demo", _demo, "simulate two sites, run a small study on them and write its report")
    demo.add_argument("--out", default="demo", metavar="DIR", help="where to write (default: demo)")

    init = add("init", _init, "write a commented study file to start from")
    init.add_argument("file", nargs="?", default="study.yaml", help="its name (default: study.yaml)")

    def add_on_study(name: str, action: object, summary: str) -> argparse.ArgumentParser:
        added = add(name, action, summary)
        added.add_argument("study", metavar="STUDY", help="a study file, or the name of a bundled study")
        added.add_argument("--db", action="append", required=True, metavar="NAME=LOCATION", help=_LOCATION)
        return added

    add_on_study("check", _check, "look for what would stop or weaken a study, before any long work")

    snapshot = add_on_study("snapshot", _snapshot, "copy what a study needs into a DuckDB file, for offline work")
    snapshot.add_argument("--to", required=True, metavar="FILE.duckdb", help="the file to create")

    run = add_on_study("run", _run, "develop models on each database and validate them on the others; it resumes")
    run.add_argument("--out", required=True, metavar="DIR", help="the results folder")
    run.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")
    run.add_argument("--no-report", action="store_true", help="do not write report.html")
    run.add_argument("--scheduler", metavar="ADDRESS", help="run the tasks on this Dask cluster")

    simulate = add("simulate", _simulate, "write synthetic OMOP databases with a known true risk")
    simulate.add_argument("--persons", type=int, default=10_000, metavar="N", help="at each site (default: 10000)")
    simulate.add_argument("--sites", type=int, default=1, metavar="K", help="how many (default: 1)")
    simulate.add_argument("--seed", type=int, default=0, help="another seed gives other people (default: 0)")
    simulate.add_argument("--out", required=True, metavar="DIR", help="where site1.duckdb and so on go")
    return parser


def _demo(options: argparse.Namespace) -> int:
    return _finish(plp.demo(options.out))


def _init(options: argparse.Namespace) -> None:
    path = plp.init(options.file)
    print(f"Wrote {path}. Edit it, then: omop-plp run {path} --db NAME=LOCATION --out results")


def _check(options: argparse.Namespace) -> int:
    findings = plp.check(options.study, _databases(options.db))
    for database, own in groupby(findings, lambda finding: finding.database):
        print(database)
        for finding in own:
            print(f"  {finding.level:<8}{finding.topic}: {finding.text}")
    errors, warnings = (sum(finding.level == level for finding in findings) for level in ("error", "warning"))
    print(f"{'The study cannot run yet' if errors else 'The study can run'}. Errors: {errors}. Warnings: {warnings}.")
    return 2 if errors else 0


def _snapshot(options: argparse.Namespace) -> None:
    print(f"Wrote {plp.snapshot(options.study, _one_database(options.db), options.to)}. It holds patient data.")


def _run(options: argparse.Namespace) -> int:
    return _finish(
        plp.run(
            options.study,
            _databases(options.db),
            options.out,
            jobs=options.jobs,
            report=not options.no_report,
            scheduler=options.scheduler,
        )
    )


def _simulate(options: argparse.Namespace) -> None:
    from omop_plp.progress import narrating

    with narrating():
        plp.simulate_sites(options.persons, options.sites, options.out, options.seed)


def _databases(arguments: list[str]) -> dict[str, str]:
    databases = {}
    for argument in arguments:
        name, equals, location = argument.partition("=")
        if not (name and equals and location) or "://" in name:
            raise InputError("--db needs a name and a location, as in --db hospital=hospital.duckdb.")
        if name in databases:
            raise InputError(f"--db names '{name}' twice. Give each database its own name.")
        databases[name] = location if "://" in location else os.path.expanduser(location)  # noqa: PTH111
    return databases


def _one_database(arguments: list[str]) -> str:
    if len(arguments) > 1:
        raise InputError("This command takes one --db. Run it once for each database.")
    return next(iter(_databases(arguments).values()))


def _finish(results: "plp.Results") -> int:
    from omop_plp.report.summary import summary

    print(summary(results))
    return 1 if results.failures else 0
