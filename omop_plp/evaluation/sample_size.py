"""How many rows a development or a validation needs."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from omop_plp.evaluation.calibration import logit
from omop_plp.evaluation.estimate import Z_95

# PROBAST rates work on fewer events as at high risk of bias.
ENOUGH_EVENTS = 100
_SHRINKAGE, _OPTIMISM, _MARGIN = 0.9, 0.05, 0.05
# Riley and colleagues' suggestion, where nothing better is known.
_SHARE_EXPLAINED = 0.15


class Needed(NamedTuple):
    """The rows that each criterion of Riley et al. (2019) needs."""

    for_shrinkage: int  # the coefficients need shrinking by a tenth at most
    for_optimism: int  # Nagelkerke's R-squared is optimistic by 0.05 at most
    for_overall_risk: int  # the event rate is known to within 0.05


def rows_by_criterion(event_rate: float, parameters: int, r_squared: float | None = None) -> Needed:
    """`r_squared` is Cox and Snell's."""
    most = 1 - (event_rate**event_rate * (1 - event_rate) ** (1 - event_rate)) ** 2
    r_squared = r_squared or _SHARE_EXPLAINED * most
    shrinkages = _SHRINKAGE, r_squared / (r_squared + _OPTIMISM * most)
    sizes = [parameters / ((shrinkage - 1) * math.log1p(-r_squared / shrinkage)) for shrinkage in shrinkages]
    return Needed(*map(math.ceil, (*sizes, (Z_95 / _MARGIN) ** 2 * event_rate * (1 - event_rate))))


def rows_to_develop(event_rate: float, parameters: int, r_squared: float | None = None) -> int:
    """Return the rows that meet all three criteria."""
    return max(rows_by_criterion(event_rate, parameters, r_squared))


def r_squared_of(auroc: float, event_rate: float) -> float:
    """Return Cox and Snell's R-squared of a model with this AUROC, whose scores are normal with one variance in
    each class. Riley, Van Calster and Collins (2021) simulate such scores, and this integrates over them."""
    distance = math.sqrt(2) * NormalDist().inv_cdf(auroc)
    points, weights = np.polynomial.hermite_e.hermegauss(120)
    information = 0.0
    for share, side in ((event_rate, 1), (1 - event_rate, -1)):
        log_odds = logit(event_rate) + distance * (points + side * distance / 2)
        information -= share * (math.log(share) + np.average(np.logaddexp(0, -side * log_odds), weights=weights))
    return -math.expm1(-2 * information)


def rows_for_observed_expected(event_rate: float, width: float = 0.2) -> int:
    """Return the rows that give observed/expected a 95% interval this wide around 1."""
    error = math.asinh(width / 2) / Z_95
    return math.ceil((1 - event_rate) / (event_rate * error**2))


def rows_for_auroc(event_rate: float, auroc: float, width: float = 0.1) -> int:
    """Return the rows that give the AUROC a 95% interval this wide, by Newcombe's variance."""
    spread = (1 - auroc) / (2 - auroc) + auroc / (1 + auroc)
    scale = auroc * (1 - auroc) / (event_rate * (1 - event_rate)) / (width / 2 / Z_95) ** 2
    half = scale * spread / 4
    return math.ceil(half + math.sqrt(max(half**2 + scale * (1 - spread), 0)))
