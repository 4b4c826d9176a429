"""A fitted model, with all that is needed to use it on another database."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from omop_plp.dataset.dataset import Dataset
from omop_plp.errors import InputError
from omop_plp.evaluation.calibration import expit
from omop_plp.modelling.correction import Correction
from omop_plp.modelling.predictors import Predictor
from omop_plp.modelling.preprocessing import Inputs


@dataclass(frozen=True)
class Model:
    predictor: Predictor = field(repr=False)
    # These four have an item for each of the predictor's columns.
    covariate_ids: np.ndarray = field(repr=False)
    covariate_names: list[str] = field(repr=False)
    is_indicator: np.ndarray = field(repr=False)  # the column says only whether the covariate has a value
    medians: np.ndarray = field(repr=False)  # subtracted from a value, so that a missing one counts as this
    correction: Correction
    # A study of this one model, as `extract` and `run` take it.
    study: dict[str, Any] = field(repr=False)
    # Where it was developed, on how many rows, and the settings that tuning chose.
    development: dict[str, Any]

    def predict(self, data: Dataset, corrected: bool = True) -> np.ndarray:
        """A risk for each row of `data.rows`."""
        log_odds = self.uncorrected_log_odds(data, np.arange(len(data.entries)))
        return expit(self.correction.apply(log_odds) if corrected else log_odds)

    def uncorrected_log_odds(self, data: Dataset, rows: np.ndarray) -> np.ndarray:
        found = self.columns_in(data)
        columns = np.searchsorted(data.design.covariate, found) + self.is_indicator
        return self.predictor.log_odds(Inputs(np.where(found < 0, -1, columns), self.medians).read(data.design.cells, rows))

    def columns_in(self, data: Dataset) -> np.ndarray:
        """The column of `data` for each of the model's covariates, or -1 where nobody there has it."""
        for definition in self.study["covariates"]:
            if definition not in data.covariate_definitions:
                ((family, settings),) = definition.items()
                wanted = ", ".join(f"{key}: {value}" for key, value in settings.items() if key not in ("sql", "cohort"))
                raise InputError(
                    f"The model needs the covariates '{family}' ({wanted}), which these data lack or define "
                    "differently. Extract them with the model's own study: extract(model.study, database)."
                )
        return np.array([data.column_of.get(wanted, -1) for wanted in self.covariate_ids.tolist()], np.int64)
