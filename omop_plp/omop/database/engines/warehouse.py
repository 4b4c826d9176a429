"""What SQL Server, Redshift, Snowflake, BigQuery and Databricks have in common.

They need SELECT and their sessions' temporary tables. A view would not do: Circe numbers its events, and a view
that is read twice can number them differently each time.
"""

from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, ClassVar

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.omop.database.base import Arrays, Database, QueryFailed, Rows, quoted
from omop_plp.omop.database.interruption import interruptible
from omop_plp.omop.database.login import Login
from omop_plp.omop.database.site import Site


class Warehouse(Database):
    """A session on a warehouse. Its temporary tables end with it. By default it uses a DB-API connection."""

    is_distant = True
    backslash_escapes = True

    title: ClassVar[str]
    id_type: ClassVar[str] = "BIGINT"
    temporary_prefix: ClassVar[str] = ""
    creation: ClassVar[str] = "CREATE TEMP TABLE {name} AS {prelude} SELECT * FROM {select} step"
    # The most rows in one VALUES list.
    upload_rows: ClassVar[int] = 10_000

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._login = Login(site)
        self._temporary_tables: list[str] = []
        try:
            self._connection = self._connect()
        except InputError:
            raise
        except Exception as error:  # Each driver has its own kinds of error.
            raise InputError(
                f"Cannot connect to {self.title} ({self._login.reason(error)}). "
                "Check the URL, the connection settings and the credentials."
            ) from None

    def close(self) -> None:
        with suppress(Exception):  # A session that was lost has no tables left.
            self._connection.close()

    @abstractmethod
    def _connect(self) -> Any: ...

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, InputError):
            raise
        except Exception as error:
            raise QueryFailed(self._login.reason(error)) from None

    @contextmanager
    def _executed(self, sql: str) -> Iterator[Any]:
        with self._errors():
            cursor = self._connection.cursor()
            try:
                self._execute(cursor, sql)
                yield cursor
            finally:
                with suppress(Exception):
                    cursor.close()

    def _execute(self, cursor: Any, sql: str) -> None:
        interruptible(partial(cursor.execute, sql), cursor.cancel)

    def _do(self, sql: str) -> None:
        with self._executed(sql):
            pass

    def _relation(self, schema: str | None, name: str) -> str:
        """Return a table's quoted name. A schema may be written with its database, as in `claims.dbo`."""
        return ".".join(map(self._quoted, [*(schema.split(".") if schema else []), name]))

    def _quoted(self, name: str) -> str:
        return quoted(name, self.quote_mark)

    def _column_names(self, sql: str) -> list[str]:
        with self._executed(sql) as cursor:
            return [column[0] for column in cursor.description]

    def _temporary(self, name: str) -> str:
        self._temporary_tables.append(self.temporary_prefix + name)
        return self._temporary_tables[-1]

    def _upload(self, name: str, columns: Arrays) -> str:
        table = self._temporary(name)
        temporary = "" if self.temporary_prefix else "TEMP "
        self._do(f"CREATE {temporary}TABLE {table} ({', '.join(f'{column} {self.id_type}' for column in columns)})")
        for values in self._values(columns):
            self._do(f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values}")
        return table

    def _values(self, columns: Arrays) -> Iterator[str]:
        rows = np.column_stack(list(columns.values()))
        for first in range(0, len(rows), self.upload_rows):
            yield ",".join(f"({','.join(map(str, row))})" for row in rows[first : first + self.upload_rows].tolist())

    def _derive(self, name: str, select: str, prelude: str) -> str:
        table = self._temporary(name)
        self._do(self.creation.format(name=table, prelude=self._prepare(prelude), select=self._prepare(f"({select})")))
        return table

    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays:
        layout = np.dtype(list(types.items()))
        pieces = [np.empty(0, layout)]
        # A session can run nothing else while a result is open.
        with closing(self._batches(sql)) as batches:
            for batch in batches:
                if any(None in row for row in batch):
                    raise QueryFailed(f"one of {', '.join(types)} has empty values")
                pieces.append(np.array(batch, layout))
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in types}

    def _batches(self, sql: str) -> Generator[Rows, None, None]:
        with self._executed(sql) as cursor:
            while batch := cursor.fetchmany(self.page_rows):
                yield [tuple(row) for row in batch]
