"""From Cox's relative hazards to absolute risks. Only unsampled rows are used here."""

import numpy as np

from omop_plp._utils.rounding import significant
from omop_plp.data.follow_up import CENSORED, FollowUp
from omop_plp.data.sparse import SparseRows
from omop_plp.models.calibration.correction import STEEPEST_FOR_LOG_ODDS, nearly_flat, shrunk
from omop_plp.models.predictors import Curved, Hazards, Linear, Predictor
from omop_plp.models.predictors.hazards import incidence_log_odds
from omop_plp.models.predictors.splines import Splines
from omop_plp.models.preprocess.inputs import Inputs
from omop_plp.models.solvers.columns import ColumnMatrix
from omop_plp.models.solvers.losses import CoxLoss
from omop_plp.models.solvers.path import PathSolver
from omop_plp.models.training.split import Split

# A cause's log hazards, the columns that they read, and their held-out values.
Cause = tuple[Predictor, Inputs, np.ndarray]

# The baselines travel, so each stretch of time holds many events.
_EVENTS_IN_A_STRETCH, _MOST_STRETCHES = 30, 12


def absolute_risks(
    split: Split, source: SparseRows, weights: np.ndarray, causes: list[Cause], is_sampled: bool
) -> tuple[Predictor, Inputs, np.ndarray]:
    """Return the model of absolute risk, its inputs, and each fold's log-odds by the other folds' baselines."""
    follow_up, order = split.population.follow_up, split.held_out_order
    assert follow_up
    held_out = np.array([scores for *_, scores in causes])

    # Sampling on the outcome flattens Cox's coefficients, so that cause's slope may rightly be steep.
    limit = STEEPEST_FOR_LOG_ODDS if split.method.training.metric == "log_loss" else np.inf
    steepest = {1: np.inf if is_sampled else limit, 2: limit}

    def slopes_of(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if split.method.training.correction == "formula":
            return np.ones((len(causes), 1))
        return np.array(
            [[_slope(split, rows, cause, one, weights[rows], steepest[cause])] for cause, one in enumerate(scores, 1)]
        )

    log_odds = np.empty(order.shape)
    for repeat, own in split.held_out_parts():
        others, scores = order[repeat, ~own], held_out[:, repeat]
        scores = slopes_of(others, scores[:, ~own]) * scores
        log_odds[repeat, own] = incidence_log_odds(
            scores[:, own], baselines(follow_up[others], scores[:, ~own], weights[others])
        )

    inputs, splines, intercepts, coefficients = _side_by_side(causes)
    slopes, rows = slopes_of(order.ravel(), held_out.reshape(len(causes), -1)), order[0]
    cells = splines.expanded(inputs.read(source, split.population.rows[rows])).to_scipy(np.float64)
    intercepts, coefficients = slopes[:, 0] * intercepts, slopes * coefficients
    fitted = baselines(follow_up[rows], intercepts[:, None] + (cells @ coefficients.T).T, weights[rows])
    return Curved.of(Hazards(intercepts, coefficients, significant(fitted, 3)), splines), inputs, log_odds


def baselines(follow_up: FollowUp, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Breslow's estimate for each cause, summed within stretches of time. One cause needs only the total."""
    moment = np.unique(follow_up.time, return_inverse=True)[1]
    events_so_far = np.cumsum(np.bincount(moment, follow_up.status != CENSORED))
    rarest = min(np.count_nonzero(follow_up.status == cause + 1) for cause in range(len(scores)))
    count = int(np.clip(rarest // _EVENTS_IN_A_STRETCH, 1, _MOST_STRETCHES)) if len(scores) > 1 else 1
    stretch = np.maximum(np.ceil(count * events_so_far / events_so_far[-1]) - 1, 0).astype(int)
    found = []
    for cause, own in enumerate(scores, start=1):
        at_risk = np.cumsum(np.bincount(moment, weights * np.exp(np.clip(own, -200, 200)))[::-1])[::-1]
        found.append(np.bincount(stretch, np.bincount(moment, weights * (follow_up.status == cause)) / at_risk, count))
    return np.array(found)


def _slope(
    split: Split, rows: np.ndarray, cause: int, scores: np.ndarray, weights: np.ndarray, steepest: float
) -> float:
    assert split.population.follow_up
    follow_up = split.population.follow_up[rows]
    if np.ptp(scores) < 1e-9 or not (is_event := follow_up.status == cause).any():
        return 1.0
    solver = PathSolver(ColumnMatrix.of_array(scores[:, None]), CoxLoss(follow_up.time, is_event, weights), 0)
    (slope,) = solver.solve(1e-6).all_coefficients(1)
    if split.calibrates:
        # The standard error that the slope has if the scores say nothing.
        error = 1 / (scores.std() * np.sqrt(len(np.unique(split.person_numbers[rows][is_event]))))
        return max(min(shrunk(slope, error), steepest), nearly_flat(scores))
    return float(slope) if slope > 0 else nearly_flat(scores)


def _side_by_side(causes: list[Cause]) -> tuple[Inputs, Splines, np.ndarray, np.ndarray]:
    """Return the columns and the spline terms of any cause, and each cause's intercept and coefficients for them."""
    columns = np.unique(np.concatenate([inputs.columns for _, inputs, _ in causes]))
    medians, linears, places, of_causes = np.zeros(len(columns)), [], [], []
    for predictor, inputs, _ in causes:
        linear, splines = Curved.parts(predictor)
        assert isinstance(linear, Linear)
        place = np.searchsorted(columns, inputs.columns)
        medians[place] = inputs.medians
        linears.append(linear)
        places.append(place)
        of_causes.append(Splines(place[splines.column], splines.knots))
    splines, term_places = Splines.joined(of_causes)
    coefficients = np.zeros((len(causes), len(columns) + len(splines.column)))
    for own, linear, place, terms in zip(coefficients, linears, places, term_places, strict=True):
        own[np.r_[place, len(columns) + terms]] = linear.coefficients
    return Inputs(columns, medians), splines, np.array([linear.intercept for linear in linears]), coefficients
