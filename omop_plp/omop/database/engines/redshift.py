"""Runs queries on Redshift, through psycopg2."""

from collections.abc import Generator
from typing import Any

import psycopg2

from omop_plp.omop.database.base import Rows
from omop_plp.omop.database.engines import libpq
from omop_plp.omop.database.engines.warehouse import Warehouse

_SINGLE_NODE_ROWS = 1_000


class Redshift(Warehouse):
    dialect, title = "redshift", "Redshift"

    def _connect(self) -> Any:
        return libpq.connection_to(self._login, port=5439)

    def _execute(self, cursor: Any, sql: str) -> None:
        cursor.execute(sql)

    def _batches(self, sql: str) -> Generator[Rows, None, None]:
        with self._errors():
            try:
                yield from libpq.pages(self._connection.cursor(), sql, self.page_rows)
            except psycopg2.Error as error:
                # A cluster of one node refuses the first larger page, so no row has been given yet.
                if "for a single node configuration" not in str(error):
                    raise
                self.page_rows = _SINGLE_NODE_ROWS
                yield from libpq.pages(self._connection.cursor(), sql, self.page_rows)
