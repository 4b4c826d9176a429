"""Follows a model that is in use over calendar time."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

from omop_plp._utils.cores import available_cores
from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.files import PathLike
from omop_plp._utils.periods import MONTHS_IN, as_date
from omop_plp._utils.progress import narrating
from omop_plp.models.drift.history import Watch
from omop_plp.models.drift.profile import required_profile
from omop_plp.models.model import Model
from omop_plp.omop.database.site import Location
from omop_plp.results.folder import Results
from omop_plp.workflows import receiving
from omop_plp.workflows.arguments import named_sites
from omop_plp.workflows.load_model import ModelLike, load_model
from omop_plp.workflows.load_study import StudyLike
from omop_plp.workflows.runner.known_rows import RowIndex
from omop_plp.workflows.runner.monitoring import monitor_model


def monitor(
    model: ModelLike,
    databases: Mapping[str, Location],
    out: PathLike,
    *,
    name: str | None = None,
    by: str = "quarter",
    since: date | str | None = None,
    until: date | str | None = None,
    study: StudyLike | None = None,
    allow_sql: str | None = None,
    report: bool = True,
    quiet: bool = False,
) -> Results:
    """Follow a model's inputs, risks and performance over calendar time. Rows that it was fitted on are left out.

    Parameters
    ----------
    model : Model or path
        The model, in any form that `load_model` takes. A path in a results folder also tells which rows it has seen.
    databases : dict
        The location of each database, by the name that the results give it. `extract` lists the kinds of location.
    out : path
        The folder to write to.
    name : str, optional
        The file name of the model, if `model` holds several.
    by : {"month", "quarter", "year"}, default "quarter"
        The length of a period.
    since : date or str, optional
        Entries before this day are left out.
    until : date or str, optional
        The last day on which the data are complete. By default it is found from the data.
    study : path, dict or Study, optional
        A study whose cohorts and population replace those that came with the model.
    allow_sql : str, optional
        The code by which you agree to run SQL that came in a package or a model. The error that shows the SQL gives it.
    report : bool, default True
        Whether to write `report-local.html`, which is exact, and `report.html`, which may be shared.
    quiet : bool, default False
        Whether to show only warnings, and no progress.

    Returns
    -------
    Results
        The table `periods` has a row for each period, and `alerts` has those that drifted.

    Examples
    --------
    >>> results = plp.monitor("results", {"south": "south.duckdb"}, "monitored", by="year", report=False)
    >>> "2018" in results.table("periods")["period"].tolist()
    True
    """
    if by not in MONTHS_IN:
        raise InputError(f"Periods cannot be by '{by}'. {suggest(by, MONTHS_IN)}")
    days = [as_date(day, option) if day else None for option, day in (("since", since), ("until", until))]
    loaded, sites = model if isinstance(model, Model) else load_model(model, name), named_sites(databases)
    required_profile(loaded)  # This refuses a model without a profile before any long work.
    watch, origin = Watch(by, days[0], days[1]), None if isinstance(model, Model) else RowIndex(Path(model))
    asked = receiving.study_for(loaded, study, allow_sql)
    if not asked.problems[0].has_dates:
        raise InputError("Monitoring goes by calendar time. Name the column of dates as table.date.")
    asked = asked.of_problems([asked.problems[0].for_everyone()])
    with narrating(quiet) as narrator:
        return monitor_model(asked, loaded, origin, sites, watch, Path(out), available_cores(), report, narrator)
