"""The formula of a published model, as a model's file holds it. It is numbers and names, and never code."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from omop_plp.study.base import Settings, Text
from omop_plp.study.mapping import RiskMapping

Number = Annotated[float, Field(gt=-1e100, lt=1e100)]
_Column = Annotated[int, Field(ge=0)]


class PublishedRisk(RiskMapping):
    """A published table is taken as printed, though its risks may fall or be 0 where few people were seen."""

    table: dict[float, Annotated[float, Field(ge=0, lt=1)]] | None = Field(None, min_length=2, max_length=10_000)

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "table" in given:
            return given
        return {"slope": 1} | ({"intercept": 0} if "baseline_survival" in given else {}) | given

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        equation = (self.intercept, self.slope)
        if None in equation if self.table is None else (*equation, self.baseline_survival) != (None, None, None):
            raise ValueError("give either a logistic 'intercept', a 'baseline_survival' or a 'table' of risks")
        return self


class Input(Settings):
    """Something that is known of a person, and the model's columns that hold it."""

    name: Text
    kind: Literal["flag", "number", "category"]
    # For a category, the column of each level. Otherwise there is one.
    columns: tuple[_Column, ...] = Field(min_length=1)
    levels: tuple[Text, ...] = ()
    # Where the input can be missing: the column that says that a number has a value, or that a category has none.
    presence: _Column | None = None
    # The number, or the place of the level, that a missing value counts as. With None, it is refused.
    if_missing: Number | None = None
    range: tuple[Number, Number] | None = None


class Part(Settings):
    """One summand: the coefficient times a function of x, which is first held between `floor` and `ceiling`.

    The functions are x itself, log(x - at), (x - at) ** power, whether x >= at, and whether x < at.
    """

    column: _Column
    kind: Literal["value", "log", "power", "at_least", "below"]
    coefficient: Number
    at: Number | None = None
    power: Number | None = None
    floor: Number | None = None
    ceiling: Number | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.at is None) != (self.kind == "value") or (self.power is None) == (self.kind == "power"):
            raise ValueError("a part lacks a number")
        return self


class Formula(Settings):
    """The risk is a function of the sum of the constant and the parts."""

    inputs: tuple[Input, ...]
    constant: Number
    parts: tuple[Part, ...]
    risk: PublishedRisk
