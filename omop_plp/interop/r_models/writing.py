"""Writes a model as a folder that PatientLevelPrediction's loadPlpModel reads."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import scratch_in
from omop_plp._utils.spreadsheets import rows_to_csv
from omop_plp.interop.linear import Terms
from omop_plp.interop.r_models.answers import under_every_id
from omop_plp.interop.r_models.design import covariates_for_r, design_of, model_name, name_for_r
from omop_plp.interop.r_models.reading import OUR_SOURCE
from omop_plp.models.model import Model
from omop_plp.models.predictors import Curved, Linear, Points
from omop_plp.study.model_key import ModelKey
from omop_plp.study.problem import CohortProblem

_AGE, _CARE_SITE_ANALYSIS = 1002, 12
# R holds a covariate's id as a double, and a care site's as a 32-bit integer.
_LARGEST_ID, _LARGEST_CARE_SITE = 2**53, 2**31 - 1


class Glm(NamedTuple):
    """A linear model in R's terms."""

    intercept: float
    terms: list[tuple[int, str, float]]  # each covariate's id in R, its name and its coefficient


class NotForR(Exception):
    """Says why R would not give a model's risks."""


def glm_of(model: Model, problem: CohortProblem) -> Glm:
    """Return the equation by which R gives the model's risks, or raise NotForR."""
    if isinstance(model.predictor, Curved):
        raise NotForR("it has splines")
    if not isinstance(model.predictor, Linear | Points) or not model.gives_risks:
        raise NotForR("it is not a linear model of risks")
    if model.standardising:
        raise NotForR("it standardises each period")
    terms, covariates = Terms.of(model), covariates_for_r(problem)
    if terms.steps:
        raise NotForR("it has cut-points of measured values")
    names = dict(zip(model.covariate_ids.tolist()[::-1], model.covariate_names[::-1], strict=True))
    # A model from R has a negative id for a covariate that it never reads.
    is_from_r = model.development.training_rows is None
    slopes = {one: slope for one, slope in terms.slopes.items() if one > 0 or not is_from_r}
    for covariate in slopes:
        if reason := covariates.reason_against(covariate):
            raise NotForR(f"it uses '{names[covariate]}', and {reason}")
        # R has no covariate without an age, so there the median is just part of the intercept.
        if terms.offsets[covariate] and covariate != _AGE:
            raise NotForR(f"it imputes missing values of '{names[covariate]}'")
        is_site = covariate % 1000 == _CARE_SITE_ANALYSIS and covariate not in covariates.covariate_ids
        if abs(covariate) > (_LARGEST_CARE_SITE * 1000 if is_site else _LARGEST_ID):
            raise NotForR(f"the id of '{names[covariate]}' is too long for R")
    try:
        owners = under_every_id(slopes, covariates.analysis_ids)
    except ValueError as reason:
        raise NotForR(reason) from None
    listed = [(theirs, names[ours], slopes[ours]) for theirs, ours in owners.items()]
    return Glm(terms.intercept + terms.offsets.get(_AGE, 0), listed)


def write_r_model(model: Model, problem: CohortProblem, folder: Path) -> None:
    try:
        glm = glm_of(model, problem)
    except NotForR as reason:
        raise InputError(
            f"This model cannot be written for R: {reason}. Use it through 'predict', or develop one without that."
        ) from None
    is_ours = model.development.training_rows is not None
    design = design_of(problem, model.key, model.design.method if is_ours else None)
    if design["targetId"] == design["outcomeId"] and problem.target_cohort != problem.outcome_cohort:
        raise InputError(
            f"R would take the target for the outcome, since both have the id {design['targetId']}. "
            "Give --study with cohorts whose ids differ."
        )
    if folder.exists():
        raise InputError(f"{folder} exists. Give the name of a new folder.")
    details = {"analysisId": name_for_r(f"{model.key.learner}_{model.key.outcome}")}
    files = folder_files(model.key, design, glm, details | {"finalModelParameters": model.development.settings})
    with scratch_in(folder.parent) as scratch:
        (partial := Path(scratch) / "model").mkdir()
        for name, content in files.items():
            (partial / name).write_bytes(content)
        partial.rename(folder)


def folder_files(
    key: ModelKey, design: Mapping[str, Any], glm: Glm | None, details: Mapping[str, Any]
) -> dict[str, bytes]:
    """Return each file of a model's folder. Without `glm`, R loads the design from it but cannot predict."""
    saved: dict[str, Any] = {"note": "This folder holds only the model's design."}
    # R cannot join to a table without rows, so an empty model has one term of 0.
    terms = (glm.terms or [(0, "none", 0.0)]) if glm else []
    if glm:
        coefficients = data_frame({"covariateId": [one[0] for one in terms], "coefficient": [one[2] for one in terms]})
        saved = {"intercept": glm.intercept, "coefficients": coefficients, "mapping": "logistic"}
    database, function = name_for_r(key.developed_on), "PatientLevelPrediction::predictGlm" if glm else "none"
    origin = {"analysisSource": OUR_SOURCE, "developmentDatabase": database, "developmentDatabaseId": database}
    contents = {
        "attributes": {"class": "plpModel", "modelType": "binary", "saveType": "RtoJson"}
        | {"predictionFunction": function},
        "model": saved,
        "modelDesign": design,
        "preprocessing": {"featureEngineering": None, "tidyCovariates": None, "requiresDenseMatrix": False},
        "trainDetails": {**details, **origin, "modelName": model_name(key)},
    }
    columns = ("covariateId", "covariateName", "analysisId", "covariateValue")
    rows = (dict(zip(columns, (one, name, one % 1000, slope), strict=True)) for one, name, slope in terms)
    files = {f"{name}.json": json.dumps(content, indent=1).encode() for name, content in contents.items()}
    return files | {"covariateImportance.csv": rows_to_csv(columns, rows)}


def data_frame(columns: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Return columns of one length as R saves a data frame in JSON."""
    height = len(next(iter(columns.values())))
    return {**columns, "attr_class": "data.frame", "attr_row.names": list(range(1, height + 1))}
