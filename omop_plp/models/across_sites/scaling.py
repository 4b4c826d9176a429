"""The slope and the level of a combined model.

Each site's score is calibrated, so its covariance with the true log-odds is its own variance. The mean of the scores
keeps the mean of those covariances, but varies less, since the sites' errors partly cancel. Its slope is therefore

    the weighted mean of the scores' variances / the variance of their weighted mean

Each model states its variance. Their correlations are estimated from their effects, and validations correct the result.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from omop_plp.evaluation.calibration import expit, logit
from omop_plp.models.across_sites.averaging import Average
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.model import Model

# Models that agree less than this implies are more likely to disagree in truth than to be independent estimates.
_STEEPEST = 2.0
# The share of a score's variance that all sites have in common, where the signs of its effects are not known.
_COMMON_SHARE = 0.5
# For a slope and for an intercept: the standard deviation between sites, and that of the error before any validation.
_OF_SLOPES, _OF_INTERCEPTS = (0.1, 0.25), (0.3, 0.5)
_LEAST_FACTOR, _WIDEST_SPREAD = 0.1, 4.0
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


@dataclass(frozen=True)
class Validations:
    """What a model's own sites found in models that were built without them. Each estimate has its standard error."""

    slopes: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # by site
    intercepts: Sequence[tuple[float, float]] = ()
    absent: Mapping[str, Collection[int]] = field(default_factory=dict)  # by site, the covariates that nobody has


def spread_of(model: Model) -> float:
    """Return the standard deviation of a model's log-odds in its development data.

    The stated one is of the folds' models, and one extreme value can inflate it. The error of the mean risk limits it.
    """
    stated, profile = model.development.case_mix.get("spread of the log-odds") or 0.0, model.profile
    if not (profile and profile.unseen_persons and "mean_risk" in profile.metrics):
        return min(stated, _WIDEST_SPREAD)
    risk, of_risks = _mean_risk(model), profile.metrics["mean_risk"][1] * profile.unseen_persons**0.5
    # That error has one digit, so the limit is twice what it implies.
    return min(stated, _WIDEST_SPREAD, 2 * of_risks / (risk * (1 - risk)))


def correction_for(parts: Sequence[Model], weights: np.ndarray, average: Average, found: Validations) -> Correction:
    """Return the line from the mean score to one with the right spread and the sites' mean risk."""
    risk_of = _risk_of_log_hazard if average.is_of_hazards else expit
    risks, spreads = np.array([(_mean_risk(one), spread_of(one)) for one in parts]).T
    if average.is_of_hazards:
        spreads = spreads * risks / -np.log1p(-risks)
    variances = spreads**2 + average.added_variances
    typical, scaled = weights @ variances, weights * np.sqrt(variances)
    of_the_mean = max(scaled @ _correlations(average, variances) @ scaled, typical / _STEEPEST)
    slopes = _slopes_of_the_whole([found.slopes.get(one.key.developed_on) for one in parts], weights)
    slope = typical / of_the_mean * max(1 + _shrunk_mean(slopes, 1, *_OF_SLOPES), _LEAST_FACTOR)

    centre = weights @ [_centre(*pair, risk_of) for pair in zip(risks, np.sqrt(variances), strict=True)]
    risk = np.average(risk_of(centre + np.sqrt(typical) * _NODES), weights=_NODE_WEIGHTS)
    risk = expit(np.array(logit(risk) + _shrunk_mean(found.intercepts, 0, *_OF_INTERCEPTS)))
    slope = round(float(slope), 3)
    intercept = _centre(float(risk), slope * np.sqrt(of_the_mean), risk_of) - slope * centre
    return Correction(round(float(intercept), 3), slope)


def _correlations(average: Average, variances: np.ndarray) -> np.ndarray:
    """Return the correlations between the sites' scores.

    The covariates are taken to be independent but for one common factor. That factor explains whatever a score varies
    by beyond the sum of its squared effects.
    """
    covariances = average.effects @ average.effects.T
    own = np.diag(covariances)
    common = np.maximum(variances - own, 0) if average.has_signs else own * _COMMON_SHARE / (1 - _COMMON_SHARE)
    total = np.maximum(own + common, 1e-12)
    correlations = np.maximum(covariances + np.sqrt(np.outer(common, common)), 0) / np.sqrt(np.outer(total, total))
    np.fill_diagonal(correlations, 1)
    return correlations


def _slopes_of_the_whole(found: Sequence[tuple[float, float] | None], weights: np.ndarray) -> list[tuple[float, float]]:
    """Return each site's slope, with its error as an estimate for the model of all sites.

    A site scores a model that lacks its own part, and each part's slope has an error of its own. So the largest site,
    whose estimate is the most precise, may say the least about the whole.
    """
    slopes = []
    for site, estimate in enumerate(found):
        if estimate:
            others = np.delete(weights, site)
            distance = np.linalg.norm(np.r_[weights[site], others / others.sum() - others])
            slopes.append((estimate[0], float(np.hypot(estimate[1], _OF_SLOPES[1] * distance))))
    return slopes


def _shrunk_mean(estimates: Sequence[tuple[float, float]], expected: float, between: float, before: float) -> float:
    """Return how far the sites' mean is from the expected value. A few small sites move it only a little."""
    values, errors = np.array(estimates, float).reshape(-1, 2).T
    weights = 1 / (errors**2 + between**2)
    return float(weights @ (values - expected) / (weights.sum() + 1 / before**2))


def _mean_risk(model: Model) -> float:
    """Return the mean risk in the development data. Unlike the share of events, it allows for censoring."""
    development, stated = model.development, model.profile.metrics.get("mean_risk") if model.profile else None
    risk = stated[0] if stated else (development.training_events or 10) / (development.training_rows or 1)
    return float(np.clip(risk, 1e-6, 1 - 1e-6))


def _centre(risk: float, spread: float, risk_of: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the mean of a normal score with this spread and this mean risk."""
    from scipy.optimize import brentq

    reach = 50 + spread * _NODES.max()
    return brentq(lambda at: _NODE_WEIGHTS @ (risk_of(at + spread * _NODES) - risk), -reach, reach)


def _risk_of_log_hazard(scores: np.ndarray) -> np.ndarray:
    return -np.expm1(-np.exp(np.minimum(scores, 50)))
