"""Reads the definition of a cohort that a study file names or spells out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from omop_plp._utils import bundled
from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.file_kinds import STATISTICAL_FILES, WORKBOOKS, require_reader
from omop_plp._utils.hashing import file_checksum
from omop_plp.study.cohort import (
    AtlasCohort,
    Cohort,
    FileCohort,
    Membership,
    RuleCohort,
    SqlCohort,
    SubsetCohort,
    TableCohort,
)
from omop_plp.study.document import Document, Place, parse_json, read_text

# Raises ValueError for a definition that cannot be compiled. It is passed in, because this package knows no SQL.
CohortCheck = Callable[[Cohort], None]

_ROW_FILES = (".csv", ".tsv", ".txt", ".gz", ".parquet", *WORKBOOKS, *STATISTICAL_FILES)
_MEMBERSHIP_KEYS = ("in_cohort", "not_in_cohort")


def parse_cohort(document: Document, entry: Any, place: Place, check: CohortCheck) -> Cohort:
    """Return the cohort that is written at this place of the document, with the files that it names read in."""
    if isinstance(entry, str):
        entry = {"file": entry}
    if not isinstance(entry, dict):
        raise document.fault(place, "a cohort is {table: NAME, id: N}, the path of a file, or a bundled cohort's name.")
    if "cohort" in entry:
        return _parse_subset(document, entry, place, check)
    if "file" in entry:
        path = find_file(document, entry["file"], place)
        cohort = _from_file(document, path, {key: entry[key] for key in entry if key != "file"}, place)
        source = Document({}, str(path)).blame(RuleCohort, ())
    else:
        cohort = document.parse(_kind_of(entry), entry, place)
        source = document.blame(RuleCohort, place)
    with source:
        check(cohort)
    return cohort


def find_file(document: Document, name: Any, place: Place) -> Path:
    """Return the path of a file that the document names. A name without a suffix is that of a bundled cohort."""
    if document.is_received:
        raise document.fault(place, f"it needs the file {name!r}, which does not travel. Give your own study file.")
    path = document.folder / str(name)
    if not path.suffix:
        paths = {file.stem: file for file in bundled.COHORTS.glob("*.yaml")}
        if name not in paths:
            raise document.fault(place, f"no bundled cohort is called '{name}'. {suggest(name, paths)}")
        return paths[name]
    if not path.is_file():
        raise document.fault(place, f"there is no file {path}. A path is relative to the study file.")
    return path


def _parse_subset(document: Document, entry: dict[str, Any], place: Place, check: CohortCheck) -> SubsetCohort:
    def each(items: Any, where: Place, parse: Callable[[Any, Place], Any]) -> Any:
        if isinstance(items, list | tuple):
            return [parse(item, (*where, index)) for index, item in enumerate(items)]
        return parse(items, where)

    def nested(cohort: Any, where: Place) -> Cohort:
        return parse_cohort(document, cohort, where, check)

    def membership(given: Any, where: Place) -> Membership:
        if isinstance(given, dict) and "cohort" in given:
            given = given | {"cohort": each(given["cohort"], (*where, "cohort"), nested)}
        return document.parse(Membership, given, where)

    parsed = {key: each(entry[key], (*place, key), membership) for key in entry if key in _MEMBERSHIP_KEYS}
    return document.parse(SubsetCohort, entry | parsed | {"cohort": nested(entry["cohort"], (*place, "cohort"))}, place)


def _kind_of(entry: dict[str, Any]) -> type[Cohort]:
    if "atlas" in entry:
        return AtlasCohort
    if entry.keys() & RuleCohort.model_fields.keys():
        return RuleCohort
    return SqlCohort if "sql" in entry else TableCohort


def _from_file(document: Document, path: Path, options: dict[str, Any], place: Place) -> Cohort:
    suffix = path.suffix.lower()
    if suffix == ".sql":
        return document.parse(SqlCohort, options | {"sql": read_text(path)}, place)
    if suffix in _ROW_FILES:
        require_reader(path)
        if "sheet" in options and suffix not in WORKBOOKS:
            raise document.fault((*place, "sheet"), f"{path.name} is not a workbook, so it has no sheets. Remove this.")
        sha256 = file_checksum(path)
        if options.get("sha256", sha256) != sha256:
            raise document.fault(place, f"{path} has changed since this study ran. To use it, remove 'sha256'.")
        located = {"file": path.name, "folder": path.parent.resolve(), "sha256": sha256}
        return document.parse(FileCohort, options | located, place)
    if suffix not in (".yaml", ".yml", ".json"):
        advice = "Give a .yaml, .json, .sql or .csv file, or rows from Parquet, Excel, SAS, Stata or SPSS."
        raise document.fault(place, f"{path} is not a cohort file. {advice}")
    for key in (key for key in options if suffix != ".json" or key not in ("id", "name")):
        raise document.fault((*place, key), f"a {suffix} cohort has no settings here. Remove this one.")
    if suffix == ".json":
        return document.parse(AtlasCohort, options | {"atlas": _atlas_expression(path)}, place)
    definition = Document.read(path)
    return definition.parse(RuleCohort, definition.content)


def _atlas_expression(path: Path) -> dict[str, Any]:
    content = parse_json(read_text(path), path)
    # ATLAS's web API wraps the definition with its name and id, sometimes as a string.
    if isinstance(content, dict) and "expression" in content:
        content = content["expression"]
        content = parse_json(content, path) if isinstance(content, str) else content
    if not isinstance(content, dict):
        raise InputError(f"{path} is not an ATLAS cohort definition. Copy it from the cohort's Export > JSON tab.")
    return content
