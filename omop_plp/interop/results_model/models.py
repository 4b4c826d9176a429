"""The folder and the row of `models` for each model that a site developed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from omop_plp.interop.r_models.design import name_for_r
from omop_plp.interop.r_models.writing import Glm, NotForR, data_frame, glm_of
from omop_plp.models.model_file import development_of, model_from_bytes
from omop_plp.results.sharing.package import reason_to_withhold
from omop_plp.study.problem import CohortProblem

_ATTRITION = {
    "outcomeId": "outcome_id",
    "description": "description",
    "targetCount": "target_count",
    "uniquePeople": "unique_people",
    "outcomes": "outcomes",
}


def glm_to_send(file: Path | None, problem: CohortProblem, minimum: int) -> Glm:
    """Return a model's equation, or raise NotForR if a package would withhold it or R could not use it."""
    if file is None:
        raise NotForR("its file is not among these results")
    content = file.read_bytes()
    if reason := reason_to_withhold(development_of(content, str(file)), minimum):
        raise NotForR(reason)
    return glm_of(model_from_bytes(content, str(file)), problem)


def training_details(model: Mapping[str, Any], tuning: pd.DataFrame, attrition: pd.DataFrame) -> dict[str, Any]:
    """Return what R reads from a folder's trainDetails.json, from a model's rows of the shared tables."""
    details = {"trainingTime": f"{model['seconds']:g} secs", "finalModelParameters": json.loads(model["settings"])}
    if len(tried := tuning.dropna(subset="cv_auroc")):
        settings = [", ".join(f"{key}={value}" for key, value in json.loads(one).items()) for one in tried.settings]
        search = {"metric": ["AUC"] * len(tried), "fold": ["CV"] * len(tried), "value": tried.cv_auroc.tolist()}
        details["hyperParamSearch"] = data_frame(search | {"settings": list(map(name_for_r, settings))})
    if len(attrition):
        steps = attrition.astype(object).where(attrition.notna(), None)
        details["attrition"] = data_frame({theirs: steps[ours].tolist() for theirs, ours in _ATTRITION.items()})
    return details
