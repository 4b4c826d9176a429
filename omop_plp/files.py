"""Writing a file that the user named."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from omop_plp.errors import InputError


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


def starts_with(opening: str) -> Callable[[Path], bool]:
    def check(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(opening)) in (opening.encode(), b"")

    return check
