"""fakesnow, which speaks Snowflake's protocol to the real connector and runs the statements on DuckDB."""

import gzip
import json
import socket
import threading

import uvicorn
from fakesnow.server import app, sessions, shared_fs

import omop_plp as plp
from tests.postgres import PASSWORD, quoted

SETTINGS = {"protocol": "http", "account": "fake", "disable_ocsp_checks": True, "network_timeout": 120}


class SnowflakeServer:
    def __enter__(self):
        self.paths, self.logins, self._schemas = [], [], {}
        listening = socket.create_server(("127.0.0.1", 0))
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = f"127.0.0.1:{listening.getsockname()[1]}"
        config = uvicorn.Config(self._recording, interface="asgi3", lifespan="off", log_config=None, access_log=False)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listening],), daemon=True)
        self._thread.start()
        self._duck = shared_fs.duck_conn.cursor()
        shared_fs.connect("OMOP", "PUBLIC")
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

    async def _recording(self, scope, receive, send):
        is_login = scope["path"].endswith("login-request")

        async def received():
            message = await receive()
            if is_login and message.get("body"):
                self.logins.append(json.loads(gzip.decompress(message["body"]))["data"])
            return message

        async def with_master_token(message):
            """Snowflake gives one and fakesnow does not. Without it, the connector never ends its session."""
            if "body" in message:
                await send(message | {"body": message["body"].replace(b'"token":', b'"masterToken":"a","token":')})
            else:
                await send(message | {"headers": [(b"content-type", b"application/json")]})

        self.paths.append(scope["path"])
        await app(scope, received, with_master_token if is_login else send)

    def load(self, folder, schema=None, spelling=str.upper):
        if (key := (str(folder), schema, spelling)) not in self._schemas:
            self._schemas[key] = name = schema or f"cdm{len(self._schemas)}"
            self._duck.execute(f"CREATE SCHEMA IF NOT EXISTS OMOP.{quoted(schema or name.upper())}")
            for file in folder.glob("*.parquet"):
                names = self._duck.read_parquet(str(file)).columns
                columns = ", ".join(f"{quoted(one)} AS {quoted(spelling(one))}" for one in names)
                table = f"OMOP.{quoted(name)}.{spelling(file.stem)}"
                self._duck.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT {columns} FROM '{file}'")
        url = f"snowflake://me:{PASSWORD}@{self.address}/omop/public"
        return plp.Site(location=url, cdm_schema=self._schemas[key], connection=SETTINGS)

    @property
    def temporary_tables(self):
        counting = "SELECT COUNT(*) FROM duckdb_tables() WHERE temporary"
        return sum(one._duck_conn.execute(counting).fetchone()[0] for one in sessions.values())
