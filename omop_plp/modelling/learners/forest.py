"""A random forest of scikit-learn's trees."""

from collections.abc import Hashable
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from omop_plp.cores import Cores
from omop_plp.hashing import derive_seed
from omop_plp.modelling.learners.base import Candidate, Sample
from omop_plp.modelling.learners.grid import GridLearner
from omop_plp.modelling.predictors import Forest, Predictor
from omop_plp.study.base import OneOrMore

_TREES_AT_A_TIME = 25


class RandomForest(GridLearner):
    libraries: ClassVar[tuple[str, ...]] = ("sklearn.ensemble",)

    n_estimators: OneOrMore[PositiveInt] = (100,)
    max_depth: OneOrMore[PositiveInt] = (17,)
    min_samples_split: OneOrMore[Annotated[int, Field(ge=2)]] = (2, 5)
    min_samples_leaf: OneOrMore[PositiveInt] = (1, 10)
    max_samples: OneOrMore[Annotated[float, Field(gt=0, le=1)]] = (1.0, 0.9)

    def prepare(self, sample: Sample) -> Any:
        return sample.cells().transposed().to_scipy(np.float32).T, sample

    def shared_fit(self, candidate: Candidate) -> Hashable:
        return candidate["max_depth"], candidate["min_samples_leaf"], candidate["max_samples"]

    def fit(self, prepared: Any, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        from sklearn.ensemble import RandomForestClassifier

        matrix, sample = prepared
        count = max(candidate["n_estimators"] for candidate in candidates)
        settings = {**candidates[0], "min_samples_split": min(one["min_samples_split"] for one in candidates)}

        def grow(first: int) -> list[Any]:
            forest = RandomForestClassifier(**settings, random_state=derive_seed(seed, first))
            forest.set_params(n_estimators=min(_TREES_AT_A_TIME, count - first))
            return [tree.tree_ for tree in forest.fit(matrix, sample.labels, sample.weights).estimators_]

        trees = [tree for batch in cores.map(grow, range(0, count, _TREES_AT_A_TIME)) for tree in batch]
        return [
            Forest.joined(
                0.0, matrix.shape[1], [_nodes(tree, one["min_samples_split"]) for tree in trees[: one["n_estimators"]]]
            )
            for one in candidates
        ]


def _nodes(tree: Any, min_samples_split: int) -> dict[str, np.ndarray]:
    """A tree with a larger minimum split is the same tree, cut back at the nodes below that size."""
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
