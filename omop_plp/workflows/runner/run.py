"""Runs a study: extraction, fits, external validations, comparisons and the results folder."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from omop_plp._utils.errors import InputError
from omop_plp._utils.grouping import grouped
from omop_plp._utils.hashing import digest
from omop_plp._utils.progress import Narrator
from omop_plp.models.assessment.comparing import COMPARED, ComparedModel
from omop_plp.models.assessment.results import DevelopmentResult
from omop_plp.models.preprocess.knots import require_named
from omop_plp.omop.database.site import Site
from omop_plp.results.folder import Results
from omop_plp.study.model_key import DEFAULT_NAME
from omop_plp.study.study import Study
from omop_plp.workflows.existing import Existing
from omop_plp.workflows.runner.across_sites import AcrossSites, can_pool
from omop_plp.workflows.runner.across_tasks import AcrossTask
from omop_plp.workflows.runner.cluster import ClusterExecutor
from omop_plp.workflows.runner.execution import execute, publish, store_populations
from omop_plp.workflows.runner.existing import ExistingTask, existing_tasks
from omop_plp.workflows.runner.folder import OutputFolder
from omop_plp.workflows.runner.jobs import Executor, Job, LocalExecutor
from omop_plp.workflows.runner.known_rows import StoredRows, index_models
from omop_plp.workflows.runner.plan import (
    Task,
    check_trainable,
    list_tasks,
    require_a_trainable,
    site_problems,
)
from omop_plp.workflows.runner.predictions import Evaluation, are_kept, index_predictions, store_rows
from omop_plp.workflows.runner.run_outputs import RunOutputs, row_of
from omop_plp.workflows.runner.site_tasks import SiteTasks
from omop_plp.workflows.runner.store import Store

log = logging.getLogger(__name__)


def run_study(
    study: Study,
    sites: Mapping[str, Site],
    out: Path,
    cores: int,
    report: bool,
    scheduler: str | None,
    narrator: Narrator,
    keep_predictions: bool | None = None,
    existing: Sequence[Existing] = (),
) -> Results:
    check_trainable(study, len(sites))
    folder = OutputFolder(out, "run")
    store = folder.store
    opening: AbstractContextManager[Executor] = (
        ClusterExecutor(scheduler) if scheduler else nullcontext(LocalExecutor(cores))
    )
    with opening as executor:
        # Every database that is needed is read here, so that any fault in the input shows before a byte is written.
        problems = site_problems(study, sites, cores, store)
        if not can_pool(study, problems):
            require_a_trainable(problems)
        tasks = list_tasks(study, problems)
        fits = {task.cache_key: task for task in tasks if not task.here.summary.skip}
        scored = existing_tasks(existing, problems)
        store.keeps_predictions = are_kept(keep_predictions, _evaluations([*fits.values(), *scored]))
        scorings = [job for task in scored for job in task.jobs(store)]
        developments = [
            _development(task) for task in _in_running_order(list(fits.values())) if not store.has(task.cache_key)
        ]
        validations = {key: _validations(task, store) for key, task in fits.items()}

        with folder.claimed():
            narrator.also_write_to(out / "run.log")
            if kept := len(fits) - len(developments):
                log.info(f"{kept} of {len(fits)} fits are already done")
            store_populations(problems, store)
            store_rows(problems, store, is_split=True)
            failures = execute(executor, "Fits", developments, store)
            possible = [job for key, jobs in validations.items() if key not in failures for job in jobs]
            failures |= execute(executor, "External validations", possible, store)
            failures |= execute(executor, "Existing models", scorings, store)
            done = [task for task in tasks if task.cache_key in fits and task.cache_key not in failures]
            groups = _comparable(
                done, [one for one in scored if one.cache_key not in failures and one.is_tested(store)]
            )
            comparisons = [_comparison(key, own, store) for key, own in groups.items() if not store.has(key)]
            failures |= execute(executor, "Comparisons", comparisons, store)
            outputs = RunOutputs(study, problems, failures, store, tasks, groups, scored)
            across = AcrossSites(outputs, executor, failures).run()
            built = [task for task in across if task.is_built(failures, store)]
            index_models(
                store,
                [(row_of(task, store), _rows_of(task)) for task in done]
                + [one.seen_rows(store) for one in scored]
                + [(task.result(store).row, task.stored_rows) for task in built],
            )
            publish(folder, replace(outputs, across=across), report)
            every: list[Task | AcrossTask] = [*done, *built]
            unsaved = {task.key: model for task in every if (model := store.unsaved_model(task.cache_key))}
            results = Results(out).with_unsaved(unsaved)
            of_built = [
                (one.key, site, one.validation_key(site)) for one in built for site in one.tested + one.elsewhere
            ]
            index_predictions(results, store, problems, _evaluations([*done, *scored]) + of_built)
    return results


def _evaluations(tasks: list[Task | ExistingTask]) -> list[Evaluation]:
    at_home = [(task.key, task.here, task.cache_key) for task in tasks]
    return at_home + [(task.key, other, task.validation_key(other)) for task in tasks for other in task.elsewhere]


def _in_running_order(tasks: list[Task]) -> list[Task]:
    """Return the tasks in the order in which they run.

    Those that share a resampled set run together, while it is in memory. In each such group, those that can fill spare
    cores come last, so that no core idles at the end.
    """

    def resampled_set(task: Task) -> tuple[str, str]:
        return task.here.cache_key, "" if task.effective.sampler.is_random else task.effective.sampler.label

    groups = grouped(tasks, resampled_set).values()
    return [task for own in groups for task in sorted(own, key=lambda one: one.recipe.learner.fills_spare_cores)]


def _development(task: Task) -> Job:
    try:
        learner, data = task.recipe.learner, task.here.source.tasks.datasets[task.here.problem]
        learner.for_data(data)
        require_named(learner.splines_from(task.method.preprocessing.splines), data, may_lack_ids=True)
    except InputError as error:
        raise InputError(f"Database '{task.here.source.name}': {error}") from None
    return Job(
        task.cache_key,
        task.description,
        f"{task.recipe.learner.label} {task.effective.sampler.label}",
        task.here.source.tasks,
        SiteTasks.develop,
        lambda: (task.here.problem, task.effective),
    )


def _validations(task: Task, store: Store) -> list[Job]:
    return [
        Job(
            task.validation_key(other),
            f"{task.description}, on {other.source.name}",
            task.recipe.learner.label,
            other.source.tasks,
            SiteTasks.validate,
            lambda: (task.here.problem, store.usable_model(task.cache_key), _rows_of(task).read(store), None),
        )
        for other in task.elsewhere
        if not other.reason_not_to_validate and not store.has(task.validation_key(other))
    ]


def _rows_of(task: Task) -> StoredRows:
    return StoredRows(task.here.cache_key)


def _comparable(done: list[Task], existing: list[ExistingTask]) -> dict[str, list[Task | ExistingTask]]:
    """Return, by cache key, each group of models that share a split and differ in a part that is compared."""
    fitted = (task for task in done if task.recipe == task.effective)

    def split_of(task: Task) -> tuple[object, ...]:
        return task.key.developed_on, task.key.problem._replace(covariate_set=""), task.method.seed, task.method.split

    by_problem = grouped(existing, lambda one: one.here.cache_key)
    groups: list[list[Task | ExistingTask]] = [
        [*own, *(one for key in dict.fromkeys(task.here.cache_key for task in own) for one in by_problem.get(key, ()))]
        for own in grouped(fitted, split_of).values()
    ]
    return {
        digest([task.cache_key for task in own]): own
        for own in groups
        if any(len({getattr(task.key, part) for task in own}) > 1 for part in COMPARED)
    }


def _comparison(cache_key: str, tasks: list[Task | ExistingTask], store: Store) -> Job:
    def compared(task: Task | ExistingTask) -> ComparedModel:
        if isinstance(task, ExistingTask):
            return ComparedModel(task.key, store.array(task.cache_key), 0, [], is_existing=True)
        result = store.result(task.cache_key, DevelopmentResult)
        return ComparedModel(task.key, store.array(task.cache_key), result.tuning_score, result.selected)

    here = tasks[0].here
    description = f"{here.source.name}, {here.problem._replace(covariate_set=DEFAULT_NAME)}"
    return Job(cache_key, description, "", here.source.tasks, SiteTasks.compare, lambda: (list(map(compared, tasks)),))
