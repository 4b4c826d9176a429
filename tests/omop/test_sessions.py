"""On every engine, errors come whole, results come in pages, and temporary tables end with the run."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import omop_plp as plp
from omop_plp.cli import main
from omop_plp.omop.database import templates
from omop_plp.omop.database.base import QueryFailed
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.messages import whole_message
from omop_plp.omop.database.site import locate
from tests.conftest import STAND_INS
from tests.helpers import GI_BLEED, one_person
from tests.omop.test_warehouses import relayed

PERSON_ID = 987654321
# The end of each engine's own message for a misspelt column, which is on a later line for most.
LAST_WORDS = {
    "duckdb": "Candidate bindings",
    "snowflake": "Candidate bindings",
    "postgresql": "HINT: Perhaps you meant",
    "redshift": "HINT: Perhaps you meant",
    "bigquery": "Did you mean year_of_birth.*Job ID",
    "spark": "Did you mean one of.*SQLSTATE",
    "spark_connect": "Did you mean one of.*SQLSTATE",
}


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    return one_person(tmp_path_factory.mktemp("cdm"))


@pytest.fixture
def ctrl_c():
    """A function that does what Ctrl-C does. A background job would otherwise ignore it."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    signal.signal(signal.SIGINT, earlier)


def soon(is_so):
    deadline = time.monotonic() + 20
    while not is_so() and time.monotonic() < deadline:
        time.sleep(0.05)
    return is_so()


@pytest.mark.spark_too
@pytest.mark.warehouses_too
def test_an_error_comes_whole_without_the_statement(cdm, engine, on_engine):
    with connect(locate(on_engine(cdm))) as db:
        with pytest.raises(QueryFailed, match=LAST_WORDS[engine]) as failure:
            db.rows(f"SELECT {PERSON_ID} AS id, year_of_birt FROM {db.table('person')} p")
        assert str(PERSON_ID) not in str(failure.value)
        assert not db.is_empty(db.table("person"))


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("002003 (42S02): SQL compilation error:\nObject 'A' does not exist.", "error: Object 'A' does not exist."),
        ("[PARSE_SYNTAX_ERROR] At 'x'. (line 1, pos 9)\n\n== SQL ==\nSELECT 1 x x\n---^^^\n", "(line 1, pos 9)"),
        (
            "Job aborted\n\tat org.A.b(A.scala:1)\nCaused by: no file\n\tat org.C.d(C.scala:2)",
            "aborted Caused by: no file",
        ),
    ],
)
def test_what_is_kept_of_a_message(message, shown):
    assert whole_message(message).endswith(shown)


@pytest.mark.spark_too
@pytest.mark.warehouses_too
def test_rows_come_in_pages(cdm, on_engine):
    with connect(locate(on_engine(cdm))) as db:
        assert db.is_empty(db.upload(n=np.arange(0)))
        db.page_rows = 10
        pages = list(db._batches(db._prepare(f"SELECT n FROM {db.upload(n=np.arange(25))} u")))
    assert [len(page) for page in pages] == [10, 10, 5]
    assert sorted(n for page in pages for (n,) in page) == list(range(25))


@pytest.mark.parametrize("rows", [0, 1, 7, 2500])
def test_postgresqls_arrays_are_whole_wherever_its_pages_end(postgres, cdm, rows):
    numbers = np.arange(rows) * 3_000_000_007
    with connect(locate(postgres.load(cdm))) as db:
        table = db.upload(n=numbers)
        for db.page_rows in (1, 7, 1000):
            found = db.arrays(f"SELECT n, n % 10 AS digit FROM {table} u", n="int64", digit="int32")
            assert sorted(zip(found["n"], found["digit"], strict=True)) == [(n, n % 10) for n in numbers]
        if rows:
            with pytest.raises(QueryFailed, match="empty values"):
                db.arrays(f"SELECT NULLIF(n, 0) AS n FROM {table} u", n="int64")


def test_redshift_asks_its_server_for_pages_that_it_allows(redshift, cdm, monkeypatch):
    monkeypatch.setattr(redshift, "is_single_node", True)
    with connect(redshift.load(cdm)) as db:
        numbers = db.upload(n=np.arange(2500))
        redshift.fetches.clear()
        assert db.arrays(f"SELECT n FROM {numbers} u", n="int64")["n"].sum() == sum(range(2500))
        with pytest.raises(QueryFailed, match="empty values"):
            db.arrays(f"SELECT NULLIF(n, 0) AS n FROM {numbers} u", n="int64")
        assert not db.is_empty(numbers)
    assert redshift.fetches[:4] == [100_000, 1000, 1000, 1000]


@pytest.mark.parametrize("ending", [RuntimeError, KeyboardInterrupt])
@pytest.mark.parametrize("warehouse", STAND_INS)
def test_temporary_tables_end_with_the_run(request, cdm, monkeypatch, warehouse, ending):
    server, midway = request.getfixturevalue(warehouse), []

    def stop(*_):
        midway.append(server.temporary_tables)
        raise ending

    monkeypatch.setattr("omop_plp.omop.extraction.outcome_rows", stop)
    # The traceback that this keeps holds the connection, so that nothing is left to the garbage collector.
    with pytest.raises(ending) as stopped:
        plp.extract(GI_BLEED | {"covariates": ["age"]}, server.load(cdm))
    assert midway[0] > 0 and stopped.traceback
    assert soon(lambda: server.temporary_tables == 0)


def test_sql_server_drops_its_tables_since_odbc_keeps_the_session(cdm):
    with relayed("mssql", cdm) as db:
        db.derive(f"SELECT n FROM {db.upload(n=np.arange(3))} u")
        assert len(db._connection.duck.sql("FROM duckdb_tables() WHERE temporary")) == 2
    assert len(db._connection.duck.sql("FROM duckdb_tables() WHERE temporary")) == 0


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="Windows cannot send a signal to a thread")
@pytest.mark.parametrize("server", ["postgresql", "redshift"])
def test_ctrl_c_cancels_a_long_statement(postgres, redshift, cdm, ctrl_c, server):
    site = redshift.load(cdm) if server == "redshift" else locate(postgres.load(cdm, "scratcher"))
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt), connect(site) as db:
        db.derive("SELECT 1 AS one")
        threading.Timer(0.3, ctrl_c).start()
        db.arrays("SELECT 1 AS one FROM pg_sleep(50)", one="int32")
    assert soon(lambda: redshift.temporary_tables == 0) and time.monotonic() - started < 40


def test_ctrl_c_cancels_bigquerys_job_and_ends_its_session(bigquery, cdm, monkeypatch):
    def interrupted(*_, **__):
        monkeypatch.undo()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), connect(bigquery.load(cdm)) as db:
        monkeypatch.setattr("google.cloud.bigquery.QueryJob.result", interrupted)
        db.rows("SELECT 1")
    assert (len(bigquery.cancelled), bigquery.sessions) == (1, {})


def test_a_schedulers_request_to_stop_is_treated_as_ctrl_c():
    program = """
import signal, omop_plp as plp
from omop_plp.cli import command
plp.check = lambda *_, **__: signal.raise_signal(signal.SIGTERM)
command()"""
    stopped = subprocess.run([sys.executable, "-c", program, "check"], capture_output=True, text=True, check=False)
    assert (stopped.returncode, "Interrupted" in stopped.stderr) == (1, True)


def test_a_spark_connect_session_is_ended(spark_connect, cdm):
    settings = {"user_id": "a b", "spark.sql.session.timeZone": "Asia/Tokyo"}
    with connect(plp.Site(location=spark_connect, cdm_schema=str(cdm), connection=settings)) as db:
        assert db.rows("SELECT current_timezone()") == [("Asia/Tokyo",)]
    assert db._spark.is_stopped


@pytest.mark.spark_too
def test_check_engine_passes_and_reads_no_table(on_engine, tmp_path):
    site = on_engine(one_person(tmp_path, person=[], condition_era=[(1, 101, 0, 5)]))
    findings = plp.check(databases={"site": site}, engine=True)
    assert len(findings) > 10 and [one.text for one in findings if one.level != "ok"] == []


def test_check_engine_finds_an_engine_whose_days_are_wrong(cdm, monkeypatch, capsys):
    arguments, translate = ["check", "--engine", "--db", f"site={cdm}"], templates.translate
    assert main(arguments) == 0
    assert "The engine gives the expected answers" in capsys.readouterr().out
    monkeypatch.setattr(templates, "translate", lambda sql, to: translate(sql.replace("(day, 366", "(day, 365"), to))
    assert main(arguments) == 2
    (wrong,) = (one for one in plp.check(databases={"site": cdm}, engine=True) if one.level == "error")
    assert wrong.topic == "engine, dates" and "gave ['2020-02-29', '2021-02-28'," in wrong.text


@pytest.mark.parametrize(("arguments", "message"), [([], "no study to check"), (["--engine"], "no engine to check")])
def test_check_needs_something_to_check(capsys, arguments, message):
    assert main(["check", *arguments]) == 2
    assert message in capsys.readouterr().err
