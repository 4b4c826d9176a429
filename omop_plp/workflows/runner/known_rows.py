"""Finds the stored marks of the rows that each model of a results folder has seen."""

from pathlib import Path
from typing import NamedTuple

from omop_plp._utils.hashing import digest
from omop_plp._utils.records import Row
from omop_plp.models.unseen.recognition import KnownRows
from omop_plp.study.model_key import MODEL
from omop_plp.workflows.runner.store import Product, Store

_INDEX = "known_rows"


class StoredRows(NamedTuple):
    """The keys of the marks of a model's development rows, of the rows of each update, and of each of its sites'."""

    development: str | None = None
    updates: tuple[str, ...] = ()
    parts: tuple[str | None, ...] = ()

    @property
    def keys(self) -> set[str]:
        return set(filter(None, (self.development, *self.updates, *self.parts)))

    def read(self, store: Store) -> KnownRows:
        development, *parts = (store.array(key) if key else None for key in (self.development, *self.parts))
        return KnownRows(development, tuple(map(store.array, self.updates)), tuple(parts))


class RowIndex:
    """The index of seen rows in the results folder at or above a path. Outside such a folder it is empty."""

    def __init__(self, path: Path) -> None:
        folders = [folder / ".store" for folder in (path.resolve(), *path.resolve().parents[:2])]
        self.store = Store(next((folder for folder in folders if folder.is_dir()), folders[0]))
        self._entries, self._is_whole = self.store.record(_INDEX) or {}, dict[str, bool]()

    def find(self, model: Row) -> StoredRows:
        """Return the keys for a row of the table `models`. Marks that are lost or damaged count as unknown."""
        rows = StoredRows(*self._entries.get(_name(model), ()))
        for key in rows.keys - self._is_whole.keys():
            self._is_whole[key] = self.store.has(key)
        development, *parts = (key if key and self._is_whole[key] else None for key in (rows.development, *rows.parts))
        return StoredRows(development, tuple(filter(self._is_whole.get, rows.updates)), tuple(parts))

    def copy(self, rows: StoredRows, target: Store) -> None:
        """Copy marks to another folder's store, under the same keys."""
        for key in rows.keys:
            if not target.has(key):
                target.put(key, Product(self.store.record(key) or {}, array=self.store.array(key)))


def index_models(store: Store, models: list[tuple[Row, StoredRows]]) -> None:
    """Record which rows each model has seen. Earlier models stay in the index, since their files may still be used."""
    store.put(_INDEX, Product((store.record(_INDEX) or {}) | {_name(model): rows for model, rows in models}))


def _name(model: Row) -> str:
    return digest([model[name] for name in (*MODEL, "fit")])
