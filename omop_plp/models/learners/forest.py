"""A random forest of scikit-learn's trees."""

import math
from collections.abc import Hashable
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveInt

from omop_plp._utils.cores import Cores
from omop_plp._utils.hashing import derive_seed
from omop_plp.data.sparse import SparseRows
from omop_plp.models.learners.grid import GridLearner, PreparedFold, Share
from omop_plp.models.predictors import Forest, Predictor
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.tuning_task import Candidate, TuningTask
from omop_plp.study.choices import Choice

_PILOT_TREES = 30
# On fewer rows, pilot forests often pick the wrong shape, and save only seconds.
_FEWEST_FOR_PILOTS = 20_000

# How many columns each split chooses among.
MaxFeatures = PositiveInt | Literal["sqrt", "log2", "all"]
# A setting that is left out of a model's design unless it is given, so that stored designs still compare as equal.
UNLESS_GIVEN = Field(None, exclude_if=lambda values: values is None)


class TreeCache:
    """Grows the trees of one sample, each once. It draws the bootstrap itself, because
    RandomForestClassifier spends a third of its time on a weighted draw and cannot share trees between forests."""

    def __init__(self, sample: Sample) -> None:
        self.matrix = sample.for_trees()
        is_flags = not isinstance(self.matrix, np.ndarray) and (self.matrix.data == 1).all()
        self._flags_by_column = SparseRows.from_scipy(self.matrix.T) if is_flags else None
        self._labels, self._copies = 1.0 * sample.labels, sample.drawn
        self._weight_of_a_copy, self._least_rows = sample.weights / sample.copies, sample.least_rows_in_a_leaf
        self._grown: dict[Hashable, Any] = {}

    def tree(self, seed: int, max_samples: float | None, **settings: Any) -> Any:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        settings["min_samples_leaf"] = max(settings["min_samples_leaf"], self._least_rows)
        key = (seed, max_samples, *settings.values())
        if key not in self._grown:
            draws = np.bincount(_draw(self._copies, seed, max_samples), minlength=len(self._labels))
            # On 0 and 1, the variance is half of Gini's impurity, and a regression tree checks its labels faster.
            tree = DecisionTreeRegressor(random_state=seed, **for_sklearn({"max_features": "sqrt"} | settings))
            with config_context(skip_parameter_validation=True, assume_finite=True):
                tree.fit(*self._bag(draws * self._weight_of_a_copy), check_input=False)
            self._grown[key] = tree.tree_
        return self._grown[key]

    def _bag(self, weights: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the matrix, labels and weights for one tree. A matrix of flags is copied without its undrawn rows."""
        if self._flags_by_column is None:
            return self.matrix, self._labels, weights
        drawn = np.flatnonzero(weights)
        return self._flags_by_column.columns(drawn).to_scipy(np.float32).T, self._labels[drawn], weights[drawn]


class RandomForest(GridLearner):
    known_as: ClassVar[str] = "random_forest"
    wording: ClassVar[str] = "random forests"
    libraries: ClassVar[tuple[str, ...]] = ("sklearn.tree",)
    fills_spare_cores: ClassVar[bool] = True

    n_estimators: Choice[PositiveInt] = (100,)
    max_depth: Choice[PositiveInt] = (17,)
    min_samples_split: Choice[Annotated[int, Field(ge=2)]] = (2, 5)
    min_samples_leaf: Choice[PositiveInt] = (1, 10)
    max_samples: Choice[Share] = (1.0, 0.9)
    max_features: Choice[MaxFeatures] | None = UNLESS_GIVEN
    bootstrap: Choice[bool] | None = UNLESS_GIVEN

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
        width = prepared.matrix.shape[1]
        return [
            Forest.joined(
                0.0, width, [sklearn_nodes(tree, one["min_samples_split"]) for tree in trees[: one["n_estimators"]]]
            )
            for one in candidates
        ]

    def rows_of_tree(self, sample: Sample, seed: int, chosen: Candidate, number: int) -> np.ndarray:
        return np.flatnonzero(np.bincount(_draw(sample.drawn, derive_seed(seed, number), _share_drawn(chosen))))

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


def for_sklearn(settings: Candidate) -> Candidate:
    return settings | {"max_features": None} if settings.get("max_features") == "all" else settings


def _share_drawn(candidate: Candidate) -> float | None:
    """Return the size of a tree's bootstrap sample, as a share of the rows, or None if it has every row once."""
    return candidate["max_samples"] if candidate.get("bootstrap", True) else None


def _draw(copies: np.ndarray, seed: int, share: float | None) -> np.ndarray:
    if share is None:
        return copies
    return copies[np.random.default_rng(seed).integers(len(copies), size=max(int(share * len(copies)), 1))]


def sklearn_nodes(tree: Any, min_samples_split: int = 2) -> dict[str, np.ndarray]:
    """Return a scikit-learn tree's nodes as arrays. Nodes with fewer than `min_samples_split` rows become leaves."""
    impurity = tree.impurity * tree.weighted_n_node_samples
    return {
        "column": tree.feature,
        "threshold": tree.threshold,
        "left": np.where(tree.n_node_samples < min_samples_split, -1, tree.children_left),
        "right": tree.children_right,
        "absent_left": tree.threshold >= 0,
        "value": tree.value[:, 0, -1],
        "gain": impurity - impurity[tree.children_left] - impurity[tree.children_right],
    }
