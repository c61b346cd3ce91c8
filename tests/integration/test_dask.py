"""`--scheduler`, on a real Dask cluster on loopback whose workers have another working folder."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from cushim.analysis.inputs import Inputs
from cushim.workers import cluster as cushim_cluster
from cushim.workers.choice import Workers
from support.mixed_job import COMMANDS, RANKS, mixed_job, outputs
from support.paths import CHECKOUT
from support.watched import Watched

distributed = pytest.importorskip("distributed", reason="needs Dask: install the extra `dask`")
pytestmark = pytest.mark.xdist_group("dask")


def local_cluster(workers):
    # Even without a dashboard the scheduler serves HTTP, by default on every interface.
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return mixed_job(Path("job"))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_output_is_that_of_one_process(address, job, capfd, command):
    alone = outputs(capfd, command, "--jobs", "1")
    assert alone[0] == ("--window 7" in command)
    assert outputs(capfd, command, "--scheduler", address) == alone


def test_workers_do_all_but_what_is_damaged_or_may_still_run_on_their_host(address, job):
    Watched(rank=RANKS, host=socket.gethostname()).save(job, "running.cushim")
    pids = Inputs([job], workers=Workers(scheduler=address)).map(lambda _: os.getpid())
    assert [rank for rank, pid in enumerate(pids) if pid == os.getpid()] == [2, RANKS]


def test_files_that_the_workers_cannot_see_are_an_error(address, job, capfd):
    # This path leads to the job only in our own process.
    status, shown, said = outputs(capfd, "report /proc/self/cwd/job --scheduler", address)
    assert (status, shown) == (1, "")
    assert "cannot see the recordings" in said and "cwd/job/0.cushim" in said


def test_a_worker_with_another_version_is_refused(address, job, capfd):
    with distributed.Client(address, set_as_default=False) as client:
        client.run(exec, "import cushim; cushim.real, cushim.__version__ = cushim.__version__, '0'")
        try:
            status, _, said = outputs(capfd, "report job --scheduler", address)
        finally:
            client.run(exec, "import cushim; cushim.__version__ = cushim.real")
    assert status == 1 and "has cushim 0. Install cushim" in said


def test_a_cluster_that_stays_without_workers_is_an_error(job, capfd, monkeypatch):
    monkeypatch.setattr(cushim_cluster, "WORKERLESS_SECONDS", 0.5)
    with local_cluster(0) as empty:
        status, _, said = outputs(capfd, "report job --scheduler", empty.scheduler_address)
    assert status == 1 and "has had no worker" in said


def test_a_scheduler_that_goes_away_is_an_error(job, capfd, monkeypatch):
    real = cushim_cluster.Cluster.threads
    with local_cluster(0) as empty:
        closer = threading.Thread(target=empty.close)

        def close_meanwhile(self):
            if not closer.ident:
                closer.start()
            return real(self)

        monkeypatch.setattr(cushim_cluster.Cluster, "threads", close_meanwhile)
        status, _, said = outputs(capfd, "report job --scheduler", empty.scheduler_address)
        closer.join()
    assert status == 1 and "lost the Dask cluster" in said


@pytest.mark.parametrize("listens", [False, True])
def test_a_port_that_is_closed_or_silent_is_an_error(job, capfd, monkeypatch, listens):
    monkeypatch.setattr(cushim_cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        closed = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        status, _, said = outputs(capfd, "report job --scheduler", closed)
    assert status == 1 and f"cannot reach a Dask scheduler at {closed}" in said


def test_a_workers_address_is_not_taken_for_the_schedulers(address, job, capfd):
    with distributed.Client(address, set_as_default=False) as client:
        worker = min(client.nthreads())
    status, _, said = outputs(capfd, "report job --scheduler", worker)
    assert status == 1 and "it is a Worker" in said


def test_an_unknown_scheme_is_one_line_of_error(job):
    command = [sys.executable, "-m", "cushim", "report", job, "--scheduler", "http://127.0.0.1:1"]
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    (said,) = done.stderr.splitlines()
    assert done.returncode == 1 and "scheme 'http'" in said
