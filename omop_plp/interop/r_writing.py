"""A linear model as a folder that PatientLevelPrediction's loadPlpModel reads."""

import csv
import json
from pathlib import Path
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp._utils.files import scratch_in
from omop_plp.interop.linear import Terms
from omop_plp.interop.r_settings import design_of
from omop_plp.models.model import Model
from omop_plp.study.problem import CohortProblem

_AGE = 1002
_GLM = {"modelName": "Existing GLM", "modelType": "binary", "saveType": "RtoJson", "predict": "predictGlm"}


def write_r_model(model: Model, problem: CohortProblem, folder: Path) -> None:
    terms = Terms.of(model)
    # R has no covariate without an age, so there the median is just part of the intercept.
    if any(offset and covariate != _AGE for covariate, offset in terms.offsets.items()):
        raise InputError("This model imputes missing values, which a model for R cannot. Write it as SQL instead.")
    target, outcome = (getattr(cohort, "id", None) for cohort in (problem.target_cohort, problem.outcome_cohort))
    target = target or (2 if outcome == 1 else 1)
    try:
        design = design_of(problem, target, outcome or target + 1)
    except ValueError as reason:
        raise InputError(f"This model cannot be written for R: {reason}. Develop it with other covariates.") from None
    if folder.exists():
        raise InputError(f"{folder} exists. Give the name of a new folder.")
    with scratch_in(folder.parent) as scratch:
        (partial := Path(scratch) / "model").mkdir()
        for name, content in _files(model, terms, design).items():
            (partial / f"{name}.json").write_text(json.dumps(content, indent=1), encoding="utf-8")
        with (partial / "covariateImportance.csv").open("w", encoding="utf-8", newline="") as file:
            names = dict(zip(model.covariate_ids.tolist()[::-1], model.covariate_names[::-1], strict=True))
            rows = [(one, names[one], one % 1000, slope) for one, slope in terms.slopes.items()]
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerows([("covariateId", "covariateName", "analysisId", "covariateValue"), *rows])
        partial.rename(folder)


def _files(model: Model, terms: Terms, design: dict[str, Any]) -> dict[str, Any]:
    coefficients = {"covariateId": list(terms.slopes), "coefficient": list(terms.slopes.values())}
    coefficients |= {"attr_class": "data.frame", "attr_row.names": list(range(1, len(terms.slopes) + 1))}
    # Releases before 6.6 look for the way to load and predict in other places.
    dispatch = {"param": {"attr_settings": _GLM, "attr_saveType": "RtoJson"}, "settings": _GLM}
    rest = {
        "sampleSettings": [{"attr_class": "sampleSettings", "attr_fun": "sameData"}],
        "featureEngineeringSettings": [{"attr_class": "featureEngineeringSettings", "attr_fun": "sameData"}],
        "preprocessSettings": {
            "minFraction": 0,
            "normalize": False,
            "removeRedundancy": False,
            "attr_class": "preprocessSettings",
        },
        "modelSettings": dispatch | {"modelName": _GLM["modelName"], "attr_class": "modelSettings"},
        "attr_class": "modelDesign",
    }
    return {
        "attributes": {"class": "plpModel", "modelType": "binary", "saveType": "RtoJson"}
        | {"predictionFunction": "PatientLevelPrediction::predictGlm"},
        "model": {
            "intercept": terms.intercept + terms.offsets.get(_AGE, 0),
            "coefficients": coefficients,
            "mapping": "logistic",
        },
        "modelDesign": design | rest,
        "preprocessing": {"featureEngineering": None, "tidyCovariates": None, "requiresDenseMatrix": False},
        "trainDetails": {
            "analysisId": f"{model.key.learner}_{model.key.outcome}",
            "developmentDatabase": model.key.developed_on,
            "modelName": _GLM["modelName"],
            "finalModelParameters": model.development.settings,
        },
    }
