"""What PostgreSQL and Redshift share, since psycopg2 is the driver of both."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg2.extensions

from omop_plp.omop.database.base import Rows
from omop_plp.omop.database.interruption import interruptible
from omop_plp.omop.database.login import Login


class Cursor(psycopg2.extensions.cursor):
    """A cursor whose statements Ctrl-C cancels."""

    def execute(self, *arguments: Any) -> None:
        interruptible(partial(super().execute, *arguments), self.connection.cancel)

    def copy_expert(self, *arguments: Any) -> None:
        interruptible(partial(super().copy_expert, *arguments), self.connection.cancel)


def connection_to(login: Login, **defaults: object) -> Any:
    """Return a connection on which each statement is its own transaction."""
    url = login.url.set(drivername="postgresql+psycopg2")
    _, from_url = url.get_dialect()().create_connect_args(url)
    given = {**from_url, **{"dbname" if key == "database" else key: one for key, one in login.settings.items()}}
    # The driver picks its codec as it connects, and does not notice a later SET.
    arguments = {"connect_timeout": 20, **defaults, **given, "client_encoding": "utf8"}
    connection = psycopg2.connect(cursor_factory=Cursor, **arguments)
    connection.autocommit = True
    return connection


def pages(cursor: Cursor, sql: str, page_rows: int) -> Iterator[Rows]:
    """Yield a query's rows from a cursor on the server. psycopg2's own cursor would first receive them all."""
    try:
        cursor.execute("BEGIN")
        cursor.execute(f"DECLARE omop_plp_rows CURSOR FOR {sql}")
        is_full = True
        while is_full:
            cursor.execute(f"FETCH FORWARD {page_rows} FROM omop_plp_rows")
            is_full = cursor.rowcount == page_rows
            yield cursor.fetchall()
    finally:
        with suppress(psycopg2.Error):  # The connection may be lost, and then there is a better error to show.
            cursor.execute("ROLLBACK")
