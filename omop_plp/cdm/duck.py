"""DuckDB files, and folders of extracts read through DuckDB."""

import glob
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from omop_plp.cdm.database import Arrays, Database, QueryFailed, first_line, quoted
from omop_plp.cdm.extracts import table_files
from omop_plp.cdm.site import Site
from omop_plp.errors import InputError


class Duck(Database):
    dialect = "duckdb"

    def __init__(self, site: Site, threads: int) -> None:
        super().__init__(site)
        # By default DuckDB would spill patient rows beside the data or into the working folder.
        self._scratch = tempfile.TemporaryDirectory(prefix="omop-plp-")
        self._connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": self._scratch.name, "threads": threads}
        )
        self._connection.execute("SET enable_progress_bar = false")

    def close(self) -> None:
        self._connection.close()
        self._scratch.cleanup()

    @contextmanager
    def _query(self, sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            yield self._connection.execute(sql)
        except duckdb.OutOfMemoryException as error:
            raise MemoryError(first_line(error)) from None
        except duckdb.CatalogException:
            raise QueryFailed("it does not exist") from None
        except duckdb.Error as error:
            raise QueryFailed(first_line(error)) from None

    def _column_names(self, relation: str) -> list[str]:
        with self._query(f"SELECT * FROM {relation} LIMIT 0") as result:
            return [column[0] for column in result.description]

    def _upload(self, columns: Arrays) -> str:
        name = f"upload_{len(self._relations)}"
        self._connection.register(name, {key: np.ascontiguousarray(values) for key, values in columns.items()})
        return f"temp.main.{name}"

    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays:
        with self._query(sql) as result:
            arrays = result.fetchnumpy()
        for name, values in arrays.items():
            if type(values) is not np.ndarray:  # DuckDB masks a column that has nulls
                raise QueryFailed(f"{name} has empty values")
        return {name: np.asarray(values) for name, values in arrays.items()}

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._query(sql) as result:
            return result.fetchall()


class DuckFile(Duck):
    def __init__(self, site: Site, threads: int) -> None:
        super().__init__(site, threads)
        try:
            self._rows(f"ATTACH {_literal(site.path.resolve())} AS omop_plp_site (READ_ONLY, TYPE duckdb)")
        except QueryFailed as error:
            self.close()
            raise InputError(
                f"Cannot open {site.path} as a DuckDB database ({error}). "
                "Check that it is one, and close any program that is writing to it."
            ) from None
        self._rows("USE omop_plp_site")


class Folder(Duck):
    """A schema is a subfolder."""

    def _relation(self, schema: str | None, name: str) -> str:
        folder = self.site.path / (schema or "")
        files = table_files(folder).get(name.lower()) if folder.is_dir() else None
        if not files:
            raise InputError(f"The study needs the table '{name}', but {folder} has no {name}.parquet. Add it.")
        listed = ", ".join(_literal(glob.escape(str(file.resolve()))) for file in files)
        return f"read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"


def _literal(text: str | Path) -> str:
    return quoted(str(text), "'")
