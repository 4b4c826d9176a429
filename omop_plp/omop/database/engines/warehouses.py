"""SQL Server, Redshift, Snowflake, BigQuery and Databricks, each through its SQLAlchemy driver.

They need SELECT and their sessions' temporary tables. A view would not do: Circe numbers its events, and a view
that is read twice can number them differently each time.
"""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import sqlalchemy

from omop_plp._utils.errors import InputError
from omop_plp.omop.database.base import Arrays, Database, QueryFailed, Rows, quoted
from omop_plp.omop.database.site import Site
from omop_plp.omop.database.urls import url_of, without_secrets

_BATCH_ROWS = 100_000


class Warehouse(Database):
    is_distant = True
    backslash_escapes = True

    title: ClassVar[str]
    driver: ClassVar[str]  # The package to install.
    temporary_prefix: ClassVar[str] = ""
    creation: ClassVar[str] = "CREATE TEMP TABLE {name} AS {prelude} SELECT * FROM {select} step"
    # The most rows in one VALUES list.
    upload_rows: ClassVar[int] = 10_000
    engine_options: ClassVar[dict[str, Any]] = {}

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._url = url_of(site)
        self._connection = self._connect()

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> Any:
        try:
            engine = sqlalchemy.create_engine(self._url, poolclass=sqlalchemy.NullPool, **self.engine_options)
            return engine.raw_connection()
        except (ImportError, sqlalchemy.exc.NoSuchModuleError):
            raise InputError(f"{self.title} needs its driver. Install it with: pip install {self.driver}") from None
        except Exception as error:  # Each driver has its own kinds of error.
            raise self._refused(error) from None

    def _refused(self, error: Exception) -> InputError:
        reason = without_secrets(error, self._url)
        return InputError(f"Cannot connect to {self.title} ({reason}). Check the URL and the credentials.")

    @contextmanager
    def _executed(self, sql: str) -> Iterator[Any]:
        try:
            self._execute(cursor := self._connection.cursor(), sql)
            yield cursor
            cursor.close()
        except MemoryError:
            raise
        except Exception as error:
            raise QueryFailed(without_secrets(error, self._url)) from None

    def _execute(self, cursor: Any, sql: str) -> None:
        cursor.execute(sql)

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

    def _upload(self, name: str, columns: Arrays) -> str:
        table = self.temporary_prefix + name
        temporary = "" if self.temporary_prefix else "TEMP "
        self._do(f"CREATE {temporary}TABLE {table} ({', '.join(f'{column} BIGINT' for column in columns)})")
        for values in self._values(columns):
            self._do(f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values}")
        return table

    def _values(self, columns: Arrays) -> Iterator[str]:
        rows = np.column_stack(list(columns.values()))
        for first in range(0, len(rows), self.upload_rows):
            yield ",".join(f"({','.join(map(str, row))})" for row in rows[first : first + self.upload_rows].tolist())

    def _derive(self, name: str, select: str, prelude: str) -> str:
        table = self.temporary_prefix + name
        self._do(self.creation.format(name=table, prelude=self._prepare(prelude), select=self._prepare(f"({select})")))
        return table

    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays:
        layout = np.dtype(list(types.items()))
        pieces = [np.empty(0, layout)]
        for batch in self._batches(sql):
            if any(None in row for row in batch):
                raise QueryFailed(f"one of {', '.join(types)} has empty values")
            pieces.append(np.array(batch, layout))
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in types}

    def _batches(self, sql: str) -> Iterator[Rows]:
        with self._executed(sql) as cursor:
            while batch := cursor.fetchmany(_BATCH_ROWS):
                yield [tuple(row) for row in batch]


class SqlServer(Warehouse):
    dialect, title, driver = "sql server", "SQL Server", "pyodbc"
    backslash_escapes = False
    temporary_prefix = "#"
    creation = "{prelude} SELECT * INTO {name} FROM {select} step"
    upload_rows = 1_000
    engine_options: ClassVar[dict[str, Any]] = {"isolation_level": "AUTOCOMMIT"}

    def _quoted(self, name: str) -> str:
        return f"[{name.replace(']', ']]')}]"


class Redshift(Warehouse):
    dialect, title, driver = "redshift", "Redshift", "psycopg2-binary"

    def _connect(self) -> Any:
        # SQLAlchemy's PostgreSQL dialect asks for settings that Redshift lacks, so only its URL is used.
        import psycopg2

        arguments = self._url.translate_connect_args(username="user", database="dbname")
        try:
            connection = psycopg2.connect(**{"port": 5439, "connect_timeout": 20, **arguments, **self._url.query})
        except psycopg2.Error as error:
            raise self._refused(error) from None
        connection.autocommit = True
        return connection


class Snowflake(Warehouse):
    dialect, title, driver = "snowflake", "Snowflake", "snowflake-sqlalchemy"

    def _quoted(self, name: str) -> str:
        """Return the name quoted, and in upper case if it is a plain one, since Snowflake stores those that way."""
        return quoted(name.upper() if re.fullmatch(r"[a-z_][a-z0-9_$]*", name) else name)


class BigQuery(Warehouse):
    dialect, title, driver = "bigquery", "BigQuery", "sqlalchemy-bigquery"
    _session: str | None = None

    def _quoted(self, name: str) -> str:
        return "`" + re.sub(r"[`\\]", r"\\\g<0>", name) + "`"

    def _execute(self, cursor: Any, sql: str) -> None:
        """Run a statement in this connection's session, since temporary tables last only within one."""
        from google.cloud.bigquery import ConnectionProperty, QueryJobConfig

        if self._session is None:
            # Given an id, the cursor makes a job that it keeps; otherwise it may take a path that keeps none.
            cursor.execute(
                "SELECT 1", job_id=f"omop_plp_{uuid.uuid4().hex}", job_config=QueryJobConfig(create_session=True)
            )
            self._session = cursor.query_job.session_info.session_id
        cursor.execute(
            sql, job_config=QueryJobConfig(connection_properties=[ConnectionProperty("session_id", self._session)])
        )


class Databricks(Warehouse):
    dialect, title, driver = "spark", "Databricks", "databricks-sqlalchemy"
    quote_mark = "`"


WAREHOUSES: dict[str, type[Warehouse]] = {
    "mssql": SqlServer,
    "redshift": Redshift,
    "snowflake": Snowflake,
    "bigquery": BigQuery,
    "databricks": Databricks,
}
