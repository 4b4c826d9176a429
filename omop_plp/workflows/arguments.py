"""Checks the arguments that several public functions take."""

from collections.abc import Mapping

from omop_plp._utils.cores import available_cores
from omop_plp._utils.errors import InputError
from omop_plp.omop.database.site import Location, Site, locate
from omop_plp.study.across_sites import BuiltFrom


def checked_jobs(jobs: int | None) -> int:
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}. Give 1 or more, or leave it out to use every core.")
    return jobs or available_cores()


def named_sites(databases: Mapping[str, Location]) -> dict[str, Site]:
    if not isinstance(databases, Mapping) or not databases:
        raise InputError("Name each database, as in {'hospital': 'hospital.duckdb'}.")
    if bad := [name for name in databases if not (isinstance(name, str) and name.strip() and name.isprintable())]:
        raise InputError(f"{bad[0]!r} cannot name a database. Use a short word, such as 'hospital'.")
    for name in (name for name in databases if BuiltFrom.of(name).way != "site"):
        raise InputError(f"'{name}' is the name of a model from several sites. Give the database another name.")
    return {name: locate(location) for name, location in databases.items()}
