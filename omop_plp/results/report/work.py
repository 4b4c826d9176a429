"""What kind of work a report describes: development, validation, monitoring, or any mix of them over several sites.

It is read from what the results hold, and not from what the study asked for. A validating site has the whole study, but
developed none of its models, and a task that was skipped did not happen.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import pandas as pd
from pydantic import ValidationError

from omop_plp.evaluation.tables import NOT_A_RISK
from omop_plp.models import learners
from omop_plp.models.learners.base import Learner
from omop_plp.models.preprocess import samplers, selectors
from omop_plp.models.training import remedies
from omop_plp.models.training.recipe import Recipe
from omop_plp.results.report.criteria import competing_events
from omop_plp.results.sharing.aggregates import Aggregates
from omop_plp.study.across_sites import BuiltFrom
from omop_plp.study.base import Component, Registry, Step
from omop_plp.study.model_key import MODEL, ModelKey, ProblemKey
from omop_plp.study.problem import Problem, TableProblem
from omop_plp.study.settings import SplitRules
from omop_plp.study.study import Approach

_Step = TypeVar("_Step", bound=Step)
_UNCORRECTED = "correction_intercept == 0 and correction_slope == 1"

# How a model's performance was estimated in the database where it was developed.
Testing = Literal["held_out", "temporal", "nested", "untested"]


class Developed(NamedTuple):
    """A model whose development is in these results."""

    key: ModelKey
    approach: Approach
    recipe: Recipe  # as it was fitted, so without a sampler whose ratio the data already met


class Received(NamedTuple):
    """A model that was only applied."""

    key: ModelKey
    existing_from: str
    source: str
    is_updated: bool  # before it was received

    @property
    def origin(self) -> str:
        """The database that it was developed on, or `published`."""
        return self.existing_from or self.key.developed_on

    @property
    def is_existing(self) -> bool:
        """Whether it comes from outside the study, and so has predictors of its own."""
        return bool(self.existing_from) or self.origin == "published"


def testing_of(split: SplitRules) -> Testing:
    if split.outer_folds:
        return "nested"
    if split.by == "time":
        return "temporal"
    return "held_out" if split.test_fraction else "untested"


@dataclass(frozen=True)
class Work:
    shared: Aggregates

    @cached_property
    def developed(self) -> list[Developed]:
        """Only a development has cross-validated metrics. They keep their rows even where they are withheld."""
        found, recipes = [], dict[tuple[object, ...], Recipe]()
        for key, row in self._models.items():
            approaches = self.shared.study.approaches_to(key.problem) if key in self._cross_validated else ()
            if approach := next((one for one in approaches if key.learner in _labels(one)), None):
                sampler = str(key.sampler if row["sampling"] == "applied" else "none")
                labels = key.learner, sampler, key.selector, key.remedy
                if (place := (id(approach), *labels)) not in recipes:
                    recipes[place] = _recipe(approach, *labels)
                found.append(Developed(key, approach, recipes[place]))
        return found

    @cached_property
    def received(self) -> list[Received]:
        return [
            Received(key, str(row["existing_from"]), str(row["source"]), row["sampling"] == "updated")
            for key, row in self._models.items()
            if key not in self._cross_validated and (row["existing_from"] or not self.is_across_sites(key))
        ]

    @cached_property
    def built_across_sites(self) -> list[ModelKey]:
        return [key for key in self._models if self.is_across_sites(key)]

    def is_across_sites(self, key: ModelKey) -> bool:
        return BuiltFrom.of(key.developed_on, self.shared.about.databases).way != "site"

    @cached_property
    def developed_on(self) -> list[str]:
        return list(dict.fromkeys(one.key.developed_on for one in self.developed if not self.is_across_sites(one.key)))

    @cached_property
    def validated_on(self) -> list[str]:
        validated = set(self.metrics_of("external").evaluated_on)
        return [name for name in self.shared.about.databases if name in validated]

    @cached_property
    def monitored_on(self) -> list[str]:
        return self.shared.tables["periods"].evaluated_on.unique().tolist()

    @property
    def is_evaluated(self) -> bool:
        """Whether the report has more than monitoring to show."""
        return len(self.shared.tables["metrics"]) > 0 or not self.monitored_on

    @cached_property
    def testings(self) -> set[Testing]:
        return {testing_of(one.approach.split) for one in self.developed}

    def testing_of(self, problem: ProblemKey) -> Testing | None:
        """Return how a problem's models were tested, or None if the study has no approach to it."""
        approaches = self.shared.study.approaches_to(problem)
        return testing_of(approaches[0].split) if approaches else None

    @cached_property
    def problems(self) -> list[Problem]:
        """The problems that have a model, or all of them if none has."""
        keys, every = {key.problem for key in self._models}, self.shared.study.problems
        return [one for one in every if one.key in keys] or every

    @property
    def is_omop(self) -> bool:
        return bool(self.shared.study.cohort_problems)

    @property
    def is_survival(self) -> bool:
        return any(one.survival for one in self.problems)

    @property
    def has_competing_events(self) -> bool:
        return any(competing_events(one) for one in self.problems)

    @property
    def knows_persons(self) -> bool:
        """Whether it is known which rows are of one person."""
        return all(one.table.id for one in self.problems if isinstance(one, TableProblem))

    @cached_property
    def sampled(self) -> set[ModelKey]:
        """The models that were fitted on rebalanced rows."""
        return {key for key, row in self._models.items() if row["sampling"] == "applied"}

    @cached_property
    def corrected(self) -> set[ModelKey]:
        """The models whose risks were corrected for sampling. A Cox model never is."""
        # A received model's learner is known only by its label, so a Cox model also shows by its correction.
        cox = _keys(self.shared.tables["models"].query(_UNCORRECTED)) if self.is_survival else set()
        study = self.shared.study
        labels = {one.label for approach in (study, *study.approaches) for one in approach.learners if _is_cox(one)}
        return {key for key in self.sampled - cox if key.learner not in labels}

    @cached_property
    def gives_risks(self) -> bool:
        """Whether any model gives risks, and not just points."""
        ratios = self.shared.tables["metrics"].query("metric == 'observed_expected'")
        return ratios.empty or bool((ratios.note != NOT_A_RISK.note).any())

    @cached_property
    def sections(self) -> set[str]:
        """The ids of the report's sections to which the checklists can link."""
        shown = {
            "drift": self.monitored_on,
            "sites": self.validated_on,
            "characteristics": self.has("table_one"),
            **dict.fromkeys(("models", "sampling", "sample-size"), self.is_evaluated),
        }
        return {"participants", *(name for name, is_shown in shown.items() if is_shown)}

    def has(self, table: str) -> bool:
        return len(self.shared.tables[table]) > 0

    def metrics_of(self, split: str) -> pd.DataFrame:
        """Return one row for each evaluation of this split."""
        return self._evaluations[self._evaluations.split == split]

    @cached_property
    def _evaluations(self) -> pd.DataFrame:
        return self.shared.tables["metrics"].query("metric == 'auroc'")

    @cached_property
    def _cross_validated(self) -> set[ModelKey]:
        return _keys(self.metrics_of("cv"))

    @cached_property
    def _models(self) -> dict[ModelKey, dict[str, object]]:
        table = self.shared.tables["models"][[*MODEL, "sampling", "existing_from", "source"]]
        return {ModelKey.of(row): row for row in table.to_dict("records")}


def _keys(table: pd.DataFrame) -> set[ModelKey]:
    return {ModelKey(*names) for names in table[list(MODEL)].itertuples(index=False)}


def _is_cox(learner: Component) -> bool:
    return getattr(learners.REGISTRY.kinds.get(learner.name), "scores", "") == "log_hazards"


def _labels(approach: Approach) -> list[str]:
    return [one.label for one in approach.learners]


def _recipe(approach: Approach, learner: str, sampler: str, selector: str, remedy: str) -> Recipe:
    return Recipe(
        _step(approach.learners, learner, learners.REGISTRY, Learner),
        _step(approach.samplers, sampler, samplers.REGISTRY, samplers.Sampler),
        _step(approach.selectors, selector, selectors.REGISTRY, selectors.Selector),
        _step(approach.remedies, remedy, remedies.REGISTRY, remedies.Remedy),
    )


def _step(steps: tuple[Component, ...], label: str, registry: Registry, base: type[_Step]) -> _Step:
    """Return the stored step with this label as its own class. One from a later release has only its label."""
    for stored in (one.stored() for one in steps):
        with suppress(KeyError, ValidationError):
            step = registry.kinds[stored.name].model_validate(stored.settings | {"name": stored.name})
            if step.label == label and isinstance(step, base):
                return step
    return base(name=label)
