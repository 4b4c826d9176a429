"""Settings that tuning may choose."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import Field, PlainSerializer, WrapValidator

from omop_plp.study.base import as_list

T = TypeVar("T")


class Range(tuple):
    """Any value from the first to the second."""


class LogRange(Range):
    """Searched evenly in the logarithm."""


def _read(given: Any, as_values: Callable[[Any], tuple]) -> tuple:
    if isinstance(given, Range):
        return given
    if not isinstance(given, dict):
        return as_values(as_list(given))
    if given.keys() == {"tune"}:
        return as_values(as_list(given["tune"]))
    if not {"from", "to"} <= given.keys() <= {"from", "to", "log"} or given.get("log") not in (None, True, False):
        raise ValueError("write a value, a list, {tune: [1, 2]}, or a range such as {from: 0.01, to: 1, log: true}")
    low, high = as_values([given["from"], given["to"]])
    if not all(isinstance(one, int | float) for one in (low, high)) or low >= high or (given.get("log") and low <= 0):
        raise ValueError("a range needs 'from' below 'to', and above 0 if 'log' is true")
    return (LogRange if given.get("log") else Range)((low, high))


def _written(values: tuple) -> Any:
    if isinstance(values, Range):
        return {"from": values[0], "to": values[1], "log": isinstance(values, LogRange)}
    return list(values)


def _written_singly(values: tuple) -> Any:
    if isinstance(values, Range):
        return _written(values)
    return values[0] if len(values) == 1 else {"tune": list(values)}


# A learner's setting: a list is tuned over.
Choice = Annotated[tuple[T, ...], Field(min_length=1), WrapValidator(_read), PlainSerializer(_written)]
# A sampler's or a selector's: a list gives one model for each value, and {tune: [...]} one tuned model.
Listed = Annotated[tuple[T, ...], Field(min_length=1), WrapValidator(_read), PlainSerializer(_written_singly)]


def label_of(values: tuple) -> str:
    return f"{values[0]:g}" if len(values) == 1 else "tuned"
