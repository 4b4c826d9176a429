"""Names the parts of a specification's designs, and gathers the designs into one study file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import Any

from omop_plp._utils.grouping import grouped
from omop_plp.interop.specifications.methods import Recipe
from omop_plp.study.model_key import DEFAULT_NAME, ProblemKey

# R validates a model only where there are this many events.
_FEWEST_EVENTS_TO_VALIDATE = 10


@dataclass
class Request:
    """One design in the form of a study file. It has a `recipe` or a model to `validate`, unless it is skipped."""

    target: str
    outcome: str
    label: str  # of its learner or its model
    is_validation: bool
    target_cohort: Any = None
    outcome_cohort: Any = None
    rules: Any = None
    of_rows: Any = None  # the settings `entries` and `survival`
    covariates: Any = None
    covariates_id: str = ""  # the same for the same covariates, and much shorter
    recipe: Recipe | None = None
    validate: Any = None
    reason_to_skip: str | None = None
    population: str = DEFAULT_NAME
    covariate_set: str = DEFAULT_NAME

    @property
    def key(self) -> ProblemKey:
        return ProblemKey(self.outcome, self.target, self.population, self.covariate_set)


class _Names:
    """Gives each meaning the name that it asks for, with a number if another meaning has that name."""

    def __init__(self) -> None:
        self.by_meaning: dict[str, str] = {}

    def of(self, meaning: object, wanted: str) -> str:
        if (key := repr(meaning)) not in self.by_meaning:
            names = (wanted if number == 1 else f"{wanted}_{number}" for number in count(1))
            self.by_meaning[key] = next(name for name in names if name not in self.by_meaning.values())
        return self.by_meaning[key]


def name_parts(requests: Sequence[Request]) -> None:
    """Name each population, covariate set and learner. A study's only population or covariate set needs no name."""
    populations, sets, splits = _Names(), _Names(), dict[Any, list[Any]]()
    for one in (one for one in requests if one.rules):
        # A problem has one split, so the same problem with another split is another population.
        seen = splits.setdefault(repr((one.target, one.outcome, one.rules, one.of_rows, one.covariates_id)), [])
        if one.recipe and one.recipe.split not in seen:
            seen.append(one.recipe.split)
        meaning = one.rules, one.of_rows, seen.index(one.recipe.split) if one.recipe else 0
        one.population = populations.of(meaning, _population_name(one))
    for one in (one for one in requests if one.covariates):
        one.covariate_set = sets.of(one.covariates_id, f"set_{len(sets.by_meaning) + 1}")
    learners = _Names()
    for one in requests:
        if len(populations.by_meaning) == 1:
            one.population = DEFAULT_NAME
        if len(sets.by_meaning) == 1:
            one.covariate_set = DEFAULT_NAME
        if one.recipe:
            one.label = learners.of((one.recipe.learner, one.recipe.fitting), one.recipe.learner.name)


def _population_name(request: Request) -> str:
    first, last = (
        f"end{day:+}" if request.rules[f"{side}_anchor"] == "cohort_end" else day
        for side, day in zip(("start", "end"), request.rules["risk_window"], strict=True)
    )
    entries = request.of_rows["entries"]
    dates = [f"_{key[:-5]}_{entries[key].replace('-', '')}" for key in ("from_date", "before_date") if key in entries]
    return f"days_{first}_to_{last}{''.join(dates)}{'_survival' if request.of_rows['survival'] else ''}"


def study_file(name: str, requests: Sequence[Request]) -> dict[str, Any]:
    """Return the study that has exactly these designs. What most of them have in common is said once."""
    content: dict[str, Any] = {"name": name}
    for section, part, field in (
        ("targets", "target", "target_cohort"),
        ("outcomes", "outcome", "outcome_cohort"),
        ("populations", "population", "rules"),
        ("covariate_sets", "covariate_set", "covariates"),
    ):
        content[section] = {getattr(one, part): getattr(one, field) for one in requests}
    names = {part: list(dict.fromkeys(getattr(one, part) for one in requests)) for part in ProblemKey._fields}
    for many, one in (("populations", "population"), ("covariate_sets", "covariates")):
        if list(content[many]) == [DEFAULT_NAME]:
            content = {
                one if key == many else key: own[DEFAULT_NAME] if key == many else own for key, own in content.items()
            }
    items = [(key, item) for key, own in grouped(requests, lambda one: one.key).items() for item in _items(own)]
    usual = {
        setting: _commonest([item[setting] for _, item in items if setting in item])
        for setting in dict.fromkeys(setting for _, item in items for setting in item if setting != "validate")
    }
    # An item's settings are laid over the study's, so the study may have none that an item lacks.
    for setting in usual.keys() & {"preprocessing", "training"}:
        every = [item[setting] for _, item in items if setting in item]
        usual[setting] = {key: value for key, value in usual[setting].items() if all(key in own for own in every)}
    problems = []
    for alike in grouped(items, lambda pair: repr(pair[1])).values():
        own = {setting: given for setting, given in alike[0][1].items() if given != usual.get(setting)}
        problems += [chosen | own for chosen in _as_few_items([key for key, _ in alike], names)]
    content |= {
        setting: given for setting, given in usual.items() if given not in (False, ["none"]) or setting == "seed"
    }
    content["minimum_events"] = {"external": _FEWEST_EVENTS_TO_VALIDATE}
    return content if problems == [{}] else content | {"problems": problems}


def _items(requests: list[Request]) -> list[dict[str, Any]]:
    """Return the settings of each item that one problem needs."""
    of_rows, items = requests[0].of_rows, dict[str, dict[str, Any]]()
    recipes = [(one.label, one.recipe) for one in requests if one.recipe]
    for label, own in grouped(recipes, lambda pair: pair[0]).items():
        (name, settings, *_), _, split, fitting, _ = own[0][1]
        learner = {name: settings if label == name else {"called": label} | settings}
        rest = {"samplers": _distinct([recipe.sampler for _, recipe in own]), **split, **fitting}
        items.setdefault(repr(rest), {**of_rows, "learners": [], **rest})["learners"].append(learner)
    models = []
    for same in grouped((one.validate for one in requests if one.validate), lambda model: model["model"]).values():
        updates = _distinct([update for model in same for update in model["update"]])
        models.append({key: value for key, value in (same[0] | {"update": updates}).items() if value})
    return [*items.values(), *([of_rows | {"validate": models}] if models else [])]


def _as_few_items(keys: list[ProblemKey], names: dict[str, list[str]]) -> list[dict[str, Any]]:
    """Return items that list exactly these problems. An item stands for every combination of its names."""
    used = {part: list(dict.fromkeys(getattr(key, part) for key in keys)) for part in names}
    if prod(map(len, used.values())) > len(keys):
        return [item for key in keys for item in _as_few_items([key], names)]
    return [{part: own[0] if len(own) == 1 else own for part, own in used.items() if len(own) < len(names[part])}]


def _distinct(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())


def _commonest(values: list[Any]) -> Any:
    counts = Counter(map(repr, values))
    return max(values, key=lambda value: counts[repr(value)])
