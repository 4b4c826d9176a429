"""Words Table 1 and the flow of participants as a journal prints them. The report and the plots show the same text."""

from collections.abc import Iterator, Mapping
from functools import partial
from math import floor, log10
from operator import attrgetter
from typing import Any

import pandas as pd

from omop_plp._utils.grouping import grouped
from omop_plp.evaluation.table_one import CATEGORY, FLAG, GROUPS, MEAN
from omop_plp.results.report.wording import ABOUT, about, held
from omop_plp.results.sharing.disclosure.characteristics import RARE
from omop_plp.results.tables import POPULATION
from omop_plp.study.model_key import PROBLEM

_WITHHELD = "\N{EN DASH}"
_PRINTED = {**POPULATION, "line": int, "indent": int} | dict.fromkeys(
    ("label", "all", "with_outcome", "without_outcome", "difference"), str
)
_FLOW = {**POPULATION, "line": int, "column": int, "title": str, "counts": str, "follows": "Int64"}
_population_of = attrgetter(*POPULATION)
# A line's characteristic, label and indent.
_Line = tuple[str, str, int]


def participant_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    steps = grouped(tables["attrition"].itertuples(), _population_of)
    boxes = [
        (*_population_of(row), *box)
        for row in tables["populations"].itertuples()
        for box in _boxes(row, steps.get(_population_of(row), []))
    ]
    problems = grouped(tables["table_one"].itertuples(), attrgetter(*PROBLEM)).values()
    lines = [line for rows in problems for line in _printed(rows)]
    return {
        "flow": pd.DataFrame(boxes, columns=list(_FLOW)).astype(_FLOW),
        "table_one_printed": pd.DataFrame(lines, columns=list(_PRINTED)).astype(_PRINTED),
    }


def _printed(rows: list[Any]) -> Iterator[tuple[object, ...]]:
    """Yield one problem's lines. A line has the same number in every database that has it."""
    by_database = {key: dict(_lines(own)) for key, own in grouped(rows, _population_of).items()}
    order: list[_Line] = []
    for lines in by_database.values():
        place = 0
        for line in lines:
            if line not in order:
                # A new characteristic must not come between another's heading and its categories.
                while not line[2] and place < len(order) and order[place][2]:
                    place += 1
                order.insert(place, line)
            place = order.index(line) + 1
    for key, lines in by_database.items():
        for line in sorted(lines, key=order.index):
            yield *key, order.index(line), line[2], line[1], *lines[line]


def _lines(rows: list[Any]) -> Iterator[tuple[_Line, list[str]]]:
    yield ("", "Entries, n", 0), [*(_count(one.of_rows, one.rounded_to, _WITHHELD) for one in rows[: len(GROUPS)]), ""]
    levels = grouped((one for one in rows if one.kind == CATEGORY), attrgetter("characteristic"))
    alone = {(name, RARE) for name, own in levels.items() if all(one.level == RARE for one in own)}
    for first in range(0, len(rows), len(GROUPS)):
        own = rows[first : first + len(GROUPS)]
        name, kind, difference = own[0].characteristic, own[0].kind, own[0].difference
        mark = ABOUT if own[0].rounded_to else ""
        cells = [
            *map(_mean if kind == MEAN else _share, own),
            "" if pd.isna(difference) else mark + _fixed(difference, 2),
        ]
        title = f"{_capital(name)}, {'mean (SD)' if kind == MEAN else 'n (%)'}"
        if kind in (MEAN, FLAG):
            yield (name, title, 0), cells
            continue
        if kind == CATEGORY or not first or rows[first - 1].characteristic != name:
            yield (name, title, 0), [""] * len(cells)
        level = "Every category, as each is too small to show" if (name, own[0].level) in alone else own[0].level
        yield (name, _capital(level) if kind == CATEGORY else "Missing, n (%)", 1), cells


def _share(cell: Any) -> str:
    if pd.isna(cell.share):
        return _WITHHELD
    if not cell.rounded_to:
        return f"{cell.rows:,} ({100 * cell.share:.1f})"
    percent = held(cell.share_least, cell.share_most, percent=True).replace("%", "")
    return f"{about(cell.rows, cell.rounded_to)} ({percent})"


def _mean(cell: Any) -> str:
    if pd.isna(cell.mean) or pd.isna(cell.sd):
        return _WITHHELD
    places = min(max(2 - floor(log10(cell.sd * 2)), 0), 12) if cell.sd else 1
    if cell.rounded_to:
        return f"{held(cell.mean_least, cell.mean_most, places)} ({ABOUT}{cell.sd:g})"
    return f"{_fixed(cell.mean, places)} ({_fixed(cell.sd, places)})"


def _boxes(population: Any, steps: list[Any]) -> Iterator[tuple[int, int, str, str, int | None]]:
    """Yield each box's line, column, title and counts, and the line of the box that it follows."""
    counted = partial(_count, step=population.rounded_to)
    is_split = pd.notna(population.training_rows) or pd.notna(population.test_rows)
    for number, (before, step) in enumerate(zip([None, *steps], steps, strict=False)):
        if before:
            left_out = before.entries - step.entries
            counts = "few or none" if pd.isna(left_out) or not left_out else f"{counted(left_out)} entries"
            if not population.rounded_to:
                counts = f"{left_out:,} {'entry' if left_out == 1 else 'entries'}"
            if pd.isna(step.entries) and pd.notna(before.entries):
                counts = "nearly all"
            yield 2 * number - 1, 1, "Left out", counts, 2 * number - 2
        events = f", {counted(step.events)} events" if number == len(steps) - 1 else ""
        counts = f"{counted(step.entries)} entries of {counted(step.persons)} people{events}"
        yield 2 * number, 0, step.description, counts, 2 * number - 2 if before else None
    for column, side in enumerate(("training", "test") if is_split and steps else ()):
        rows, events = (getattr(population, f"{side}_{kind}") for kind in ("rows", "events"))
        if pd.isna(rows) or rows:
            counts = f"{counted(rows)} entries, {counted(events)} events"
            yield 2 * len(steps), column, f"{side.capitalize()} set", counts, 2 * len(steps) - 2


def _count(count: Any, step: int, otherwise: str = "few") -> str:
    return otherwise if pd.isna(count) else about(count, step)


def _fixed(number: float, places: int) -> str:
    return f"{round(number, places) + 0.0:,.{places}f}".replace("-", "\N{MINUS SIGN}")


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
