"""A prediction problem: one target, outcome, population and covariate set."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal, Self, TypeVar

from pydantic import Field, InstanceOf, JsonValue, field_serializer, model_validator

from omop_plp._utils.hashing import digest
from omop_plp.study.base import Component, Settings, Text
from omop_plp.study.cohort import Cohort, TableCohort
from omop_plp.study.model_key import DEFAULT_NAME, ProblemKey
from omop_plp.study.settings import Entries, PopulationRules, Survival
from omop_plp.study.table import Patterns, TableColumns

# These stand in for the cohorts and the outcome's column of a published model that takes them from a study.
UNSTATED_COHORT, UNSTATED_COLUMN = TableCohort(table="(not stated)", id=0), "(not stated)"


class Problem(Settings):
    """The first four fields are names. The subclasses hold the definitions behind them."""

    data_kind: ClassVar[str]  # as messages name it

    target: Text = DEFAULT_NAME
    outcome: Text
    population: Text = DEFAULT_NAME
    covariate_set: Text = DEFAULT_NAME
    survival: Survival | None = None
    # Problems with the covariates of existing models, by `covariates_digest`. They are extracted apart from its own.
    existing: dict[str, InstanceOf["Problem"]] = Field(default_factory=dict, exclude=True, repr=False)

    @property
    def covariates_digest(self) -> str:
        return digest(self.definitions()["covariate_set"], self.predictors)

    def of_existing(self) -> dict[str, Self]:
        """Return the problem with each existing model's covariates in place of its own."""
        return {
            name: self.with_covariates_of(other).model_copy(
                update={"covariate_set": f"of existing model {name[:8]}", "existing": {}}
            )
            for name, other in self.existing.items()
        }

    @property
    def key(self) -> ProblemKey:
        return ProblemKey(self.outcome, self.target, self.population, self.covariate_set)

    @property
    def has_dates(self) -> bool:
        return True

    @property
    def is_unstated(self) -> bool:
        """Whether a published model's file left its target and its outcome to a study."""
        raise NotImplementedError

    @property
    def families(self) -> tuple[Component, ...]:
        """The covariate families that are extracted for it. A table has none."""
        return ()

    @property
    def predictors(self) -> dict[str, str] | None:
        """The kind of each column that it reads from a table, if it names them."""
        return None

    @property
    def risk_window(self) -> tuple[int, int] | None:
        """The first and the last day at risk, if it states them."""
        return None

    def require_split_by_time(self) -> None:
        """Raise ValueError if it does not say enough for a split by time."""

    def extraction_difference(self, extracted: Self, has_same_seed: bool) -> str | None:
        """Return why the data of a problem with the same definitions are still not this one's, or None if they are."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"Problem({', '.join(f'{part}={name!r}' for part, name in self.key._asdict().items())})"

    __str__ = __repr__

    def named(self, key: ProblemKey) -> Self:
        return self.model_copy(update=key._asdict())

    def definitions(self) -> dict[str, JsonValue]:
        """Return what each of the four names stands for."""
        raise NotImplementedError

    def with_covariates_of(self, other: "Problem") -> Self:
        """Return the problem with another's covariates. Both are on OMOP, or both on a table."""
        raise NotImplementedError

    def for_everyone(self) -> Self:
        """Return the problem without the limits of date and sample that only its development had."""
        raise NotImplementedError

    def reading_also(self, other: "Problem") -> Self:
        """Return a problem whose data serve the models of both. They have the same definitions."""
        return self


class CohortProblem(Problem):
    data_kind: ClassVar[str] = "OMOP"

    target_cohort: Cohort
    outcome_cohort: Cohort | None  # None where risks are only given, and no outcome is read
    entries: Entries = Field(default_factory=Entries)
    rules: PopulationRules = Field(default_factory=PopulationRules)
    covariates: tuple[InstanceOf[Component], ...]

    @field_serializer("covariates")
    def _as_entries(self, covariates: tuple[Component, ...]) -> list[dict[str, JsonValue]]:
        return [one.as_entry() for one in covariates]

    @model_validator(mode="after")
    def _has_one_horizon(self) -> Self:
        if self.survival and self.survival.horizon:
            raise ValueError("on OMOP, the horizon is the end of population.risk_window. Remove survival.horizon")
        if self.survival and self.rules.start_anchor != self.rules.end_anchor:
            raise ValueError("a survival study needs one horizon. Give start_anchor and end_anchor the same value")
        return self

    @property
    def is_unstated(self) -> bool:
        return self.target_cohort == UNSTATED_COHORT

    @property
    def families(self) -> tuple[Component, ...]:
        return self.covariates

    @property
    def risk_window(self) -> tuple[int, int] | None:
        return None if self.is_unstated else self.rules.risk_window

    def extraction_difference(self, extracted: Self, has_same_seed: bool) -> str | None:
        if self.covariates != extracted.covariates:
            return "it was extracted with another function for its covariates"
        if self.entries.sample_persons and not has_same_seed:
            return "its sample of persons was drawn with another seed"
        return None

    def definitions(self) -> dict[str, JsonValue]:
        fields = self.model_dump(mode="json")
        return {
            "target": [fields["target_cohort"], fields["entries"]],
            "outcome": fields["outcome_cohort"],
            "population": [fields["rules"], fields["survival"]],
            "covariate_set": fields["covariates"],
        }

    def with_covariates_of(self, other: Problem) -> Self:
        assert isinstance(other, CohortProblem)
        return self.model_copy(update={"covariate_set": other.covariate_set, "covariates": other.covariates})

    def for_everyone(self) -> Self:
        entries = Entries(first_only=self.entries.first_only, washout_days=self.entries.washout_days)
        return self.model_copy(update={"entries": entries})


class TableProblem(Problem):
    data_kind: ClassVar[str] = "a plain table"

    table: TableColumns
    columns: Patterns = ("*",)  # the predictors that the covariate set keeps
    # Monitoring can go by the inputs alone, and scoring reads no outcome.
    outcome_column: Literal["required", "optional", "unread"] = Field("required", exclude=True)
    # A refit also reads the columns that are not among `table.predictors`, as a study without that setting does.
    reads_other_columns: bool = False
    # A site may lack some of the predictors of a pooled or combined model, as some of the model's own sites may.
    may_lack_predictors: bool = Field(False, exclude=True)

    @model_validator(mode="after")
    def _has_its_columns(self) -> Self:
        table, survival = self.table, self.survival
        if bool(table.time) != bool(survival) or (survival and not survival.horizon):
            raise ValueError("time to event needs both the column table.time and survival.horizon. Give both")
        if survival and survival.competing:
            raise ValueError("for a table, give the outcome's value for a competing event as table.competing")
        return self

    @property
    def has_dates(self) -> bool:
        return bool(self.table.date)

    @property
    def is_unstated(self) -> bool:
        return self.table.outcome == UNSTATED_COLUMN

    def require_split_by_time(self) -> None:
        if self.table.risk_days is None:
            raise ValueError("a split by time must know for how many days an outcome can come. Give table.risk_days")

    def extraction_difference(self, extracted: Self, has_same_seed: bool) -> str | None:
        return None if self.table == extracted.table else "it was extracted with other predictors"

    def definitions(self) -> dict[str, JsonValue]:
        """Each model lists the predictors that it reads, so those are no part of a definition."""
        fields = self.model_dump(mode="json", exclude={"table": {"predictors"}})
        rows = [fields["table"], fields["survival"]]
        return {"target": None, "outcome": None, "population": rows, "covariate_set": fields["columns"]}

    def reading(self, predictors: dict[str, str] | None) -> Self:
        return self.model_copy(update={"table": self.table.model_copy(update={"predictors": predictors})})

    def with_covariates_of(self, other: Problem) -> Self:
        assert isinstance(other, TableProblem)
        return self.reading(other.predictors).model_copy(
            update={"covariate_set": other.covariate_set, "columns": other.columns, "reads_other_columns": False}
        )

    def for_everyone(self) -> Self:
        return self.model_copy(update={"outcome_column": "optional"})

    def reading_also(self, other: Problem) -> Self:
        assert isinstance(other, TableProblem)
        return self if other.predictors is None else self.reading((self.predictors or {}) | other.predictors)

    @property
    def predictors(self) -> dict[str, str] | None:
        return None if self.table.predictors is None else dict(self.table.predictors)


def distinct_keys(problems: Sequence[Problem]) -> list[ProblemKey]:
    """Return each problem's key, where one name that stands for several definitions gets a suffix for each.

    The suffix comes from the definition, so every site gives it the same one.
    """
    meanings = [{part: digest(meaning) for part, meaning in one.definitions().items()} for one in problems]
    by_name = defaultdict(set)
    for problem, own in zip(problems, meanings, strict=True):
        for part, name in problem.key._asdict().items():
            by_name[part, name].add(own[part])
    return [
        ProblemKey(
            *(
                f"{name}-{own[part][:6]}" if len(by_name[part, name]) > 1 else name
                for part, name in problem.key._asdict().items()
            )
        )
        for problem, own in zip(problems, meanings, strict=True)
    ]


_Kind = TypeVar("_Kind", bound=Problem)


def with_those_of_existing(problems: Sequence[_Kind]) -> list[_Kind]:
    """Return the problems, and then those by which their existing models' covariates are extracted."""
    return [*problems, *{one.key: one for problem in problems for one in problem.of_existing().values()}.values()]


def merged(problems: Iterable[Problem]) -> list[Problem]:
    """Return one problem for each key. Those with the same key must have the same definitions."""
    by_key: dict[ProblemKey, Problem] = {}
    for problem in problems:
        by_key[problem.key] = by_key.get(problem.key, problem).reading_also(problem)
    return list(by_key.values())
