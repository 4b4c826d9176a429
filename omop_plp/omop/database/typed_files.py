"""Loads the columns of SAS, Stata, SPSS and Excel files into DuckDB, where they are converted like any others."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from omop_plp._utils.errors import InputError
from omop_plp._utils.file_kinds import SAS_FILES
from omop_plp.omop.database.base import quoted
from omop_plp.omop.database.specification import column_type, is_cdm_column

if TYPE_CHECKING:
    import pandas as pd


class TypedFile(Protocol):
    types: dict[str, str]  # For each column's name in lower case, the type that it is loaded as.

    def pieces(self, columns: Sequence[str]) -> Iterator[tuple["pd.DataFrame", str]]:
        """Yield some rows at a time, with the expressions that select these columns from them."""

    def has_rows(self) -> bool: ...

    def row_of(self, record: int) -> int:
        """Return the number by which the user knows a record. Records are counted from 0."""


class SheetRows:
    """A sheet, whose cells are loaded as text."""

    def __init__(self, path: Path, sheet: str | None) -> None:
        from omop_plp.data.tabular.workbooks import read_sheet

        def count_known(names: list[str]) -> int:
            return sum(is_cdm_column(name.strip().lower()) for name in names)

        self._table = read_sheet(path, sheet, count_known, "in the study, as in {{file: NAME, sheet: {}}}")
        self._places = _places(list(self._table.columns), str(path))
        self.types = dict.fromkeys(self._places, "VARCHAR")

    def pieces(self, columns: Sequence[str]) -> Iterator[tuple["pd.DataFrame", str]]:
        texts = self._table.iloc[:, [self._places[column] for column in columns]].map(str).set_axis(columns, axis=1)
        yield texts.reset_index(drop=True), ", ".join(map(quoted, columns))

    def has_rows(self) -> bool:
        return len(self._table) > 0

    def row_of(self, record: int) -> int:
        return int(self._table.index[record])


class StatisticalRows:
    """A SAS, Stata or SPSS file. Its value labels are not read, since the CDM's columns hold ids."""

    def __init__(self, path: Path, label: str, encoding: str | None) -> None:
        from omop_plp.data.tabular.statistical import SAS_DAYS, SAS_SECONDS, StatisticalFile

        self._file = StatisticalFile(path, label, encoding)
        names = list(self._file.variables)
        self._names = {column: names[place] for column, place in _places(names, label).items()}
        self._variables = {column: self._file.variables[name] for column, name in self._names.items()}
        # SAS needs no display format to hold a date, so the CDM's type stands in for one.
        usual = {"DATE": SAS_DAYS, "TIMESTAMP": SAS_SECONDS} if path.suffix.lower() in SAS_FILES else {}
        self._clocks = {
            column: clock
            for column, one in self._variables.items()
            if not one.is_text and (clock := one.clock or usual.get(column_type(column)))
        }
        self.types = {
            column: "DOUBLE" if column_type(column) == "DOUBLE" and not one.is_text else "VARCHAR"
            for column, one in self._variables.items()
        }

    def pieces(self, columns: Sequence[str]) -> Iterator[tuple["pd.DataFrame", str]]:
        import pandas as pd

        from omop_plp.data.tabular.statistical import as_times

        selected = ", ".join(self._expression(column, number) for number, column in enumerate(columns))
        for stored in self._file.pieces([self._names[column] for column in columns]):
            piece = {}
            for number, column in enumerate(columns):
                values = stored[self._names[column]]
                piece[f"value_{number}"] = values if self._variables[column].is_text else values.astype(float)
                if column in self._clocks:
                    piece[f"time_{number}"] = as_times(values.to_numpy(float), self._clocks[column])
            yield pd.DataFrame(piece), selected

    def has_rows(self) -> bool:
        return self._file.has_rows()

    def row_of(self, record: int) -> int:
        return record + 1

    def _expression(self, column: str, number: int) -> str:
        value, variable = f"value_{number}", self._variables[column]
        if variable.is_text or self.types[column] == "DOUBLE":
            return value
        # With an exponent, a number that may have lost digits is refused as an id, and 1.234 is never taken for 1234.
        other = f"CAST({value} AS VARCHAR)" if column_type(column) == "VARCHAR" else f"printf('%.16e', {value})"
        text = (
            f"CASE WHEN abs({value}) < {variable.exact_below} AND {value} = trunc({value}) "
            f"THEN CAST(CAST({value} AS BIGINT) AS VARCHAR) ELSE {other} END"
        )
        if column not in self._clocks:
            return text
        kind = "DATE" if column_type(column) == "DATE" else "TIMESTAMP"
        return f"coalesce(CAST(CAST(time_{number} AS {kind}) AS VARCHAR), {text})"


def _places(names: list[str], label: str) -> dict[str, int]:
    columns = [name.strip().lower() for name in names]
    if repeated := [column for column in columns if is_cdm_column(column) and columns.count(column) > 1]:
        raise InputError(f"{label}: two columns are called '{repeated[0]}'. Remove one.")
    return {column: place for place, column in enumerate(columns) if column}
