"""Finds the tables in a folder of extracts."""

from pathlib import Path


def table_files(folder: Path) -> dict[str, list[Path]]:
    """The files of each table: `person.parquet`, or any Parquet files in a folder `person`."""
    tables = {}
    for entry in sorted(folder.iterdir()):
        parts = sorted(entry.rglob("*")) if entry.is_dir() else [entry]
        if files := [part for part in parts if part.suffix.lower() == ".parquet" and part.is_file()]:
            tables[entry.stem.lower()] = files
    return tables
