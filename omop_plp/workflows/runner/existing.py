"""The tasks that score a study's existing models on the test rows of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from omop_plp._utils.errors import InputError
from omop_plp._utils.grouping import grouped
from omop_plp._utils.hashing import digest
from omop_plp._utils.records import Row
from omop_plp.models.assessment.description import model_row
from omop_plp.models.assessment.results import ValidationResult
from omop_plp.models.model_file import model_to_bytes
from omop_plp.study.model_key import ModelKey
from omop_plp.workflows.existing import Existing
from omop_plp.workflows.runner.jobs import Job
from omop_plp.workflows.runner.known_rows import RowIndex, StoredRows
from omop_plp.workflows.runner.plan import SiteProblem, reason_not_to_train
from omop_plp.workflows.runner.site_tasks import SiteTasks
from omop_plp.workflows.runner.store import Store
from omop_plp.workflows.runner.validation import ReceivedModel


@dataclass(frozen=True)
class ExistingTask:
    """An existing model on the test rows of one database, and on every other database."""

    model: ReceivedModel
    here: SiteProblem
    elsewhere: list[SiteProblem]

    @property
    def key(self) -> ModelKey:
        return self.model.key

    @cached_property
    def cache_key(self) -> str:
        return digest(self.model.checksum, self.model.stored_rows, self.here.cache_key)

    def validation_key(self, other: SiteProblem) -> str:
        return digest(self.cache_key, other.cache_key)

    def jobs(self, store: Store) -> list[Job]:
        """Return the jobs that are still to do. Raise InputError if the model cannot score a database's rows."""
        others = {self.validation_key(other): other for other in self.elsewhere if not other.reason_not_to_validate}
        wanted = {self.cache_key: self.here} | others
        return [self._job(key, where) for key, where in wanted.items() if not store.has(key)]

    def is_tested(self, store: Store) -> bool:
        return not store.result(self.cache_key, ValidationResult).skip

    def seen_rows(self, store: Store) -> tuple[Row, StoredRows]:
        """Copy the marks of the rows that the model has seen to this store, and return its entry for the index."""
        if self.model.origin:
            self.model.origin.copy(self.model.stored_rows, store)
        return self.model.row, self.model.stored_rows

    def _job(self, cache_key: str, where: SiteProblem) -> Job:
        tasks, name, is_here = where.source.tasks, self.key.learner, where is self.here
        if reason := tasks.reason_not_to_score(where.problem, self.model.read()):
            raise InputError(f"The existing model '{name}' in database '{where.source.name}': {reason}")

        def arguments() -> tuple[object, ...]:
            given = where.problem, self.model.read(), self.model.known_rows()
            return given if is_here else (*given, None)

        description = f"{self.key}, on {where.source.name}"
        return Job(
            cache_key, description, name, tasks, SiteTasks.score_existing if is_here else SiteTasks.validate, arguments
        )


def existing_tasks(existing: Sequence[Existing], problems: Sequence[SiteProblem]) -> list[ExistingTask]:
    """Return a task for each existing model wherever its problem can have models of our own."""
    in_every_database, tasks = grouped(problems, lambda one: one.problem), []
    for one in existing:
        if reason := reason_not_to_train(one.problem.with_covariates_of(one.read)):
            raise InputError(f"The existing model '{one.asked.called}': {reason}.")
        sites, origin = in_every_database.get(one.problem.key, []), RowIndex(one.asked.model)
        for here in (site for site in sites if not site.summary.skip):
            read_model = partial(model_to_bytes, one.named(here.source.name))
            model = replace(ReceivedModel.of(one.asked.called, read_model, origin), known_as=model_row(one.model))
            tasks.append(ExistingTask(model, here, [site for site in sites if site is not here]))
    return tasks
