"""Runs queries on PostgreSQL, where the account needs only the SELECT right."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psycopg2

from omop_plp._utils.arrays import changes
from omop_plp._utils.errors import InputError
from omop_plp.omop.database.base import Arrays, Database, QueryFailed, Rows, quoted
from omop_plp.omop.database.engines import libpq
from omop_plp.omop.database.engines.binary_copy import CopiedColumns
from omop_plp.omop.database.login import Login
from omop_plp.omop.database.site import Site

# The best match comes first: a name in the given letter case, and then the earliest schema of the search path.
_TABLES_IN_ANY_CASE = """
SELECT ARRAY[(n.nspname::text IS DISTINCT FROM %(schema)s)::int, (c.relname::text <> %(name)s)::int,
    COALESCE(array_position(current_schemas(false), n.nspname), 0)] AS mismatch, n.nspname, c.relname,
  ARRAY(SELECT a.attname::text FROM pg_attribute a
    WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum)
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND lower(c.relname) = lower(%(name)s)
  AND COALESCE(lower(n.nspname) = lower(%(schema)s), n.nspname = ANY(current_schemas(false)))
ORDER BY 1, 2, 3
"""


class Postgres(Database):
    dialect = "postgresql"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._login = Login(site)
        try:
            self._connection = libpq.connection_to(self._login)
        except psycopg2.Error as error:
            raise InputError(
                f"Cannot connect to PostgreSQL ({self._login.reason(error)}). "
                "Check the host, port, database, user and password, and that the server is running."
            ) from None
        # Without temporary tables, a derived table goes into the WITH clause of each statement that uses it.
        self._queries: dict[str, str] = {}
        self._is_deep = False
        with self._cursor() as cursor:
            cursor.execute(
                "SET default_transaction_read_only = on; SET standard_conforming_strings = on; SET DateStyle = ISO;"
                "SET work_mem = '128MB'; SET jit = off; SET parallel_tuple_cost = 0.02; SET cursor_tuple_fraction = 1;"
                "SELECT has_database_privilege(current_database(), 'TEMP') AND NOT pg_is_in_recovery()"
            )
            (self._has_temp,) = cursor.fetchone()

    def close(self) -> None:
        self._connection.close()

    def rights(self) -> str:
        if self._has_temp:
            return "The role can read, and make temporary tables. Nothing else is needed."
        return "The role can read, which is enough. With the TEMP right, ATLAS cohorts and derived eras are faster."

    @contextmanager
    def deep_queries(self) -> Iterator[None]:
        self._is_deep = True
        try:
            yield
        finally:
            self._is_deep = False

    def listed(self, ids: np.ndarray) -> str:
        # Constants let the planner use an index and its statistics. Before version 14, they are searched one by one.
        if self._connection.server_version < 140_000:
            return super().listed(ids)
        return self._placeholder(",".join(map(str, ids.tolist())))

    def few_rows(self, sql: str) -> Rows:
        # A query that is read in pages cannot run in parallel.
        with self._naming_text_columns(), self._cursor() as cursor:
            cursor.execute(self._with_derived_tables(self._prepare(sql)))
            return cursor.fetchall()

    def export(self, sql: str, file: Path) -> None:
        with self._cursor() as cursor, file.open("wb") as text:
            cursor.copy_expert(f"COPY ({self._with_derived_tables(self._prepare(sql))}) TO STDOUT (FORMAT csv)", text)

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        try:
            yield self._connection.cursor()
        except (psycopg2.OperationalError, psycopg2.InterfaceError) as error:
            raise ConnectionError(f"PostgreSQL stopped answering ({self._login.reason(error)})") from None
        except psycopg2.Error as error:
            raise QueryFailed(self._login.reason(error)) from None

    def _relation(self, schema: str | None, name: str) -> str:
        """Return SQL for a table that is found in any letter case, with its column names in lower case."""
        with self._cursor() as cursor:
            cursor.execute(_TABLES_IN_ANY_CASE, {"schema": schema, "name": name})
            found = cursor.fetchall()
        if not found:
            return super()._relation(schema, name)
        (rank, *place, columns), *others = found
        relation = super()._relation(*place)
        if others and others[0][0] == rank:
            raise InputError(
                f"The table '{name}' could be {relation} or {super()._relation(*others[0][1:3])}, "
                "which differ only in letter case. Rename one of them."
            )
        if all(column == column.lower() for column in columns):
            return relation
        # Of columns that differ only in letter case, unquoted SQL means the one in lower case.
        named = (column for column in columns if column == column.lower() or column.lower() not in columns)
        return f"(SELECT {', '.join(f'{quoted(one)} AS {quoted(one.lower())}' for one in named)} FROM {relation})"

    def _column_names(self, sql: str) -> list[str]:
        with self._cursor() as cursor:
            cursor.execute(self._with_derived_tables(sql))
            return [column.name for column in cursor.description]

    def _upload(self, name: str, columns: Arrays) -> str:
        # Array constants need no temporary table, and the planner knows their length.
        selected = ", ".join(
            f"unnest('{{{','.join(map(str, values.tolist()))}}}'::int{values.itemsize}[]) AS {column}"
            for column, values in columns.items()
        )
        # Unless it knows that the key is unique, the planner hashes the CDM's table, which is far larger than this one.
        key, keys = next(iter(columns.items()))
        distinct = f"DISTINCT ON ({key}) " if changes(np.sort(keys)).all() else ""
        # Before PostgreSQL 16, a subquery without FROM keeps the whole query from running in parallel.
        return f"(SELECT {distinct}{selected} FROM generate_series(1, 1) once)"

    def _derive(self, name: str, select: str, prelude: str) -> str:
        query = self._prepare(f"SELECT * FROM ({prelude} {select}) step")
        if not self._has_temp:
            self._queries[name] = query
            return name
        self._configure_planner(is_deep=True)
        with self._cursor() as cursor:
            # The query itself runs only in a read-only transaction, which may still fill a temporary table.
            cursor.execute("BEGIN READ WRITE")
            try:
                cursor.execute(f"CREATE TEMP TABLE {name} AS {query} WITH NO DATA")
            finally:
                cursor.execute("COMMIT")
            cursor.execute(f"INSERT INTO pg_temp.{name} {query}")
            cursor.execute(f"ANALYZE pg_temp.{name}")
        return f"pg_temp.{name}"

    def _configure_planner(self, is_deep: bool) -> None:
        """Turn nested loops off for a deep query, and on for any other.

        The planner tends to expect one row from a deep query, and then scans a table once for each real row.
        """
        with self._cursor() as cursor:
            cursor.execute(f"SET enable_nestloop = {not is_deep}")

    def _with_derived_tables(self, sql: str) -> str:
        """Return the query with a WITH clause for the derived tables that it needs, and configure the planner."""
        needed, users = list[str](), sql
        for name, query in reversed(self._queries.items()):
            if re.search(rf"{name}\b", users):
                needed.insert(0, f"{name} AS MATERIALIZED ({query})")
                users += f" {query}"
        self._configure_planner(is_deep=self._is_deep or bool(needed))
        return f"WITH {', '.join(needed)} SELECT * FROM ({sql}) whole" if needed else sql

    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays:
        columns = CopiedColumns(types)
        with self._cursor() as cursor, io.BufferedWriter(columns, self.page_rows * columns.layout.itemsize) as pages:
            cursor.copy_expert(f"COPY ({self._with_derived_tables(sql)}) TO STDOUT (FORMAT binary)", pages)
        return columns.arrays(cursor.rowcount)

    def _batches(self, sql: str) -> Iterator[Rows]:
        with self._cursor() as cursor:
            yield from libpq.pages(cursor, self._with_derived_tables(sql), self.page_rows)
