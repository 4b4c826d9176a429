"""One item from each of a study's lists: all that sets one model of an outcome apart from another."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple, Self, cast

from pydantic import JsonValue

from omop_plp._utils.errors import InputError, require_extra, suggest
from omop_plp.models.learners.base import Learner
from omop_plp.models.preprocess.samplers import NO_SAMPLING, Sampler
from omop_plp.models.preprocess.selectors import NO_SELECTION, Selector
from omop_plp.models.training.remedies import NO_REMEDY, Remedy
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.study.base import MOST_COMBINATIONS
from omop_plp.study.choices import Range
from omop_plp.study.problem import Problem
from omop_plp.study.settings import Training
from omop_plp.study.study import STEPS, Approach, Study


class Recipe(NamedTuple):
    learner: Learner
    sampler: Sampler = NO_SAMPLING
    selector: Selector = NO_SELECTION
    remedy: Remedy = NO_REMEDY

    @property
    def labels(self) -> dict[str, str]:
        return {name: step.label for name, step in self._asdict().items()}

    @property
    def entries(self) -> list[dict[str, JsonValue]]:
        return [step.as_entry() for step in self]

    def pinned(self, settings: Candidate) -> Self:
        pinned = {
            role: step.pinned({name: settings[name] for name in settings.keys() & step.space})
            for role, step in self._asdict().items()
        }
        return self._replace(**pinned)

    def effective(self, events: int, rows: int) -> Self:
        """Return the recipe without the steps that would change nothing."""
        return self._replace(
            sampler=self.sampler if self.sampler.is_needed(events, rows) else NO_SAMPLING,
            remedy=self.remedy if self.remedy.is_needed else NO_REMEDY,
        )

    def needs_calibration(self, rules: Training) -> bool:
        """Return whether the scores of this effective recipe need a slope before they are log-odds."""
        learner, sampler, *_ = self
        if learner.scores == "unscaled":
            return True
        if rules.correction == "formula" or learner.scores == "log_hazards":
            return False
        is_shift_enough = sampler == NO_SAMPLING or (learner.is_linear and sampler.is_random)
        is_sound = learner.scores == "sound" or (learner.scores == "penalised" and rules.metric == "log_loss")
        return not (is_sound and is_shift_enough)


def recipes_of(approach: Approach) -> list[Recipe]:
    every = (Recipe(*steps) for steps in product(*(getattr(approach, name) for name in STEPS)))
    return [
        one
        for one in every
        if not one.learner.samplers or {one.sampler.name, one.sampler.label} & {*one.learner.samplers}
    ]


def check_recipes(study: Study) -> None:
    for approach in study.approaches:
        problems = [one for one in study.problems if any(own is approach for own in study.approaches_to(one.key))]
        _check_approach(approach, problems)


def _check_approach(approach: Approach, problems: Sequence[Problem]) -> None:
    if prod(len(getattr(approach, name)) for name in STEPS) > MOST_COMBINATIONS:
        raise InputError(f"The study has more than {MOST_COMBINATIONS:,} models a problem, the limit. Split it.")
    if approach.training.tuner == "bayesian":
        require_extra("optuna", "optuna", "'tuner: bayesian'")
    known = {name for sampler in approach.samplers for name in (sampler.name, sampler.label)}
    for name in (name for learner in cast(tuple[Learner, ...], approach.learners) for name in learner.samplers or ()):
        if name not in known:
            raise InputError(f"A learner asks for the sampler '{name}', which the study lacks. {suggest(name, known)}")
    for recipe in recipes_of(approach):
        if fault := _fault_of(recipe, approach, problems):
            raise InputError(fault)
    for step in (step for name in STEPS for step in getattr(approach, name)):
        step.check_usable()


def _fault_of(recipe: Recipe, approach: Approach, problems: Sequence[Problem]) -> str | None:
    learner, sampler, _, remedy = recipe
    if approach.training.tuner == "grid":
        space = {(step.name, name): values for step in recipe for name, values in step.space.items()}
        for step, name in (place for place, values in space.items() if isinstance(values, Range)):
            return f"{step}'s '{name}' is a range, which a grid cannot go through. Set 'training: {{tuner: random}}'."
        if prod(map(len, space.values())) > MOST_COMBINATIONS:
            return f"{learner.label}'s grid is larger than {MOST_COMBINATIONS:,}. Set 'training: {{tuner: random}}'."
    if learner.scores == "log_hazards" and not all(problem.survival for problem in problems):
        return f"{learner.name} needs times to the event. Add 'survival' to the study."
    if learner.scores == "log_hazards" and sampler.makes_rows:
        return f"{sampler.name} makes rows that have no time to the event, which {learner.name} needs. Use oversample."
    if remedy.is_needed and not all(problem.has_dates for problem in problems):
        return f"The remedy '{remedy.label}' goes by calendar time. Name the column of dates as table.date."
    return None
