"""Picks the engine for a site."""

from importlib import import_module
from typing import NamedTuple

from omop_plp._utils.errors import InputError, require_extra, suggest
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.site import Site


class Engine(NamedTuple):
    title: str
    module: str
    name: str
    extra: str = ""
    drivers: tuple[str, ...] = ()  # The modules that its own imports, which the extra installs.

    def load(self) -> type[Database]:
        for driver in self.drivers:
            require_extra(driver, self.extra, self.title)
        return getattr(import_module(f"omop_plp.omop.database.engines.{self.module}"), self.name)


# By the scheme of their URLs.
ENGINES = {
    "postgresql": Engine("PostgreSQL", "postgres", "Postgres"),
    "spark": Engine("Spark", "spark", "Spark", "spark", ("pyspark", "pyarrow")),
    "sc": Engine("Spark Connect", "spark", "SparkConnect", "spark", ("pyspark", "pyarrow", "grpc")),
    "mssql": Engine("SQL Server", "sql_server", "SqlServer"),
    "redshift": Engine("Redshift", "redshift", "Redshift"),
    "snowflake": Engine("Snowflake", "snowflake", "Snowflake", "snowflake", ("snowflake.connector",)),
    "bigquery": Engine(
        "BigQuery",
        "bigquery",
        "BigQuery",
        "bigquery",
        ("google.cloud.bigquery", "google.cloud.bigquery_storage", "pyarrow"),
    ),
    "databricks": Engine("Databricks", "databricks", "Databricks"),
}


def connect(site: Site, threads: int = 1) -> Database:
    if not site.is_server:
        from omop_plp.omop.database.engines.duck import DuckFile
        from omop_plp.omop.database.engines.folder import Folder

        is_extract = site.path.is_dir() or site.path.suffix.lower() == ".zip"
        return Folder(site, threads) if is_extract else DuckFile(site, threads)
    scheme = site.location.split(":")[0].split("+")[0].lower()
    if (scheme := "postgresql" if scheme == "postgres" else scheme) not in ENGINES:
        raise InputError(f"'{scheme}' databases are not supported. {suggest(scheme, ENGINES)}")
    return ENGINES[scheme].load()(site)
