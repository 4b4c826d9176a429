"""Identifies the code that produced a result."""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata

from omop_plp._utils import bundled
from omop_plp._utils.hashing import digest
from omop_plp._utils.version import __version__

_LIBRARIES = (
    *("duckcdm", "duckdb", "imbalanced-learn", "lightgbm", "numba", "numpy", "optuna", "python-glmnet"),
    *("scikit-learn", "scipy", "xgboost", "xgboost-cpu"),
)


@cache
def versions() -> dict[str, str]:
    found = {"omop-plp": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library.removesuffix("-cpu")] = metadata.version(library)
    return found


@cache
def code_identity() -> str:
    """Return a digest of the source and its libraries' versions. An install from git can change within a version."""
    files = sorted(bundled.PACKAGE.rglob("*.py")) + sorted(bundled.SQL.rglob("*.*"))
    source = hashlib.sha256(b"".join(file.read_bytes() for file in files).replace(b"\r\n", b"\n"))
    return digest(source.hexdigest(), {name: number for name, number in versions().items() if name != "python"})
