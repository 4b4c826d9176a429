"""Develops a study's models on each database, and validates them on the others."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from omop_plp._utils.files import PathLike
from omop_plp._utils.progress import narrating
from omop_plp.data.dataset import Dataset
from omop_plp.models.model_file import model_to_bytes
from omop_plp.omop.database.site import Location
from omop_plp.results.folder import Results
from omop_plp.workflows.arguments import checked_jobs, named_sites
from omop_plp.workflows.designs import work_of
from omop_plp.workflows.existing import with_existing
from omop_plp.workflows.extracted import with_datasets_as_sites
from omop_plp.workflows.load_study import StudyLike, load_study
from omop_plp.workflows.runner.run import run_study
from omop_plp.workflows.runner.validation import ReceivedModel, validate_models

log = logging.getLogger(__name__)

# Where the validations of external models go, within the results of a study that also develops models.
VALIDATION_FOLDER = "validation"


def run(
    study: StudyLike,
    databases: Mapping[str, Location | Dataset],
    out: PathLike = "results",
    *,
    jobs: int | None = None,
    report: bool = True,
    scheduler: str | None = None,
    keep_predictions: bool | None = None,
    quiet: bool = False,
) -> Results:
    """Develop every model of a study on each database, and validate it on the others.

    A second run into the same folder does only the work that is missing or has changed.

    Parameters
    ----------
    study : path, str, dict or Study
        The study, in any form that `load_study` takes.
    databases : dict
        The location of each database, by the name that the results give it. `extract` lists the kinds of location.
        A dataset that `extract` made for this study may stand in for its database.
    out : path, default "results"
        The folder to write to. If the study both develops models and validates others, the latter go in `validation`.
    jobs : int, optional
        The number of cores to use. By default all are used.
    report : bool, default True
        Whether to write `report-local.html`, which is exact, and `report.html`, which may be shared.
    scheduler : str, optional
        The address of a Dask cluster on which to run the tasks.
    keep_predictions : bool, optional
        Whether to keep each row's held-out predictions for `Results.predictions`. They are patient data, and lie in
        the folder's `.store`. By default they are kept unless they would take more than 500 MB.
    quiet : bool, default False
        Whether to show only warnings, and no progress.

    Returns
    -------
    Results
        The finished folder. A task that fails does not stop the others, so check `failures`.

    Examples
    --------
    >>> sites = {"north": "north.duckdb", "south": "south.duckdb"}
    >>> results = plp.run("study.yaml", sites, "both", report=False)
    >>> sorted(set(results.metrics["split"]))
    ['cv', 'external', 'test']
    """
    work, sites, cores = work_of(load_study(study)), named_sites(with_datasets_as_sites(databases)), checked_jobs(jobs)
    with narrating(quiet) as narrator:
        for topic, text in work.origin.account():
            log.log(logging.WARNING if topic == "skipped" else logging.INFO, f"{topic[0].upper()}{topic[1:]}: {text}")
        if work.development:
            developed, existing = with_existing(work.development)
            results = run_study(
                developed, sites, Path(out), cores, report, scheduler, narrator, keep_predictions, existing
            )
        if work.validation:
            models = [
                replace(ReceivedModel.of(str(model.key), partial(model_to_bytes, model), None), updates=updates)
                for model, updates in work.models
            ]
            folder = Path(out) / VALIDATION_FOLDER if work.development else Path(out)
            validated = validate_models(
                work.validation, False, models, sites, folder, cores, report, narrator, keep_predictions
            )
    return results if work.development else validated
