"""Writes results as aggregates that may leave the site."""

from collections.abc import Sequence
from pathlib import Path

from omop_plp._utils.files import PathLike, require_ending, require_replaceable
from omop_plp.workflows.gathering import Source, gathered


def export(results: Source | Sequence[Source], to: PathLike, *, min_cell_count: int | None = None) -> list[str]:
    """One or more results folders as aggregates that are safe to send. Gives what was withheld."""
    from omop_plp.results.sharing.export import write_export

    require_ending(Path(to), (".zip", ""), "Give FILE.zip.")
    require_replaceable(Path(to), results if isinstance(results, list | tuple) else [results])
    write_export(shared := gathered(results, min_cell_count), Path(to))
    return shared.about["withheld"]
