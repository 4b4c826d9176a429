"""Finds the cohorts and the designs in each layout of specification."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp.interop.r_models.fields import items_of, rows_of
from omop_plp.interop.specifications.atlas_export import designs_of_export
from omop_plp.study.document import parse_json, read_bytes

_MAX_BYTES = 100 * 10**6
_DEVELOPMENT, _VALIDATION = "PatientLevelPredictionModule", "PatientLevelPredictionValidationModule"
# Its work is done here too, for the cohorts that the designs need.
_COHORTS = "CohortGeneratorModule"


@dataclass
class Specification:
    """The parts of a file, as R wrote them."""

    name: str
    cohorts: list[Any] = field(default_factory=list)
    subset_definitions: list[Any] = field(default_factory=list)
    subsets: list[Any] = field(default_factory=list)
    designs: list[Any] = field(default_factory=list)
    validations: list[Any] = field(default_factory=list)
    other_modules: list[str] = field(default_factory=list)


def open_specification(path: Path) -> Specification | None:
    """Return the parts of a JSON file, or None if it is no specification."""
    # R on Windows writes names in its own encoding. They are only labels, so a letter that is lost does no harm.
    content = parse_json(read_bytes(path, _MAX_BYTES).decode("utf-8-sig", errors="replace"), path)
    if not isinstance(content, dict):
        return None
    if "moduleSpecifications" in content:
        return _of_strategus(content, Specification(path.stem))
    kind = content.get("skeletonType") or ""
    if kind and "PatientLevelPrediction" not in kind:
        raise InputError(f"{path} is an export of the kind {kind!r}. Give the export of a prediction study.")
    if not content.keys() & {"analyses", "targetIds"}:
        return None
    found = Specification(str(content.get("name") or content.get("packageName") or path.stem))
    found.cohorts = rows_of(content.get("cohortDefinitions"))
    if "analyses" in content:  # as savePlpAnalysesJson writes it, which at first had one split for all designs
        found.designs = [{"splitSettings": content.get("splitSettings")} | one for one in items_of(content["analyses"])]
    else:
        found.designs = designs_of_export(content)
    return found


def _of_strategus(content: dict[str, Any], found: Specification) -> Specification:
    for resource in items_of(content.get("sharedResources")):
        found.cohorts += items_of(resource.get("cohortDefinitions"))
        found.subset_definitions += items_of(resource.get("subsetDefs"))
        found.subsets += items_of(resource.get("cohortSubsets"))
    for module in items_of(content["moduleSpecifications"]):
        if (name := str(module["module"])) == _DEVELOPMENT:
            found.designs += _listed(module["settings"], "modelDesignList")
        elif name == _VALIDATION:
            found.validations += _listed(module["settings"], "validationList", "validationComponentsList")
        elif name != _COHORTS:
            found.other_modules.append(name)
    return found


def _listed(settings: Any, *keys: str) -> list[Any]:
    """Before Strategus 1.0, a module's settings were the list of designs itself."""
    return items_of(next((settings[key] for key in keys if key in settings), settings))
