"""Writes results as aggregates that may leave the site."""

from collections.abc import Sequence
from pathlib import Path

from omop_plp._utils.files import PathLike, require_ending, require_replaceable
from omop_plp.workflows.gathering import Source, gathered


def export(results: Source | Sequence[Source], to: PathLike, *, min_cell_count: int | None = None) -> list[str]:
    """Write results as aggregates that are safe to send.

    Parameters
    ----------
    results : Results, path or list of these
        This site's results folders.
    to : path
        The zip file to write.
    min_cell_count : int, optional
        The smallest count of people that may leave the site. By default it is the site file's, or 10.

    Returns
    -------
    list of str
        A sentence for each kind of figure that was withheld.

    Examples
    --------
    >>> withheld = plp.export("results", "north-export.zip")
    """
    from omop_plp.results.sharing.export import write_export

    require_ending(Path(to), (".zip", ""), "Give FILE.zip.")
    require_replaceable(Path(to), results if isinstance(results, list | tuple) else [results])
    write_export(shared := gathered(results, min_cell_count), Path(to))
    return shared.about.withheld
