"""A random forest."""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt

from omop_plp._utils.cores import Cores
from omop_plp._utils.hashing import derive_seed
from omop_plp.models.learners.grid import GridLearner, PreparedFold, Share
from omop_plp.models.predictors import Forest, Predictor
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.tuning_task import Candidate, TuningTask
from omop_plp.models.trees.growing import Tree, TreeBuilder, bootstrap
from omop_plp.study.choices import Choice

_PILOT_TREES = 30
# On fewer rows, pilot forests often pick the wrong shape, and save only seconds.
_FEWEST_FOR_PILOTS = 20_000
# Between them, a hundred trees of this many rows see every row of a large table many times.
_ROWS_OF_A_LIGHT_TREE = 25_000

# How many columns each split chooses among.
MaxFeatures = PositiveInt | Literal["sqrt", "log2", "all"]
# A setting that is left out of a model's design unless it is given, so that stored designs still compare as equal.
UNLESS_GIVEN = Field(None, exclude_if=lambda values: values is None)


class TreeCache:
    """Grows each tree of a sample once, so that a forest can go on from its pilot's trees."""

    def __init__(self, sample: Sample) -> None:
        self.builder, self._labels, self._copies = TreeBuilder(sample), 1.0 * sample.labels, sample.drawn
        self._weight_of_a_copy = sample.weights / sample.copies
        self._grown: dict[Hashable, Tree] = {}

    def tree(self, seed: int, max_samples: float | None, **settings: Any) -> Tree:
        key = (seed, max_samples, *settings.values())
        if key not in self._grown:
            weights = _draws(self._copies, seed, max_samples) * self._weight_of_a_copy
            self._grown[key] = self.builder.tree(self._labels, weights, seed, **settings)[0]
        return self._grown[key]


class RandomForest(GridLearner):
    known_as: ClassVar[str] = "random_forest"
    wording: ClassVar[str] = "random forests"
    fills_spare_cores: ClassVar[bool] = True

    n_estimators: Choice[PositiveInt] = (100,)
    max_depth: Choice[PositiveInt] = (17,)
    min_samples_split: Choice[Annotated[int, Field(ge=2)]] = (2, 5)
    min_samples_leaf: Choice[PositiveInt] = (1, 10)
    max_samples: Choice[Share] = (1.0, 0.9)
    max_features: Choice[MaxFeatures] | None = UNLESS_GIVEN
    bootstrap: Choice[bool] | None = UNLESS_GIVEN

    def lighter_for(self, rows: int) -> Self:
        # A power of 2 does not tell the number of rows, which a shared model's settings must not.
        most = 2.0 ** round(math.log2(_ROWS_OF_A_LIGHT_TREE / rows))
        return self.model_copy(update={"max_samples": tuple(min(share, most) for share in self.max_samples)})

    def prepare(self, sample: Sample) -> TreeCache:
        return TreeCache(sample)

    def shared_fit(self, candidate: Candidate) -> Hashable:
        return (
            candidate["max_depth"],
            candidate["min_samples_leaf"],
            _share_drawn(candidate),
            candidate.get("max_features"),
        )

    def fit(self, prepared: TreeCache, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        settings = {name: candidates[0][name] for name in ("max_depth", "min_samples_leaf")}
        settings |= {
            "max_samples": _share_drawn(candidates[0]),
            "max_features": candidates[0].get("max_features", "sqrt"),
        }
        settings["min_samples_split"] = min(one["min_samples_split"] for one in candidates)
        count = max(one["n_estimators"] for one in candidates)
        trees = cores.map(lambda number: prepared.tree(derive_seed(seed, number), **settings), range(count))
        # Smaller nodes are never split anyway, so candidates that differ only below this size are one forest.
        sample = prepared.builder.sample
        least = 2 * max(settings["min_samples_leaf"], sample.min_leaf_persons)
        forest = cache(lambda size, to_split: _forest_of(trees[:size], to_split, sample.width))
        return [forest(one["n_estimators"], max(one["min_samples_split"], least)) for one in candidates]

    def rows_of_tree(self, sample: Sample, seed: int, chosen: Candidate, number: int) -> np.ndarray:
        return np.flatnonzero(_draws(sample.drawn, derive_seed(seed, number), _share_drawn(chosen)))

    def shortlist(self, task: TuningTask, folds: list[PreparedFold]) -> list[Candidate]:
        """Return the candidates with the tree shape that does best in small pilot forests, whose trees are then
        reused."""
        candidates = self.candidates()
        shapes: dict[Hashable, Candidate] = {}
        for one in candidates:
            # Sample sizes this close differ by less than the noise between two seeds.
            shapes.setdefault(self.shared_fit(one | {"max_samples": 2 ** round(math.log2(one["max_samples"]))}), one)
        if len(task.whole.labels) < _FEWEST_FOR_PILOTS:
            return [one for one in candidates if self.shared_fit(one) in map(self.shared_fit, shapes.values())]
        full = max(self.n_estimators)
        half = max(min(_PILOT_TREES, full) // 2, 1)
        pilots = [shape | {"n_estimators": count} for shape in shapes.values() for count in (half, 2 * half)]
        tuning_scores = [task.tuning_score(scores) for scores in self.held_out_scores(task, folds, pilots)]
        # Noisy trees gain most from being many. A forest's shortfall goes as one over its size.
        smaller, larger = np.reshape(tuning_scores, (-1, 2)).T
        winner = list(shapes.values())[int(np.argmax(larger + (larger - smaller) * (1 - 2 * half / full)))]
        return [one for one in candidates if self.shared_fit(one) == self.shared_fit(winner)]


def _forest_of(trees: list[Tree], min_samples_split: int, width: int) -> Forest:
    forest = Forest.joined(0.0, width, [tree.for_joining(min_samples_split) for tree in trees])
    return replace(forest, value=forest.value.clip(0, 1))  # The sums of an inner node have rounding errors.


def _share_drawn(candidate: Candidate) -> float | None:
    """Return the size of a tree's bootstrap sample, as a share of the rows, or None if it has every row once."""
    return candidate["max_samples"] if candidate.get("bootstrap", True) else None


def _draws(copies: np.ndarray, seed: int, share: float | None) -> np.ndarray:
    """Return how often each row is in a tree's sample. `copies` has each row's number once for each of its copies."""
    if share is None:
        return np.bincount(copies)
    return bootstrap(copies, copies[-1] + 1, max(int(share * len(copies)), 1), seed)
