"""Validates models that were developed elsewhere, and publishes the results."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from pydantic import JsonValue

from omop_plp._utils.errors import InputError
from omop_plp._utils.grouping import grouped
from omop_plp._utils.hashing import digest
from omop_plp._utils.progress import Narrator
from omop_plp._utils.records import Row
from omop_plp.models.assessment.description import model_row, strongest
from omop_plp.models.assessment.results import Tables, ValidationResult
from omop_plp.models.assessment.small_models import points_tables
from omop_plp.models.model_file import model_from_bytes
from omop_plp.models.unseen.recognition import KnownRows
from omop_plp.omop.database.site import Site
from omop_plp.results.folder import Results
from omop_plp.study.external import Update
from omop_plp.study.model_key import ModelKey, ProblemKey
from omop_plp.study.skipping import SHARED_REASONS, Skip
from omop_plp.study.study import Design, Study
from omop_plp.workflows.runner.execution import execute, publish, store_populations
from omop_plp.workflows.runner.folder import Output, OutputFolder
from omop_plp.workflows.runner.jobs import Job, LocalExecutor
from omop_plp.workflows.runner.known_rows import RowIndex, StoredRows, index_models
from omop_plp.workflows.runner.outputs import Outputs, Rows
from omop_plp.workflows.runner.plan import SiteProblem, site_problems
from omop_plp.workflows.runner.predictions import are_kept, index_predictions, store_rows
from omop_plp.workflows.runner.site_tasks import SiteTasks
from omop_plp.workflows.runner.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReceivedModel:
    """A model from elsewhere. Only what the tables say of it stays in memory."""

    read: Callable[[], bytes]
    checksum: str
    design: Design
    row: Row  # for the table `models`, under the model's own key
    tables: Tables  # those that follow from the model alone
    origin: RowIndex | None  # of the folder that it was read from
    problem: ProblemKey  # under which it is evaluated here
    updates: tuple[Update, ...] = ()  # the ways in which it is also updated here
    known_as: Row | None = None  # its row in that folder, if it has been renamed since

    @classmethod
    def of(cls, source: str, read: Callable[[], bytes], origin: RowIndex | None) -> "ReceivedModel":
        model = model_from_bytes(content := read(), source)
        checksum = hashlib.sha256(content).hexdigest()
        tables = {"importance": strongest(model), **points_tables(model)}
        return cls(read, checksum, model.design, model_row(model), tables, origin, model.key.problem)

    @property
    def key(self) -> ModelKey:
        return ModelKey.of(self.row | self.problem._asdict())

    @cached_property
    def stored_rows(self) -> StoredRows:
        return self.origin.find(self.known_as or self.row) if self.origin else StoredRows()

    def known_rows(self) -> KnownRows:
        return self.stored_rows.read(self.origin.store) if self.origin else KnownRows()


@dataclass(frozen=True)
class _Validation:
    model: ReceivedModel
    here: SiteProblem
    update: Update | None

    @cached_property
    def cache_key(self) -> str:
        return digest(self.model.checksum, self.model.stored_rows, self.here.cache_key, self.update)

    @property
    def is_further_update(self) -> bool:
        return self.update in self.model.updates[1:]

    @property
    def updated_on(self) -> str:
        return f"{self.here.source.name}-{self.update}" if self.is_further_update else self.here.source.name

    def reason_not_to_score(self) -> str | None:
        return self.here.source.tasks.reason_not_to_score(self.here.problem, self.model.read())

    def job(self) -> Job:
        return Job(
            self.cache_key,
            f"{self.model.key}, on {self.here.source.name}",
            self.model.key.learner,
            self.here.source.tasks,
            SiteTasks.validate,
            lambda: (self.here.problem, self.model.read(), self.model.known_rows(), self.update),
        )


def validate_models(
    study: Study,
    is_whole_study: bool,
    models: Sequence[ReceivedModel],
    sites: Mapping[str, Site],
    out: Path,
    cores: int,
    report: bool,
    narrator: Narrator,
    keep_predictions: bool | None = None,
) -> Results:
    folder = OutputFolder(out, "validate")
    store, by_problem = folder.store, grouped(models, lambda model: model.problem)
    problems = site_problems(study, sites, cores, store)
    validations = [
        _Validation(model, here, update)
        for here in problems
        for model in by_problem.get(here.problem, ())
        for update in model.updates or (None,)
    ]
    refusal = f"No model can be validated on '{problems[0].source.name}'"
    possible = [one for one in validations if not one.here.reason_not_to_validate]
    if not possible:
        skip = validations[0].here.reason_not_to_validate if validations else Skip.because("no_entries")
        assert skip
        raise InputError(f"{refusal}: {skip.reason}.")
    evaluations = [(one.model.key, one.here, one.cache_key) for one in possible if not one.is_further_update]
    store.keeps_predictions = are_kept(keep_predictions, evaluations)
    pending = [one for one in possible if not store.has(one.cache_key)]
    if len(pending) == len(possible) and all(map(_Validation.reason_not_to_score, pending)):
        raise InputError(f"{refusal}. {pending[0].reason_not_to_score()}")
    jobs = [one.job() for one in pending]
    with folder.claimed():
        narrator.also_write_to(out / "run.log")
        store_populations(problems, store)
        store_rows(problems, store, is_split=False)
        failures = execute(LocalExecutor(cores), "Validations", jobs, store)
        done = [
            (one, store.result(one.cache_key, ValidationResult)) for one in possible if one.cache_key not in failures
        ]
        updated = [(one, result.updated) for one, result in done if result.updated]
        _index_updates(updated, store)
        is_all_seen = not (failures or updated) and not any(result.tables for _, result in done)
        is_all_seen &= any(result.skip.cause == "trained_here" for _, result in done if result.skip)
        outputs = _ValidationOutputs(
            study, problems, failures, store, models, validations, [one for one, _ in updated], is_whole_study
        )
        publish(folder, outputs, report and not is_all_seen)
        index_predictions(Results(out), store, (), evaluations)
    if is_all_seen:
        raise InputError(
            f"{refusal}: {SHARED_REASONS['trained_here']}. "
            f"Give a database with other rows. The reasons are in {out / 'skipped.csv'}."
        )
    return Results(out)


def _index_updates(updated: list[tuple[_Validation, Row]], store: Store) -> None:
    """Record that an updated model has seen this site's rows, and all that the model had seen before."""
    for origin, rows in {(one.model.origin, one.model.stored_rows) for one, _ in updated}:
        if origin:
            origin.copy(rows, store)
    seen = [(row, one.model.stored_rows, one.here.cache_key) for one, row in updated]
    index_models(store, [(row, rows._replace(updates=(*rows.updates, here))) for row, rows, here in seen])


@dataclass
class ReceivedOutputs(Outputs):
    """The outputs of work on models that were developed before."""

    received: Sequence[ReceivedModel]

    def models(self) -> dict[str, Output]:
        return {}

    def model_rows(self) -> Rows:
        for model in self.received:
            yield "models", {}, [model.row | model.key._asdict()]
            yield from ((name, model.key._asdict(), rows) for name, rows in model.tables.items())


@dataclass
class _ValidationOutputs(ReceivedOutputs):
    validations: list[_Validation]
    updated: list[_Validation]
    is_whole_study: bool

    def about(self) -> dict[str, JsonValue]:
        work = digest([one.cache_key for one in self.validations])
        return super().about() | {"command": "validate", "is_whole_study": self.is_whole_study, "work": work}

    def models(self) -> dict[str, Output]:
        return {
            f"models/{one.model.key.file_name(self.varying, one.updated_on)}": Output(
                one.cache_key, partial(self.store.model, one.cache_key)
            )
            for one in self.updated
        }

    def model_rows(self) -> Rows:
        yield from super().model_rows()
        for one in self.validations:
            rows = self.external_rows(one.model.key, one.here, one.cache_key)
            yield from (own for own in rows if own[0] == "updates" or not one.is_further_update)
