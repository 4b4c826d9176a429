import os
from pathlib import Path

import pytest

import omop_plp as plp

from .helpers import SIMULATED
from .postgres import PostgresServer, find_binaries

SHARED = Path(os.environ.get("OMOP_PLP_SHARED", Path(__file__).parents[2] / "shared"))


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
    with PostgresServer(binaries) as server:
        yield server


@pytest.fixture(scope="session", params=["duckdb", "postgresql"])
def on_engine(request):
    """Turns a folder of Parquet tables into a location on the engine under test."""
    if request.param == "duckdb":
        return lambda folder: folder
    return request.getfixturevalue("postgres").load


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
