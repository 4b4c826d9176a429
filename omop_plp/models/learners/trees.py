"""scikit-learn's single tree, and its gradient boosting."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from omop_plp._utils.cores import Cores
from omop_plp.evaluation.calibration import logit
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.forest import UNLESS_GIVEN, MaxFeatures, for_sklearn, sklearn_nodes
from omop_plp.models.learners.grid import BoostingLearner, GridLearner, Share
from omop_plp.models.predictors import Forest, Predictor, Trees
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.study.choices import Choice


class DecisionTree(GridLearner):
    known_as: ClassVar[str] = "decision_tree"
    wording: ClassVar[str] = "decision trees"
    scores: ClassVar[Scores] = "rough"
    libraries: ClassVar[tuple[str, ...]] = ("sklearn.tree",)

    max_depth: Choice[PositiveInt] = (3, 5, 8)
    min_samples_leaf: Choice[PositiveInt] = (10, 50)
    min_samples_split: Choice[Annotated[int, Field(ge=2)]] | None = UNLESS_GIVEN
    max_features: Choice[MaxFeatures] | None = UNLESS_GIVEN

    def shared_fit(self, candidate: Candidate) -> Hashable:
        return tuple(candidate.values())

    def fit(self, prepared: Sample, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        from sklearn.tree import DecisionTreeClassifier

        learner = DecisionTreeClassifier(random_state=seed, **for_sklearn(_with_large_leaves(candidates[0], prepared)))
        tree = learner.fit(prepared.for_trees(), prepared.labels, prepared.weights).tree_
        # One row's worth of the overall rate keeps a pure leaf from a risk of 0 or 1.
        nodes, sizes = sklearn_nodes(tree), tree.n_node_samples
        risks = (nodes["value"] * sizes + prepared.event_rate) / (sizes + 1)
        return [Forest.joined(0.0, prepared.width, [nodes | {"value": risks}])]


class GradientBoosting(BoostingLearner):
    known_as: ClassVar[str] = "gradient_boosting"
    wording: ClassVar[str] = "gradient-boosted trees"
    libraries: ClassVar[tuple[str, ...]] = ("sklearn.ensemble",)

    n_estimators: Choice[PositiveInt] = (50, 100, 200)
    max_depth: Choice[PositiveInt] = (3,)
    learning_rate: Choice[Share] = (0.05,)
    min_samples_leaf: Choice[PositiveInt] = (20,)
    max_features: Choice[Share] = (0.3,)

    def boost(self, prepared: Sample, count: int, settings: Candidate, seed: int) -> Trees:
        from sklearn.ensemble import GradientBoostingClassifier

        limited = _with_large_leaves(settings, prepared)
        learner = GradientBoostingClassifier(n_estimators=count, random_state=seed, **limited)
        learner.fit(prepared.for_trees(), prepared.labels, prepared.weights)
        grown = [sklearn_nodes(one.tree_) for one in learner.estimators_[:, 0]]
        trees = Trees.joined(logit(prepared.event_rate), prepared.width, grown)
        return replace(trees, value=trees.value * settings["learning_rate"], gain=np.maximum(trees.gain, 0))


def _with_large_leaves(candidate: Candidate, sample: Sample) -> Candidate:
    return candidate | {"min_samples_leaf": max(candidate["min_samples_leaf"], sample.least_rows_in_a_leaf)}
