"""Reads one sheet of an Excel or OpenDocument workbook."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from omop_plp._utils.delimited import MOST_LINES_ABOVE_A_HEADER
from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.names import key_of
from omop_plp.data.tabular.cells import cell_of

_EXACT_BELOW = 1e15  # Excel keeps 15 digits.


def read_sheet(path: Path, name: str | None, count_known: Callable[[list[str]], int], how_to_pick: str) -> pd.DataFrame:
    """Return the cells under the header, indexed by row number, without empty rows.

    The header is the first row that has the most known names and, among those, the most values. `how_to_pick`
    ends the message about several sheets, and has `{}` in place of a sheet's name.
    """
    has_merges = path.suffix.lower() != ".ods"  # calamine cannot list those of OpenDocument.
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheet = _sheet(workbook, path, name, how_to_pick, has_merges)
            values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            merged = sheet.merged_cell_ranges if has_merges else []
    except (CalamineError, OSError) as error:
        raise InputError(
            f"Cannot read {path} as a workbook ({error}). Check that it is whole, has no password, and has the "
            "ending of its format."
        ) from None
    every_row = (
        [cell.value if isinstance(cell, CellError) else cell_of(cell, _EXACT_BELOW) for cell in row] for row in values
    )
    rows = {number: row for number, row in enumerate(every_row, 1) if any(str(cell).strip() for cell in row)}
    if not rows:
        raise InputError(f"{path}: the sheet '{sheet.name}' is empty. Check that it is the right one.")
    tops = {number: list(map(str, rows[number])) for number in list(rows)[: MOST_LINES_ABOVE_A_HEADER + 1]}
    header = max(tops, key=lambda number: (count_known(tops[number]), -tops[number].count("")))
    for (first, column), (last, _) in merged:
        # Only the first of these rows holds the value, so the others would lose their id or outcome.
        if header <= first < last:
            raise InputError(
                f"{path}, rows {first + 1} to {last + 1}: the cells of column {column + 1} are merged. "
                "Unmerge them, and give each row its value."
            )
    numbers = [number for number in rows if number > header]
    table = pd.DataFrame([rows[number] for number in numbers], pd.Index(numbers, name="row"), tops[header], object)
    table = table.iloc[:, sheet.start[1] if sheet.start else 0 :]
    gaps = (number for number in range(header + 1, max(rows)) if number not in rows)
    table.attrs = {"gap": next(gaps, None), "separator": None}
    return table


def _sheet(
    workbook: CalamineWorkbook, path: Path, name: str | None, how_to_pick: str, has_merges: bool
) -> CalamineSheet:
    """Return the sheet with this name, or else the only visible one that holds anything."""
    listed = [one for one in workbook.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    load = partial(workbook.get_sheet_by_name, load_merged_cells=has_merges)
    if name is not None:
        for one in listed:
            if key_of(one.name) == key_of(name):
                return load(one.name)
        raise InputError(f"{path} has no sheet '{name}'. {suggest(name, [one.name for one in listed])}")
    visible = (load(one.name) for one in listed if one.visible == SheetVisibleEnum.Visible)
    filled = [sheet for sheet in visible if sheet.start is not None]
    if not filled:
        raise InputError(f"{path} is empty. Check that it is the right file.")
    if len(filled) > 1:
        names, longest = ", ".join(repr(one.name) for one in filled), max(filled, key=lambda one: one.height)
        raise InputError(f"{path} has several sheets: {names}. Pick one {how_to_pick.format(repr(longest.name))}.")
    return filled[0]
