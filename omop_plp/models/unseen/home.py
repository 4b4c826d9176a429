"""Whether rows are those that a model was developed on, judged only by the rounded summaries that travel with it.

An independent sample differs from the development data by sampling error, even if it is from the same distribution.
The model's own rows, its home, differ only by rounding.
"""

from typing import NamedTuple

import numpy as np

from omop_plp._utils.rounding import DEFAULT_MINIMUM
from omop_plp.data.dataset import Dataset
from omop_plp.data.moments import Moments
from omop_plp.models.drift.profile import required_profile
from omop_plp.models.model import Model
from omop_plp.models.preprocess.inputs import Inputs

_MOST_SUMMARIES, _MOST_BINNED, _CUTS_USED = 200, 20, 7
# Correlations are estimated from about this many rows at most.
_ENOUGH_ROWS = 20_000
# A direction is evidence only if its sampling variance is this many times that of the rounding.
_CLEAR = 3
_COUNT_VARIANCE = DEFAULT_MINIMUM**2 / 12
_DIGITS_OF_MEANS = 3
_FEW_SUMMARIES = 8


class Summary(NamedTuple):
    """A mean that the model states, beside the values here that it would be the mean of."""

    stated: float
    rounding_variance: float
    here: float
    sampled: np.ndarray  # the values of some of the rows


class Closeness(NamedTuple):
    chance: float  # that an independent sample of the same distribution would be as close
    is_within_rounding: bool  # also where the model states nothing to compare


def closeness_to_profile(model: Model, data: Dataset, rows: np.ndarray, labels: np.ndarray) -> Closeness:
    """Compare rows with the counts, means and bins of the model's profile."""
    profile = required_profile(model)
    size = _size(profile.rows, len(rows))
    by_column, sample = model.cells_in(data, rows).transposed(), _sample(len(rows))
    share_variance, summaries, binned = _COUNT_VARIANCE / size**2, [], 0

    def add(stated: float, variance: float, values: np.ndarray) -> None:
        summaries.append(Summary(stated, variance, values.mean(), values[sample]))

    # The columns nearest to half have the most sampling error. They are chosen without a look at these rows.
    is_flag = np.array([bins is None for bins in profile.bins], bool)
    for column in np.argsort(np.abs(np.array(profile.having) / size - 0.5) * is_flag, kind="stable").tolist():
        if len(summaries) >= _most_summaries(len(rows)):
            break
        values, bins = by_column.dense_row(column), profile.bins[column]
        if bins is None:
            add(profile.having[column] / size, share_variance, values != 0)
            continue
        if profile.means[column] or profile.having[column] > 10:  # The mean of a rarer value is withheld.
            add(profile.means[column], (values.std() / 100) ** 2 / 6 + 1e-18, values)
        if (binned := binned + 1) <= _MOST_BINNED:
            for cut, share in list(zip(*bins, strict=True))[:: -(-len(bins[0]) // _CUTS_USED) or 1]:
                add(share * profile.rows / size, share_variance + 1e-9, values <= cut)
    return _closeness(summaries + _event_rate(model, labels, sample, len(summaries)), 1 / size + 1 / len(rows))


def closeness_to_training_means(
    model: Model, data: Dataset, rows: np.ndarray, labels: np.ndarray, drawn_from: int | None = None
) -> Closeness:
    """Compare rows with the means of the model's columns in its training rows, which every model of ours has.

    With `drawn_from`, the chance is not that of an independent sample, but of another draw from so many rows.
    """
    columns, sample = model.columns, _sample(len(rows))
    if not (stated_rows := model.development.training_rows):
        return Closeness(1, True)
    size, found = _size(stated_rows, len(rows), DEFAULT_MINIMUM), model.columns_in(data)
    is_measured = np.append(data.design.is_imputed, False)[found]
    by_column = Inputs(found, np.zeros(len(found))).read(data.design.cells, rows).transposed()
    summaries, behind = [], Moments.of(data.design, rows).behind
    usable = np.flatnonzero(np.isfinite(columns.means))
    for column in usable[np.argsort(-columns.spreads[usable], kind="stable")][: _most_summaries(len(rows))].tolist():
        values, stated = by_column.dense_row(column, np.nan if is_measured[column] else 0), columns.means[column]
        present = values
        if is_measured[column]:
            present = values[~np.isnan(values)]
            mean = present.mean() if len(present) else 0
            # So scaled, all rows have the mean and the sampling error of those with a value.
            values = mean + np.nan_to_num(values - mean) * len(values) / max(len(present), 1)
        counted = max(len(present), 1)
        step = 10 ** (np.floor(np.log10(abs(stated))) + 1 - _DIGITS_OF_MEANS) if stated else 1e-9
        if ((present == 0) | (present == 1)).all():
            variance = step**2 / 12 + (1 + stated**2) * _COUNT_VARIANCE / counted**2
        elif model.development.rounded is not None:
            # Such a model rounds a mean by how far ten people could move it.
            people = np.sqrt(counted * max(behind[found[column]], 1))
            variance = _COUNT_VARIANCE * (max(present.std(), columns.spreads[column], 1e-9) / people) ** 2
        else:
            variance = step**2 / 12
        summaries.append(Summary(stated, variance, values.mean(), values[sample]))
    if drawn_from:
        return _closeness(summaries, 2 / len(rows) - 2 / drawn_from)
    return _closeness(summaries + _event_rate(model, labels, sample, len(summaries)), 1 / size + 1 / len(rows))


def _event_rate(model: Model, labels: np.ndarray, sample: slice, others: int) -> list[Summary]:
    """Return the event rate's summary if there are few others. Outcomes can be revised, so it is a last resort."""
    rows, events = model.development.training_rows, model.development.training_events
    if (
        others >= _FEW_SUMMARIES
        or not len(labels)
        or not rows
        or not events
        or model.development.updated_on is not None
    ):
        return []
    return [Summary(events / rows, 2 * _COUNT_VARIANCE / rows**2, labels.mean(), labels[sample])]


def _closeness(summaries: list[Summary], inverse_sizes: float) -> Closeness:
    """Return the lower tail of the Mahalanobis distance, in the directions where rounding does not hide it."""
    from scipy.special import chdtr

    if not summaries:
        return Closeness(1, True)
    stated, variances, here, sampled = (np.array(part, float) for part in zip(*summaries, strict=True))
    gaps = (here - stated) / np.sqrt(variances)
    # A uniform error is at most the square root of 3 standard deviations, and a sum of three at most 3.
    is_within_rounding = bool(np.abs(gaps).max() <= 3)
    sampled -= sampled.mean(axis=1, keepdims=True)  # In place, since np.cov would copy millions of values.
    covariance = sampled @ sampled.T / sampled.shape[1] / np.sqrt(np.outer(variances, variances))
    sampling, directions = np.linalg.eigh(covariance * inverse_sizes)
    if not (is_clear := sampling >= _CLEAR).any():
        return Closeness(1, is_within_rounding)
    weights = 1 / (1 + sampling[is_clear])
    # Agreement that is closer than rounding is luck, and no further evidence.
    distance = max(weights @ (gaps @ directions[:, is_clear]) ** 2, weights.sum() / 2)
    # Over many directions, some are far from normal and the distance varies more than chi-square does. A home is then
    # far closer than it need be, so this margin costs nothing.
    distance *= np.interp(is_clear.sum(), (10, 30), (1, 1.5))
    return Closeness(float(chdtr(is_clear.sum(), distance)), is_within_rounding)


def _size(stated: int, here: int, most_error: float = DEFAULT_MINIMUM / 2) -> int:
    """Return the number of rows here if the stated number could be its rounded value, and else the stated one."""
    return here if abs(stated - here) <= most_error else max(stated, 1)


def _most_summaries(rows: int) -> int:
    """Return how many summaries to compare. Their covariance can be estimated only from many more rows."""
    return min(_MOST_SUMMARIES, max(rows // 10, 1))


def _sample(rows: int) -> slice:
    return slice(0, rows, -(-rows // _ENOUGH_ROWS))
