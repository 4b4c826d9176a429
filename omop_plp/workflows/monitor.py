"""Watching a model that is in use."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

from omop_plp._utils.cores import available_cores
from omop_plp._utils.errors import InputError, suggest
from omop_plp._utils.files import PathLike
from omop_plp._utils.periods import MONTHS_IN, as_date
from omop_plp._utils.progress import narrating
from omop_plp.models.drift.history import Watch
from omop_plp.models.drift.profile import Profile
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
    """A model's inputs, risks and performance by month, quarter or year. `alerts` has the periods that drifted.

    Rows that the model was fitted on are left out. `until` is the last day on which the data are complete, if they do
    not show it.
    """
    if by not in MONTHS_IN:
        raise InputError(f"Periods cannot be by '{by}'. {suggest(by, MONTHS_IN)}")
    days = [as_date(day, option) if day else None for option, day in (("since", since), ("until", until))]
    loaded, sites = model if isinstance(model, Model) else load_model(model, name), named_sites(databases)
    Profile.of(loaded)  # before any long work
    watch, origin = Watch(by, days[0], days[1]), None if isinstance(model, Model) else RowIndex(Path(model))
    asked = receiving.study_for(loaded, study, allow_sql)
    if not asked.problems[0].has_dates:
        raise InputError("Monitoring goes by calendar time. Name the column of dates as table.date.")
    asked = asked.of_problems([asked.problems[0].for_everyone()])
    with narrating(quiet) as narrator:
        return monitor_model(asked, loaded, origin, sites, watch, Path(out), available_cores(), report, narrator)
