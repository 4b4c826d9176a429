"""Runs jobs and publishes their results, for both `run` and `validate`."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from omop_plp._utils.progress import Progress
from omop_plp.results.folder import LOCAL_REPORT, REPORTS
from omop_plp.study.skipping import Skip
from omop_plp.workflows.gathering import Gathering
from omop_plp.workflows.runner.folder import Output, OutputFolder
from omop_plp.workflows.runner.jobs import Executor, Failure, Job, JobResult
from omop_plp.workflows.runner.outputs import Outputs
from omop_plp.workflows.runner.plan import SiteProblem
from omop_plp.workflows.runner.store import Store

log = logging.getLogger(__name__)


def store_populations(problems: Sequence[SiteProblem], store: Store) -> None:
    for one in problems:
        if not store.has(one.cache_key):
            store.put(one.cache_key, one.product)


def execute(executor: Executor, noun: str, jobs: list[Job], store: Store) -> dict[str, Skip]:
    """Run the jobs, and store each result as it arrives. Return the reason for each job that failed, by key."""
    failures: dict[str, Skip] = {}
    progress, one_at_a_time = Progress(noun, (job.kind for job in jobs)), threading.Lock()

    def on_done(job: Job, outcome: JobResult, seconds: float) -> None:
        if isinstance(outcome, Failure):
            failures[job.key] = Skip(outcome.cause, outcome.reason)
            log.error(f"Failed: {job.description}: {outcome.reason}")
            log.debug(outcome.traceback)
        else:
            store.put(job.key, outcome._replace(record={**outcome.record, "seconds": round(seconds, 3)}))
        with one_at_a_time:
            progress.finished(job.kind, seconds, job.description)

    if jobs:
        executor.execute(jobs, on_done)
    return failures


def publish(folder: OutputFolder, outputs: Outputs, report: bool) -> None:
    files = outputs.files()
    folder.publish(files | dict.fromkeys(REPORTS, Output(outputs.key, None)))
    if report:
        gathering = cache(partial(_gathering, folder.path))
        folder.publish(files | {name: Output(outputs.key, partial(_report, gathering, name)) for name in REPORTS})


def _gathering(out: Path) -> Gathering:
    log.info("Writing the reports")
    return Gathering(out, None)


def _report(gathering: Callable[[], Gathering], name: str) -> bytes:
    from omop_plp.results.report.page import render

    return render(gathering().local() if name == LOCAL_REPORT else gathering().shared).encode()
