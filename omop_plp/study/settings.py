"""A study: the question, and how to answer it."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, InstanceOf, field_serializer, model_validator

from omop_plp.study.base import Component, Day, Days, OneOrMore, Settings, Text
from omop_plp.study.cohort import Cohort

Anchor = Literal["cohort_start", "cohort_end"]


class Entries(Settings):
    """Which target entries are extracted at all."""

    first_only: bool = False
    from_date: date | None = None
    before_date: date | None = None
    washout_days: Days = 0
    sample_persons: int | None = Field(None, ge=1)


class PopulationRules(Settings):
    """Which extracted entries count for an outcome, and over which days."""

    first_exposure_only: bool = True
    washout_days: Days = 365
    exclude_prior_outcome: bool = True
    prior_outcome_lookback_days: Days = 99_999
    risk_window: tuple[Day, Day] = (1, 365)
    start_anchor: Anchor = "cohort_start"
    end_anchor: Anchor = "cohort_start"
    restrict_to_cohort_end: bool = False
    min_time_at_risk: Days | None = None
    keep_events_with_short_follow_up: bool = False
    count_outcomes: bool = False

    @model_validator(mode="after")
    def _window_in_order(self) -> Self:
        if self.start_anchor == self.end_anchor and self.risk_window[0] > self.risk_window[1]:
            raise ValueError("risk_window starts after it ends. Write [first day, last day]")
        return self


class SplitRules(Settings):
    test_fraction: float = Field(0.25, gt=0, lt=1)
    folds: int = Field(3, ge=2, le=100)


class Preprocessing(Settings):
    """How common a covariate must be among the training rows to enter a model."""

    min_fraction: float = Field(0.001, ge=0, lt=1)
    min_persons: int = Field(10, ge=1)


class Training(Settings):
    search: Literal["fast", "exhaustive"] = "fast"
    correction: Literal["auto", "formula"] = "auto"
    min_leaf_persons: int = Field(1, ge=1, description="At a site's minimum cell count, its trees can be sent.")


Share = Annotated[float, Field(gt=0, lt=1)]


class Evaluation(Settings):
    calibration_bins: int = Field(10, ge=2, le=1000)
    thresholds: OneOrMore[Share] = (0.01, 0.05, 0.1, 0.2)
    bootstrap: int = Field(0, ge=0, le=100_000, description="Replicates. With none, intervals come from formulas.")
    learning_curve: tuple[Share, ...] = Field((), description="Shares of the training persons to develop on too.")


class MinimumEvents(Settings):
    """Below these, a task or a validation is skipped and listed."""

    training: int = Field(10, ge=2, description="Training rows of the rarer class.")
    test: int = Field(0, ge=0)
    external: int = Field(0, ge=0)


class Study(Settings):
    name: Text = "study"
    seed: int = Field(42, ge=0, lt=2**32)
    target: Cohort
    outcomes: dict[Text, Cohort] = Field(min_length=1)
    entries: Entries = Field(default_factory=Entries)
    population: PopulationRules = Field(default_factory=PopulationRules)
    covariates: tuple[InstanceOf[Component], ...]
    split: SplitRules = Field(default_factory=SplitRules)
    preprocessing: Preprocessing = Field(default_factory=Preprocessing)
    learners: tuple[InstanceOf[Component], ...]
    samplers: tuple[InstanceOf[Component], ...]
    training: Training = Field(default_factory=Training)
    minimum_events: MinimumEvents = Field(default_factory=MinimumEvents)
    evaluation: Evaluation = Field(default_factory=Evaluation)

    @field_serializer("covariates", "learners", "samplers")
    def _as_entries(self, components: tuple[Component, ...]) -> list[dict[str, Any]]:
        return [component.as_entry() for component in components]

    def resolved(self) -> dict[str, Any]:
        """Every setting spelt out, in the form of a study file."""
        return self.model_dump(mode="json")
