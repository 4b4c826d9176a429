"""The JSON Schema of a study file, for editors."""

from collections.abc import Mapping
from typing import Any

from pydantic import create_model

from omop_plp.study.base import Menu
from omop_plp.study.cohort import Cohort
from omop_plp.study.settings import Study


def json_schema(menus: Mapping[str, Menu]) -> dict[str, Any]:
    """Names every key. It is looser than the reader, which also checks the settings inside list items."""
    lists: dict[str, Any] = dict.fromkeys(menus, (Any, None))
    as_written = create_model(
        "Study", __base__=Study, target=(Cohort | str, ...), outcomes=(dict[str, Cohort | str], ...), **lists
    )
    schema = as_written.model_json_schema()
    for key, menu in menus.items():
        name = {"enum": sorted(menu.kinds)}
        item = {"anyOf": [name, {"type": "object", "propertyNames": name}]}
        schema["properties"][key] = {"anyOf": [item, {"type": "array", "items": item, "minItems": 1}]}
    return schema
