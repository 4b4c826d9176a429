"""Gives each entry of a target cohort a risk."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from omop_plp._utils.cores import available_cores
from omop_plp._utils.errors import InputError
from omop_plp._utils.files import PathLike, replacing, starts_with
from omop_plp._utils.progress import narrating
from omop_plp._utils.spreadsheets import frame_to_csv
from omop_plp.data.dataset import CohortDataset
from omop_plp.models.explaining import main_contributions
from omop_plp.omop.database.site import Location, locate
from omop_plp.workflows import receiving
from omop_plp.workflows.extract import extract_dataset
from omop_plp.workflows.load_model import ModelLike, as_model
from omop_plp.workflows.load_study import StudyLike

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


def predict(
    model: ModelLike,
    database: Location,
    out: PathLike | None = None,
    *,
    explain: int = 0,
    study: StudyLike | None = None,
    allow_sql: str | None = None,
    quiet: bool = False,
) -> "pd.DataFrame":
    """A risk for each entry of the target cohort within observation. It needs no outcome and no follow-up.

    `explain` adds that many of each person's main covariates, with how much each adds to the log-odds.
    """
    if not 0 <= explain <= 100:
        raise InputError(f"explain is {explain}. Give a number of covariates from 0 to 100.")
    loaded = as_model(model)
    asked = receiving.scoring_study(loaded, study, allow_sql)
    with narrating(quiet):
        data = extract_dataset(asked, locate(database), available_cores())
        if isinstance(data, CohortDataset) and (unobserved := data.entry_attrition[-2].entries - len(data.entries)):
            log.warning(f"{unobserved:,} entries lie outside every observation period, and have no record to score.")
        is_present = np.append(np.bincount(data.design.cells.indices, minlength=data.design.cells.width) > 0, False)
        if lacking := loaded.weights[~is_present[loaded.columns_in(data)]].sum():
            log.warning(f"Covariates that carry {lacking:.1%} of the model's weight are absent here.")
        if not loaded.gives_risks:
            log.warning("This model gives points, not risks. State how they map to log-odds with --mapping.")
    table = data.rows.assign(
        **{"risk": loaded.predict(data)} if loaded.gives_risks else {"points": loaded.linear_predictor(data)}
    )
    if explain:
        names = np.array([*loaded.covariate_names, ""], object)
        for rank, (columns, sizes) in enumerate(
            zip(*(part.T for part in main_contributions(loaded, data, explain)), strict=True), 1
        ):
            table[f"covariate_{rank}"], table[f"contribution_{rank}"] = names[columns], sizes
    if out is not None:
        with replacing(Path(out), starts_with(",".join(table.columns[: 2 + data.has_dates]))) as partial:
            partial.write_bytes(frame_to_csv(table))
    return table
