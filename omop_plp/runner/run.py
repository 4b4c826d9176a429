"""A run, from start to finish."""

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from omop_plp.cdm.site import Site
from omop_plp.hashing import digest
from omop_plp.modelling.model_file import model_from_bytes, model_to_bytes
from omop_plp.progress import Narrator
from omop_plp.results import Results
from omop_plp.runner.cluster import ClusterExecutor
from omop_plp.runner.execution import execute, keep_surveys, publish
from omop_plp.runner.folder import Output, OutputFolder
from omop_plp.runner.jobs import Executor, Job, LocalExecutor
from omop_plp.runner.outputs import Outputs, Rows
from omop_plp.runner.plan import Source, Task, check_trainable, list_tasks, require_a_trainable, survey_all
from omop_plp.runner.store import Store
from omop_plp.runner.workbench import Workbench, study_of_model
from omop_plp.study.settings import Study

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
        surveys = survey_all(study, [Source(study, name, site, cores) for name, site in sites.items()], store)
        require_a_trainable(surveys)
        tasks = list_tasks(study, surveys)
        fits = {task.key: task for task in tasks if not task.survey.record["reason_to_skip"]}
        developments = [_development(task) for task in fits.values() if not store.has(task.key)]
        validations = {key: _validations(task, store) for key, task in fits.items()}

        with folder.claimed():
            narrator.also_write_to(out / "run.log")
            if kept := len(fits) - len(developments):
                log.info(f"{kept} of {len(fits)} fits are already done")
            keep_surveys(surveys, store)
            failures = execute(executor, "Fits", developments, store)
            possible = [job for key, jobs in validations.items() if key not in failures for job in jobs]
            failures |= execute(executor, "External validations", possible, store)
            publish(folder, _RunOutputs(study, surveys, failures, store, tasks), report)
    return Results(out)


def _development(task: Task) -> Job:
    return Job(
        task.key,
        task.description,
        f"{task.learner.label} {task.effective_sampler.label}",
        task.survey.source.workbench,
        Workbench.develop,
        lambda: (task.survey.outcome, task.learner, task.effective_sampler),
    )


def _validations(task: Task, store: Store) -> list[Job]:
    return [
        Job(
            task.validation_key(other),
            f"{task.description}, on {other.source.name}",
            task.learner.label,
            other.source.workbench,
            Workbench.validate,
            lambda: (task.survey.outcome, store.model(task.key), None),
        )
        for other in task.elsewhere
        if not other.reason_not_to_validate and not store.has(task.validation_key(other))
    ]


@dataclass
class _RunOutputs(Outputs):
    tasks: list[Task]

    def about(self) -> dict[str, Any]:
        return super().about() | {"command": "run", "is_whole_study": True}

    def models(self) -> dict[str, Output]:
        developed = (task for task in self.tasks if not self._not_developed(task))
        return {task.file: Output(digest(task.key, task.names), partial(self._model, task)) for task in developed}

    def model_rows(self) -> Rows:
        for task in self.tasks:
            here = task.names | {"evaluated_on": task.survey.source.name}
            if reason := self._not_developed(task):
                yield "skipped", here, [reason]
                continue
            record, counts = self.record(task.key), task.survey.counts
            sizes = {name: counts[name] for name in ("training_rows", "training_events")}
            own = {"file": task.file, "seconds": record["seconds"], **sizes}
            yield "models", {}, [_named(task, record["model"]) | own]
            yield from ((name, task.names, rows) for name, rows in record["tables"].items())
            for split in ("cv", "test"):
                yield from ((name, here | {"split": split}, rows) for name, rows in record[split].items())
            for other in task.elsewhere:
                yield from self.external_rows(
                    task.names, other, task.validation_key(other), other.reason_not_to_validate
                )

    def _model(self, task: Task) -> bytes:
        stored = self.store.model(task.key)
        if task.sampler == task.effective_sampler:
            return stored
        model = model_from_bytes(stored)
        study = study_of_model(self.study, task.survey.outcome, task.learner, task.sampler)
        return model_to_bytes(replace(model, study=study, development=_named(task, model.development)))

    def _not_developed(self, task: Task) -> dict[str, str] | None:
        return self.not_done(task.survey.record["reason_to_skip"], task.key)


def _named(task: Task, fitted: dict[str, Any]) -> dict[str, Any]:
    return fitted | task.names | ({} if task.sampler == task.effective_sampler else {"sampling": "not needed"})
