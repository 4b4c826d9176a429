"""The terms of a file that states a published model."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from omop_plp.study.base import Id, LookBack, Settings, Text
from omop_plp.study.cohort import Ids
from omop_plp.study.formula import Number
from omop_plp.study.table import Value

REFUSE = "refuse"
# The `developed_on` of a published model.
DEVELOPED_ON = "published"
_SOURCES, _TRANSFORMATIONS = ("covariate", "cohort", "column"), ("clip", "minus", "divide_by", "log", "power", "centre")
_OF_OMOP = ("concepts", "exclude", "unit", "window", "may_be_absent")


def _without_truth_values(value: Any) -> Any:
    """YAML reads a bare yes or no as a truth value, which would pass for a number."""
    return ("yes" if value else "no") if isinstance(value, bool) else value


class StatedTerm(Settings):
    """What a term reads, and what it adds to the sum."""

    covariate: Text | None = None
    cohort: Any = None
    column: Text | None = None
    concepts: Ids = ()
    exclude: Ids = ()
    unit: Id | None = None
    window: LookBack | None = None
    may_be_absent: bool = False

    if_missing: Annotated[Literal["refuse"] | Number | Text | None, BeforeValidator(_without_truth_values)] = None
    range: tuple[Number, Number] | None = None

    coefficient: Number | None = None
    points: Number | None = None
    bands: dict[Number, Number] | None = Field(None, min_length=1, max_length=100)
    below: Number = 0
    levels: dict[Value, Number] | None = Field(None, min_length=2, max_length=1000)

    # They are applied in this order.
    clip: tuple[Number | None, Number | None] = (None, None)
    minus: Number = 0
    divide_by: float = Field(1, gt=1e-100, lt=1e100)
    log: bool = False
    power: float = Field(1, ge=-10, le=10)
    centre: Number = 0

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(getattr(self, key) is not None for key in _SOURCES) != 1:
            raise ValueError("say what the term reads, with one of 'covariate', 'cohort' or 'column'")
        if sum(one is not None for one in (self.coefficient, self.points, self.bands, self.levels)) != 1:
            raise ValueError("say what the term adds, with one of 'coefficient', 'points', 'bands' or 'levels'")
        if self.column:
            self.refuse(_OF_OMOP, "is for OMOP, and this term reads a column")
        else:
            self.refuse(("levels",), "is for a table's column. Give each category a term with its 'concepts'")
        if self.bands or self.levels:
            self.refuse(_TRANSFORMATIONS, "goes with a coefficient, and not with bands or levels")
        if not self.bands:
            self.refuse(("below",), "goes with 'bands'")
        if self.levels:
            self.refuse(("range",), "is for a number")
        if self.log:
            self.refuse(("power",), "cannot go with 'log'")
        if self.power == 0:
            raise ValueError("a power of 0 is no function of the value. For a logarithm, write 'log: true'")
        for key, (lowest, highest) in (("clip", self.clip), ("range", self.range or (None, None))):
            if lowest is not None and highest is not None and lowest >= highest:
                raise ValueError(f"'{key}' is the wrong way round. Write [lowest, highest]")
        return self

    def refuse(self, keys: tuple[str, ...], fault: str) -> None:
        """Raise ValueError if the term gives one of these keys."""
        for key in (key for key in keys if key in self.model_fields_set):
            raise ValueError(f"'{key}' {fault}. Remove it")

    def require_no_number(self) -> None:
        self.refuse((*_TRANSFORMATIONS, "bands", "range"), "is for a number, and this term is only present or absent")

    @property
    def weight(self) -> float:
        return self.coefficient or self.points or 0.0
