"""The task of one pooled or combined model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from omop_plp._utils.hashing import digest
from omop_plp.models.assessment.results import AcrossSitesResult
from omop_plp.study.model_key import ModelKey
from omop_plp.study.skipping import Skip
from omop_plp.workflows.runner.jobs import Job
from omop_plp.workflows.runner.known_rows import StoredRows
from omop_plp.workflows.runner.plan import SiteProblem
from omop_plp.workflows.runner.site_tasks import SiteTasks
from omop_plp.workflows.runner.store import Store


@dataclass(frozen=True)
class AcrossTask:
    key: ModelKey
    cache_key: str
    parts: list[SiteProblem]  # whose rows it rests on, in the order of the model's parts
    elsewhere: list[SiteProblem]  # where it is validated
    tested: list[SiteProblem] = field(default_factory=list)  # the parts on whose test rows it is evaluated
    skip: Skip | None = None

    @property
    def stored_rows(self) -> StoredRows:
        return StoredRows(parts=tuple(one.cache_key for one in self.parts))

    def validation_key(self, other: SiteProblem) -> str:
        return digest(self.cache_key, other.cache_key)

    def result(self, store: Store) -> AcrossSitesResult:
        return store.result(self.cache_key, AcrossSitesResult)

    def is_built(self, failures: Mapping[str, Skip], store: Store) -> bool:
        return not (self.skip or self.cache_key in failures or self.result(store).skip)

    def jobs(self, store: Store) -> list[Job]:
        """Return the evaluations that are still to do."""
        wanted = [*self.tested, *(one for one in self.elsewhere if not one.reason_not_to_validate)]
        return [self._job(where, store) for where in wanted if not store.has(self.validation_key(where))]

    def _job(self, where: SiteProblem, store: Store) -> Job:
        is_tested = any(one is where for one in self.tested)

        def arguments() -> tuple[object, ...]:
            given = where.problem, store.usable_model(self.cache_key), self.stored_rows.read(store)
            return given if is_tested else (*given, None)

        description, work = (
            f"{self.key}, on {where.source.name}",
            SiteTasks.test_pooled if is_tested else SiteTasks.validate,
        )
        return Job(self.validation_key(where), description, self.key.learner, where.source.tasks, work, arguments)
