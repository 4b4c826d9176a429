"""Builds sparse matrices from (row, code) pairs, in time proportional to the number of cells."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import compress
from typing import NamedTuple

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.jit import kernel, trailing_zeros
from omop_plp.data.sparse import NO_VALUES, MixedRows, SparseRows

_ROWS_AT_ONCE = 4096


class Records(NamedTuple):
    """The (row, key) pairs of `height` consecutive rows, which are numbered from 0."""

    rows: np.ndarray
    keys: np.ndarray
    height: int


def factorize(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct keys, in no particular order, and the index of each given key among them."""
    keys, bits = keys.astype(np.int64, copy=False), 16
    while True:
        distinct, codes, fitted = _factorize(keys, bits)
        if fitted:
            return distinct, codes
        bits += 3


def keys_by_row(batches: Iterable[Records]) -> tuple[np.ndarray, SparseRows]:
    """Return the distinct keys in ascending order, and each row's places among them, in any order and with repeats."""
    keys, counts, grouped = [], [np.zeros(1, np.int64)], []
    for batch in batches:
        own, codes = factorize(batch.keys)
        starts, codes = _group(batch.rows.astype(np.int32, copy=False), codes, batch.height)
        keys.append(own)
        counts.append(np.diff(starts))
        grouped.append(codes)
    distinct, starts = np.unique(np.concatenate(keys)), np.cumsum(np.concatenate(counts))
    places, end = np.empty(starts[-1], np.int32), starts[-1]
    while grouped:  # Each batch is freed as soon as it has been copied.
        codes = grouped.pop()
        places[end - len(codes) : end] = np.searchsorted(distinct, keys.pop()).astype(np.int32)[codes]
        end -= len(codes)
    return distinct, SparseRows(starts, places, NO_VALUES, len(distinct))


def flags(codes: SparseRows, link_codes: np.ndarray, link_columns: np.ndarray) -> SparseRows:
    """Return a binary matrix with a 1 wherever one of a row's codes meets a (code, column) link."""
    links = _group(link_codes.astype(np.int32), link_columns.astype(np.int32), codes.width)
    width = int(link_columns.max(initial=-1)) + 1
    # The part that is never written takes no memory. NumPy asks the system for large pages, and Numba does not.
    columns = np.empty(_links_followed(codes.indices, links[0]), np.int32)
    starts = _boolean_product(codes.starts, codes.indices, *links, width, columns)
    return SparseRows(starts, columns[: starts[-1]], NO_VALUES, width)


def joined_starts(blocks: Sequence[SparseRows]) -> np.ndarray:
    """Return where each row starts once the blocks are joined. It is 64-bit, since there may be over 2^31 cells."""
    return reduce(np.add, (block.starts for block in blocks), np.zeros(1, np.int64))


def side_by_side(blocks: Sequence[SparseRows], threads: int = 1) -> SparseRows:
    """Return one matrix with the columns of all the blocks, in order."""
    widths, has_values = [block.width for block in blocks], np.array([len(block.values) > 0 for block in blocks])
    first_columns = np.cumsum([0, *widths])
    patterns = [replace(block, values=NO_VALUES) for block in blocks]
    pattern = _joined(patterns, first_columns[:-1], sum(widths), threads)
    if not has_values.any():
        return pattern
    valued = _joined(list(compress(blocks, has_values)), first_columns[:-1][has_values], sum(widths), threads)
    return MixedRows(pattern, valued, np.repeat(has_values, widths))


def _joined(blocks: Sequence[SparseRows], first_columns: np.ndarray, width: int, threads: int) -> SparseRows:
    """Return the blocks in one matrix. Either all of them have values, or none has."""
    starts = joined_starts(blocks)
    columns, values = np.empty(starts[-1], np.int32), np.empty(sum(len(block.values) for block in blocks))

    def fill(first: int) -> None:
        """Fill a batch of rows, few enough to stay in the processor's cache while every block adds to them."""
        rows = slice(first, first + _ROWS_AT_ONCE + 1)
        next_free = starts[rows][:-1].copy()
        for block, first_column in zip(blocks, first_columns.tolist(), strict=True):
            _append(block.starts[rows], block.indices, block.values, first_column, next_free, columns, values)

    Cores(threads).map(fill, range(0, len(starts) - 1, _ROWS_AT_ONCE))
    return SparseRows(starts, columns, values, width)


@kernel
def _factorize(keys: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray, bool]:
    """Factorize with a hash table of 2^bits slots. The last value returned is False if the table was too small."""
    size = 1 << bits
    slots = np.full(size, -1, np.int32)
    distinct = np.empty(size // 2, np.int64)
    codes = np.empty(len(keys), np.int32)
    count = 0
    for position, key in enumerate(keys):
        slot = ((key * 0x2545F4914F6CDD1D) >> (64 - bits)) & (size - 1)
        while slots[slot] >= 0 and distinct[slots[slot]] != key:
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            if count == len(distinct):
                return distinct, codes, False
            slots[slot], distinct[count] = count, key
            count += 1
        codes[position] = slots[slot]
    return distinct[:count], codes, True


@kernel
def _group(groups: np.ndarray, items: np.ndarray, group_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return where each group starts, and the items sorted by group."""
    starts = np.zeros(group_count + 1, np.int64)
    for group in groups:
        starts[group + 1] += 1
    for group in range(group_count):
        starts[group + 1] += starts[group]
    next_free = starts.copy()
    grouped = np.empty(len(items), np.int32)
    for position, group in enumerate(groups):
        grouped[next_free[group]] = items[position]
        next_free[group] += 1
    return starts, grouped


@kernel
def _links_followed(codes: np.ndarray, link_starts: np.ndarray) -> int:
    count = 0
    for code in codes:
        count += link_starts[np.uint32(code + 1)] - link_starts[np.uint32(code)]
    return count


@kernel
def _boolean_product(
    row_starts: np.ndarray,
    codes: np.ndarray,
    link_starts: np.ndarray,
    links: np.ndarray,
    width: int,
    columns: np.ndarray,
) -> np.ndarray:
    """Fill `columns`, and return the rows' starts. A two-level bitmap sorts a row's columns and drops repeats."""
    starts = np.zeros(len(row_starts), np.int64)
    words = np.zeros(width // 64 + 1, np.int64)
    used_words = np.zeros(len(words) // 64 + 1, np.int64)
    filled = 0
    for row in range(len(row_starts) - 1):
        for code in codes[row_starts[row] : row_starts[row + 1]]:
            for link in range(np.uint64(link_starts[np.uint32(code)]), np.uint64(link_starts[np.uint32(code + 1)])):
                column = np.int64(links[link])
                words[np.uint64(column >> 6)] |= 1 << (column & 63)
                used_words[np.uint64(column >> 12)] |= 1 << ((column >> 6) & 63)
        for page in range(len(used_words)):
            used, used_words[page] = used_words[page], 0
            while used:
                word = page * 64 + trailing_zeros(used)
                used &= used - 1
                bits, words[np.uint64(word)] = words[np.uint64(word)], 0
                while bits:
                    columns[np.uint64(filled)] = word * 64 + trailing_zeros(bits)
                    bits &= bits - 1
                    filled += 1
        starts[row + 1] = filled
    return starts


@kernel
def _append(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    first_column: int,
    next_free: np.ndarray,
    all_columns: np.ndarray,
    all_values: np.ndarray,
) -> None:
    for row in range(len(next_free)):
        source, target = np.uint64(starts[row]), np.uint64(next_free[row])
        for cell in range(np.uint64(starts[row + 1] - starts[row])):
            all_columns[target + cell] = columns[source + cell] + first_column
            if len(values):
                all_values[target + cell] = values[source + cell]
        next_free[row] += starts[row + 1] - starts[row]
