"""Finds the tables in a folder or zip of extracts."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from omop_plp.errors import InputError

Entry = Path | zipfile.Path

_DATA_FILE = re.compile(r"(?P<stem>.+?)(\.(snappy|zstd|gz))?\.(parquet|(csv|tsv|txt)(\.gz)?)", re.IGNORECASE)
_PART = r"([-_. ](part[-_ ]?)?\d+)*"


def data_files(folder: Entry) -> Iterator[Entry]:
    for entry in _visible(folder):
        if entry.is_dir():
            yield from data_files(entry)
        elif _DATA_FILE.fullmatch(entry.name):
            yield entry


def table_files(folder: Entry, table: str) -> list[Entry]:
    """`person.csv`, numbered parts such as `PERSON_2.csv.gz`, or the files in a folder `person`."""
    files: dict[str, list[Entry]] = {}
    for entry in _visible(folder) if folder.is_dir() else []:
        stem = _stem(entry)
        if entry.is_dir() or _DATA_FILE.fullmatch(entry.name):
            if not re.fullmatch(re.escape(table.lower()) + _PART, stem):
                continue
            if stem in files:
                raise InputError(f"{entry} and {files[stem][0]} are two forms of one table. Remove one of them.")
            if found := list(data_files(entry)) if entry.is_dir() else [entry]:
                files[stem] = found
    return [file for found in files.values() for file in found]


def zip_root(archive: zipfile.ZipFile) -> zipfile.Path:
    """A zipped folder has its tables one level down."""
    root = zipfile.Path(archive)
    entries = _visible(root)
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else root  # type: ignore[return-value]


def is_parquet(file: Entry) -> bool:
    return file.name.lower().endswith(".parquet")


def _stem(entry: Entry) -> str:
    named = _DATA_FILE.fullmatch(entry.name)
    return (named["stem"] if named else entry.name).lower()


def _visible(folder: Entry) -> list[Entry]:
    """Without what operating systems, Spark and our own runs leave behind."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith((".", "_", "~$")))
    return sorted((entry for entry in entries if not (entry.is_dir() and (entry / ".store").exists())), key=str)
