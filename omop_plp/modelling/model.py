"""A fitted model, with all that is needed to use it on another database."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from omop_plp.dataset.dataset import Dataset
from omop_plp.errors import InputError
from omop_plp.evaluation.calibration import expit
from omop_plp.modelling.correction import Correction
from omop_plp.modelling.predictors import Predictor


@dataclass(frozen=True)
class Model:
    predictor: Predictor = field(repr=False)
    covariate_ids: np.ndarray = field(repr=False)
    covariate_names: list[str] = field(repr=False)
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
        return self.predictor.log_odds(data.cells.take(rows, self.columns_in(data)))

    def columns_in(self, data: Dataset) -> np.ndarray:
        """The column of `data` for each of the model's covariates, or -1 where nobody there has it."""
        for definition in self.study["covariates"]:
            if definition not in data.covariate_definitions:
                ((family, settings),) = definition.items()
                wanted = ", ".join(f"{key}: {value}" for key, value in settings.items() if value)
                raise InputError(
                    f"The model needs the covariates '{family}' ({wanted}), which these data lack or define "
                    "differently. Extract them with the model's own study: extract(model.study, database)."
                )
        return np.array([data.column_of.get(wanted, -1) for wanted in self.covariate_ids.tolist()], np.int64)
