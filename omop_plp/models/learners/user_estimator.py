"""Any scikit-learn classifier, through the API. It is evaluated, but it is code and cannot be saved."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import Unworkable
from omop_plp.data.sparse import SparseRows
from omop_plp.models.learners.base import Scores
from omop_plp.models.learners.grid import GridLearner
from omop_plp.models.predictors.base import Predictor, bounded_log_odds
from omop_plp.models.preprocess.sample import Sample, Summary
from omop_plp.models.training.tuning_task import Candidate
from omop_plp.models.training.user_object import Own


@dataclass(frozen=True)
class Estimator(Predictor):
    measure: ClassVar[str] = "standardised difference"
    is_data: ClassVar[bool] = False

    estimator: Any
    summary: Summary
    is_dense: bool

    def matrix(self, cells: SparseRows) -> Any:
        """Return the cells, imputed and scaled. Only a dense matrix is centred."""
        if self.is_dense:
            return (cells.to_dense() - self.summary.centres) / self.summary.scales
        return cells.scaled(self.summary.scales).to_scipy(np.float64)

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        if not cells.height:
            return np.empty(0)
        if hasattr(self.estimator, "decision_function"):
            return self.estimator.decision_function(self.matrix(cells))
        return bounded_log_odds(self.estimator.predict_proba(self.matrix(cells))[:, 1].astype(float))

    @property
    def importance(self) -> np.ndarray:
        return self.summary.differences


class OwnLearner(Own, GridLearner):
    known_as: ClassVar[str] = "own"
    wording: ClassVar[str] = "an estimator of our own"
    method: ClassVar[str] = "predict"
    scores: ClassVar[Scores] = "unscaled"

    @property
    def takes_censoring_weights(self) -> bool:
        """Return whether the estimator takes weights. If not, only its calibration allows for censoring."""
        from sklearn.utils.validation import has_fit_parameter

        return has_fit_parameter(self.object, "sample_weight")

    def fit(self, prepared: Sample, candidates: list[Candidate], seed: int, cores: Cores) -> list[Predictor]:
        fitted = Estimator(self.fresh(seed), Summary.of(prepared, cells := prepared.cells()), cells.is_dense)
        drawn = prepared.drawn
        weights = (prepared.weights / prepared.copies)[drawn]
        if np.ptp(weights) and not self.takes_censoring_weights:
            raise Unworkable(f"{self.label} takes no sample_weight, which this sampler or remedy needs")
        extra = {"sample_weight": weights} if np.ptp(weights) else {}
        fitted.estimator.fit(fitted.matrix(cells)[drawn], prepared.labels[drawn].astype(int), **extra)
        return [fitted]
