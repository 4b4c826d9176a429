"""The columns that a covariate family returns, and the functions that make them from flags or from values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.data.sparse import SparseRows
from omop_plp.omop.covariates.assembly import Records, flags, keys_by_row
from omop_plp.omop.covariates.source import Request, Source

Pairs = tuple[np.ndarray, np.ndarray]
# A function that takes the columns' keys and returns their names.
Namer = Callable[[np.ndarray], Sequence[str]]

_LARGEST_KEY = 2**63 // 1000 - 1


@dataclass(frozen=True)
class Block:
    """The columns of one family in one window, sorted by id."""

    cells: SparseRows
    ids: np.ndarray
    names: Sequence[str]
    absent_is_missing: bool = False
    fault: str = ""  # why a published model cannot rely on it here

    def only(self, wanted: Sequence[int]) -> "Block":
        """Return a block with only the columns that have these ids."""
        kept = np.flatnonzero(np.isin(self.ids, np.array(wanted, np.int64)))
        cells = self.cells.take(np.arange(self.cells.height), kept)
        return replace(self, cells=cells, ids=self.ids[kept], names=[self.names[column] for column in kept.tolist()])


def flag_block(source: Source, request: Request, rows: np.ndarray, keys: np.ndarray, name: Namer) -> Block:
    """Return a binary column for each distinct key, with the id `key * 1000 + analysis_id`."""
    return flags_of_batches(request, [Records(rows, keys, source.height)], name)


def flags_of_batches(
    request: Request, batches: Iterable[Records], name: Namer, roll_up: Callable[[np.ndarray], Pairs] | None = None
) -> Block:
    """Return what `flag_block` does, from one batch of rows after another.

    With `roll_up`, there is a column for each group instead. It takes the distinct keys and returns (key, group) pairs.
    """
    distinct, codes = keys_by_row(batches)
    members, groups = roll_up(distinct) if roll_up else (distinct, distinct)
    column_keys, link_columns = np.unique(groups, return_inverse=True)
    cells = flags(codes, np.searchsorted(distinct, members), link_columns)
    return Block(cells, covariate_ids(column_keys, request.analysis_id), name(column_keys))


def value_block(
    source: Source,
    rows: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    names: Mapping[int, str],
    absent_is_missing: bool = False,
) -> Block:
    """Return a block of these cells, in any order and with at most one for each row and id. `names` is keyed by id."""
    column_ids, columns = np.unique(ids, return_inverse=True)
    order = np.argsort(rows.astype(np.int64) * len(column_ids) + columns, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=source.height))])
    cells = SparseRows(starts, columns[order].astype(np.int32), values[order].astype(np.float64), len(column_ids))
    return Block(cells, column_ids, [names[one] for one in column_ids.tolist()], absent_is_missing)


def column_block(
    source: Source, rows: np.ndarray, covariate_id: int, values: np.ndarray, name: str, absent_is_missing: bool = False
) -> Block:
    """Return a block of one column, or of none if no row has a value."""
    ids = np.full(len(rows), covariate_id, np.int64)
    return value_block(source, rows, ids, values, {covariate_id: name}, absent_is_missing)


def covariate_ids(keys: np.ndarray, analysis_id: int) -> np.ndarray:
    if ((keys > _LARGEST_KEY) | (keys < -_LARGEST_KEY)).any():
        raise InputError(
            f"An id in these data is too long to fit a covariate id of analysis {analysis_id}. Leave it out."
        )
    return keys.astype(np.int64) * 1000 + analysis_id
