"""The output folder: who may write to it, and how its files are replaced."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import digest
from omop_plp.results.folder import Results
from omop_plp.results.tables import TABLES
from omop_plp.workflows.runner.store import Product, Store

_OURS = ("models", "run.json", "run.log", "report.html", "resolved_study.yaml", *(f"{name}.csv" for name in TABLES))
_PUBLISHED = "published"


class Output(NamedTuple):
    key: str  # changes whenever the content would
    content: Callable[[], bytes] | None  # None keeps the file only if it is current


class OutputFolder:
    def __init__(self, path: Path, command: str) -> None:
        self.path = path
        self.store = Store(path / ".store")
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Give a folder for the results.")
        if not self.store.folder.exists() and (theirs := [name for name in _OURS if (path / name).exists()]):
            raise InputError(f"{path} already has '{theirs[0]}', which this run would replace. Give another folder.")
        if (earlier := _command_of(path)) not in (None, command):
            raise InputError(f"{path} holds the results of '{earlier}', which would be replaced. Give another folder.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """The operating system frees the lock when its process ends, however that happens."""
        try:
            self.store.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.store.folder / "lock", blocking=False)
            lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. Wait for it, or give another folder.") from None
        except (PermissionError, NotADirectoryError) as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. Give another folder.") from None
        try:
            self.store.scratch.mkdir(exist_ok=True)
            yield
        finally:
            shutil.rmtree(self.store.scratch, ignore_errors=True)
            lock.release()

    def publish(self, outputs: Mapping[str, Output]) -> None:
        """Make these files current. All are written in full before the first one replaces anything."""
        stamps = self.store.record(_PUBLISHED) or {}
        stale = {name: output for name, output in outputs.items() if stamps.get(name) != self._stamp(name, output.key)}
        staged = {name: self.store.stage(output.content()) for name, output in stale.items() if output.content}
        (self.path / "models").mkdir(exist_ok=True)
        for name in stale.keys() - staged.keys():
            (self.path / name).unlink(missing_ok=True)
        for name, file in staged.items():
            file.replace(self.path / name)
        for entry in (self.path / "models").iterdir():
            if f"models/{entry.name}" not in outputs:
                self._retire(entry)
        if stale:
            stamps = {name: self._stamp(name, output.key) for name, output in outputs.items()}
            self.store.put(_PUBLISHED, Product({name: stamp for name, stamp in stamps.items() if stamp}))

    def _stamp(self, name: str, key: str) -> str:
        file = self.path / name
        return digest(key, file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else ""

    def _retire(self, entry: Path) -> None:
        """Out of the way, but not lost."""
        retired = self.store.folder / "retired" / digest(entry.name, entry.stat().st_mtime_ns)[:8]
        retired.mkdir(parents=True, exist_ok=True)
        entry.replace(retired / entry.name)


def _command_of(path: Path) -> str | None:
    try:
        return Results(path).run.get("command")
    except InputError:  # nothing finished there, or a damaged file that this run will write again
        return None
