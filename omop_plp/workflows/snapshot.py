"""Copies what a study needs from a database, for offline work."""

from pathlib import Path

from omop_plp._utils.cores import available_cores
from omop_plp._utils.files import PathLike
from omop_plp._utils.progress import narrating
from omop_plp.omop.database.site import Location, locate
from omop_plp.study.problem import with_those_of_existing
from omop_plp.workflows.existing import with_existing
from omop_plp.workflows.load_study import StudyLike, load_study


def snapshot(study: StudyLike, database: Location, to: PathLike, *, quiet: bool = False) -> Path:
    """Copy the persons, tables and columns that a study needs into a DuckDB file, for offline work.

    Parameters
    ----------
    study : path, str, dict or Study
        The study, in any form that `load_study` takes.
    database : path, str or Site
        The OMOP database to copy from.
    to : path
        The file to create. It must not exist yet.
    quiet : bool, default False
        Whether to show only warnings, and no progress.

    Returns
    -------
    Path
        The new file, which holds patient data.

    Examples
    --------
    >>> copy = plp.snapshot("study.yaml", "north.duckdb", "copy.duckdb")
    >>> plp.extract("study.yaml", copy).rows.equals(plp.extract("study.yaml", "north.duckdb").rows)
    True
    """
    from omop_plp.omop.snapshots import write_snapshot

    with narrating(quiet):
        loaded = with_existing(load_study(study))[0]
        write_snapshot(
            loaded.of_problems(with_those_of_existing(loaded.problems)), locate(database), Path(to), available_cores()
        )
    return Path(to)
