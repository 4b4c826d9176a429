"""Gradient-boosted trees, from LightGBM."""

import threading
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from omop_plp._utils.errors import require_extra
from omop_plp.evaluation.calibration import logit
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.grid import BoostingLearner, Share
from omop_plp.models.predictors import Trees
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.study.choices import Choice

# One thread and one layout: LightGBM's sums depend on both, and it would choose the layout by timing them.
_FIXED = {
    "objective": "binary",
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "feature_pre_filter": False,
    "verbosity": -1,
}
_USUAL_LEAST_CURVATURE = 1e-3


class BinnedSample:
    """A sample that is binned once, for all the settings that are tried on it."""

    def __init__(self, sample: Sample) -> None:
        import lightgbm

        self._sample, self._in_use = sample, threading.Lock()
        matrix = sample.cells().to_scipy(np.float32)
        self._binned = lightgbm.Dataset(matrix, sample.labels, weight=sample.weights, params=_FIXED).construct()

    def trees(self, count: int, settings: Candidate) -> Trees:
        import lightgbm

        sample, sizes = self._sample, np.bincount(self._sample.labels, minlength=2)
        of_classes = sizes.max() / sizes if settings["is_unbalance"] else np.array([1, settings["scale_pos_weight"]])
        # LightGBM only estimates a leaf's rows from their curvature, which is at most a quarter of their weight.
        least = 1.001 * sample.most_in_a_small_leaf(sample.weights * of_classes[1 * sample.labels]) / 4
        limits = {"min_sum_hessian_in_leaf": max(least, _USUAL_LEAST_CURVATURE)}
        # LightGBM does not promise that two boosters can use one dataset at once.
        with self._in_use:
            booster = lightgbm.Booster(settings | limits | _FIXED, self._binned)
            for _ in range(count):
                if booster.update():  # no split is left
                    break
            grown = lightgbm_nodes(booster.model_to_string())
        # The first tree's leaves hold the starting log-odds, which are rounded differently.
        start = logit(sample.event_rate)
        grown[0]["value"] = grown[0]["value"] - start
        return Trees.joined(start, sample.width, grown)


class LightGBM(BoostingLearner):
    known_as: ClassVar[str] = "lightgbm"
    wording: ClassVar[str] = "gradient-boosted trees (LightGBM)"
    libraries: ClassVar[tuple[str, ...]] = ("lightgbm",)

    n_estimators: Choice[PositiveInt] = (25, 50, 100)
    num_leaves: Choice[Annotated[int, Field(ge=2, le=131_072)]] = (31,)
    max_depth: Choice[Annotated[int, Field(ge=-1, lt=2**31)]] = Field((5, 10), description="-1 or 0 for no limit.")
    min_child_samples: Choice[Annotated[int, Field(ge=0, lt=2**31)]] = (20,)
    learning_rate: Choice[Share] = (0.05, 0.1, 0.3)
    reg_alpha: Choice[NonNegativeFloat] = (0.0,)
    reg_lambda: Choice[NonNegativeFloat] = (0.0,)
    scale_pos_weight: Choice[PositiveFloat] = (1.0,)
    is_unbalance: Choice[bool] = (False,)

    @model_validator(mode="after")
    def _weights_classes_one_way(self) -> Self:
        if any(self.is_unbalance) and set(self.scale_pos_weight) != {1}:
            raise ValueError("is_unbalance and scale_pos_weight both weight the events. Keep one of them")
        return self

    @property
    def scores(self) -> Scores:  # type: ignore[override]
        """With weighted classes they are no true log-odds, so they are always calibrated."""
        return "unscaled" if any(self.is_unbalance) or set(self.scale_pos_weight) != {1} else "sound"

    def check_usable(self) -> None:
        require_extra("lightgbm", "lightgbm", "The learner 'lightgbm'")

    def prepare(self, sample: Sample) -> BinnedSample:
        return BinnedSample(sample)

    def boost(self, prepared: BinnedSample, count: int, settings: Candidate, seed: int) -> Trees:
        return prepared.trees(count, settings)


def lightgbm_nodes(text: str) -> list[dict[str, np.ndarray]]:
    """Return the trees of a model in LightGBM's text form, for `Trees.joined`. An absent cell is 0."""
    trees = []
    for block in text[: text.index("end of trees")].split("\nTree=")[1:]:
        entries = {name: value for name, _, value in (line.partition("=") for line in block.splitlines())}
        column, threshold, gain, kind, left, right, leaves = (
            np.array(entries[name].split(), float)
            for name in (
                "split_feature",
                "threshold",
                "split_gain",
                "decision_type",
                "left_child",
                "right_child",
                "leaf_value",
            )
        )
        # Bit 0 marks a split on categories, and bit 2 one that takes 0 for missing.
        if (kind.astype(int) & 0b101).any() or entries.get("is_linear", "0") != "0":
            raise NotImplementedError("its trees split on categories, take 0 for missing, or have linear leaves")
        # Leaves are numbered -1, -2 and so on. Here they follow the splits.
        left, right = (np.where(side < 0, len(column) - side - 1, side) for side in (left, right))
        of_splits = {"column": column, "threshold": threshold, "left": left, "right": right, "gain": gain}
        nodes = {name: np.r_[own, np.full(len(leaves), 0 if name == "gain" else -1)] for name, own in of_splits.items()}
        trees.append(nodes | {"absent_left": nodes["threshold"] >= 0, "value": np.r_[np.zeros(len(column)), leaves]})
    return trees
