"""Collects results folders and exports into one set of aggregates."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike
from omop_plp.results.folder import Results
from omop_plp.results.sharing.aggregates import Aggregates

if TYPE_CHECKING:
    import pandas as pd

Source = Results | PathLike


def paths_of(sources: Source | Sequence[Source]) -> list[Path]:
    listed = [sources] if isinstance(sources, Results | str | os.PathLike) else sources
    return [source.folder if isinstance(source, Results) else Path(source) for source in listed]


def gathered(sources: Source | Sequence[Source], minimum: int | None) -> Aggregates:
    """Return the sources as aggregates that may be shared."""
    return Gathering(sources, minimum).shared


class Gathering:
    """Results folders and exports, each read once for both reports."""

    def __init__(self, sources: Source | Sequence[Source], minimum: int | None) -> None:
        from omop_plp.results.sharing.combining import combine
        from omop_plp.results.sharing.disclosure import release
        from omop_plp.results.sharing.export import read_export

        if not (paths := paths_of(sources)):
            raise InputError("Name at least one results folder or export.")
        self._folders = [_ReadOnce(path) if path.is_dir() else None for path in paths]
        self._parts = [
            release(folder, minimum) if folder else read_export(path)
            for path, folder in zip(paths, self._folders, strict=True)
        ]
        for path, part in zip(paths, self._parts, strict=True):
            if minimum and min(part.about.min_cell_count.values()) < minimum:
                raise InputError(
                    f"{path} was exported with a lower minimum cell count. Ask its site to export it again."
                )
        self.shared = combine(self._parts, list(map(str, paths)))

    @property
    def has_folders(self) -> bool:
        return any(self._folders)

    def local(self) -> Aggregates:
        """Return aggregates in which the folders' figures are exact. They must stay at the site."""
        from omop_plp.results.sharing.combining import combine
        from omop_plp.results.sharing.exact import exact_aggregates

        pairs = zip(self._folders, self._parts, strict=True)
        return combine([exact_aggregates(folder, part) if folder else part for folder, part in pairs])


class _ReadOnce(Results):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._tables: dict[str, pd.DataFrame] = {}

    def table(self, name: str) -> "pd.DataFrame":
        if name not in self._tables:
            self._tables[name] = super().table(name)
        return self._tables[name].copy(deep=False)
