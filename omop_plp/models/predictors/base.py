"""What every fitted model can do."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from omop_plp.data.sparse import SparseRows

_LEAST_RISK = 1e-6


@dataclass(frozen=True)
class Predictor:
    """Its fields are numbers, arrays, or tuples of predictors."""

    kind: ClassVar[str]
    measure: ClassVar[str]  # what `importance` is
    holds_rows: ClassVar[bool] = False  # of patients, so it can never leave a site
    is_data: ClassVar[bool] = True  # otherwise it cannot be saved

    def log_odds(self, cells: SparseRows) -> np.ndarray:
        raise NotImplementedError

    def refusals(self, cells: SparseRows) -> np.ndarray:
        """Return, for each row, why the model's own rules give it no risk, or None."""
        return np.full(cells.height, None, object)

    @property
    def importance(self) -> np.ndarray:
        raise NotImplementedError

    def weights(self, spreads: np.ndarray) -> np.ndarray:
        """Return each column's share of what moves the risk, given how much each varies."""
        sizes = np.abs(self.importance) * (spreads if self.measure.endswith("coefficient") else 1)
        return sizes / max(sizes.sum(), 1e-300)

    def narrowed(self) -> tuple[Self, np.ndarray]:
        """Return the same model on only the columns that it uses, and those columns."""
        return self, np.arange(len(self.importance))

    def is_sound(self, width: int) -> bool:
        raise NotImplementedError


def is_shaped(array: np.ndarray, *shape: int, dtype: type = np.float64) -> bool:
    return array.dtype == dtype and array.shape == shape and bool(np.isfinite(array).all())


def bounded_log_odds(risk: np.ndarray) -> np.ndarray:
    """Return the log-odds of risks, which are first moved away from 0 and 1."""
    risk = np.clip(risk, _LEAST_RISK, 1 - _LEAST_RISK)
    return np.log(risk / (1 - risk))
