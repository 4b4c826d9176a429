"""Writes and reads CSV tables so that a spreadsheet never runs their text as a formula."""

import csv
import io
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from omop_plp._utils.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs text that starts like this as a formula, unless an apostrophe comes first.
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "\t", "\r", "'")


def as_text(cell: str) -> str:
    """Return the text in a form that a spreadsheet does not run."""
    return f"'{cell}" if cell.startswith(_NEEDS_APOSTROPHE) else cell


def rows_to_csv(columns: Collection[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(columns)
    for row in rows:
        cells = map(row.get, columns)
        writer.writerow([as_text(cell) if type(cell) is str else cell for cell in cells])
    return text.getvalue().encode()


def frame_to_csv(frame: "pd.DataFrame", **options: Any) -> bytes:
    def guarded(cells: "pd.Series") -> "pd.Series":
        risky = {
            cell: f"'{cell}" for cell in cells.unique() if type(cell) is str and cell.startswith(_NEEDS_APOSTROPHE)
        }
        return cells.replace(risky) if risky else cells

    texts = {name: guarded(frame[name]) for name in frame.select_dtypes(exclude=["number", "bool", "datetime"])}
    return frame.assign(**texts).to_csv(index=False, lineterminator="\n", **options).encode()


def read_frame(content: bytes, columns: Mapping[str, Any], source: str) -> "pd.DataFrame":
    """Return the named columns of a table that this module wrote, without the apostrophes that it added."""
    import pandas as pd

    blanks = {column: [""] for column, kind in columns.items() if kind is not str}
    try:
        table = pd.read_csv(
            io.BytesIO(content),
            usecols=list(columns),
            dtype=columns,
            keep_default_na=False,
            na_values=blanks,
        )
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{source} is damaged. Make it again with the command that wrote it.") from None
    for name in (name for name, kind in columns.items() if kind is str):
        if guarded := {cell: cell[1:] for cell in table[name].unique() if str(cell).startswith("'")}:
            table[name] = table[name].replace(guarded)
    return table
