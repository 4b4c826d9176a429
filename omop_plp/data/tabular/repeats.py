"""Finds the people who have several rows in a table that does not say so.

If their rows fell on both sides of a split, a model would be scored on people whom it had already seen."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

_PERSON = "pat|patient|pt|person|subj|subject|participant|member|individual|enrollee|client|case|study|record|nhs|chart"
_PERSON_NAME = re.compile(
    rf"(^|.*[\W_])(({_PERSON})[\W_]*(id|identifier|no|nr|nbr|num|number|key)|id[\W_]*({_PERSON})|mrn|ssn|empi)"
    r"|id|pid|usubjid|patient|person|subject|participant"
)
_ID_NAME = re.compile(r"(^|[\W_])(id|identifier|uuid|guid|pseudonym)($|[\W_])")
_CODE_NAME = re.compile(r"concept|code|diag|icd|proc|drug|type|categ")
_HASH = re.compile(r"[0-9a-f-]{16,}")
_SERIAL = re.compile(r"\D*(\d{1,15})")
_OLDEST_AGE = 125
_FEWEST_PEOPLE = 20
_MOST_ROWS_OF_A_PERSON = 30
# These limit the work on a large table.
_MOST_COLUMNS_COMPARED, _MOST_PAIRS_COMPARED = 100, 1000
_COLUMN_GROUPS = 4


class Values(NamedTuple):
    """A column's numbers, or each row's place among its sorted categories, of which the first is the missing one."""

    key: str
    values: np.ndarray
    levels: Sequence[str] | None


def names_a_person(key: str) -> bool:
    return bool(_PERSON_NAME.fullmatch(key))


def identifiers(suspects: Sequence[Values], columns: Sequence[Values], persons: np.ndarray) -> Iterator[str]:
    """Yield the keys of the suspects that seem to identify one person in rows that `persons` takes for several."""
    repeating = [(one, codes) for one in suspects if (codes := _repeating_codes(one)) is not None]
    if not repeating:
        return
    # People's lasting traits, such as sex, are more often categories than numbers.
    compared = sorted(columns, key=lambda one: one.levels is None)[:_MOST_COLUMNS_COMPARED]
    ranks = np.array([pd.factorize(one.values, sort=True)[0] for one in compared], np.int32).T
    is_category = np.array([one.levels is not None for one in compared])
    for one, codes in sorted(repeating, key=lambda pair: (not names_a_person(pair[0].key), -pair[1].max())):
        rows = np.lexsort((persons, codes))
        rows = rows[(codes[rows] >= 0) & np.r_[True, (np.diff(codes[rows]) != 0) | (np.diff(persons[rows]) != 0)]]
        sizes = np.bincount(codes[rows])
        if sizes.max() == 1:
            continue
        is_other = np.array([other.key != one.key for other in compared])
        if _is_named_like_an_id(one.key, sizes) or (
            _could_be_people(one, sizes)
            and (
                _looks_generated(one, sizes)
                or (_shared_traits(codes[rows], rows, ranks, is_category) & is_other).sum() > 1
            )
        ):
            yield one.key
            # A column that repeats only within these people, such as their height, is not a second identifier.
            persons = np.where(codes >= 0, codes, persons)


def _repeating_codes(column: Values) -> np.ndarray | None:
    """Return each row's place among the sorted values, or -1, if the column holds many labels and some repeat."""
    if column.levels is not None:
        codes = column.values - 1
    elif (np.floor(column.values) < column.values).any():
        return None
    else:
        codes = pd.factorize(column.values, sort=True)[0]
    fewest = 5 if names_a_person(column.key) else _FEWEST_PEOPLE
    return codes if fewest <= codes.max() + 1 < (codes >= 0).sum() else None


def _is_named_like_an_id(key: str, sizes: np.ndarray) -> bool:
    """Return whether the name suggests a person's id. A name such as ward_id counts only if values have few rows."""
    return names_a_person(key) or bool(_ID_NAME.search(key) and not _CODE_NAME.search(key) and sizes.mean() <= 10)


def _could_be_people(column: Values, sizes: np.ndarray) -> bool:
    """Return whether the values could be people's ids.

    They are not if they lie in the range of ages, or if some value has many rows, as counts and codes do.
    """
    if column.levels is None:
        lowest, highest = np.nanmin(column.values), np.nanmax(column.values)
        if lowest < 0 or (highest <= _OLDEST_AGE and (lowest > 1 or highest - lowest >= len(sizes))):
            return False
    rows = sizes.sum()
    return rows - len(sizes) >= max(10, rows / 50) and sizes @ sizes / rows <= _MOST_ROWS_OF_A_PERSON


def _looks_generated(column: Values, sizes: np.ndarray) -> bool:
    """Return whether the values are hashes, or are too evenly used to have been measured or counted."""
    serials = column.values
    if column.levels is not None:
        if all(map(_HASH.fullmatch, column.levels[1:])):
            return True
        matches = map(_SERIAL.fullmatch, column.levels[1:])
        serials = np.array([float(match[1]) if match else np.inf for match in matches])
    if len(sizes) <= _OLDEST_AGE:
        return False
    # Values drawn at random would differ in their numbers of rows, and would leave gaps in their range.
    has_no_gaps = np.isfinite(highest := np.nanmax(serials)) and highest - np.nanmin(serials) + 1 == len(sizes)
    return bool(sizes.var() < (sizes.mean() - 1) / 4 or (has_no_gaps and len(sizes) * np.exp(-sizes.mean()) > 10))


def _shared_traits(codes: np.ndarray, rows: np.ndarray, ranks: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    """Return for each column whether rows with one code are far more alike in it than rows with adjacent codes.

    A column that merely follows the code, as a chapter follows a diagnosis, is alike in adjacent codes too."""
    first = np.flatnonzero(codes[1:] == codes[:-1])
    first = first[:: len(first) // _MOST_PAIRS_COMPARED + 1]

    def distance(others: np.ndarray) -> np.ndarray:
        apart = np.abs(ranks[rows[first]] - ranks[rows[others % len(rows)]]).astype(float)
        return np.where(is_category, apart > 0, apart)

    same, adjacent = distance(first + 1), distance(np.searchsorted(codes, codes[first], "right"))
    unrelated, gain = distance(first + len(rows) // 2), adjacent - same
    is_significant = gain.sum(axis=0) > 4 * np.sqrt((gain**2).sum(axis=0))
    return (
        is_significant
        & (same.sum(axis=0) < adjacent.sum(axis=0) / 2)
        & (3 * adjacent.sum(axis=0) > unrelated.sum(axis=0))
    )


def same_people(columns: Sequence[Values], labels: Sequence[np.ndarray]) -> np.ndarray:
    """Return a number for each row, which rows share if they share a label, or more values than chance would give.

    Rows are compared in all columns and in each quarter of them, so a copy is found even if a few values differ."""
    height = len(columns[0].values)
    hashes, log_chances = np.zeros((_COLUMN_GROUPS, height), np.uint64), np.zeros((_COLUMN_GROUPS, height))
    for place, (_, values, levels) in enumerate(columns):
        codes, group = pd.factorize(values, use_na_sentinel=False)[0], place % _COLUMN_GROUPS
        hashes[group] = pd.util.hash_array(hashes[group] + codes.astype(np.uint64) + np.uint64(place + 1))
        # Values go missing together, so that is no evidence.
        is_present = ~np.isnan(values) if levels is None else values > 0
        log_chances[group] += np.where(is_present, np.log(np.bincount(codes) / height)[codes], 0)
    # A match in a quarter must be unlikely among all pairs of rows, and a whole match among one row's pairs.
    matches = [(hashes.sum(axis=0), log_chances.sum(axis=0) < np.log(0.01 / height))]
    matches += zip(hashes, log_chances < np.log(0.001 / height**2), strict=True)
    people = np.arange(height)
    for content, is_rare in matches:
        joined = _joined(people, np.where(is_rare, pd.factorize(content)[0], -1))
        # Columns that depend on each other make a common pattern look rare. Large groups are not one person.
        people = np.where(np.bincount(joined)[joined] <= max(_MOST_ROWS_OF_A_PERSON, height / 100), joined, people)
    for codes in labels:
        people = _joined(people, codes)
    return people


def _joined(people: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each row's person, known by their first row, after joining those who share a code other than -1."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    height, has_code = len(people), codes >= 0
    size = height + max(codes.max(), 0) + 1
    links = coo_matrix((np.ones(has_code.sum()), (people[has_code], height + codes[has_code])), (size, size))
    components = connected_components(links, directed=False)[1][people]
    _, first_rows, places = np.unique(components, return_index=True, return_inverse=True)
    return first_rows[places]
