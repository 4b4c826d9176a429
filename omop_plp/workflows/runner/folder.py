"""Locks the output folder, and replaces its files without losing any of the user's."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import require_writable, starts_with
from omop_plp._utils.hashing import digest, text_checksum
from omop_plp.results.folder import REPORTS, Results
from omop_plp.results.tables import TABLES
from omop_plp.study import stored_formats
from omop_plp.workflows.runner.store import Product, Store

log = logging.getLogger(__name__)

_OURS = ("models", "run.json", "run.log", *REPORTS, "resolved_study.yaml", *(f"{name}.csv" for name in TABLES))
_PUBLISHED = "published"
# The record of which files are ours: for each name, the checksums of what was written there.
WRITTEN = "written"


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
        """Lock the folder while the block runs. The operating system frees the lock if the process is killed."""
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
        """Make these files current. All are written in full before the first one replaces anything.

        Earlier models, and files of ours that were changed since, move to `earlier`. Any other file stays."""
        stamps = self.store.record(_PUBLISHED) or {}
        written = self._written(stamps, outputs)
        stale = {name: output for name, output in outputs.items() if stamps.get(name) != self._stamp(name, output.key)}
        staged = {name: self.store.stage(output.content()) for name, output in stale.items() if output.content}
        new = {name: [_checksum_of(file)] for name, file in staged.items()}
        dropped = [name for name in written if name not in outputs and name.startswith("models/")]
        for name in (*stale, *dropped):
            require_writable(self.path / name)
        old = {name: _checksum_of(self.path / name) for name in (*stale, *dropped) if (self.path / name).is_file()}
        if not (new or old or stamps.keys() & stale.keys()):
            return
        is_ours = {name: old[name] in written.get(name, ()) for name in old}
        kept = [name for name in dropped if is_ours.get(name)] + [
            name
            for name in stale
            if name in old and [old[name]] != new.get(name) and (name.startswith("models/") or not is_ours[name])
        ]
        # Recorded first, so that a run that is cut short here still knows both the old files and the new as its own.
        either = {name: [*written.get(name, ()), *new.get(name, ())] for name in written | new}
        self.store.put(WRITTEN, Product(either))
        self._set_aside(kept + stored_formats.files_set_aside(self.path))
        (self.path / "models").mkdir(exist_ok=True)
        for name in stale.keys() - staged.keys():
            (self.path / name).unlink(missing_ok=True)
        for name, file in staged.items():
            file.replace(self.path / name)
        stamps = {name: stamp for name, output in outputs.items() if (stamp := self._stamp(name, output.key))}
        self.store.put(_PUBLISHED, Product(stamps))
        gone = {*dropped, *stale}
        self.store.put(WRITTEN, Product({name: written[name] for name in written if name not in gone} | new))

    def _written(self, stamps: Mapping[str, str], outputs: Mapping[str, Output]) -> dict[str, list[str]]:
        """Return the checksums of our files, after making sure that no output would replace someone else's."""
        if (written := self.store.record(WRITTEN)) is None:
            written = stored_formats.files_written(self.path, stamps)
        for name in outputs:
            file = self.path / name
            if file.is_dir() or (written and name not in written and file.exists() and not _is_a_report(file)):
                raise InputError(
                    f"{file} was not written by a run into this folder, and would be replaced. "
                    "Move it, and run the same command again: the finished work is kept."
                )
        return written

    def _stamp(self, name: str, key: str) -> str:
        file = self.path / name
        return digest(key, file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else ""

    def _set_aside(self, names: list[str]) -> None:
        """Move these files to a new folder under `earlier`, and say so."""
        if not names:
            return
        place = next(free for number in count(1) if not (free := self.path / "earlier" / str(number)).exists())
        for name in names:
            target = place / name.removeprefix(".store/")
            target.parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).replace(target)
        more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
        log.warning(f"These files are not this run's, and were moved to {place}: {', '.join(names[:5])}{more}.")


def _is_a_report(file: Path) -> bool:
    """Return whether the file is a report, which the command `report` may write into a results folder."""
    from omop_plp.results.report.page import OPENING

    return starts_with(OPENING)(file)


def _checksum_of(file: Path) -> str:
    return text_checksum(file.read_bytes())


def _command_of(path: Path) -> str | None:
    try:
        return Results(path).about.command
    except InputError:  # nothing finished there, or a damaged file that this run will write again
        return None
