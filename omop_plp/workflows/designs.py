"""Sorts a study's designs into the models to develop, the models to validate, and those that must be skipped."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from omop_plp._utils.errors import InputError
from omop_plp.interop.r_models.reading import is_r_model, read_r_model
from omop_plp.models.model import Model
from omop_plp.study.external import ExternalModel, Origin, SkippedDesign, Update, none_can_run
from omop_plp.study.problem import Problem
from omop_plp.study.study import Design, Study
from omop_plp.workflows.runner.plan import reason_not_to_train


class Work(NamedTuple):
    """Either study is None if it has no problem. The first that is not lists the skipped designs in its origin."""

    development: Study | None
    validation: Study | None
    models: list[tuple[Model, tuple[Update, ...]]]  # to validate, each under one of the problems
    origin: Origin


def work_of(study: Study) -> Work:
    """Raise InputError if no design can be run."""
    if not (study.origin or study.external_models):
        return Work(study, None, [], Origin())
    origin = study.origin or Origin()
    skipped, developed = list(origin.skipped), list[Problem]()
    for problem in (one for one in study.problems if study.approaches_to(one.key)):
        # The user of a specification did not write it, so one such design does not stop the others.
        if study.origin and (reason := reason_not_to_train(problem)):
            reason = f"{reason}. To change that, write the study out with 'init --from'"
            learners = (learner for one in study.approaches_to(problem.key) for learner in one.learners)
            skipped += [SkippedDesign(problem.key, learner.label, reason) for learner in learners]
        else:
            developed.append(problem)
    models = list(_external_models(study, skipped))
    if not (developed or models):
        raise none_can_run(skipped)
    origin = origin._replace(skipped=tuple(skipped))
    development = study.of_problems(developed).model_copy(update={"origin": origin}) if developed else None
    validated = list({model.key.problem: model.design.problem for model, _ in models}.values())
    changes: dict[str, object] = {"own_approaches": {}, "origin": None if developed else origin}
    return Work(
        development, study.of_problems(validated).model_copy(update=changes) if models else None, models, origin
    )


def _external_models(study: Study, skipped: list[SkippedDesign]) -> Iterator[tuple[Model, tuple[Update, ...]]]:
    @cache
    def read(folder: Path, is_mapping_stated: bool) -> Model:
        if not is_r_model(folder):
            raise InputError(f"{folder} is no PatientLevelPrediction model folder. Correct its path in the study.")
        return read_r_model(folder, is_mapping_stated)

    for problem in study.problems:
        for asked in study.external_models.get(problem.key, ()):
            try:
                yield _under(problem, read(asked.model, asked.mapping is not None), asked), asked.update
            except InputError as error:
                skipped.append(SkippedDesign(problem.key, asked.label, str(error).rstrip("."), is_validation=True))


def _under(problem: Problem, model: Model, asked: ExternalModel) -> Model:
    """Return a model from R with the study's definitions in place of the cohorts that it knows only by their ids."""
    if _without_cohorts(problem) != _without_cohorts(model.design.problem):
        raise InputError(
            f"The covariate set '{problem.covariate_set}' is not the one that {asked.model} was developed with. "
            "Change only the cohorts in it."
        )
    if asked.mapping and model.gives_risks:
        raise InputError(f"A mapping is for a points score, and {asked.model} gives risks. Leave it out.")
    key = model.key._replace(learner=asked.label, **problem.key._asdict())
    bound = replace(model, key=key, design=Design.of(model.design, problem, model.design.steps))
    return bound.with_mapping(asked.mapping) if asked.mapping else bound


def _without_cohorts(problem: Problem) -> list[object]:
    return [one.model_dump(exclude={"cohort"}) for one in problem.families]
