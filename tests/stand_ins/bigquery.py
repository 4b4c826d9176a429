"""A small server for BigQuery's real client, with its datasets, locations, sessions, pages and Storage API.

Google's analyser must accept each statement. DuckDB then gives its rows.
"""

import json
import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import duckdb
import grpc
import pyarrow
import sqlglot
from google.cloud.bigquery_storage import types

import omop_plp as plp
from tests.postgres import PASSWORD, quoted
from tests.stand_ins.analyser import Analyser, kind_of

PROJECT, LOCATION = "my-project", "europe-west4"
_FIELD_TYPES = {"int": "INTEGER", "double": "FLOAT", "decimal": "FLOAT", "date": "DATE", "bool": "BOOLEAN"}


@dataclass
class Session:
    location: str
    duck: duckdb.DuckDBPyConnection
    tables: dict = field(default_factory=dict)


class BigQueryServer:
    def __enter__(self):
        self.sessions, self.streams, self.cancelled, self.allows_storage = {}, 0, [], True
        self._tables, self._datasets, self._jobs, self._results = {}, {}, {}, {}
        self._duck, self._analyser, self._lock = duckdb.connect(), Analyser(), threading.Lock()
        self._duck.execute(f"ATTACH ':memory:' AS {quoted(PROJECT)}")
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (Handler,), {"warehouse": self}))
        threading.Thread(target=self._http.serve_forever, daemon=True).start()
        self._grpc = grpc.server(ThreadPoolExecutor(2), [self._storage_api()])
        self.storage_address = f"127.0.0.1:{self._grpc.add_insecure_port('127.0.0.1:0')}"
        self._grpc.start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(0)

    def load(self, folder, schema=None):
        if (key := (str(folder), schema)) not in self._datasets:
            self._datasets[key] = name = schema or f"cdm{len(self._datasets)}"
            self._duck.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(PROJECT)}.{quoted(name)}")
            for file in folder.glob("*.parquet"):
                self._duck.execute(
                    f"CREATE OR REPLACE TABLE {quoted(PROJECT)}.{quoted(name)}.{file.stem} AS FROM '{file}'"
                )
                rows = self._duck.read_parquet(str(file))
                self._tables[PROJECT, name, file.stem] = dict(zip(rows.columns, map(kind_of, rows.types), strict=True))
        settings = {"api_endpoint": f"http://127.0.0.1:{self._http.server_port}", "access_token": PASSWORD}
        return plp.Site(location=f"bigquery://{PROJECT}", cdm_schema=self._datasets[key], connection=settings)

    @property
    def temporary_tables(self):
        return sum(len(session.tables) for session in self.sessions.values())

    def answer(self, path, query, body):
        match path:
            case ["datasets", name] if name in self._datasets.values():
                return {"datasetReference": {"projectId": PROJECT, "datasetId": name}, "location": LOCATION}
            case ["jobs"]:
                with self._lock:
                    return self._jobs.setdefault(body["jobReference"]["jobId"], self._job(body))
            case ["jobs", job]:
                return self._jobs[job]
            case ["jobs", job, "cancel"]:
                self.cancelled.append(job)
                return {"job": self._jobs[job]}
            case ["queries", job]:
                return self._page(job, int(query.get("pageToken", 0)), int(query.get("maxResults", 10**6)))
        return None

    def _job(self, job):
        query, reference = job["configuration"]["query"], job["jobReference"]
        location, status, statistics = reference.setdefault("location", "US"), {"state": "DONE"}, {}
        session = next((one["value"] for one in query.get("connectionProperties", [])), None)
        if query.get("createSession"):
            self.sessions[session := uuid.uuid4().hex] = Session(location, self._duck.cursor())
            statistics["sessionInfo"] = {"sessionId": session}
        try:
            if ended := re.fullmatch(r"CALL BQ\.ABORT_SESSION\('(\w+)'\)", query["query"]):
                session = ended[1]
            if self.sessions[session].location != location:
                raise LookupError(f"Not found: the session is not in {location}")
            rows = (
                self.sessions.pop(session).duck.close() if ended else self._run(query["query"], self.sessions[session])
            )
            self._results[reference["jobId"]] = rows
            query["destinationTable"] = {"projectId": PROJECT, "datasetId": "_results", "tableId": reference["jobId"]}
        except Exception as error:
            status["errorResult"] = {"reason": "invalidQuery", "message": str(error)}
            status["errors"] = [status["errorResult"]]
        return job | {"status": status, "statistics": statistics}

    def _run(self, sql, session):
        if f"`{PROJECT}`" in sql and session.location != LOCATION:
            raise LookupError(f"Not found: the dataset was not found in location {session.location}")
        tables = {path: kinds for path, kinds in (self._tables | session.tables).items() if path[-1] in sql}
        if first_rows := re.match(r"INSERT INTO [^(]*\([^)]*\) VALUES \([^)]*\)(,\([^)]*\))?", sql):
            self._analyser.created(first_rows[0], tables)  # The later rows are like these, and are many.
            session.duck.execute(sql)
            return None
        created = self._analyser.created(sql, tables)
        session.duck.execute(sqlglot.transpile(sql, "bigquery", "duckdb")[0])
        if created:
            session.tables[(sql.split()[3],)] = created
        return None if created else session.duck.to_arrow_table()

    def _page(self, job, first, size):
        page, table = {"jobReference": self._jobs[job]["jobReference"], "jobComplete": True}, self._results.get(job)
        if table is None:
            return page
        fields = [{"name": one.name, "type": _field_type(one.type)} for one in table.schema]
        rows = zip(*(column.to_pylist() for column in table.slice(first, size).columns), strict=True)
        page |= {"schema": {"fields": fields}, "totalRows": str(len(table))}
        if size:
            page["rows"] = [{"f": [{"v": None if cell is None else str(cell)} for cell in row]} for row in rows]
        return page | ({"pageToken": str(first + size)} if first + size < len(table) else {})

    def _storage_api(self):
        def result(path):
            return self._results[path.rpartition("/")[2]]

        def create_session(request, context):
            if not self.allows_storage:
                context.abort(grpc.StatusCode.PERMISSION_DENIED, "the user lacks bigquery.readsessions.create")
            path = request.read_session.table
            schema = {"serialized_schema": result(path).schema.serialize().to_pybytes()}
            return types.ReadSession(name=path, streams=[{"name": path}], arrow_schema=schema, data_format="ARROW")

        def read_rows(request, _):
            self.streams += 1
            table = result(request.read_stream)
            for batch in table.to_batches(10_000):
                yield types.ReadRowsResponse(
                    row_count=len(batch),
                    arrow_schema={"serialized_schema": table.schema.serialize().to_pybytes()},
                    arrow_record_batch={"serialized_record_batch": batch.serialize().to_pybytes()},
                )

        methods = {
            "CreateReadSession": grpc.unary_unary_rpc_method_handler(
                create_session, types.CreateReadSessionRequest.deserialize, types.ReadSession.serialize
            ),
            "ReadRows": grpc.unary_stream_rpc_method_handler(
                read_rows, types.ReadRowsRequest.deserialize, types.ReadRowsResponse.serialize
            ),
        }
        return grpc.method_handlers_generic_handler("google.cloud.bigquery.storage.v1.BigQueryRead", methods)


def _field_type(kind):
    if pyarrow.types.is_decimal(kind) and not kind.scale:
        return "INTEGER"
    return next((name for prefix, name in _FIELD_TYPES.items() if str(kind).startswith(prefix)), "STRING")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, length = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        path, body = list(map(unquote, address.path.split("/")[5:])), json.loads(self.rfile.read(length) or "null")
        if self.headers["Authorization"] != f"Bearer {PASSWORD}":
            status, content = 403, {"error": {"message": f"Denied:\n{self.headers['Authorization']} is not valid"}}
        elif content := self.warehouse.answer(path, dict(parse_qsl(address.query)), body):
            status = 200
        else:
            status, content = 404, {"error": {"message": f"Not found: {'/'.join(path)}"}}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
