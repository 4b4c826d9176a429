"""A run, from start to finish."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from omop_plp._utils.hashing import digest
from omop_plp._utils.progress import Narrator
from omop_plp.models.assessment.comparing import Entrant
from omop_plp.models.assessment.description import steps_of
from omop_plp.models.model_file import model_from_bytes, model_to_bytes
from omop_plp.omop.database.site import Site
from omop_plp.results.folder import Results
from omop_plp.study.document import Received
from omop_plp.study.settings import Study
from omop_plp.workflows.runner.cluster import ClusterExecutor
from omop_plp.workflows.runner.execution import execute, keep_surveys, publish
from omop_plp.workflows.runner.folder import Output, OutputFolder
from omop_plp.workflows.runner.jobs import Executor, Job, LocalExecutor
from omop_plp.workflows.runner.known_rows import StoredRows, index_models
from omop_plp.workflows.runner.outputs import Outputs, Rows
from omop_plp.workflows.runner.plan import SiteData, Task, check_trainable, list_tasks, require_a_trainable, survey_all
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
) -> Results:
    check_trainable(study, len(sites))
    folder = OutputFolder(out, "run")
    store = folder.store
    opening: AbstractContextManager[Executor] = (
        ClusterExecutor(scheduler) if scheduler else nullcontext(LocalExecutor(cores))
    )
    with opening as executor:
        # Every database that is needed is read here, so that any fault in the input shows before a byte is written.
        surveys = survey_all(study, [SiteData(study, name, site, cores) for name, site in sites.items()], store)
        require_a_trainable(surveys)
        tasks = list_tasks(study, surveys)
        fits = {task.key: task for task in tasks if not task.survey.reason_not_to_develop}
        developments = [_development(task) for task in _in_turn(list(fits.values())) if not store.has(task.key)]
        validations = {key: _validations(task, store) for key, task in fits.items()}

        with folder.claimed():
            narrator.also_write_to(out / "run.log")
            if kept := len(fits) - len(developments):
                log.info(f"{kept} of {len(fits)} fits are already done")
            keep_surveys(surveys, store)
            failures = execute(executor, "Fits", developments, store)
            possible = [job for key, jobs in validations.items() if key not in failures for job in jobs]
            failures |= execute(executor, "External validations", possible, store)
            contests = _contests(done := [task for task in tasks if task.key in fits and task.key not in failures])
            failures |= execute(executor, "Comparisons", _comparisons(contests, store), store)
            index_models(
                store, [(_named(task, (store.record(task.key) or {})["model"]), _rows_of(task)) for task in done]
            )
            publish(folder, _RunOutputs(study, surveys, failures, store, tasks, contests), report)
    return Results(out)


def _in_turn(tasks: list[Task]) -> list[Task]:
    """Those that share a resampled set run together, while it is at hand. Of each such group, those that can fill
    spare cores come last, so that no core idles at the end."""
    groups = [(task.survey.key, task.effective.sampler.is_random or task.effective.sampler.label) for task in tasks]
    place = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    turn = {task.key: place[group] for group, task in zip(groups, tasks, strict=True)}
    return sorted(tasks, key=lambda task: (turn[task.key], task.recipe.learner.fills_spare_cores))


def _development(task: Task) -> Job:
    return Job(
        task.key,
        task.description,
        f"{task.recipe.learner.label} {task.effective.sampler.label}",
        task.survey.source.site_tasks,
        SiteTasks.develop,
        lambda: (task.survey.outcome, task.effective),
    )


def _validations(task: Task, store: Store) -> list[Job]:
    return [
        Job(
            task.validation_key(other),
            f"{task.description}, on {other.source.name}",
            task.recipe.learner.label,
            other.source.site_tasks,
            SiteTasks.validate,
            lambda: (task.survey.outcome, store.usable_model(task.key), _rows_of(task).read(store), None),
        )
        for other in task.elsewhere
        if not other.reason_not_to_validate and not store.has(task.validation_key(other))
    ]


def _rows_of(task: Task) -> StoredRows:
    return StoredRows(task.survey.key)


def _contests(done: list[Task]) -> dict[str, list[Task]]:
    """By key, the models of each population that has several samplers to compare."""
    by_survey = defaultdict(list)
    for task in done:
        if task.recipe == task.effective:
            by_survey[task.survey.key].append(task)
    contests = (own for own in by_survey.values() if len({task.names["sampler"] for task in own}) > 1)
    return {digest([task.key for task in own]): own for own in contests}


def _comparisons(contests: dict[str, list[Task]], store: Store) -> list[Job]:
    def arguments(tasks: list[Task]) -> tuple[Any, ...]:
        records = [(store.record(task.key) or {})["comparable"] for task in tasks]
        return tasks[0].survey.outcome, [
            Entrant(task.recipe.labels, store.array(task.key), **record)
            for task, record in zip(tasks, records, strict=True)
        ]

    def job(key: str, tasks: list[Task]) -> Job:
        source, outcome = tasks[0].survey.source, tasks[0].survey.outcome
        return Job(
            key, f"{source.name}, {outcome}", "", source.site_tasks, SiteTasks.compare, partial(arguments, tasks)
        )

    return [job(key, tasks) for key, tasks in contests.items() if not store.has(key)]


@dataclass
class _RunOutputs(Outputs):
    tasks: list[Task]
    contests: dict[str, list[Task]]

    def about(self) -> dict[str, Any]:
        return super().about() | {"command": "run", "is_whole_study": True}

    def models(self) -> dict[str, Output]:
        developed = (task for task in self.tasks if not self._not_developed(task) and self.store.has_model(task.key))
        return {task.file: Output(digest(task.key, task.names), partial(self._model, task)) for task in developed}

    def model_rows(self) -> Rows:
        for survey in self.surveys:
            yield "attrition", {"database": survey.source.name, "outcome": survey.outcome}, survey.record["split"]
        for task in self.tasks:
            here = task.names | {"evaluated_on": task.survey.source.name}
            if reason := self._not_developed(task):
                yield "skipped", here, [reason]
                continue
            record = self.record(task.key)
            own = {"file": task.file if self.store.has_model(task.key) else None, "seconds": record["seconds"]}
            yield "models", {}, [_named(task, record["model"]) | own]
            yield from ((name, task.names, rows) for name, rows in record["tables"].items())
            for split, tables in record["evaluated"].items():
                yield from ((name, here | {"split": split}, rows) for name, rows in tables.items())
            for other in task.elsewhere:
                yield from self.external_rows(
                    task.names, other, task.validation_key(other), other.reason_not_to_validate
                )
        for key, (task, *_) in self.contests.items():
            names = task.names | dict.fromkeys(("database", "evaluated_on"), task.survey.source.name)
            if failure := self.not_done(None, key):
                yield "skipped", names | dict.fromkeys(task.recipe.labels, "all"), [failure]
            else:
                yield from ((name, names, rows) for name, rows in self.record(key)["tables"].items())

    def _model(self, task: Task) -> bytes:
        stored = self.store.model(task.key)
        if task.recipe == task.effective:
            return stored
        model = model_from_bytes(stored)
        study = Received(model.study | steps_of(task.recipe))
        return model_to_bytes(replace(model, study=study, development=_named(task, model.development)))

    def _not_developed(self, task: Task) -> dict[str, str] | None:
        return self.not_done(task.survey.reason_not_to_develop, task.key)


def _named(task: Task, fitted: dict[str, Any]) -> dict[str, Any]:
    return fitted | task.names | ({} if task.recipe.sampler == task.effective.sampler else {"sampling": "not needed"})
