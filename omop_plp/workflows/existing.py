"""Opens a study's existing models, and sets each beside the problems that it is for."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.grouping import grouped
from omop_plp.models.model import Model
from omop_plp.study.external import ExistingModel
from omop_plp.study.model_key import ModelKey
from omop_plp.study.problem import Problem
from omop_plp.study.study import Design, Study
from omop_plp.workflows import receiving

log = logging.getLogger(__name__)


class Existing(NamedTuple):
    """An existing model beside one of a study's problems."""

    asked: ExistingModel
    model: Model  # as it was read
    problem: Problem  # the study's
    read: Problem  # with the model's covariates, ready to be extracted

    def named(self, database: str) -> Model:
        """Return the model as the results of a database list it, beside the models that were developed there."""
        model, theirs = self.model, self.model.design.problem
        key = ModelKey(database, learner=self.asked.called, sampler="none", **self.problem.key._asdict())
        # A model of ours needs its own definitions to know its training rows again.
        problem = theirs if model.development.training_rows else self.problem.with_covariates_of(theirs)
        design = Design.of(model.design, problem.named(key.problem), model.design.steps)
        origin = model.development.existing_from or model.key.developed_on
        return replace(
            model, key=key, design=design, development=model.development.model_copy(update={"existing_from": origin})
        )


def with_existing(study: Study) -> tuple[Study, list[Existing]]:
    """Return the study with the covariates of its existing models set beside its problems, and those models."""
    found = []
    for asked in study.existing_models:
        try:
            model = receiving.one_model(asked.model, asked.pick, asked.mapping)
            problems = _problems_for(asked, model.design.problem, study)
            read = covariates_for(model.design, problems[0], study, asked.allow_sql, str(asked.model))
        except InputError as error:
            raise InputError(f"The existing model '{asked.called}': {error}") from None
        found += [Existing(asked, model, problem, read) for problem in problems]
    return reading_also(study, [(one.problem, one.read) for one in found]), found


def covariates_for(design: Design, problem: Problem, study: Study, allow_sql: str | None, source: str) -> Problem:
    """Return the study's problem with a model's covariates, ready to be extracted once any SQL in them is agreed to."""
    theirs = problem.with_covariates_of(design.problem)
    return receiving.runnable(design.as_study(), [theirs], study, allow_sql, source).problems[0]


def reading_also(study: Study, also_read: Sequence[tuple[Problem, Problem]]) -> Study:
    """Return the study in which the first problem of each pair also has the covariates of the second extracted."""
    if not also_read:
        return study
    by_key = grouped(also_read, lambda pair: pair[0].key)
    return study.of_problems(
        [
            one.model_copy(update={"existing": {read.covariates_digest: read for _, read in by_key.get(one.key, ())}})
            for one in study.problems
        ]
    )


def _problems_for(asked: ExistingModel, theirs: Problem, study: Study) -> list[Problem]:
    """Return the problems with the names that were asked for, and with the model's own outcome and risk window."""
    problems = [one for one in study.problems if study.approaches_to(one.key)]
    if not problems or type(theirs) is not type(problems[0]):
        raise InputError(f"It reads {theirs.data_kind}, and the study develops no model on that. Remove it.")
    for part in ("target", "outcome", "population"):
        names = list(dict.fromkeys(getattr(one, part) for one in problems))
        wanted = getattr(asked, part)
        for name in (name for name in wanted if name not in names):
            raise InputError(f"The study has no {part} '{name}'. {suggest(name, names)}")
        if part == "outcome" and not wanted and len(names) > 1:
            wanted = list(_same_outcomes(theirs, problems))
            if not wanted:
                example = f"{asked.called}: {{model: {asked.model.name}, outcome: {names[0]}}}"
                raise InputError(f"The study has several outcomes. Say which this model predicts, as in '{example}'.")
        problems = [one for one in problems if not wanted or getattr(one, part) in wanted]
    if asked.population or (window := theirs.risk_window) is None:
        return problems
    if not (alike := [one for one in problems if one.risk_window == window]):
        log.warning(
            f"'{asked.called}' gives risks for days {window[0]} to {window[1]}, and the study has another window."
        )
    return alike or problems


def _same_outcomes(theirs: Problem, problems: list[Problem]) -> Iterator[str]:
    definition = theirs.definitions()["outcome"]
    for one in problems:
        if one.outcome == theirs.outcome or (definition and one.definitions()["outcome"] == definition):
            yield one.outcome
