"""Monitors one model at one or more sites, and publishes the results."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import JsonValue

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
from omop_plp.study.study import Study
from omop_plp.workflows.runner.execution import publish
from omop_plp.workflows.runner.folder import OutputFolder
from omop_plp.workflows.runner.known_rows import RowIndex
from omop_plp.workflows.runner.outputs import Rows
from omop_plp.workflows.runner.plan import site_problems
from omop_plp.workflows.runner.validation import ReceivedModel, ReceivedOutputs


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
    folder, key = OutputFolder(out, "monitor"), study.problems[0].key
    received = replace(ReceivedModel.of("The model", lambda: model_to_bytes(model), origin), problem=key)
    problems, tables, notes = site_problems(study, sites, cores, folder.store), {}, {}
    for source in (one.source for one in problems):
        try:
            seen = source.tasks.recognise(key, model, received.known_rows())
            history = History(model, source.tasks.datasets[key], key.outcome, watch, seen.roles == FITTED)
            tables[source.name] = history.tables()
        except InputError as error:
            raise InputError(f"Database '{source.name}': {error}") from None
        notes[source.name] = seen.notes(model, source.name) if seen.evidence else []
    states = {row["state"] for own in tables.values() for row in own["periods"]}
    is_all_fitted = states == {BASELINE, ALL_FITTED}
    with folder.claimed():
        narrator.also_write_to(out / "run.log")
        outputs = _MonitorOutputs(study, problems, {}, folder.store, [received], tables, notes)
        publish(folder, outputs, report and not is_all_fitted)
    if is_all_fitted:
        raise InputError(
            f"No row is left to monitor: the model may have been trained on all of them. See {out / 'periods.csv'}. "
            "Give later rows, or give the model by its path in its results folder, which knows its test rows."
        )
    return Results(out)


@dataclass
class _MonitorOutputs(ReceivedOutputs):
    histories: dict[str, dict[str, Records]]
    notes: dict[str, list[str]]

    def about(self) -> dict[str, JsonValue]:
        work = digest(self.histories, self.notes, self.received[0].checksum)
        return super().about() | {"command": "monitor", "is_whole_study": False, "work": work}

    def model_rows(self) -> Rows:
        yield from super().model_rows()
        for database, tables in self.histories.items():
            names = self.received[0].key._asdict() | {"evaluated_on": database}
            yield from ((name, names, rows) for name, rows in tables.items())
            yield "notes", {"database": database}, [{"note": note} for note in self.notes[database]]
