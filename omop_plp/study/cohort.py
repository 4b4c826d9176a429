"""The ways to define a cohort."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, WithJsonSchema, model_validator

from omop_plp._utils.errors import suggest
from omop_plp.study.base import DayOrAny, Days, Id, OneOrMore, OpenWindow, Settings, Text, as_list

Ids = Annotated[tuple[Id, ...], BeforeValidator(as_list)]
Anchor = Literal["cohort_start", "cohort_end"]

DOMAINS = ("condition", "drug", "drug_era", "procedure", "device", "measurement", "observation", "visit", "death")
_DOMAINS_WITH_AN_END = ("condition", "drug", "drug_era", "device", "visit")


class TableCohort(Settings):
    """A cohort that already exists in a cohort table of the site."""

    table: Annotated[Text, Field(pattern=r"^[^/\\\x00-\x1f]+$")]
    id: Id


class ConceptSet(Settings):
    """A set of concepts, in which an exclusion overrides an inclusion.

    `include` and `exclude` also take descendants, and the `_exactly` forms do not. As in Circe, all four find only
    concepts that the site's vocabulary has. `ids` are included without consulting the vocabulary.
    """

    include: Ids = ()
    include_exactly: Ids = ()
    exclude: Ids = ()
    exclude_exactly: Ids = ()
    ids: Ids = Field((), max_length=200)

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.include + self.include_exactly + self.ids:
            raise ValueError("the set includes no concept. Add 'include: [concept ids]'")
        return self


class Event(Settings):
    """The records of one domain whose concept is in the named set, or the records of death."""

    condition: Text | None = None
    drug: Text | None = None
    drug_era: Text | None = None
    procedure: Text | None = None
    device: Text | None = None
    measurement: Text | None = None
    observation: Text | None = None
    visit: Text | None = None
    death: bool = False
    at: Literal["start", "end"] = Field("start", description="Which of a record's dates is the day of the event.")
    min_duration_days: Days = Field(0, description="The fewest days from a record's start to its end.")
    first_ever: bool = False
    during_visit: Text | None = None
    provider_specialty: Ids = ()
    value_between: tuple[float, float] | None = None
    unit: Ids = ()

    @model_validator(mode="after")
    def _settings_suit_the_domain(self) -> Self:
        if sum(bool(getattr(self, domain)) for domain in DOMAINS) != 1:
            raise ValueError(
                f"name a concept set under exactly one of: {', '.join(DOMAINS[:-1])}. For a death, write 'death: true'"
            )
        if (self.value_between or self.unit) and self.domain not in ("measurement", "observation"):
            raise ValueError(f"a {self.domain} has no value or unit. Remove that setting")
        if self.value_between and self.value_between[0] > self.value_between[1]:
            raise ValueError("value_between is the wrong way round. Write [lowest, highest]")
        if self.needs_end and not self.has_end:
            raise ValueError(f"{self.domain} records have no end date. Remove 'at: end' and 'min_duration_days'")
        if self.provider_specialty and self.domain in ("drug_era", "death"):
            raise ValueError(f"a {self.domain} has no provider. Remove 'provider_specialty'")
        return self

    @property
    def domain(self) -> str:
        return next(domain for domain in DOMAINS if getattr(self, domain))

    @property
    def concept_set(self) -> str | None:
        return None if self.death else getattr(self, self.domain)

    @property
    def has_end(self) -> bool:
        return self.domain in _DOMAINS_WITH_AN_END

    @property
    def needs_end(self) -> bool:
        return self.at == "end" or self.min_duration_days > 0


class Requirement(Event):
    """The number of such events that an entry needs within a window of days around it."""

    days: OpenWindow
    at_least: Days | None = None
    at_most: Days | None = None
    outside_observation: bool = False

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("say how many records are needed, with 'at_least' or 'at_most'")
        return self


class RuleCohort(Settings):
    """A cohort that is built from the CDM. A person enters it at each entry event that meets every requirement."""

    name: Text | None = None
    concepts: dict[Text, ConceptSet] = Field(default_factory=dict)
    entry: OneOrMore[Event]
    observed_days_before: Days = 0
    observed_days_after: Days = 0
    require: tuple[Requirement, ...] = Field((), max_length=50)
    duration_days: Days = 0
    until_event_end: bool = Field(False, description="Count duration_days from the end of the entry event's record.")
    merge_overlaps: bool = Field(True, description="Entries of one person that share a day become one entry.")

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.until_event_end and not any(event.has_end for event in self.entry):
            raise ValueError("no entry event has an end date. Remove 'until_event_end'")
        for event in self.entry + self.require:
            for name in (event.concept_set, event.during_visit):
                if name is not None and name not in self.concepts:
                    raise ValueError(f"there is no concept set '{name}'. {suggest(name, self.concepts)}")
        return self


class _Identified(Settings):
    """The id and the name under which an OHDSI study knows a cohort. They do not change its rows."""

    id: Id | None = None
    name: Text | None = None


class AtlasCohort(_Identified):
    """A definition as ATLAS exports it."""

    atlas: dict[str, JsonValue] = Field(repr=False)


# A parameter is pasted into the SQL, so it may hold only numbers.
Parameters = dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")], int | float | OneOrMore[int]]


class SqlCohort(Settings):
    """A template in OHDSI SQL that selects or inserts cohort rows."""

    sql: str = Field(min_length=1, repr=False)
    parameters: Parameters = Field(default_factory=dict)
    id: Id | None = None


class FileCohort(Settings):
    """Rows in a file, such as a CSV. They are patient data, so models and results hold only the file's name."""

    file: Text
    id: Id | None = None
    sheet: Text | None = Field(None, exclude_if=lambda sheet: sheet is None, description="The sheet of a workbook.")
    sha256: str | None = None
    folder: Path = Field(Path(), exclude=True)

    def __eq__(self, other: object) -> bool:
        """The checksum identifies the rows, so the folder that holds the file is not compared."""
        return isinstance(other, FileCohort) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash((self.file, self.id, self.sha256))


class CohortWindow(Settings):
    """The days around an entry's start or end on which a row of another cohort must start or end."""

    days: OpenWindow
    anchor: Anchor = Field("cohort_start", description="The date of the entry from which the days are counted.")
    other_anchor: Anchor = Field("cohort_start", description="The date of the other cohort's row that is tested.")
    outside: bool = Field(False, description="That date must lie outside the days.")


class Membership(Settings):
    """The condition that a person has a row in other cohorts near an entry. One row must satisfy every window."""

    # In a study file, a nested cohort may also be a path or a name, which the schema for editors must allow.
    cohort: Annotated[OneOrMore["Cohort"], WithJsonSchema({"type": ["string", "object", "array"]})]
    match: Literal["any", "all"] = Field("any", description="Whether a row is needed in any or all of the cohorts.")
    days: OpenWindow | None = Field(None, description="The row must overlap these days around the entry's start.")
    windows: tuple[CohortWindow, ...] = Field((), max_length=20)

    @model_validator(mode="after")
    def _has_a_window(self) -> Self:
        if self.days is None and not self.windows:
            raise ValueError("say when the person must be in that cohort, as in 'days: [-365, 0]' or 'days: [any, 0]'")
        return self


class SubsetCohort(_Identified):
    """The rows of another cohort that meet some conditions, which mean what they do in OHDSI's CohortGenerator.

    The conditions apply in this order, and nesting one subset in another gives any other order:

    1. a `limit` of `first_ever` or `last_ever`;
    2. demographics, observation and membership of other cohorts;
    3. a `limit` of `earliest_remaining` or `latest_remaining`;
    4. `from_date`, `to_date` and `min_duration_days`.
    """

    cohort: Annotated["Cohort", WithJsonSchema({"type": ["string", "object"]})]
    age: tuple[DayOrAny, DayOrAny] = Field((None, None), description="The year of entry minus the year of birth.")
    gender: Ids = ()
    race: Ids = ()
    ethnicity: Ids = ()
    observed_days_before: Days = 0
    observed_days_after: Days = 0
    in_cohort: Annotated[tuple[Membership, ...], BeforeValidator(as_list)] = Field((), max_length=10)
    not_in_cohort: Annotated[tuple[Membership, ...], BeforeValidator(as_list)] = Field((), max_length=10)
    limit: Literal["all", "first_ever", "last_ever", "earliest_remaining", "latest_remaining"] = "all"
    from_date: date | None = None
    to_date: date | None = Field(None, description="The last day on which an entry may start.")
    min_duration_days: Days = 0

    @model_validator(mode="after")
    def _ranges_in_order(self) -> Self:
        youngest, oldest = self.age
        if youngest is not None and oldest is not None and youngest > oldest:
            raise ValueError("age is the wrong way round. Write [youngest, oldest]")
        if self.from_date and self.to_date and self.from_date > self.to_date:
            raise ValueError("from_date is after to_date. Swap them")
        return self


Cohort = TableCohort | RuleCohort | AtlasCohort | SqlCohort | FileCohort | SubsetCohort


def base_cohorts(cohort: Cohort) -> Iterator[Cohort]:
    """Yield the cohort itself or, for a subset, each cohort at any depth in it that is not a subset."""
    if not isinstance(cohort, SubsetCohort):
        yield cohort
        return
    others = (other for membership in cohort.in_cohort + cohort.not_in_cohort for other in membership.cohort)
    for nested in (cohort.cohort, *others):
        yield from base_cohorts(nested)


def json_values(definition: Any, key: str) -> list[Any]:
    """Return every value that is stored under this key, at any depth."""
    if isinstance(definition, dict):
        own = [definition[key]] if key in definition else []
        return own + json_values(list(definition.values()), key)
    return [value for item in definition for value in json_values(item, key)] if isinstance(definition, list) else []
