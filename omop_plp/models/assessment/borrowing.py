"""Refits a received linear model to a site, and scores each row by a refit that did not see its person."""

from dataclasses import fields, replace

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.rounding import DEFAULT_MINIMUM
from omop_plp.data.dataset import Dataset
from omop_plp.data.moments import Moments
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.models.assessment.description import described_columns
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.calibration.updating import FOLDS
from omop_plp.models.model import Columns, Model
from omop_plp.models.predictors import Curved, Hazards, Linear, MappedScore, Points, Published
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.rounding.steps import without_float_error
from omop_plp.models.training import support
from omop_plp.models.training.change import Change, ChangeFitter, Received
from omop_plp.models.training.split import Split
from omop_plp.study.settings import Method, MinimumEvents, Preprocessing, SplitRules

_KINDS = {
    Hazards: "a Cox model",
    Points: "a points score",
    MappedScore: "a points score",
    Published: "a published formula",
}


def refitted(model: Model, assessment: Assessment, cores: Cores) -> tuple[Model, np.ndarray]:
    """Return the model with a change that is fitted on all rows, and each row's log-odds by nested cross-validation."""
    _require_linear(model)
    data, population = assessment.data.serving(model.design.problem), assessment.population
    split = Split(population, _method_from(assessment.method))
    if skip := split.reason_to_skip():
        raise NotEstimable(skip.reason)
    received = Received(model.linear_predictor(data), Inputs(model.columns_in(data), model.columns.medians))

    def scored(outer: Split) -> np.ndarray:
        change = ChangeFitter(outer, data.design, received).fit()
        return change.log_odds(received, data.design, population.rows[outer.is_test])

    held_out = np.empty(len(population.rows))
    for outer, scores in zip(split.outer, cores.map(scored, split.outer), strict=True):
        held_out[outer.is_test] = scores
    change = (fitter := ChangeFitter(split, data.design, received)).fit()
    people = support.people_per_column(replace(fitter.whole, inputs=change.inputs))
    fewest = int(people.min(initial=model.development.fewest_people or len(held_out)))
    changed = _with_change(model, change, data, population.rows)
    return replace(changed, development=model.development.model_copy(update={"fewest_people": fewest})), held_out


def _require_linear(model: Model) -> None:
    predictor = Curved.parts(model.predictor)[0]
    if not model.gives_risks:
        kind = "a points score"
    elif not isinstance(predictor, Linear):
        kind = _KINDS.get(type(predictor), "not linear")
    elif model.standardising:
        kind = "standardised anew in each period"
    else:
        return
    raise NotEstimable(
        f"refit changes the coefficients of a linear model of log-odds, and '{model.key.learner}' is {kind}. "
        "Recalibrate it with the update 'slope'"
    )


def _method_from(method: Method) -> Method:
    """Return the refit's method. Whatever the received study says, no covariate enters on fewer than 10 people."""
    rules = method.preprocessing
    return Method(
        seed=method.seed,
        split=SplitRules(outer_folds=FOLDS),
        preprocessing=Preprocessing(
            min_fraction=rules.min_fraction, min_persons=max(rules.min_persons, DEFAULT_MINIMUM)
        ),
        minimum_events=MinimumEvents(training=method.minimum_events.training),
    )


def _with_change(model: Model, change: Change, data: Dataset, rows: np.ndarray) -> Model:
    """Return one linear model, with the received model's columns and then those that the change brought in."""
    (linear, splines), found = Curved.parts(model.predictor), model.columns_in(data)
    assert isinstance(linear, Linear)
    added = change.inputs.only(np.flatnonzero(~np.isin(change.inputs.columns, found)))
    columns = _joined(model.columns, described_columns(data, added, Moments.of(data.design, rows), len(rows)))
    line = model.correction.then(change.line)
    theirs, of_splines = np.split(line.slope * linear.coefficients, [len(found)])
    of_design = np.zeros(data.design.cells.width + 1)  # The last is for -1.
    of_design[change.inputs.columns] = change.coefficients
    coefficients = np.r_[theirs + of_design[found] * model.columns.scales, of_design[added.columns], of_splines]
    predictor = Linear(line.intercept + line.slope * linear.intercept, without_float_error(coefficients))
    problem = model.design.problem
    problem = problem.reading_also(data.problem_reading(problem, data.design.covariate[added.columns]))
    return replace(
        model,
        predictor=Curved.of(predictor, splines),
        columns=columns,
        correction=Correction(),
        design=model.design.model_copy(update={"problem": problem}),
    )


def _joined(received: Columns, added: Columns) -> Columns:
    """Return both sets of columns. Means describe the first development data, so the added columns have none."""
    added = replace(added, means=np.full(len(added.names), np.nan))
    arrays = {
        name: np.r_[getattr(received, name), getattr(added, name)]
        for name in (one.name for one in fields(Columns) if one.name != "names")
    }
    return Columns(names=[*received.names, *added.names], **arrays)
