"""One period's rows against the profile. Each comparison gives a size and a p-value, and an alert needs both."""

from typing import Any, NamedTuple

import numpy as np
import scipy  # Its slow `stats` is imported on first use, which a report never makes.

from omop_plp._utils.rounding import DEFAULT_MINIMUM
from omop_plp.data.moments import share_spread, standardised_difference
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.estimate import Estimate
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.drift.profile import moments_of
from omop_plp.models.model import Model
from omop_plp.models.predictors import Linear
from omop_plp.models.summaries import Bins, Profile


class Rule(NamedTuple):
    least_size: float
    # Its part of the 5% chance of a false alert in a whole run. Outcomes are scarce, so they get most of it.
    chance: float


RULES = {
    "covariates": Rule(0.1, 0.003),  # Kolmogorov and Smirnov's distance, or a standardised difference of shares
    "risk distribution": Rule(0.1, 0.002),  # the same distance
    "mean risk": Rule(float(np.log(1.1)), 0.002),
    "calibration": Rule(float(np.log(1.15)), 0.008),  # of observed/expected
    "discrimination": Rule(0.025, 0.03),  # the AUROC that is lost
}
_FEWEST_OF_A_CLASS, _FEWEST_PERSONS = 10, 30
# Shares of the rows that one input rules out: at most this many without drift, and at least this many for an alert.
_USUALLY_REFUSED, _LEAST_REFUSED = 0.001, 0.01


class Change(NamedTuple):
    size: float
    p_value: float

    def alerts(self, kind: str, tests: int) -> bool:
        """Return whether the change is large, and significant after Bonferroni's correction for this many tests."""
        return bool(abs(self.size) >= RULES[kind].least_size and self.p_value * tests <= RULES[kind].chance)


class Shift(NamedTuple):
    """How one covariate differs from the development data."""

    covariate_id: int
    name: str
    is_share: bool
    having: int
    development: float
    here: float
    distance: float
    impact: float  # on the mean log-odds
    p_value: float
    alert: bool


def covariate_shifts(model: Model, profile: Profile, cells: SparseRows, persons: int, periods: int) -> list[Shift]:
    """Return the shift of each of the model's columns. Those that move the risk most come first."""
    by_column, medians, tests = cells.transposed(), model.columns.medians, periods * cells.width
    having, means, *_ = moments_of(cells)
    is_flag = np.array([bins is None for bins in profile.bins], bool)
    shares, usual_shares = having / cells.height, np.array(profile.having) / max(profile.rows, 1)
    sizes = standardised_difference(shares, share_spread(shares), usual_shares, share_spread(usual_shares))
    distances, p_values = shares - usual_shares, _fisher(shares, persons, usual_shares, profile.persons)
    for column, bins in ((column, bins) for column, bins in enumerate(profile.bins) if bins is not None):
        change = distribution_change(by_column.dense_row(column), persons, bins, profile.persons)
        distances[column], sizes[column], p_values[column] = change.size, change.size, change.p_value
    # A flag is stored as its difference from the median, which is 1 or -1.
    sign = np.where(is_flag & (np.array(profile.means) < 0), -1, 1)
    usual, is_share = np.where(is_flag, sign * usual_shares, profile.means), is_flag & (medians == (sign < 0))
    # That a few have exactly the median of a measured value is no small cell.
    counted = np.select(
        [~is_flag & (2 * having > cells.height), sign < 0], [cells.height, cells.height - having], having
    )
    impacts, is_calendar = _impacts(model, means - usual), _are_of_the_calendar(model)
    return [
        Shift(
            covariate_id=int(model.covariate_ids[one]),
            name=model.covariate_names[one],
            is_share=bool(is_share[one]),
            having=int(counted[one]),
            development=float(usual[one] + medians[one]),
            here=float(means[one] + medians[one]),
            distance=float(sign[one] * distances[one]),
            impact=float(impacts[one]),
            p_value=float(p_values[one]),
            alert=not is_calendar[one] and Change(sizes[one], p_values[one]).alerts("covariates", tests),
        )
        for one in np.argsort(-np.abs(impacts), kind="stable").tolist()
    ]


def risk_changes(profile: Profile, risks: np.ndarray, mean: Estimate, persons: int) -> dict[str, Change]:
    changes = {}
    if profile.risk_bins:
        changes["risk distribution"] = distribution_change(risks, persons, profile.risk_bins, profile.unseen_persons)
    if "mean_risk" in profile.metrics and mean.value and persons >= _FEWEST_PERSONS:
        usual, usual_error = profile.metrics["mean_risk"]
        # Risks are skewed, so a small period's own spread is often too low.
        error = max(mean.standard_error or 0, usual_error * np.sqrt(profile.unseen_persons / persons))
        ratio = float(np.log(mean.value / usual))
        changes["mean risk"] = Change(ratio, 2 * _tail(abs(ratio) / np.hypot(error / usual, usual_error / usual)))
    return changes


def outcome_changes(profile: Profile, p: Predictions, found: dict[str, Estimate], persons: int) -> dict[str, Change]:
    changes, usual, auroc = {}, profile.metrics, found["auroc"]
    if "observed_expected" in usual and found["observed_expected"].value is not None:
        ratio, ratio_error = usual["observed_expected"]
        observed, expected = float(p.known(p.labels).sum()), ratio * float(p.risks.sum())
        # On the scale of square roots, a count is near normal even when it is small.
        inflation = len(p) / persons * np.average(p.known(np.ones(len(p))) ** 2) * (1 - min(expected / len(p), 0.5))
        error = np.sqrt(inflation + expected * (ratio_error / ratio) ** 2) / 2
        gap = np.sqrt(observed + 3 / 8) - np.sqrt(expected + 3 / 8)
        changes["calibration"] = Change(float(np.log((observed + 0.5) / (expected + 0.5))), 2 * _tail(abs(gap) / error))
    if "auroc" in usual and auroc.value is not None and min(p.labels.sum(), (~p.labels).sum()) >= _FEWEST_OF_A_CLASS:
        lost, error = usual["auroc"][0] - auroc.value, np.hypot(auroc.standard_error or 0, usual["auroc"][1])
        changes["discrimination"] = Change(lost, _tail(lost / error))
    return changes


def distribution_change(values: np.ndarray, persons: int, bins: Bins, usual_persons: int) -> Change:
    """Return Kolmogorov and Smirnov's test at the profile's cuts. Using only those makes it conservative."""
    cuts, usual_shares = bins
    shares = np.searchsorted(np.sort(values), cuts, "right") / len(values)
    distance = float(np.abs(shares - usual_shares).max(initial=0))
    beyond_rounding = max(distance - DEFAULT_MINIMUM / 2 / max(usual_persons, 1), 0)
    size = persons * usual_persons / (persons + usual_persons)
    return Change(distance, float(scipy.special.kolmogorov(np.sqrt(size) * beyond_rounding)))


def is_refused_too_often(refused: int, rows: int, inputs: int) -> bool:
    """Return whether one input rules out more of the rows than it would if they were like the development data."""
    chance = scipy.stats.binom.sf(refused - 1, rows, _USUALLY_REFUSED) * inputs
    return bool(refused >= _LEAST_REFUSED * rows and chance <= RULES["covariates"].chance)


def _are_of_the_calendar(model: Model) -> np.ndarray:
    """Return which columns are the index year or month, which differ in every period without any drift."""
    chosen: list[tuple[str, Any]] = [(one.name, one.settings) for one in model.design.covariates]
    analyses = [settings.get("analysis_id", -1) for family, settings in chosen if family.startswith("index_")]
    return np.isin(model.covariate_ids % 1000, analyses)


def _fisher(shares: np.ndarray, persons: int, usual_shares: np.ndarray, usual_persons: int) -> np.ndarray:
    """Return the p-values of Fisher's exact test. A rounded count is taken at the value nearest to the count here."""
    here, usual, slack = np.round(shares * persons), usual_shares * usual_persons, DEFAULT_MINIMUM / 2
    usual = np.round(np.clip(shares * usual_persons, usual - slack, usual + slack))
    urn = scipy.stats.hypergeom(persons + usual_persons, here + usual, persons)
    return np.minimum(2 * np.minimum(urn.cdf(here), urn.sf(here - 1)), 1)


def _impacts(model: Model, changes: np.ndarray) -> np.ndarray:
    """Return how far each column's change moves the mean log-odds: exact for a linear model, and otherwise a size
    only."""
    if isinstance(model.predictor, Linear):
        return model.correction.slope * model.predictor.coefficients * changes
    spread = model.development.case_mix.get("spread of the log-odds") or 1.0
    shares = model.weights / max(float(np.linalg.norm(model.weights)), 1e-300)
    return spread * shares * np.abs(changes) / np.where(model.columns.spreads > 0, model.columns.spreads, np.inf)


def _tail(z: float) -> float:
    return float(scipy.special.ndtr(-z))
