"""The weighted mean of several sites' scores, as one sum of terms where each is one, and else as an ensemble."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from omop_plp.data.sparse import SparseRows
from omop_plp.models.across_sites.unrecorded import unrecorded_columns
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.model import Columns, Model
from omop_plp.models.predictors import Curved, Ensemble, Hazards, Linear, Predictor
from omop_plp.models.predictors.splines import Splines
from omop_plp.study.problem import CohortProblem


class Average(NamedTuple):
    predictor: Predictor
    # Sites by columns: how far one standard deviation moves the score or, unless `has_signs`, its share of the weight.
    effects: np.ndarray
    has_signs: bool
    # For each site, the variance that its score gains from the covariates that it does not record.
    added_variances: np.ndarray
    is_of_hazards: bool = False  # The score is the log of a cumulative hazard, and not log-odds.


def has_one_sum(models: Sequence[Model]) -> bool:
    """Return whether all the models are logistic, or all are Cox models without a competing event."""
    members = [Curved.parts(one.predictor)[0] for one in models]
    are_cox = all(isinstance(one, Hazards) and len(one.intercepts) == 1 for one in members)
    is_corrected = any(one.correction != Correction() for one in models)
    return all(isinstance(one, Linear) for one in members) or (are_cox and not is_corrected)


def mean_of_sums(
    models: Sequence[Model],
    events: np.ndarray,
    columns: Columns,
    places: Sequence[np.ndarray],
    absent: Mapping[str, Collection[int]],
) -> Average:
    """Return the mean as one linear model. A covariate's coefficient is the mean over the sites that record it.

    `absent` has, by site, the covariates that nobody there has. A missing value counts as the common median.
    """
    width, weights, sums = len(columns.ids), events / events.sum(), list(map(_as_sum, models))
    moved = [
        Splines(own[splines.column], splines.recentred(model.columns.medians, columns.medians[own]).knots)
        for model, own, (_, splines) in zip(models, places, sums, strict=True)
    ]
    splines, term_places = Splines.joined(moved)
    coefficients, intercepts = np.zeros((len(models), width + len(splines.column))), np.zeros(len(models))
    reads = np.zeros((len(models), width), bool)
    for site, (model, own, (linear, own_splines)) in enumerate(zip(models, places, sums, strict=True)):
        coefficients[site, np.r_[own, width + term_places[site]]], reads[site, own] = linear.coefficients, True
        at_medians = SparseRows.from_dense((columns.medians[own] - model.columns.medians)[None])
        (intercepts[site],) = Curved.of(linear, own_splines).log_odds(at_medians)

    spreads, is_on_omop = np.nan_to_num(columns.spreads), isinstance(models[0].design.problem, CohortProblem)
    lacks = unrecorded_columns(coefficients[:, :width] * spreads, reads, events, columns.ids, is_on_omop)
    lacks |= np.array([np.isin(columns.ids, [*absent.get(one.key.developed_on, ())]) for one in models]) & ~reads
    mean = weights @ coefficients / (weights @ ~lacks)[np.r_[np.arange(width), splines.column]]
    # A site's intercept holds the mean effect of what it does not record, so that is taken out again.
    borrowed = lacks * mean[:width]
    intercepts -= borrowed @ np.nan_to_num(columns.means - columns.medians)
    return Average(
        Curved.of(Linear(float(weights @ intercepts), mean), splines),
        (coefficients[:, :width] + borrowed) * spreads if not len(splines.column) else _shares(models, places, width),
        not len(splines.column),
        ((borrowed * spreads) ** 2).sum(axis=1),
        isinstance(Curved.parts(models[0].predictor)[0], Hazards),
    )


def ensemble_of(models: Sequence[Model], events: np.ndarray, columns: Columns, places: Sequence[np.ndarray]) -> Average:
    """Return the mean of the models' corrected log-odds, as a predictor that holds them all."""
    weights, shares = events / events.sum(), _shares(models, places, len(columns.ids))
    intercepts, slopes = np.array([one.correction for one in models], float).T
    ensemble = Ensemble(
        intercept=float(weights @ intercepts),
        members=tuple(one.predictor for one in models),
        member_weights=weights * slopes,
        columns=np.concatenate(places).astype(np.int64),
        medians=np.concatenate([one.columns.medians for one in models]),
        ends=np.cumsum([len(own) for own in places], dtype=np.int64),
        shares=weights @ shares,
    )
    return Average(ensemble, shares, False, np.zeros(len(models)))


def _shares(models: Sequence[Model], places: Sequence[np.ndarray], width: int) -> np.ndarray:
    shares = np.zeros((len(models), width))
    for row, model, own in zip(shares, models, places, strict=True):
        row[own] = model.weights
    return shares


def _as_sum(model: Model) -> tuple[Linear, Splines]:
    """Return the corrected log-odds, or the log of the cumulative hazard, as a sum of the columns and spline terms."""
    member, splines = Curved.parts(model.predictor)
    if isinstance(member, Hazards):
        level = member.intercepts[0] + np.log(max(member.baselines.sum(), 1e-300))
        return Linear(float(level), member.coefficients[0]), splines
    assert isinstance(member, Linear)
    intercept, slope = model.correction
    return Linear(intercept + slope * member.intercept, slope * member.coefficients), splines
