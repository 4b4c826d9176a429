"""Several methods side by side: on the same rows, across data sets, and by the features that they select."""

from collections.abc import Mapping
from itertools import combinations
from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from omop_plp._utils.records import Records, Row
from omop_plp.evaluation.estimate import Estimate, Interval, NotEstimable
from omop_plp.evaluation.formulas import Computed
from omop_plp.evaluation.metrics import METRICS, metrics_in
from omop_plp.evaluation.predictions import Predictions

# Zucknick et al. count only correlations above this.
_RELATED = 0.5


def compare(one: Predictions, other: Predictions) -> dict[str, Estimate]:
    """Return each metric of the first predictions minus that of the second, on the same rows."""
    formulas = {name: METRICS[name].formula for name in metrics_in("compared")}
    return {name: _difference(one, formula.compute(one), formula.compute(other)) for name, formula in formulas.items()}


def paired_tests(predictions: Mapping[str, Predictions]) -> Records:
    """Return a test of every pair. Within a metric, Benjamini and Hochberg's q allows for the number of pairs."""
    from scipy.stats import false_discovery_control

    table: Records = []
    for metric in metrics_in("pairs"):
        found = {name: METRICS[metric].formula.compute(p) for name, p in predictions.items()}
        rows, p_values = list[Row](), []
        for against, sampler in combinations(found, 2):
            gap, lower, upper, error, _ = _difference(predictions[sampler], found[sampler], found[against])
            p_values.append(erfc(abs(gap or 0) / error / sqrt(2)) if error else float(not gap))
            names = {"sampler": sampler, "against": against, "metric": metric}
            rows.append({**names, "value": gap, "lower": lower, "upper": upper, "p_value": p_values[-1]})
        q_values = np.atleast_1d(false_discovery_control(p_values)).tolist()
        table += [row | {"q_value": q_value} for row, q_value in zip(rows, q_values, strict=True)]
    return table


def _difference(rows: Predictions, one: Computed, other: Computed) -> Estimate:
    if one.influence is None or other.influence is None:
        raise NotEstimable(one.note or other.note)
    return Interval().around(one.value - other.value, rows.error(one.influence - other.influence))


class Ranks(NamedTuple):
    of_each: np.ndarray  # data sets by methods; 1 is best, and ties share their ranks
    wins: np.ndarray  # of the row's method over the column's; a draw is half
    friedman_p: float
    nemenyi_p: np.ndarray
    critical_difference: float  # between two mean ranks, at 0.05


def rank_methods(scores: np.ndarray) -> Ranks:
    """Return the ranks and tests of Demšar (2006) for a table of data sets by methods.

    The tests are NaN with fewer than two data sets or three methods.
    """
    from scipy import stats

    sets, methods = scores.shape
    ranks, wins = stats.rankdata(-scores, axis=1), (1 + np.sign(scores[:, :, None] - scores[:, None])).sum(axis=0) / 2
    if sets < 2 or methods < 3 or not np.ptp(ranks):
        return Ranks(ranks, wins, np.nan, np.full((methods, methods), np.nan), np.nan)
    spread, means = np.sqrt(methods * (methods + 1) / (12 * sets)), ranks.mean(axis=0)
    nemenyi = stats.studentized_range.sf(np.abs(means[:, None] - means) / spread, methods, np.inf)
    critical = stats.studentized_range.isf(0.05, methods, np.inf) * spread
    return Ranks(ranks, wins, float(stats.friedmanchisquare(*scores.T).pvalue), nemenyi, float(critical))


def agreement(one: np.ndarray, other: np.ndarray, correlations: np.ndarray) -> dict[str, float]:
    """Return how far two sets of features agree. Each is given as indices into the absolute correlations."""
    shared, either = len(np.intersect1d(one, other)), len(np.union1d(one, other))
    between = correlations[np.ix_(one, other)]
    related = np.where(between > _RELATED, between, 0)
    near = related[:, ~np.isin(other, one)].sum() / len(other) + related[~np.isin(one, other)].sum() / len(one)
    return {
        "jaccard": shared / either,
        "ochiai": shared / sqrt(len(one) * len(other)),
        "correlation": float(between.max(axis=1).mean() + between.max(axis=0).mean()) / 2,
        "zucknick": float(shared + near) / either,
    }
