"""Writes files safely: each appears whole, and none replaces a file of the user's."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import file_checksum

PathLike = str | os.PathLike[str]
_LONGEST_WINDOWS_PATH = 259


def require_ending(path: Path, endings: tuple[str, ...], advice: str) -> None:
    """Refuse a file name whose extension is not one of `endings`."""
    if path.suffix.lower() not in endings:
        raise InputError(f"Cannot write {path}: the ending '{path.suffix}' is not known here. {advice}")


def require_replaceable(path: Path, inputs: Iterable[object] = ()) -> None:
    """Refuse to replace an input of the command, or any file but an unchanged one that omop-plp wrote here."""
    if not os.path.lexists(path):
        return
    files = [one for one in inputs if isinstance(one, str | os.PathLike) and os.path.lexists(one)]
    if path.is_file() and any(path.samefile(file) for file in files):
        raise InputError(f"{path} is an input of this command. Give another name.")
    if path.is_symlink() or not path.is_file() or (path.stat().st_size and file_checksum(path) not in _recorded(path)):
        raise InputError(
            f"{path} exists, and omop-plp did not write it here or it has been changed since. "
            "Give another name, or remove it."
        )
    require_writable(path)


def require_writable(path: Path) -> None:
    """Refuse a place where Windows would not put a file, so that a command can stop before it replaces the first."""
    try:
        if path.exists():
            # Renaming a file to itself changes nothing, and fails if Windows would refuse to replace it.
            path.rename(path)
            if os.name == "nt" and not os.access(path, os.W_OK):
                raise InputError(f"{path} is read-only. Move it or make it writable, and run the same command again.")
        elif os.name == "nt" and len(str(path.absolute())) > _LONGEST_WINDOWS_PATH:
            _require_long_paths(path)
    except OSError as error:
        raise InputError(
            f"Cannot replace {path}: {str(error.strerror).rstrip('.')}. If it is open in a program such as Excel, "
            "close it. Then run the same command again: a run's finished work is kept."
        ) from None


def _require_long_paths(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        path.unlink()
    except OSError:
        raise InputError(
            f"{path.absolute()} is longer than the {_LONGEST_WINDOWS_PATH} characters that Windows allows. Move the "
            "folder to a shorter path, or turn on long paths in Windows, and run the command again."
        ) from None


def path_from(folder: Path, path: PathLike) -> str:
    """Return the path as a file in the folder should name it: relative, unless it is on another Windows drive."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return Path(path).absolute().as_posix()


@contextmanager
def replacing(path: Path, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` in one step when the block ends.

    A file is replaced only if it is unchanged since it was written here, and `is_ours` finds it to be of the same kind.
    """
    require_replaceable(path)
    if path.exists() and not is_ours(path):
        raise InputError(f"{path} exists, and is not an earlier file of this kind. Give another name.")
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another place.") from None
    try:
        yield partial
        require_replaceable(path)
        # Both checksums are recorded first, so that an interruption leaves a file that can be replaced either way.
        record_written(path, partial, *filter(Path.exists, [path]))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def record_written(path: Path, *versions: Path) -> None:
    """Store checksums in a hidden file beside `path`, which later show that omop-plp wrote it."""
    pending = path.with_name(f".{uuid.uuid4().hex}.partial")
    pending.write_text("\n".join(map(file_checksum, versions or [path])), encoding="ascii")
    pending.replace(_record_of(path))


def _record_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.omop-plp")


def _recorded(path: Path) -> list[str]:
    record = _record_of(path)
    return record.read_text(encoding="ascii", errors="replace").split() if record.is_file() else []


def scratch_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """Return a hidden temporary folder inside `folder`, where files can be built and then renamed into place."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".omop-plp-", dir=folder)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give another place.") from None


def starts_with(opening: str) -> Callable[[Path], bool]:
    """Return a function that tells whether a file starts with this text or is empty."""

    def check(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(opening)) in (opening.encode(), b"")

    return check
