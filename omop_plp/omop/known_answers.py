"""Cases with known answers, which show whether an engine gives the same numbers as any other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from omop_plp.omop.cohorts.build import cohort_rows
from omop_plp.omop.cohorts.entries import select_entries
from omop_plp.omop.cohorts.rules import periods_sql
from omop_plp.omop.cohorts.spans import Spans
from omop_plp.omop.covariates.source import Source
from omop_plp.omop.database.base import Database
from omop_plp.omop.database.literal_tables import LiteralTable
from omop_plp.omop.database.templates import day_number_sql
from omop_plp.omop.extraction import covariates_of
from omop_plp.study.problem import CohortProblem

# The first two would be one person if an id ever passed through a floating-point number.
_ANN, _BOB, _CAT = 2**53 + 1, 2**53, 7
_DISEASE, _SUBTYPE, _OTHER, _TEST, _UNIT, _ANSWER = 100, 101, 2_000_000_200, 3_004_249, 8876, 4_181_412
_NAME = 'It\'s 100% "text" \\ @a; -- #b'

TABLES: dict[str, LiteralTable] = {
    "person": (
        "person_id year_of_birth gender_concept_id",
        [(_ANN, 1950, 8532), (_BOB, 1960, 8507), (_CAT, 2001, 8532)],
    ),
    "observation_period": (
        "person_id observation_period_start_date observation_period_end_date",
        [
            *((_ANN, "2018-01-01", "2019-12-31"), (_ANN, "2020-01-01", "2021-06-30")),
            (_BOB, "1969-12-30", "2020-12-31"),
            *((_CAT, "2019-06-01", "2020-03-10"), (_CAT, "2020-03-12", "2021-01-01")),
        ],
    ),
    "condition_occurrence": (
        "condition_occurrence_id person_id condition_concept_id condition_start_date condition_end_date "
        "visit_occurrence_id",
        [
            (1, _ANN, _SUBTYPE, "2020-02-28", None, None),
            (2, _ANN, _SUBTYPE, "2020-03-30", "2020-04-02", None),  # 30 days after the first ends
            (3, _ANN, _SUBTYPE, "2020-05-03", None, None),  # 31 days after the second ends
            (4, _ANN, _OTHER, "2019-02-27", None, None),  # 366 days before the disease
            (5, _BOB, _DISEASE, "2020-02-29", None, None),
            (6, _BOB, _OTHER, "2019-03-01", None, None),  # 365 days before the disease
            (7, _CAT, _SUBTYPE, "2020-03-01", None, None),  # within a year of the start of observation
        ],
    ),
    "measurement": (
        "person_id measurement_concept_id measurement_date measurement_datetime value_as_number unit_concept_id "
        "range_low range_high value_as_concept_id",
        [
            (_ANN, _TEST, "2020-01-01", None, 5.5, _UNIT, None, None, None),
            (_ANN, _TEST, "2020-02-27", None, 1234567.890123, _UNIT, 0.5, 1234567.89, None),
            (_BOB, _TEST, "2020-02-29", "2020-02-29T23:59:59", 0.1, _UNIT, 0.1, 0.2, _ANSWER),
        ],
    ),
    "concept": (
        "concept_id concept_name invalid_reason",
        [(_DISEASE, "Disease", None), (_SUBTYPE, "Subtype", None), (_OTHER, _NAME, None)],
    ),
    "concept_ancestor": ("ancestor_concept_id descendant_concept_id", [(_DISEASE, _DISEASE), (_DISEASE, _SUBTYPE)]),
}

_IN_YAML = {
    "concepts": {"disease": {"include": [_DISEASE]}},
    "entry": [{"condition": "disease", "first_ever": True}],
    "observed_days_before": 365,
    "duration_days": 2,
}
_NO_OTHER_WITHIN_A_YEAR = {
    "Criteria": {"ConditionOccurrence": {"CodesetId": _OTHER}},
    "StartWindow": {"Start": {"Days": 365, "Coeff": -1}, "End": {"Days": 0, "Coeff": 1}},
    "Occurrence": {"Type": 0, "Count": 0},
}
_IN_ATLAS = {
    "ConceptSets": [
        {"id": one, "expression": {"items": [{"concept": {"CONCEPT_ID": one}, "includeDescendants": True}]}}
        for one in (_DISEASE, _OTHER)
    ],
    "PrimaryCriteria": {
        "CriteriaList": [{"ConditionOccurrence": {"CodesetId": _DISEASE}}],
        "ObservationWindow": {"PriorDays": 365, "PostDays": 0},
        "PrimaryCriteriaLimit": {"Type": "All"},
    },
    "InclusionRules": [{"name": "No other", "expression": {"Type": "ALL", "CriteriaList": [_NO_OTHER_WITHIN_A_YEAR]}}],
    "ExpressionLimit": {"Type": "All"},
    "EndStrategy": {"DateOffset": {"DateField": "StartDate", "Offset": 30}},
    "CollapseSettings": {"CollapseType": "ERA", "EraPad": 1},
}
_FAMILIES = ("condition_occurrence", "measurement_value", "measurement_known_range", "measurement_value_concept")
STUDY = {
    "target": _IN_YAML,
    "outcomes": {"in_atlas": {"atlas": _IN_ATLAS}},
    "covariates": ["age", *({family: [-365, 0]} for family in _FAMILIES)],
}


@dataclass
class Trial:
    """A connection that reads `TABLES`, with the one problem of `STUDY`. Each method gives one case's answer."""

    db: Database
    problem: CohortProblem

    def dates(self) -> object:
        days = {
            "late_evening": day_number_sql("measurement_datetime"),
            "year_later": day_number_sql("DATEADD(day, 366, measurement_date)"),
            "year_earlier": day_number_sql("DATEADD(day, -366, measurement_date)"),
            "year_and_month": "YEAR(measurement_date) * 100 + MONTH(measurement_date)",
        }
        selected = ", ".join(f"{sql} AS {name}" for name, sql in days.items())
        sql = f"SELECT {selected} FROM {self.db.table('measurement')} m WHERE measurement_datetime IS NOT NULL"
        *found, month = (values.item() for values in self.db.arrays(sql, **dict.fromkeys(days, "int32")).values())
        return [*map(_date, found), month]

    def joins(self) -> object:
        wanted = self.db.upload(person_id=np.array([_ANN, _CAT, 2**63 - 1]))
        sql = (
            f"SELECT w.person_id, COUNT(c.person_id) AS records FROM {wanted} w "
            f"LEFT JOIN {self.db.table('condition_occurrence')} c ON c.person_id = w.person_id GROUP BY w.person_id"
        )
        return _listed(self.db.arrays(sql, person_id="int64", records="int32").values())

    def numbers(self) -> object:
        sql = f"SELECT COALESCE(range_high, 0) AS amount FROM {self.db.table('measurement')} m"
        return sorted(self.db.arrays(sql, amount="float64")["amount"].tolist())

    def text(self) -> object:
        pattern = self.db.text("It's%#b")
        found = self.db.rows(
            f"SELECT concept_name FROM {self.db.table('concept')} c WHERE concept_name LIKE '{pattern}'"
        )
        return [name for (name,) in found]

    def periods(self) -> object:
        return self._spans(periods_sql(self.db), "person_id", "first_day", "last_day")

    def eras(self) -> object:
        start, end = (day_number_sql(f"condition_era_{edge}_date") for edge in ("start", "end"))
        sql = f"SELECT person_id, {start} AS first_day, {end} AS last_day FROM {self.db.table('condition_era')} e"
        return self._spans(f"{sql} WHERE condition_concept_id = {_SUBTYPE}", "person_id", "first_day", "last_day")

    def yaml_cohort(self) -> object:
        return _dated(self._target)

    def atlas_cohort(self) -> object:
        assert self.problem.outcome_cohort
        return _dated(cohort_rows(self.db, self.problem.outcome_cohort))

    def covariates(self) -> object:
        return [cell for cell in self._cells if cell[1] % 1000 != 714]

    def hashes(self) -> object:
        rules = self.problem.entries.model_copy(update={"sample_persons": 1})
        sampled, _ = select_entries(self.db, self._target, rules, seed=0)
        return [sampled.subject_id.tolist(), [cell for cell in self._cells if cell[1] % 1000 == 714]]

    def pages(self) -> object:
        numbers = self.db.upload(n=np.arange(_SIDE))
        sql = f"SELECT a.n * {_SIDE} + b.n AS cell FROM {numbers} a CROSS JOIN {numbers} b"
        cells = self.db.arrays(sql, cell="int64")["cell"]
        return [len(cells), len(np.unique(cells)), int(cells.sum())]

    @cached_property
    def _target(self) -> Spans:
        return cohort_rows(self.db, self.problem.target_cohort)

    @cached_property
    def _cells(self) -> list[tuple[Any, ...]]:
        entries, _ = select_entries(self.db, self._target, self.problem.entries, seed=0)
        source, cells = Source(self.db, entries), list[tuple[Any, ...]]()
        for block in (chosen.build(source) for chosen in covariates_of(self.problem)):
            found = block.cells.to_scipy().tocoo()
            cells += _listed([entries.subject_id[found.row], block.ids[found.col], found.data.astype(float)])
        return sorted(cells)

    def _spans(self, sql: str, *columns: str) -> object:
        return _dated(Spans.sorted(*self.db.arrays(sql, **dict.fromkeys(columns, "int64")).values()))


class Case(NamedTuple):
    topic: str
    covers: str
    answer: Callable[[Trial], object]
    expected: object


_SIDE = 350  # Its square is more than one page.
_VALUE, _RANGE = (_TEST * 1000 + _UNIT % 1000) * 1000 + 706, _TEST * 10_000 + 960
CASES = (
    Case(
        "dates",
        "Leap days, days added, and a time just before midnight",
        Trial.dates,
        ["2020-02-29", "2021-03-01", "2019-02-28", 202002],
    ),
    Case("joins", "64-bit ids, sent and joined", Trial.joins, [(_CAT, 1), (_ANN, 4), (2**63 - 1, 0)]),
    Case("numbers", "Decimals, to their last digit", Trial.numbers, [0, 0.2, 1234567.89]),
    Case("text", "Quotes, backslashes and a pattern", Trial.text, [_NAME]),
    Case(
        "periods",
        "Observation periods that adjoin, and some that do not",
        Trial.periods,
        [
            *((_CAT, "2019-06-01", "2020-03-10"), (_CAT, "2020-03-12", "2021-01-01")),
            *((_BOB, "1969-12-30", "2020-12-31"), (_ANN, "2018-01-01", "2021-06-30")),
        ],
    ),
    Case(
        "eras",
        "Gaps of 30 and of 31 days",
        Trial.eras,
        [(_CAT, "2020-03-01", "2020-03-02"), (_ANN, "2020-02-28", "2020-04-02"), (_ANN, "2020-05-03", "2020-05-04")],
    ),
    Case(
        "YAML cohort",
        "Descendants, first events and prior observation",
        Trial.yaml_cohort,
        [(_BOB, "2020-02-29", "2020-03-02"), (_ANN, "2020-02-28", "2020-03-01")],
    ),
    Case(
        "ATLAS cohort",
        "An inclusion rule at the edge of its window, and entries that are merged",
        Trial.atlas_cohort,
        [(_ANN, "2020-02-28", "2020-04-29"), (_ANN, "2020-05-03", "2020-06-02")],
    ),
    Case(
        "covariates",
        "Age, the edges of a window, latest values and normal ranges",
        Trial.covariates,
        [
            *((_BOB, 1002, 60), (_BOB, _DISEASE * 1000 + 102, 1), (_BOB, _RANGE + 2000, 1)),
            *((_BOB, _OTHER * 1000 + 102, 1), (_BOB, _VALUE, 0.1)),
            *((_ANN, 1002, 70), (_ANN, _SUBTYPE * 1000 + 102, 1), (_ANN, _RANGE + 3000, 1)),
            (_ANN, _VALUE, 1234567.890123),
        ],
    ),
    Case(
        "hashes",
        "The sample of persons, and the id of a coded answer",
        Trial.hashes,
        [[_BOB], [(_BOB, 4364272870023714, 1)]],
    ),
    Case("pages", "A result of more than one page", Trial.pages, [_SIDE**2, _SIDE**2, _SIDE**2 * (_SIDE**2 - 1) // 2]),
)


def _date(day_number: int) -> str:
    return str(np.datetime64(day_number, "D"))


def _listed(columns: Any) -> list[tuple[Any, ...]]:
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


def _dated(spans: Spans) -> Sequence[tuple[int, str, str]]:
    return [(who, _date(start), _date(end)) for who, start, end in _listed([spans.person, spans.start, spans.end])]
