"""From a study file to a Study."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from omop_plp import bundled
from omop_plp.errors import suggest
from omop_plp.study.base import Component, Menu, as_list
from omop_plp.study.cohort import Cohort, RuleCohort, TableCohort
from omop_plp.study.document import Document, Place
from omop_plp.study.settings import Study


def parse_study(document: Document, menus: Mapping[str, Menu]) -> Study:
    content = dict(document.content)
    if "target" in content:
        content["target"] = parse_cohort(document, content["target"], ("target",))
    if isinstance(content.get("outcomes"), dict):
        content["outcomes"] = {
            name: parse_cohort(document, entry, ("outcomes", name)) for name, entry in content["outcomes"].items()
        }
    for key, menu in menus.items():
        content[key] = _parse_list(document, key, menu)
    return document.parse(Study, content)


def parse_cohort(document: Document, entry: Any, place: Place) -> Cohort:
    if isinstance(entry, dict):
        if entry.keys() & RuleCohort.model_fields.keys():
            return document.parse(RuleCohort, entry, place)
        return document.parse(TableCohort, entry, place)
    if not isinstance(entry, str):
        raise document.fault(place, "a cohort is {table: NAME, id: N}, the path of a file, or a bundled cohort's name.")
    path = document.folder / entry
    if not path.suffix:
        paths = {file.stem: file for file in bundled.COHORTS.glob("*.yaml")}
        if entry not in paths:
            raise document.fault(place, f"no bundled cohort is called '{entry}'. {suggest(entry, paths)}")
        path = paths[entry]
    if not path.is_file():
        raise document.fault(place, f"there is no file {path}. A cohort's path is relative to the study file.")
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise document.fault(place, f"{path} is not a cohort file. Give a .yaml file.")
    definition = Document.read(path)
    return definition.parse(RuleCohort, definition.content)


def _parse_list(document: Document, key: str, menu: Menu) -> list[Component]:
    entries = document.content.get(key, menu.default)
    if not entries:
        raise document.fault((key,), "the list is empty. Add an item, or leave the key out to get the default.")
    components = []
    for index, entry in enumerate(as_list(entries)):
        if not isinstance(entry, dict):
            entry = {str(entry): None}
        elif isinstance(entries, list) and len(entry) != 1:
            raise document.fault((key, index), "write one item as 'name: {setting: value}', with its settings inside.")
        for name, options in entry.items():
            components += _parse_item(document, (key, index, name), menu, options)
    for label, count in Counter(component.label for component in components).items():
        if count > 1:
            raise document.fault((key,), f"'{label}' is listed twice. Remove one.")
    with document.blame(Component, (key,)):
        return menu.settle(components)


def _parse_item(document: Document, place: Place, menu: Menu, options: Any) -> list[Component]:
    name = str(place[-1])
    if name not in menu.kinds:
        raise document.fault(place, f"unknown name. {suggest(name, menu.kinds)}")
    kind = menu.kinds[name]
    if options is not None and not isinstance(options, dict):
        if kind.shorthand is None:
            raise document.fault(place, "expected settings of the form {setting: value}.")
        options = {kind.shorthand: options}
    with document.blame(kind, place):
        return list(kind.from_entry(name, options or {}))
