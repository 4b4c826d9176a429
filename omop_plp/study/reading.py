"""From a study file to a Study."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from omop_plp._utils.errors import suggest
from omop_plp.study.base import Component, Registry, as_list
from omop_plp.study.cohort_reading import CohortCheck, find_file, parse_cohort
from omop_plp.study.document import Document, Place, read_text
from omop_plp.study.settings import CohortStudy, Study, TableStudy


def parse_study(document: Document, registries: Mapping[str, Registry], check: CohortCheck) -> Study:
    content = dict(document.content)
    if content.get("survival") is True:
        content["survival"] = {}
    if "table" in content:
        return _parse_table_study(document, content, registries, check)
    if isinstance(survival := content.get("survival"), dict) and survival.get("competing") not in (None, "death"):
        competing = parse_cohort(document, survival["competing"], ("survival", "competing"), check)
        content["survival"] = survival | {"competing": competing}
    if "target" in content:
        content["target"] = parse_cohort(document, content["target"], ("target",), check)
    if isinstance(content.get("outcomes"), dict):
        content["outcomes"] = {
            name: parse_cohort(document, entry, ("outcomes", name), check)
            for name, entry in content["outcomes"].items()
        }
    for key, registry in registries.items():
        content[key] = _parse_list(document, key, registry, check)
    return document.parse(CohortStudy, content)


def _parse_table_study(
    document: Document, content: dict[str, Any], registries: Mapping[str, Registry], check: CohortCheck
) -> TableStudy:
    # A resolved study names its outcome there too, with no definition.
    if isinstance(outcomes := content.get("outcomes", {}), dict) and not any(outcomes.values()):
        content.pop("outcomes", None)
    for key in content.keys() & CohortStudy.__annotations__:
        raise document.fault((key,), "this is for OMOP, and the study is on a table. Remove it, or remove 'table'.")
    lists = {
        key: _parse_list(document, key, registry, check)
        for key, registry in registries.items()
        if key in Study.model_fields
    }
    return document.parse(TableStudy, content | lists)


def _parse_list(document: Document, key: str, registry: Registry, check: CohortCheck) -> list[Component]:
    entries = document.content.get(key, registry.default)
    if entries is None or (isinstance(entries, list | tuple | dict | str) and not entries):
        raise document.fault((key,), "the list is empty. Add an item, or leave the key out to get the default.")
    components = []
    for index, entry in enumerate(as_list(entries)):
        if registry.own and not isinstance(entry, dict | str | int | float | list | None):
            entry = {registry.own: entry}
        elif not isinstance(entry, dict):
            entry = {str(entry): None}
        elif isinstance(entries, list) and len(entry) != 1:
            raise document.fault((key, index), "write one item as 'name: {setting: value}', with its settings inside.")
        for name, options in entry.items():
            components += _parse_item(document, (key, index, name), registry, options, check)
    for label, count in Counter(component.label for component in components).items():
        if count > 1:
            raise document.fault((key,), f"'{label}' is listed twice. Remove one.")
    with document.blame(Component, (key,)):
        return registry.settle(components)


def _parse_item(
    document: Document, place: Place, registry: Registry, options: Any, check: CohortCheck
) -> list[Component]:
    name = str(place[-1])
    if name not in registry.kinds:
        raise document.fault(place, f"unknown name. {suggest(name, registry.kinds)}")
    kind = registry.kinds[name]
    if options is not None and (not isinstance(options, dict) or options.keys() & {"tune", "from"}):
        if kind.shorthand is None:
            raise document.fault(place, "expected settings of the form {setting: value}.")
        options = {kind.shorthand: options}
    options = dict(options or {})
    if "cohort" in kind.model_fields and "cohort" in options:
        options["cohort"] = parse_cohort(document, options["cohort"], (*place, "cohort"), check)
    if "sql" in kind.model_fields and "file" in options:
        path = find_file(document, options.pop("file"), place)
        options = {"called": path.stem, **options, "sql": read_text(path)}
    with document.blame(kind, place):
        return list(kind.from_entry(name, options))
