"""Writes a report's tables as CSV, for its page and for the files beside it.

Most values repeat, so each distinct one is turned into text once. That is several times as fast as pandas.
"""

import base64
import gzip
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from omop_plp._utils.spreadsheets import as_text
from omop_plp.results.tables import POPULATION
from omop_plp.study.model_key import MODEL

# Each cell's place among the column's distinct texts, or -1 for a blank, and those texts.
_Column = tuple[np.ndarray, list[str]]
_NEEDS_QUOTES = re.compile('[",\r\n]')


class Packed(NamedTuple):
    numbers: list[str]  # the columns that hold numbers
    content: str


def packed_tables(tables: Mapping[str, pd.DataFrame], read_in_parts: set[str]) -> dict[str, Packed]:
    """Return each table as the page holds it.

    Each line starts with the number of its model or population, and the lines of one number are adjacent, so that the
    page can read one model's rows without parsing the rest. That number is 0 in a table that is not `read_in_parts`.
    """
    owners = [
        (list(keys), {key: number for number, key in enumerate(tables[name][list(keys)].itertuples(index=False))})
        for name, keys in (("populations", POPULATION), ("models", MODEL))
    ]
    return {name: _packed(name, table, owners if name in read_in_parts else []) for name, table in tables.items()}


def table_file(table: pd.DataFrame) -> bytes:
    """Return a table as a CSV file, with its numbers in full."""
    columns = {column: _distinct(values, repr, on_one_line=False) for column, values in table.items() if len(table)}
    lines = map(",".join, zip(*_cells(columns, np.arange(len(table))), strict=True))
    return "\n".join([",".join(map(_quoted, table)), *lines, ""]).encode()


def _packed(name: str, table: pd.DataFrame, owners: list[tuple[list[str], dict[tuple[str, ...], int]]]) -> Packed:
    kinds = {column: kind.kind for column, kind in table.dtypes.items()}
    lines = [",".join(map(_quoted, ["part", *table]))]
    if len(table):
        # Short numbers are quicker to write and to pack, but a model's coefficients must give its risks.
        show = repr if name == "importance" else "%.6g".__mod__
        columns = {column: _distinct(values, show, on_one_line=True) for column, values in table.items()}
        part = np.zeros(len(table), int)
        if owner := next((one for one in owners if set(one[0]) <= set(table)), None):
            part = _owners(table, columns, *owner)
        order = np.argsort(part, kind="stable")
        lines += map(",".join, zip(map(str, part[order].tolist()), *_cells(columns, order), strict=True))
    content = gzip.compress("\n".join([*lines, ""]).encode(), 2, mtime=0)
    numbers = [column for column, kind in kinds.items() if kind in "iuf" and column != "covariate_id"]
    return Packed(numbers, base64.b64encode(content).decode())


def _distinct(values: pd.Series, show: Callable[[float], str], on_one_line: bool) -> _Column:
    if values.dtype.kind == "f":
        codes, distinct = pd.factorize(values.to_numpy(float, na_value=np.nan))
        return codes, list(map(show, distinct.tolist()))
    codes, distinct = pd.factorize(values)
    # The page finds rows by their line ends.
    breaks = dict.fromkeys(map(ord, "\r\n" if on_one_line else ""), " ")
    return codes, [_quoted(one.translate(breaks)) if isinstance(one, str) else str(one) for one in distinct.tolist()]


def _cells(columns: Mapping[str, _Column], order: np.ndarray) -> Iterator[list[str]]:
    return (np.array([*texts, ""], object)[codes[order]].tolist() for codes, texts in columns.values())


def _owners(
    table: pd.DataFrame,
    columns: Mapping[str, _Column],
    keys: list[str],
    numbers: Mapping[tuple[str, ...], int],
) -> np.ndarray:
    group = np.zeros(len(table), np.int64)
    for codes, texts in (columns[key] for key in keys):
        group = pd.factorize(group * (len(texts) + 1) + codes + 1)[0]
    first = np.unique(group, return_index=True)[1]
    names = zip(*(table[key].take(first).tolist() for key in keys), strict=True)
    return np.array([numbers.get(key, -1) for key in names])[group]


def _quoted(text: str) -> str:
    text = as_text(text)
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text
