"""Tuning a whole recipe: the sampler's and the selector's settings together with the learner's."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from omop_plp.models.training.tuners import tuner_for
from omop_plp.models.training.tuning_task import Candidate, Trial, Tuned
from omop_plp.study.settings import Training

if TYPE_CHECKING:
    from omop_plp.models.training.recipe import Recipe


def tune(recipe: "Recipe", search: Callable[["Recipe"], Tuned], rules: Training, seed: int) -> Tuned:
    """Return the best of all settings tried. On a grid, a learner tries its own, since it can share fits."""
    steps = (recipe.sampler, recipe.selector, *[recipe.learner] * (rules.tuner != "grid"))
    space = {name: values for step in steps for name, values in step.space.items() if len(values) > 1}
    tuner = tuner_for(rules.tuner, space, seed, rules.trials)

    def every() -> Iterator[Tuned]:
        tuning_scores: dict[tuple, float] = {}
        while (settings := tuner.ask()) is not None:
            if (key := tuple(settings.values())) not in tuning_scores:
                yield (tuned := labelled(search(recipe.pinned(settings)), settings))
                tuning_scores[key] = tuned.best.tuning_score
            tuner.tell(tuning_scores[key])

    return best_of(every())


def labelled(tuned: Tuned, settings: Candidate) -> Tuned:
    def full(trial: Trial) -> Trial:
        return trial._replace(settings=settings | trial.settings)

    return tuned._replace(best=full(tuned.best), trials=list(map(full, tuned.trials)))


def best_of(searches: Iterable[Tuned]) -> Tuned:
    """Return the best search, with the trials of them all. The first wins a tie."""
    trials, best = [], None
    for tuned in searches:
        trials += tuned.trials
        best = tuned if best is None or tuned.best.tuning_score > best.best.tuning_score else best
    assert best
    return best._replace(trials=trials)
