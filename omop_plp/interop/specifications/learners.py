"""PatientLevelPrediction's learners and their grids, as items of a study's `learners`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

from omop_plp.interop.r_models.fields import Fields, Unsupported, is_empty, items_of
from omop_plp.study.base import as_list

# It stands for no limit on a tree's depth.
_ANY_DEPTH = 1000
# How R runs a fit, which changes no model.
_OF_THE_RUN = ("seed", "nthread", "nJobs", "oobScore", "plot")


class Tuned(NamedTuple):
    """One of R's settings, which is a setting of ours under another name."""

    ours: str
    default: list[Any]
    meanings: Mapping[Any, Any] = {}  # for the values that we write otherwise


@dataclass(frozen=True)
class Translation:
    ours: str
    tuned: Mapping[str, Tuned] = field(default_factory=dict)
    only: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # the values of a setting that can be honoured
    fixed: Mapping[str, Any] = field(default_factory=dict)  # settings of ours that R gives no choice of
    ignored: tuple[str, ...] = ()
    unapplied: Mapping[str, str] = field(default_factory=dict)  # R sets these by default. We pass over them, and say so
    is_cyclops: bool = False


class Learner(NamedTuple):
    name: str
    settings: dict[str, Any]
    is_cyclops: bool
    differences: list[str]


def _cyclops(ours: str, **fixed: Any) -> Translation:
    only: dict[str, tuple[Any, ...]] = {
        "includeCovariateIds": (),
        "priorCoefs": (),
        "exclude": (0,),
        "noShrinkage": (0,),
    }
    only |= {"forceIntercept": (False,), "useCrossValidation": (True,), "crossValidationInPrior": (True,)}
    # The variance only starts Cyclops's search, which also ignores the limits.
    return Translation(ours, only=only, fixed=fixed, ignored=("variance", "upperLimit", "lowerLimit"), is_cyclops=True)


_DEPTHS = {None: _ANY_DEPTH}
_SKLEARN_TREES: dict[str, tuple[Any, ...]] = {
    "criterion": ("gini",),
    "splitter": ("best",),
    "minWeightFractionLeaf": (0,),
    "maxLeafNodes": (),
    "classWeight": ("None",),
    "minImpurityDecrease": (0, 1e-7),
}
_NO_EARLY_STOPPING = "Boosting does not stop early. Cross-validation picks one of the numbers of trees that are listed."

# By R's name for the learner, in lower case and without spaces. An ATLAS export's names end in "settings".
TRANSLATIONS: dict[str, Translation] = {
    "lassologisticregression": _cyclops("lasso", lambda_min_ratio=1e-4),
    "ridgelogisticregression": _cyclops("ridge"),
    "coxlasso": _cyclops("coxnet", l1_ratio=1, lambda_min_ratio=1e-4),
    "xgboost": Translation(
        "xgboost",
        {
            "ntrees": Tuned("n_estimators", [100, 300]),
            "maxDepth": Tuned("max_depth", [4, 6, 8]),
            "learnRate": Tuned("learning_rate", [0.05, 0.1, 0.3]),
            "minChildWeight": Tuned("min_child_weight", [1]),
            "lambda": Tuned("reg_lambda", [1]),
        },
        only={"alpha": (0,), "scalePosWeight": (1,)},
        unapplied={"earlyStopRound": _NO_EARLY_STOPPING},
    ),
    "gradientboostingmachinesettings": Translation(
        "xgboost",
        {
            "ntrees": Tuned("n_estimators", [100, 1000]),
            "maxDepth": Tuned("max_depth", [4, 6, 17]),
            "learnRate": Tuned("learning_rate", [0.005, 0.01, 0.1]),
            "minRows": Tuned("min_child_weight", [2]),
        },
        unapplied={"earlyStopRound": _NO_EARLY_STOPPING},
    ),
    "lightgbm": Translation(
        "lightgbm",
        {
            "numIterations": Tuned("n_estimators", [100]),
            "numLeaves": Tuned("num_leaves", [31]),
            "maxDepth": Tuned("max_depth", [5, 10]),
            "minDataInLeaf": Tuned("min_child_samples", [20]),
            "learningRate": Tuned("learning_rate", [0.05, 0.1, 0.3]),
            "lambdaL1": Tuned("reg_alpha", [0]),
            "lambdaL2": Tuned("reg_lambda", [0]),
            "scalePosWeight": Tuned("scale_pos_weight", [1]),
            "isUnbalance": Tuned("is_unbalance", [False]),
        },
        unapplied={"earlyStopRound": _NO_EARLY_STOPPING},
    ),
    "adaboost": Translation(
        "adaboost",
        {"nEstimators": Tuned("n_estimators", [10, 50, 200]), "learningRate": Tuned("learning_rate", [1, 0.5, 0.1])},
        only={"algorithm": ("SAMME",), "baseEstimator": ()},
    ),
    "adaboostsettings": Translation(
        "adaboost",
        {"nEstimators": Tuned("n_estimators", [50]), "learningRate": Tuned("learning_rate", [1])},
    ),
    "randomforest": Translation(
        "random_forest",
        {
            "ntrees": Tuned("n_estimators", [100, 500]),
            "maxDepth": Tuned("max_depth", [4, 10, 17], _DEPTHS),
            "minSamplesSplit": Tuned("min_samples_split", [2, 5]),
            "minSamplesLeaf": Tuned("min_samples_leaf", [1, 10]),
            "mtries": Tuned("max_features", ["sqrt", "log2"], {None: "all"}),
            "maxSamples": Tuned("max_samples", [None, 0.9], {None: 1}),
            "bootstrap": Tuned("bootstrap", [True]),
        },
        only=_SKLEARN_TREES,
    ),
    "randomforestsettings": Translation(
        "random_forest",
        {
            "ntrees": Tuned("n_estimators", [500]),
            "maxDepth": Tuned("max_depth", [4, 10, 17]),
            "mtries": Tuned("max_features", [-1], {-1: "sqrt"}),
        },
        fixed={"min_samples_split": 5, "min_samples_leaf": 1, "max_samples": 1, "bootstrap": False},
        unapplied={"varImp": "A random forest sees all covariates, and not only those that a first forest used."},
    ),
    "decisiontree": Translation(
        "decision_tree",
        {
            "maxDepth": Tuned("max_depth", [4, 10, None], _DEPTHS),
            "minSamplesSplit": Tuned("min_samples_split", [2, 10]),
            "minSamplesLeaf": Tuned("min_samples_leaf", [10, 50]),
            "maxFeatures": Tuned("max_features", [100, "sqrt", None], {None: "all"}),
        },
        only=_SKLEARN_TREES,
    ),
    "decisiontreesettings": Translation(
        "decision_tree",
        {
            "maxDepth": Tuned("max_depth", [10]),
            "minSamplesSplit": Tuned("min_samples_split", [2]),
            "minSamplesLeaf": Tuned("min_samples_leaf", [10]),
        },
        only=_SKLEARN_TREES,
    ),
}
_OTHER_NAMES = {
    "lassologisticregressionsettings": "lassologisticregression",
    "lassocoxregression": "coxlasso",
    "coxmodelsettings": "coxlasso",
    "gradientboostingmachine": "xgboost",
}


def r_name(model_settings: Any) -> str:
    """Return what R calls the learner of a design."""
    return _parts(model_settings)[0]


def learner_of(model_settings: Any) -> Learner:
    name, grid = _parts(model_settings)
    plain = re.sub("[^a-z]", "", name.lower())
    if (translation := TRANSLATIONS.get(_OTHER_NAMES.get(plain, plain))) is None:
        raise Unsupported(f"its learner {name!r} has no equal here")
    settings = dict(translation.fixed)
    for key, (ours, default, meanings) in translation.tuned.items():
        values = as_list(grid.pop(key, default)) or [None]
        settings[ours] = list(dict.fromkeys(meanings.get(value, value) for value in map(_or_none, values)))
    with Fields(grid, "modelSettings") as theirs:
        theirs.ignore(*_OF_THE_RUN, *translation.ignored)
        for key, allowed in translation.only.items():
            theirs.require(key, *allowed)
        if translation.is_cyclops:
            theirs.require("priorType", "normal" if translation.ours == "ridge" else "laplace")
            theirs.ignore("threads", "tolerance", "maxIterations")
        differences = [
            said for key, said in translation.unapplied.items() if key not in theirs or any(as_list(theirs.take(key)))
        ]
    return Learner(translation.ours, settings, translation.is_cyclops, differences)


def _parts(given: Any) -> tuple[str, dict[str, Any]]:
    """Return a learner's name in R, and the values of each of its settings."""
    if is_empty(given):
        raise Unsupported("it has no learner")
    if len(given) == 1 and "param" not in given:  # an ATLAS export
        ((name, grid),) = given.items()
        return name, dict(grid or {})
    param = given.get("param") or {}
    about = given.get("settings") or (param.get("attr_settings") if isinstance(param, dict) else None) or {}
    name = str(about.get("modelName") or about.get("name") or given.get("fitFunction"))
    if isinstance(param, list) or "1" in param:  # Before release 6.6, R wrote out every combination.
        return name, _grid_of(items_of(param))
    grid = {key: value for key, value in param.items() if not key.startswith("attr_")}
    prior = grid.pop("priorParams", {})
    return name, grid | prior | ({"crossValidationInPrior": about.get("crossValidationInPrior")} if prior else {})


def _grid_of(combinations: list[dict[str, Any]]) -> dict[str, Any]:
    grid = {key: list({str(one[key]): one[key] for one in combinations}.values()) for key in combinations[0]}
    if prod(map(len, grid.values())) != len(set(map(str, combinations))):
        raise Unsupported("its candidates are not every combination of their settings")
    return grid


def _or_none(value: Any) -> Any:
    return None if is_empty(value) else value
