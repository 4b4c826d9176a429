"""Reads a CSV file as a DataFrame of text."""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from omop_plp._utils.delimited import Header, delimited_text, find_header
from omop_plp._utils.errors import InputError

MOST_COLUMNS = 100_000
_MOST_TEXTS_REUSED = 100_000


def read_delimited(
    path: Path,
    encoding: str | None,
    count_known: Callable[[list[str]], int],
    require_header: Callable[[list[str]], None],
) -> pd.DataFrame:
    """Return the file's cells as text, indexed by line number. The header is the line with the most known names."""
    header = find_header(path, path, encoding, count_known, skip_spaces=True)
    require_header(header.names)
    with delimited_text(path, path, encoding) as text:
        records = _records(path, text, header)
        _, names = next(records)
        if len(names) > MOST_COLUMNS:
            raise InputError(
                f"{path} has more than {MOST_COLUMNS:,} columns, the limit. Remove some, or check its line ends."
            )
        # All cells go into one list, since the garbage collector would keep scanning a list for each row.
        lines, every_cell, seen = [], list[str](), dict[str, str]()
        first_gap = None
        for line, cells in records:
            if not any(map(str.strip, cells)):
                first_gap = first_gap or line
                continue
            if len(cells) != len(names):
                cells = _matched_to_header(cells, names, f"{path}, line {line}")
            lines.append(line)
            # Most values repeat, and reusing one copy of each keeps them in the processor's cache.
            every_cell += map(seen.setdefault, cells, cells)
            if len(seen) > _MOST_TEXTS_REUSED:
                seen.clear()
    cells_by_row = np.fromiter(every_cell, object, len(every_cell)).reshape(len(lines), len(names))
    table = pd.DataFrame(cells_by_row, pd.Index(lines, name="line"), pd.Index(names, object), object)
    table.attrs["gap"] = first_gap if first_gap and lines and first_gap < lines[-1] else None
    table.attrs["separator"] = header.separator
    return table


def _records(path: Path, lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of the header and of each later record that is not blank."""
    line = header.line_number
    # The reader is strict, since a stray quote would otherwise make one value of all the rows after it.
    reader = csv.reader(islice(lines, line - 1, None), delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if len(cells) > 1 or "".join(cells).strip():
                yield line, cells
            line = header.line_number + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check the quotes there.") from None


def _matched_to_header(cells: list[str], names: list[str], place: str) -> list[str]:
    """Return one cell for each name, allowing for a separator at the end of a line.

    Any other difference in length is refused, since values may have moved between columns.
    """
    if any(map(str.strip, cells[len(names) :] + names[len(cells) :])):
        raise InputError(
            f"{place} has {len(cells)} values, and the header has {len(names)}. Give every row a value or a blank for "
            "each column, quote values that hold the separator, and remove any notes under the table."
        )
    return (cells + [""] * len(names))[: len(names)]
