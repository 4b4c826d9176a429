"""Reads the mappings from points to risks that a user states."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike
from omop_plp.study.document import Document
from omop_plp.study.mapping import RiskMapping

# The mapping of each model by its name, or a YAML file of them.
MappingsLike = Mapping[str, Any] | PathLike
# One mapping for any model, as an intercept and a slope or in the form of a file's entry, or else a file of mappings.
PointsMapping = RiskMapping | tuple[float, float] | Mapping[str, Any] | PathLike


def read_mappings(given: MappingsLike | None) -> dict[str, RiskMapping]:
    document = (
        Document.read(Path(given))
        if isinstance(given, str | os.PathLike)
        else Document(dict(given or {}), "The mappings")
    )
    return {str(name): _parsed(document, own, (name,)) for name, own in document.content.items()}


def mapping_for(name: str, given: PointsMapping | None) -> RiskMapping | None:
    """Return the mapping that was stated for the model with this name, if there is one."""
    if isinstance(given, str | os.PathLike):
        return read_mappings(given).get(name)
    return None if given is None else _parsed(Document({}, "The mapping"), given, ())


def _parsed(document: Document, given: Any, place: tuple[str, ...]) -> RiskMapping:
    if not isinstance(given, list | tuple):
        return document.parse(RiskMapping, given, place)
    try:
        intercept, slope = given
        return RiskMapping(intercept=intercept, slope=slope)
    except ValueError:
        raise InputError(
            "A mapping is an intercept and a positive slope: log-odds = intercept + slope * points."
        ) from None
