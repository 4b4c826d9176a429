"""Makes one model from the models of several sites. It uses nothing but what they, and their validations, may send."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from omop_plp._utils.errors import Unworkable
from omop_plp._utils.rounding import DEFAULT_MINIMUM, significant
from omop_plp.models.across_sites.averaging import Average, ensemble_of, has_one_sum, mean_of_sums
from omop_plp.models.across_sites.parts import as_part, joined_columns, limits_of, summed_counts
from omop_plp.models.across_sites.scaling import Validations, correction_for, spread_of
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.model import Model
from omop_plp.models.predictors import Curved, Hazards, Linear
from omop_plp.models.summaries import Development
from omop_plp.study.across_sites import name_across_sites
from omop_plp.study.base import Component
from omop_plp.study.comparison import differing_part
from omop_plp.study.problem import CohortProblem, Problem, merged

# A model that did no better than chance is given log-odds with a spread of 0.01.
_LEAST_SPREAD = 0.011


def reason_to_leave_out(model: Model) -> str | None:
    """Return why a model is not one site's own, or is of a kind that cannot be combined."""
    if model.parts and not model.development.updated_on:
        return "it is already pooled or combined"
    if model.development.existing_from or model.development.updated_on or not model.development.training_rows:
        return "it is an existing or an updated model, and not a site's own"
    if model.standardising:
        return "it standardises each period by its own site's values"
    return None


def parts_without_each(models: Sequence[Model]) -> dict[str | None, list[Model]]:
    """Return the parts of the model of all sites, under None, and those of the model without each site.

    A model that ranks nobody is no part of any, so some lists may be empty.
    """
    ordered = sorted(models, key=lambda one: one.key.developed_on)
    ranking = [one for one in ordered if len(one.covariate_ids) and spread_of(one) > _LEAST_SPREAD]
    left_out = [None, *(one.key.developed_on for one in ordered)]
    return {site: [one for one in ranking if one.key.developed_on != site] for site in left_out}


def combined_model(parts: Sequence[Model], left_out: str | None, validations: Validations | None = None) -> Model:
    """Return the mean of the parts' corrected log-odds, weighted by their events, with a slope and a level of its own.

    Raise Unworkable if they do not have one problem.
    """
    problem, validations = common_problem([one.design.problem for one in parts]), validations or Validations()
    events = np.array([_rarer_class(one) for one in parts], float)
    columns, places = joined_columns(parts, events)
    if has_one_sum(parts):
        average = mean_of_sums(parts, events, columns, places, validations.absent)
    else:
        columns = replace(columns, medians=np.zeros(len(columns.ids)))
        average = ensemble_of(parts, events, columns, places)
    correction = correction_for(parts, events / events.sum(), average, validations)
    counts, fewest = summed_counts(parts), [one.development.fewest_people for one in parts]
    rows, with_outcome = counts.values()
    development = Development(
        sampling="not needed" if all(one.development.sampling == "not needed" for one in parts) else "none",
        settings={"sites": len(parts), "slope_from": "validations" if validations.slopes else "models"},
        training_rows=rows,
        training_events=with_outcome,
        fewest_people=min(filter(None, fewest), default=None),
        rounded=all(one.development.rounded for one in parts),
        case_mix={"event rate": float(significant(with_outcome / rows, 3))} if rows and with_outcome else {},
    )
    model = Model(
        average.predictor,
        columns,
        correction,
        parts[0].key._replace(developed_on=name_across_sites("combined", left_out)),
        parts[0].design.model_copy(update={"problem": problem}),
        development,
        profile=limits_of(parts, places, len(columns.ids)),
        parts=tuple(map(as_part, parts)),
    )
    return _as_cox_model(model, average) if average.is_of_hazards else model


def common_problem(problems: Sequence[Problem]) -> Problem:
    """Return the problem that serves all the models. A site may have left out covariate families that it lacks."""
    widest = max(problems, key=lambda one: len(_families(one)))
    kinds: dict[str, str] = {}
    for problem in problems:
        if type(problem) is not type(widest):
            raise Unworkable("some are on OMOP, and some on a plain table")
        is_narrower = _families(problem) and all(one in _families(widest) for one in _families(problem))
        if part := differing_part(problem.with_covariates_of(widest) if is_narrower else problem, widest):
            raise Unworkable(f"the sites define the {part.replace('_', ' ')} differently")
        for column, kind in (getattr(problem, "predictors", None) or {}).items():
            if kinds.setdefault(column, kind) != kind:
                raise Unworkable(f"the column '{column}' holds numbers at one site, and categories at another")
    return merged([widest, *problems])[0]


def _families(problem: Problem) -> Sequence[Component]:
    return problem.covariates if isinstance(problem, CohortProblem) else ()


def _rarer_class(model: Model) -> int:
    """Return the rounded number of training rows in the rarer class. A model does not state the smallest ones."""
    rows, events = model.development.training_rows or 0, model.development.training_events or 0
    return max(min(events, rows - events), DEFAULT_MINIMUM)


def _as_cox_model(model: Model, average: Average) -> Model:
    """Return the model with its corrected sum as the log of the cumulative hazard at the horizon."""
    (linear, splines), correction = Curved.parts(average.predictor), model.correction
    assert isinstance(linear, Linear)
    intercepts = correction.apply(np.array([linear.intercept]))
    hazards = Hazards(intercepts, correction.slope * linear.coefficients[None], np.ones((1, 1)))
    return replace(model, predictor=Curved.of(hazards, splines), correction=Correction())
