"""Patient-level prediction on OMOP CDM databases."""

import importlib
from typing import TYPE_CHECKING, Any

from omop_plp._utils.version import __version__ as __version__

if TYPE_CHECKING:
    from omop_plp._utils.errors import InputError
    from omop_plp.data.dataset import Dataset
    from omop_plp.models.estimators import CoxnetRegression, LassoClassifier
    from omop_plp.models.model import Model
    from omop_plp.omop.database.site import Site
    from omop_plp.results.folder import Results
    from omop_plp.study.study import Study
    from omop_plp.workflows.check import check
    from omop_plp.workflows.compare import compare
    from omop_plp.workflows.convert import convert
    from omop_plp.workflows.demo import demo
    from omop_plp.workflows.export import export
    from omop_plp.workflows.extract import extract
    from omop_plp.workflows.init import init
    from omop_plp.workflows.load_model import load_model
    from omop_plp.workflows.load_study import load_study, study_schema
    from omop_plp.workflows.monitor import monitor
    from omop_plp.workflows.package import package
    from omop_plp.workflows.predict import predict
    from omop_plp.workflows.report import plot, write_report
    from omop_plp.workflows.run import run
    from omop_plp.workflows.simulate_sites import simulate_sites
    from omop_plp.workflows.snapshot import snapshot
    from omop_plp.workflows.validate import validate

_VERBS = [
    "check",
    "compare",
    "convert",
    "demo",
    "export",
    "extract",
    "init",
    "load_model",
    "load_study",
    "monitor",
    "package",
    "predict",
    "run",
]
_VERBS += ["simulate_sites", "snapshot", "validate"]
_HOMES = {verb: f"workflows.{verb}" for verb in _VERBS} | {
    "plot": "workflows.report",
    "write_report": "workflows.report",
    "study_schema": "workflows.load_study",
    "Site": "omop.database.site",
    "InputError": "_utils.errors",
    "CoxnetRegression": "models.estimators",
    "LassoClassifier": "models.estimators",
    "Study": "study.study",
    "Dataset": "data.dataset",
    "Model": "models.model",
    "Results": "results.folder",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command starts at once."""
    if name not in _HOMES:
        raise AttributeError(f"module 'omop_plp' has no attribute '{name}'")
    return getattr(importlib.import_module(f"omop_plp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
