"""Builds a run's pooled and combined models, and validates each on the sites that were left out of it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from omop_plp._utils.errors import Unworkable
from omop_plp._utils.grouping import grouped
from omop_plp._utils.hashing import digest
from omop_plp.models.across_sites.combining import combined_model, parts_without_each, reason_to_leave_out
from omop_plp.models.across_sites.scaling import Validations
from omop_plp.models.assessment.results import AcrossSitesResult
from omop_plp.models.model import Model
from omop_plp.models.model_file import model_from_bytes
from omop_plp.results.folder import Results
from omop_plp.results.sharing.package import reason_to_withhold
from omop_plp.study.across_sites import Way, name_across_sites
from omop_plp.study.skipping import Skip
from omop_plp.study.study import Study
from omop_plp.workflows.runner.across_tasks import AcrossTask
from omop_plp.workflows.runner.execution import execute
from omop_plp.workflows.runner.jobs import Executor, Job
from omop_plp.workflows.runner.plan import SiteProblem, Task
from omop_plp.workflows.runner.run_outputs import RunOutputs, model_file_of
from omop_plp.workflows.runner.site_tasks import SiteTasks, product_across_sites
from omop_plp.workflows.runner.store import Product, Store

if TYPE_CHECKING:
    from omop_plp.results.sharing.validations import SentValidations

log = logging.getLogger(__name__)


def can_pool(study: Study, problems: Sequence[SiteProblem]) -> bool:
    """Return whether the study asks for a pooled model, and the sites together have enough events for one."""
    by_problem = grouped(problems if "pooled" in study.across_sites else (), lambda one: one.problem)
    return any(len(own) > 1 and not _too_few_events(own) for own in by_problem.values())


@dataclass
class AcrossSites:
    """The work across sites. It adds its failures to those of the run."""

    outputs: RunOutputs  # of the sites' own models
    executor: Executor
    failures: dict[str, Skip]
    tasks: list[AcrossTask] = field(default_factory=list)

    @property
    def store(self) -> Store:
        return self.outputs.store

    def run(self) -> list[AcrossTask]:
        """Do whatever is missing from the store, and return every task."""
        ways, tasks = self.outputs.study.across_sites, self.outputs.tasks
        if ways and len({one.source.name for one in self.outputs.problems}) < 2:
            log.info("'across_sites' needs several databases, so only this site's own models are developed")
            return []
        by_name = sorted(tasks, key=lambda one: one.key.developed_on)
        groups = list(grouped(by_name, lambda one: one.key._replace(developed_on="")).values()) if ways else []
        if "combined" in ways:
            self._combine(groups)
        if "pooled" in ways:
            pooled = [pair for group in groups for pair in self._pooled(group)]
            jobs = [make() for task, make in pooled if not (task.skip or self.store.has(task.cache_key))]
            self.failures |= execute(self.executor, "Pooled fits", jobs, self.store)
            self._evaluate([task for task, _ in pooled])
        return self.tasks

    def _evaluate(self, tasks: list[AcrossTask]) -> None:
        self.tasks += tasks
        jobs = [job for task in tasks if task.is_built(self.failures, self.store) for job in task.jobs(self.store)]
        self.failures |= execute(self.executor, "Validations across sites", jobs, self.store)

    def _pooled(self, group: list[Task]) -> Iterator[tuple[AcrossTask, partial[Job]]]:
        sites = [one.here for one in group if one.here.summary.split_sizes["training_rows"]]
        for left_out in [None, *(one.source.name for one in sites if len(sites) > 1)]:
            parts = [one for one in sites if one.source.name != left_out]
            task = _task("pooled", left_out, group, parts, [group[0].recipe.entries, group[0].method.model_dump_json()])
            tested = [one for one in parts if left_out is None and one.summary.split_sizes["test_rows"]]
            skip = Skip.because("few_sites") if len(sites) < 2 else _too_few_events(parts)
            yield (task := replace(task, tested=tested, skip=skip)), partial(_pooling, task, group[0])

    def _combine(self, groups: list[list[Task]]) -> None:
        """Build and validate the models without each site, and then set the slope of the model of all sites."""
        planned = list(map(self._combined_without_each, groups))
        self._evaluate([task for of_each in planned for site, task in of_each.items() if site])
        sent, wholes = cache(self._sent_validations), []
        for group, of_each in zip(groups, planned, strict=True):
            whole, without = of_each[None], {site: task for site, task in of_each.items() if site}
            validated: list[Task | AcrossTask] = [*without.values(), *group]
            done = [
                key for one in validated for key in map(one.validation_key, one.elsewhere) if key not in self.failures
            ]
            wholes.append(whole := replace(whole, cache_key=digest(whole.cache_key, done, self.outputs.about())))
            if not (whole.skip or self.store.has(whole.cache_key)):
                parts = [model_from_bytes(model_file_of(one, self.store)) for one in group if one.here in whole.parts]
                built = {site: one for site, one in without.items() if one.is_built(self.failures, self.store)}
                models = {site: model_from_bytes(self.store.model(one.cache_key)) for site, one in built.items()}
                self._store(whole, parts, None, sent().of(parts, models))
        self._evaluate(wholes)

    def _combined_without_each(self, group: list[Task]) -> dict[str | None, AcrossTask]:
        """Return the tasks by the site that is left out, and build all but the one that leaves out none."""
        models, tasks = self._models_that_could_be_sent(group), {}
        for left_out, parts in parts_without_each(models if len(models) > 1 else []).items():
            own = [one for one in group if one.key in {part.key for part in parts}]
            task = _task("combined", left_out, group, [one.here for one in own], [one.cache_key for one in own])
            tasks[left_out] = task if parts else replace(task, skip=Skip.because("few_sites"))
            if parts and left_out and not self.store.has(task.cache_key):
                self._store(task, parts, left_out)
        return tasks

    def _models_that_could_be_sent(self, group: list[Task]) -> list[Model]:
        """A withheld model is no part, since the difference between two combined models would give it back."""
        found = []
        for task in group:
            if self.outputs.not_done(task.here.summary.skip, task.cache_key):
                continue
            reason: str | None = "an estimator of your own cannot be saved or sent. It can be pooled"
            if self.store.has_model(task.cache_key):
                model, minimum = model_from_bytes(model_file_of(task, self.store)), task.here.source.site.min_cell_count
                reason = reason_to_withhold(model.development, minimum) or reason_to_leave_out(model)
            if reason:
                log.warning(f"'{task.key}' is left out of the combined model: {reason}.")
            else:
                found.append(model)
        return found

    def _store(
        self, task: AcrossTask, parts: list[Model], left_out: str | None, found: Validations | None = None
    ) -> None:
        try:
            product = product_across_sites(combined_model(parts, left_out, found))
        except Unworkable as reason:
            product = Product.of(AcrossSitesResult({}, {}, Skip("not_possible", f"Not possible: {reason}")))
        self.store.put(task.cache_key, product)

    def _sent_validations(self) -> "SentValidations":
        """Return the validations so far as the sites' exports would give them, so that `combine` agrees with a run."""
        from omop_plp.results.sharing.disclosure import release
        from omop_plp.results.sharing.validations import SentValidations

        with TemporaryDirectory(dir=self.store.scratch) as folder:
            for name, output in replace(self.outputs, across=self.tasks).files().items():
                if output.content and not name.startswith("models/"):
                    Path(folder, name).write_bytes(output.content())
            return SentValidations([release(Results(folder))])


def _task(way: Way, left_out: str | None, group: list[Task], parts: list[SiteProblem], inputs: object) -> AcrossTask:
    key, names = (
        group[0].key._replace(developed_on=name_across_sites(way, left_out)),
        [one.source.name for one in parts],
    )
    others = [
        one.here for one in group if one.key.developed_on not in names and left_out in (None, one.key.developed_on)
    ]
    return AcrossTask(key, digest(key, [one.cache_key for one in parts], inputs), parts, others)


def _pooling(task: AcrossTask, like: Task) -> Job:
    first, *others = (one.source.tasks for one in task.parts)
    arguments = others, like.here.problem, like.recipe, task.key.developed_on
    return Job(task.cache_key, str(task.key), like.key.learner, first, SiteTasks.pool, lambda: arguments)


def _too_few_events(parts: Sequence[SiteProblem]) -> Skip | None:
    rows, events = (
        sum(one.summary.split_sizes[name] for one in parts) for name in ("training_rows", "training_events")
    )
    least = parts[0].source.study.minimum_events.training
    reason = f"the pooled training rows have {events} events in {rows} rows, and minimum_events.training is {least}"
    return Skip("few_training_events", reason) if min(events, rows - events) < least else None
