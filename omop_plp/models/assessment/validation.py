"""Evaluates a model on another database, and updates it there."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from omop_plp._utils.arrays import distinct_count
from omop_plp._utils.cores import Cores
from omop_plp._utils.records import Records
from omop_plp.evaluation.comparisons import compare
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.metrics import estimate, metrics_in
from omop_plp.evaluation.predictions import Predictions
from omop_plp.models.across_sites.parts import parts_after_an_update
from omop_plp.models.assessment.borrowing import refitted
from omop_plp.models.assessment.description import model_row
from omop_plp.models.assessment.held_out import HeldOut
from omop_plp.models.assessment.population import Assessment, with_note
from omop_plp.models.assessment.results import ValidationResult
from omop_plp.models.calibration.updating import update
from omop_plp.models.drift.profile import profile_of
from omop_plp.models.model import Model
from omop_plp.models.predictors import Curved, Hazards, Linear, Points
from omop_plp.models.rounding.steps import coarse_lower_bound
from omop_plp.models.unseen.marks import FITTED, NEW
from omop_plp.models.unseen.recognition import Recognition, part_of
from omop_plp.study.across_sites import BuiltFrom
from omop_plp.study.external import AS_RECEIVED, AUROC_GAIN, Update
from omop_plp.study.skipping import Skip, too_few_external_events

_ONLY_NEW = "of the new rows alone, since the others were among the development data"


class Validated(NamedTuple):
    result: ValidationResult
    held_out: HeldOut | None = None
    updated: Model | None = None


def validate_model(
    model: Model, assessment: Assessment, seen: Recognition, how: Update | None, cores: Cores
) -> Validated:
    """Evaluate a model on the rows that were no part of its development. Also return it updated, if that is asked."""
    notes = seen.notes(model, assessment.database)
    if not (is_new := seen.roles[assessment.population.rows] == NEW).all():
        if not is_new.any():
            result = ValidationResult({}, notes, Skip("trained_here", f"no row is new: {seen.evidence}"))
            is_of_all_sites = model.parts and BuiltFrom.of(model.key.developed_on).left_out is None
            if how == "intercept" and is_of_all_sites and not model.development.updated_on:
                return _with_own_intercept(model, assessment, seen, result, cores)
            return Validated(result)
        assessment = replace(assessment, population=part_of(assessment.population, is_new))
        if skip := too_few_external_events(
            assessment.population.labels.sum(), assessment.method.minimum_events.external
        ):
            return Validated(ValidationResult({}, notes, skip._replace(reason=f"in its new rows, {skip.reason}")))
    scores = assessment.scores(model, everyone := slice(None))
    tables = assessment.evaluate(model, everyone, scores) | assessment.differences(model, scores)
    result = ValidationResult(tables if is_new.all() else with_note(tables, _ONLY_NEW), notes)
    held_out = HeldOut(is_new, model.correction.apply(scores)[None])
    if how is None:
        return Validated(result, held_out)
    try:
        updated, result.tables["updates"] = _updated(model, assessment, scores, how, cores)
    except NotEstimable as reason:
        return Validated(result._replace(skip=Skip("not_updated", f"it was not updated: {reason}")), held_out)
    return Validated(result._replace(updated=model_row(updated)), held_out, updated)


def score_existing(model: Model, assessment: Assessment, seen: Recognition, is_tested: np.ndarray) -> Validated:
    """Evaluate an existing model on all the test rows of a study's own models, or else on none."""
    if not is_tested.any():
        return Validated(ValidationResult({}, [], Skip("no_test_rows", "the study has no test rows to score it on")))
    if (seen.roles[assessment.population.rows[is_tested]] == FITTED).any():
        reason = f"it was fitted on some of the test rows: {seen.evidence}"
        return Validated(ValidationResult({}, [], Skip("trained_here", reason)))
    scores = assessment.scores(model, is_tested)
    held_out = HeldOut(is_tested, model.correction.apply(scores)[None])
    return Validated(ValidationResult(assessment.evaluate(model, is_tested, scores), []), held_out)


def score_pooled(model: Model, assessment: Assessment, seen: Recognition, is_test: np.ndarray) -> Validated:
    """Evaluate a pooled model on a site's test rows, but for any that another of its databases trained it on."""
    if not (is_test := is_test & (seen.roles[assessment.population.rows] != FITTED)).any():
        return Validated(ValidationResult({}, [], Skip("trained_here", "another database has all of its test rows")))
    has_own = assessment.database in model.development.site_intercepts
    result, held_out, _ = score_existing(
        model.at_site(assessment.database) if has_own else model, assessment, seen, is_test
    )
    note = "with this site's own intercept" if has_own else "with the intercept for a new site, since it has few events"
    return Validated(result._replace(tables=with_note(result.tables, note)), held_out)


def _with_own_intercept(
    model: Model, assessment: Assessment, seen: Recognition, skipped: ValidationResult, cores: Cores
) -> Validated:
    """Give a pooled or combined model the intercept of one of its own sites. No metric would be honest there."""
    if not isinstance(Curved.parts(model.predictor)[0], Linear | Hazards | Points):
        # It may have memorised its training rows, whose risks would then mislead.
        is_unfitted = seen.roles[assessment.population.rows] != FITTED
        assessment = replace(assessment, population=part_of(assessment.population, is_unfitted))
    try:
        if not len(assessment.population.rows):
            raise NotEstimable("the site's test rows cannot be told from its training rows")
        updated, _ = _updated(model, assessment, assessment.scores(model, slice(None)), "intercept", cores)
    except NotEstimable as reason:
        return Validated(skipped._replace(skip=Skip("not_updated", f"it was not updated: {reason}")))
    return Validated(skipped._replace(updated=model_row(updated)), None, updated)


def _updated(
    model: Model, assessment: Assessment, scores: np.ndarray, how: Update, cores: Cores
) -> tuple[Model, Records]:
    population, database, everyone = assessment.population, assessment.database, slice(None)
    given = assessment.predictions(everyone, model.correction.apply(scores))
    data, parts = assessment.data.serving(model.design.problem), parts_after_an_update(model)
    model, held_out = (
        refitted(model, assessment, cores) if how == "refit" else _recalibrated(model, assessment, given, how)
    )
    predictions = assessment.predictions(everyone, held_out)
    persons = [distinct_count(population.subject_id[population.labels == label]) for label in (False, True)]
    fewest = coarse_lower_bound(min(*persons, model.development.fewest_people or len(scores)))
    problem = assessment.problem.with_covariates_of(model.design.problem).named(assessment.problem.key)
    updated = replace(
        model,
        key=model.key._replace(sampler=f"{model.key.sampler}, {how} from {database}", **problem.key._asdict()),
        design=model.design.model_copy(update={"problem": problem}),
        development=model.development.model_copy(
            update={"updated_on": database, "sampling": "updated", "fewest_people": fewest, "cutoffs": None}
            | {"site_intercepts": {}}
        ),
        parts=parts,
        gives_risks=True,
    )
    profile = profile_of(updated, data, population.rows, predictions, True)
    return replace(updated, profile=profile), _updates_table(how, predictions, given)


def _recalibrated(model: Model, assessment: Assessment, given: Predictions, how: Update) -> tuple[Model, np.ndarray]:
    if how == "intercept" and not model.gives_risks:
        raise NotEstimable("points need a slope too")
    # A model that says that it is rounded may be sent on, so its update is rounded whatever the study here says.
    is_rounded = bool(model.development.rounded) or assessment.method.training.rounding
    new, held_out = update(how, given, assessment.population.subject_id, assessment.method.seed, is_rounded)
    return replace(model, correction=model.correction.then(new)), held_out


def _updates_table(how: Update, updated: Predictions, received: Predictions) -> Records:
    """Return the update's metrics. Only a refit ranks people anew, so only it is set beside the received model."""

    def rows(label: str, predictions: Predictions, names: list[str]) -> Records:
        return [{"update": label, "metric": name, **estimate(name, predictions)._asdict()} for name in names]

    if how != "refit":
        return rows(how, updated, metrics_in("updates"))
    names = ["auroc", *metrics_in("updates")]
    table = rows(AS_RECEIVED, received, names) + rows(how, updated, names)
    with suppress(NotEstimable):
        table.append({"update": how, "metric": AUROC_GAIN, **compare(updated, received)["auroc"]._asdict()})
    return table
