"""Writes shared results as a zip that, unpacked, PatientLevelPrediction's insertCsvToDatabase loads."""

import json
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from omop_plp._utils.errors import InputError
from omop_plp._utils.spreadsheets import frame_to_csv
from omop_plp._utils.version import __version__
from omop_plp.interop.r_models.design import design_of, model_name
from omop_plp.interop.r_models.writing import NotForR, folder_files
from omop_plp.interop.results_model import performance
from omop_plp.interop.results_model.columns import COLUMNS
from omop_plp.interop.results_model.designs import DesignTables
from omop_plp.interop.results_model.models import glm_to_send, training_details
from omop_plp.results.sharing.aggregates import Aggregates
from omop_plp.results.sharing.archive import write_archive
from omop_plp.study.model_key import MODEL, PROBLEM, ModelKey, described

_FORMAT = "omop-plp export for OHDSI"
# R's column for a version has ten characters.
_WRITER = "omop-plp"
_PERFORMANCE = [*MODEL, "evaluated_on", "model_development"]
_README = """\
Results of the study '{study}' from: {databases}

These are the results tables of PatientLevelPrediction 6.6, written by omop-plp {version}. Unpack the zip, and give
the folder to insertCsvToDatabase().

The tables hold aggregates only, and nothing that omop-plp's own export does not. The minimum cell count is {minimum}.
- Every count is rounded to a multiple of the minimum. One that may be smaller is NA.
- Every other figure comes from the rounded counts, or has only the digits that its standard error warrants.
- Groups of risk are merged until each has at least the minimum of events and of non-events.
- Quantiles and standard deviations of the risks are NA, and prediction_distribution is empty.
- demographic_summary, recalibrations and the diagnostic tables are empty.
- There is no 'Train' evaluation, and no Hosmer-Lemeshow line or Average Precision.

models/ has a folder for each model that was developed. A linear model's folder holds its coefficients, unless it is
listed below. Any other holds only the design.

"""


def write_results_model(shared: Aggregates, model_files: Mapping[ModelKey, Path], to: Path) -> list[str]:
    """Write the zip, and return a sentence for each thing that was withheld or left out."""
    export = _Export(shared, model_files)
    notes = [*shared.about.withheld, *export.notes]
    minimum, databases = export.minimum, ", ".join(shared.about.databases)
    readme = _README.format(study=shared.about.study, databases=databases, version=__version__, minimum=minimum)
    readme += "\n  ".join(["Also left out:" if notes else "Nothing else was left out.", *notes]) + "\n"
    tables = (
        (f"{name}.csv", frame_to_csv(export.tables.get(name, pd.DataFrame()).reindex(columns=columns), na_rep="NA"))
        for name, columns in COLUMNS.items()
    )
    about = {"format": _FORMAT, "omop-plp": __version__, "min_cell_count": minimum, "withheld": notes}
    write_archive(to, about, [("README.txt", readme.encode()), *tables, *export.files.items()])
    return notes


class _Export:
    """R's tables and model folders, and notes on what they cannot hold."""

    def __init__(self, shared: Aggregates, model_files: Mapping[ModelKey, Path]) -> None:
        self.minimum: int = max(shared.about.min_cell_count.values())
        self.files: dict[str, bytes] = {}
        self._shared, self._today = shared, date.today().isoformat()
        self._problems = {one.key: one for one in shared.study.cohort_problems if not one.survival}
        self._models = {ModelKey.of(row): row for row in shared.tables["models"].to_dict("records")}
        self.notes = list(self._inexpressible())
        designs = DesignTables()
        self._performances = self._list_performances(designs)
        self.tables = designs.tables() | {"performances": self._performances} | self._performance_tables()
        developed = self._performances.query("model_development == 1").to_dict("records")
        rows = [self._add_model(number, row, model_files) for number, row in enumerate(developed, start=1)]
        self.tables["models"] = pd.DataFrame(rows)

    def _inexpressible(self) -> Iterator[str]:
        study, tables = self._shared.study, self._shared.tables
        if not self._problems:
            kind = "a survival study" if study.cohort_problems else "a study on a plain table"
            raise InputError(
                f"OHDSI's tables are written for binary outcomes on OMOP, and this is {kind}. "
                "Export it without --format ohdsi."
            )
        for problem in (one for one in study.problems if one.key not in self._problems):
            yield f"{problem.key}: left out, since it is a survival problem."
        for table, what in (("updates", "recalibrated models"), ("periods", "monitoring")):
            if len(tables[table]):
                yield f"The results of {what} are left out. The export without --format ohdsi holds them."
        for row in tables["skipped"].to_dict("records"):
            task = described(row, [part for part in MODEL if row[part]])
            yield f"{task}: {row['status']} on {row['evaluated_on'] or row['developed_on']}: {row['reason']}"

    def _design(self, key: ModelKey) -> dict[str, Any]:
        study, problem = self._shared.study, self._problems[key.problem]
        learners = (one for approach in study.approaches_to(key.problem) for one in approach.learners)
        learner = next((one for one in learners if one.label == key.learner), None)
        # The study does not say how a model from R or from another study was developed.
        if not (learner and self._shared.about.is_whole_study) or pd.isna(self._models[key]["training_rows"]):
            return design_of(problem, key, None)
        return design_of(problem, key, study.method_of(key.problem, key.learner), learner.stored().settings)

    def _list_performances(self, designs: DesignTables) -> pd.DataFrame:
        """Return a row for each model's development, and for each database that it was validated on."""
        listed = _with_purpose(self._shared.tables["metrics"])[_PERFORMANCE].drop_duplicates()
        rows, of_model = list[dict[str, Any]](), dict[ModelKey, dict[str, int]]()
        for row in listed.sort_values("model_development", ascending=False, kind="stable").to_dict("records"):
            if problem := self._problems.get((key := ModelKey.of(row)).problem):
                if key not in of_model:
                    design = self._design(key)
                    of_model[key] = designs.add_design(problem, design) | {"outcome_cohort": design["outcomeId"]}
                databases = {
                    "development_database_id": designs.database_id(key.developed_on),
                    "validation_database_id": designs.database_id(row["evaluated_on"]),
                }
                rows.append(row | of_model[key] | databases | {"performance_id": len(rows) + 1})
        if not rows:
            raise InputError(
                "These results evaluate no model on a whole population, so OHDSI's tables would be empty. "
                "Give the results of 'run' or 'validate', or export without --format ohdsi."
            )
        return pd.DataFrame(rows).assign(execution_date_time=self._today, plp_version=_WRITER)

    def _numbered(self, table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
        """Return each row once for every performance that has the same keys, with its id."""
        return self._performances[[*keys, "performance_id", "outcome_cohort"]].merge(table, on=keys)

    def _performance_tables(self) -> dict[str, pd.DataFrame]:
        shared = self._shared.tables
        metrics, curves = (self._numbered(_with_purpose(shared[name]), _PERFORMANCE) for name in ("metrics", "curves"))
        steps, covariates, populations = (
            self._numbered(shared[name].rename(columns={"database": "evaluated_on"}), ["evaluated_on", *PROBLEM])
            for name in ("attrition", "covariates", "populations")
        )
        is_censored = curves.performance_id.isin(performance.censored_performances(metrics))
        if databases := ", ".join(curves.evaluated_on[is_censored].unique()):
            self.notes.append(
                f"calibration_summary and threshold_summary leave out populations of {databases} in which people were "
                "censored, since our counts allow for that and R's do not. For R's, run the study with "
                "'population: {leaving: no_event}'."
            )
        importance = self._numbered(shared["importance"], list(MODEL))
        return {
            "evaluation_statistics": performance.evaluation_statistics(metrics),
            "calibration_summary": performance.calibration_summary(curves[~is_censored]),
            "threshold_summary": performance.threshold_summary(curves[~is_censored]),
            "attrition": performance.attrition(steps).rename(columns={"outcome_cohort": "outcome_id"}),
            "covariate_summary": performance.covariate_summary(covariates, populations, importance),
        }

    def _add_model(self, number: int, row: Mapping[str, Any], files: Mapping[ModelKey, Path]) -> dict[str, object]:
        """Add a developed model's folder, and return its row of `models`. R cannot load a development without one."""
        key, tuning, steps = ModelKey.of(row), self._shared.tables["tuning"], self.tables["attrition"]
        try:
            glm = glm_to_send(files.get(key), self._problems[key.problem], self.minimum)
        except NotForR as reason:
            glm = None
            self.notes.append(f"{key}: only its design and its performance are sent, since {reason}.")
        tried = tuning[(tuning[list(MODEL)] == list(key)).all(axis=1)]
        details = training_details(self._models[key], tried, steps[steps.performance_id == row["performance_id"]])
        details |= {"analysisId": f"Analysis_{row['model_design_id']}", "trainingDate": self._today}
        folder = f"models/folder-{row['model_design_id']}-{row['development_database_id']}"
        contents = folder_files(key, self._design(key), glm, details)
        self.files |= {f"{folder}/{name}": content for name, content in contents.items()}
        return {
            "model_id": number,
            "analysis_id": details["analysisId"],
            "model_design_id": row["model_design_id"],
            "database_id": row["development_database_id"],
            "model_type": model_name(key),
            "plp_model_file": folder,
            "train_details": json.dumps({"hyperParamSearch": details.get("hyperParamSearch", {})}),
            "execution_date_time": self._today,
            "training_time": details["trainingTime"],
            "intercept": glm and glm.intercept,
        }


def _with_purpose(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with R's flag for the rows that evaluate a model where it was developed."""
    return table.assign(
        model_development=1 * ((table.split != "external") & (table.developed_on == table.evaluated_on))
    )
