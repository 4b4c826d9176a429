"""A real Dask scheduler and real worker processes, on loopback."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from distributed import Client, Security

import omop_plp as plp
from omop_plp.workflows.runner.cluster import check_address
from omop_plp.workflows.runner.site_tasks import SiteTasks
from tests.helpers import SIMULATED, SMALL_TREES, command, write_yaml
from tests.postgres import free_port
from tests.workflows.test_runner import numbers

STUDY = SIMULATED | {"learners": ["lasso", *SMALL_TREES], "samplers": ["none", {"undersample": 1}, {"oversample": 2}]}


@contextmanager
def cluster(workers, protocol="tcp", environment=None, options=()):
    port = free_port()
    address = f"{protocol}://127.0.0.1:{port}"

    def start(*arguments):
        common = ["--host", "127.0.0.1", "--protocol", protocol, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *common], stderr=subprocess.DEVNULL, env=environment
        )

    processes = [start("scheduler", "--port", str(port), *options)]
    processes += [start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(workers)]
    try:
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_numbers_of_a_local_run(sites, tmp_path, monkeypatch):
    local = plp.run(STUDY, sites, tmp_path / "local", report=False)
    stored_at_kill, sent = [], []
    reduce = SiteTasks.__reduce__
    monkeypatch.setattr(SiteTasks, "__reduce__", lambda self: (sent.append(self.database), reduce(self))[1])

    def kill_midway(worker):
        for _ in range(6000):
            if stored := list(tmp_path.glob("cluster/.store/*.zip")):
                worker.kill()
                return stored_at_kill.append(len(stored))
            time.sleep(0.02)
        return None

    with cluster(workers=2) as (address, workers):
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        threading.Thread(target=kill_midway, args=[workers[0]], daemon=True).start()
        remote = plp.run(STUDY, sites, tmp_path / "cluster", report=False, scheduler=address)
    assert 0 < stored_at_kill[0] < 18
    assert sorted(sent) == ["site1", "site2"]
    assert numbers(remote.folder) == numbers(local.folder)


def test_a_cluster_over_tls(sites, tmp_path):
    security = Security.temporary()
    (tmp_path / "tls.pem").write_text(security.tls_ca_file + security.tls_client_key)
    names = ["CA_FILE", "SCHEDULER__CERT", "WORKER__CERT", "CLIENT__CERT"]
    environment = os.environ | {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(tmp_path / "tls.pem") for name in names}
    arguments = ["run", write_yaml(tmp_path / "study.yaml", SIMULATED), "--db", f"a={sites['site1']}", "--no-report"]
    with cluster(1, "tls", environment) as (address, _):
        arguments += ["--out", tmp_path / "out", "--scheduler", address]
        without, with_certificate = command(*arguments), command(*arguments, env=environment)
    assert (without.returncode, with_certificate.returncode) == (2, 0), without.stderr + with_certificate.stderr
    assert len(plp.Results(tmp_path / "out").table("models")) == 1


def test_a_scheduler_that_says_it_listens_beyond_loopback_gets_no_data(sites, tmp_path):
    # It only says so: one that really did would run anyone's code.
    (script := tmp_path / "announce.py").write_text(
        "def dask_setup(scheduler):\n"
        "    told = {'address': 'tcp://scheduler.invalid:8786'}\n"
        "    scheduler.handlers['identity'] = lambda n_workers=-1: scheduler.identity() | told\n"
    )
    with (
        cluster(0, options=["--preload", str(script)]) as (address, _),
        Client(address, timeout=60),
        pytest.raises(plp.InputError, match=r"scheduler at scheduler\.invalid is not on loopback"),
    ):
        plp.run(SIMULATED, sites, tmp_path / "out", scheduler=address)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "address", ["tcp://scheduler.invalid:8786", "192.0.2.1:8786", "127.0.0.1.invalid:1", "0.0.0.0:1"]
)
def test_plain_tcp_off_loopback_is_refused_from_its_address_alone(address):
    with pytest.raises(plp.InputError, match="unencrypted"):
        check_address(address)
    check_address("tls://" + address.removeprefix("tcp://"))
