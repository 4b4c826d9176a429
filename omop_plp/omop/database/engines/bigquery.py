"""Runs queries on BigQuery, through Google's client, within one session."""

import base64
import json
import logging
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import google.auth
import numpy as np
from google.api_core.exceptions import Forbidden
from google.cloud import bigquery, bigquery_storage
from google.oauth2 import credentials, service_account

from omop_plp._utils.errors import InputError, suggest
from omop_plp.omop.database.base import Arrays, QueryFailed, Rows
from omop_plp.omop.database.engines.warehouse import Warehouse
from omop_plp.study.document import read_text

log = logging.getLogger(__name__)

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_SETTINGS = (
    *("project", "dataset", "billing_project", "location", "maximum_bytes_billed"),
    *("credentials_path", "credentials_json", "credentials_base64", "access_token"),
    *("api_endpoint", "storage_api_endpoint"),
)
# By default the client tries an address that does not answer for ten minutes.
_FIRST_RETRY = bigquery.DEFAULT_RETRY.with_timeout(20)


class BigQuery(Warehouse):
    dialect, title = "bigquery", "BigQuery"
    id_type = "INT64"
    _session: str
    _dataset: str

    def close(self) -> None:
        """End the session, which would otherwise keep its tables for a day."""
        if self._session:
            # It is ended from outside, since a session runs nothing while a cancelled statement is still stopping.
            ending, self._session = f"CALL BQ.ABORT_SESSION('{self._session}')", ""
            try:
                self._connection.query(ending, retry=_FIRST_RETRY, job_retry=None).result(retry=_FIRST_RETRY)
            except Exception as error:
                log.warning(
                    f"The BigQuery session could not be ended ({self._login.reason(error)}). "
                    f"Its temporary tables stay for 24 hours, unless you run: {ending}"
                )
        super().close()

    def _connect(self) -> Any:
        url = self._login.url
        given = self._login.arguments(project=url.host, dataset=url.database)
        if unknown := sorted(given.keys() - _SETTINGS):
            raise InputError(f"BigQuery has no connection setting '{unknown[0]}'. {suggest(unknown[0], _SETTINGS)}")
        self._dataset = given.get("dataset") or self.site.cdm_schema or ""
        if not (given.get("project") and self._dataset):
            raise InputError("BigQuery needs a project and a dataset. Write the URL as bigquery://PROJECT/DATASET.")
        self._project, signed_in = given["project"], _credentials(given)
        options = {
            "project": given.get("billing_project", self._project),
            "credentials": signed_in,
            "client_options": {"api_endpoint": given.get("api_endpoint")},
        }
        location = given.get("location")
        if location is None:  # A session can read only the datasets of its own location.
            with bigquery.Client(**options) as client:
                dataset = ".".join(self._path(self.site.cdm_schema))
                location = client.get_dataset(dataset, retry=_FIRST_RETRY).location
        limits = bigquery.QueryJobConfig()
        if "maximum_bytes_billed" in given:
            limits.maximum_bytes_billed = int(given["maximum_bytes_billed"])
        client = bigquery.Client(**options, location=location, default_query_job_config=limits)
        self._storage = None
        # A site that sends its requests to an address of its own does not expect any to go to Google's.
        if "api_endpoint" not in given or "storage_api_endpoint" in given:
            endpoint = {"api_endpoint": given.get("storage_api_endpoint")}
            self._storage = bigquery_storage.BigQueryReadClient(credentials=signed_in, client_options=endpoint)
        opening = bigquery.QueryJobConfig(create_session=True)
        job: Any = client.query("SELECT 1", opening, retry=_FIRST_RETRY, job_retry=None)
        job.result(retry=_FIRST_RETRY)
        self._session = job.session_info.session_id
        return client

    def _path(self, schema: str | None) -> list[str]:
        project, _, dataset = (schema or self._dataset).rpartition(".")
        return [project or self._project, dataset]

    def _relation(self, schema: str | None, name: str) -> str:
        return ".".join("`" + re.sub(r"[`\\]", r"\\\g<0>", part) + "`" for part in (*self._path(schema), name))

    def _result(self, sql: str) -> Any:
        in_session = [bigquery.ConnectionProperty("session_id", self._session)]
        with self._errors():
            job = self._connection.query(sql, bigquery.QueryJobConfig(connection_properties=in_session))
            try:
                return job.result(page_size=self.page_rows)
            except KeyboardInterrupt:
                with suppress(Exception):
                    job.cancel(retry=_FIRST_RETRY)
                raise

    def _do(self, sql: str) -> None:
        self._result(sql)

    def _column_names(self, sql: str) -> list[str]:
        return [column.name for column in self._result(sql).schema]

    def _arrow_pages(self, sql: str) -> Iterator[Any]:
        """Yield a result in pages. The client reads a large one through the Storage API, which is much faster."""
        with self._errors():
            pages = self._result(sql).to_arrow_iterable(self._storage)
            try:
                first = list(islice(pages, 1))
            except Forbidden as error:
                if self._storage is None:
                    raise
                log.warning(
                    f"BigQuery's Storage API cannot be used ({self._login.reason(error)}), so rows come more slowly. "
                    "Ask for the role BigQuery Read Session User."
                )
                self._storage, first = None, []
                pages = self._result(sql).to_arrow_iterable()
            yield from chain(first, pages)

    def _arrays(self, sql: str, types: Mapping[str, str]) -> Arrays:
        pieces = {name: [np.empty(0, kind)] for name, kind in types.items()}
        for page in self._arrow_pages(sql):
            for name, kind in types.items():
                if page[name].null_count:
                    raise QueryFailed(f"{name} has empty values")
                pieces[name].append(page[name].to_numpy().astype(kind))
        return {name: np.concatenate(own) for name, own in pieces.items()}

    def _batches(self, sql: str) -> Generator[Rows, None, None]:
        for page in self._arrow_pages(sql):
            yield list(zip(*(column.to_pylist() for column in page.columns), strict=True))


def _credentials(given: Mapping[str, Any]) -> Any:
    """Return the credentials that the site gives, or else those of its Google Cloud environment."""
    if "access_token" in given:
        return credentials.Credentials(given["access_token"])
    if "credentials_path" in given:
        key = read_text(Path(given["credentials_path"]).expanduser())
    elif "credentials_base64" in given:
        key = base64.b64decode(given["credentials_base64"]).decode()
    elif "credentials_json" in given:
        key = given["credentials_json"]
    else:
        return google.auth.default(scopes=_SCOPES)[0]
    return service_account.Credentials.from_service_account_info(json.loads(key), scopes=_SCOPES)
