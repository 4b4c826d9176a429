"""Monitoring one model at one or more sites."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import digest
from omop_plp._utils.progress import Narrator
from omop_plp._utils.records import Records
from omop_plp.models.drift.history import ALL_FITTED, BASELINE, History, Watch
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_to_bytes
from omop_plp.models.unseen.marks import FITTED
from omop_plp.omop.database.site import Site
from omop_plp.results.folder import Results
from omop_plp.study.settings import Study
from omop_plp.workflows.runner.execution import publish
from omop_plp.workflows.runner.folder import OutputFolder
from omop_plp.workflows.runner.known_rows import RowIndex
from omop_plp.workflows.runner.outputs import Rows
from omop_plp.workflows.runner.plan import SiteData, survey_all
from omop_plp.workflows.runner.validation import ReceivedModel, VisitOutputs


def monitor_model(
    study: Study,
    model: Model,
    origin: RowIndex | None,
    sites: Mapping[str, Site],
    watch: Watch,
    out: Path,
    cores: int,
    report: bool,
    narrator: Narrator,
) -> Results:
    folder, outcome = OutputFolder(out, "monitor"), model.development["outcome"]
    sources = [SiteData(study, name, site, cores) for name, site in sites.items()]
    visitor = ReceivedModel.of("The model", lambda: model_to_bytes(model), origin)
    surveys, tables, notes = survey_all(study, sources, folder.store), {}, {}
    for source in sources:
        try:
            seen = source.site_tasks.recognise(outcome, model, visitor.known_rows())
            tables[source.name] = History(model, source.site_tasks.data, outcome, watch, seen.roles == FITTED).tables()
        except InputError as error:
            raise InputError(f"Database '{source.name}': {error}") from None
        notes[source.name] = seen.notes(model, source.name) if seen.evidence else []
    states = {row["state"] for own in tables.values() for row in own["periods"]}
    is_all_fitted = states == {BASELINE, ALL_FITTED}
    with folder.claimed():
        narrator.also_write_to(out / "run.log")
        outputs = _MonitorOutputs(study, surveys, {}, folder.store, [visitor], tables, notes)
        publish(folder, outputs, report and not is_all_fitted)
    if is_all_fitted:
        raise InputError(
            f"No row is left to monitor that the model cannot have been trained on, as {out / 'periods.csv'} shows. "
            "Give later rows, or give the model by its path in its results folder, which knows its test rows."
        )
    return Results(out)


@dataclass
class _MonitorOutputs(VisitOutputs):
    histories: dict[str, dict[str, Records]]
    notes: dict[str, list[str]]

    def about(self) -> dict[str, Any]:
        work = digest(self.histories, self.notes, self.visitors[0].checksum)
        return super().about() | {"command": "monitor", "is_whole_study": False, "work": work}

    def model_rows(self) -> Rows:
        yield from super().model_rows()
        for database, tables in self.histories.items():
            names = self.visitors[0].names | {"evaluated_on": database}
            yield from ((name, names, rows) for name, rows in tables.items())
            yield "notes", {"database": database}, [{"note": note} for note in self.notes[database]]
