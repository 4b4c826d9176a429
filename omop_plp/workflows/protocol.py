"""The sample size that a protocol needs, from what its authors expect of the model."""

import math
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.evaluation.sample_size import r_squared_of, rows_by_criterion
from omop_plp.models.training.split import Split

_MOST_PARAMETERS = 10**7


class Protocol(NamedTuple):
    parameters: int
    auroc: float
    event_rate: float | None

    def needs(self, event_rate: float) -> tuple[int, str]:
        """Return the rows that are needed at this event rate, and two sentences that say so."""
        r_squared = r_squared_of(self.auroc, event_rate)
        rows = max(needed := rows_by_criterion(event_rate, self.parameters, r_squared))
        return rows, (
            f"{rows:,} rows with {math.ceil(rows * event_rate):,} events are needed for {self.parameters:,} candidate "
            f"parameters, an AUROC of {self.auroc:g} and an event rate of {100 * event_rate:.3g}% (Cox-Snell R-squared "
            f"{r_squared:.3g}). Riley's criteria need {needed.for_shrinkage:,} for shrinkage, "
            f"{needed.for_optimism:,} for optimism and {needed.for_overall_risk:,} for the overall risk."
        )

    def judge(self, split: Split) -> tuple[bool, str]:
        """Return whether the training rows are enough, and why. Those lost without an outcome do not count."""
        labels, follow_up = split.labels, split.population.follow_up
        weights = follow_up.weights if follow_up and follow_up.reaches_horizon else None
        if not 0 < (rate := float(np.average(labels, weights=weights)) if labels.any() else 0) < 1:
            return False, "It cannot be worked out without both events and non-events. Give the expected event rate."
        needed, text = self.needs(rate)
        rows = int((split.is_training & ~follow_up.is_lost if follow_up else split.is_training).sum())
        have = f"The training set has {rows:,}{' with a known outcome' if follow_up else ''}"
        if rows >= needed:
            return True, f"{text} {have}, which is enough."
        remedy = "Use fewer candidates, widen the population, or train on all rows with split.outer_folds."
        return False, f"{text} {have}, which is too few. {remedy}"


def checked_protocol(parameters: int | None, auroc: float | None, event_rate: float | None) -> Protocol | None:
    if (parameters, auroc, event_rate) == (None, None, None):
        return None
    if parameters is None or auroc is None:
        raise InputError("A sample size needs the number of candidate parameters and the expected AUROC. Give both.")
    if isinstance(parameters, bool) or not (isinstance(parameters, Integral) and 1 <= parameters <= _MOST_PARAMETERS):
        raise InputError(f"parameters is {parameters!r}. Give a whole number from 1 to {_MOST_PARAMETERS:,}.")
    if not (isinstance(auroc, Real) and 0.501 <= auroc <= 0.999):
        raise InputError(f"The expected AUROC is {auroc!r}. Give a number from 0.501 to 0.999, such as 0.75.")
    if event_rate is not None and not (isinstance(event_rate, Real) and 1e-6 <= event_rate <= 1 - 1e-6):
        raise InputError(f"The event rate is {event_rate!r}. Give a share between 0 and 1, such as 0.05 for 5%.")
    return Protocol(int(parameters), float(auroc), event_rate)
