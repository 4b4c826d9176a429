"""Develops a study's models on each database, and validates them on the others."""

from collections.abc import Mapping
from pathlib import Path

from omop_plp._utils.files import PathLike
from omop_plp._utils.progress import narrating
from omop_plp.omop.database.site import Location
from omop_plp.results.folder import Results
from omop_plp.workflows.arguments import checked_jobs, named_sites
from omop_plp.workflows.load_study import StudyLike, load_study
from omop_plp.workflows.runner.run import run_study


def run(
    study: StudyLike,
    databases: Mapping[str, Location],
    out: PathLike = "results",
    *,
    jobs: int | None = None,
    report: bool = True,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Results:
    """Develop every model on each database and validate it on the others. Run again, it does only what is missing.

    `jobs` is the number of cores to use, all by default. `scheduler` is the address of a Dask cluster.
    """
    loaded, sites = load_study(study), named_sites(databases)
    with narrating(quiet) as narrator:
        return run_study(loaded, sites, Path(out), checked_jobs(jobs), report, scheduler, narrator)
