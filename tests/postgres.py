"""A throwaway PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import psycopg2

PASSWORD = "s3cret-Pa55"
INDEXED_COLUMNS = ["person_id", "concept_id", "visit_occurrence_id", "concept_code", "vocabulary_id", "domain_id"] + [
    f"{kind}_concept_id"
    for kind in [
        "gender",
        "visit",
        "condition",
        "drug",
        "procedure",
        "device",
        "measurement",
        "observation",
        "ancestor",
        "descendant",
    ]
]


def find_binaries():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].parent if found else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class PostgresServer:
    """Has two roles that may only SELECT: `reader`, and `scratcher`, which also has the TEMP right."""

    def __init__(self, binaries, settings=""):
        self.binaries = binaries
        self.settings = settings
        self.port = free_port()
        self.databases = {}

    def __enter__(self):
        self.home = Path(tempfile.mkdtemp(prefix="omop-plp-pg-"))
        self.run_as = []
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # the server refuses to run as root
            shutil.chown(self.home, "postgres")
            self.run_as = ["runuser", "-u", "postgres", "--"]
        self.call("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        (self.home / "data/pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off {self.settings}"
        self.call("pg_ctl", "-w", "-l", str(self.home / "log"), "-o", options, "start")
        with self.admin("postgres") as cursor:
            for role in ("reader", "scratcher"):
                cursor.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self.call("pg_ctl", "-m", "immediate", "stop")
        shutil.rmtree(self.home)

    def call(self, program, *arguments):
        command = [*self.run_as, str(self.binaries / program), "-D", str(self.home / "data"), *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=self.home)

    @contextmanager
    def admin(self, database):
        with closing(psycopg2.connect(host="127.0.0.1", port=self.port, user="postgres", dbname=database)) as link:
            link.autocommit = True
            yield link.cursor()

    def url(self, database, role="reader"):
        return f"postgresql://{role}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def load(self, source, role="reader", schemas=None):
        """Copy a Parquet folder or a DuckDB file into a database of its own, once, and give its URL."""
        key = (str(source), str(schemas))
        if key not in self.databases:
            self.databases[key] = name = f"cdm{len(self.databases)}"
            with self.admin("postgres") as cursor:
                cursor.execute(f"CREATE DATABASE {name}")
                cursor.execute(f"REVOKE TEMP ON DATABASE {name} FROM PUBLIC")
                cursor.execute(f"GRANT TEMP ON DATABASE {name} TO scratcher")
            with self.admin(name) as cursor:
                self.copy_tables(Path(source), cursor, schemas or {})
        return self.url(self.databases[key], role)

    def add_indexes(self, url):
        """Index each table's person and concept as OHDSI's scripts do, and cluster it as they do."""
        with self.admin(url.rpartition("/")[2]) as cursor:
            cursor.execute(
                "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public' "
                "AND column_name = ANY(%s) ORDER BY 1, ordinal_position",
                [INDEXED_COLUMNS],
            )
            for table, column in cursor.fetchall():
                cursor.execute(f"CREATE INDEX {table}_{column} ON {table} ({column})")
                if column in ("person_id", "concept_id", "ancestor_concept_id"):
                    cursor.execute(f"CLUSTER {table} USING {table}_{column}")
            cursor.execute("VACUUM ANALYZE")

    def copy_tables(self, source, cursor, schemas):
        duck = duckdb.connect() if source.is_dir() else duckdb.connect(source, read_only=True)
        for file in source.glob("*.parquet"):
            duck.read_parquet(str(file)).create_view(file.stem)
        text = self.home / "table.csv"
        for (table,) in duck.sql("SHOW TABLES").fetchall():
            schema = quoted(schemas.get(table, schemas.get("*", "public")))
            columns = ", ".join(
                f"{quoted(name)} {'DOUBLE PRECISION' if kind == 'DOUBLE' else kind}"
                for name, kind, *_ in duck.sql(f"DESCRIBE {table}").fetchall()
            )
            cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE TABLE {schema}.{table} ({columns})")
            duck.sql(f"FROM {table}").write_csv(str(text), header=False)
            with text.open("rb") as rows:
                cursor.copy_expert(f"COPY {schema}.{table} FROM STDIN CSV", rows)
            cursor.execute(f"GRANT USAGE ON SCHEMA {schema} TO PUBLIC; GRANT SELECT ON {schema}.{table} TO PUBLIC")
        cursor.execute("VACUUM ANALYZE")
        duck.close()
