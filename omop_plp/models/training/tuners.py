"""Which settings to try next: all of them, some at random, or those that Optuna's Parzen estimator favours."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from omop_plp.models.training.tuning_task import Candidate
from omop_plp.study.base import combinations_of
from omop_plp.study.choices import LogRange, Range

Space = Mapping[str, tuple]


class Tuner:
    """Goes through the grid."""

    def __init__(self, space: Space, seed: int, trials: int) -> None:
        self._waiting = iter(self._plan(space, seed, trials))

    def ask(self) -> Candidate | None:
        return next(self._waiting, None)

    def tell(self, tuning_score: float) -> None:
        """Record the tuning score of the candidate that was last asked for."""

    def _plan(self, space: Space, seed: int, trials: int) -> Any:
        return combinations_of(space)


class RandomTuner(Tuner):
    def _plan(self, space: Space, seed: int, trials: int) -> Any:
        """Yield random candidates without repeats. A longer search starts as a shorter one does."""
        rng, seen = np.random.default_rng(seed), set[tuple]()
        for _ in range(100 * trials):
            candidate = {name: _drawn(values, rng) for name, values in space.items()}
            if len(seen) < trials and (key := tuple(candidate.values())) not in seen:
                seen.add(key)
                yield candidate


class BayesianTuner(Tuner):
    def tell(self, tuning_score: float) -> None:
        self._study.tell(self._asked, tuning_score)

    def _plan(self, space: Space, seed: int, trials: int) -> Any:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=int(np.clip(trials // 3, 2, 10)))
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        seen = set[tuple]()
        # Among few values it often asks for the same again. That costs nothing, so it is no trial.
        for _ in range(10 * trials):
            self._asked = self._study.ask()
            yield (candidate := {name: self._suggested(name, values) for name, values in space.items()})
            seen.add(tuple(candidate.values()))
            if len(seen) == trials:
                return

    def _suggested(self, name: str, values: tuple) -> Any:
        if not isinstance(values, Range):
            return sorted(values)[self._asked.suggest_int(name, 0, len(values) - 1)]
        suggest = self._asked.suggest_int if isinstance(values[0], int) else self._asked.suggest_float
        return _short(suggest(name, *values, log=isinstance(values, LogRange)), values)


def tuner_for(kind: str, space: Space, seed: int, trials: int) -> Tuner:
    """Return the tuner. If there are enough trials for the whole grid, it goes through the grid."""
    is_finite = not any(isinstance(values, Range) for values in space.values())
    if kind == "grid" or (is_finite and prod(map(len, space.values())) <= trials):
        return Tuner(space, seed, trials)
    return (BayesianTuner if kind == "bayesian" else RandomTuner)(space, seed, trials)


def _drawn(values: tuple, rng: np.random.Generator) -> Any:
    if not isinstance(values, Range):
        return values[rng.integers(len(values))]
    low, high = values
    reach = high + isinstance(low, int)
    drawn = low * (reach / low) ** rng.random() if isinstance(values, LogRange) else rng.uniform(low, reach)
    return _short(int(drawn) if isinstance(low, int) else drawn, values)


def _short(value: Any, within: tuple) -> Any:
    """Return the value to three digits, as results record it, so that a setting can be copied from them."""
    return value if isinstance(value, int) else min(max(float(f"{value:.3g}"), within[0]), within[1])
