"""Runs queries on Databricks, through its SQL connector."""

from typing import Any

from omop_plp._utils.errors import InputError, require_extra
from omop_plp.omop.database.engines.warehouse import Warehouse
from omop_plp.omop.database.login import Login, typed

_TEXT_SETTINGS = ("catalog", "schema")


class Databricks(Warehouse):
    dialect, title = "spark", "Databricks"
    quote_mark = "`"

    def _connect(self) -> Any:
        arguments = connect_arguments(self._login)
        require_extra("databricks.sql", "databricks", self.title)
        from databricks import sql

        return sql.connect(**arguments)


def connect_arguments(login: Login) -> dict[str, Any]:
    url = login.url
    # The user is the word 'token', or else the token itself.
    token = url.password or (url.username if url.username != "token" else None)
    login.keep_secret(token)
    given = login.arguments(server_hostname=url.host, _port=url.port, access_token=token)
    if not (given.get("server_hostname") and given.get("http_path")):
        raise InputError("Databricks needs a host and a path. Write the URL as databricks://HOST?http_path=PATH.")
    if not any(given.get(key) for key in ("access_token", "auth_type", "use_kernel")):
        # The connector would open a browser and wait.
        raise InputError(
            "Databricks needs a token. Put 'connection: {access_token: {env: DATABRICKS_TOKEN}}' in a site file, "
            "or choose another way of signing in with 'auth_type'."
        )
    from_url = {key: typed(given[key]) for key in url.query if key not in (*_TEXT_SETTINGS, "access_token")}
    return given | from_url | {"enable_telemetry": False, "force_enable_telemetry": False}
