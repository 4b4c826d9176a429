"""A single tree, and Friedman's gradient boosting."""

from collections.abc import Hashable
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from omop_plp._utils.cores import Cores
from omop_plp._utils.hashing import derive_seed
from omop_plp.evaluation.calibration import expit, logit
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.forest import UNLESS_GIVEN, MaxFeatures
from omop_plp.models.learners.grid import BoostingLearner, GridLearner, Share
from omop_plp.models.predictors import Forest, Predictor, Trees
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.models.trees.growing import TreeBuilder
from omop_plp.study.choices import Choice


class DecisionTree(GridLearner):
    known_as: ClassVar[str] = "decision_tree"
    wording: ClassVar[str] = "decision trees"
    scores: ClassVar[Scores] = "rough"

    max_depth: Choice[PositiveInt] = (3, 5, 8)
    min_samples_leaf: Choice[PositiveInt] = (10, 50)
    min_samples_split: Choice[Annotated[int, Field(ge=2)]] | None = UNLESS_GIVEN
    max_features: Choice[MaxFeatures] | None = UNLESS_GIVEN

    def prepare(self, sample: Sample) -> TreeBuilder:
        return TreeBuilder(sample)

    def shared_fit(self, candidate: Candidate) -> Hashable:
        return tuple(candidate.values())

    def fit(self, prepared: TreeBuilder, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        sample = prepared.sample
        tree, _ = prepared.tree(1.0 * sample.labels, sample.weights, seed, **candidates[0])
        # One row's worth of the overall rate keeps a pure leaf from a risk of 0 or 1.
        risks = (tree.nodes["value"] * tree.nodes["rows"] + sample.event_rate) / (tree.nodes["rows"] + 1)
        return [Forest.joined(0.0, sample.width, [tree.for_joining() | {"value": risks}])]


class GradientBoosting(BoostingLearner):
    known_as: ClassVar[str] = "gradient_boosting"
    wording: ClassVar[str] = "gradient-boosted trees"

    n_estimators: Choice[PositiveInt] = (50, 100, 200)
    max_depth: Choice[PositiveInt] = (3,)
    learning_rate: Choice[Share] = (0.05,)
    min_samples_leaf: Choice[PositiveInt] = (20,)
    max_features: Choice[Share] = (0.3,)

    def prepare(self, sample: Sample) -> TreeBuilder:
        return TreeBuilder(sample)

    def boost(self, prepared: TreeBuilder, count: int, settings: Candidate, seed: int) -> Trees:
        """Return trees that are each fitted to the residuals, and whose leaves take one Newton step."""
        sample, shape = prepared.sample, {name: value for name, value in settings.items() if name != "learning_rate"}
        log_odds, grown = np.full(len(sample.labels), start := logit(sample.event_rate)), []
        for number in range(count):
            residuals = sample.labels - (risks := expit(log_odds))
            tree, leaf = prepared.tree(residuals, sample.weights, derive_seed(seed, number), **shape)
            gradient, curvature = (
                np.bincount(leaf, sample.weights * part, len(tree.nodes)) for part in (residuals, risks * (1 - risks))
            )
            steps = settings["learning_rate"] * gradient / np.where(curvature > 1e-150, curvature, np.inf)
            log_odds += steps[leaf]
            grown.append(tree.for_joining() | {"value": steps})
        return Trees.joined(start, sample.width, grown)
