"""Reads the LightGBM and AdaBoost models that PatientLevelPrediction saves as text.

What cannot be scored as R scores it raises Unsupported with the reason.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from omop_plp.interop.r_models.fields import Unsupported
from omop_plp.models.learners.adaboost import Stump, vote_of
from omop_plp.models.learners.lightgbm import lightgbm_nodes
from omop_plp.models.predictors import Predictor, Trees

_MOST_COLUMNS = 10**7
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def as_lightgbm(text: str) -> dict[str, Any] | None:
    """Return what R now saves, given the bare LightGBM text that earlier versions put in model.json."""
    return {"modelType": "lightGBM", "modelFormat": "lightgbm_txt", "model": text} if text.startswith("tree") else None


def prediction_function(saved: dict[str, Any]) -> str | None:
    """Return the function that R predicts with, if the model is one of these two kinds."""
    if saved.get("modelFormat") == "lightgbm_txt":
        return "predictLightGBM"
    return "predictSklearn" if saved.get("meta") == "adaboost" else None


def known_entries(saved: dict[str, Any]) -> str:
    if "meta" in saved:
        return "meta estimators_ n_features_in_ n_classes_ params classes_ estimator_weights_"
    return "modelType modelFormat model"


def read_booster(saved: dict[str, Any]) -> Predictor:
    predictor, width = _adaboost(saved) if "meta" in saved else _lightgbm(saved["model"])
    if not predictor.is_sound(width):
        raise ValueError
    return predictor


def _lightgbm(text: str) -> tuple[Predictor, int]:
    lines = text[: text.index("\nTree=")].splitlines()
    header = {name: value for name, _, value in (line.partition("=") for line in lines)}
    if header["objective"] != "binary sigmoid:1" or "average_output" in header:
        raise Unsupported("its trees do not add up to log-odds")
    width = _width(int(header["max_feature_idx"]) + 1)
    try:
        trees = Trees.joined(0.0, width, lightgbm_nodes(text))
    except NotImplementedError as reason:
        raise Unsupported(str(reason)) from None
    # Values are compared as float32, so one that equals its threshold must still do so.
    threshold = trees.threshold.clip(-_LARGEST_FLOAT32, _LARGEST_FLOAT32).astype(np.float32)
    return replace(trees, threshold=threshold.astype(np.float64)), width


def _adaboost(saved: dict[str, Any]) -> tuple[Predictor, int]:
    if saved["params"].get("algorithm") == "SAMME.R":
        raise Unsupported("it was fitted by SAMME.R, which scikit-learn no longer has")
    if saved["classes_"] != [0, 1]:
        raise Unsupported("it is not a model of a binary outcome")
    stumps, weights = [], saved["estimator_weights_"]
    for number, estimator in enumerate(saved["estimators_"]):
        nodes, values = estimator["tree_"]["nodes"], estimator["tree_"]["values"]
        if len(nodes) not in (1, 3):
            raise Unsupported("its AdaBoost trees are deeper than stumps")
        left, right, column, threshold = nodes[0][:4]
        votes = (1 if values[side][0][1] > values[side][0][0] else -1 for side in (left, right))
        stumps.append(Stump(int(column), float(threshold), next(votes), next(votes), float(weights[number])))
    # Rounds that were never fitted have no weight.
    if not stumps or any(weights[len(stumps) :]):
        raise ValueError
    width = _width(saved["n_features_in_"])
    return vote_of(stumps, width), width


def _width(stated: int) -> int:
    if not 0 < stated < _MOST_COLUMNS:
        raise ValueError
    return stated
