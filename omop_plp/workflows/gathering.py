"""Collects results folders and exports into one set of aggregates."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike
from omop_plp.results.folder import Results
from omop_plp.results.sharing.aggregates import Aggregates

Source = Results | PathLike


def paths_of(sources: Source | Sequence[Source]) -> list[Path]:
    listed = [sources] if isinstance(sources, Results | str | os.PathLike) else sources
    return [source.folder if isinstance(source, Results) else Path(source) for source in listed]


def gathered(sources: Source | Sequence[Source], minimum: int | None, *, exact: bool = False) -> Aggregates:
    """Return aggregates that may be shared or, with `exact`, ones in which the folders' figures are not rounded."""
    from omop_plp.results.sharing.combining import combine
    from omop_plp.results.sharing.disclosure import release
    from omop_plp.results.sharing.exact import exact_aggregates
    from omop_plp.results.sharing.export import read_export

    if not (paths := paths_of(sources)):
        raise InputError("Name at least one results folder or export.")
    of_folder = exact_aggregates if exact else partial(release, minimum=minimum)
    parts = [of_folder(Results(path)) if path.is_dir() else read_export(path) for path in paths]
    for path, part in zip(paths, parts, strict=True):
        if minimum and not part.exact_at and min(part.about.min_cell_count.values()) < minimum:
            raise InputError(f"{path} was exported with a lower minimum cell count. Ask its site to export it again.")
    return combine(parts, list(map(str, paths)))
