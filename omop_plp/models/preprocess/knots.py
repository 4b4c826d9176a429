"""Places the knots of splines from training rows, at round values that have enough people on each side."""

from collections.abc import Iterable, Mapping

import numpy as np

from omop_plp._utils.arrays import changes
from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.rounding import DEFAULT_MINIMUM, round_within, significant
from omop_plp.data.dataset import Dataset
from omop_plp.models.predictors.splines import Splines
from omop_plp.models.preprocess.sample import Sample
from omop_plp.study.settings import Spline

ALL = "all"
# The share of values below the first knot, by the number of knots (Harrell, Regression Modeling Strategies).
_OUTER_SHARES = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}
_OUTER_SHARE_OF_MANY = 0.025
# As PatientLevelPrediction's createSplineSettings has it.
_OUTER_SHARE_IF_CUBIC = 0.01


def columns_named(rules: Iterable[Spline], data: Dataset) -> dict[str, np.ndarray]:
    """Return the columns of the design that each name in these rules stands for, which may be none."""
    names = (name for rule in rules for name in rule.covariates if name != ALL)
    return {name: np.searchsorted(data.design.covariate, data.covariates_called(name)) for name in names}


def require_named(rules: Iterable[Spline], data: Dataset, may_lack_ids: bool = False) -> None:
    """Raise InputError for a name that stands for nothing. An id need be no mistake: a site may not record it."""
    for name, columns in columns_named(rules, data).items():
        if not (len(columns) or (may_lack_ids and name.isdecimal())):
            raise InputError(
                f"preprocessing.splines names '{name}', which is no covariate family, covariate, id or column in "
                f"these data. {suggest(name, [ALL, *data.covariate_groups])}"
            )


def learn_splines(sample: Sample, rules: Iterable[Spline], named: Mapping[str, np.ndarray], least: int) -> Splines:
    """Return the terms of the sample's columns that have a rule and enough values. A later rule replaces an earlier.

    Each stretch between two knots holds at least `least` people.
    """
    cells, medians = sample.inputs.read(sample.source, sample.rows), sample.inputs.medians
    valued, rule_of = cells.valued_columns, dict[int, Spline]()
    for rule in rules:
        for name in rule.covariates:
            own = valued if name == ALL else valued[np.isin(sample.inputs.columns[valued], named[name])]
            rule_of |= dict.fromkeys(own.tolist(), rule)
    columns = np.array(sorted(rule_of), np.int64)
    by_column, knots = cells.columns(columns).transposed(), {}
    stored = by_column.stored
    for column, first, end in zip(columns.tolist(), by_column.starts, by_column.starts[1:], strict=False):
        # Values that sit on a knot must not fall to either side by the error of adding the median back.
        values = significant(stored[first:end] + medians[column], 11)
        if len(values) and values.min() < values.max():
            persons = sample.subject_ids[by_column.indices[first:end]]
            knots[column] = _knots(values, persons, rule_of[column], least) - medians[column]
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
    """A quantile is one person's value, so each is rounded by about the range of its neighbours on both sides."""
    outer = min(max(outer, 2 * least / len(ordered)), 0.5)
    places = np.round(np.linspace(outer, 1 - outer, count) * (len(ordered) - 1)).astype(int)
    quantiles = ordered[places]
    reach = max(least, DEFAULT_MINIMUM)
    around = ordered[np.minimum(places + reach, len(ordered) - 1)] - ordered[np.maximum(places - reach, 0)]
    gaps = np.diff(quantiles)
    to_nearest = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    return np.unique(round_within(quantiles, np.maximum(around, to_nearest / 4)))


def _supported(knots: np.ndarray, values: np.ndarray, persons: np.ndarray, least: int) -> np.ndarray:
    """Return the knots with at least `least` people since the knot before them, and as many from there on."""
    kept = [-np.inf]
    for knot in knots:
        sides = (values > kept[-1]) & (values <= knot), values >= knot
        if min(_people(persons[side]) for side in sides) >= least:
            kept.append(knot)
    return np.array(kept[1:])


def people_behind(splines: Splines, sample: Sample) -> int | None:
    """Return the fewest people among whom any term bends: those above its own knot, or those below the last."""
    if not len(splines.column):
        return None
    columns = np.unique(splines.column)
    by_column, counts = sample.inputs.only(columns).read(sample.source, sample.rows).transposed(), []
    stored = by_column.stored
    for place, (_, own, _, last) in zip(np.searchsorted(columns, splines.column), splines.knots, strict=True):
        span = slice(*by_column.starts[place : place + 2])
        persons = sample.subject_ids[by_column.indices[span]]
        counts += [_people(persons[side]) for side in (stored[span] > own, stored[span] < last)]
    return max(min(counts), 1)


def _people(subject_ids: np.ndarray) -> int:
    """Return how many distinct ids there are. They ascend."""
    return int(changes(subject_ids).sum())
