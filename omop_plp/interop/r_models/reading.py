"""Reads a folder that PatientLevelPrediction's savePlpModel wrote. Nothing in it is evaluated."""

import csv
import io
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.evaluation.calibration import logit
from omop_plp.interop.r_models import boosters
from omop_plp.interop.r_models.answers import with_our_ids
from omop_plp.interop.r_models.fields import Unsupported
from omop_plp.interop.r_models.problems import study_of
from omop_plp.interop.r_models.steps import recorded_steps, with_steps
from omop_plp.interop.study_files import read_study
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.learners.boosting import xgboost_nodes
from omop_plp.models.model import Columns, Model
from omop_plp.models.model_file import is_sound
from omop_plp.models.predictors import Curved, Linear, Predictor, Trees
from omop_plp.models.summaries import Development
from omop_plp.study.base import as_list
from omop_plp.study.document import Document, parse_json, read_text
from omop_plp.study.model_key import ModelKey
from omop_plp.study.study import Design

OUR_SOURCE = "omop-plp"
_MAX_BYTES = 200 * 10**6
# No real risk at the reference values is as far out as these log-odds.
_IMPLAUSIBLE_INTERCEPT = 25

# What R's own prediction functions read, or what only describes the fit. Any other entry may change the risks.
_KNOWN_ENTRIES = {
    "attributes.json": "class names modelType saveType predictionFunction",
    "model.json": "intercept coefficients mapping predictionFunction modelType modelStatus priorVariance "
    "log_likelihood cv learner version",
    "preprocessing.json": "featureEngineering tidyCovariates requireDenseMatrix requiresDenseMatrix",
    "tidyCovariates": "normFactors deletedRedundantCovariateIds deletedInfrequentCovariateIds populationSize "
    "cohortId cohortIds sql call",
}


def is_r_model(path: Path) -> bool:
    return (path / "attributes.json").is_file()


def refuse_old_form(path: Path) -> None:
    """Raise an error for a model in R's own binary files, as PatientLevelPrediction saved them before version 5."""
    if path.suffix.lower() == ".rds" or any((path / name).is_file() for name in ("model.rds", "attributes.rds")):
        raise InputError(
            f"{path} is a model in PatientLevelPrediction's old form (.rds), which only R can read. In R, take its "
            "coefficients with readRDS(), give them to createGlmModel() of version 6.4 or later with the model's "
            "settings, and save it anew with savePlpModel(). Then give that folder."
        )


def read_r_model(folder: Path, is_mapping_stated: bool = False) -> Model:
    """Return the model of a folder.

    A model whose mapping is written in R is returned as a points score, and only if the user has stated its mapping.
    """
    try:
        model = _read(folder, is_mapping_stated)
        if not is_sound(model):
            raise LookupError
    except InputError:
        raise
    except Unsupported as reason:
        raise InputError(f"{folder} cannot be used here: {reason}. Use it from R.") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, csv.Error):
        raise InputError(f"{folder} is damaged, or is not a PatientLevelPrediction model. Get a fresh copy.") from None
    return model


def _read(folder: Path, is_mapping_stated: bool) -> Model:
    def load(*names: str) -> Any:
        path = next((folder / name for name in names if (folder / name).is_file()), folder / names[-1])
        text = read_text(path, _MAX_BYTES)
        return boosters.as_lightgbm(text) or parse_json(text, path)

    attributes = load("attributes.json")
    if attributes.get("modelType", "binary") != "binary":
        raise Unsupported("it is not a model of a binary outcome")
    if not (folder / "model.json").is_file():
        raise Unsupported("it has no model.json, and a pickled model is never opened")
    steps, details = load("preprocess.json", "preprocessing.json"), load("trainDetails.json")
    saved, design = load("model.json"), load("modelDesign.json")
    _require_known_steps(attributes, saved, steps, design)
    planned = {step.get("attr_fun") for step in as_list(design.get("featureEngineeringSettings") or [])}
    was_run = (design.get("executeSettings") or {}).get("runFeatureEngineering", True)
    engineering = recorded_steps(steps.get("featureEngineering"), planned - {"sameData", None} if was_run else ())
    study = study_of(design)
    if (mapping := saved.get("mapping", "logistic")) not in ("logistic", "linear") and not is_mapping_stated:
        raise InputError(_how_to_state(mapping, folder))
    listed = list(csv.DictReader(io.StringIO(read_text(folder / "covariateImportance.csv", _MAX_BYTES))))
    predictor, ids, gives_risks = _predictor(saved, listed)
    predictor, used = predictor.narrowed()
    ours = Design.of_study(read_study(Document(study, str(folder), is_received=True)))
    developed_on, learner = details.get("developmentDatabase") or "R", details.get("analysisId")
    if learner in (None, "", "existingGLM"):  # R gives that id to every model that was written in by hand.
        learner = folder.resolve().name
    key = ModelKey(str(developed_on), ours.problem.outcome, str(learner), sampler="none")
    names = {_id(row["covariateId"]): row.get("covariateName") for row in listed}
    columns = _columns([ids[column] for column in used], names, steps.get("tidyCovariates") or {})
    predictor, columns = with_steps(predictor, columns, engineering)
    if isinstance(predictor, Curved) and not gives_risks:
        raise Unsupported("its feature engineering 'splineCovariates' is read only for a model of log-odds")
    pairs = _answer_pairs(listed)
    try:
        predictor, columns = with_our_ids(predictor, columns, pairs, ours.covariates)
    except ValueError as reason:
        raise Unsupported(reason) from None
    # Our models are rounded, so their coefficients may be whole numbers without being points.
    gives_risks |= details.get("analysisSource") == OUR_SOURCE and saved.get("mapping") == "logistic"
    return Model(predictor, columns, Correction(), key, ours, Development(), gives_risks)


def _how_to_state(mapping: Any, folder: Path) -> str:
    code = " ".join(mapping.split()) if isinstance(mapping, str) else "a serialised function"
    return (
        f"{folder} turns its points into a risk with R code, which is never run: {code[:600]!r}. State the mapping "
        f"yourself in a YAML file, with a line such as '{folder.name}: {{table: {{0: RISK, 1: RISK, 2: RISK}}}}' or, "
        f"for log-odds, '{folder.name}: {{intercept: NUMBER, slope: NUMBER}}'. Give that file as --mappings FILE, or "
        "in Python as mappings= to load_study and mapping= to load_model. In a study file, put it beside the model "
        "as 'mapping'."
    )


def _require_known_steps(
    attributes: dict[str, Any], saved: dict[str, Any], steps: dict[str, Any], design: dict[str, Any]
) -> None:
    """Raise an error unless all that R would do between the covariates and the risk is also done here."""
    booster = boosters.prediction_function(saved)
    if not booster and "learner" not in saved and "coefficients" not in saved:
        raise Unsupported("only logistic regression, GLM, XGBoost, LightGBM and AdaBoost models can be read")
    is_trees = "learner" in saved
    is_cyclops = "betas" in saved.get("coefficients", ())
    expected = booster or ("predictXgboost" if is_trees else "predictCyclops" if is_cyclops else "predictGlm")
    settings = (design.get("modelSettings") or {}).get("settings") or {}
    for function in (settings.get("predict"), attributes.get("predictionFunction"), saved.get("predictionFunction")):
        if function and not isinstance(function, str):
            raise Unsupported("its prediction function is R code of its own")
        if function and re.sub("^PatientLevelPrediction:::?", "", function) != expected:
            raise Unsupported(f"its prediction function {function!r} is not known here for a model of this kind")
    if settings.get("modelType") == "survival":
        raise Unsupported("it is not a model of a binary outcome")
    if is_trees and any(one.get("requiresDenseMatrix") or one.get("requireDenseMatrix") for one in (steps, settings)):
        raise Unsupported("its trees need a dense matrix, in which an absent covariate is 0 and not missing")
    if expected == "predictCyclops" and (saved.get("intercept") or saved.get("mapping", "logistic") != "logistic"):
        raise Unsupported("it has an intercept or a mapping that predictCyclops does not read")
    parts = (attributes, saved, steps, steps.get("tidyCovariates") or {})
    entries = _KNOWN_ENTRIES | ({"model.json": boosters.known_entries(saved)} if booster else {})
    for (place, known), part in zip(entries.items(), parts, strict=True):
        for key, value in part.items():
            if value not in (None, [], {}) and key not in (*known.split(), "attr_class"):
                raise Unsupported(f"{key!r} in its {place} is not known here, and may change its risks")


def _predictor(saved: dict[str, Any], listed: list[dict[str, str]]) -> tuple[Predictor, list[int], bool]:
    if "learner" in saved or boosters.prediction_function(saved):
        trees = _boosted_trees(saved["learner"]) if "learner" in saved else boosters.read_booster(saved)
        by_column = {int(row["columnId"]) - 1: _id(row["covariateId"]) for row in listed if row["columnId"].isdecimal()}
        return trees, [by_column.get(column, -1 - column) for column in range(len(trees.importance))], True
    table, mapping = saved["coefficients"], saved.get("mapping", "logistic")
    if saved.get("modelType", "logistic") != "logistic":
        raise Unsupported("it does not map to a risk by the logistic function")
    ids, values = (
        as_list(table.get(one, table.get(other)) or [])
        for one, other in (("covariateIds", "covariateId"), ("betas", "coefficient"))
    )
    intercept, betas = float(saved.get("intercept", 0)), dict[int, float]()
    for written, value in zip(ids, map(float, values), strict=True):
        if written == "(Intercept)":
            intercept += value
        else:  # R joins on the id, so a covariate that is listed twice counts twice.
            betas[_id(written)] = betas.get(_id(written), 0.0) + value
    is_whole = any(betas.values()) and all(beta.is_integer() for beta in (intercept, *betas.values()))
    is_points = mapping != "logistic" or is_whole or abs(intercept) > _IMPLAUSIBLE_INTERCEPT
    return Linear(intercept, np.array(list(betas.values()), float)), list(betas), not is_points


def _boosted_trees(learner: dict[str, Any]) -> Trees:
    if learner["objective"]["name"] != "binary:logistic":
        raise Unsupported("its trees do not give log-odds")
    if (booster := learner["gradient_booster"])["name"] != "gbtree":
        raise Unsupported(f"its booster is {booster['name']!r}, and only 'gbtree' can be read")
    settings, trees = learner["learner_model_param"], booster["model"]["trees"]
    if any(any(tree.get("split_type", ())) for tree in trees):
        raise Unsupported("its trees split on categories")
    in_a_round = int(booster["model"].get("gbtree_model_param", {}).get("num_parallel_tree", 1))
    # R predicts with the trees up to the best round of early stopping.
    count = (int(learner["attributes"].get("best_iteration", len(trees))) + 1) * in_a_round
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


def _answer_pairs(listed: list[dict[str, str]]) -> dict[int, tuple[int, int]]:
    """Return the concept and the answer of each covariate for which R saved both."""
    pairs = {row["covariateId"]: (row.get("conceptId"), row.get("valueAsConceptId")) for row in listed}
    return {_id(key): (_id(pair[0]), _id(pair[1])) for key, pair in pairs.items() if not {None, "", "NA"} & {*pair}}


def _id(written: Any) -> int:
    """R may write an id as 1e+05."""
    return int(written) if str(written).isdecimal() else int(float(written))
