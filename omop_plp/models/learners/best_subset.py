"""Logistic regression on the best few predictors."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from omop_plp.data.sparse import SparseRows
from omop_plp.models.learners.small import Path, SmallModel
from omop_plp.models.predictors import Linear, Predictor
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.solvers.candidates import Candidates
from omop_plp.models.solvers.subsets import Subset, SubsetSearch
from omop_plp.models.training.tuning_task import TuningTask
from omop_plp.study.settings import Spline

# Of the normal prior on the log odds ratio of a flag, or of two standard deviations of a value. It keeps the fit finite
# under separation, and moves a coefficient whose standard error is 0.25 by 1%.
PRECISION = 1 / 2.5**2


class BestSubset(SmallModel):
    known_as: ClassVar[str] = "best_subset"
    wording: ClassVar[str] = "best-subset logistic regression"

    splines: int | None = Field(None, ge=3, le=7, description="Knots for each value, unless the study states splines.")

    def splines_from(self, stated: tuple[Spline, ...]) -> tuple[Spline, ...]:
        return stated or ((Spline(covariates=("all",), knots=self.splines),) if self.splines else ())

    def _path(self, sample: Sample, size: int, task: TuningTask) -> Path:
        by_column = sample.cells().transposed()
        candidates, columns, scales = candidates_of(by_column, sample.splines.column)
        required = [own[[place]] for own in self._forced_in(sample, by_column) for place in range(len(own))]
        search = SubsetSearch(candidates, sample.labels, sample.weights, PRECISION, required)

        def predictor_of(subset: Subset) -> Predictor:
            coefficients = np.zeros(sample.width)
            coefficients[columns[subset.terms]] = subset.fit.coefficients[1:] / scales[subset.terms]
            return Linear(float(subset.fit.coefficients[0]), coefficients)

        return Path(search.path(size - len(self.always) + len(required)), predictor_of)


def candidates_of(by_column: SparseRows, bent: np.ndarray) -> tuple[Candidates, np.ndarray, np.ndarray]:
    """Return a candidate for each plain column, and for each of their terms its column and what it was divided by.

    The last columns are spline terms, and `bent` holds the plain column of each.
    """
    starts, values, height = by_column.starts, by_column.values, by_column.width
    sizes, plain = np.diff(starts), by_column.height - len(bent)
    is_flag, scales, means, squares = np.ones(len(sizes), bool), *np.ones((3, len(sizes)))
    if len(values):
        is_filled = sizes > 0
        is_flag[is_filled] = np.logical_and.reduceat((values == 0) | (np.abs(values) == 1), starts[:-1][is_filled])
        means[is_filled] = np.add.reduceat(values, starts[:-1][is_filled]) / height
        squares[is_filled] = np.add.reduceat(values**2, starts[:-1][is_filled]) / height
        scales = np.where(is_flag, 1, 2 * np.sqrt(np.maximum(squares - means**2, 1e-12 * squares)))
        values = values / np.repeat(scales, sizes)
    owners = np.r_[np.arange(plain), bent]
    columns = np.argsort(owners, kind="stable")
    first_terms = np.searchsorted(owners[columns], np.arange(plain + 1))
    # A flag that most people have is -1 for the others.
    is_zero_or_one = is_flag & (means > 0)
    candidates = Candidates(
        height, by_column.indices, values, starts[columns], starts[columns + 1], is_zero_or_one[columns], first_terms
    )
    return candidates, columns, scales[columns]
