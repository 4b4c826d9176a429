"""What the development data were like. It travels with the model, so it holds only coarse bins and rounded counts."""

from itertools import pairwise

import numpy as np

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.errors import InputError
from omop_plp._utils.periods import first_day, period_of
from omop_plp._utils.rounding import DEFAULT_MINIMUM, rounded, rounded_share, significant
from omop_plp.data.dataset import Dataset
from omop_plp.data.design import DesignMatrix
from omop_plp.data.moments import Moments
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.metrics import estimate, metrics_in
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.drift.ranges import common_categories, common_genders, valid_ages, valid_ranges
from omop_plp.models.model import Model
from omop_plp.models.summaries import Bins, Profile

_MOST_BINS, _ROWS_IN_A_BIN = 20, 50
# Without dates, no row can be shown to come after development.
_NO_LAST_DAY = 999_999
# With no more distinct risks than this, a metric could be solved for the people at each risk.
_FEW_RISKS = 32


def required_profile(model: Model) -> Profile:
    """Return the model's profile, or refuse a model that has none."""
    if not model.profile:
        raise InputError(
            "This model has no profile of its development data to be compared with. Develop it again, or "
            "give it one from this site with: validate --update intercept."
        )
    if not model.profile.is_baseline:
        raise InputError(
            "This model comes from several sites, so it has no baseline that one site can be compared with. "
            "Give it this site's with: validate --update intercept."
        )
    return model.profile


def profile_of(model: Model, data: Dataset, rows: np.ndarray, unseen: Predictions, are_its_own: bool) -> Profile:
    """Return the profile of these rows. `unseen` are held-out predictions, by the model or by its folds' models."""
    cells = model.cells_in(data, rows)
    by_column = cells.transposed()
    is_flag, height = flags_of(by_column), len(rows)
    having, means, spreads, *_ = moments_of(cells)
    # A flag's mean follows from its count, so only its sign and the rounded count are kept.
    steps = np.where(is_flag | (spreads == 0), 1, significant(spreads, 1) / 100)
    # The mean of a value that only a few people have would give their values away.
    means = np.where(is_flag | (having >= DEFAULT_MINIMUM), means, 0)
    last_month = period_of(data.entries.index_day[rows], "month").max()
    categories = common_categories(model, data, rows)
    return Profile(
        rows=rounded(height),
        persons=rounded(distinct_count(data.entries.subject_id[rows])),
        until=int(first_day(last_month + 1, "month")) if data.has_dates else _NO_LAST_DAY,
        having=rounded(having).tolist(),
        means=np.where(is_flag, np.sign(means), np.round(means / steps) * steps).tolist(),
        bins=[None if flag else _bins(by_column.dense_row(column)) for column, flag in enumerate(is_flag.tolist())],
        unseen_persons=rounded(len(unseen) if unseen.person is None else distinct_count(unseen.person)),
        risk_bins=_bins(unseen.risks) if are_its_own else None,
        metrics=_metrics(unseen),
        ranges=valid_ranges(model, data, by_column, is_flag),
        categories=categories,
        category_names={
            key: [data.covariate_names[data.column_of[one]] for one in ids] for key, (ids, _) in categories.items()
        },
        ages=valid_ages(data, rows),
        genders=common_genders(data, rows),
    )


def _metrics(unseen: Predictions) -> dict[str, tuple[float, float]]:
    """Return each metric and its standard error, from rounded counts or to the digits that the error warrants."""
    rows = len(unseen)
    estimates = {name: estimate(name, unseen) for name in ("mean_risk", *metrics_in("periods"))}
    found = {
        name: (one.value, one.standard_error) for name, one in estimates.items() if one.value and one.standard_error
    }
    if min(unseen.labels.sum(), (~unseen.labels).sum()) < DEFAULT_MINIMUM:
        found = {name: pair for name, pair in found.items() if name == "mean_risk"}
    risks, group, sizes = np.unique(unseen.risks, return_inverse=True, return_counts=True)
    if len(risks) <= _FEW_RISKS and "mean_risk" in found:
        events = np.bincount(group, unseen.labels)
        if any(0 < count < DEFAULT_MINIMUM for count in np.r_[events, sizes - events]):
            found = {name: pair for name, pair in found.items() if name in ("event_rate", "observed_expected")}
            if len(coarse := np.repeat(risks, np.diff(rounded(np.cumsum(sizes)), prepend=0))):
                found["mean_risk"] = coarse.mean(), max(coarse.std() / np.sqrt(len(coarse)), coarse.mean() / 100)
    metrics = {name: _to_warranted_digits(*pair) for name, pair in found.items()}
    if (rate := estimates["event_rate"]).value and rate.standard_error and "event_rate" in found:
        # Repeated persons and censoring make the error larger than a simple share's.
        inflation = round(rate.standard_error / np.sqrt(max(rate.value * (1 - rate.value), 1e-12) / rows), 1)
        share = rounded_share(round(rate.value * rows), rows)
        error = np.hypot(inflation * np.sqrt(share * (1 - share) * rounded(rows)), DEFAULT_MINIMUM / np.sqrt(12))
        expected = metrics.get("mean_risk", significant(unseen.risks[:1], 2))[0]
        for name, divisor in (("event_rate", 1), ("observed_expected", expected)):
            pair = significant(np.array([share, error / rounded(rows)]) / divisor, np.array([3, 2]))
            metrics |= {name: tuple(pair.tolist())} if name in metrics else {}
    return {name: pair for name, pair in metrics.items() if pair[0]}


def _to_warranted_digits(value: float, error: float) -> tuple[float, float]:
    """Return the value in steps of half its standard error, and that error to one digit."""
    error = float(significant(error, 1))
    return float(significant(round(2 * value / error) * error / 2, 6)), error


def flags_of(by_column: SparseRows) -> np.ndarray:
    """Return the columns whose cells are 0 or one other whole value. Imputed, a flag that most have is 0 or -1."""
    if not len(by_column.values):
        return np.ones(by_column.height, bool)
    columns = (by_column.values[first:end] for first, end in pairwise(by_column.starts.tolist()))
    return np.array([np.count_nonzero(own) in ((own == 1).sum(), (own == -1).sum()) for own in columns], bool)


def moments_of(cells: SparseRows) -> Moments:
    """Return the moments of a model's cells. They are imputed already, so an absent cell is 0."""
    return Moments.of(DesignMatrix.of(cells, np.zeros(cells.width, bool)), np.arange(cells.height))


def _bins(values: np.ndarray) -> Bins:
    """Return round cuts, and the share of the values at or below each."""
    ordered, count = np.sort(values), int(np.clip(len(values) // _ROWS_IN_A_BIN, 1, _MOST_BINS))
    cuts = np.unique(significant(ordered[np.arange(1, count) * len(ordered) // count], 2))
    below = np.searchsorted(ordered, cuts, "right")
    is_safe = np.minimum(np.diff(below, prepend=0), len(ordered) - below) >= _ROWS_IN_A_BIN / 2
    return cuts[is_safe].tolist(), rounded_share(below[is_safe], len(ordered)).round(4).tolist()
