"""A CSV file as a DataFrame of text, whose index is the line number."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.files import MOST_LINES_ABOVE_A_HEADER, SEPARATORS, delimited_text

MOST_COLUMNS = 100_000
_TEXTS_AT_HAND = 100_000


def read_delimited(path: Path, expected: Collection[str]) -> pd.DataFrame:
    """The header is the line with most of the expected names, so a title may stand above it."""
    if path.is_dir() or path.suffix.lower() in (".xlsx", ".xls", ".ods", ".duckdb", ".zip"):
        raise InputError(f"{path} is not a CSV or Parquet file, which a study on a table needs. Save it as one.")
    with delimited_text(path, path) as text:
        above, separator = _header(path, list(islice(text, MOST_LINES_ABOVE_A_HEADER + 1)), expected)
    with delimited_text(path, path) as text:
        records = _records(path, islice(text, above, None), separator, above)
        _, names = next(records)
        if len(names) > MOST_COLUMNS:
            raise InputError(
                f"{path} has more than {MOST_COLUMNS:,} columns, the limit. Remove some, or check its line ends."
            )
        # One list of all cells: the garbage collector would scan a list for each row again and again.
        lines, every_cell, seen = [], list[str](), dict[str, str]()
        first_gap = None
        for line, cells in records:
            if not any(map(str.strip, cells)):
                first_gap = first_gap or line
                continue
            if len(cells) != len(names):
                cells = _fitted(cells, names, f"{path}, line {line}")
            lines.append(line)
            # Most values repeat, and one copy of each stays in the processor's cache.
            every_cell += map(seen.setdefault, cells, cells)
            if len(seen) > _TEXTS_AT_HAND:
                seen.clear()
    cells_by_row = np.fromiter(every_cell, object, len(every_cell)).reshape(len(lines), len(names))
    table = pd.DataFrame(cells_by_row, pd.Index(lines, name="line"), pd.Index(names, object), object)
    table.attrs["gap"] = first_gap if first_gap and lines and first_gap < lines[-1] else None
    table.attrs["separator"] = separator
    return table


def key_of(name: object) -> str:
    """Names and categories are matched whatever their case, their padding, or how their accents are stored."""
    return " ".join(unicodedata.normalize("NFC", str(name)).replace("\0", " ").split()).casefold()


def _header(path: Path, lines: list[str], expected: Collection[str]) -> tuple[int, str]:
    wanted, found = set(map(key_of, expected)), Counter[tuple[int, str]]()
    widest: list[str] = []
    for above, line in enumerate(lines):
        for separator in SEPARATORS:
            try:
                names = next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:  # with the wrong separator, a wide line is one value, and too long for the reader
                continue
            found[above, separator] = len(wanted & set(map(key_of, names))) * (len(names) > 1)
            widest = max(widest, names, key=len)
    if not found.total():
        if any("\0" in line for line in lines):
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        name = next(iter(expected))
        advice = suggest(name, [one[:40] for one in widest[:30]]) if len(widest) > 1 else "Check that it is a table."
        raise InputError(f"{path} has no header line with the column '{name}'. {advice}")
    return found.most_common(1)[0][0]


def _records(path: Path, lines: Iterator[str], separator: str, above: int) -> Iterator[tuple[int, list[str]]]:
    """Without blank lines. The reader is strict, or a stray quote would swallow the rows after it."""
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), above + 1
    try:
        for cells in reader:
            if len(cells) > 1 or "".join(cells).strip():
                yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotes there.") from None


def _fitted(cells: list[str], names: list[str], place: str) -> list[str]:
    """Only a separator at the end of a line is forgiven. Any other misfit may have moved values between columns."""
    if any(map(str.strip, cells[len(names) :] + names[len(cells) :])):
        raise InputError(
            f"{place} has {len(cells)} values, and the header has {len(names)}. Give every row a value or a blank for "
            "each column, quote values that hold the separator, and remove any notes under the table."
        )
    return (cells + [""] * len(names))[: len(names)]
