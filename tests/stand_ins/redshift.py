"""Redshift's dialect on PostgreSQL, from which it descends.

PostgreSQL is given Redshift's DATEADD and DATEDIFF, and its backslashes in text. Two forms that its parser lacks are
rewritten: a date part without quotes, and TOP. All else runs as Redshift would get it.
"""

import re

import psycopg2
import pytest

import omop_plp as plp
from omop_plp.omop.database.engines import libpq
from omop_plp.omop.database.engines.redshift import Redshift

FUNCTIONS = """
CREATE OR REPLACE FUNCTION dateadd(part text, amount int, moment timestamp) RETURNS timestamp IMMUTABLE
  RETURN moment + amount * CASE part
    WHEN 'day' THEN INTERVAL '1 day' WHEN 'month' THEN INTERVAL '1 month' WHEN 'year' THEN INTERVAL '1 year' END;
CREATE OR REPLACE FUNCTION datediff(part text, earlier timestamp, later timestamp) RETURNS bigint IMMUTABLE
  RETURN CASE part WHEN 'day' THEN later::date - earlier::date
    WHEN 'year' THEN (date_part('year', later) - date_part('year', earlier))::int END
"""
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"[^"]*\""""


def for_postgresql(sql):
    sql = re.sub(r"(?i)\b(dateadd|datediff)\(\s*(day|month|year)\b", lambda x: f"{x[1]}('{x[2].lower()}'", sql)
    while top := re.search(r"(?i)(?<=select)\s+top\s+(\d+)", bare := re.sub(_QUOTED, lambda x: "~" * len(x[0]), sql)):
        end, depth = top.end(), 0
        while end < len(sql) and (depth := depth + (bare[end] == "(") - (bare[end] == ")")) >= 0:
            end += 1
        sql = f"{sql[: top.start()]}{sql[top.end() : end]} LIMIT {top[1]}{sql[end:]}"
    return sql


class RedshiftOnPostgres(pytest.MonkeyPatch):
    def __init__(self, postgres):
        super().__init__()
        self.postgres, self.is_single_node, self.fetches = postgres, False, []

    def __enter__(self):
        server, connect = self, Redshift._connect

        class Cursor(libpq.Cursor):
            def execute(self, sql):
                if fetch := re.match(r"FETCH FORWARD (\d+)", sql):
                    server.fetches.append(rows := int(fetch[1]))
                    if server.is_single_node and rows > 1000:
                        limit = "the limit of 1000 for a single node configuration"
                        raise psycopg2.InternalError(f"Fetch size {rows} exceeds {limit}.")
                super().execute(for_postgresql(sql))

        def rewriting(db):
            connection = connect(db)
            connection.cursor_factory = Cursor
            return connection

        self.setattr(Redshift, "_connect", rewriting)
        return self

    def __exit__(self, *_):
        self.undo()

    def load(self, folder, schema=None):
        url = self.postgres.load(folder, "scratcher", schema and {"*": schema})
        with self.postgres.admin(url.rpartition("/")[2]) as cursor:
            cursor.execute(FUNCTIONS)
        # With statistics of the temporary tables, Redshift's planner would not choose nested loops.
        options = "-c standard_conforming_strings=off -c escape_string_warning=off -c jit=off -c enable_nestloop=off"
        return plp.Site(
            location=url.replace("postgresql", "redshift", 1), cdm_schema=schema, connection={"options": options}
        )

    @property
    def temporary_tables(self):
        found = 0
        for database in self.postgres.databases.values():
            with self.postgres.admin(database) as cursor:
                cursor.execute("SELECT COUNT(*) FROM pg_class WHERE relpersistence = 't'")
                found += cursor.fetchone()[0]
        return found
