"""Runs queries on SQL Server, through pyodbc."""

import struct
from contextlib import suppress
from typing import Any

from omop_plp._utils.errors import InputError, require_extra
from omop_plp.omop.database.base import QueryFailed
from omop_plp.omop.database.engines.warehouse import Warehouse
from omop_plp.omop.database.login import Login

_SQL_COPT_SS_ACCESS_TOKEN = 1256


class SqlServer(Warehouse):
    dialect, title = "sql server", "SQL Server"
    backslash_escapes = False
    temporary_prefix = "#"
    creation = "{prelude} SELECT * INTO {name} FROM {select} step"
    upload_rows = 1_000

    def close(self) -> None:
        # ODBC keeps a closed connection in its pool, and with it the session's tables.
        if self._temporary_tables:
            with suppress(QueryFailed):
                self._do("; ".join(f"DROP TABLE IF EXISTS {table}" for table in self._temporary_tables))
        super().close()

    def _connect(self) -> Any:
        text, options = connection_string(self._login)
        require_extra("pyodbc", "sqlserver", self.title)
        try:
            import pyodbc
        except ImportError as error:
            raise InputError(
                f"pyodbc is installed, but cannot load the system's ODBC library ({error}). "
                "Install unixODBC and Microsoft's ODBC Driver 18 for SQL Server."
            ) from None
        return pyodbc.connect(text, **options | {"autocommit": True})

    def _quoted(self, name: str) -> str:
        return f"[{name.replace(']', ']]')}]"


def connection_string(login: Login) -> tuple[str, dict[str, Any]]:
    """Return the ODBC connection string, and pyodbc's further arguments."""
    if login.url.drivername not in ("mssql", "mssql+pyodbc"):
        raise InputError("SQL Server is reached through pyodbc. Begin the URL with mssql+pyodbc://.")
    given = login.arguments()
    token = given.pop("access_token", None)
    if "odbc_connect" in given and (len(given) > 1 or login.url.password):
        raise InputError("odbc_connect is the whole connection string. Move the password and other settings into it.")
    keywords = {key: ("yes" if one else "no") if isinstance(one, bool) else str(one) for key, one in given.items()}
    url = login.url.set(drivername="mssql+pyodbc", query=keywords)
    (text,), options = url.get_dialect()().create_connect_args(url)
    if token is None:
        return text, dict(options)
    # With a token the driver refuses any other way of signing in, and SQLAlchemy adds this one.
    encoded = token.encode("utf-16-le")
    attributes = {_SQL_COPT_SS_ACCESS_TOKEN: struct.pack("<I", len(encoded)) + encoded}
    return text.replace(";Trusted_Connection=Yes", ""), {**options, "attrs_before": attributes}
