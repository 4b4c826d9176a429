"""Writes and reads a site's aggregates as one file that its governance officer can read."""

import json
from functools import partial
from pathlib import Path

from omop_plp._utils.spreadsheets import frame_to_csv
from omop_plp.results.about import SharedAbout
from omop_plp.results.sharing.aggregates import SHARED, Aggregates
from omop_plp.results.sharing.archive import Archive, write_archive
from omop_plp.results.tables import read_table
from omop_plp.study.stored_formats import FORMAT_VERSION, has_rounded_estimates

KIND = "export"


def write_export(shared: Aggregates, to: Path) -> None:
    members = [
        ("README.txt", _readme(shared).encode()),
        ("study.json", json.dumps(shared.study.resolved(), indent=1).encode()),
        *((f"{name}.csv", frame_to_csv(shared.tables[name][list(columns)])) for name, (columns, _) in SHARED.items()),
    ]
    write_archive(to, {"format": f"omop-plp {KIND}", "version": FORMAT_VERSION, **shared.about.model_dump()}, members)


def read_export(path: Path) -> Aggregates:
    archive = Archive(path, KIND, FORMAT_VERSION)
    with archive.faults():
        about = SharedAbout.model_validate(archive.manifest)
    version = archive.manifest["version"]
    tables = {
        name: read_table(name, columns, version, partial(archive.read, f"{name}.csv"), f"{name}.csv in {path}")
        for name, (columns, _) in SHARED.items()
    }
    return Aggregates(archive.study(), about, tables, is_rounded=has_rounded_estimates(version))


def _readme(shared: Aggregates) -> str:
    about = shared.about
    lines = [
        f"Results of the study '{about.study}' from: {', '.join(about.databases)}",
        "",
        "This file holds aggregates only. It has no person's id, date, record or risk, and no address, password or",
        "path. It has no model's file, but importance.csv and points.csv can give a linear model or a score in full.",
        "Its tables are plain CSV.",
        "",
        *(f"The minimum cell count of {database} is {count}." for database, count in about.min_cell_count.items()),
        "- Every count of people or entries is rounded to a multiple of the minimum. One that may be smaller is blank.",
        "- The sizes of a split, event rates, shares and curves are worked out from the rounded counts.",
        "- Every other figure has only the digits that its standard error warrants.",
        "- Groups of risk are merged until each has at least the minimum of events and of non-events.",
        "- A subgroup or a covariate with a small cell is left out.",
        "- Table 1 and the subgroups' thresholds leave out what rests on a count that rounds to the minimum or less.",
        "- Of a skipped or failed task, only the kind of cause is given.",
        "",
        "Files:",
        "  study.json: the study's settings and cohort definitions, with any SQL as it was written",
        "  manifest.json: versions and checksums",
        *(f"  {name}.csv: {about_table}" for name, (_, about_table) in SHARED.items()),
        "",
        "Also withheld:" if about.withheld else "Nothing else was withheld.",
        *(f"  {line}" for line in about.withheld),
    ]
    return "\n".join([*lines, ""])
