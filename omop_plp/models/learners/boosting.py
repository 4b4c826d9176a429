"""Gradient-boosted trees, from XGBoost."""

import json
import threading
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from omop_plp.data.sparse import NO_VALUES, SparseRows
from omop_plp.evaluation.calibration import logit
from omop_plp.models.learners.grid import BoostingLearner, PreparedFold, Share
from omop_plp.models.predictors import Trees
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.tuning_task import Candidate, TuningTask
from omop_plp.study.choices import Choice

_PILOT_RATE = 0.1
# With no more candidates than this, pilots would cost more than they save.
_FEW_CANDIDATES = 2
# The fast search reads this many flags, or one for every few rows of the rarer class if that is more.
_LEAST_FLAGS, _ROWS_FOR_A_FLAG = 800, 4


class Boosting:
    """Boosts on one sample. A run that is asked for more trees goes on from where it stopped."""

    def __init__(self, sample: Sample, least_curvature: float, most_flags: int | None = None) -> None:
        import xgboost

        cells = sample.cells()
        self._width, self._event_rate = sample.width, sample.event_rate
        self._columns = _splittable_columns(cells, sample.weights, least_curvature)
        if most_flags and len(self._columns) > most_flags:
            self._columns = _with_strongest_flags(self._columns, cells, sample, most_flags)
        matrix = cells.columns(self._columns).to_scipy(np.float32)
        # Finding quantiles takes as long as 50 trees. Those of flags can be found from one row.
        one_row = None if len(cells.values) else xgboost.QuantileDMatrix(np.ones((1, matrix.shape[1])), nthread=1)
        weights = None if (sample.weights == 1).all() else sample.weights  # Weighted quantiles are slower still.
        self._matrix = xgboost.QuantileDMatrix(matrix, sample.labels, weight=weights, nthread=1, ref=one_row)
        # A row's curvature is at most a quarter of its weight.
        self._least_weight = 1.001 * sample.most_in_a_small_leaf(sample.weights) / 4
        self._resumable: dict[Hashable, tuple[Any, list[dict[str, np.ndarray]]]] = {}
        # XGBoost does not promise that two boosters can use one matrix at once.
        self.in_use = threading.Lock()

    def trees(self, count: int, seed: int, **settings: float) -> Trees:
        import xgboost

        key = tuple(sorted(settings.items()))
        # One thread: XGBoost's sums, and so its trees, depend on how many it has.
        fixed = {"objective": "binary:logistic", "base_score": self._event_rate, "nthread": 1, "seed": seed}
        fixed["seed_per_iteration"] = True  # its generator belongs to the thread, which other fits use too
        fixed["min_child_weight"] = max(settings["min_child_weight"], self._least_weight)
        booster, trees = self._resumable.get(key) or (xgboost.Booster(settings | fixed, [self._matrix]), [])
        if (done := len(trees)) < count:
            for number in range(done, count):
                booster.update(self._matrix, number)
            added = json.loads(booster[done:count].save_raw("json"))["learner"]["gradient_booster"]["model"]
            for nodes in map(xgboost_nodes, added["trees"]):
                trees.append(nodes | {"column": self._columns[nodes["column"]]})
        if settings["learning_rate"] == _PILOT_RATE:  # a booster's caches are large, so only pilots are kept
            self._resumable[key] = booster, trees
        return Trees.joined(logit(self._event_rate), self._width, trees[:count])


class XGBoost(BoostingLearner):
    known_as: ClassVar[str] = "xgboost"
    wording: ClassVar[str] = "gradient-boosted trees (XGBoost)"
    libraries: ClassVar[tuple[str, ...]] = ("xgboost",)

    n_estimators: Choice[PositiveInt] = (100, 300)
    max_depth: Choice[PositiveInt] = (4, 6, 8)
    learning_rate: Choice[Share] = (0.01, 0.05, 0.1, 0.3)
    min_child_weight: Choice[NonNegativeFloat] = (2.0,)
    colsample_bytree: Choice[Share] = (1.0,)
    reg_lambda: Choice[NonNegativeFloat] = (1.0,)

    def prepare(self, sample: Sample, most_flags: int | None = None) -> Boosting:
        # Columns are drawn from all, so a fit that draws them needs all.
        return Boosting(sample, min(self.min_child_weight) if min(self.colsample_bytree) == 1 else 0, most_flags)

    def prepare_for(self, task: TuningTask, sample: Sample) -> Boosting:
        """Return the sample with only its strongest flags, if the search is fast. Each flag slows every tree."""
        if task.exhaustive or len(self.candidates()) <= _FEW_CANDIDATES:
            return self.prepare(sample)
        return self.prepare(sample, max(_LEAST_FLAGS, int(np.bincount(sample.labels).min()) // _ROWS_FOR_A_FLAG))

    def boost(self, prepared: Boosting, count: int, settings: Candidate, seed: int) -> Trees:
        with prepared.in_use:
            return prepared.trees(count, seed, **settings)

    def shortlist(self, task: TuningTask, folds: list[PreparedFold]) -> list[Candidate]:
        """Return the candidate that does best in pilot fits, or one with fewer trees that does nearly as well.

        A fit depends mostly on the trees times the learning rate, so one pilot for each tree shape stands for all
        rates. It stops once its held-out score falls.
        """
        candidates = self.candidates()
        if len(candidates) <= _FEW_CANDIDATES:
            return candidates
        best_of = dict.fromkeys(map(_shape, candidates), -np.inf)
        pilot_scores: dict[tuple[Hashable, int], float] = {}
        for trees in sorted(set(map(_pilot_trees, candidates))):
            pilots = [{"n_estimators": trees, "learning_rate": _PILOT_RATE, **dict(shape)} for shape in best_of]
            tuning_scores = [task.tuning_score(scores) for scores in self.held_out_scores(task, folds, pilots)]
            pilot_scores |= {(shape, trees): score for shape, score in zip(best_of, tuning_scores, strict=True)}
            best_of = {
                shape: score
                for (shape, best), score in zip(best_of.items(), tuning_scores, strict=True)
                if score >= max(best, max(tuning_scores) - task.near_tie)
            }
            if not best_of:
                break
        ranked = [(pilot_scores.get((_shape(one), _pilot_trees(one)), -np.inf), one) for one in candidates]
        ranked.sort(key=lambda pair: (-pair[0], pair[1]["learning_rate"]))
        tied = [one for score, one in ranked if score >= ranked[0][0] - task.near_tie]
        return [min(tied, key=lambda one: one["n_estimators"])]


def _shape(candidate: Candidate) -> tuple[tuple[str, float], ...]:
    return tuple(pair for pair in candidate.items() if pair[0] not in ("n_estimators", "learning_rate"))


def _pilot_trees(candidate: Candidate) -> int:
    """Return how many trees of a pilot fit have the same product of trees and learning rate."""
    return max(round(candidate["n_estimators"] * candidate["learning_rate"] / _PILOT_RATE), 1)


def _splittable_columns(cells: SparseRows, weights: np.ndarray, least_curvature: float) -> np.ndarray:
    """Return the columns that have enough rows to be split on. Leaving out the others saves time at every node."""
    most_curvature = weights @ replace(cells, values=NO_VALUES).to_scipy() / 4
    return np.flatnonzero(most_curvature >= min(0.99 * least_curvature, most_curvature.max(initial=0)))


def _with_strongest_flags(columns: np.ndarray, cells: SparseRows, sample: Sample, most_flags: int) -> np.ndarray:
    """Return the columns of values, and the flags that a tree would gain most from splitting on first."""
    weights = np.array([sample.weights, sample.weights * (sample.labels - sample.event_rate)])
    having, excess = (weights @ replace(cells, values=NO_VALUES).to_scipy())[:, columns]
    gains = excess**2 / np.maximum(having * (sample.weights.sum() - having), 1e-300)
    is_value = np.isin(columns, cells.valued_columns)
    strongest = np.argsort(-np.where(is_value, np.inf, gains), kind="stable")[: most_flags + is_value.sum()]
    return columns[np.sort(strongest)]


def xgboost_nodes(tree: dict[str, list[float]]) -> dict[str, np.ndarray]:
    """Return a tree of XGBoost's JSON in the form that `Trees.joined` takes."""
    conditions = np.array(tree["split_conditions"], np.float32)  # at a leaf, its value
    return {
        "column": np.array(tree["split_indices"]),
        "threshold": np.nextafter(conditions, np.float32(-np.inf)),  # XGBoost goes left when strictly below
        "left": np.array(tree["left_children"]),
        "right": np.array(tree["right_children"]),
        "absent_left": np.array(tree["default_left"]),
        "value": conditions,
        "gain": np.array(tree["loss_changes"]),
    }
