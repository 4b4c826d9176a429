"""How one of PatientLevelPrediction's designs develops its model, in the form of a study file."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from omop_plp.interop.r_models.fields import Fields, Unsupported, items_of
from omop_plp.interop.specifications.learners import Learner, learner_of
from omop_plp.study.base import as_list

_SAMPLERS = {"underSampleData": "undersample", "overSampleData": "oversample"}
_METRICS = {"AUC": "auroc", "AUPRC": "auprc"}
_SPLIT_DIFFERENCES = {
    "randomSplitter": "All entries of a person are on one side of the split, where R splits them row by row.",
    "subjectSplitter": None,
    "timeSplitter": "A split by time drops training rows whose risk window reaches the test period, or whose person is "
    "tested.",
}
_RANDOM = "Seeds are honoured, but they draw other rows than R's random numbers do."
_CORRECTED = (
    "A sampled model's risks are corrected back to the true event rate. R's are the metrics named _uncorrected."
)
_NO_TIDYING = {"minFraction": 0, "normalize": False, "removeRedundancy": False}
_NORMALISED = "The penalty is on each covariate divided by its maximum, although the design does not normalise."
_REDUNDANT = "The commonest level of a category is kept, where R removes it as redundant."

_SPLINES = (
    "Only linear and Cox models get splines. They have R's curves between the outer knots, but knots are rounded, the "
    "penalty is on truncated cubes and not on B-splines, and a missing value counts as the median."
)


def _normaliser(theirs: Fields, ours: dict[str, Any], scaling: str) -> dict[str, Any]:
    theirs.require("type", scaling)
    with Fields(theirs.take("settings"), "normaliser's settings") as own:
        own.require("clip", False)
    if "scaling" in ours:
        raise Unsupported("it normalises more than once")
    return {"scaling": scaling}


def _spline(theirs: Fields, ours: dict[str, Any]) -> dict[str, Any]:
    theirs.ignore("analysisId")
    knots = as_list(theirs.take_needed("knots"))
    if len(knots) > 1 and "scaling" in ours:
        raise Unsupported("its spline's knots are stated for a covariate that was normalised first")
    covariate = str(int(theirs.take_needed("continousCovariateId")))
    rule = {"covariates": [covariate], "knots": knots if len(knots) > 1 else knots[0], "basis": "cubic"}
    return {"splines": [*ours.get("splines", []), rule]}


# What each of R's feature engineering functions does to the settings under `preprocessing`.
FEATURE_ENGINEERING: dict[str, Callable[[Fields, dict[str, Any]], dict[str, Any]]] = {
    "sameData": lambda theirs, ours: {},
    "removeRareFeatures": lambda theirs, ours: {
        "min_fraction": max(ours["min_fraction"], theirs.take("threshold", 0.001))
    },
    "minMaxNormalize": partial(_normaliser, scaling="minmax"),
    "robustNormalize": partial(_normaliser, scaling="robust"),
    "splineCovariates": _spline,
}


class Recipe(NamedTuple):
    learner: Learner
    sampler: str | dict[str, float]
    split: dict[str, Any]  # the settings `seed` and `split`
    fitting: dict[str, Any]  # the settings `preprocessing` and `training`
    differences: list[str]


def recipe_of(design: Fields) -> Recipe:
    """Take a design's settings for developing its model."""
    with Fields(design.take("executeSettings"), "executeSettings") as steps:
        steps.ignore("runCovariateSummary")
        if not (steps.take_flag("runModelDevelopment", True) & steps.take_flag("runSplitData", True)):
            raise Unsupported("its executeSettings say to develop no model")
        # R passes over what a design records for a step that is switched off. The flag once had a small f.
        is_engineered = steps.take_flag("runFeatureEngineering", True) & steps.take_flag("runfeatureEngineering", True)
        is_sampled, is_tidied = steps.take_flag("runSampleData", True), steps.take_flag("runPreprocessData", True)
    sampling, engineering, tidying = (
        design.take(f"{key}Settings") for key in ("sample", "featureEngineering", "preprocess")
    )
    learner = learner_of(design.take("modelSettings"))
    differences = [_RANDOM, *learner.differences]
    sampler = _sampler(sampling) if is_sampled else "none"
    if sampler != "none":
        differences.append(_CORRECTED)
    with Fields(tidying if is_tidied and tidying else _NO_TIDYING, "preprocessSettings") as theirs:
        preprocessing = {"min_fraction": theirs.take("minFraction", 0.001), "min_persons": 1}
        divides_by_maximum = theirs.take_flag("normalize", True)
        if theirs.take_flag("removeRedundancy", True):
            differences.append(_REDUNDANT)
    for step in items_of(engineering) if is_engineered else ():
        with Fields(step, "featureEngineeringSettings") as theirs:
            if (function := theirs.take_function("sameData")) not in FEATURE_ENGINEERING:
                raise Unsupported(f"its feature engineering {function!r} has no equal here")
            preprocessing |= FEATURE_ENGINEERING[function](theirs, preprocessing)
    if divides_by_maximum and preprocessing.get("scaling") == "robust":
        del preprocessing["scaling"]  # R divides by the maximum afterwards, which cancels the interquartile range.
    if learner.is_cyclops and not divides_by_maximum and "scaling" not in preprocessing:
        differences.append(_NORMALISED)
    if "splines" in preprocessing:
        differences.append(_SPLINES)
    split, difference = _split(design.take("splitSettings"))
    fitting = {"preprocessing": preprocessing, "training": _training(design.take("hyperparameterSettings"), learner)}
    return Recipe(learner, sampler, split, fitting, [*differences, *filter(None, [difference])])


def _sampler(settings: Any) -> str | dict[str, float]:
    samplers = []
    for one in items_of(settings):
        with Fields(one, "sampleSettings") as theirs:
            theirs.ignore("sampleSeed")
            function, events_per_other = theirs.take_function("sameData"), theirs.take("numberOutcomestoNonOutcomes", 1)
            if function == "sameData":
                continue
            if function not in _SAMPLERS:
                raise Unsupported(f"its sampling comes from the R function {function!r}")
            if events_per_other > 1 and function == "underSampleData":
                raise Unsupported("it undersamples to fewer non-events than events")
            samplers.append({_SAMPLERS[function]: 1 / min(events_per_other, 1)})
    if len(samplers) > 1:
        raise Unsupported("it samples more than once")
    return samplers[0] if samplers else "none"


def _split(settings: Any) -> tuple[dict[str, Any], str | None]:
    with Fields(settings, "splitSettings") as theirs:
        if (function := theirs.take_function("randomSplitter")) not in _SPLIT_DIFFERENCES:
            raise Unsupported(f"its split comes from the R function {function!r}")
        test = theirs.take("test", 0.25)
        if theirs.take("train", 1 - test) + test < 1 - 1e-3:
            raise Unsupported("it trains on only a part of the rows that are not tested")
        rules = {"by": "time" if function == "timeSplitter" else "person", "test_fraction": test}
        # Without a seed R draws one. A fixed one is as good, and can be repeated.
        split = {"seed": theirs.take("seed", 42), "split": rules | {"folds": theirs.take("nfold", 3)}}
        return split, _SPLIT_DIFFERENCES[function]


def _training(settings: Any, learner: Learner) -> dict[str, Any]:
    training: dict[str, Any] = {"flag_penalty": "maximum", "calibrate": False, "correction": "formula"}
    if learner.is_cyclops:  # Cyclops has its own search, by held-out likelihood, and reads none of these settings.
        return training | {"metric": "log_loss", "average": "pooled", "search": "fast"}
    with Fields(settings, "hyperparameterSettings") as theirs:
        theirs.ignore("randomSeed")
        metric = theirs.take("tuningMetric", {"name": "AUC"})
        if metric.get("name") not in _METRICS or metric.get("funArgs") or not metric.get("maximize", True):
            raise Unsupported(f"its tuning metric {metric.get('name')!r} is R code of its own")
        search, trials = theirs.take("search", "grid"), theirs.take("sampleSize")
        if search not in ("grid", "random"):
            raise Unsupported("its search is R code of its own")
        # Release 6.6 brought these settings, and began to average over the folds.
        training |= {"metric": _METRICS[metric["name"]], "average": "folds" if settings else "pooled"}
        return (
            training | {"search": "exhaustive"} | ({"tuner": "random", "trials": trials} if search == "random" else {})
        )
