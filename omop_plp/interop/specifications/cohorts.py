"""The cohorts of a specification, and CohortGenerator's subsets of them, in the form of a study file."""

import re
from collections import Counter
from typing import Any

from omop_plp._utils.names import printable
from omop_plp.interop.r_models.fields import Fields, Unsupported, is_empty, items_of
from omop_plp.interop.r_models.problems import in_cohort_table
from omop_plp.interop.specifications.layouts import Specification
from omop_plp.omop.cohorts.build import check_definition
from omop_plp.study.base import as_list
from omop_plp.study.cohort import AtlasCohort, SqlCohort, json_values
from omop_plp.study.document import parse_json

# The most that the name of a model's file keeps.
_LONGEST_NAME = 40
_ANCHORS = {"cohortStart": "cohort_start", "cohortEnd": "cohort_end"}


class Cohorts:
    def __init__(self, specification: Specification) -> None:
        self._defined = {int(row.get("cohortId", row.get("id"))): row for row in specification.cohorts}
        self._subsets = {int(row["cohortId"]): row for row in specification.subsets}
        parsed = (_parsed(one, "A subset") for one in specification.subset_definitions)
        self._subset_definitions = {int(one["definitionId"]): one for one in parsed}
        if len(self._defined) < len({str(row) for row in specification.cohorts}):
            raise Unsupported("two of its cohorts have the same id")
        self._found: dict[int, dict[str, Any] | Unsupported] = {}
        self._words = {one: _as_word(self._title(one)) for one in self._defined}
        self._uses = Counter(self._words.values())

    @property
    def are_stored(self) -> bool:
        """Whether the file defines no cohort, and so means those of the site's cohort table."""
        return all(self._expression(row) is None and not row.get("sql") for row in self._defined.values())

    def name(self, cohort_id: Any) -> str:
        """Return a short name that no other cohort has."""
        number = base = int(cohort_id)
        if number in self._subsets:
            base = int(self._subsets[number]["targetCohortId"])
        word = self._words.get(base) or "cohort"
        is_enough = number == base and self._uses[word] == 1 and len(word) <= _LONGEST_NAME
        return word if is_enough else f"{word[: _LONGEST_NAME - len(str(number)) - 1].rstrip('_')}_{number}"

    def definition(self, cohort_id: Any) -> dict[str, Any]:
        if (number := int(cohort_id)) not in self._found:
            self._found[number] = Unsupported(f"cohort {number} is a subset of itself")
            try:
                self._found[number] = self._subset(number) if number in self._subsets else self._whole(number)
            except Unsupported as reason:
                self._found[number] = reason
        if isinstance(found := self._found[number], Unsupported):
            raise Unsupported(*found.args)
        return found

    def _title(self, number: int) -> str:
        row = self._defined.get(number, {})
        return _as_line(row.get("cohortName") or row.get("name") or f"cohort {number}")

    def _expression(self, row: dict[str, Any]) -> Any:
        return next(
            (row[key] for key in ("cohortDefinition", "expression", "json") if not is_empty(row.get(key))), None
        )

    def _whole(self, number: int) -> dict[str, Any]:
        if self.are_stored:
            return in_cohort_table(number)
        row = self._defined.get(number, {})
        try:
            if expression := _parsed(self._expression(row), "Its JSON"):
                if "\ufffd" in "".join(map(str, json_values(expression, "Text"))):
                    raise ValueError("it searches for text that is not UTF-8. Save the file as UTF-8")
                check_definition(AtlasCohort(atlas=expression))
                return {"atlas": expression, "id": number, "name": self._title(number)}
            if sql := row.get("sql") or row.get("expressionSql"):
                check_definition(SqlCohort(sql=sql, id=number))
                return {"sql": sql, "id": number}
        except ValueError as error:
            raise Unsupported(f"cohort {number} cannot be built: {str(error).rstrip('.')}") from None
        raise Unsupported(f"it needs cohort {number}, for which the file has neither a definition nor a subset")

    def _subset(self, number: int) -> dict[str, Any]:
        base, subset_id = (int(self._subsets[number][key]) for key in ("targetCohortId", "subsetId"))
        cohort, definition = self.definition(base), self._subset_definitions[subset_id]
        for operator in items_of(definition["subsetOperators"]):
            cohort = {"cohort": cohort, **self._conditions(operator)}
        whole = cohort if "cohort" in cohort else {"cohort": cohort}
        return whole | {"id": number, "name": _as_line(f"{self._title(base)} - {definition.get('name', subset_id)}")}

    def _conditions(self, operator: Any) -> dict[str, Any]:
        with Fields(operator, "cohort subset") as theirs:
            theirs.ignore("name")
            if (kind := theirs.take("subsetType")) == "CohortSubsetOperator":
                return self._membership(theirs)
            if kind == "DemographicSubsetOperator":
                ages = {"age": [theirs.take("ageMin", 0), theirs.take("ageMax", 99_999)]}
                return ages | {
                    key: ids for key in ("gender", "race", "ethnicity") if (ids := theirs.take(key)) is not None
                }
            if kind != "LimitSubsetOperator":
                raise Unsupported(f"its cohort subset of the kind {kind!r} is not known here")
            limits = {
                "limit": re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", theirs.take("limitTo", "all")),
                "observed_days_before": theirs.take("priorTime"),
                "observed_days_after": theirs.take("followUpTime"),
                "min_duration_days": theirs.take("minimumCohortDuration"),
                "from_date": theirs.take("calendarStartDate"),
                "to_date": theirs.take("calendarEndDate"),
            }
            return {key: value for key, value in limits.items() if value}

    def _membership(self, theirs: Fields) -> dict[str, Any]:
        windows = [_window(one, "cohortStart") for one in items_of(theirs.take("windows"))]
        # Before CohortGenerator 0.12, one window was for the other cohort's start and one for its end.
        for key, anchor in (("startWindow", "cohortStart"), ("endWindow", "cohortEnd")):
            windows += [_window(one, anchor) for one in items_of(theirs.take(key))]
        membership = {
            "cohort": list(map(self.definition, as_list(theirs.take_needed("cohortIds")))),
            "match": theirs.take("cohortCombinationOperator", "all"),
            **({"windows": windows} if windows else {"days": [None, None]}),
        }
        return {"not_in_cohort" if theirs.take_flag("negate", False) else "in_cohort": membership}


def _window(given: Any, other_anchor: str) -> dict[str, Any]:
    with Fields(given, "cohort subset") as theirs:
        return {
            "days": [theirs.take("startDay", 0), theirs.take("endDay", 0)],
            "anchor": _ANCHORS[theirs.take("targetAnchor", "cohortStart")],
            "other_anchor": _ANCHORS[theirs.take("subsetAnchor", other_anchor)],
            "outside": theirs.take_flag("negate", False),
        }


def _parsed(given: Any, called: str) -> Any:
    """Definitions are often JSON within a string of JSON."""
    return parse_json(given, called) if isinstance(given, str) else given


def _as_line(text: Any) -> str:
    return " ".join(printable(str(text)).split())[:200] or "unnamed"


def _as_word(title: str) -> str:
    """Return a title in lower case with underscores, without the tags in brackets that ATLAS users put first."""
    return re.sub(r"[\W_]+", "_", re.sub(r"^(\[[^]]*\]\s*)+(?=\w)", "", title).lower()).strip("_")
