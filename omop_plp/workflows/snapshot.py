"""Copies what a study needs from a database, for offline work."""

from pathlib import Path

from omop_plp._utils.cores import available_cores
from omop_plp._utils.files import PathLike
from omop_plp._utils.progress import narrating
from omop_plp.omop.database.site import Location, locate
from omop_plp.workflows.load_study import StudyLike, load_study


def snapshot(study: StudyLike, database: Location, to: PathLike, *, quiet: bool = False) -> Path:
    """Copy the persons, tables and columns that the study needs into a DuckDB file. It holds patient data."""
    from omop_plp.omop.snapshots import write_snapshot

    with narrating(quiet):
        write_snapshot(load_study(study), locate(database), Path(to), available_cores())
    return Path(to)
