"""Validating models that were developed elsewhere."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from omop_plp._utils.errors import InputError
from omop_plp._utils.hashing import digest
from omop_plp._utils.progress import Narrator
from omop_plp._utils.records import Records
from omop_plp.models.assessment.description import model_row, strongest
from omop_plp.models.calibration.updating import Update
from omop_plp.models.model_file import model_from_bytes
from omop_plp.models.unseen.recognition import KnownRows
from omop_plp.omop.database.site import Site
from omop_plp.results.folder import Results
from omop_plp.study.model_key import MODEL, described
from omop_plp.study.settings import Study
from omop_plp.study.skipping import SHARED_REASONS, Skip
from omop_plp.workflows.runner.execution import execute, keep_surveys, publish
from omop_plp.workflows.runner.folder import Output, OutputFolder
from omop_plp.workflows.runner.jobs import Job, LocalExecutor
from omop_plp.workflows.runner.known_rows import RowIndex, StoredRows, index_models
from omop_plp.workflows.runner.outputs import Outputs, Rows
from omop_plp.workflows.runner.plan import PopulationSummary, SiteData, model_file_name, survey_all
from omop_plp.workflows.runner.site_tasks import SiteTasks
from omop_plp.workflows.runner.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReceivedModel:
    """A model from elsewhere. Only what the tables say of it stays in memory."""

    read: Callable[[], bytes]
    about: dict[str, Any]
    importance: Records
    study: dict[str, Any]
    checksum: str
    origin: RowIndex | None  # of the folder that it was read from

    @classmethod
    def of(cls, source: str, read: Callable[[], bytes], origin: RowIndex | None) -> "ReceivedModel":
        model = model_from_bytes(content := read(), source)
        return cls(read, model_row(model), strongest(model), model.study, hashlib.sha256(content).hexdigest(), origin)

    @cached_property
    def stored_rows(self) -> StoredRows:
        return self.origin.find(self.about) if self.origin else StoredRows()

    def known_rows(self) -> KnownRows:
        return self.stored_rows.read(self.origin.store) if self.origin else KnownRows()

    @property
    def names(self) -> dict[str, str]:
        return {key: self.about[key] for key in MODEL}


@dataclass(frozen=True)
class _Visit:
    model: ReceivedModel
    survey: PopulationSummary
    update: Update | None

    @property
    def key(self) -> str:
        return digest(self.model.checksum, self.model.stored_rows, self.survey.key, self.update)

    @property
    def reason_to_skip(self) -> Skip | None:
        return self.survey.reason_not_to_validate

    def job(self) -> Job:
        description = f"{described(self.model.names)}, on {self.survey.source.name}"
        return Job(
            self.key,
            description,
            self.model.names["learner"],
            self.survey.source.site_tasks,
            SiteTasks.validate,
            lambda: (self.survey.outcome, self.model.read(), self.model.known_rows(), self.update),
        )


def validate_models(
    study: Study,
    is_whole_study: bool,
    models: Sequence[ReceivedModel],
    sites: Mapping[str, Site],
    out: Path,
    cores: int,
    update: Update | None,
    report: bool,
    narrator: Narrator,
) -> Results:
    folder = OutputFolder(out, "validate")
    store = folder.store
    surveys = survey_all(study, [SiteData(study, name, site, cores) for name, site in sites.items()], store)
    visits = [
        _Visit(model, one, update) for one in surveys for model in models if model.names["outcome"] == one.outcome
    ]
    if (skip := visits[0].reason_to_skip) and all(visit.reason_to_skip for visit in visits):
        raise InputError(f"No model can be validated on '{surveys[0].source.name}': {skip.reason}.")
    jobs = [visit.job() for visit in visits if not visit.reason_to_skip and not store.has(visit.key)]
    with folder.claimed():
        narrator.also_write_to(out / "run.log")
        keep_surveys(surveys, store)
        failures = execute(LocalExecutor(cores), "Validations", jobs, store)
        records = {visit.key: store.record(visit.key) or {} for visit in visits}
        _index_updates(visits, records, store)
        skips = [visit.reason_to_skip or records[visit.key].get("skipped") for visit in visits]
        is_all_seen = all(skips) and not any(record.get("external") for record in records.values())
        is_all_seen &= any(skip[0] == "trained_here" for skip in skips if skip)
        outputs = _ValidationOutputs(study, surveys, failures, store, models, visits, is_whole_study)
        publish(folder, outputs, report and not is_all_seen)
    if is_all_seen:
        raise InputError(
            f"No model can be validated on '{surveys[0].source.name}': {SHARED_REASONS['trained_here']}. "
            f"Give a database with other rows. The reasons are in {out / 'skipped.csv'}."
        )
    return Results(out)


def _index_updates(visits: list[_Visit], records: dict[str, dict[str, Any]], store: Store) -> None:
    """An updated model has seen this site's rows, and all that the model had seen before."""
    updated = [visit for visit in visits if "updated" in records[visit.key]]
    for origin, rows in {(visit.model.origin, visit.model.stored_rows) for visit in updated}:
        if origin:
            origin.copy(rows, store)
    entries = [(records[visit.key]["updated"], visit.model.stored_rows, visit.survey.key) for visit in updated]
    index_models(store, [(model, rows._replace(updates=(*rows.updates, here))) for model, rows, here in entries])


@dataclass
class VisitOutputs(Outputs):
    """Of work on models that were developed before."""

    visitors: Sequence[ReceivedModel]

    def counts(self, survey: PopulationSummary) -> dict[str, Any]:
        """Nothing is split here."""
        return {name: count for name, count in survey.counts.items() if not name.startswith(("training", "test"))}

    def models(self) -> dict[str, Output]:
        return {}

    def model_rows(self) -> Rows:
        for model in self.visitors:
            yield "models", {}, [model.about | {"rarest_covariate": None, "file": None, "seconds": None}]
            yield "importance", model.names, model.importance


@dataclass
class _ValidationOutputs(VisitOutputs):
    visits: list[_Visit]
    is_whole_study: bool

    def about(self) -> dict[str, Any]:
        work = digest([visit.key for visit in self.visits])
        return super().about() | {"command": "validate", "is_whole_study": self.is_whole_study, "work": work}

    def models(self) -> dict[str, Output]:
        files = {}
        for visit in self.visits:
            if (
                visit.update
                and not self.not_done(visit.reason_to_skip, visit.key)
                and "model_checksum" in self.record(visit.key)
            ):
                name = model_file_name(visit.model.names, visit.survey.source.name)
                files[name] = Output(visit.key, partial(self.store.model, visit.key))
        return files

    def model_rows(self) -> Rows:
        yield from super().model_rows()
        for visit in self.visits:
            yield from self.external_rows(visit.model.names, visit.survey, visit.key, visit.reason_to_skip)
