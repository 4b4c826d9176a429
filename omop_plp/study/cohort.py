"""The ways to define a cohort."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from omop_plp._utils.errors import suggest
from omop_plp.study.base import Days, Id, OneOrMore, OpenWindow, Settings, Text, as_list

Ids = Annotated[tuple[Id, ...], BeforeValidator(as_list)]

DOMAINS = ("condition", "drug", "measurement", "observation")


class TableCohort(Settings):
    """A cohort that already exists in a cohort table of the site."""

    table: Annotated[Text, Field(pattern=r"^[^/\\\x00-\x1f]+$")]
    id: Id


class ConceptSet(Settings):
    """`include` and `exclude` take descendants too; the `_exactly` forms do not. Exclusion wins."""

    include: Ids = ()
    include_exactly: Ids = ()
    exclude: Ids = ()
    exclude_exactly: Ids = ()

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.include + self.include_exactly:
            raise ValueError("the set includes no concept. Add 'include: [concept ids]'")
        return self


class Event(Settings):
    """Records of one domain whose concept is in the named set."""

    condition: Text | None = None
    drug: Text | None = None
    measurement: Text | None = None
    observation: Text | None = None
    first_ever: bool = False
    during_visit: Text | None = None
    provider_specialty: Ids = ()
    value_between: tuple[float, float] | None = None
    unit: Ids = ()

    @model_validator(mode="after")
    def _one_domain(self) -> Self:
        if sum(getattr(self, domain) is not None for domain in DOMAINS) != 1:
            raise ValueError(f"name a concept set under exactly one of: {', '.join(DOMAINS)}")
        if (self.value_between or self.unit) and self.domain not in ("measurement", "observation"):
            raise ValueError(f"a {self.domain} has no value or unit. Remove that setting")
        if self.value_between and self.value_between[0] > self.value_between[1]:
            raise ValueError("value_between is the wrong way round. Write [lowest, highest]")
        return self

    @property
    def domain(self) -> str:
        return next(domain for domain in DOMAINS if getattr(self, domain) is not None)

    @property
    def concept_set(self) -> str:
        return getattr(self, self.domain)


class Requirement(Event):
    """How many such records an entry needs, starting in a window of days around it."""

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
    """A cohort built from the CDM: any entry event that meets every requirement."""

    name: Text | None = None
    concepts: dict[Text, ConceptSet]
    entry: OneOrMore[Event]
    observed_days_before: Days = 0
    observed_days_after: Days = 0
    require: tuple[Requirement, ...] = Field((), max_length=50)
    duration_days: Days = 0

    @model_validator(mode="after")
    def _sets_exist(self) -> Self:
        for event in self.entry + self.require:
            for name in (event.concept_set, event.during_visit):
                if name is not None and name not in self.concepts:
                    raise ValueError(f"there is no concept set '{name}'. {suggest(name, self.concepts)}")
        return self


class AtlasCohort(Settings):
    """A definition as ATLAS exports it."""

    atlas: dict[str, JsonValue] = Field(repr=False)


# Only numbers, since a parameter is pasted into the SQL.
Parameters = dict[Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")], int | float | OneOrMore[int]]


class SqlCohort(Settings):
    """A template in OHDSI SQL that selects or inserts cohort rows."""

    sql: str = Field(min_length=1, repr=False)
    parameters: Parameters = Field(default_factory=dict)
    id: Id | None = None


class FileCohort(Settings):
    """Rows in a CSV or Parquet file. They are patient data, so models and results hold only the file's name."""

    file: Text
    id: Id | None = None
    sha256: str | None = None
    folder: Path = Field(Path(), exclude=True)


Cohort = TableCohort | RuleCohort | AtlasCohort | SqlCohort | FileCohort


def json_values(definition: Any, key: str) -> list[Any]:
    """Every value that stands under this key, at any depth."""
    if isinstance(definition, dict):
        own = [definition[key]] if key in definition else []
        return own + json_values(list(definition.values()), key)
    return [value for item in definition for value in json_values(item, key)] if isinstance(definition, list) else []
