"""A study, and the design of one of its models."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, InstanceOf, JsonValue, model_validator

from omop_plp.study.across_sites import Way
from omop_plp.study.base import Component, StoredComponent, Text, as_list
from omop_plp.study.characteristics import LISTS
from omop_plp.study.external import ExistingModel, ExternalModel, Origin
from omop_plp.study.model_key import DEFAULT_NAME, ProblemKey
from omop_plp.study.problem import CohortProblem, Problem
from omop_plp.study.settings import Method

# The lists of a study from which each model takes one item.
STEPS = ("learners", "samplers", "selectors", "remedies")


class Section(NamedTuple):
    """How a study file gives one part of its problems."""

    many: str
    one: str | None
    field: str  # of the problem


COHORT_SECTIONS = {
    "target": Section("targets", "target", "target_cohort"),
    "outcome": Section("outcomes", None, "outcome_cohort"),
    "population": Section("populations", "population", "rules"),
    "covariate_set": Section("covariate_sets", "covariates", "covariates"),
}
TABLE_SECTIONS = {"covariate_set": Section("covariate_sets", None, "columns")}
# Settings that a study gives once, and that an item of its `problems` may give otherwise.
SHARED_BY_PROBLEMS = ("table", "entries", "survival")
# Settings of the method that an item of `problems` may give otherwise, as it may the lists of steps.
OWN_SETTINGS = ("seed", "split", "preprocessing", "training")
UNNAMED = "study"


class Approach(Method):
    """Lists of steps, with the method by which a model is developed for every combination of them."""

    learners: tuple[InstanceOf[Component], ...]
    samplers: tuple[InstanceOf[Component], ...]
    selectors: tuple[InstanceOf[Component], ...]
    remedies: tuple[InstanceOf[Component], ...]

    def settings_as_written(self) -> dict[str, JsonValue]:
        steps = {name: [step.as_entry() for step in getattr(self, name)] for name in STEPS}
        return {**steps, **self.method.model_dump(mode="json")}


class Study(Approach):
    """A frozen, validated study: its problems, its lists of steps, and how models are developed.

    Make one with `load_study`.

    Attributes
    ----------
    name : str
        The study's title.
    problems : list of Problem
        Each has the names `target`, `outcome`, `population` and `covariate_set`, and their definitions.
    learners, samplers, selectors, remedies : tuple
        Each problem gets a model for every combination of these, unless it has its own.
    across_sites : tuple of str
        The ways, `pooled` and `combined`, in which a run on several databases also builds one model from them all.
    origin : Origin or None
        For an OHDSI specification, its `skipped` designs, its `other_modules` and the `differences` from R.

    Examples
    --------
    >>> windows = {"90d": {"risk_window": [1, 90]}, "1y": {}}
    >>> cohorts = {"target": "treated_depression", "outcomes": {"nausea": "nausea"}}
    >>> study = plp.load_study(cohorts | {"populations": windows})
    >>> study
    Study('study', problems=2, learners=['lasso'])
    >>> [problem.population for problem in study.problems]
    ['90d', '1y']
    """

    name: Text = UNNAMED
    across_sites: Annotated[tuple[Way, ...], BeforeValidator(as_list)] = ()
    problems: list[InstanceOf[Problem]] = Field(min_length=1)
    # For the problems that are not developed as the study says. All of one problem's have the same split and seed.
    own_approaches: dict[InstanceOf[ProblemKey], tuple[InstanceOf[Approach], ...]] = Field(default_factory=dict)
    external_models: dict[InstanceOf[ProblemKey], tuple[InstanceOf[ExternalModel], ...]] = Field(default_factory=dict)
    origin: InstanceOf[Origin] | None = None
    # They are files at this site, so a resolved study leaves them out. Results and packages hold the models themselves.
    existing_models: tuple[InstanceOf[ExistingModel], ...] = ()

    @model_validator(mode="after")
    def _has_the_dates_that_it_needs(self) -> Self:
        for problem in self.problems:
            is_by_time = self.method_of(problem.key).split.by == "time"
            if (is_by_time or self.evaluation.before_and_after) and not problem.has_dates:
                raise ValueError("this study goes by calendar time. Name the column of dates as table.date")
            if is_by_time:
                problem.require_split_by_time()
        return self

    def __repr__(self) -> str:
        learners = dict.fromkeys(learner.label for one in self.approaches for learner in one.learners)
        return f"Study({self.name!r}, problems={len(self.problems)}, learners={list(learners)})"

    __str__ = __repr__

    @property
    def is_stored(self) -> bool:
        """Whether it came in a model, a package or results. `load_study` makes such a study ready to run."""
        return isinstance(self.learners[0], StoredComponent)

    @property
    def cohort_problems(self) -> list[CohortProblem]:
        """Its problems, unless it is on a plain table."""
        return [one for one in self.problems if isinstance(one, CohortProblem)]

    @property
    def approaches(self) -> list[Approach]:
        """Every approach by which one of its problems is developed."""
        return list({id(one): one for problem in self.problems for one in self.approaches_to(problem.key)}.values())

    def approaches_to(self, problem: ProblemKey) -> tuple[Approach, ...]:
        """Return how a problem's models are developed. There is no approach if it only validates external models."""
        return self.own_approaches.get(problem, (self,))

    def method_of(self, problem: ProblemKey, learner: str | None = None) -> Method:
        """Return the method of the problem's learner that has this label, or else that of its first learner."""
        approaches = self.approaches_to(problem)
        having = (one for one in approaches if any(own.label == learner for own in one.learners))
        return next(having, approaches[0] if approaches else self).method

    def of_problems(self, problems: Sequence[Problem]) -> Self:
        return self.model_copy(update={"problems": list(problems), "origin": None})

    def renamed(self, keys: Mapping[ProblemKey, ProblemKey]) -> Self:
        """Return the study with a new key for each of its problems, which keep their own approaches."""
        own = {keys[key]: approaches for key, approaches in self.own_approaches.items() if key in keys}
        renamed = self.of_problems([one.named(keys[one.key]) for one in self.problems])
        return renamed.model_copy(update={"own_approaches": own})

    def with_problems_of(self, others: Iterable["Study"]) -> Self:
        """Return the study with the problems of others too. It has no approach to those."""
        known = {one.key for one in self.problems}
        added = {one.key: one for other in others for one in other.problems if one.key not in known}
        joined = self.of_problems([*self.problems, *added.values()])
        return joined.model_copy(update={"own_approaches": self.own_approaches | dict.fromkeys(added, ())})

    def without_characteristics(self) -> Self:
        """Return the study without its subgroups and its rows of Table 1, for work that reports neither."""
        return self.model_copy(update={"evaluation": self.evaluation.model_copy(update=dict.fromkeys(LISTS))})

    def resolved(self) -> dict[str, JsonValue]:
        """Return the study in the form of a study file, with every setting spelt out."""
        across: dict[str, JsonValue] = {"across_sites": list(self.across_sites)} if self.across_sites else {}
        return {"name": self.name, **self._problems_as_written(), **across, **self.settings_as_written()}

    def _approaches_as_written(self, problem: ProblemKey) -> list[dict[str, JsonValue]]:
        if not self.own_approaches.get(problem):
            return [{}]
        usual = self.settings_as_written()
        return [
            {name: given for name, given in one.settings_as_written().items() if given != usual[name]}
            for one in self.own_approaches[problem]
        ]

    def _problems_as_written(self) -> dict[str, JsonValue]:
        first, sections = self.problems[0], COHORT_SECTIONS if self.cohort_problems else TABLE_SECTIONS
        written: dict[str, JsonValue] = {}
        for part, section in sections.items():
            by_name = {getattr(one, part): one for one in self.problems}
            named = {
                name: one.model_dump(mode="json", include={section.field})[section.field]
                for name, one in by_name.items()
            }
            if list(named) != [DEFAULT_NAME] or part == "outcome":
                written[section.many] = named
            elif section.one:
                written[section.one] = named[DEFAULT_NAME]
        shared = [name for name in SHARED_BY_PROBLEMS if hasattr(first, name)]
        written |= first.model_dump(mode="json", include=set(shared))
        listed: list[JsonValue] = [
            one.key._asdict()
            | one.model_dump(
                mode="json", include={name for name in shared if getattr(one, name) != getattr(first, name)}
            )
            | own
            for one in self.problems
            for own in self._approaches_as_written(one.key)
        ]
        names = (dict.fromkeys(getattr(one, part) for one in self.problems) for part in COHORT_SECTIONS)
        every = [ProblemKey(outcome, target, *rest)._asdict() for target, outcome, *rest in product(*names)]
        is_implied = listed == every and (self.cohort_problems or first.population == DEFAULT_NAME)
        return written if is_implied else written | {"problems": listed}


class Design(Method):
    """Everything that defines one model, apart from the data that it was developed on."""

    problem: InstanceOf[Problem]
    steps: tuple[InstanceOf[Component], ...]  # one item of each of the lists `STEPS`
    study_name: str = UNNAMED  # for reports on the model alone

    @classmethod
    def of(cls, method: Method, problem: Problem, steps: Sequence[Component]) -> "Design":
        stored = tuple(step.stored() for step in steps)
        return cls(problem=problem, steps=stored, **dict(method.method))

    @classmethod
    def of_study(cls, study: Study) -> "Design":
        """Return the design of a study of one model. Raise ValueError for any other."""
        (problem,), steps = study.problems, [step for name in STEPS for step in getattr(study, name)]
        if len(steps) != len(STEPS):
            raise ValueError("a model's study has several learners, samplers, selectors or remedies")
        return cls.of(study, problem, steps).model_copy(update={"study_name": study.name})

    @property
    def covariates(self) -> list[StoredComponent]:
        """The covariate families that the model needs, if it is on OMOP."""
        return [one.stored() for one in self.problem.families]

    @property
    def predictors(self) -> dict[str, str]:
        """The kind of each column that the model reads, if it is on a plain table."""
        return self.problem.predictors or {}

    def as_study(self) -> Study:
        lists: dict[str, Any] = {name: (step,) for name, step in zip(STEPS, self.steps, strict=True)}
        return Study.model_construct(name=self.study_name, problems=[self.problem], **lists, **dict(self.method))


def joined_names(names: Iterable[str]) -> str:
    """Return one title for the work of several studies."""
    return "; ".join(dict.fromkeys(name for name in names if name != UNNAMED)) or UNNAMED
