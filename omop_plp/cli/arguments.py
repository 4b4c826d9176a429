"""The commands and their options."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from omop_plp._utils.version import __version__
from omop_plp.cli import actions

_LOCATION = (
    "a name of your choice, and a DuckDB file, a folder or zip of OMOP tables, a database URL, one plain table, or a "
    "site file (.yaml)"
)
_MODEL = (
    "a model file, a published model in YAML, a package, a results folder, or a PatientLevelPrediction model folder"
)
# Options that several commands share.
_OPTIONS: dict[str, dict[str, Any]] = {
    "study": {"metavar": "STUDY", "help": "a study file, an OHDSI specification, a package, or a bundled study"},
    "--db": {"action": "append", "required": True, "metavar": "NAME=LOCATION", "help": _LOCATION},
    "--out": {"required": True, "metavar": "DIR", "help": "the folder to write to"},
    "--jobs": {"type": int, "metavar": "N", "help": "cores to use (default: all)"},
    "--no-report": {"action": "store_true", "help": "write neither report-local.html nor report.html"},
    "--allow-sql": {"metavar": "CODE", "help": "agree to run received SQL; the command first shows it with its code"},
    "--min-cell-count": {"type": int, "metavar": "N", "help": "hide smaller counts (default: the site file's, or 10)"},
    "model": {"metavar": "MODEL", "help": _MODEL},
    "--model": {"dest": "name", "metavar": "NAME", "help": "one model's file name; leave it out to list the names"},
    "--at-site": {"metavar": "NAME", "help": "use a pooled model's intercept for this one of its sites"},
    "--study": {"metavar": "STUDY", "help": "take the cohorts and the population from this study file"},
    "--models": {"metavar": "DIR", "help": "the models that a specification validates (default: models, beside it)"},
    "--mappings": {"dest": "mapping", "metavar": "FILE.yaml", "help": "how each score's points become a risk"},
    "--mapping": {"type": float, "nargs": 2, "metavar": ("A", "B"), "help": "for a score: log-odds = A + B * points"},
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # A misplaced URL would be repeated with its password.
        super().error(" ".join("(a URL)" if "://" in word else word for word in message.split()))


def parser() -> argparse.ArgumentParser:
    whole = _Parser(prog="omop-plp", description="Patient-level prediction on OMOP CDM databases.")
    whole.add_argument("--version", action="version", version=f"omop-plp {__version__}")
    commands = whole.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(action: Callable[..., Any], summary: str, shared: str = "") -> Callable[..., Any]:
        command = commands.add_parser(action.__name__, help=summary, description=summary)
        command.set_defaults(action=action)
        for option in shared.split():
            command.add_argument(option, **_OPTIONS[option])
        return command.add_argument

    option = add(actions.demo, "simulate two sites, run a small study on them and write its report")
    option("--out", default="demo", metavar="DIR", help="where to write (default: demo)")

    option = add(actions.simulate, "write synthetic OMOP databases with a known true risk", "--out")
    option("--persons", type=int, default=10_000, metavar="N", help="the persons at each site (default: 10000)")
    option("--sites", type=int, default=1, metavar="K", help="the number of sites (default: 1)")
    option("--seed", type=int, default=0, help="another seed gives other people (default: 0)")
    option("--table", choices=["surgery", "proteins"], help="write plain tables of this kind instead")
    option("--drift", choices=["sudden", "gradual"], help="let the sites change over time")
    kinds = ["case_mix", "event_rate", "relationship"]
    option("--drift-in", default="case_mix", choices=kinds, help="what changes (default: case_mix)")
    option("--drift-from", default="2018-01-01", metavar="DATE", help="the change's first day (default: 2018-01-01)")
    option("--drift-size", type=float, default=1.0, metavar="X", help="the size of the change, up to 2.5 (default: 1)")

    option = add(actions.init, "write a commented study file to start from", "--models --mappings --allow-sql")
    option("--from", dest="specification", metavar="SPEC.json", help="convert this Strategus or ATLAS study")
    option("file", nargs="?", default="study.yaml", help="the file to create (default: study.yaml)")
    option("--target", metavar="COHORT", help="the target cohort's file, such as an export from ATLAS")
    option("--outcome", action="append", default=[], metavar="COHORT", help="an outcome's file; give it once for each")

    option = add(
        actions.check,
        "look for what would stop or weaken a study, before any long work",
        "--allow-sql --models --mappings",
    )
    option("study", **_OPTIONS["study"] | {"nargs": "?"})
    option("--db", **_OPTIONS["--db"] | {"required": False, "default": []})
    option("--engine", action="store_true", help="run cases with known answers on the engine; needs no study")
    option("--parameters", type=int, metavar="N", help="candidate parameters; with --auroc, gives the sample size")
    option("--auroc", type=float, metavar="X", help="the AUROC that the model is expected to have")
    option("--event-rate", type=float, metavar="X", help="the expected event rate, for a sample size without --db")

    option = add(
        actions.snapshot,
        "copy what a study needs into a DuckDB file, for offline work",
        "study --db --allow-sql --models --mappings",
    )
    option("--to", required=True, metavar="FILE.duckdb", help="the file to create")

    summary = "develop models on each database and validate them on the others; resumes if run again"
    option = add(actions.run, summary, "study --db --out --jobs --no-report --allow-sql --models --mappings")
    option("--scheduler", metavar="ADDRESS", help="run the tasks on this Dask cluster")

    option = add(actions.package, "pack a study and its models for other sites", "--min-cell-count")
    option("source", metavar="SOURCE", help="a results folder, a study file, or a published model in YAML")
    option("--to", required=True, metavar="FILE.zip", help="the file to write")
    option("--approve", action="append", default=[], metavar="MODEL", help="send the withheld model of this name")

    option = add(actions.combine, "make one model for each problem from several sites' models")
    summary = "the sites' packages or results folders; with their exports, the slope comes from their validations"
    option("sources", nargs="+", metavar="MODELS", help=summary)
    option("--to", required=True, metavar="FILE.zip", help="the package to write")

    shared = "--db --out --study --mapping --mappings --jobs --no-report --allow-sql"
    option = add(actions.validate, "evaluate models from elsewhere on this site's data", shared)
    option("models", nargs="+", metavar="MODELS", help=_MODEL)
    option(
        "--update",
        choices=["intercept", "slope", "refit"],
        help="also update each model here: its intercept, its slope too, or its coefficients too",
    )

    option = add(actions.export, "write results as aggregates that are safe to send", "--min-cell-count")
    option("folders", nargs="+", metavar="DIR", help="this site's results folders")
    summary = "ohdsi gives PatientLevelPrediction's results tables (default: omop-plp)"
    option("--format", choices=["omop-plp", "ohdsi"], default="omop-plp", help=summary)
    option("--to", required=True, metavar="FILE.zip", help="the file to write")

    option = add(actions.report, "write one report over any number of sites", "--out --min-cell-count")
    option("sources", nargs="+", metavar="DIR_OR_EXPORT", help="results folders, and exports from other sites")
    option("--exact", action="store_true", help="also write report-local.html, which is exact and stays at the site")

    option = add(
        actions.predict,
        "give each entry of the target cohort a risk, or the reason why the model does not apply",
        "model --db --model --at-site --study --mapping --mappings --allow-sql",
    )
    option("--out", required=True, metavar="FILE", help="the CSV file to write; it holds patient data")
    option("--explain", type=int, default=0, metavar="N", help="add the N covariates that move each risk most")
    option("--since", metavar="DATE", help="score only entries on or after this day")
    option("--until", metavar="DATE", help="score only entries on or before this day")
    option("--fail-on-drift", action="store_true", help="end with status 3 if an input has drifted")

    summary = "show a model's inputs and performance over calendar time; the status is 3 if they drifted"
    option = add(actions.monitor, summary, "model --db --out --model --study --no-report --allow-sql")
    option("--by", default="quarter", choices=["month", "quarter", "year"], help="period length (default: quarter)")
    option("--since", metavar="DATE", help="leave out entries before this day")
    option("--until", metavar="DATE", help="the last day on which the data are complete (default: found from them)")

    shared = "model --model --at-site --study --mapping --mappings --allow-sql --min-cell-count"
    option = add(actions.convert, "write a model as a calculator, an equation or a SQL script, or for R", shared)
    option(
        "--to", required=True, metavar="PATH", help="FILE.html, FILE.csv, FILE.sql, or a name without an ending for R"
    )
    option(
        "--dialect", default="postgresql", choices=["postgresql", "duckdb"], help="SQL dialect (default: postgresql)"
    )
    option("--site", metavar="SITE.yaml", help="a site file with the schemas for a SQL script")
    return whole
