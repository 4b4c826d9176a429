"""Reads a study from a file, a package, a specification or a dictionary."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from omop_plp._utils import bundled
from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike
from omop_plp.interop.study_files import REGISTRIES, read_study
from omop_plp.results.sharing.consent import require_consent
from omop_plp.results.sharing.package import existing_models_in, open_package
from omop_plp.study.document import Document
from omop_plp.study.schema import json_schema
from omop_plp.study.study import Study
from omop_plp.workflows.mappings import MappingsLike, read_mappings

if TYPE_CHECKING:
    from omop_plp.interop.specifications.translation import Translated

StudyLike = Study | Mapping[str, Any] | str | os.PathLike[str]


def load_study(
    study: StudyLike,
    allow_sql: str | None = None,
    source: str = "The model",
    *,
    models: PathLike | None = None,
    mappings: MappingsLike | None = None,
) -> Study:
    """Read and validate a study.

    Parameters
    ----------
    study : path, str, dict or Study
        A study file, a package, the name of a bundled study, or a dictionary in the form of a study file. A `.json`
        file may also be a Strategus specification or an ATLAS prediction export.
    allow_sql : str, optional
        The code by which you agree to run SQL that came in a package or a model. The error that shows the SQL gives it.
    source : str, optional
        What error messages call a `Study` that came from elsewhere.
    models : path, optional
        The folder with the models that a specification validates. By default it is `models`, beside the file.
    mappings : dict or path, optional
        For each of those models that is a points score, by its name, how its points become a risk. A mapping has the
        forms that `load_model` takes. They may also be in a YAML file.

    Returns
    -------
    Study
        The study, ready to run.

    Examples
    --------
    >>> plp.load_study({"target": "treated_depression", "outcomes": {"nausea": "nausea"}})
    Study('study', problems=1, learners=['lasso'])
    """
    if isinstance(study, str | os.PathLike) and (found := read_specification(Path(study), allow_sql, models, mappings)):
        return found.study
    if models or mappings:
        raise InputError("A folder of models and mappings are for an OHDSI specification, and this study is not one.")
    if isinstance(study, str | os.PathLike) and Path(study).suffix.lower() == ".zip":
        package = open_package(Path(study))
        ready = load_study(package.study(), allow_sql, str(study))
        return ready.model_copy(update={"existing_models": existing_models_in(package, allow_sql)})
    if isinstance(study, Study):
        if study.is_stored:
            study = read_study(Document(study.resolved(), source, is_received=True))
            require_consent(study, allow_sql, source)
        return study
    if isinstance(study, Mapping):
        return read_study(Document(dict(study), "The study"))
    path, shipped = Path(study), bundled.STUDIES / f"{study}.yaml"
    return read_study(Document.read(shipped if not path.is_file() and shipped.is_file() else path))


def read_specification(
    path: Path, allow_sql: str | None, models: PathLike | None, mappings: MappingsLike | None
) -> "Translated | None":
    """Return the study of an OHDSI specification, once any SQL in it is agreed to, or None for any other file."""
    if path.suffix.lower() != ".json":
        return None
    from omop_plp.interop.specifications.translation import translate

    if translated := translate(path, Path(models) if models else None, read_mappings(mappings)):
        require_consent(translated.study, allow_sql, str(path))
    return translated


def study_schema() -> dict[str, JsonValue]:
    """Return the JSON Schema of a study file, with which an editor can complete and check one.

    Returns
    -------
    dict
        The schema, ready for `json.dump`.

    Examples
    --------
    >>> "learners" in plp.study_schema()["properties"]
    True
    """
    return json_schema(REGISTRIES)
