"""Places the knots of splines from training rows, at round values that have enough people on each side."""

from collections.abc import Mapping

import numpy as np

from omop_plp._utils.rounding import round_within, significant
from omop_plp.data.sparse import SparseRows
from omop_plp.models.predictors.splines import Splines
from omop_plp.study.settings import Spline

# The share of values below the first knot, by the number of knots (Harrell, Regression Modeling Strategies).
_OUTER_SHARES = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}
_OUTER_SHARE_OF_MANY = 0.025
# As PatientLevelPrediction's createSplineSettings has it.
_OUTER_SHARE_IF_CUBIC = 0.01


def learn_splines(
    cells: SparseRows, medians: np.ndarray, subject_ids: np.ndarray, rules: Mapping[int, Spline], least_persons: int
) -> Splines:
    """Return the terms of the columns that have a rule and enough values. The cells are less the medians."""
    columns = np.array(sorted(rules), np.int64)
    by_column, knots = cells.columns(columns).transposed(), {}
    stored = by_column.stored
    for column, first, end in zip(columns.tolist(), by_column.starts, by_column.starts[1:], strict=False):
        # Values that sit on a knot must not fall to either side by the error of adding the median back.
        values = significant(stored[first:end] + medians[column], 11)
        if len(values) and values.min() < values.max():
            persons = subject_ids[by_column.indices[first:end]]
            knots[column] = _knots(values, persons, rules[column], least_persons) - medians[column]
    return Splines.of(knots)


def _knots(values: np.ndarray, persons: np.ndarray, rule: Spline, least: int) -> np.ndarray:
    is_cubic = rule.basis == "cubic"
    if isinstance(rule.knots, int):
        outer = _OUTER_SHARE_IF_CUBIC if is_cubic else _OUTER_SHARES.get(rule.knots, _OUTER_SHARE_OF_MANY)
        knots = _round_quantiles(np.sort(values), rule.knots, outer, least)
        knots = _supported(knots, values, persons, least)
    else:
        # The outer ones were stated, so they say nothing of anyone. They may lie beyond all values.
        inner = _supported(np.array(rule.knots[1:-1]), values, persons, least)
        knots = np.r_[rule.knots[0], inner, rule.knots[-1]]
    if len(knots) < 3 or len(np.unique(values)) < 3:
        return np.empty(0)
    # With one more knot beyond each end, a restricted spline is any cubic spline between the ends.
    reach = knots[-1] - knots[0]
    return significant(np.r_[knots[0] - reach, knots, knots[-1] + reach], 11) if is_cubic else knots


def _round_quantiles(ordered: np.ndarray, count: int, outer: float, least: int) -> np.ndarray:
    """A quantile is one person's value, so each is rounded by about the range of the `least` values on each side."""
    outer = min(max(outer, 2 * least / len(ordered)), 0.5)
    places = np.round(np.linspace(outer, 1 - outer, count) * (len(ordered) - 1)).astype(int)
    quantiles = ordered[places]
    around = ordered[np.minimum(places + least, len(ordered) - 1)] - ordered[np.maximum(places - least, 0)]
    gaps = np.diff(quantiles)
    to_nearest = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    return np.unique(round_within(quantiles, np.maximum(around, to_nearest / 4)))


def _supported(knots: np.ndarray, values: np.ndarray, persons: np.ndarray, least: int) -> np.ndarray:
    """Return the knots with at least `least` people since the knot before them, and as many from there on."""
    kept = [-np.inf]
    for knot in knots:
        sides = (values > kept[-1]) & (values <= knot), values >= knot
        if min(len(np.unique(persons[side])) for side in sides) >= least:
            kept.append(knot)
    return np.array(kept[1:])


def people_behind(splines: Splines, cells: SparseRows, subject_ids: np.ndarray) -> int | None:
    """Return the fewest people among whom any term bends: those above its own knot, or those below the last."""
    if not len(splines.column):
        return None
    columns = np.unique(splines.column)
    by_column, counts = cells.columns(columns).transposed(), []
    stored = by_column.stored
    for place, (_, own, _, last) in zip(np.searchsorted(columns, splines.column), splines.knots, strict=True):
        span = slice(*by_column.starts[place : place + 2])
        persons = subject_ids[by_column.indices[span]]
        counts += [len(np.unique(persons[side])) for side in (stored[span] > own, stored[span] < last)]
    return max(min(counts), 1)
