"""The tables that say what was studied: databases, cohorts, settings and model designs."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd

from omop_plp._utils.errors import InputError
from omop_plp.interop.r_models.design import cohort_id, name_for_r
from omop_plp.interop.results_model.columns import COLUMNS
from omop_plp.study.cohort import AtlasCohort, Cohort, SqlCohort
from omop_plp.study.model_key import DEFAULT_NAME
from omop_plp.study.problem import CohortProblem

# The part of a model design that each table holds as JSON.
_SETTINGS = {
    "plp_data_settings": "restrictPlpDataSettings",
    "population_settings": "populationSettings",
    "model_settings": "modelSettings",
    "covariate_settings": "covariateSettings",
    "sample_settings": "sampleSettings",
    "split_settings": "splitSettings",
    "feature_engineering_settings": "featureEngineeringSettings",
    "tidy_covariates_settings": "preprocessSettings",
    "hyperparameter_settings": "hyperparameterSettings",
}


class DesignTables:
    """Collects rows, and gives each distinct row of a table the next id."""

    def __init__(self) -> None:
        self._ids: dict[str, dict[tuple[object, ...], int]] = defaultdict(dict)
        self._cohorts: dict[int, tuple[str, Cohort]] = {}

    def database_id(self, name: str) -> int:
        return self._id("database_details", name_for_r(name))

    def add_design(self, problem: CohortProblem, design: Mapping[str, Any]) -> dict[str, int]:
        """Return the design's row of `model_designs`."""
        assert problem.outcome_cohort
        window = problem.rules.risk_window
        anchors = [design["populationSettings"][key] for key in ("startAnchor", "endAnchor")]
        row = {
            "target_id": self._cohort_id(problem.target_cohort, problem.target),
            "outcome_id": self._cohort_id(problem.outcome_cohort, problem.outcome),
            "tar_id": self._id("tars", window[0], anchors[0], window[1], anchors[1]),
        }
        for table, part in _SETTINGS.items():
            kind = ["binary"] if table == "model_settings" else []
            row[COLUMNS[table][0]] = self._id(table, *kind, json.dumps(design[part], indent=1))
        return {"model_design_id": self._id("model_designs", *row.values()), **row}

    def tables(self) -> dict[str, pd.DataFrame]:
        rows = {table: [(number, *row) for row, number in ids.items()] for table, ids in self._ids.items()}
        tables = {table: pd.DataFrame(own, columns=COLUMNS[table]) for table, own in rows.items()}
        names = tables["database_details"].database_meta_data_id
        return tables | {
            "database_meta_data": pd.DataFrame(dict.fromkeys(COLUMNS["database_meta_data"][:3], names)),
            "cohort_definition": pd.DataFrame([_definition(number, *named) for number, named in self._cohorts.items()]),
        }

    def _id(self, table: str, *row: object) -> int:
        return self._ids[table].setdefault(row, len(self._ids[table]) + 1)

    def _cohort_id(self, cohort: Cohort, name: str) -> int:
        number = cohort_id(cohort, name)
        if number not in self._cohorts:
            title = name_for_r(getattr(cohort, "name", None) or ("target" if name == DEFAULT_NAME else name))
            # R takes two cohorts of one name for the same.
            is_taken = any(title == other for other, _ in self._cohorts.values())
            self._cohorts[number] = f"{title} ({number})" if is_taken else title, cohort
        title, known = self._cohorts[number]
        if known != cohort:
            raise InputError(
                f"The cohorts '{title}' and '{name}' both have the id {number}, and R's tables know a cohort by its id "
                "alone. Give them different ids, or export their studies apart."
            )
        return self._id("cohorts", number, title)


def _definition(number: int, name: str, cohort: Cohort) -> dict[str, object]:
    is_atlas = isinstance(cohort, AtlasCohort)
    return {
        "cohort_definition_id": number,
        "cohort_name": name,
        "description": None if is_atlas else f"Defined in omop-plp as {cohort.model_dump_json(exclude_defaults=True)}",
        "json": json.dumps(cohort.atlas if isinstance(cohort, AtlasCohort) else {}),
        "sql_command": cohort.sql if isinstance(cohort, SqlCohort) else None,
    }
