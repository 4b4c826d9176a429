"""Runs queries on Snowflake, through its own connector."""

import re
from itertools import product
from typing import Any

import snowflake.connector
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from snowflake.connector.connection import DEFAULT_CONFIGURATION

from omop_plp._utils.errors import InputError, suggest
from omop_plp.omop.database.base import QueryFailed, quoted
from omop_plp.omop.database.engines.warehouse import Warehouse
from omop_plp.omop.database.login import Login, typed

_DOMAINS = (".snowflakecomputing.com", ".snowflakecomputing.cn")
_SETTINGS = {*DEFAULT_CONFIGURATION, "connection_name", "insecure_mode"}


class Snowflake(Warehouse):
    dialect, title = "snowflake", "Snowflake"

    def _connect(self) -> Any:
        connection = snowflake.connector.connect(**connect_arguments(self._login, self.site.cdm_schema))
        connection.telemetry_enabled = False
        return connection

    def _execute(self, cursor: Any, sql: str) -> None:
        cursor.execute(sql)  # The connector cancels the statement itself on Ctrl-C.

    def _relation(self, schema: str | None, name: str) -> str:
        """Return SQL for a table. Each name is tried in upper case, as Snowflake stores it, and then as written."""
        spellings = [dict.fromkeys((_folded(part), part)) for part in [*(schema.split(".") if schema else []), name]]
        refusals = []
        for parts in product(*spellings):
            relation = ".".join(map(quoted, parts))
            try:
                columns = self._column_names(f"SELECT * FROM {relation} WHERE 1 = 0")
            except QueryFailed as refusal:
                refusals.append(refusal)
                continue
            if all(column == _folded(column) for column in columns):
                return relation
            named = (column for column in columns if column == _folded(column) or _folded(column) not in columns)
            return f"(SELECT {', '.join(f'{quoted(one)} AS {quoted(_folded(one))}' for one in named)} FROM {relation})"
        raise refusals[0]


def _folded(name: str) -> str:
    """Return a name as Snowflake reads it without quotes, or unchanged if it needs them."""
    return name.upper() if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", name) else name


def connect_arguments(login: Login, cdm_schema: str | None) -> dict[str, Any]:
    url = login.url
    database, _, schema = (url.database or "").partition("/")
    # A temporary table needs a current schema, though no right to write to it.
    cdm_database, _, cdm_name = (cdm_schema or "").rpartition(".")
    if not schema and _folded(cdm_database or database) == _folded(database or cdm_database):
        database, schema = database or cdm_database, cdm_name
    is_host = bool(url.port) or (url.host or "").endswith(_DOMAINS)
    given = login.arguments(
        account=(url.host or "").partition(".snowflakecomputing.")[0],
        host=url.host if is_host else None,
        port=url.port,
        user=url.username,
        password=url.password,
        database=database,
        schema=schema,
    )
    if unknown := sorted(given.keys() - _SETTINGS):  # The connector would ignore it.
        raise InputError(f"Snowflake has no connection setting '{unknown[0]}'. {suggest(unknown[0], _SETTINGS)}")
    for key in given.keys() & DEFAULT_CONFIGURATION.keys():
        kinds = DEFAULT_CONFIGURATION[key][1]
        if {int, float, bool} & set(kinds if isinstance(kinds, tuple) else [kinds]):
            given[key] = typed(given[key])
    if "private_key_passphrase" in given:
        given["private_key_passphrase"] = given["private_key_passphrase"].encode()
    if "-----BEGIN" in given.get("private_key", ""):
        passphrase = given.pop("private_key_passphrase", None)
        given["private_key"] = load_pem_private_key(given["private_key"].encode(), passphrase)
    return given | {
        "autocommit": True,
        "server_session_keep_alive": False,
        "session_parameters": given.get("session_parameters", {}) | {"CLIENT_TELEMETRY_ENABLED": False},
        "log_imported_packages_in_telemetry": False,
        # Otherwise it asks the clouds' metadata services where it runs, and reports the answer.
        "platform_detection_timeout_seconds": 0.0,
    }
