"""Runs queries in DuckDB, and opens its database files."""

import errno
import glob
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp._utils.progress import hide_duckdb_progress
from omop_plp.omop.database.base import Arrays, Database, QueryFailed, Rows, quoted
from omop_plp.omop.database.messages import whole_message
from omop_plp.omop.database.site import Site

if TYPE_CHECKING:
    import pandas as pd

SNAPSHOT_TABLE, SNAPSHOT_VERSION = "omop_plp_snapshot", 1
SNAPSHOT_SETTINGS = ("merge_periods", "accept_broken_rows")
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LARGE_RESULT, _MOST_CACHED = 2**23, 2**27  # bytes
_NO_SPACE_WORDS = (
    {"not enough space on the disk": errno.ENOSPC}
    if os.name == "nt"
    else {os.strerror(number): number for number in NO_SPACE}
)


class Duck(Database):
    dialect = "duckdb"
    scans_cheaply = True

    def __init__(self, site: Site, threads: int) -> None:
        super().__init__(site)
        # By default DuckDB would spill patient rows beside the data or into the working folder.
        self._scratch = tempfile.TemporaryDirectory(prefix="omop-plp-")
        self._connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": self._scratch.name, "threads": threads}
        )
        hide_duckdb_progress(self._connection)
        # Otherwise the day of a zoned timestamp would depend on this machine.
        self.execute("SET TimeZone = 'UTC'")

    def close(self) -> None:
        self._connection.close()
        self._scratch.cleanup()

    def execute(self, sql: str) -> Rows:
        """Run a statement in DuckDB's own dialect, and return its rows."""
        with self._query(sql) as result:
            return result.fetchall()

    def export(self, sql: str, file: Path) -> None:
        self.execute(f"COPY ({self._prepare(sql)}) TO {literal(file)} (FORMAT csv, HEADER false)")

    @contextmanager
    def _query(self, sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            yield self._connection.execute(sql)
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(whole_message(error)) from None
        except duckdb.Error as error:
            for words, number in _NO_SPACE_WORDS.items():
                if words in str(error).partition("\n")[0]:
                    raise OSError(number, f"The disk or its quota is full ({whole_message(error)})") from None
            raise QueryFailed(whole_message(error).removeprefix("Catalog Error: ").rstrip("!")) from error

    def _column_names(self, sql: str) -> list[str]:
        with self._query(sql) as result:
            return [column[0] for column in result.description]

    def _upload(self, name: str, columns: Arrays) -> str:
        self._connection.register(name, {key: np.ascontiguousarray(values) for key, values in columns.items()})
        return f"temp.main.{name}"

    def _derive(self, name: str, select: str, prelude: str) -> str:
        self.execute(f"CREATE TEMP TABLE {name} AS {self._prepare(f'SELECT * FROM ({prelude} {select}) step')}")
        return f"temp.main.{name}"

    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays:
        with self._query(sql) as result:
            arrays = result.fetchnumpy()
        for name, values in arrays.items():
            if type(values) is not np.ndarray:  # DuckDB returns a masked array for a column that has nulls.
                raise QueryFailed(f"{name} has empty values")
        if sum(values.nbytes for values in arrays.values()) > _LARGE_RESULT:
            self._drop_cached_files()
        return {name: np.asarray(values) for name, values in arrays.items()}

    def _drop_cached_files(self) -> None:
        """Free what DuckDB has kept of the files that it read. It would keep them until most of the memory is full."""
        ((cached, in_all, limit),) = self.execute(
            "SELECT SUM(memory_usage_bytes) FILTER (tag IN ('BASE_TABLE', 'EXTERNAL_FILE_CACHE')), "
            "SUM(memory_usage_bytes), current_setting('memory_limit') FROM duckdb_memory()"
        )
        if cached > _MOST_CACHED:
            with suppress(MemoryError):
                self.execute(f"SET memory_limit = '{in_all - cached + _MOST_CACHED // 4} bytes'")
            self.execute(f"SET memory_limit = {literal(limit)}")

    def _batches(self, sql: str) -> Iterator[Rows]:
        with self._query(sql) as result:
            while batch := result.fetchmany(self.page_rows):
                yield batch


class DuckFile(Duck):
    def __init__(self, site: Site, threads: int) -> None:
        super().__init__(site, threads)
        try:
            self.execute(f"ATTACH {literal(site.path.resolve())} AS omop_plp_site (READ_ONLY, TYPE duckdb)")
        except QueryFailed as error:
            self.close()
            raise InputError(
                f"Cannot open {site.path} as a DuckDB database ({error}). "
                "Check that it is one, and close any program that is writing to it."
            ) from None
        self.execute("USE omop_plp_site")
        if self.execute(f"SELECT 1 FROM duckdb_tables() WHERE table_name = '{SNAPSHOT_TABLE}'"):
            ((version, self.snapshot_of, *settings),) = self.execute(f"SELECT * FROM {SNAPSHOT_TABLE}")
            if version > SNAPSHOT_VERSION:
                self.close()
                raise InputError(f"{site.path} is a snapshot from a newer release. Upgrade omop-plp.")
            # A snapshot is read as its database was, unless a site file says otherwise.
            for stored in map(json.loads, settings):
                self.site = site.model_copy(
                    update={key: stored[key] for key in SNAPSHOT_SETTINGS if key not in site.model_fields_set}
                )


def read_parquet(file: Path) -> "pd.DataFrame":
    with Duck(Site(location=str(file)), threads=1) as db:
        try:
            # DuckDB would take brackets in the name for a pattern, and a folder called a=b for a column.
            with db._query(f"FROM read_parquet({literal(glob.escape(str(file)))}, hive_partitioning = false)") as rows:
                return rows.df()
        except QueryFailed as error:
            raise InputError(f"Cannot read {file} as Parquet ({error}). Check the file.") from None


def literal(text: str | Path) -> str:
    return quoted(str(text), "'")
