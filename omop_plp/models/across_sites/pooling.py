"""Trains one model on the training rows of several sites, with an intercept for each site.

A penalised or plain regression is given a flag for each site. Any other recipe could drop the flags or split on them,
so its rows are weighted instead, until every site has one intercept. A lasso with flags finds those weights.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import Unworkable
from omop_plp.evaluation.calibration import expit, shift_to
from omop_plp.models.across_sites.pooled_rows import PooledRows, WeightedSplit, pooled_rows
from omop_plp.models.across_sites.pooled_summaries import with_summaries_by_site
from omop_plp.models.assessment.description import model_of
from omop_plp.models.assessment.development import Developer
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.learners.logistic import LogisticRegression
from omop_plp.models.learners.penalised import ElasticNet, Lasso
from omop_plp.models.model import Columns, Model
from omop_plp.models.predictors import Curved, Hazards, Linear
from omop_plp.models.preprocess.knots import columns_named
from omop_plp.models.preprocess.selectors import NO_SELECTION
from omop_plp.models.rounding import steps
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.split import Split
from omop_plp.models.training.trainer import Trainer

# The people of each class that a site needs for an intercept of its own. With fewer, it would reveal their number.
_LEAST_FOR_AN_INTERCEPT = 10
_LEVELLING_ROUNDS = 4
# From this many events, the held-out loss is smooth and nearly flat about its minimum, so every third penalty will do.
_MANY_EVENTS, _EVERY_THIRD_PENALTY = 1000, 34


class _Fit(NamedTuple):
    model: Model  # It reads no flag of a site, and its level is not yet set.
    pooled: PooledRows
    # The rows that set the intercepts, with their weights and their log-odds.
    rows: np.ndarray
    weights: np.ndarray
    log_odds: np.ndarray


def pooled_model(sites: Sequence[Developer], recipe: Recipe, developed_on: str, cores: Cores) -> Model:
    """Return the model with the intercept for a new site, which is the sites' mean by random effects."""
    takes_flags = isinstance(recipe.learner, Lasso | ElasticNet | LogisticRegression)
    if takes_flags and recipe.selector == NO_SELECTION and not recipe.remedy.standardising_period:
        fit = _fit(sites, pooled_rows(sites, True), recipe, developed_on, cores)
    else:
        weights = _levelling_weights(sites, cores) if len(sites) > 1 else None
        fit = _fit(sites, pooled_rows(sites, False), recipe, developed_on, cores, weights)
    overall, by_site = _intercepts(fit)
    step = steps.intercept_step(fit.log_odds + overall) if fit.model.development.rounded else 1e-9
    shift = float(steps.on_grid(overall, step))
    own = {sites[site].assessment.database: float(steps.on_grid(one - shift, step)) for site, one in by_site.items()}
    model = _shifted(fit, shift, step)
    people = [model.development.fewest_people or 1, *(_people_in_the_rarer_class(fit, site) for site in by_site)]
    changes = {"site_intercepts": own, "fewest_people": steps.coarse_lower_bound(min(people))}
    model = replace(model, development=model.development.model_copy(update=changes))
    return with_summaries_by_site(model, sites, fit.pooled)


def _fit(
    sites: Sequence[Developer],
    pooled: PooledRows,
    recipe: Recipe,
    developed_on: str,
    cores: Cores,
    weights: np.ndarray | None = None,
) -> _Fit:
    method, data, problem = sites[0].method, pooled.data, sites[0].assessment.problem
    given = pooled.population, method
    split = Split(*given, fold=pooled.fold) if weights is None else WeightedSplit(*given, weights, fold=pooled.fold)
    if not split.has_enough_events(1):
        raise Unworkable(f"too few persons have the rarer class to fill {method.split.folds} folds")
    if pooled.population.follow_up and not pooled.population.follow_up.reaches_horizon:
        raise Unworkable("nobody was followed to the end of the risk window")
    recipe = recipe._replace(learner=recipe.learner.for_data(data))
    trainer = Trainer(split, data.design, columns_named(method.preprocessing.splines, data))
    trained = trainer.train(_with_fewer_penalties(recipe, split), cores)
    model = model_of(trained, recipe, Assessment(method, developed_on, problem, data, pooled.population))
    if len(pooled.flag_ids):
        model = _without_flags(model, pooled)
        rows = np.flatnonzero(trained.split.is_training)
        log_odds = model.correction.apply(model.uncorrected_log_odds(data, rows))
    else:
        # Such a model may have memorised its own rows.
        rows, log_odds = trained.split.held_out_order[0], trained.held_out_corrected[0]
    days = pooled.population.index_day[rows]
    counts = recipe.remedy.weights(days) * (1 if (recent := recipe.remedy.recalibrated_on(days)) is None else recent)
    return _Fit(model, pooled, rows[counts > 0], counts[counts > 0], log_odds[counts > 0])


def _with_fewer_penalties(recipe: Recipe, split: Split) -> Recipe:
    """Return the recipe with a coarser path, if it is a fast search of a lasso's usual path and events are many."""
    learner, (events, rows) = recipe.learner, split.training_counts
    is_usual = isinstance(learner, Lasso) and learner.n_lambdas == Lasso.model_fields["n_lambdas"].default
    if not is_usual or split.method.training.search == "exhaustive" or min(events, rows - events) < _MANY_EVENTS:
        return recipe
    return recipe._replace(learner=learner.model_copy(update={"n_lambdas": _EVERY_THIRD_PENALTY}))


def _without_flags(model: Model, pooled: PooledRows) -> Model:
    member, splines = Curved.parts(model.predictor)
    assert isinstance(member, Linear | Hazards)
    is_flag = np.isin(model.covariate_ids, pooled.flag_ids)
    kept, flags = np.flatnonzero(~is_flag), np.flatnonzero(is_flag)
    if isinstance(member, Hazards):
        # Only the outcome's level is set afterwards, so a competing event takes the sites' mean here.
        member = replace(
            member, intercepts=member.intercepts + member.coefficients[:, flags] @ model.columns.means[flags]
        )
    member = replace(member, coefficients=np.ascontiguousarray(np.delete(member.coefficients, flags, axis=-1)))
    arrays = {name: values[kept] for name, values in vars(model.columns).items() if name != "names"}
    columns = Columns(names=[model.columns.names[one] for one in kept.tolist()], **arrays)
    read = np.searchsorted(pooled.data.covariate_ids, columns.ids)
    design = model.design.model_copy(update={"problem": pooled.data.problem_reading(model.design.problem, read)})
    return replace(model, predictor=Curved.of(member, splines.only_columns(kept)), columns=columns, design=design)


def _intercepts(fit: _Fit) -> tuple[float, dict[int, float]]:
    """Return what must be added to the log-odds at a new site, and at each site that has enough events."""
    from omop_plp.evaluation.pooling import pool

    site = fit.pooled.site[fit.rows]
    found = {
        number: _intercept(fit, site == number)
        for number in np.flatnonzero(np.bincount(site)).tolist()
        if _people_in_the_rarer_class(fit, number) >= _LEAST_FOR_AN_INTERCEPT
    }
    if len(found) > 1:
        overall = pool(*np.array(list(found.values())).T).value
    else:
        overall = next(iter(found.values()), _intercept(fit, site >= 0))[0]
    return overall, {number: intercept for number, (intercept, _) in found.items()}


def _people_in_the_rarer_class(fit: _Fit, site: int) -> int:
    population, rows = fit.pooled.population, fit.rows[fit.pooled.site[fit.rows] == site]
    return min(distinct_count(population.subject_id[rows][population.labels[rows] == label]) for label in (False, True))


def _intercept(fit: _Fit, own: np.ndarray) -> tuple[float, float]:
    """Return the shift that suits some of the rows, and its variance. In a rounded model, both follow coarse counts."""
    population, rows, weights, scores = fit.pooled.population, fit.rows[own], fit.weights[own], fit.log_odds[own]
    counted = population.follow_up[rows].exposure_weights(weights) if population.follow_up else weights
    shift = shift_to(float(np.average(population.labels[rows], weights=counted)), scores, counted)
    rate = steps.coarse_mean_risk(scores + shift)
    if fit.model.development.rounded:
        shift = shift_to(rate, scores)
    return shift, 1 / (steps.coarse_count(len(rows)) * rate * (1 - rate))


def _levelling_weights(sites: Sequence[Developer], cores: Cores) -> np.ndarray:
    """Return the weights under which the sites have one intercept. Each site keeps its total weight."""
    fit = _fit(sites, pooled_rows(sites, True), Recipe(Lasso(name="lasso")), "", cores)
    (overall, by_site), site = _intercepts(fit), fit.pooled.site
    excess = np.array([by_site.get(number, overall) - overall for number in range(len(sites))])
    weights = np.exp(-excess[site] * fit.pooled.population.labels)
    return weights / (np.bincount(site, weights) / np.bincount(site))[site]


def _shifted(fit: _Fit, shift: float, step: float) -> Model:
    """Return the model with this added to its log-odds. A Cox model stays one, so its hazard is moved to match."""
    model, (member, splines) = fit.model, Curved.parts(fit.model.predictor)
    if not isinstance(member, Hazards):
        return replace(model, correction=model.correction.then(Correction(shift)))
    cells = splines.expanded(model.cells_in(fit.pooled.data, fit.rows))
    intercepts, wanted = member.intercepts.copy(), float(expit(fit.log_odds + shift).mean())
    for _ in range(_LEVELLING_ROUNDS):
        log_odds = model.correction.apply(replace(member, intercepts=intercepts).log_odds(cells))
        intercepts[0] += shift_to(wanted, log_odds) * wanted / -np.log1p(-wanted) / model.correction.slope
    intercepts[0] = steps.on_grid(intercepts[0], step)
    return replace(model, predictor=Curved.of(replace(member, intercepts=intercepts), splines))
