"""Minimises  loss + penalty * sum(l1_ratio * |s b| + (1 - l1_ratio) / 2 * (s b)^2),  as glmnet does.

`s` is given, or else a column's weighted standard deviation or, on request, for a flag its square root. The intercept
is free. The method is proximal Newton with coordinate descent (Friedman, Hastie and Tibshirani 2010) on a working set
chosen by the strong rule.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from omop_plp.evaluation.logistic import Expansion
from omop_plp.models.solvers import descent, kernels
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.losses import Loss
from omop_plp.models.solvers.quadratic import DenseQuadratic, Hessian, Quadratic, WideQuadratic
from omop_plp.models.solvers.screening import Screen

TOLERANCE = 2e-8
_STEP = 0.85
_MAX_NEWTON_STEPS, _MOST_HALVINGS = 500, 40
_MOST_FOR_A_HESSIAN, _SPARE_COLUMNS = 300, 64
# Coordinate descent stalls on correlated columns under a weak ridge penalty. After this many Newton steps they are
# solved exactly, if the matrix has no more cells than this.
_STEPS_BEFORE_EXACT, _MOST_CELLS_FOR_EXACT = 12, 20_000_000


class NotConverged(ArithmeticError):
    pass


class Solution(NamedTuple):
    intercept: float
    columns: np.ndarray
    coefficients: np.ndarray  # on the columns' own scale, none of them zero
    # What moving each coordinate alone would still gain, summed, as a share of the null loss. 0 at the optimum.
    optimality: float

    def all_coefficients(self, width: int) -> np.ndarray:
        coefficients = np.zeros(width)
        coefficients[self.columns] = self.coefficients
        return coefficients


class _Point(NamedTuple):
    intercept: float
    coefficients: np.ndarray
    loss: Expansion
    size: float  # what the penalty multiplies

    def objective(self, penalty: float) -> float:
        return self.loss.value + penalty * self.size


class PathSolver:
    def __init__(
        self,
        matrix: ColumnMatrix,
        loss: Loss,
        l1_ratio: float = 1,
        tolerance: float = TOLERANCE,
        root_flags: bool = False,
        by_maximum: bool = False,
        scales: np.ndarray | None = None,
    ) -> None:
        self.matrix, self.loss, self.l1_ratio, self.tolerance = matrix, loss, l1_ratio, tolerance
        self._every_column = np.arange(matrix.width)
        self.means, variances = kernels.moments(matrix.design, self._every_column, loss.weights)
        is_binary = matrix.is_binary
        self.spread = np.sqrt(np.where(variances > np.where(is_binary, 1e-12, 1e-24 * self.means**2), variances, 0))
        self.scale = self._root_flags(variances) if root_flags else self.spread
        if by_maximum:  # PatientLevelPrediction divides each column by its maximum, and Cyclops scales none.
            self.scale = np.abs(kernels.extremes(matrix.design)).max(axis=0) * (self.spread > 0)
        if scales is not None:
            self.scale = scales * (self.spread > 0)
        self._hessian: Hessian | None = None
        self._screen = Screen(matrix, loss.weights, self.spread, self.scale)
        self._point = self._at(loss.null_intercept(), np.zeros(matrix.width))
        self._before = self._point[:2]
        self._null_loss = self._point.loss.value
        self._pull = self._screen.pulls(self._point.loss.gradient, 0, unwanted=self.spread == 0)
        self.largest_penalty = float(self._pull.max(initial=0)) / max(l1_ratio, 1e-3)
        self._penalties = [self.largest_penalty] * 2

    def penalties(self, count: int, min_ratio: float | None = None) -> np.ndarray:
        """Return glmnet's sequence: evenly spaced in the logarithm, down from the least that keeps every coefficient
        0."""
        min_ratio = min_ratio or (1e-2 if self.matrix.height < self.matrix.width else 1e-4)
        return max(self.largest_penalty, 1e-12) * np.geomspace(1, min_ratio, count)

    def path(self, penalties: Iterable[float]) -> Iterator[Solution]:
        return map(self.solve, penalties)

    def approach(self, penalty: float) -> None:
        """Move along the path to just above a penalty, in steps that share most of their solution."""
        while self.l1_ratio and (nearer := self._penalties[-1] * _STEP) > penalty:
            self.solve(nearer)

    def solve(self, penalty: float) -> Solution:
        """Return the solution at a penalty. It is fastest when the penalties fall in small steps."""
        last = self._point[:2]  # without the loss, which has two values for each row
        bar = self.l1_ratio * min(penalty, 2 * penalty - self._penalties[-1])
        working = (self._point.coefficients != 0) | (self._pull > max(bar, 0))
        self._extrapolate(penalty)
        while True:
            optimality = self._minimise(working.nonzero()[0], penalty)
            self._pull = self._screen.pulls(self._point.loss.gradient, self.l1_ratio * penalty, unwanted=working)
            missed = (self._pull > self.l1_ratio * penalty) & ~working
            if not np.count_nonzero(missed):
                break
            working |= missed
        self._before, self._penalties = last, [self._penalties[-1], penalty]
        columns = (self._point.coefficients != 0).nonzero()[0]
        return Solution(self._point.intercept, columns, self._point.coefficients[columns], optimality)

    def _root_flags(self, variances: np.ndarray) -> np.ndarray:
        """Return the penalty's scales. A flag's is the square root of its spread, which penalises rare flags more."""
        lowest, highest = kernels.extremes(self.matrix.design)
        # Only a column with two values has as much variance as its mean and its extremes allow.
        is_flag = variances >= (self.means - lowest) * (highest - self.means) * (1 - 1e-9)
        return np.where(is_flag, np.sqrt(self.spread * (highest - lowest)), self.spread)

    def _at(self, intercept: float, coefficients: np.ndarray) -> _Point:
        predictor = self.matrix.predictor(intercept, self._every_column, coefficients)
        size = descent.penalised_size(coefficients, self.scale, float(self.l1_ratio))
        return _Point(intercept, coefficients, self.loss.expand(predictor), size)

    def _extrapolate(self, penalty: float) -> None:
        """Continue the path's last step, if that lands nearer the optimum."""
        earlier, later = self._penalties
        if not earlier > later > penalty > 0:
            return
        reach = (penalty - later) / (later - earlier)
        now, (old_intercept, old_coefficients) = self._point, self._before
        coefficients = descent.continued(now.coefficients, old_coefficients, reach)
        guess = self._at(now.intercept + reach * (now.intercept - old_intercept), coefficients)
        if guess.objective(penalty) < now.objective(penalty):
            self._point = guess

    def _minimise(self, columns: np.ndarray, penalty: float) -> float:
        design = self.matrix.design
        scale = self.scale[columns]
        l1, l2 = penalty * self.l1_ratio * scale, penalty * (1 - self.l1_ratio) * scale * scale
        for number in range(_MAX_NEWTON_STEPS):
            point = self._point
            if number % 3 == 0:
                model = self._quadratic(columns, l1, l2, number)
            row_gradient = point.loss.gradient
            place = (
                point.coefficients[columns],
                kernels.dots(design, columns, row_gradient),
                kernels.total_of(row_gradient),
            )
            gain, enough = model.gain(*place), self.tolerance * self._null_loss
            if gain <= enough:
                return gain / self._null_loss
            step = np.zeros(self.matrix.width)
            intercept_step, step[columns] = model.step(*place, precision=max(enough / 2, gain / 50))
            self._advance(intercept_step, step, penalty)
        raise NotConverged(f"the solver did not converge at penalty {penalty:.3g}")

    def _quadratic(self, columns: np.ndarray, l1: np.ndarray, l2: np.ndarray, steps_taken: int) -> Quadratic:
        matrix, curvature = self.matrix, self._point.loss.curvature
        is_few = matrix.is_dense and 0 < len(columns) <= min(_MOST_FOR_A_HESSIAN, matrix.height)
        if is_few and np.count_nonzero(l1):
            # From one penalty to the next the curvature changes little, and the Hessian is the costliest part.
            if steps_taken or not (self._hessian and self._hessian.serves(columns, curvature)):
                room = min(len(columns) + _SPARE_COLUMNS, matrix.width)
                self._hessian = Hessian(matrix.design, curvature, room, is_exact=False)
            return DenseQuadratic(self._hessian, columns, l1, l2)
        is_stalled = steps_taken >= _STEPS_BEFORE_EXACT and not self.l1_ratio and l2.all()
        if not (is_few or (is_stalled and matrix.height * matrix.width <= _MOST_CELLS_FOR_EXACT)):
            return Quadratic(matrix.design, columns, curvature, l1, l2)
        if len(columns) > matrix.height:
            return WideQuadratic(matrix.design, columns, curvature, l2)
        return DenseQuadratic(Hessian(matrix.design, curvature, len(columns), is_exact=True), columns, l1, l2)

    def _advance(self, intercept_step: float, step: np.ndarray, penalty: float) -> None:
        objective = self._point.objective(penalty)
        for _ in range(_MOST_HALVINGS):
            trial = self._at(self._point.intercept + intercept_step, self._point.coefficients + step)
            if trial.objective(penalty) <= objective * (1 + 1e-13):
                self._point = trial
                return
            intercept_step, step = intercept_step / 2, step / 2
        raise NotConverged(f"the solver could not lower the loss at penalty {penalty:.3g}")
