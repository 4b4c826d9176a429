"""Reads the lists of settings that R writes as JSON, so that none is overlooked."""

import re
from typing import Any, Self

from omop_plp.study.base import as_list


class Unsupported(Exception):
    """A setting cannot be honoured. The text is a clause that says which, such as "it needs feature engineering"."""


class Fields:
    """One list of settings. At the end of its `with` block, a setting that was not read raises Unsupported."""

    def __init__(self, given: Any, called: str) -> None:
        if not (is_empty(given) or isinstance(given, dict)):
            raise Unsupported(f"its {called} are not a list of settings")
        self._called, self._left = called, dict(given or {})
        # An early release of ParallelLogger wrote all of R's attributes under one key.
        self._left |= {f"attr_{key}": value for key, value in self._left.pop("attributes", {}).items()}
        self.ignore("attr_class", "attr_names")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        for key in (key for key, value in self._left.items() if not (error or is_empty(value) or value is False)):
            raise Unsupported(f"{key!r} in its {self._called} is not known here")

    def __contains__(self, key: str) -> bool:
        return key in self._left

    def take(self, key: str, default: Any = None) -> Any:
        value = self._left.pop(key, None)
        # Tools that pass a file on may write a whole number as 365.0, or any number as text.
        if isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?", value):
            value = float(value) if "." in value else int(value)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        return default if is_empty(value) else value

    def take_flag(self, key: str, default: bool) -> bool:
        if not isinstance(value := self.take(key, default), bool):
            raise Unsupported(f"{key!r} in its {self._called} is neither true nor false")
        return value

    def take_needed(self, key: str) -> Any:
        if (value := self.take(key)) is None:
            raise Unsupported(f"its {self._called} lack {key!r}")
        return value

    def take_function(self, default: str) -> str:
        """Return the name of the R function that the settings are for, without its package."""
        if not isinstance(name := self.take("attr_fun", default), str):
            raise Unsupported(f"its {self._called} hold R code of their own")
        return re.sub("^(PatientLevelPrediction|FeatureExtraction):::?", "", name)

    def require(self, key: str, *allowed: Any) -> None:
        """Raise Unsupported unless the setting is absent, or each of its values is one of these."""
        for value in as_list(self.take(key, [])):
            if not is_empty(value) and value not in allowed:
                raise Unsupported(f"{key!r} in its {self._called} is {str(value)[:60]}, which cannot be honoured")

    def ignore(self, *keys: str) -> None:
        """Pass over settings that change no result."""
        for key in keys:
            self._left.pop(key, None)


def is_empty(value: Any) -> bool:
    """Return whether this is one of the ways in which R writes NULL."""
    return value is None or value in ("", [], {})


def rows_of(table: Any) -> list[Any]:
    """Return the rows of a data frame, which R writes as a list of rows or as an object of columns."""
    if not isinstance(table, dict):
        return list(table or [])
    columns = {name: as_list(values) for name, values in table.items() if not name.startswith("attr_")}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def items_of(given: Any) -> list[Any]:
    """Return one object or a list of them as a list. R writes a list that has attributes as an object by number."""
    if is_empty(given):
        return []
    if isinstance(given, dict) and "1" in given:
        return [value for key, value in given.items() if key.isdecimal()]
    return [item for one in given for item in items_of(one)] if isinstance(given, list) else [given]
