"""Rounding the coefficients of a linear score.

At the optimum, the events among the people with a flag equal the sum of their risks plus the penalty. So a flag's
coefficient is rounded as a count: the excess events that it stands for become a multiple of four.
"""

from typing import Any, NamedTuple

import numpy as np

from omop_plp._utils.jit import kernel
from omop_plp._utils.rounding import DEFAULT_MINIMUM
from omop_plp.data.sparse import SparseRows
from omop_plp.evaluation.calibration import expit, shift_to
from omop_plp.models.predictors.linear import weighted_sums
from omop_plp.models.rounding.steps import EVENTS_IN_A_STEP, SHARE_OF_ERROR, coarse_count, has_few_levels

# In log-odds. A flag without events has an enormous standard error, which is no reason to move it far.
_LONGEST_FLAG_STEP = 0.2


class Ridge(NamedTuple):
    """The quadratic part of a fit's penalty."""

    penalty: float = 0.0  # for each row, on a standardised coefficient
    root_flags: bool = False  # a flag is scaled by the square root of its standard deviation
    scales: np.ndarray | None = None  # of each column, in place of both


class _NonZero(NamedTuple):
    """For each column, statistics of its cells that are not zero, and of an amount that each row has."""

    having: np.ndarray
    amount: np.ndarray  # summed
    total: np.ndarray  # of the values, weighted by the amounts
    squares: np.ndarray
    lowest: np.ndarray  # these four are 0 for an empty column
    highest: np.ndarray
    least_amount: np.ndarray
    most_amount: np.ndarray

    @classmethod
    def of(cls, cells: SparseRows, amounts: np.ndarray) -> "_NonZero":
        return cls(*_non_zero(cells.starts, cells.indices, cells.values, cells.width, amounts).T)

    def centred_squares(self, total_amount: float) -> np.ndarray:
        """Return each column's weighted sum of squares about its weighted mean."""
        return np.maximum(self.squares - self.total**2 / total_amount, 0)


@kernel
def _non_zero(
    starts: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int, amounts: np.ndarray
) -> np.ndarray:
    found = np.zeros((width, 8))
    for row, amount in enumerate(amounts):
        for cell in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column, value = np.uint32(indices[cell]), values[cell] if len(values) else 1.0
            if value == 0:
                continue
            if found[column, 0] == 0:
                found[column, 4] = found[column, 5] = value
                found[column, 6] = found[column, 7] = amount
            found[column, 0] += 1
            found[column, 1] += amount
            found[column, 2] += amount * value
            found[column, 3] += amount * value * value
            found[column, 4], found[column, 5] = min(found[column, 4], value), max(found[column, 5], value)
            found[column, 6], found[column, 7] = min(found[column, 6], amount), max(found[column, 7], amount)
    return found


def coarse_coefficients(
    coefficients: np.ndarray, cells: SparseRows, labels: np.ndarray, ridge: Ridge, offset: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients that no longer pin a count, and the step that each may then be rounded to.

    `cells` and `labels` are of the rows that were fitted, each once. The score may add to fixed log-odds, `offset`.
    """
    if not len(coefficients):
        return coefficients, coefficients
    if labels.mean() > 0.5:
        coarse, steps = coarse_coefficients(-coefficients, cells, ~labels, ridge, None if offset is None else -offset)
        return -coarse, steps
    rows, scores = cells.height, weighted_sums(cells, coefficients)
    scores = scores if offset is None else scores + offset
    risks = expit(scores + shift_to(float(labels.mean()), scores)).clip(1e-9, 1 - 1e-9)
    weights, plain, by_risk = risks * (1 - risks), _NonZero.of(cells, np.ones(rows)), _NonZero.of(cells, risks)
    information = np.maximum(_NonZero.of(cells, weights).centred_squares(weights.sum()), 1e-100)
    having, lowest, highest = plain.having, plain.lowest, plain.highest
    is_flag = (lowest == highest) & (having > 0) & (having < rows)
    variances = plain.centred_squares(rows) / rows
    variances = np.where(is_flag & ridge.root_flags, np.sqrt(variances) * np.abs(highest), variances)
    variances = variances if ridge.scales is None else ridge.scales**2
    # A ridge penalty damps how far one event moves a coefficient.
    damping = information / (information + ridge.penalty * rows * variances)
    steps = SHARE_OF_ERROR * damping / np.sqrt(information)
    steps[is_flag] = np.minimum(steps[is_flag], _LONGEST_FLAG_STEP / np.abs(highest[is_flag]))

    events_in_a_step = np.full(len(having), float(EVENTS_IN_A_STEP))
    if has_few_levels(scores):
        # The grid can shorten a step by a factor of 2.5.
        one_event = damping / np.sqrt(information * weights.sum())
        steps = np.where(is_flag, steps, np.maximum(steps, 2.5 * EVENTS_IN_A_STEP * one_event))
    else:
        # A recipient does not know who has a flag, so the range of those people's risks already hides some events.
        events_in_a_step -= np.floor(having * (by_risk.most_amount - by_risk.least_amount))

    counted = np.flatnonzero(is_flag & (events_in_a_step > 0) & (coefficients != 0))
    value = highest[counted]
    # The table is built around whichever are fewer, those with the flag or those without.
    sign = np.where(2 * having[counted] <= rows, 1, -1)

    def sums(part: np.ndarray) -> np.ndarray:
        of_flagged = _NonZero.of(cells, part).amount[counted]
        return np.where(sign > 0, of_flagged, part.sum() - of_flagged)

    size, expected, observed = sums(np.ones(rows)), sums(risks), sums(1.0 * labels)
    log_ratio = sign * value * coefficients[counted]
    # The table's events are the outcome's, halved or doubled until the flag's people have about their fitted risk.
    fitting = expected + (rows - size) * expit(np.log(expected / (size - expected)) - log_ratio)
    if offset is not None:
        # An offset can put that near a doubling. The flag's own events must not tip it, or they would get two grids.
        fitting = rows * sums(expit(offset + shift_to(float(labels.mean()), offset))) / size
    doublings = np.floor(np.log2(fitting / labels.sum()) + 0.4)
    events = coarse_count(labels.sum()) * 2**doublings
    events = np.minimum(events, 0.9 * coarse_count(rows))
    margins = coarse_count(size), events, coarse_count(rows)
    excess = _excess_events(log_ratio, *margins) / damping[counted]
    others = labels.sum() - observed
    room = np.where(excess > 0, np.minimum(size - observed, others), np.minimum(observed, rows - size - others))
    if offset is not None:
        # In the table's events, as the excess is. Erring low, a step that is partly cut short keeps its empty end.
        room = 0.8 * room * events / fitting
    excess = _rounded_excess(excess, room, events_in_a_step[counted]) * damping[counted]
    log_ratio, error = _log_odds_ratio(excess, *margins)

    coarse = coefficients.copy()
    steps[counted] = np.minimum(SHARE_OF_ERROR * damping[counted] * error, _LONGEST_FLAG_STEP) / np.abs(value)
    # With no small cell to protect, a slight effect keeps its sign. It still ranks people who are otherwise alike.
    is_common = np.min([observed, size - observed, others, rows - size - others], axis=0) >= 2 * DEFAULT_MINIMUM
    slight = is_common * np.sign(coefficients[counted]) * 0.6 * steps[counted]
    coarse[counted] = np.where(excess == 0, slight, sign * log_ratio / value)
    return coarse, steps


def _rounded_excess(excess: np.ndarray, room: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the nearest multiple of the step. `room` is the smallest cell that a larger excess would empty.

    A step that is cut short by an empty cell holds too few counts, so it joins the step before it.
    """
    size = np.round(np.abs(excess) / step) * step
    is_cut_short = room - (size - np.abs(excess)) < step / 2 - 1
    return np.sign(excess) * np.maximum(size - step * is_cut_short, 0)


def _excess_events(log_ratio: np.ndarray, size: np.ndarray, events: np.ndarray, rows: float) -> np.ndarray:
    """Return how many more events a group has than under independence, in the table with this log odds ratio."""
    ratio = np.exp(np.clip(log_ratio, -30, 30))
    linear = ratio * (size + events) + rows - size - events
    root = np.sqrt(np.maximum(linear**2 - 4 * ratio * (ratio - 1) * size * events, 0))
    return 2 * ratio * size * events / np.maximum(linear + root, 1e-100) - size * events / rows


def _log_odds_ratio(excess: np.ndarray, size: np.ndarray, events: np.ndarray, rows: float) -> tuple[Any, Any]:
    """Return the log odds ratio and its standard error, in the table with these margins and this excess of events."""
    independent = np.array(
        [size * events, size * (rows - events), (rows - size) * events, (rows - size) * (rows - events)]
    )
    signs = np.array([[1], [-1], [-1], [1]])
    table = np.maximum(independent / rows + signs * excess, np.minimum(independent / rows / 4, 0.5))
    return (signs * np.log(table)).sum(axis=0), np.sqrt((1 / table).sum(axis=0))
