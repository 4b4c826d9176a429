"""Identifies the code that produced a result."""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from omop_plp._utils import bundled
from omop_plp._utils.hashing import digest
from omop_plp._utils.version import __version__

_LIBRARIES = (
    *("duckcdm", "duckdb", "imbalanced-learn", "lightgbm", "numba", "numpy", "optuna", "python-glmnet"),
    *("scikit-learn", "scipy"),
)


@cache
def versions() -> dict[str, str]:
    found = {"omop-plp": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    # The packages xgboost and xgboost-cpu write one folder, so only the folder knows which of them is in use.
    if (xgboost := find_spec("xgboost")) and xgboost.origin:
        found["xgboost"] = Path(xgboost.origin).with_name("VERSION").read_text(encoding="ascii").strip()
    return found


@cache
def code_identity() -> str:
    """Return a digest of the source and its libraries' versions. An install from git can change within a version."""
    files = sorted(bundled.PACKAGE.rglob("*.py")) + sorted(bundled.SQL.rglob("*.*"))
    source = hashlib.sha256(b"".join(file.read_bytes() for file in files).replace(b"\r\n", b"\n"))
    return digest(source.hexdigest(), {name: number for name, number in versions().items() if name != "python"})
