"""The baseline for monitoring. It travels with the model, so it holds only coarse bins and rounded counts."""

from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidationError

from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import seeded_hash
from omop_plp._utils.periods import first_day, period_of
from omop_plp._utils.rounding import rounded, rounded_share, significant
from omop_plp.data.dataset import Dataset
from omop_plp.data.design import Design
from omop_plp.data.entries import TargetEntries
from omop_plp.data.moments import Moments
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.metric_names import MONITORED
from omop_plp.evaluation.metrics import estimate
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.model import Model
from omop_plp.study.base import Day, Settings

_MOST_BINS, _ROWS_IN_A_BIN = 20, 50


_Count = Annotated[int, Field(ge=0, lt=2**40)]
_Number = Annotated[float, Field(gt=-1e100, lt=1e100)]
Bins = tuple[list[_Number], list[Annotated[float, Field(ge=0, le=1)]]]  # cuts, and the share at or below each


class Profile(Settings):
    rows: _Count
    persons: _Count
    until: Day  # the first day after the development rows' last month
    # For each of the model's columns, as it reads them. A flag has no bins, and only the sign of its mean.
    having: list[_Count]
    means: list[_Number]
    bins: list[Bins | None]
    # Of rows that were not fitted. Each metric has its standard error.
    unseen_persons: _Count
    risk_bins: Bins | None
    metrics: dict[str, tuple[_Number, Annotated[_Number, Field(gt=0)]]]

    @classmethod
    def of(cls, model: Model) -> "Profile":
        if not model.profile:
            raise InputError(
                "This model has no profile of its development data to be compared with. Develop it again (a table "
                "needs its 'date'), or give it one from this site with: validate --update intercept."
            )
        with suppress(ValidationError):
            profile = cls.model_validate(model.profile)
            lengths = {len(model.covariate_ids), len(profile.having), len(profile.means), len(profile.bins)}
            are_paired = all(len(bins[0]) == len(bins[1]) for bins in (profile.risk_bins, *profile.bins) if bins)
            are_positive = all(value > 0 for name, (value, _) in profile.metrics.items() if name != "calibration_slope")
            if len(lengths) == 1 and are_paired and are_positive and max([0, *profile.having]) <= profile.rows:
                return profile
        raise InputError("The model's profile of its development data is damaged. Get a fresh copy of the model.")


def profile_of(
    model: Model, data: Dataset, rows: np.ndarray, unseen: Predictions, are_its_own: bool
) -> dict[str, Any] | None:
    """`unseen` are predictions for rows that were not fitted: the model's own, or else those of its folds' models."""
    if not data.has_dates:
        return None
    cells = model.cells_in(data, rows)
    by_column = cells.transposed()
    is_flag, height = flags_of(by_column), len(rows)
    having, means, spreads, *_ = moments_of(cells)
    # A flag's mean follows from its count, so only its sign and the rounded count are kept.
    steps = np.where(is_flag | (spreads == 0), 1, significant(spreads, 1) / 100)
    is_enough = min(unseen.labels.sum(), (~unseen.labels).sum()) >= 10
    performance = {name: estimate(name, unseen) for name in ("mean_risk", *(MONITORED if is_enough else ()))}
    return {
        "rows": rounded(height),
        "persons": rounded(len(np.unique(data.entries.subject_id[rows]))),
        "until": int(first_day(period_of(data.entries.index_day[rows], "month").max() + 1, "month")),
        "having": rounded(having).tolist(),
        "means": np.where(is_flag, np.sign(means), np.round(means / steps) * steps).tolist(),
        "bins": [None if flag else _bins(values_of(by_column, column)) for column, flag in enumerate(is_flag.tolist())],
        "unseen_persons": rounded(len(unseen) if unseen.person is None else len(np.unique(unseen.person))),
        "risk_bins": _bins(unseen.risks) if are_its_own else None,
        "metrics": {
            name: [float(significant(one.value, 3)), float(significant(one.standard_error, 2))]
            for name, one in performance.items()
            if one.standard_error and one.value
        },
    }


def row_marks(entries: TargetEntries) -> np.ndarray:
    """A short hash of each row's person and day, by which a results folder knows its training rows again."""
    return seeded_hash(seeded_hash(entries.subject_id, 0, "mark").view(np.int64) + entries.index_day, 0, "mark").astype(
        "<u4"
    )


def flags_of(by_column: SparseRows) -> np.ndarray:
    """The columns whose cells are 0 or one other whole value. Imputed, a flag that most have is 0 or -1."""
    if not len(by_column.values):
        return np.ones(by_column.height, bool)
    column, values = by_column.row_of_cell, by_column.values
    ones, minus_ones, others = (
        np.bincount(column, is_it, by_column.height) for is_it in (values == 1, values == -1, values != 0)
    )
    return (ones == others) | (minus_ones == others)


def moments_of(cells: SparseRows) -> Moments:
    """A model's cells are imputed already, so an absent one is 0."""
    return Moments.of(Design.of(cells, np.zeros(cells.width, bool)), np.arange(cells.height))


def values_of(by_column: SparseRows, column: int) -> np.ndarray:
    first, last = by_column.starts[column : column + 2]
    stored = by_column.values[first:last] if len(by_column.values) else np.ones(last - first)
    return np.r_[stored, np.zeros(by_column.width - len(stored))]


def _bins(values: np.ndarray) -> list[list[float]]:
    """Round cuts, and the share of the values at or below each."""
    ordered, count = np.sort(values), int(np.clip(len(values) // _ROWS_IN_A_BIN, 1, _MOST_BINS))
    cuts = np.unique(significant(ordered[np.arange(1, count) * len(ordered) // count], 2))
    below = np.searchsorted(ordered, cuts, "right")
    is_safe = np.minimum(np.diff(below, prepend=0), len(ordered) - below) >= _ROWS_IN_A_BIN / 2
    return [cuts[is_safe].tolist(), rounded_share(below[is_safe], len(ordered)).round(4).tolist()]
