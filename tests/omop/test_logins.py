"""A site's connection settings reach its driver, and its secrets reach nothing else."""

import base64
import json
import logging
import sys
import traceback

import grpc
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import omop_plp as plp
from omop_plp.omop.database.connect import connect
from omop_plp.omop.database.engines import databricks, sql_server
from omop_plp.omop.database.login import Login
from omop_plp.omop.database.site import locate
from tests.conftest import STAND_INS, loader
from tests.helpers import GI_BLEED, one_person, write_yaml
from tests.postgres import PASSWORD, free_port

AGE = GI_BLEED | {"covariates": ["age"]}


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    return one_person(tmp_path_factory.mktemp("cdm"))


@pytest.fixture(scope="module")
def key():
    return rsa.generate_private_key(65537, 2048)


def pem(key, passphrase=None):
    encryption = (
        serialization.BestAvailableEncryption(passphrase.encode()) if passphrase else serialization.NoEncryption()
    )
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption).decode()


def login(location, **connection):
    return Login(plp.Site(location=location, connection=connection))


@pytest.mark.parametrize(
    ("url", "settings"),
    [
        ("x://me:p%40ss@h", {}),
        ("x://h?access_token=p%40ss&a=b", {}),
        ("x://h?private_key=p%40ss", {}),
        ("x://?odbc_connect=UID%3Dme%3BPWD%3Dp%40ss", {}),
        ("x://h", {"private_key_file_pwd": "p@ss"}),
        ("x://h", {"odbc_connect": "UID=me;PWD={p@ss};A=b"}),
        ("x://h", {"headers": {"anything": {"env": "HIDDEN"}}}),
    ],
)
def test_secrets_are_removed_from_a_drivers_message(monkeypatch, url, settings):
    monkeypatch.setenv("HIDDEN", "p@ss")
    (given := login(url, **settings)).arguments()
    assert given.reason(Exception("bad p@ss,\np%40ss")) == "bad ***, ***"


def test_no_line_of_a_key_is_shown(key, tmp_path):
    (file := tmp_path / "key.p8").write_text(text := pem(key))
    assert login("x://h", private_key={"file": str(file)}).reason(Exception(f"bad {text.splitlines()[3]}")) == "bad ***"


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ({"password": {"env": PASSWORD}}, "variable that the site file names as connection.password is not set"),
        ({"password": {"file": PASSWORD}}, "file that the site file names as connection.password cannot be read"),
        ({"password": {"variable": PASSWORD}}, r"line 2: connection: write the secret 'password' as \{env"),
        ({"user": {"env": "A", "file": PASSWORD}}, "write the secret 'user'"),
    ],
)
def test_a_secret_that_cannot_be_found_is_refused_without_being_repeated(tmp_path, connection, message):
    site = {"location": f"postgresql://me@127.0.0.1:{free_port()}/cdm", "connection": connection}
    with pytest.raises(plp.InputError, match=message) as refusal:
        plp.extract(AGE, write_yaml(tmp_path / "site.yaml", site))
    assert PASSWORD not in str(refusal.value)


def test_a_site_shows_no_secret():
    assert PASSWORD not in repr(plp.Site(location="x://h", connection={"token": PASSWORD}))
    with pytest.raises(ValueError, match="connection") as refusal:
        plp.Site(location="x://h", connection=[PASSWORD])
    assert PASSWORD not in str(refusal.value)


def test_a_file_takes_no_connection_settings(cdm):
    with pytest.raises(plp.InputError, match="its location is no server"):
        plp.extract(AGE, plp.Site(location=str(cdm), connection={"sslmode": "require"}))


def test_postgresql_takes_settings_and_a_password_beside_the_site_file(postgres, cdm, tmp_path):
    (tmp_path / "password.txt").write_bytes(f"{PASSWORD}\r\n".encode())
    settings = {"password": {"file": "password.txt"}, "application_name": "ours"}
    site = {"location": postgres.load(cdm).replace(f":{PASSWORD}", ""), "connection": settings}
    with connect(locate(write_yaml(tmp_path / "site.yaml", site))) as db:
        assert db.rows("SELECT current_setting('application_name')") == [("ours",)]


@pytest.mark.parametrize("server", ["postgresql", *STAND_INS])
def test_no_secret_reaches_the_drivers_own_logs(request, cdm, caplog, server):
    site = loader(request, server)(cdm)
    with caplog.at_level(logging.DEBUG):
        assert len(plp.extract(AGE, site).rows) == 1
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("redshift://me:{secret}@127.0.0.1:{port}/cdm", "Cannot connect to Redshift .*refused"),
        ("sc://127.0.0.1:{port}/;token={secret}", "Cannot start a Spark session .*refused"),
        ("sc://127.0.0.1:{port}/;token={secret}=", r"Cannot start a Spark session .*token=\*\*\*"),
    ],
    ids=["redshift", "unreachable", "unreadable"],
)
def test_a_refused_connection_hides_the_password(url, message):
    with pytest.raises(plp.InputError, match=message) as refusal:
        plp.extract(AGE, url.format(secret=PASSWORD, port=free_port()))
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    ("url", "module", "extra"),
    [
        ("snowflake://me@127.0.0.1:1", "snowflake.connector", "snowflake"),
        ("bigquery://project/cdm?api_endpoint=http://127.0.0.1:1&access_token=a", "google.cloud.bigquery", "bigquery"),
        ("databricks://token:a@127.0.0.1:1?http_path=/sql", "databricks.sql", "databricks"),
        ("mssql+pyodbc://me@127.0.0.1:1/cdm?driver=ODBC", "pyodbc", "sqlserver"),
    ],
    ids=range(4),
)
def test_a_missing_drivers_extra_is_named(monkeypatch, url, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(plp.InputError, match=rf"pip install 'omop-plp\[{extra}\]'"):
        plp.extract(AGE, url)


@pytest.mark.parametrize("form", ["file", "pem", "base64"])
def test_snowflake_signs_in_with_a_key_pair(snowflake, cdm, key, tmp_path, monkeypatch, form):
    (tmp_path / "key.p8").write_text(pem(key, "123456"))
    monkeypatch.setenv("PASSPHRASE", "123456")
    monkeypatch.setenv("KEY", "".join(pem(key).splitlines()[1:-1]))
    settings = {
        "file": {"private_key_file": "key.p8", "private_key_file_pwd": {"env": "PASSPHRASE"}},
        "pem": {"private_key": {"file": "key.p8"}, "private_key_passphrase": {"env": "PASSPHRASE"}},
        "base64": {"private_key": {"env": "KEY"}},
    }[form]
    usual = snowflake.load(cdm)
    site = {
        "location": f"snowflake://me@{snowflake.address}?login_timeout=30",
        "cdm_schema": f"omop.{usual.cdm_schema}",
    }
    site["connection"] = usual.connection | settings
    assert len(plp.extract(AGE, write_yaml(tmp_path / "site.yaml", site)).rows) == 1
    import jwt

    assert jwt.decode(snowflake.logins[-1]["TOKEN"], key.public_key(), ["RS256"])["sub"] == "FAKE.ME"


def test_snowflake_sends_no_telemetry_even_if_asked_to(snowflake, cdm):
    site, asked = snowflake.load(cdm), {"CLIENT_TELEMETRY_ENABLED": True, "QUERY_TAG": "ours"}
    with connect(site.model_copy(update={"connection": site.connection | {"session_parameters": asked}})) as db:
        assert not db._connection.telemetry_enabled and db._connection.platform_detection_timeout_seconds == 0
    assert (asked | {"CLIENT_TELEMETRY_ENABLED": False}).items() <= snowflake.logins[-1]["SESSION_PARAMETERS"].items()
    assert not [path for path in snowflake.paths if "telemetry" in path]


def test_snowflake_finds_tables_and_columns_in_lower_case(snowflake, cdm):
    with connect(snowflake.load(cdm, spelling=str.lower)) as db:
        assert '"year_of_birth" AS "YEAR_OF_BIRTH"' in db._filled(person := db.table("person", "year_of_birth"))
        assert db.rows(f"SELECT year_of_birth FROM {person} p") == [(1970,)]


@pytest.mark.parametrize(("server", "known"), [("snowflake", "warehouse"), ("bigquery", "location")])
def test_a_misspelt_setting_is_refused(request, cdm, server, known):
    site = loader(request, server)(cdm)
    with pytest.raises(plp.InputError, match=f"Did you mean '{known}'"):
        connect(site.model_copy(update={"connection": site.connection | {known[:-1]: "a"}}))


def test_bigquery_runs_where_the_dataset_is_unless_a_location_is_given(bigquery, cdm):
    site = bigquery.load(cdm)
    with connect(site):
        assert [session.location for session in bigquery.sessions.values()] == ["europe-west4"]
    with pytest.raises(plp.InputError, match="not found in location US"):
        plp.extract(AGE, site.model_copy(update={"location": f"{site.location}?location=US"}))


def test_bigquery_hides_a_token_that_the_server_repeats(bigquery, cdm, monkeypatch):
    monkeypatch.setenv("TOKEN", "an-old-token")
    site = bigquery.load(cdm)
    with pytest.raises(plp.InputError, match=r"Cannot connect to BigQuery .*Denied: Bearer \*\*\* is not valid"):
        connect(site.model_copy(update={"connection": site.connection | {"access_token": {"env": "TOKEN"}}}))


def test_bigquery_reads_a_service_accounts_key_in_each_form(key, tmp_path):
    from omop_plp.omop.database.engines.bigquery import _credentials

    text = json.dumps({"client_email": "me@example.org", "private_key": pem(key), "token_uri": "http://127.0.0.1:1"})
    (file := tmp_path / "key.json").write_text(text)
    for form, given in {"path": str(file), "json": text, "base64": base64.b64encode(text.encode())}.items():
        assert _credentials({f"credentials_{form}": given}).service_account_email == "me@example.org"


@pytest.mark.parametrize("is_allowed", [True, False])
def test_bigquery_reads_a_large_result_through_its_storage_api_if_it_may(
    bigquery, cdm, monkeypatch, caplog, is_allowed
):
    monkeypatch.setattr("google.api_core.grpc_helpers.create_channel", lambda host, **_: grpc.insecure_channel(host))
    monkeypatch.setattr(bigquery, "allows_storage", is_allowed)
    site, streams = bigquery.load(cdm), bigquery.streams
    settings = site.connection | {"storage_api_endpoint": bigquery.storage_address}
    with connect(site.model_copy(update={"connection": settings})) as db:
        db.page_rows = 100
        found = db.arrays("SELECT n FROM UNNEST(GENERATE_ARRAY(1, 1000)) n", n="int32")["n"]
    assert sorted(found) == list(range(1, 1001))
    assert (bigquery.streams - streams, "Read Session User" in caplog.text) == (is_allowed, not is_allowed)


@pytest.mark.parametrize(
    ("url", "settings"),
    [
        (f"databricks://token:{PASSWORD}@host?http_path=/sql", {"enable_telemetry": True}),
        (f"databricks://{PASSWORD}@host?http_path=/sql", {}),
        ("databricks://host", {"http_path": "/sql", "access_token": PASSWORD}),
    ],
)
def test_databricks_gets_its_token_and_no_telemetry(url, settings):
    assert databricks.connect_arguments(given := login(url, **settings)) == {
        **{"server_hostname": "host", "http_path": "/sql", "access_token": PASSWORD},
        **{"enable_telemetry": False, "force_enable_telemetry": False},
    }
    assert given.reason(Exception(PASSWORD)) == "***"


def test_databricks_without_a_token_is_refused_before_it_can_open_a_browser():
    with pytest.raises(plp.InputError, match="Databricks needs a token"):
        databricks.connect_arguments(login("databricks://token@host?http_path=/sql"))


def test_sql_server_gets_its_settings_as_odbc_keywords():
    url = "mssql+pyodbc://{}host/cdm?driver=ODBC+Driver+18"
    text, _ = sql_server.connection_string(login(url.format("me@"), password="a;}b", Encrypt=True))
    assert text == "DRIVER={ODBC Driver 18};Server=host;Database=cdm;UID=me;PWD={a;}}b};Encrypt=yes"
    assert sql_server.connection_string(login(url.format(""), access_token="ab")) == (
        "DRIVER={ODBC Driver 18};Server=host;Database=cdm",
        {"attrs_before": {1256: b"\x04\0\0\0a\0b\0"}},
    )


def test_a_missing_odbc_library_is_not_blamed_on_pyodbc(tmp_path, monkeypatch):
    (tmp_path / "pyodbc.py").write_text("raise ImportError('libodbc.so.2: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pyodbc", raising=False)
    with pytest.raises(plp.InputError, match=r"pyodbc is installed.*libodbc\.so\.2.*Install unixODBC"):
        plp.extract(AGE, "mssql+pyodbc://me@127.0.0.1:1/cdm?driver=ODBC")
