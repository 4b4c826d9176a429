"""Defines a job, and runs jobs on this machine."""

import importlib
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from threadpoolctl import threadpool_limits

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import Unworkable
from omop_plp.study.skipping import Cause
from omop_plp.study.study import STEPS, Study
from omop_plp.workflows.runner.site_tasks import SiteTasks
from omop_plp.workflows.runner.store import Product


@dataclass(frozen=True)
class Job:
    key: str
    description: str
    kind: str  # jobs of one kind take about as long
    site_tasks: SiteTasks
    work: Callable[..., Product]  # a method of SiteTasks
    # Called when the job starts, so that thousands of models are never in memory at once.
    arguments: Callable[[], tuple[Any, ...]]


class Failure(NamedTuple):
    reason: str
    traceback: str = ""
    cause: Cause = "error"


JobResult = Product | Failure
OnDone = Callable[[Job, JobResult, float], None]


class Executor(Protocol):
    def execute(self, jobs: Sequence[Job], on_done: OnDone) -> None: ...


def preload(study: Study) -> None:
    """Import the study's libraries now, since two threads that import one at once can each see it half loaded."""
    for approach in study.approaches:
        libraries = [library for name in STEPS for step in getattr(approach, name) for library in step.libraries]
        for library in libraries + ["optuna"] * (approach.training.tuner == "bayesian"):
            importlib.import_module(library)


def attempt(
    work: Callable[..., Product], site_tasks: SiteTasks, arguments: tuple[Any, ...], cores: Cores
) -> tuple[JobResult, float]:
    """Return the result of the work, or its failure, and the seconds that it took. No error is raised."""
    started = time.monotonic()
    try:
        outcome: JobResult = work(site_tasks, *arguments, cores)
    except Unworkable as reason:
        outcome = Failure(f"Not possible: {reason}", cause="not_possible")
    except MemoryError:
        outcome = Failure("It ran out of memory. Use fewer --jobs, or a larger machine", cause="out_of_memory")
    except Exception as error:
        summary = (str(error).strip().splitlines() or [""])[0]
        outcome = Failure(f"{type(error).__name__}: {summary}", traceback.format_exc())
    return outcome, time.monotonic() - started


@dataclass(frozen=True)
class LocalExecutor:
    core_count: int

    def execute(self, jobs: Sequence[Job], on_done: OnDone) -> None:
        if jobs[0].work in (SiteTasks.develop, SiteTasks.pool):
            preload(jobs[0].site_tasks.study)
        cores = Cores(self.core_count)
        # BLAS would add threads of its own, and its sums would depend on their number.
        with threadpool_limits(1, user_api="blas"):
            cores.map(lambda job: on_done(job, *attempt(job.work, job.site_tasks, job.arguments(), cores)), jobs)
