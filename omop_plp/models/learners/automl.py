"""An automatic search over five families of learners, and stacks of what it finds (Kagerbauer et al. 2024)."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import ClassVar

import numpy as np
from pydantic import Field

from omop_plp._utils.grouping import grouped
from omop_plp._utils.hashing import derive_seed
from omop_plp.models.learners.base import Learner, Scores
from omop_plp.models.learners.boosting import XGBoost
from omop_plp.models.learners.forest import RandomForest
from omop_plp.models.learners.mlp import NeuralNetwork
from omop_plp.models.learners.penalised import ElasticNet
from omop_plp.models.learners.trees import GradientBoosting
from omop_plp.models.preprocess.sample import Fold, KeptSample, Summary
from omop_plp.models.training.stacking import stacked
from omop_plp.models.training.tuners import Tuner, tuner_for
from omop_plp.models.training.tuning import labelled
from omop_plp.models.training.tuning_task import Candidate, Tuned, TuningTask
from omop_plp.study.choices import LogRange, Range

# Each family's first try, cheapest first, and the space of its later ones. A list within a try is nearly free.
_FAMILIES: dict[str, tuple[type[Learner], Candidate, dict[str, tuple]]] = {
    "elastic_net": (ElasticNet, {"l1_ratio": 0.5, "n_lambdas": 30}, {"l1_ratio": (0.02, 0.1, 1.0)}),
    "xgboost": (
        XGBoost,
        {"n_estimators": [25, 50, 100, 200], "max_depth": 3, "learning_rate": 0.08, "colsample_bytree": 0.3}
        | {"reg_lambda": 5},
        {"max_depth": Range((1, 7)), "learning_rate": LogRange((0.03, 0.2)), "min_child_weight": LogRange((0.5, 10.0))}
        | {"colsample_bytree": LogRange((0.1, 0.8)), "reg_lambda": LogRange((1.0, 50.0))},
    ),
    "neural_network": (
        NeuralNetwork,
        {},
        {"units": (16, 32, 64), "alpha": LogRange((0.01, 3.0)), "learning_rate": LogRange((0.001, 0.01))},
    ),
    "random_forest": (
        RandomForest,
        {"max_depth": 12, "min_samples_split": 2, "min_samples_leaf": 5, "max_samples": 0.5},
        {"max_depth": Range((5, 20)), "min_samples_leaf": LogRange((1, 30)), "max_samples": Range((0.3, 1.0))},
    ),
    "gradient_boosting": (
        GradientBoosting,
        {"n_estimators": [25, 50, 100], "learning_rate": 0.08, "max_features": 0.1},
        {"max_depth": Range((2, 5)), "learning_rate": LogRange((0.03, 0.2)), "max_features": LogRange((0.03, 0.3))},
    ),
}
# After the first round, each trial goes to the family of this rank, so better families get more trials.
_TURNS = (0, 1, 0, 2, 0, 1, 3, 0, 1, 2, 4)
_DEFAULT_TRIALS, _MOST_TRIALS, _STRONGEST = 20, 500, 100


class AutoML(Learner):
    """Which trial comes next never depends on the clock, so `trials` replays a search that `seconds` cut short."""

    known_as: ClassVar[str] = "automl"
    wording: ClassVar[str] = "an automatic search with stacking"
    scores: ClassVar[Scores] = "unscaled"
    libraries: ClassVar[tuple[str, ...]] = tuple(name for kind, *_ in _FAMILIES.values() for name in kind.libraries)

    trials: int | None = Field(None, ge=1, le=_MOST_TRIALS)
    seconds: float | None = Field(None, gt=0)

    def tune(self, task: TuningTask) -> Tuned:
        folds = [Fold(*(KeptSample(**vars(sample)) for sample in fold)) for fold in task.folds]
        task = replace(task, folds=folds, make_whole=partial(KeptSample, **vars(task.whole)))
        found = list(self._search(task))
        family_bests = _best_of_each_family(found)
        # Until a family has had a second trial, the two stacks would be the same.
        groups = {"all": found} | ({"best of each family": family_bests} if len(family_bests) < len(found) else {})
        stacks = [
            labelled(stacked(members, task), {"family": "stack", "of": name})
            for name, members in groups.items()
            if len(members) > 1
        ]
        # A stack's tuning score is cross-validated, whereas the best single model's is the luckiest of many.
        best = max(stacks or found, key=lambda tuned: tuned.best.tuning_score)
        best = labelled(best, {"trials": len(found)})
        listed = [best.best if tuned.refit is best.refit else tuned.best for tuned in (*stacks, *found)]
        spreads = Summary.of(task.whole, task.whole.cells()).spreads
        strongest = task.cores.map(lambda one: (one.best.settings["family"], _strongest(one, spreads)), family_bests)
        return best._replace(trials=listed, strongest=dict(strongest))

    def _search(self, task: TuningTask) -> Iterator[Tuned]:
        kind = "bayesian" if task.rules.tuner == "bayesian" else "random"
        tuners = {
            name: tuner_for(kind, space, derive_seed(task.seed, name), _MOST_TRIALS)
            for name, (*_, space) in _FAMILIES.items()
        }
        trials = self.trials or (_MOST_TRIALS if self.seconds else _DEFAULT_TRIALS)
        # The first tries do not depend on each other, so they run side by side unless each must be timed.
        first_round = task.cores.map(lambda name: _tried(name, {}, task), [] if self.seconds else [*_FAMILIES][:trials])
        tuning_scores, longest, started = dict[str, float](), dict[str, float](), time.monotonic()
        for number in range(trials):
            name, settings = _next_try(number, tuning_scores, tuners)
            began, expected = time.monotonic(), longest.get(name, max(longest.values(), default=0))
            if number and self.seconds and (began - started + expected) * _with_refits(task) > self.seconds:
                return
            tuned = first_round[number] if number < len(first_round) else _tried(name, settings, task)
            if settings:
                tuners[name].tell(tuned.best.tuning_score)
            tuning_scores[name] = max(tuning_scores.get(name, -np.inf), tuned.best.tuning_score)
            longest[name] = max(longest.get(name, 0), time.monotonic() - began)
            yield labelled(tuned, {"family": name})


def _next_try(number: int, tuning_scores: dict[str, float], tuners: dict[str, Tuner]) -> tuple[str, Candidate]:
    if number < len(_FAMILIES):
        return list(_FAMILIES)[number], {}
    ranked = sorted(tuning_scores, key=lambda name: -tuning_scores[name])
    turn = _TURNS[(number - len(_FAMILIES)) % len(_TURNS)]
    tries = ((name, tuners[name].ask()) for name in ranked[turn:] + ranked[:turn])
    return next((name, settings) for name, settings in tries if settings is not None)


def _with_refits(task: TuningTask) -> float:
    """Return the whole time as a multiple of the search's time, allowing for the models that are refitted."""
    return 1.05 + 0.5 / (len(task.folds) - task.repeats)


def _tried(name: str, settings: Candidate, task: TuningTask) -> Tuned:
    family, first, _ = _FAMILIES[name]
    learner = family.model_validate({"name": name} | first | settings)
    learner = learner if task.exhaustive else learner.lighter_for(len(task.whole.labels))
    exhaustive = replace(task, rules=task.rules.model_copy(update={"search": "exhaustive"}))
    tuned = learner.tune(task if learner.is_linear else exhaustive)
    return tuned._replace(refit=cache(tuned.refit))


def _best_of_each_family(found: list[Tuned]) -> list[Tuned]:
    """XGBoost's refit is long and has one thread, so the order of the families, which starts it early, is kept."""
    by_family = grouped(found, lambda tuned: tuned.best.settings["family"])
    return [max(own, key=lambda tuned: tuned.best.tuning_score) for own in by_family.values()]


def _strongest(tuned: Tuned, spreads: np.ndarray) -> np.ndarray:
    weights = tuned.refit().predictor.weights(spreads)
    return np.argsort(-weights, kind="stable")[: min(np.count_nonzero(weights), _STRONGEST, max(len(weights) // 4, 1))]
