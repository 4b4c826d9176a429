"""Compiles ATLAS definitions to OHDSI SQL. No other module uses duckcdm's port of Circe.

Circe ignores a key that it does not know and a concept set that does not exist, and pastes text into the SQL.
Each would silently select other people, so a definition is checked here first. That reads the port's private model
of a definition, so pyproject.toml admits one release of it.
"""

from collections import Counter
from collections.abc import Callable
from datetime import date
from typing import Any

from duckcdm.circe import CirceError, _model, build_cohort_query

from omop_plp._utils.errors import suggest

_COMPARISONS = ("lt", "lte", "eq", "!eq", "gt", "gte", "bt", "!bt")
_CHOICES: dict[tuple[str, str], tuple[Any, ...]] = {
    ("CriteriaGroup", "Type"): ("ALL", "ANY", "AT_LEAST", "AT_MOST"),
    ("ResultLimit", "Type"): ("First", "Last", "All"),
    ("Occurrence", "Type"): (0, 1, 2),
    ("Endpoint", "Coeff"): (-1, 1),
    ("NumericRange", "Op"): _COMPARISONS,
    ("DateRange", "Op"): _COMPARISONS,
    ("TextFilter", "Op"): tuple(no + op for no in ("", "!") for op in ("startsWith", "contains", "endsWith")),
}
_REQUIRED = {
    "CohortExpression": ("PrimaryCriteria",),
    "PrimaryCriteria": ("CriteriaList", "ObservationWindow"),
    "ConceptSet": ("id", "expression"),
    "ConceptSetExpression": ("items",),
    "ConceptSetItem": ("concept",),
    "Concept": ("CONCEPT_ID",),
    "InclusionRule": ("expression",),
    "CriteriaGroup": ("Type",),
    "CorelatedCriteria": ("Criteria", "StartWindow", "Occurrence"),
    "Occurrence": ("Type",),
    "Window": ("Start", "End"),
    "Endpoint": ("Coeff",),
    "NumericRange": ("Value", "Op"),
    "DateRange": ("Value", "Op"),
    "TextFilter": ("Text", "Op"),
    "CustomEraStrategy": ("DrugCodesetId",),
}
_WRAPPED = {"Criteria": _model.CRITERIA_TYPES, "EndStrategy": ("DateOffset", "CustomEra")}
_WRAPPED |= dict.fromkeys(("CriteriaList", "CensoringCriteria"), _model.CRITERIA_TYPES)


def atlas_sql(definition: dict[str, Any], protect: Callable[[str], str]) -> str:
    """Return the definition's SQL, or raise ValueError. `protect` returns a placeholder for a user's text."""
    ids = [item.get("id") for item in _list(definition.get("ConceptSets")) if isinstance(item, dict)]
    sets = Counter(str(number).removesuffix(".0") for number in ids)
    if repeated := [number for number, count in sets.items() if count > 1]:
        raise ValueError(f"ConceptSets: two have the id {repeated[0]}. Give each its own")
    checked = _Checker(set(sets), protect).object({"ConceptSets": [], **definition}, _model.CohortExpression, "")
    if not checked["PrimaryCriteria"]["CriteriaList"]:
        raise ValueError("PrimaryCriteria.CriteriaList: the cohort has no entry event. Add one in ATLAS")
    try:
        return build_cohort_query(_model.CohortExpression.parse(checked), generate_stats=False)
    except CirceError as error:
        raise ValueError(f"Circe cannot compile it ({error}). Open it in ATLAS, and export it again") from None


class _Checker:
    """Compares each part of a definition with the class of Circe that will read it."""

    def __init__(self, concept_sets: set[str], protect: Callable[[str], str]) -> None:
        self._concept_sets, self._protect = concept_sets, protect

    def object(self, given: dict[str, Any], model: Any, place: str) -> dict[str, Any]:
        kind, converters = model.__name__, {key: convert for key, _, convert, _ in model._all_fields()}
        checked = {}
        for key, value in given.items():
            here = f"{place}.{key}".lstrip(".")
            if key not in converters:
                if kind == "Concept":  # vocabulary services describe a concept in many ways, and only its id counts
                    continue
                raise ValueError(f"{here}: unknown key. {suggest(key, converters)}")
            if value is not None:
                checked[key] = self._field(kind, key, value, converters[key], here)
        needed = list(_REQUIRED.get(kind, ()))
        if str(given.get("Op")).endswith("bt"):
            needed.append("Extent")
        if kind == "CriteriaGroup" and str(given.get("Type")).upper().startswith("AT_"):
            needed.append("Count")
        if missing := [key for key in needed if key not in checked]:
            raise ValueError(f"{place or 'The definition'} lacks '{missing[0]}'. Export it from ATLAS again")
        return checked

    def _field(self, kind: str, key: str, value: Any, convert: Callable[[Any], Any], place: str) -> Any:
        try:
            if isinstance(value, list):
                convert([])
                return [
                    self._nested(key, item, lambda probe: convert([probe])[0], f"{place}[{number}]")
                    for number, item in enumerate(value)
                ]
            if isinstance(value, dict):
                return self._nested(key, value, convert, place)
            return self._value(kind, key, convert(value), value, place)
        except CirceError:
            raise ValueError(f"{place}: this is the wrong kind of value. Export the cohort from ATLAS again") from None

    def _nested(self, key: str, value: Any, convert: Callable[[Any], Any], place: str) -> dict[str, Any]:
        """Return a checked copy of a nested object. Converting an empty object reveals which class reads it."""
        if not isinstance(value, dict):
            raise CirceError("not an object")
        try:
            return self.object(value, type(convert({})), place)
        except CirceError:  # then it is wrapped in its type's name, as in {"DrugEra": {...}}
            if key not in _WRAPPED or len(value) != 1:
                raise
        ((name, body),) = value.items()
        if name not in _WRAPPED[key]:
            raise ValueError(f"{place}.{name}: unknown key. {suggest(name, _WRAPPED[key])}")
        if not isinstance(body, dict):
            raise CirceError("not an object")
        return {name: self.object(body, type(convert({name: {}})), f"{place}.{name}")}

    def _value(self, kind: str, key: str, converted: Any, given: Any, place: str) -> Any:
        if choices := _CHOICES.get((kind, key)):
            # Circe ignores letter case in a type, but not in an operator.
            spelling = str.lower if key == "Type" else str
            if spelling(str(converted)) not in [spelling(str(choice)) for choice in choices]:
                raise ValueError(f"{place}: '{given}' is unknown. Choose from: {', '.join(map(str, choices))}")
        elif key.endswith(("CodesetId", "Concept")) or key == "PlaceOfServiceLocation":
            if str(converted) not in self._concept_sets:
                raise ValueError(f"{place}: there is no concept set {given}. Add it to ConceptSets, or correct the id")
        elif kind in ("DateRange", "Period") and not _is_date(converted):
            raise ValueError(f"{place}: '{given}' is not a date. Write it as 2020-12-31")
        return self._protect(converted) if (kind, key) == ("TextFilter", "Text") else given


def _is_date(text: str) -> bool:
    try:
        year, month, day = map(int, text.split("-"))
        return date(year, month, day).year >= 1000
    except ValueError:
        return False


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
