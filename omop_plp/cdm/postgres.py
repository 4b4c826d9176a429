"""PostgreSQL, with no right but SELECT."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import psycopg2
import sqlalchemy

from omop_plp.cdm.database import Arrays, Database, QueryFailed, first_line
from omop_plp.cdm.site import Site
from omop_plp.errors import InputError

_COPY_HEADER, _COPY_TRAILER = 19, 2


class Postgres(Database):
    dialect = "postgresql"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        url = _url(site).set(drivername="postgresql+psycopg2")
        patience = {} if "connect_timeout" in url.query else {"connect_timeout": 20}
        engine = sqlalchemy.create_engine(
            url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT", connect_args=patience
        )
        try:
            self._connection = engine.raw_connection()
        except (psycopg2.Error, sqlalchemy.exc.DBAPIError) as error:
            raise InputError(
                f"Cannot connect to PostgreSQL ({first_line(error)}). "
                "Check the host, port, database, user and password, and that the server is running."
            ) from None
        with self._cursor() as cursor:
            cursor.execute("SET default_transaction_read_only = on; SET work_mem = '128MB'; SET jit = off")

    def close(self) -> None:
        self._connection.invalidate()

    @contextmanager
    def _cursor(self) -> Iterator[Any]:
        try:
            yield self._connection.cursor()
        except (psycopg2.OperationalError, psycopg2.InterfaceError) as error:
            raise ConnectionError(f"PostgreSQL stopped answering ({first_line(error)})") from None
        except psycopg2.Error as error:
            raise QueryFailed(first_line(error)) from None

    def _column_names(self, relation: str) -> list[str]:
        with self._cursor() as cursor:
            cursor.execute(f"SELECT * FROM {relation} LIMIT 0")
            return [column.name for column in cursor.description]

    def _upload(self, columns: Arrays) -> str:
        # Array constants need no temporary table, and the planner knows their length.
        selected = ", ".join(
            f"unnest('{{{','.join(map(str, values.tolist()))}}}'::int{values.itemsize}[]) AS {name}"
            for name, values in columns.items()
        )
        return f"(SELECT {selected})"

    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays:
        buffer = io.BytesIO()
        with self._cursor() as cursor:
            cursor.copy_expert(f"COPY ({sql}) TO STDOUT (FORMAT binary)", buffer)
            count = cursor.rowcount
        # Each row is a field count, then a length and a big-endian value for each field.
        fields: list[tuple[str, Any]] = [("", ">i2")]
        for name, kind in types.items():
            fields += [("", ">i4"), (name, np.dtype(kind).newbyteorder(">"))]
        layout = np.dtype(fields)
        body = buffer.getbuffer()[_COPY_HEADER:-_COPY_TRAILER]
        if len(body) != count * layout.itemsize:
            raise QueryFailed(f"one of {', '.join(types)} has empty values")
        records = np.frombuffer(body, layout)
        return {name: records[name].astype(kind) for name, kind in types.items()}

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()


def _url(site: Site) -> sqlalchemy.URL:
    advice = "Write it as postgresql://user:password@host:port/database, with '@' in a password as %40."
    try:
        url = sqlalchemy.make_url(site.location)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise InputError(f"The database URL cannot be read. {advice}") from None
    # Part of the password would be taken for the host or database, and so be repeated in the driver's error.
    if "@" in f"{url.host}{url.database}":
        raise InputError(f"The database URL has more than one '@'. {advice}")
    if site.password_env is None:
        return url
    if site.password_env not in os.environ:
        raise InputError("The environment variable that the site file names as password_env is not set. Set it.")
    return url.set(password=os.environ[site.password_env])
