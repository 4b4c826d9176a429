"""Rounding a whole trained model, whatever its kind, without moving its mean risk."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.rounding import significant
from omop_plp.data.follow_up import COMPETING
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import shift_to
from omop_plp.models.calibration.correction import Correction
from omop_plp.models.predictors import (
    Curved,
    Forest,
    Hazards,
    Linear,
    Network,
    Points,
    Predictor,
    SecondOrder,
    Stack,
    Trees,
)
from omop_plp.models.predictors.linear import weighted_sums
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.preprocess.sample import Sample
from omop_plp.models.preprocess.scaling import scales_of
from omop_plp.models.rounding import steps
from omop_plp.models.rounding.coefficients import Ridge, coarse_coefficients
from omop_plp.models.rounding.steps import on_grid
from omop_plp.models.rounding.trees import with_rounded_leaves, with_rounded_splits
from omop_plp.models.training.trainer import Trained, narrowed

# In log-odds per standard deviation of a column.
_NETWORK_STEP = 0.005
_LEVELLING_ROUNDS = 6


class _Rows(NamedTuple):
    """The rows that a predictor was fitted on, each once, and what is known of its columns."""

    cells: SparseRows
    labels: np.ndarray
    medians: np.ndarray
    new_medians: np.ndarray
    spreads: np.ndarray
    sample: Sample  # with the weights, and any synthetic rows

    def only(self, columns: np.ndarray) -> "_Rows":
        of_columns = self.medians[columns], self.new_medians[columns], self.spreads[columns]
        return _Rows(self.cells.columns(columns), self.labels, *of_columns, self.sample.only_columns(columns))

    @property
    def information(self) -> float:
        return float(len(self.labels) * self.labels.var())

    def coarse_intercept(self, intercept: float) -> float:
        """Return an intercept that says little of the event rate. The correction makes up for its error."""
        return float(on_grid(intercept, max(10 / self.information, 0.01)))


def rounded_model(trained: Trained, ridge_penalty: float, forced: Sequence[Sequence[int]] = ()) -> Trained:
    """Return the trained model with rounded parameters, and without the unforced columns that became 0.

    If it has few distinct risks, they also replace the held-out ones, which are the exact risks of the folds' models.
    """
    trainer, (predictor, splines), inputs = trained.trainer, Curved.parts(trained.predictor), trained.inputs
    assert trained.tuned.task
    whole, order = trained.tuned.task.whole, trainer.split.held_out_order
    spreads = trainer.moments.spread[inputs.columns]
    spreads = np.where(spreads > 0, spreads, 1)
    new_inputs = Inputs(inputs.columns, rounded_medians(inputs.medians, spreads, predictor))
    new_splines, of_terms = splines.recentred(inputs.medians, new_inputs.medians), np.zeros(len(splines.column))
    fitted = _Rows(
        splines.expanded(inputs.read(whole.source, whole.rows)),
        whole.labels[: len(whole.rows)],
        np.r_[inputs.medians, of_terms],
        np.r_[new_inputs.medians, of_terms],
        np.r_[spreads, of_terms],
        whole.only_columns(np.flatnonzero(np.isin(whole.inputs.columns, inputs.columns))),
    )
    rows = trainer.split.population.rows[order[0]]
    cells = splines.expanded(inputs.read(whole.source, rows))
    scores = predictor.log_odds(cells)
    exact = trained.correction.apply(scores)
    slope = steps.rounded_slope(trained.correction.slope, scores, exact)
    new_cells = new_splines.expanded(new_inputs.read(whole.source, rows)) if inputs.medians.any() else cells
    scales = scales_of(fitted.cells, whole.scaling) if ridge_penalty else None
    ridge = Ridge(ridge_penalty, trainer.method.training.flag_penalty == "sqrt_sd", scales)
    rounding = _Rounding(fitted, ridge, new_cells, exact)
    correction = Correction(fitted.coarse_intercept(exact.mean() - slope * scores.mean()), slope)

    fewest = trained.fewest_people
    if isinstance(predictor, Linear):
        predictor = rounding.linear(predictor, correction)
    elif isinstance(predictor, Points):
        predictor = rounding.points(predictor, correction)
    elif isinstance(predictor, Hazards):
        causes = [fitted]
        if len(predictor.intercepts) > 1 and (follow_up := trainer.split.population.follow_up):
            causes.append(fitted._replace(cells=cells, labels=follow_up.status[order[0]] == COMPETING))
        predictor = rounding.hazards(predictor, causes, correction)
    else:
        if _outlasts_rounding(predictor, cells) and steps.has_few_levels(scores):
            people = trainer.split.population.subject_id[order[0]]
            fewest = min(fewest, _people_at_the_rarest_level(scores, trainer.split.labels[order[0]], people))
        predictor = _rounded(predictor, fitted, trained.tuned.task.cores)
        correction = Correction(steps.levelling_intercept(slope * predictor.log_odds(new_cells), exact), slope)

    held_out = trained.held_out_corrected
    if steps.has_few_levels(scores):
        held_out = correction.apply(predictor.log_odds(new_cells))[None]
    predictor, used = narrowed(Curved.of(predictor, new_splines), inputs, forced)
    return trained._replace(
        predictor=predictor,
        inputs=new_inputs.only(used),
        correction=correction,
        held_out_corrected=held_out,
        fewest_people=fewest,
    )


@dataclass(frozen=True)
class _Rounding:
    """Rounds the models that are shown as an equation, so that the equation's own numbers are short."""

    fitted: _Rows
    ridge: Ridge
    # Of all training rows: their cells about the new medians, and the exact model's corrected log-odds.
    cells: SparseRows
    exact: np.ndarray

    def linear(self, predictor: Linear, correction: Correction) -> Linear:
        shown = self._coefficients(predictor.coefficients, self.fitted, correction.slope)
        at_medians = float(shown @ self.fitted.new_medians)
        intercept = steps.levelling_intercept(weighted_sums(self.cells, shown) + at_medians, self.exact)
        return Linear((intercept + at_medians - correction.intercept) / correction.slope, shown / correction.slope)

    def points(self, predictor: Points, correction: Correction) -> Points:
        """The points stay. The log-odds of a point are rounded as the coefficient of the total."""
        totals = SparseRows.from_dense(predictor.totals(self.fitted.cells)[:, None])
        of_a_point = np.array([predictor.log_odds_of_a_point])
        (shown,) = self._coefficients(of_a_point, self.fitted._replace(cells=totals), correction.slope).tolist()
        moved = replace(predictor, medians=self.fitted.new_medians, log_odds_of_a_point=shown / correction.slope)
        intercept = steps.levelling_intercept(shown * moved.totals(self.cells), self.exact)
        return replace(moved, intercept=(intercept - correction.intercept) / correction.slope)

    def hazards(self, predictor: Hazards, causes: list[_Rows], correction: Correction) -> Hazards:
        """Return the rounded model. Each baseline's total moves into its intercept, and only its shares are kept."""
        pairs = zip(predictor.coefficients, causes, strict=True)
        coefficients = np.array([self._coefficients(own, rows, 1.0) for own, rows in pairs])
        totals = np.maximum(predictor.baselines.sum(axis=1), 1e-100)
        intercepts, at_medians = predictor.intercepts + np.log(totals), coefficients @ self.fitted.new_medians
        for cause, rows in enumerate(causes[1:], start=1):
            before = weighted_sums(rows.cells, predictor.coefficients[cause])
            after = weighted_sums(self.cells, coefficients[cause]) + at_medians[cause]
            level = intercepts[cause] + np.logaddexp.reduce(before) - np.logaddexp.reduce(after)
            intercepts[cause] = rows.coarse_intercept(level) + at_medians[cause]
        baselines, wanted = significant(predictor.baselines / totals[:, None], 2), steps.coarse_mean_risk(self.exact)
        for _ in range(_LEVELLING_ROUNDS):
            log_odds = correction.apply(Hazards(intercepts, coefficients, baselines).log_odds(self.cells))
            # The log-odds move at least as fast as the log hazard, and much faster where risks are high.
            pace = correction.slope * -np.log1p(-wanted) / wanted
            intercepts[0] += shift_to(wanted, log_odds) / pace
        intercepts[0] = on_grid(intercepts[0] - at_medians[0], steps.intercept_step(self.exact)) + at_medians[0]
        return Hazards(intercepts, coefficients, baselines)

    def _coefficients(self, coefficients: np.ndarray, rows: _Rows, slope: float) -> np.ndarray:
        coarse, step = coarse_coefficients(coefficients, rows.cells, rows.labels, self.ridge)
        return on_grid(slope * coarse, slope * step)


def rounded_medians(medians: np.ndarray, spreads: np.ndarray, predictor: Predictor) -> np.ndarray:
    """Return the medians on a coarse grid. In a points score, each stays on its side of every cut-point."""
    step = steps.grid_step(np.minimum(spreads, np.abs(medians)) / 10)
    rounded = on_grid(medians, step)
    if isinstance(predictor, Points):
        column, cuts, is_below = predictor.column, predictor.cuts, predictor.is_below
        np.minimum.at(rounded, column[~is_below], steps.without_float_error(cuts - step[column])[~is_below])
        np.maximum.at(rounded, column[is_below], cuts[is_below])
    return rounded


def _rounded(predictor: Predictor, rows: _Rows, cores: Cores) -> Predictor:
    """Return the predictor with every parameter rounded. Its level is left for the correction to restore."""
    error = steps.SHARE_OF_ERROR / rows.information**0.5
    match predictor:
        case Linear():
            coefficients = on_grid(*coarse_coefficients(predictor.coefficients, rows.cells, rows.labels, Ridge()))
            moved = weighted_sums(rows.cells, predictor.coefficients - coefficients).mean()
            return Linear(rows.coarse_intercept(predictor.intercept + moved), coefficients)
        case SecondOrder():
            squares = replace(rows.cells, values=rows.cells.values**2).to_scipy(np.float64)
            ones = np.full(rows.cells.height, 1 / rows.cells.height)
            of_squares = np.sqrt(np.maximum(ones @ squares.power(2) - (ones @ squares) ** 2, 1e-100))
            new = replace(
                predictor,
                coefficients=on_grid(predictor.coefficients, error / rows.spreads),
                of_squares=on_grid(predictor.of_squares, error / of_squares),
                differences=on_grid(predictor.differences, error),
            )
            moved = (predictor.log_odds(rows.cells) - new.log_odds(rows.cells)).mean()
            return replace(new, intercept=rows.coarse_intercept(predictor.intercept + moved))
        case Trees():
            trees = with_rounded_leaves(predictor, rows.cells, rows.sample)
            trees = with_rounded_splits(trees, rows.medians, rows.new_medians, rows.spreads)
            return replace(trees, intercept=rows.coarse_intercept(trees.intercept))
        case Network():
            into_hidden = on_grid(predictor.into_hidden, _NETWORK_STEP / rows.spreads[:, None])
            means = np.full(rows.cells.height, 1 / rows.cells.height) @ rows.cells.to_scipy(np.float64)
            moved = means @ predictor.into_hidden - (means + rows.medians - rows.new_medians) @ into_hidden
            biases, weights = (
                on_grid(part, _NETWORK_STEP) for part in (predictor.biases + moved, predictor.out_of_hidden)
            )
            return Network(into_hidden, biases, weights, rows.coarse_intercept(predictor.intercept))
        case Stack():
            pairs = zip(predictor.members, map(np.flatnonzero, predictor.reads), strict=True)
            return Stack(
                rows.coarse_intercept(predictor.intercept),
                tuple(cores.map(lambda pair: _rounded(pair[0], rows.only(pair[1]), cores), pairs)),
                significant(predictor.member_weights, 2),
                predictor.reads,
                significant(predictor.shares, 2),
            )
    raise NotImplementedError(f"a model of the kind '{predictor.kind}' cannot be rounded")


def _outlasts_rounding(predictor: Predictor, cells: SparseRows) -> bool:
    """Return whether a model with few distinct risks still tells their counts once it is rounded.

    Where many parameters describe the same people, their rounding errors average out. In a single tree on flags, the
    leaves' sizes are about known, and the order of the splits narrows their counts down.
    """
    if isinstance(predictor, Trees):
        # One AdaBoost stump holds only votes, so the calibration slope carries its counts.
        is_plain_tree = isinstance(predictor, Forest) and len(predictor.roots) == 1
        return not is_plain_tree or (predictor.width > 1 and bool(np.isin(cells.stored, (-1, 0, 1)).all()))
    return isinstance(predictor, Network | Stack)


def _people_at_the_rarest_level(scores: np.ndarray, labels: np.ndarray, people: np.ndarray) -> int:
    """Return the fewest distinct people with one score and one outcome. A cell of nobody gives nobody away."""
    cell = 2 * np.unique(scores, return_inverse=True)[1] + labels
    return int(np.unique(np.unique(np.c_[cell, people], axis=0)[:, 0], return_counts=True)[1].min())
