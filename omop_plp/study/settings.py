"""The sections of a study's settings."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from omop_plp.study.base import Day, Days, OneOrMore, Settings, Text, as_list
from omop_plp.study.characteristics import Characteristic, Characteristics
from omop_plp.study.cohort import Anchor, Cohort

Scaling = Literal["standard", "minmax", "robust"]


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
    leaving: Literal["auto", "censored", "no_event"] = Field(
        "auto", description="How to count people whose observation ends within the risk window."
    )
    death: Literal["ends_risk", "censored"] = Field("ends_risk", description="How to count a death in the risk window.")

    @model_validator(mode="after")
    def _window_in_order(self) -> Self:
        if self.start_anchor == self.end_anchor and self.risk_window[0] > self.risk_window[1]:
            raise ValueError("risk_window starts after it ends. Write [first day, last day]")
        return self


class SplitRules(Settings):
    by: Literal["person", "time"] = "person"
    test_fraction: float = Field(0.25, ge=0, lt=1)
    test_from: date | None = Field(None, description="In a split by time, in place of test_fraction.")
    folds: int = Field(3, ge=2, le=100)
    repeats: int = Field(1, ge=1, le=100)
    outer_folds: int | None = Field(None, ge=2, le=100, description="Nested cross-validation, in place of a test set.")

    @model_validator(mode="after")
    def _one_kind_of_test(self) -> Self:
        if self.test_from and self.by != "time":
            raise ValueError("test_from is for a split by time. Add 'by: time'")
        if self.by == "time" and (self.outer_folds or not self.test_fraction):
            raise ValueError("a split by time needs a test period. Remove outer_folds, and keep test_fraction above 0")
        return self


class Survival(Settings):
    """Asks for the time to the event."""

    horizon: float | None = Field(None, gt=0, description="For a table, in the unit of its times.")
    competing: Literal["death"] | Cohort | None = Field(None, description="For OMOP. A table names it in 'table'.")


class Spline(Settings):
    """Lets the effects of some measured covariates bend in linear and Cox models."""

    covariates: OneOrMore[Text] = Field(description="Families, names or ids, or 'all'.")
    knots: int | tuple[float, ...] = Field(4, description="How many to place at quantiles, or their values.")
    basis: Literal["restricted", "cubic"] = Field("restricted", description="'cubic' is PatientLevelPrediction's.")

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, given: object) -> object:
        return {"covariates": given} if isinstance(given, str | int) and not isinstance(given, bool) else given

    @model_validator(mode="after")
    def _usable_knots(self) -> Self:
        if not 3 <= (self.knots if isinstance(self.knots, int) else len(self.knots)) <= 20:
            raise ValueError("a spline takes 3 to 20 knots. Give their number, or a list of their values")
        if isinstance(self.knots, tuple) and list(self.knots) != sorted(set(self.knots)):
            raise ValueError("each knot must be above the one before it. Sort them, and remove repeats")
        if isinstance(self.knots, tuple) and max(map(abs, self.knots)) > 1e15:
            raise ValueError("a knot is beyond 1e15, the limit. Give it in the covariate's own unit")
        return self


class Preprocessing(Settings):
    """Which covariates enter a model, and in what form. All of it is learnt from the training rows."""

    min_fraction: float = Field(0.001, ge=0, lt=1)
    min_persons: int = Field(10, ge=1)
    min_persons_in_folds: int | None = Field(None, ge=1, description="By default, min_persons scaled to a fold's size.")
    scaling: Scaling = Field("standard", description="The unit in which penalties and distances see measured values.")
    splines: Annotated[tuple[Spline, ...], BeforeValidator(as_list)] = ()


class Training(Settings):
    search: Literal["fast", "exhaustive"] = "fast"
    tuner: Literal["grid", "random", "bayesian"] = "grid"
    trials: int = Field(20, ge=1, le=10_000, description="Of a random or a Bayesian search.")
    metric: Literal["auroc", "auprc", "log_loss"] = "log_loss"
    average: Literal["pooled", "folds"] = "pooled"
    correction: Literal["auto", "formula"] = "auto"
    flag_penalty: Literal["sqrt_sd", "sd", "maximum"] = Field(
        "sqrt_sd", description="What scales the penalty on a flag. With maximum, on any covariate."
    )
    calibrate: bool = Field(True, description="Give every model the slope that its held-out predictions bear out.")
    rounding: bool = Field(True, description="Round a model's parameters, so that they reveal no count.")
    min_leaf_persons: int = Field(1, ge=1, description="At a site's minimum cell count, its trees can be sent.")


Share = Annotated[float, Field(gt=0, lt=1)]


class Evaluation(Settings):
    calibration_bins: int = Field(10, ge=2, le=1000)
    thresholds: OneOrMore[Share] = (0.01, 0.05, 0.1, 0.2)
    bootstrap: int = Field(0, ge=0, le=100_000, description="Replicates. With none, intervals come from formulas.")
    learning_curve: tuple[Share, ...] = Field((), description="Shares of the training persons to develop on too.")
    before_and_after: date | None = Field(None, description="Also evaluate on each side of this day.")
    subgroups: Characteristics | None = Field(
        None, description="By default gender, age_group and year. Those that are named also get thresholds and gaps."
    )
    table_one: Characteristics | None = Field(None, description="The rows of Table 1, in place of the usual ones.")
    instability: int = Field(0, ge=0, le=1000, description="Bootstrap refits, to see how far each person's risk moves.")

    @model_validator(mode="after")
    def _enough_refits(self) -> Self:
        if 0 < self.instability < 20:
            raise ValueError("instability needs at least 20 refits for its range of risks. 200 is usual")
        return self

    @property
    def characteristics(self) -> list[Characteristic]:
        """All that the subgroups and Table 1 name."""
        return list(dict.fromkeys([*(self.subgroups or ()), *(self.table_one or ())]))


class MinimumEvents(Settings):
    """Below these, a task or a validation is skipped and listed."""

    training: int = Field(10, ge=2, description="Training rows of the rarer class.")
    test: int = Field(0, ge=0)
    external: int = Field(0, ge=0)


class Method(Settings):
    """How models are developed and evaluated."""

    seed: int = Field(42, ge=0, lt=2**32)
    split: SplitRules = Field(default_factory=SplitRules)
    preprocessing: Preprocessing = Field(default_factory=Preprocessing)
    training: Training = Field(default_factory=Training)
    minimum_events: MinimumEvents = Field(default_factory=MinimumEvents)
    evaluation: Evaluation = Field(default_factory=Evaluation)

    @model_validator(mode="after")
    def _can_be_evaluated(self) -> Self:
        if self.evaluation.learning_curve and (self.split.outer_folds or not self.split.test_fraction):
            raise ValueError("a learning curve needs a test set. Remove evaluation.learning_curve, or keep a test set")
        return self

    @property
    def method(self) -> "Method":
        """These settings alone, without what a study or a design adds to them."""
        return Method(**{name: getattr(self, name) for name in Method.model_fields})
