"""Repeats a model's whole development on bootstrap samples of its training persons."""

import logging
from collections.abc import Callable

import numpy as np

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import Unworkable
from omop_plp._utils.hashing import derive_seed
from omop_plp.evaluation.calibration import expit
from omop_plp.evaluation.instability import Movement
from omop_plp.models.assessment.population import Assessment
from omop_plp.models.model import Model
from omop_plp.models.training.split import Split, assign_folds
from omop_plp.models.unseen.recognition import part_of

log = logging.getLogger(__name__)

_RISKS_AT_ONCE = 10_000_000


def resampled(split: Split, number: int) -> Split:
    """Return as many training persons, drawn with replacement, with all their rows. A person's copies keep the
    person's id, so they share a fold and cannot vouch for each other in tuning."""
    population, seed = split.population, derive_seed(split.method.seed, "instability", number)
    training = np.flatnonzero(split.is_training)
    persons, person_of_row = np.unique(population.subject_id[training], return_inverse=True)
    draws = np.random.default_rng(seed).integers(len(persons), size=len(persons))
    drawn = part_of(population, np.repeat(training, np.bincount(draws, minlength=len(persons))[person_of_row]))
    folds = assign_folds(drawn.subject_id, drawn.labels, 0, split.method.split.folds, seed)
    return Split(drawn, split.method.model_copy(update={"seed": seed}), fold=folds)


def movement_of(
    model: Model, assessment: Assessment, split: Split, fit: Callable[[Split], Model], cores: Cores
) -> tuple[Movement | None, int]:
    """Return how the risk of each row of the population moves, and the number of refits that could be made.

    The former is None if the study asks for no refits, or if most samples allow no model.
    """
    rules = assessment.method.evaluation

    def refit(number: int) -> Model | None:
        sample = resampled(split, number)
        try:
            return fit(sample) if sample.has_enough_events(2) else None
        except Unworkable:
            return None

    refits = [one for one in cores.map(refit, range(rules.instability)) if one]
    if 2 * len(refits) <= rules.instability:
        if rules.instability:
            log.warning(f"{model.key}: its instability is unknown, since most bootstrap samples allow no model.")
        return None, len(refits)

    def moved(rows: slice) -> Movement:
        risks = cores.map(lambda one: expit(one.correction.apply(assessment.scores(one, rows))), [model, *refits])
        return Movement.of(risks[0], np.array(risks[1:]), rules.thresholds)

    step = _RISKS_AT_ONCE // len(refits)
    return Movement.joined([moved(slice(first, first + step)) for first in range(0, len(split.labels), step)]), len(
        refits
    )
