"""Fits a penalised change to a received model's log-odds, on a site's own rows.

    log-odds = intercept + slope * received log-odds + sum(coefficient * covariate)

Two lassos are tuned on the same folds. One starts from the received log-odds, and the other from nothing, so it is a
local model. The change is the blend of the two that predicts the held-out rows best. Each of its parts departs from the
received model only by as much as is more than chance.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from omop_plp.data.design import DesignMatrix
from omop_plp.data.moments import Moments
from omop_plp.evaluation.calibration import calibration_intercept, calibration_line, expit, log_loss, logit, shift_to
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.logistic import Expansion
from omop_plp.models.calibration.correction import STEEPEST_FOR_LOG_ODDS, Correction, shrunk, slope_error
from omop_plp.models.learners.penalised import Lasso
from omop_plp.models.predictors import Linear
from omop_plp.models.predictors.linear import weighted_sums
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.rounding import steps
from omop_plp.models.rounding.coefficients import Ridge, coarse_coefficients
from omop_plp.models.rounding.trained import rounded_medians
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.losses import LogisticLoss
from omop_plp.models.solvers.path import NotConverged, PathSolver
from omop_plp.models.training.preparation import Preparation
from omop_plp.models.training.recipe import Recipe
from omop_plp.models.training.split import WHOLE, Split

# The path ends after this many penalties, or after this many in a row with no gain.
_PENALTIES, _LOWEST_PENALTY, _PATIENCE = 45, 1e-3, 3
_TOLERANCE = 1e-6
_LOCAL_SHARES = np.linspace(0, 1, 11)
# A larger share of the local model must raise the held-out log-likelihood by more than this.
_LEAST_GAIN = 0.5
_LONGEST_SLOPE_STEP = 0.1


class Received(NamedTuple):
    log_odds: np.ndarray  # for each row of the design
    inputs: Inputs  # with -1 for a column that nobody here has


class Change(NamedTuple):
    """It is rounded, since a recipient who has the received model can work it out by subtraction."""

    line: Correction  # of the received log-odds
    inputs: Inputs
    coefficients: np.ndarray

    def log_odds(self, received: Received, design: DesignMatrix, rows: np.ndarray) -> np.ndarray:
        added = weighted_sums(self.inputs.read(design.cells, rows), self.coefficients)
        return self.line.apply(received.log_odds[rows]) + added


class _Candidate(NamedTuple):
    slope: float
    coefficients: np.ndarray
    factor: float  # by which the held-out rows say that the coefficients should be multiplied
    held_out: np.ndarray  # log-odds, with that factor


class _OffsetLoss(LogisticLoss):
    """The log-loss of a predictor that is added to fixed log-odds."""

    def __init__(self, sample: Sample, offset: np.ndarray) -> None:
        super().__init__(sample.labels, sample.weights)
        self._offset, self._level = offset, calibration_intercept(sample.labels, offset, sample.weights)

    def null_intercept(self) -> float:
        return self._level

    def expand(self, predictor: np.ndarray) -> Expansion:
        return super().expand(predictor + self._offset)


@dataclass
class ChangeFitter:
    """Learns everything from the split's training rows, with development's filter, imputation and censoring weights."""

    split: Split
    design: DesignMatrix
    received: Received

    def __post_init__(self) -> None:
        split, preparation = self.split, Preparation(self.split, self.design, {})
        recipe, self._order = Recipe(Lasso(name=Lasso.known_as)), split.held_out_order.ravel()
        self._labels, self._weights = split.labels[self._order], preparation.fitting_weights(recipe)[self._order]
        self._spreads = Moments.of(self.design, split.population.rows[split.is_training]).spread
        self.whole, *self._folds = (
            self._with_saved_medians(preparation.training_for(recipe, part))
            for part in (WHOLE, *range(len(split.in_fold)))
        )

    def fit(self) -> Change:
        borrowed, local = self._tuned(self._first_slope()), self._tuned(0.0)
        blends = (borrowed.held_out + share * (local.held_out - borrowed.held_out) for share in _LOCAL_SHARES)
        losses = np.array([log_loss(self._labels, blend, self._weights) for blend in blends]) * self._weights.sum()
        share = _LOCAL_SHARES[np.argmax(losses <= losses.min() + _LEAST_GAIN)]
        weights = np.array([(1 - share) * borrowed.factor, share * local.factor])
        coefficients = weights @ [borrowed.coefficients, local.coefficients]
        return self.rounded((1 - share) * borrowed.slope, coefficients, max(weights.sum(), 1))

    def rounded(self, slope: float, coefficients: np.ndarray, steepness: float = 1) -> Change:
        """Return the change with too few digits to be solved for a count, and with its intercept.

        One event moves the coefficients `steepness` times as far as it would in a plain fit.
        """
        whole, cells, received = self.whole, self.whole.cells(), self.received.log_odds[self.whole.rows]
        error = 1 / max(steps.information(received) ** 0.5 * float(received.std()), 1e-9)
        slope = float(steps.on_grid(slope, min(steps.SHARE_OF_ERROR * error, _LONGEST_SLOPE_STEP)))
        used = np.flatnonzero(coefficients)
        coarse, step = coarse_coefficients(
            coefficients[used] / steepness, cells.columns(used), whole.labels, Ridge(), slope * received
        )
        coefficients = np.zeros(whole.width)
        coefficients[used] = steps.on_grid(steepness * coarse, steepness * step)
        intercept = self._intercept(slope * received + weighted_sums(cells, coefficients), received)
        used = np.flatnonzero(coefficients)
        return Change(Correction(intercept, slope), whole.inputs.only(used), coefficients[used])

    def _intercept(self, scores: np.ndarray, received: np.ndarray) -> float:
        """Return the intercept that moves the received model's mean risk towards the coarse event rate here."""
        split, whole, risks = self.split, self.whole, np.zeros(len(self.split.labels))
        # How much a row that left early counts depends on its risk, which is now known.
        risks[split.is_training] = expit(scores + calibration_intercept(whole.labels, scores, whole.weights))
        weights = split.weights_for_leaving(1.0 * split.is_training, risks)[split.is_training]
        exact = scores + calibration_intercept(whole.labels, scores, weights)
        expected = logit(float(np.clip(expit(received).mean(), 1e-9, 1 - 1e-9)))
        # From here on only the coarse rate is used, so the shrinkage tells nothing more of the events.
        rate = steps.coarse_mean_risk(exact)
        level = _towards(expected, logit(rate), (len(scores) * rate * (1 - rate)) ** -0.5)
        return float(steps.on_grid(shift_to(float(expit(np.array(level))), scores), steps.intercept_step(exact)))

    def _first_slope(self) -> float:
        """Return the received model's calibration slope here, shrunk towards 1."""
        whole, scores = self.whole, self.received.log_odds[self.whole.rows]
        # With few distinct risks, a slope and a coefficient would be two roundings of one count.
        if steps.has_few_levels(scores):
            return 1.0
        try:
            line = Correction(*calibration_line(whole.labels, scores, whole.weights))
        except NotEstimable:
            return 1.0
        persons = self.split.person_numbers[self.split.is_training]
        return _towards(1.0, line.slope, slope_error(whole.labels, scores, whole.weights, persons, line))

    def _tuned(self, slope: float) -> _Candidate:
        """Return the lasso that is added to this multiple of the received log-odds, at its best penalty."""
        offset, rows = slope * self.received.log_odds, [self.split.population.rows[own] for own in self.split.in_fold]
        pairs = list(zip(self._folds, rows, strict=True))
        levels = (calibration_intercept(fold.labels, offset[fold.rows], fold.weights) for fold in self._folds)
        unchanged = np.concatenate([offset[own] + level for own, level in zip(rows, levels, strict=True)])
        nothing = _Candidate(slope, np.zeros(self.whole.width), 0.0, unchanged)
        if not all(sample.width for sample in (self.whole, *self._folds)):
            return nothing
        solver = _solver(self.whole, offset)
        penalties = solver.penalties(_PENALTIES, _LOWEST_PENALTY)
        best, least, scores = 0, np.inf, unchanged
        for step, parts in enumerate(zip(*(_held_out(*pair, offset, penalties) for pair in pairs), strict=False)):
            if (loss := log_loss(self._labels, np.concatenate(parts), self._weights)) < least:
                best, least, scores = step, loss, np.concatenate(parts)
            if step >= best + _PATIENCE:
                break
        if not (best and (factor := self._factor(scores, scores - unchanged))):
            return nothing
        *_, solution = solver.path(penalties[: best + 1])
        held_out = unchanged + factor * (scores - unchanged)
        return _Candidate(slope, solution.all_coefficients(self.whole.width), factor, held_out)

    def _factor(self, scores: np.ndarray, added: np.ndarray) -> float:
        """Return the multiple of what the lasso added that the held-out rows bear out, by one Newton step from 1."""
        risks = expit(scores)
        if (information := float((self._weights * risks * (1 - risks)) @ added**2)) < 1e-9:
            return 0.0
        pulls = np.bincount(self.split.person_numbers[self._order], self._weights * (self._labels - risks) * added)
        factor, error = 1 + float(pulls.sum()) / information, float(np.linalg.norm(pulls)) / information
        return min(shrunk(factor, error), STEEPEST_FOR_LOG_ODDS)

    def _with_saved_medians(self, sample: Sample) -> Sample:
        """Return the sample as the saved model reads it: with the received model's medians, or else rounded ones."""
        columns, theirs = sample.inputs.columns, self.received.inputs
        medians = rounded_medians(sample.inputs.medians, self._spreads[columns], Linear(0.0, np.empty(0)))
        _, shared, place = np.intersect1d(columns, theirs.columns, return_indices=True)
        medians[shared] = theirs.medians[place]
        return replace(sample, inputs=Inputs(columns, medians))


def _towards(start: float, estimate: float, error: float) -> float:
    """Return the start, moved by the part of its distance from the estimate that is more than chance."""
    return start + float(np.sign(estimate - start)) * shrunk(abs(estimate - start), error)


def _solver(sample: Sample, offset: np.ndarray) -> PathSolver:
    matrix, loss = ColumnMatrix.of(sample.cells()), _OffsetLoss(sample, offset[sample.rows])
    return PathSolver(matrix, loss, tolerance=_TOLERANCE, root_flags=True)


def _held_out(training: Sample, rows: np.ndarray, offset: np.ndarray, penalties: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the log-odds of a fold's held-out rows at each penalty. The path ends where the fit is nearly perfect."""
    matrix = ColumnMatrix.of(training.inputs.read(training.source, rows))
    with suppress(NotConverged):
        for solution in _solver(training, offset).path(penalties):
            yield offset[rows] + matrix.predictor(solution.intercept, solution.columns, solution.coefficients)
