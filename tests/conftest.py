import os
from pathlib import Path

import pytest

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
