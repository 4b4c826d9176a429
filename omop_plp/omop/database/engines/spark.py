"""Runs queries on Spark, which computes the cohorts and covariates and sends back only their rows."""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from omop_plp._utils.errors import InputError
from omop_plp.omop.database.base import Arrays, Database, QueryFailed, Rows, quoted
from omop_plp.omop.database.extracts import require_plain_files
from omop_plp.omop.database.login import Login
from omop_plp.omop.database.site import Site

_INFER_CONSTRAINTS = "spark.sql.constraintPropagation.enabled"


class Spark(Database):
    """A Spark session that writes no table. The executors hold each derived table, under a temporary view."""

    dialect = "spark"
    quote_mark = "`"
    backslash_escapes = True
    is_distant = True
    advice = "Check its address, and that Java 17 or later is installed."

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._login = Login(site)
        # The session may be the user's own, and outlive this connection.
        self._prefix, self._views = f"s{uuid.uuid4().hex[:8]}", list[str]()
        try:
            self._spark = self._session()
            # Spark's optimiser fails on a union of checkpoints while it infers constraints.
            self._inferred = self._spark.conf.get(_INFER_CONSTRAINTS)
            self._spark.conf.set(_INFER_CONSTRAINTS, "false")
        except Exception as error:  # Py4J and gRPC have their own errors.
            raise InputError(f"Cannot start a Spark session ({self._login.reason(error)}). {self.advice}") from None

    def close(self) -> None:
        with suppress(Exception):  # The session itself may have failed.
            self._spark.conf.set(_INFER_CONSTRAINTS, self._inferred or "true")
            for view in self._views:
                self._spark.catalog.dropTempView(view)

    def _session(self) -> Any:
        builder, address = SparkSession.builder, self.site.location.partition("://")[2]
        if address:
            builder = builder.master(address if address.startswith(("local", "yarn", "k8s:")) else self.site.location)
        if SparkSession.getActiveSession() is None:
            # By default, Spark shows its queries to the network, and refuses a result above 1 GB.
            builder = builder.config(map={"spark.ui.enabled": "false", "spark.driver.maxResultSize": "0"})
        return builder.appName("omop-plp").config(map=self._login.settings).getOrCreate()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (PySparkException, Py4JJavaError) as error:
            raise QueryFailed(self._login.reason(error)) from None

    def _view(self, name: str, frame: Any) -> str:
        self._views.append(view := f"{self._prefix}_{name}")
        frame.createTempView(view)
        return view

    def _relation(self, schema: str | None, name: str) -> str:
        """Return SQL for a table. A schema with a slash is a folder of Parquet tables, at any place Spark can read."""
        if "/" not in (schema or ""):
            return ".".join(quoted(part, "`") for part in [*(schema.split(".") if schema else []), name])
        require_plain_files(Path(f"{schema}/{name}".removeprefix("file:")))
        with self._errors():
            frame = self._spark.read.parquet(f"{schema}/{{{name},{name}.parquet}}")
            return self._view(f"files_{len(self._views)}", frame)

    def _column_names(self, sql: str) -> list[str]:
        with self._errors():
            return self._spark.sql(sql).columns

    def _upload(self, name: str, columns: Arrays) -> str:
        # Spark Connect infers no types from a table without rows.
        types = ", ".join(f"{column} {'INT' if ids.itemsize == 4 else 'BIGINT'}" for column, ids in columns.items())
        with self._errors():
            return self._view(name, self._spark.createDataFrame(pyarrow.table(columns), types))

    def _derive(self, name: str, select: str, prelude: str) -> str:
        with self._errors():
            # The checkpoint cuts the plan, which would otherwise double with each step that reads this one twice.
            return self._view(
                name, self._spark.sql(self._prepare(f"{prelude} SELECT * FROM ({select}) step")).localCheckpoint()
            )

    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays:
        with self._errors():
            table = self._spark.sql(sql).toArrow()
        if empty := [name for name in types if table[name].null_count]:
            raise QueryFailed(f"{empty[0]} has empty values")
        return {name: table[name].to_numpy().astype(kind) for name, kind in types.items()}

    def _batches(self, sql: str) -> Iterator[Rows]:
        with self._errors():
            rows = self._spark.sql(sql).toLocalIterator()
            while batch := [tuple(row) for row in islice(rows, self.page_rows)]:
                yield batch


class SparkConnect(Spark):
    """A session of our own on a Spark Connect server. Ending it frees its views and checkpoints."""

    advice = "Check its address and token, and that the server is running."

    def close(self) -> None:
        self._spark.stop()

    def _session(self) -> Any:
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession as RemoteSession

        given = ({"token": self._login.password} if self._login.password else {}) | self._login.settings
        options = {key: given.pop(key) for key in list(given) if key.startswith("spark.")}
        address = self.site.location.rstrip(";")
        address += "" if re.match(r"sc://[^/]*/", address) else "/"
        address += "".join(f";{key}={quote(str(value), safe='')}" for key, value in given.items())
        session = RemoteSession.builder.remote(address).create()
        try:
            # By default the client tries an address that does not answer for ten minutes.
            patient = session.client.get_retry_policies()
            session.client.set_retry_policies([DefaultPolicy(max_retries=3)])
            session.conf.get(_INFER_CONSTRAINTS)
            session.client.set_retry_policies(patient)
            for key, value in options.items():
                session.conf.set(key, value)
        except BaseException:
            session.release_session_on_close = False
            session.stop()
            raise
        return session
