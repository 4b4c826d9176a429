"""Patient-level prediction on OMOP CDM databases."""

import importlib
from typing import TYPE_CHECKING, Any

from omop_plp.version import __version__

if TYPE_CHECKING:
    from omop_plp.api import check, demo, extract, init, load_model, run, simulate_sites, snapshot
    from omop_plp.catalogue import load_study, study_schema
    from omop_plp.cdm.site import Site
    from omop_plp.errors import InputError
    from omop_plp.modelling.estimators import LassoClassifier
    from omop_plp.results import Results

__all__ = [
    "InputError",
    "LassoClassifier",
    "Results",
    "Site",
    "__version__",
    "check",
    "demo",
    "extract",
    "init",
    "load_model",
    "load_study",
    "run",
    "simulate_sites",
    "snapshot",
    "study_schema",
]

_HOMES = {
    "InputError": "errors",
    "LassoClassifier": "modelling.estimators",
    "Results": "results",
    "Site": "cdm.site",
    "load_study": "catalogue",
    "study_schema": "catalogue",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'omop_plp' has no attribute '{name}'")
    return getattr(importlib.import_module(f"omop_plp.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
