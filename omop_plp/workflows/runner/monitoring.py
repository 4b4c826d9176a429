"""Monitoring one model at one or more sites."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import digest
from omop_plp._utils.progress import Narrator
from omop_plp._utils.records import Records
from omop_plp.models.assessment.description import model_row
from omop_plp.models.drift.history import History, Watch
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_to_bytes
from omop_plp.omop.database.site import Site
from omop_plp.results.folder import Results
from omop_plp.study.model_key import MODEL
from omop_plp.study.settings import Study
from omop_plp.workflows.runner.execution import publish
from omop_plp.workflows.runner.folder import OutputFolder
from omop_plp.workflows.runner.outputs import Rows
from omop_plp.workflows.runner.plan import SiteData, survey_all
from omop_plp.workflows.runner.run import SURVEYS
from omop_plp.workflows.runner.store import Store
from omop_plp.workflows.runner.validation import ReceivedModel, VisitOutputs


def monitor_model(
    study: Study,
    model: Model,
    sites: Mapping[str, Site],
    watch: Watch,
    out: Path,
    cores: int,
    report: bool,
    narrator: Narrator,
) -> Results:
    folder, outcome = OutputFolder(out, "monitor"), model.development["outcome"]
    sources, homes = [SiteData(study, name, site, cores) for name, site in sites.items()], _homes(model)
    surveys, tables = survey_all(study, sources, folder.store), {}
    for source in sources:
        try:
            own = watch._replace(was_developed_here=source.name in homes)
            tables[source.name] = History(model, source.site_tasks.data, outcome, own).tables()
        except InputError as error:
            raise InputError(f"Database '{source.name}': {error}") from None
    visitor = ReceivedModel.of("The model", lambda: model_to_bytes(model))
    with folder.claimed():
        narrator.also_write_to(out / "run.log")
        publish(folder, _MonitorOutputs(study, surveys, {}, folder.store, [visitor], tables), report)
    return Results(out)


def training_marks(model: Model, path: Path) -> bytes | None:
    """From the results folder that holds the model, if there is one and it still describes this very fit."""
    folder = path if path.is_dir() else path.resolve().parent.parent
    store, about = Store(folder / ".store"), model_row(model)
    key = (store.record(SURVEYS) or {}).get(digest(about["developed_on"], about["outcome"]))
    if not key or not store.has(key):
        return None
    is_listed = any(
        all(row[name] == about[name] for name in (*MODEL, "fit")) for row in Results(folder).records("models")
    )
    return store.array(key) if is_listed else None


def _homes(model: Model) -> set[str | None]:
    return {model.development["developed_on"], model.development.get("updated_on")}


@dataclass
class _MonitorOutputs(VisitOutputs):
    histories: dict[str, dict[str, Records]]

    def about(self) -> dict[str, Any]:
        work = digest(self.histories, self.visitors[0].checksum)
        return super().about() | {"command": "monitor", "is_whole_study": False, "work": work}

    def model_rows(self) -> Rows:
        yield from super().model_rows()
        for database, tables in self.histories.items():
            names = self.visitors[0].names | {"evaluated_on": database}
            yield from ((name, names, rows) for name, rows in tables.items())
