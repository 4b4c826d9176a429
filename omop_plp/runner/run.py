"""A run, from start to finish."""

import logging
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from omop_plp.cdm.site import Site
from omop_plp.progress import Narrator, Progress
from omop_plp.results import Results
from omop_plp.runner.cluster import ClusterExecutor
from omop_plp.runner.folder import Output, OutputFolder
from omop_plp.runner.jobs import Executor, Failure, Job, LocalExecutor, Outcome
from omop_plp.runner.outputs import Outputs
from omop_plp.runner.plan import Source, Task, check_trainable, list_tasks, survey_all
from omop_plp.runner.store import Store
from omop_plp.runner.workbench import Product, Workbench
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
    folder = OutputFolder(out)
    store = folder.store
    opening: AbstractContextManager[Executor] = (
        ClusterExecutor(scheduler) if scheduler else nullcontext(LocalExecutor(cores))
    )
    with opening as executor:
        # Every database that is needed is read here, so that any fault in the input shows before a byte is written.
        surveys = survey_all(study, [Source(study, name, site, cores) for name, site in sites.items()], store)
        tasks = list_tasks(study, surveys)
        fits = {task.key: task for task in tasks if not task.survey.record["reason_to_skip"]}
        developments = [_development(task) for task in fits.values() if not store.has(task.key)]
        validations = {key: _validations(task, store) for key, task in fits.items()}

        with folder.claimed():
            narrator.also_write_to(out / "run.log")
            if kept := len(fits) - len(developments):
                log.info(f"{kept} of {len(fits)} fits are already done")
            for survey in surveys:
                if not store.has(survey.key):
                    store.put(survey.key, Product(survey.record))
            failures = _execute(executor, "Fits", developments, store)
            possible = [job for key, jobs in validations.items() if key not in failures for job in jobs]
            failures |= _execute(executor, "External validations", possible, store)

            outputs = Outputs(study, surveys, tasks, failures, store)
            files = outputs.files()
            folder.publish(files | {"report.html": Output(outputs.key, None)})
            if report:
                folder.publish(files | {"report.html": Output(outputs.key, partial(_report, out))})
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
            lambda: (task.survey.outcome, store.model(task.key)),
        )
        for other in task.elsewhere
        if not task.reason_not_to_validate(other) and not store.has(task.validation_key(other))
    ]


def _execute(executor: Executor, noun: str, jobs: list[Job], store: Store) -> dict[str, str]:
    """Store each product as it arrives. Gives the reason for each job that failed."""
    failures: dict[str, str] = {}
    progress, one_at_a_time = Progress(noun, (job.kind for job in jobs)), threading.Lock()

    def on_done(job: Job, outcome: Outcome, seconds: float) -> None:
        if isinstance(outcome, Failure):
            failures[job.key] = outcome.reason
            log.error(f"Failed: {job.description}: {outcome.reason}")
            log.debug(outcome.traceback)
        else:
            store.put(job.key, outcome._replace(record={**outcome.record, "seconds": round(seconds, 3)}))
        with one_at_a_time:
            progress.finished(job.kind, seconds, job.description)

    if jobs:
        executor.execute(jobs, on_done)
    return failures


def _report(out: Path) -> bytes:
    from omop_plp.report.page import render

    log.info("Writing the report")
    return render(Results(out)).encode()
