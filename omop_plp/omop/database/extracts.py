"""Finds the tables in a folder or zip of extracts."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from omop_plp._utils.errors import InputError

Entry = Path | zipfile.Path

_DATA_FILE = re.compile(
    r"(?P<stem>.+?)(\.(snappy|zstd|gz))?\.(parquet|sas7bdat|xpt|(csv|tsv|txt)(\.gz)?)", re.IGNORECASE
)
_PART = r"([-_. ]?(part[-_ ]?)?\d+(?!\d)| ?\(\d+\))*"
_VERSIONED = ("_delta_log", ".hoodie", "metadata")
# A name with a number in brackets, as browsers give a second download, or with a date may be that of a copy.
_COPY = r"\(|(19|20)\d\d[-_]?\d\d[-_]?\d\d"


def require_plain_files(folder: Entry) -> None:
    if any((folder / mark).is_dir() for mark in _VERSIONED):
        raise InputError(
            f"{folder} is a versioned table (Delta, Hudi or Iceberg), whose files still hold rows that were deleted. "
            "Export it as plain Parquet, or read it through Spark's catalogue."
        )


def data_files(folder: Entry) -> Iterator[Entry]:
    for entry in _visible(folder):
        if entry.is_dir():
            yield from data_files(entry)
        elif _DATA_FILE.fullmatch(entry.name):
            yield entry


def table_files(folder: Entry, table: str) -> list[Entry]:
    """Return a table's files: `person.csv`, numbered parts such as `PERSON_2.csv.gz`, or those in a folder `person`."""
    files: dict[str, list[Entry]] = {}
    pattern = re.escape(table.lower()) + _PART
    for entry in _visible(folder) if folder.is_dir() else []:
        stem = stem_of(entry)
        if not ((entry.is_dir() or _DATA_FILE.fullmatch(entry.name)) and re.fullmatch(pattern, stem)):
            continue
        require_plain_files(entry)
        if found := [file for file in (data_files(entry) if entry.is_dir() else [entry]) if _has_content(file)]:
            if stem in files:
                raise InputError(f"{entry} and {files[stem][0]} are two forms of one table. Remove one of them.")
            files[stem] = found
    if table.lower() in files and (doubtful := [stem for stem in files if re.search(_COPY, stem[len(table) :])]):
        raise InputError(
            f"{files[doubtful[0]][0]} could be a copy of {files[table.lower()][0].name}, or a further part of it. "
            f"Remove it, or call it {table}_2."
        )
    return [file for found in files.values() for file in found]


def _has_content(file: Entry) -> bool:
    with suppress(OSError, RuntimeError, zipfile.BadZipFile, zlib.error), file.open("rb") as content:
        return bool(content.read(64).strip(b"\xef\xbb\xbf \r\n"))
    return True  # Reading the file will report what is wrong with it.


def zip_root(archive: zipfile.ZipFile) -> zipfile.Path:
    """Return the folder of a zip that holds its tables, which is one level down if a whole folder was zipped."""
    for member in archive.infolist():  # Windows PowerShell separates folders with backslashes.
        member.filename = member.filename.replace("\\", "/")
        archive.NameToInfo[member.filename] = member
    root = zipfile.Path(archive)
    entries = _visible(root)
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else root  # type: ignore[return-value]


def is_parquet(file: Entry) -> bool:
    return file.name.lower().endswith(".parquet")


def stem_of(entry: Entry) -> str:
    named = _DATA_FILE.fullmatch(entry.name)
    return (named["stem"] if named else entry.name).lower()


def _visible(folder: Entry) -> list[Entry]:
    """Return a folder's entries in order, without hidden files, Spark's markers and our own results folders."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith((".", "_", "~$")))
    return sorted((entry for entry in entries if not (entry.is_dir() and (entry / ".store").exists())), key=str)
