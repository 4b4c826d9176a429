"""Gradient-boosted trees, from XGBoost."""

import json
from collections.abc import Hashable
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from omop_plp.cores import Cores
from omop_plp.evaluation.calibration import logit
from omop_plp.modelling.learners.base import Candidate, Sample
from omop_plp.modelling.learners.grid import GridLearner
from omop_plp.modelling.predictors import Predictor, Trees
from omop_plp.study.base import OneOrMore


class XGBoost(GridLearner):
    libraries: ClassVar[tuple[str, ...]] = ("xgboost",)

    n_estimators: OneOrMore[PositiveInt] = (100, 300)
    max_depth: OneOrMore[PositiveInt] = (4, 6, 8)
    learning_rate: OneOrMore[Annotated[float, Field(gt=0, le=1)]] = (0.01, 0.05, 0.1, 0.3)
    min_child_weight: OneOrMore[NonNegativeFloat] = (2.0,)

    def prepare(self, sample: Sample) -> Any:
        import xgboost

        matrix = xgboost.QuantileDMatrix(
            sample.cells().to_scipy(np.float32), sample.labels, weight=sample.weights, nthread=1
        )
        return matrix, float(np.average(sample.labels, weights=sample.weights))

    def shared_fit(self, candidate: Candidate) -> Hashable:
        return candidate["max_depth"], candidate["learning_rate"], candidate["min_child_weight"]

    def fit(self, prepared: Any, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        import xgboost

        matrix, event_rate = prepared
        settings = {name: value for name, value in candidates[0].items() if name != "n_estimators"}
        # One thread: XGBoost's sums, and so its trees, depend on how many it has.
        settings |= {"objective": "binary:logistic", "base_score": event_rate, "nthread": 1, "seed": seed}
        booster = xgboost.train(settings, matrix, max(candidate["n_estimators"] for candidate in candidates))
        trees = _trees(booster, logit(event_rate), matrix.num_col())
        return [replace(trees, roots=trees.roots[: candidate["n_estimators"]]) for candidate in candidates]


def _trees(booster: Any, intercept: float, width: int) -> Trees:
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    return Trees.joined(intercept, width, [_nodes(tree) for tree in trees])


def _nodes(tree: dict[str, Any]) -> dict[str, np.ndarray]:
    conditions = np.array(tree["split_conditions"], np.float32)  # at a leaf, its value
    return {
        "column": tree["split_indices"],
        "threshold": np.nextafter(conditions, np.float32(-np.inf)),  # XGBoost goes left when strictly below
        "left": tree["left_children"],
        "right": tree["right_children"],
        "absent_left": tree["default_left"],
        "value": conditions,
        "gain": tree["loss_changes"],
    }
