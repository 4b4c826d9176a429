import os
import shutil
from pathlib import Path

import pytest

import omop_plp as plp
from tests.helpers import SIMULATED
from tests.postgres import PostgresServer, find_binaries, free_port

SHARED = Path(os.environ.get("OMOP_PLP_SHARED", Path(__file__).parents[2] / "shared"))


STAND_INS = ("snowflake", "redshift", "bigquery")
# Before the connector is first imported. Otherwise it may ask the clouds' metadata services where it runs.
os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"


def pytest_addoption(parser):
    parser.addoption("--everything", action="store_true", help="run every comparison on Spark and on each stand-in")


def pytest_generate_tests(metafunc):
    if "engine" not in metafunc.fixturenames:
        return
    engines, marked = ["duckdb", "postgresql"], metafunc.definition.get_closest_marker
    everything = metafunc.config.getoption("everything") and "on_engine" in metafunc.fixturenames
    if everything:
        engines.append("spark")
    if everything or marked("spark_too"):
        engines.append("spark_connect")
    if everything or marked("warehouses_too"):
        engines += STAND_INS
    metafunc.parametrize("engine", engines)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file's tests in one process, so that its fixtures are built once. Files that name one group share it.

    Spark's tests are a group of their own, so that Java starts once. It is the longest, so it goes first.
    The stand-ins' tests are another, since Google's analyser is slow to load.
    """
    shared_groups = {item.path: mark.args[0] for item in items for mark in item.iter_markers("xdist_group")}
    for item in items:
        group = shared_groups.get(item.path, item.path.stem)
        if "snowflake" in item.name or "bigquery" in item.name:
            group = "stand_ins"
        item.add_marker(pytest.mark.xdist_group("spark" if "spark" in item.name else group))
    items.sort(key=lambda item: "spark" not in item.name)


def unavailable(reason):
    """Skip on a developer's machine; in CI, what is missing is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "reference").is_dir():
        unavailable("the reference data are not in ../shared or $OMOP_PLP_SHARED")
    return SHARED


@pytest.fixture(scope="session")
def postgres():
    binaries = find_binaries()
    if binaries is None:
        unavailable("PostgreSQL's server programs are not installed")
    with PostgresServer(binaries, "-c statement_timeout=60s") as server:
        yield server


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        unavailable("Java is not installed")
    from pyspark.sql import SparkSession

    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": free_port(),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.ui.enabled": "false",
    }
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session


@pytest.fixture(scope="session")
def spark_connect(spark):
    """The address of the Spark Connect server, which shares the Java process of `spark`."""
    return f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}"


@pytest.fixture(scope="session")
def snowflake():
    from tests.stand_ins.snowflake import SnowflakeServer

    with SnowflakeServer() as server:
        yield server


@pytest.fixture(scope="session")
def bigquery():
    from tests.stand_ins.bigquery import BigQueryServer

    with BigQueryServer() as server:
        yield server


@pytest.fixture(scope="session")
def redshift(postgres):
    from tests.stand_ins.redshift import RedshiftOnPostgres

    with RedshiftOnPostgres(postgres) as server:
        yield server


def loader(request, engine):
    """Return a function that turns a folder of Parquet tables into a location on this engine."""
    if engine == "duckdb":
        return lambda folder: folder
    server = request.getfixturevalue("postgres" if engine == "postgresql" else engine)
    if engine.startswith("spark"):
        return lambda folder: plp.Site(location="spark://" if engine == "spark" else server, cdm_schema=str(folder))
    return server.load


@pytest.fixture
def on_engine(request, engine):
    return loader(request, engine)


@pytest.fixture(scope="session")
def gibleed(shared):
    return shared / "data/gibleed"


@pytest.fixture(scope="session")
def sites(tmp_path_factory):
    """Two small simulated sites, by name."""
    return {path.stem: path for path in plp.simulate_sites(4_000, 2, tmp_path_factory.mktemp("sites"), seed=7)}


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """The data of a site large enough for calibration to be judged."""
    (site,) = plp.simulate_sites(20_000, 1, tmp_path_factory.mktemp("large"), seed=3)
    return plp.extract(SIMULATED, site)
