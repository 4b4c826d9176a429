"""Reads a folder that PatientLevelPrediction's savePlpModel wrote. Nothing in it is evaluated."""

import csv
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.evaluation.calibration import logit
from omop_plp.interop.r_settings import study_of
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.learners.boosting import xgboost_nodes
from omop_plp.models.model import Columns, Model
from omop_plp.models.model_file import is_sound
from omop_plp.models.predictors import Linear, Predictor, Trees
from omop_plp.study.base import as_list
from omop_plp.study.document import Received, parse_json, read_text

_MAX_BYTES = 200 * 10**6
# No real risk at the reference values is as far out as these log-odds.
_IMPLAUSIBLE_INTERCEPT = 25


class _Unsupported(Exception):
    pass


def is_r_model(path: Path) -> bool:
    return (path / "attributes.json").is_file()


def read_r_model(folder: Path, resolve: Callable[[Received], dict[str, Any]]) -> Model:
    """`resolve` checks a study and spells it out."""
    try:
        model = _read(folder, resolve)
        if not is_sound(model):
            raise LookupError
    except InputError:
        raise
    except _Unsupported as reason:
        raise InputError(f"{folder} cannot be used here: {reason}. Use it from R.") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, csv.Error):
        raise InputError(f"{folder} is damaged, or is not a PatientLevelPrediction model. Get a fresh copy.") from None
    return model


def _read(folder: Path, resolve: Callable[[Received], dict[str, Any]]) -> Model:
    def load(*names: str) -> Any:
        path = next((folder / name for name in names if (folder / name).is_file()), folder / names[-1])
        return parse_json(read_text(path, _MAX_BYTES), path)

    if load("attributes.json").get("modelType", "binary") != "binary":
        raise _Unsupported("it is not a model of a binary outcome")
    if not (folder / "model.json").is_file():
        raise _Unsupported("it has no model.json, and a pickled model is never opened")
    steps, details = load("preprocess.json", "preprocessing.json"), load("trainDetails.json")
    if steps.get("featureEngineering"):
        raise _Unsupported("it needs feature engineering that exists only in R")
    try:
        study = study_of(load("modelDesign.json"))
    except InputError:
        raise
    except ValueError as reason:
        raise _Unsupported(reason) from None
    listed = list(csv.DictReader(io.StringIO(read_text(folder / "covariateImportance.csv", _MAX_BYTES))))
    predictor, ids, gives_risks = _predictor(load("model.json"), listed)
    predictor, used = predictor.narrowed()
    outcome = next(iter(study["outcomes"]))
    development = {
        "developed_on": str(details.get("developmentDatabase") or "R"),
        "outcome": outcome,
        "learner": str(details.get("analysisId") or folder.name),
        **dict.fromkeys(("sampler", "selector", "remedy"), "none"),
        "sampling": "none",
    }
    names = {_id(row["covariateId"]): row.get("covariateName") for row in listed}
    columns = _columns([ids[column] for column in used], names, steps.get("tidyCovariates") or {})
    return Model(predictor, columns, Correction(), Received(resolve(Received(study))), development, gives_risks)


def _predictor(saved: dict[str, Any], listed: list[dict[str, str]]) -> tuple[Predictor, list[int], bool]:
    if "learner" in saved:
        trees = _boosted_trees(saved["learner"])
        by_column = {int(row["columnId"]) - 1: _id(row["covariateId"]) for row in listed if row["columnId"].isdecimal()}
        return trees, [by_column.get(column, -1 - column) for column in range(trees.width)], True
    if "coefficients" not in saved:
        raise _Unsupported("only logistic regression, GLM and XGBoost models can be read")
    table, mapping = saved["coefficients"], saved.get("mapping", "logistic")
    if mapping not in ("logistic", "linear") or saved.get("modelType", "logistic") != "logistic":
        raise _Unsupported("it does not map to a risk by the logistic function")
    ids, values = (
        as_list(table.get(one, table.get(other)) or [])
        for one, other in (("covariateIds", "covariateId"), ("betas", "coefficient"))
    )
    betas = dict(zip(ids, map(float, values), strict=True))
    intercept = betas.pop("(Intercept)", 0.0) + float(saved.get("intercept", 0))
    is_whole = any(betas.values()) and all(beta.is_integer() for beta in (intercept, *betas.values()))
    is_points = mapping == "linear" or is_whole or abs(intercept) > _IMPLAUSIBLE_INTERCEPT
    return Linear(intercept, np.array(list(betas.values()), float)), list(map(_id, betas)), not is_points


def _boosted_trees(learner: dict[str, Any]) -> Trees:
    if learner["objective"]["name"] != "binary:logistic":
        raise _Unsupported("its trees do not give log-odds")
    settings, trees = learner["learner_model_param"], learner["gradient_booster"]["model"]["trees"]
    # R predicts with the trees up to the best round of early stopping.
    count = int(learner["attributes"].get("best_iteration", len(trees))) + 1
    base = float(np.float32(settings["base_score"].strip("[]")))
    joined = Trees.joined(logit(base), int(settings["num_feature"]), [xgboost_nodes(tree) for tree in trees[:count]])
    if not (joined.width < 10**7 and joined.is_sound(joined.width)):
        raise ValueError
    return joined


def _columns(ids: list[int], names: dict[int, str | None], tidying: dict[str, Any]) -> Columns:
    deleted = {
        _id(one)
        for key in ("deletedRedundantCovariateIds", "deletedInfrequentCovariateIds")
        for one in as_list(tidying.get(key) or [])
    }
    factors = tidying.get("normFactors") or {}
    keys, maxima = (
        as_list(factors.get(one, factors.get(other)) or [])
        for one, other in (("covariateId", "bins"), ("maxValue", "maxs"))
    )
    scale_of = dict(zip(map(_id, keys), maxima, strict=True))
    # R never shows these to the model. A negative id is one that no data have.
    seen = [one if one not in deleted and (one in scale_of or not factors) else -abs(one) for one in ids]
    unknown = np.full(len(ids), math.nan)
    return Columns(
        ids=np.array(seen, np.int64),
        names=[names.get(one) or f"covariate {one}" for one in ids],
        is_indicator=np.zeros(len(ids), bool),
        medians=np.zeros(len(ids)),
        scales=np.array([scale_of.get(one) or 1 for one in ids], float),
        means=unknown,
        spreads=unknown,
    )


def _id(written: Any) -> int:
    """R may write an id as 1e+05."""
    return int(written) if str(written).isdecimal() else int(float(written))
