"""A number that may have an interval, or may not exist."""

import math
from typing import NamedTuple, Self

Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    value: float | None
    lower: float | None = None
    upper: float | None = None
    standard_error: float | None = None
    note: str = ""

    @classmethod
    def around(cls, value: float, error: float, lowest: float = -math.inf, highest: float = math.inf) -> Self:
        """With a symmetric 95% interval."""
        return cls(float(value), max(value - Z_95 * error, lowest), min(value + Z_95 * error, highest), error)

    @classmethod
    def positive(cls, value: float, error: float) -> Self:
        """With an interval that is symmetric in the logarithm."""
        if value <= 0:
            return cls(float(value), note="a value of 0 has no interval")
        factor = math.exp(min(Z_95 * error / value, 700))
        return cls(float(value), value / factor, value * factor, error)

    @classmethod
    def share(cls, value: float, error: float) -> Self:
        """With an interval that is symmetric in the log-odds."""
        if not 0 < value < 1:
            return cls(float(value), note="a value of 0 or 1 has no interval")
        odds, factor = value / (1 - value), math.exp(min(Z_95 * error / (value * (1 - value)), 300))
        return cls(float(value), odds / (odds + factor), odds * factor / (odds * factor + 1), error)


class NotEstimable(Exception):
    """Its message is the reason."""
