"""A number that may have an interval, or may not exist."""

from typing import NamedTuple

Z_95 = 1.959963984540054


class Estimate(NamedTuple):
    value: float | None
    lower: float | None = None
    upper: float | None = None
    note: str = ""


class NotEstimable(Exception):
    """Its message is the reason."""
