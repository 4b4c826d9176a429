"""Reads the columns of a plain table that a study's subgroups and Table 1 name. They need not be predictors."""

from collections.abc import Mapping, Sequence

import numpy as np

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.names import key_of
from omop_plp.data.row_values import RowValues
from omop_plp.data.tabular.dataset import matches
from omop_plp.data.tabular.values import Column, DecimalMark
from omop_plp.study.characteristics import Characteristic
from omop_plp.study.table import TableColumns

# By default, Table 1 has this many predictors at most, and none with more categories than this.
_MOST_USUAL, _MOST_USUAL_LEVELS = 30, 20


def named_columns(
    wanted: Sequence[Characteristic],
    columns: Mapping[str, Column],
    kinds: Mapping[str, str],
    rules: TableColumns,
    mark: DecimalMark,
) -> dict[Characteristic, RowValues]:
    """`kinds` are those of the predictors. `year` is that of the table's dates, unless a column has that name."""
    found, roles = {}, {key_of(name): role for role, name in rules.roles.items()}
    for one in wanted:
        key = key_of(one.name)
        if key in roles:
            advice = "Name 'year' instead." if roles[key] == "date" else "Leave it out."
            raise InputError(f"The study's evaluation names '{one.name}', which is the table's {roles[key]}. {advice}")
        if key in columns:
            is_stated = matches(key, rules.categorical)
            is_numeric = kinds[key] == "numbers" if key in kinds else not is_stated and columns[key].looks_numeric
            found[one] = _read(columns[key], is_numeric, mark)
        elif not (key == "year" and rules.date):
            source, names = next(iter(columns.values())).source, [column.name for column in columns.values()]
            raise InputError(
                f"{source} has no column '{one.name}', which the study's evaluation names. {suggest(one.name, names)}"
            )
    return found


def usual_columns(columns: Mapping[str, Column], kinds: Mapping[str, str], mark: DecimalMark) -> list[RowValues]:
    keys = [
        key for key, kind in kinds.items() if kind == "numbers" or len(columns[key].distinct[1]) <= _MOST_USUAL_LEVELS
    ]
    return [_read(columns[key], kinds[key] == "numbers", mark) for key in keys[:_MOST_USUAL]]


def _read(column: Column, is_numeric: bool, mark: DecimalMark) -> RowValues:
    if is_numeric:
        advice = ". If the column holds codes, list it under 'categorical'"
        return RowValues.of_numbers(column.name, column.numbers(mark, advice))
    codes, texts = column.distinct
    levels, place = np.unique(np.array([text[:100] for text in texts], object), return_inverse=True)
    return RowValues(column.name, np.append(place, np.nan)[codes], list(levels))
