"""Runs jobs on a Dask cluster."""

import ipaddress
import threading
import warnings
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, Self
from urllib.parse import urlsplit
from uuid import uuid4

from threadpoolctl import threadpool_limits

from omop_plp._utils.cores import Cores
from omop_plp._utils.errors import InputError, require_extra
from omop_plp.workflows.runner.jobs import Failure, Job, JobResult, OnDone, attempt, preload
from omop_plp.workflows.runner.provenance import code_identity
from omop_plp.workflows.runner.site_tasks import SiteTasks
from omop_plp.workflows.runner.store import Product

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 120
_IMPORTING = threading.Lock()


def check_address(address: str, role: str = "scheduler") -> None:
    """Raise InputError unless the address is on loopback or uses TLS. Of host names, only 'localhost' is local."""
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        host, port = parts.hostname or "", parts.port
    except ValueError:
        host, port = "", None
    if not host or port is None or parts.scheme not in ("tcp", "tls"):
        raise InputError(f"The {role}'s address cannot be read. Write it as tls://host:8786.")
    try:
        is_local = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_local = host == "localhost"
    if not is_local and parts.scheme != "tls":
        raise InputError(
            f"The {role} at {host} is not on loopback, so patient data would travel unencrypted. "
            "Start the cluster with TLS and give a tls:// address."
        )


class ClusterExecutor:
    def __init__(self, address: str) -> None:
        require_extra("distributed", "dask", "Running on a cluster")
        check_address(address)
        self._address = address
        self._sent: dict[str, Any] = {}

    def __enter__(self) -> Self:
        from distributed import Client

        try:
            self._client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, TypeError) as error:  # TypeError is how Dask reports missing certificates
            raise InputError(
                f"Cannot connect to the Dask scheduler ({error}). Check its address and, for TLS, the certificates."
            ) from None
        try:
            self._check_workers()
        except BaseException:
            self._client.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def execute(self, jobs: Sequence[Job], on_done: OnDone) -> None:
        from distributed import KilledWorker, as_completed

        waiting, running, finishing = iter(jobs), dict[str, Job](), as_completed(loop=self._client.loop)

        def submit_more() -> None:
            room = 2 * max(sum(self._client.nthreads().values()), 1) - len(running)
            for job in islice(waiting, max(room, 0)):
                future = self._submit(
                    _attempt, job.work, self._on_cluster(job.site_tasks), job.arguments(), code_identity()
                )
                running[future.key] = job
                finishing.add(future)

        submit_more()
        for future in finishing:
            try:
                outcome, seconds = future.result()
            except KilledWorker:
                outcome, seconds = Failure("several workers died while running it; they may need more memory"), 0.0
            on_done(running.pop(future.key), outcome, seconds)
            submit_more()

    def _check_workers(self) -> None:
        # Reached as localhost, a scheduler may still listen on every interface, as it does by default.
        check_address(self._client.scheduler_info()["address"])
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise InputError("The Dask cluster has no workers. Start some with: dask worker ADDRESS") from None
        for address in self._client.nthreads():
            check_address(address, "worker")
        identities = self._client.run(code_identity, on_error="return")
        if others := [address for address, identity in identities.items() if identity != code_identity()]:
            raise InputError(f"The worker at {others[0]} {_OTHER_CODE}")

    def _on_cluster(self, site_tasks: SiteTasks) -> Any:
        """Return the future that holds a site's data. It is a task, so the scheduler can restore it if workers die."""
        if site_tasks.database not in self._sent:
            self._sent[site_tasks.database] = self._submit(_hold, site_tasks)
        return self._sent[site_tasks.database]

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, key=f"{function.__name__.strip('_')}-{uuid4().hex}")


_OTHER_CODE = "has another version of omop-plp or of its libraries. Install the same ones on every worker."


def _hold(site_tasks: SiteTasks) -> SiteTasks:
    return site_tasks


def _attempt(
    work: Callable[..., Product], site_tasks: SiteTasks, arguments: tuple[Any, ...], identity: str
) -> tuple[JobResult, float]:
    if identity != code_identity():  # a worker may have joined since the check
        return Failure(f"a worker {_OTHER_CODE}"), 0.0
    with _IMPORTING:
        preload(site_tasks.study)
    threadpool_limits(1, user_api="blas")
    return attempt(work, site_tasks, arguments, Cores(1))
