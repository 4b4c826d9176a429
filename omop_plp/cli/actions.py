"""One function for each command. It calls the API, prints the result, and returns the exit status or None."""

import glob
import os
from argparse import Namespace
from pathlib import Path

import omop_plp as plp
from omop_plp._utils.errors import InputError


def demo(options: Namespace) -> int:
    return _finish(plp.demo(options.out))


def simulate(options: Namespace) -> None:
    from omop_plp._utils.progress import narrating

    settings = _given(options, "table", "drift", "drift_in", "drift_from", "drift_size")
    with narrating():
        plp.simulate_sites(options.persons, options.sites, options.out, options.seed, **settings)


def init(options: Namespace) -> None:
    path = plp.init(
        options.file,
        target=options.target,
        outcomes=options.outcome,
        mappings=options.mapping,
        **_given(options, "specification", "models", "allow_sql"),
    )
    step = "Next" if options.target or options.specification else "Edit it, then"
    print(f"Wrote {path}. {step}: omop-plp run {path} --db NAME=LOCATION --out results")


def check(options: Namespace) -> int:
    from omop_plp._utils.terminal import print_table

    expected = {name: getattr(options, name) for name in ("parameters", "auroc", "event_rate")}
    study = None if options.study is None else _study(options)
    findings = plp.check(study, _databases(options.db), engine=options.engine, **expected)
    rows = ([one.database, one.level, f"{one.topic}: {one.text}"] for one in findings)
    print_table(["database", "level", "finding"], rows)
    errors, warnings = (sum(finding.level == level for finding in findings) for level in ("error", "warning"))
    verdict = "The study cannot run yet" if errors else "The study can run" if options.db else "No database was checked"
    if study is None:
        verdict = "The engine did not pass" if errors else "The engine gives the expected answers"
    print(f"{verdict}. Errors: {errors}. Warnings: {warnings}.")
    return 2 if errors else 0


def snapshot(options: Namespace) -> None:
    path = plp.snapshot(_study(options), _one_database(options.db), options.to)
    print(f"Wrote {path}. It holds patient data.")


def run(options: Namespace) -> int:
    from omop_plp.workflows.run import VALIDATION_FOLDER

    study, settings = _study(options), _given(options, "jobs", "scheduler")
    results = plp.run(study, _databases(options.db), options.out, report=not options.no_report, **settings)
    status, validated = _finish(results), results.folder / VALIDATION_FOLDER
    return max(status, _finish(plp.Results(validated))) if study.external_models and validated.is_dir() else status


def package(options: Namespace) -> None:
    packed = plp.package(options.source, options.to, **_given(options, "min_cell_count", "approve"))
    for name, reason in packed.withheld.items():
        print(f"Withheld {name}: {reason}.")
    if any("fewer than" in reason for reason in packed.withheld.values()):
        print("Set 'training: {min_leaf_persons: N}' to grow trees that can be sent, or give --approve MODEL.")
    print(f"Wrote {packed.path}. Models: {len(packed.models)}. Withheld: {len(packed.withheld)}.")


def combine(options: Namespace) -> None:
    packed = plp.combine(_expanded(options.sources), options.to)
    print(f"Wrote {packed.path}. Models: {len(packed.models)}, counting those that each leave out one site.")


def validate(options: Namespace) -> int:
    settings = _given(options, "study", "update", "mapping", "allow_sql", "jobs")
    models = _expanded(options.models)
    return _finish(plp.validate(models, _databases(options.db), options.out, report=not options.no_report, **settings))


def export(options: Namespace) -> None:
    for line in plp.export(_expanded(options.folders), options.to, **_given(options, "format", "min_cell_count")):
        print(line)
    print(f"Wrote {options.to}. Its README.txt says what it holds.")


def report(options: Namespace) -> None:
    from omop_plp.cli.summaries import print_reports

    sources = _expanded(options.sources)
    written = plp.write_report(sources, options.out, min_cell_count=options.min_cell_count, exact=options.exact)
    if not print_reports(written.parent) and any(Path(one).is_dir() for one in sources):
        print("For this site's exact figures, add --exact.")


def predict(options: Namespace) -> int:
    model = _model(options)
    settings = _given(options, "explain", "since", "until", "study", "allow_sql")
    table = plp.predict(model, _one_database(options.db), options.out, **settings)
    scored = table["reason"].isna().sum()
    print(f"Wrote {len(table):,} rows to {options.out}, {scored:,} of them with a risk. It holds patient data.")
    if options.fail_on_drift and not (table.attrs["drifted"] or (model.profile and model.profile.is_baseline)):
        raise InputError(
            "This model has no profile of its development data, so drift cannot be ruled out. Leave out "
            "--fail-on-drift, or give it a profile from this site with: validate --update intercept."
        )
    return 3 if options.fail_on_drift and table.attrs["drifted"] else 0


def monitor(options: Namespace) -> int:
    from omop_plp.cli.summaries import print_periods

    settings = _given(options, "name", "by", "since", "until", "study", "allow_sql")
    results = plp.monitor(options.model, _databases(options.db), options.out, report=not options.no_report, **settings)
    print_periods(results)
    return 3 if any(row["alerts"] for row in results.records("periods")) else 0


def convert(options: Namespace) -> None:
    model = _model(options)
    settings = _given(options, "dialect", "site", "study", "allow_sql", "min_cell_count")
    print(f"Wrote {plp.convert(model, options.to, **settings)}.")


def _model(options: Namespace) -> "plp.Model":
    model = plp.load_model(options.model, options.name, mapping=options.mapping)
    return model.at_site(options.at_site) if options.at_site else model


def _study(options: Namespace) -> "plp.Study":
    return plp.load_study(options.study, options.allow_sql, models=options.models, mappings=options.mapping)


def _given(options: Namespace, *names: str) -> dict:
    return {name: getattr(options, name) for name in names}


def _expanded(paths: list[str]) -> list[str]:
    """Return the paths, with the files that each `*` stands for. Windows' shells leave that to the program."""
    matches = (sorted(glob.glob(glob.escape(path).replace("[*]", "*"))) for path in paths)  # noqa: PTH207
    return [one for path, found in zip(paths, matches, strict=True) for one in found or [path]]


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
    from omop_plp.cli.summaries import print_models

    print_models(results)
    return 1 if results.failures else 0
