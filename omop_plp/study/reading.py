"""Turns a study file into a Study."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from pydantic import ConfigDict, JsonValue, TypeAdapter

from omop_plp._utils.errors import suggest
from omop_plp._utils.grouping import grouped
from omop_plp.study.approach_reading import ITEM_KEYS, ApproachReader
from omop_plp.study.base import MOST_COMBINATIONS, Component, Registry, StoredComponent, Text, as_list
from omop_plp.study.characteristics import LISTS, Characteristic
from omop_plp.study.cohort import Cohort
from omop_plp.study.cohort_reading import CohortCheck, find_file, parse_cohort
from omop_plp.study.document import Document, Place, check_extent, read_text
from omop_plp.study.model_key import DEFAULT_NAME, ProblemKey
from omop_plp.study.problem import CohortProblem, Problem, TableProblem
from omop_plp.study.settings import Entries, Method, PopulationRules, Survival
from omop_plp.study.stored_formats import upgraded
from omop_plp.study.study import COHORT_SECTIONS, SHARED_BY_PROBLEMS, STEPS, Approach, Section, Study
from omop_plp.study.table import Patterns, TableColumns

_OF_PROBLEMS = {"problems", *SHARED_BY_PROBLEMS, *(key for one in COHORT_SECTIONS.values() for key in one[:2] if key)}
_OF_THE_STUDY = ("name", "existing_models", "across_sites")
_ONLY_ON_OMOP = {"target", "targets", "entries", "population", "populations", "covariates"}
# Each problem, with the number of the item of `problems` that lists it.
_Listed = list[tuple[int, Problem]]
_LAZY = ConfigDict(defer_build=True)
_COHORT = TypeAdapter[Cohort](Cohort, config=_LAZY)
_NAME, _PATTERNS = TypeAdapter[str](Text, config=_LAZY), TypeAdapter[Patterns](Patterns, config=_LAZY)


def read_stored_study(content: JsonValue, version: int, source: str) -> Study:
    """Return the study of a model, a package or results, of any format. It opens no file and compiles no cohort.

    It raises one of Python's usual errors if a setting is missing or damaged, so that no default stands in for one.
    """
    stored = upgraded(check_extent(content, source), version)
    try:
        study = _StoredReader(Document(stored, source), {}, lambda cohort: None).study()
    except ValueError as error:
        raise ValueError(error) from None  # The user did not write it, so its line is no help to them.
    if any(stored[key] != settings for key, settings in study.method.model_dump(mode="json").items()):
        raise ValueError("a setting is missing")
    return study


@dataclass
class StudyReader:
    document: Document
    registries: Mapping[str, Registry]
    check: CohortCheck

    def study(self) -> Study:
        content = self.document.content
        for key in content.keys() - (known := {*Method.model_fields, *_OF_THE_STUDY, *STEPS, *_OF_PROBLEMS}):
            raise self.document.fault((key,), f"unknown key. {suggest(key, known)}")
        problems, items_of = dict[ProblemKey, Problem](), dict[ProblemKey, list[int]]()
        for index, problem in self._table_problems() if "table" in content else self._cohort_problems():
            if problems.setdefault(problem.key, problem) != problem:
                raise self.document.fault(("problems",), f"the problem '{problem.key}' is listed twice. Remove one.")
            items_of.setdefault(problem.key, []).append(index)
        self._require_shared_rows(problems.values())
        steps = {key: self._steps(key, (key,), content.get(key, self._default(key))) for key in STEPS}
        others = {key: value for key, value in content.items() if key not in _OF_PROBLEMS}
        if isinstance(evaluation := others.get("evaluation"), dict):
            listed = {key: self._characteristics(key, evaluation[key]) for key in LISTS if evaluation.get(key)}
            others["evaluation"] = evaluation | listed
        usual = self.document.parse(Approach, {key: others[key] for key in others if key not in _OF_THE_STUDY} | steps)
        own = ApproachReader(self.document, usual, self._steps).fields(items_of)
        return self.document.parse(Study, others | steps | own | {"problems": list(problems.values())})

    def _require_shared_rows(self, problems: Iterable[Problem]) -> None:
        """Covariate sets are compared row by row, so problems that differ only in theirs must have the same rows."""
        for first, *others in grouped(problems, lambda one: one.key._replace(covariate_set="")).values():
            for other in (one for one in others if one.with_covariates_of(first) != first):
                raise self.document.fault(
                    ("problems",),
                    f"'{first.key}' and '{other.key}' have one population, but differ in 'entries', 'survival' or "
                    "'table'. Give one of them a population of another name.",
                )

    def _steps(self, key: str, place: Place, entries: Any) -> list[Component]:
        return self._lists(key, [(place, entries)])[0]

    def _characteristics(self, key: str, entries: Any) -> list[Characteristic]:
        found = []
        for index, entry in enumerate(as_list(entries)):
            place: Place = ("evaluation", key, index) if isinstance(entries, list | tuple) else ("evaluation", key)
            if isinstance(entry, dict) and "table" in self.document.content:
                for setting in entry.keys() & {"cohort", "window"}:
                    raise self.document.fault((*place, setting), "this is for OMOP. On a table, name a column.")
            if isinstance(entry, dict) and entry.get("cohort") is not None:
                entry = entry | {"cohort": self._cohort((*place, "cohort"), entry["cohort"])}
            found.append(self.document.parse(Characteristic, entry, place))
        return found

    def _cohort_problems(self) -> _Listed:
        content, sections = self.document.content, COHORT_SECTIONS
        targets, outcomes = (
            {name: self._cohort(*given) for name, given in self._named(sections[part], None).items()}
            for part in ("target", "outcome")
        )
        usual = self.document.parse(PopulationRules, content.get("population", {}), ("population",))
        populations = {DEFAULT_NAME: usual}
        if "populations" in content:
            populations = {
                name: self._laid_over(usual, place, own)
                for name, (place, own) in self._named(sections["population"]._replace(one=None), None).items()
            }
        sets = self._named(sections["covariate_set"], self._default("covariates"))
        covariates = dict(zip(sets, self._lists("covariates", list(sets.values())), strict=True))
        definitions: dict[str, Any] = dict(zip(sections, (targets, outcomes, populations, covariates), strict=True))

        def problem(names: dict[str, str], shared: Callable[[str], tuple[Place, Any]]) -> Problem:
            fields = {sections[part].field: definitions[part][name] for part, name in names.items()}
            place, entries = shared("entries")
            fields["entries"] = self.document.parse(Entries, {} if entries is None else entries, place)
            return self.document.parse(
                CohortProblem, names | fields | {"survival": self._survival(*shared("survival"))}
            )

        return self._problems(definitions, problem)

    def _table_problems(self) -> _Listed:
        content, outcomes = self.document.content, self.document.content.get("outcomes", {})
        # Earlier releases named the outcome under `outcomes` too, with no definition.
        is_defined = not isinstance(outcomes, dict) or any(outcomes.values())
        for key in content.keys() & (_ONLY_ON_OMOP | ({"outcomes"} if is_defined else set())):
            raise self.document.fault(
                (key,), "this is for OMOP, and the study is on a table. Remove it, or remove 'table'."
            )
        sets = {}
        for name, (place, columns) in self._named(COHORT_SECTIONS["covariate_set"], "*").items():
            with self.document.blame(TableColumns, place):
                sets[name] = _PATTERNS.validate_python(columns)

        def problem(names: dict[str, str], shared: Callable[[str], tuple[Place, Any]]) -> Problem:
            place, columns = shared("table")
            table = self.document.parse(TableColumns, columns, place)
            fields = {
                "table": table,
                "columns": sets[names["covariate_set"]],
                "survival": self._survival(*shared("survival")),
            }
            return self.document.parse(TableProblem, {"outcome": table.outcome} | names | fields)

        return self._problems({"covariate_set": sets}, problem)

    def _problems(self, definitions: Mapping[str, Mapping[str, Any]], make: Callable[..., Problem]) -> _Listed:
        """Return a problem for every combination of names that an item of `problems` allows."""
        items = self.document.content.get("problems", [{}])
        if not (isinstance(items, list) and items and all(isinstance(item, dict) for item in items)):
            raise self.document.fault(("problems",), "expected a list of items such as {target: all, outcome: stroke}.")
        every = (
            (index, one)
            for index in range(len(items))
            for one in self._problems_of_item(items, index, definitions, make)
        )
        problems = list(islice(every, MOST_COMBINATIONS + 1))
        if len(problems) > MOST_COMBINATIONS:
            raise self.document.fault((), f"it has more than {MOST_COMBINATIONS:,} problems, the limit. Split it.")
        return problems

    def _problems_of_item(
        self, items: list[Any], index: int, definitions: Mapping[str, Mapping[str, Any]], make: Callable[..., Problem]
    ) -> Iterator[Problem]:
        item, place, content = items[index], ("problems", index), self.document.content
        known = [*COHORT_SECTIONS, *ITEM_KEYS, "survival", "table" if "table" in content else "entries"]
        for key in item.keys() - set(known):
            raise self.document.fault((*place, key), f"unknown key. {suggest(key, known)}")
        parts = [part for part in COHORT_SECTIONS if part in definitions or part in item]
        names = {part: list(map(str, as_list(item[part]) if part in item else definitions[part])) for part in parts}
        for part, defined in definitions.items():
            for name in (name for name in names[part] or [""] if name not in defined):
                raise self.document.fault((*place, part), f"the study has no {part} '{name}'. {suggest(name, defined)}")

        def shared(key: str) -> tuple[Place, Any]:
            return ((*place, key), item[key]) if key in item else ((key,), content.get(key))

        return (make(dict(zip(names, chosen, strict=True)), shared) for chosen in product(*names.values()))

    def _named(self, section: Section, default: Any) -> dict[str, tuple[Place, Any]]:
        """Return each name of a section, with its definition as written and the place of that."""
        content, many, one = self.document.content, section.many, section.one
        if many not in content:
            if one is None or (one not in content and default is None):
                raise self.document.fault((one or many,), "this is required. Add it.")
            return {DEFAULT_NAME: ((one,), content.get(one, default))}
        if one in content:
            raise self.document.fault((many,), f"the study also has '{one}'. Move that here, under a name.")
        if not (isinstance(content[many], dict) and content[many]):
            raise self.document.fault((many,), "expected at least one line of the form 'name: definition'.")
        for name in content[many]:
            with self.document.blame(Study, (many, str(name))):
                _NAME.validate_python(
                    str(name) if isinstance(name, int | float) and not isinstance(name, bool) else name
                )
        return {str(name): ((many, name), given) for name, given in content[many].items()}

    def _laid_over(self, usual: PopulationRules, place: Place, own: Any) -> PopulationRules:
        settings = usual.model_dump(exclude_unset=True) | (own or {}) if isinstance(own, dict | None) else own
        return self.document.parse(PopulationRules, settings, place)

    def _survival(self, place: Place, given: Any) -> Survival | None:
        if isinstance(given, dict) and given.get("competing") not in (None, "death"):
            given = given | {"competing": self._cohort((*place, "competing"), given["competing"])}
        return None if given in (None, False) else self.document.parse(Survival, {} if given is True else given, place)

    def _cohort(self, place: Place, entry: Any) -> Cohort:
        return parse_cohort(self.document, entry, place, self.check)

    def _default(self, key: str) -> Any:
        return self.registries[key].default

    def _lists(self, key: str, lists: list[tuple[Place, Any]]) -> list[list[Component]]:
        """Return the items of all of a study's lists of one kind."""
        registry = self.registries[key]
        parsed = [self._list(registry, place, entries) for place, entries in lists]
        with self.document.blame(Component, lists[0][0][:1]):
            return registry.settle(parsed)

    def _list(self, registry: Registry, place: Place, entries: Any) -> list[Component]:
        if entries is None or (isinstance(entries, list | tuple | dict | str) and not entries):
            raise self.document.fault(place, "the list is empty. Add an item, or leave the key out to get the default.")
        components = []
        for index, entry in enumerate(as_list(entries)):
            if registry.own and not isinstance(entry, dict | str | int | float | list | None):
                entry = {registry.own: entry}
            elif not isinstance(entry, dict):
                entry = {str(entry): None}
            elif isinstance(entries, list) and len(entry) != 1:
                raise self.document.fault(
                    (*place, index), "write one item as 'name: {setting: value}', with its settings inside."
                )
            for name, options in entry.items():
                components += self._item(registry, (*place, index, name), options)
        for label, count in Counter(component.label for component in components).items():
            if count > 1:
                raise self.document.fault(place, f"'{label}' is listed twice. Remove one.")
        return components

    def _item(self, registry: Registry, place: Place, options: Any) -> list[Component]:
        name = str(place[-1])
        if name not in registry.kinds:
            raise self.document.fault(place, f"unknown name. {suggest(name, registry.kinds)}")
        kind = registry.kinds[name]
        if options is not None and (not isinstance(options, dict) or options.keys() & {"tune", "from"}):
            if kind.shorthand is None:
                raise self.document.fault(place, "expected settings of the form {setting: value}.")
            options = {kind.shorthand: options}
        options = dict(options or {})
        if "cohort" in kind.model_fields and "cohort" in options:
            options["cohort"] = self._cohort((*place, "cohort"), options["cohort"])
        if "sql" in kind.model_fields and "file" in options:
            path = find_file(self.document, options.pop("file"), place)
            options = {"called": path.stem, **options, "sql": read_text(path)}
        with self.document.blame(kind, place):
            return list(kind.from_entry(name, options))


class _StoredReader(StudyReader):
    """Reads a study that was written with every setting spelt out."""

    def _cohort(self, place: Place, entry: Any) -> Cohort:
        return _COHORT.validate_python(entry)

    def _default(self, key: str) -> Any:
        return []

    def _lists(self, key: str, lists: list[tuple[Place, Any]]) -> list[list[Component]]:
        if not all(entries for _, entries in lists):
            raise ValueError(f"'{key}' is missing")
        return [
            [StoredComponent(name=name, settings=settings) for entry in entries for name, settings in entry.items()]
            for _, entries in lists
        ]
