"""Compares two models on the same rows."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from omop_plp._utils.errors import InputError
from omop_plp.data.dataset import Dataset
from omop_plp.evaluation.estimate import NotEstimable
from omop_plp.evaluation.predictions import Predictions, person_numbers, without_summation_error
from omop_plp.models.assessment.description import model_row
from omop_plp.models.model import Model
from omop_plp.models.unseen.marks import NEW, TESTED
from omop_plp.models.unseen.recognition import KnownRows, matched_roles, recognise
from omop_plp.workflows.load_model import ModelLike, as_model
from omop_plp.workflows.runner.known_rows import RowIndex

if TYPE_CHECKING:
    import pandas as pd

_NO_ROWS = {
    "test": "No row of these data is known to be in the test set of both models. On the data that they were developed "
    "on, give each model by its path in its results folder. On other data, use split='external'.",
    "external": "Every row of these data was among one model's development data. Use split='test', or other data.",
}


def compare(one: ModelLike, other: ModelLike, data: Dataset, outcome: str, split: str = "test") -> "pd.DataFrame":
    """Compare two models on the same rows. Rows that either model was fitted on are left out.

    Parameters
    ----------
    one, other : Model or path
        The two models.
    data : Dataset
        Data that have the covariates of both.
    outcome : str
        The name of the outcome.
    split : {"test", "external"}, default "test"
        Use `test` on the database that both models were developed on, and `external` on any other.

    Returns
    -------
    DataFrame
        For each `metric`, the first model's value minus the second's, with a paired interval.

    Examples
    --------
    >>> plp.run("study.yaml", {"south": "south.duckdb"}, "southern", report=False)
    Results('southern', command='run', models=1)
    >>> data = plp.extract("study.yaml", "east.duckdb")
    >>> differences = plp.compare("results", "southern", data, "nausea", split="external")
    >>> "auroc" in differences["metric"].tolist()
    True
    """
    from omop_plp.evaluation.across_models.paired import differences_table

    models, population = (as_model(one), as_model(other)), data.select(outcome)
    if split not in ("test", "external"):
        raise InputError(f"There is no split '{split}'. Choose from: test, external.")
    roles = [_roles(given, model, data, outcome, split) for given, model in zip((one, other), models, strict=True)]
    rows = (np.array(roles)[:, population.rows] == (TESTED if split == "test" else NEW)).all(axis=0)
    if not rows.any():
        raise InputError(_NO_ROWS[split])
    persons = person_numbers(population.subject_id[rows])
    follow_up = population.follow_up and population.follow_up[rows]
    scores = (without_summation_error(model.linear_predictor(data)[population.rows[rows]]) for model in models)
    scored = [Predictions(population.labels[rows], own, persons, follow_up) for own in scores]
    try:
        return differences_table(scored[0], scored[1], are_risks=all(model.gives_risks for model in models))
    except NotEstimable as reason:
        raise InputError(f"The models cannot be compared on these rows: {reason}.") from None


def _roles(given: ModelLike, model: Model, data: Dataset, outcome: str, split: str) -> np.ndarray:
    known = KnownRows()
    if not isinstance(given, Model):
        origin = RowIndex(Path(given))
        known = origin.find(model_row(model)).read(origin.store)
    if split == "test" and not (known.development or any(known.parts)) and not data.splits_as_before:
        raise InputError(
            "Rows without an id can be split again only with every column. Extract with the whole study, or give "
            "each model by its path in its results folder."
        )
    development = matched_roles(data, outcome, known.development) if known.development else None
    if known.parts and all(known.parts):
        development = np.max([matched_roles(data, outcome, marks) for marks in known.parts if marks], axis=0)
    updates = [matched_roles(data, outcome, marks) for marks in known.updates]
    # Asking for the test set says that these are the model's own data, as giving them its database's name does.
    return recognise(
        model, data, outcome, development, updates, split == "test", None if development is None else []
    ).roles
