"""Reading and writing a file that the user named."""

import csv
import gzip
import os
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from omop_plp._utils.errors import InputError

PathLike = str | os.PathLike[str]

SEPARATORS = ",\t;|"
MOST_LINES_ABOVE_A_HEADER = 20


@contextmanager
def delimited_text(path: Path, label: object) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as text:
            yield text
    except UnicodeDecodeError:
        raise InputError(f"{label} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"Cannot read {label}: {getattr(error, 'strerror', None) or error}. Check the file.") from None


@contextmanager
def replacing(path: Path, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Gives a path to write to, which then takes the file's place whole. Only an earlier file of the same kind is
    ever replaced."""
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise InputError(f"{path} exists, and is not an earlier file of this kind. Give another name.")
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another place.") from None
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def scratch_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """For what is built under another name, and then renamed into the folder whole."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".omop-plp-", dir=folder)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give another place.") from None


def starts_with(opening: str) -> Callable[[Path], bool]:
    def check(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(opening)) in (opening.encode(), b"")

    return check
