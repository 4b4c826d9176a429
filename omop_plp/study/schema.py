"""The JSON Schema of a study file, for editors."""

from collections.abc import Mapping
from typing import Any

from pydantic import create_model

from omop_plp.study.base import Registry
from omop_plp.study.cohort import Cohort
from omop_plp.study.settings import CohortStudy
from omop_plp.study.table import TableColumns


def json_schema(registries: Mapping[str, Registry]) -> dict[str, Any]:
    """Names every key. It is looser than the reader, which also checks the settings inside list items."""
    lists: dict[str, Any] = dict.fromkeys(registries, (Any, None))
    as_written = create_model(
        "Study",
        __base__=CohortStudy,
        target=(Cohort | str, None),
        outcomes=(dict[str, Cohort | str], None),
        table=(TableColumns, None),
        **lists,
    )
    schema = as_written.model_json_schema()
    schema["oneOf"] = [{"required": ["target", "outcomes"]}, {"required": ["table"]}]
    for key, setting in schema["properties"].items():
        if key in ("target", "outcomes", "table"):
            del setting["default"]
    schema["properties"]["survival"]["anyOf"] = [{"type": ["object", "boolean", "null"]}]
    for key, registry in registries.items():
        name = {"enum": sorted(registry.kinds)}
        item = {"anyOf": [name, {"type": "object", "propertyNames": name}]}
        schema["properties"][key] = {"anyOf": [item, {"type": "array", "items": item, "minItems": 1}]}
    return schema
