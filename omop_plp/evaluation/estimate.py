"""An estimate, and the ways in which its 95% interval is formed."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    """A value with its interval. Where either is missing, the note says why."""

    value: float | None
    lower: float | None = None
    upper: float | None = None
    standard_error: float | None = None
    note: str = ""


class Scale(NamedTuple):
    """A transformation on which an estimate is about normal. Each function takes a number or an array."""

    forward: Callable[[Any], Any]
    derivative: Callable[[Any], Any]
    back: Callable[[Any], Any]
    edges: str = ""  # the values that it cannot transform


LINEAR = Scale(lambda x: x, lambda _: 1.0, lambda x: x)
LOG = Scale(np.log, lambda x: 1 / x, lambda x: np.exp(np.minimum(x, 700)), "0")
LOGIT = Scale(lambda x: np.log(x / (1 - x)), lambda x: 1 / (x * (1 - x)), lambda x: 1 / (1 + LOG.back(-x)), "0 or 1")


class Interval(NamedTuple):
    """A 95% interval that is symmetric on a scale, and is cut off at the lowest and highest possible value."""

    scale: Scale = LINEAR
    lowest: float = -math.inf
    highest: float = math.inf

    def around(self, value: float, error: float) -> Estimate:
        if self.scale.edges and (value <= 0 or (self.scale is LOGIT and value >= 1)):
            return Estimate(float(value), note=f"a value of {self.scale.edges} has no interval")
        return Estimate(float(value), float(self.end(value, error, -1)), float(self.end(value, error, 1)), error)

    def end(self, value: Any, error: Any, side: int) -> Any:
        """Return the lower end of the interval for a side of -1, and the upper end for 1."""
        forward, derivative, back, _ = self.scale
        return np.clip(back(forward(value) + side * Z_95 * error * derivative(value)), self.lowest, self.highest)

    def error(self, value: Any, lower: Any, upper: Any) -> Any:
        """Return the standard error that gives this interval. It uses the longer side, since one may be cut off."""
        forward, derivative, *_ = self.scale
        return np.maximum(forward(upper) - forward(value), forward(value) - forward(lower)) / derivative(value) / Z_95


class NotEstimable(Exception):
    """A statistic does not exist for these rows. The message is the reason."""
