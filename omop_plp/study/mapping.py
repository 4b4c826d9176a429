"""How the points of a published score become a risk."""

from itertools import pairwise
from typing import Self

from pydantic import Field, model_validator

from omop_plp.study.base import Settings
from omop_plp.study.settings import Share


class RiskMapping(Settings):
    """An equation or a table, as its user states it.

    With `intercept` and `slope`, the log-odds are `intercept + slope * points`. With `baseline_survival` too, the risk
    is `1 - baseline_survival ** exp(intercept + slope * points)`, as for a Cox model. In a `table`, each risk holds
    from its points up to those of the next row, and the last one for all higher points.
    """

    intercept: float | None = None
    slope: float | None = Field(None, gt=0)
    baseline_survival: Share | None = None
    table: dict[float, Share] | None = Field(None, min_length=2, max_length=10_000)

    @model_validator(mode="after")
    def _is_one_form(self) -> Self:
        if self.table is None and None in (self.intercept, self.slope):
            raise ValueError("give both 'intercept' and 'slope', or a 'table' such as {0: 0.004, 1: 0.009, 2: 0.07}")
        if self.table and (self.intercept, self.slope, self.baseline_survival) != (None, None, None):
            raise ValueError("it has both a table and an equation. Keep one")
        for (_, before), (points, risk) in pairwise(sorted((self.table or {}).items())):
            if risk < before:
                raise ValueError(f"the risk falls at {points:g} points. Check the table against the publication")
        return self

    @property
    def is_logistic(self) -> bool:
        return self.table is None and self.baseline_survival is None
