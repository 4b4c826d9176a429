"""Joins the study file to the rooms that declare what its lists may hold."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omop_plp._utils import bundled
from omop_plp.models.learners import REGISTRY as LEARNERS
from omop_plp.models.preprocess.samplers import REGISTRY as SAMPLERS
from omop_plp.models.preprocess.selectors import REGISTRY as SELECTORS
from omop_plp.models.training.remedies import REGISTRY as REMEDIES
from omop_plp.omop.cohorts.build import check_definition
from omop_plp.omop.covariates.registry import REGISTRY as COVARIATES
from omop_plp.results.sharing.consent import require_consent
from omop_plp.results.sharing.package import open_package
from omop_plp.study.document import Document, Received
from omop_plp.study.reading import parse_study
from omop_plp.study.schema import json_schema
from omop_plp.study.settings import Study

REGISTRIES = {
    "covariates": COVARIATES,
    "learners": LEARNERS,
    "samplers": SAMPLERS,
    "selectors": SELECTORS,
    "remedies": REMEDIES,
}

StudyLike = Study | Mapping[str, Any] | str | os.PathLike[str]


def load_study(study: StudyLike, allow_sql: str | None = None, source: str = "The model") -> Study:
    """A study from a YAML file, a package, the name of a bundled study, or a dictionary of the same form.

    If a package or a model holds SQL, the error shows it, with the code to give as `allow_sql`.
    """
    if isinstance(study, Study):
        return study
    if isinstance(study, str | os.PathLike) and Path(study).suffix.lower() == ".zip":
        study, source = Received(open_package(Path(study)).study()), str(study)
    if isinstance(study, Received):
        require_consent((loaded := read_received(study, source)).resolved(), allow_sql, source)
        return loaded
    if isinstance(study, Mapping):
        return parse_study(Document(dict(study), "The study"), REGISTRIES, check_definition)
    path, shipped = Path(study), bundled.STUDIES / f"{study}.yaml"
    return parse_study(
        Document.read(shipped if not path.is_file() and shipped.is_file() else path), REGISTRIES, check_definition
    )


def read_received(study: Received, source: str) -> Study:
    """Reading runs no SQL, so it needs no consent."""
    return parse_study(Document(study, source), REGISTRIES, check_definition)


def study_schema() -> dict[str, Any]:
    """The JSON Schema of a study file."""
    return json_schema(REGISTRIES)
