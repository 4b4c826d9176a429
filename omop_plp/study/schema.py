"""The JSON Schema of a study file, for editors."""

from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue, create_model

from omop_plp.study.across_sites import Way
from omop_plp.study.approach_reading import ITEM_KEYS
from omop_plp.study.base import Registry, Text
from omop_plp.study.characteristics import LISTS
from omop_plp.study.cohort import Cohort
from omop_plp.study.settings import Entries, Method, PopulationRules
from omop_plp.study.study import COHORT_SECTIONS, SHARED_BY_PROBLEMS
from omop_plp.study.table import TableColumns


def json_schema(registries: Mapping[str, Registry]) -> dict[str, JsonValue]:
    """Return a schema that names every key. It is looser than the reader, which also checks inside list items."""
    kinds: dict[str, Any] = {
        "name": Text,
        "target": Cohort | str,
        **dict.fromkeys(("targets", "outcomes"), dict[str, Cohort | str]),
        "table": TableColumns,
        "entries": Entries,
        "population": PopulationRules,
        "populations": dict[str, PopulationRules | None],
        "covariate_sets": dict[str, Any],
        "existing_models": dict[str, str | dict[str, Any]],
        "across_sites": list[Way] | Way,
        "survival": dict[str, Any] | bool | None,
    }
    fields: dict[str, Any] = {key: (kind, None) for key, kind in kinds.items()}
    as_written = create_model("Study", __base__=Method, **fields)
    schema = as_written.model_json_schema()
    properties = schema["properties"]
    for key in kinds:
        del properties[key]["default"]
    schema["oneOf"] = [
        {"required": ["target", "outcomes"]},
        {"required": ["targets", "outcomes"]},
        {"required": ["table"]},
    ]
    problem = {"type": "object", "propertyNames": {"enum": [*COHORT_SECTIONS, *ITEM_KEYS, *SHARED_BY_PROBLEMS]}}
    properties["problems"] = {"type": "array", "items": problem, "minItems": 1}
    named = {"anyOf": [{"type": ["string", "integer"]}, {"type": "object", "required": ["name"]}]}
    for key in LISTS:
        listed = schema["$defs"]["Evaluation"]["properties"][key]
        listed["anyOf"] = [named, {"type": "array", "items": named}, {"type": "null"}]
    for key, registry in registries.items():
        name = {"enum": sorted(registry.kinds)}
        item = {"anyOf": [name, {"type": "object", "propertyNames": name}]}
        properties[key] = {"anyOf": [item, {"type": "array", "items": item, "minItems": 1}]}
    return schema
