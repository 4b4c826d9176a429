"""Turns every column into yes-or-no items, at round cut-points that have enough people between them."""

from typing import NamedTuple

import numpy as np

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.rounding import significant
from omop_plp.data.sparse import NO_VALUES, SparseRows
from omop_plp.models.solvers.candidates import Candidates

# One cut-point is looked for between each two neighbouring quantiles.
_QUANTILES = np.array([0.02, 0.05, *np.arange(0.1, 0.95, 0.1), 0.95, 0.98])


class Items(NamedTuple):
    """As in `Points`, an item holds for the values on the side of its cut-point that the median is not on."""

    candidates: Candidates
    column: np.ndarray
    cuts: np.ndarray


def items_of(by_column: SparseRows, medians: np.ndarray, least_rows: int) -> Items:
    """Return an item for each flag, and several for any other column. The cells are less the medians."""
    starts, rows, sizes = by_column.starts, by_column.indices, np.diff(by_column.starts)
    is_value = medians != 0
    if len(by_column.values):
        is_value[sizes > 0] |= np.logical_or.reduceat(by_column.values != 1, starts[:-1][sizes > 0])
    flags, valued = np.flatnonzero(~is_value & (sizes > 0)), np.flatnonzero(is_value & (sizes > 0))
    column, cuts, firsts, ends = flags, np.ones(len(flags)), starts[flags], starts[flags + 1]
    if len(valued):
        rows, stored, sorted_cells = rows.copy(), by_column.stored, []
        for own in map(slice, starts[valued].tolist(), starts[valued + 1].tolist()):
            order = stored[own].argsort()
            rows[own] = rows[own][order]
            sorted_cells.append(stored[own][order])
        place, found, below = _cut_points(sorted_cells, medians[valued], by_column.width, least_rows)
        cut_column = valued[place]
        is_below, middles = found <= medians[cut_column], starts[cut_column] + below
        column, cuts = np.r_[column, cut_column], np.r_[cuts, found]
        firsts = np.r_[firsts, np.where(is_below, starts[cut_column], middles)]
        ends = np.r_[ends, np.where(is_below, middles, starts[cut_column + 1])]
    count = len(column)
    candidates = Candidates(by_column.width, rows, NO_VALUES, firsts, ends, np.ones(count, bool), np.arange(count + 1))
    return Items(candidates, column, cuts)


def _cut_points(
    sorted_cells: list[np.ndarray], medians: np.ndarray, height: int, least_rows: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cut-point's place among these columns, its value, and the number of cells below it."""
    sizes = np.array([len(cells) for cells in sorted_cells])[:, None]
    first = np.minimum(least_rows - 1, (sizes - 1) // 2)
    last, ranks = sizes - 1 - first, np.round(_QUANTILES * (sizes - 1)).astype(int)
    # Between two neighbouring people's values there is seldom a round number, so no stretch is that short.
    ranks = np.where(ranks < first + least_rows // 2, first, np.where(ranks > last - least_rows // 2, last, ranks))
    edges = np.array([cells[own] for cells, own in zip(sorted_cells, np.c_[first, ranks, last], strict=True)])
    # The rows without a cell are at 0, which for a count is below all the cells.
    edges = significant(np.c_[edges[:, 0].clip(max=0), edges, edges[:, -1].clip(min=0)] + medians[:, None], 11)
    cuts = roundest(edges[:, :-1], edges[:, 1:])
    of_cells = cuts - medians[:, None]
    below = np.array([cells.searchsorted(own) for cells, own in zip(sorted_cells, of_cells, strict=True)])
    rows_below = below + (height - sizes) * (of_cells > 0)
    is_kept, reached = ~np.isnan(cuts) & (height - rows_below >= least_rows), np.zeros(len(sizes), np.int64)
    for step in range(cuts.shape[1]):
        is_kept[:, step] &= rows_below[:, step] - reached >= least_rows
        reached = np.where(is_kept[:, step], rows_below[:, step], reached)
    return np.nonzero(is_kept)[0], cuts[is_kept], below[is_kept]


def roundest(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """Return the roundest number above each low and at most its high, or NaN where there is none.

    That is a multiple of the largest possible step, of 1, 2 or 5 times a power of ten.
    """
    found, is_open = np.full(lows.shape, np.nan), highs > lows
    lows, highs = lows[is_open], highs[is_open]
    power, best = 10.0 ** np.floor(np.log10(highs - lows)), highs
    for factor in (0.1, 1, 2, 5, 10):
        step = factor * power
        multiples = np.floor(highs / step + 1e-9)
        best = np.where(multiples > lows / step + 1e-9, multiples * step, best)
    found[is_open] = significant(best, 12) + 0.0
    return found


def people_in_the_smallest_band(
    cells: SparseRows, subject_ids: np.ndarray, column: np.ndarray, cuts: np.ndarray
) -> int | None:
    """Return the fewest people between two cut-points of a column, or beyond one. Both are less the medians."""
    counts = []
    for one in np.unique(column):
        values = cells.columns(np.array([one])).to_dense()[:, 0]
        bands = np.searchsorted(own := np.unique(cuts[column == one]), values, "right")
        counts += [distinct_count(subject_ids[bands == band]) for band in range(len(own) + 1)]
    return min(counts, default=None)
