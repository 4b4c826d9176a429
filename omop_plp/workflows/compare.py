"""Compares two models on the same rows."""

from typing import TYPE_CHECKING

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.data.dataset import Dataset
from omop_plp.evaluation import comparisons, metrics
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.predictions import Predictions, person_numbers
from omop_plp.models.training.split import TEST, first_folds
from omop_plp.study.settings import SplitRules
from omop_plp.workflows.load_model import ModelLike, as_model

if TYPE_CHECKING:
    import pandas as pd


def compare(one: ModelLike, other: ModelLike, data: Dataset, outcome: str, split: str = "test") -> "pd.DataFrame":
    """The first model's metrics less the second's on the same rows, with paired intervals.

    `split` is `test` on the database that both were developed on, and `external` on any other.
    """
    import pandas as pd

    models, population = (as_model(one), as_model(other)), data.select(outcome)
    if split not in ("test", "external"):
        raise InputError(f"There is no split '{split}'. Choose from: test, external.")
    if split == "test" and not data.splits_as_before:
        raise InputError("Rows without an id can be split again only with every column. Extract with the whole study.")
    rows = np.ones(len(population.rows), bool)
    for model in models if split == "test" else ():
        rules = SplitRules(**model.study["split"])
        rows &= first_folds(population, rules, model.study["seed"]) == TEST
    persons, follow_up = (
        person_numbers(population.subject_id[rows]),
        population.follow_up and population.follow_up[rows],
    )
    scored = [
        Predictions(population.labels[rows], model.linear_predictor(data)[population.rows[rows]], persons, follow_up)
        for model in models
    ]
    try:
        differences = comparisons.compare(*scored)
    except NotEstimable as reason:
        raise InputError(f"The models cannot be compared on these rows: {reason}.") from None
    names = [
        name
        for name in differences
        if all(model.gives_risks for model in models) or not metrics.METRICS[name].needs_risks
    ]
    return pd.DataFrame([{"metric": name, **differences[name]._asdict()} for name in names]).drop(columns="note")
