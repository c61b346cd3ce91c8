"""`--jobs`: workers on this machine change how long a command takes, and nothing else."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import cushim
from cushim import memory
from cushim.analysis import inputs
from cushim.analysis.inputs import Inputs
from cushim.analysis.report import build_report
from cushim.cli import main
from cushim.errors import CushimError
from cushim.workers import choice
from cushim.workers.choice import Workers
from support.mixed_job import COMMANDS, RANKS, mixed_job, outputs
from support.paths import CHECKOUT

GB = 10**9


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(choice, "_cores", lambda: 2)
    return mixed_job(Path("job"))


def mapped(job, work, jobs=2):
    return Inputs([job], workers=Workers(jobs)).map(work)


def rank_and_pid(recording):
    return int(recording.process["rank"]), os.getpid()


def slow_pid(recording):
    time.sleep(0.3)
    return os.getpid()


def greedy_pid(recording):
    if recording.process["rank"] == "5":
        bytearray(GB // 2)
    return os.getpid()


def refuse(recording):
    if int(recording.process["rank"]) >= 4:
        raise CushimError(f"not rank {recording.process['rank']}")


def die(recording):
    os.kill(os.getpid(), signal.SIGKILL)


def linger(recording):
    Path(f"busy-{os.getpid()}").touch()
    time.sleep(600)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_output_is_that_of_one_process(job, capfd, command):
    alone = outputs(capfd, command, "--jobs", "1")
    assert alone[0] == ("--window 7" in command)
    assert outputs(capfd, command, "--jobs", "2") == alone


def test_other_processes_do_the_work_and_are_gone_afterwards(job):
    ranks, pids = zip(*mapped(job, rank_and_pid), strict=True)
    assert ranks == tuple(range(RANKS)) and os.getpid() not in pids
    assert not multiprocessing.active_children()


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs PYTHONSAFEPATH")
def test_workers_run_no_module_of_the_working_folder(job):
    Path("signal.py").write_text("open('was run', 'w')")
    assert os.getpid() not in dict(mapped(job, rank_and_pid)).values()
    assert not Path("was run").exists()


def test_by_default_only_long_work_gets_workers(job, monkeypatch):
    assert set(mapped(job, slow_pid, None)) > {os.getpid()}
    monkeypatch.setattr(inputs, "LONG_SECONDS", 600)
    assert {pid for _, pid in mapped(job, rank_and_pid, None)} == {os.getpid()}


@pytest.mark.filterwarnings("ignore")
def test_the_python_interface_starts_no_worker(job, monkeypatch):
    monkeypatch.setattr(inputs, "_SURELY_LONG_BYTES", 0)
    monkeypatch.setattr(inputs, "on_this_machine", None)
    assert len(cushim.load(job)["processes"]) == len(build_report([job])["processes"]) == RANKS


def test_there_are_only_as_many_workers_as_fit_in_memory(monkeypatch):
    monkeypatch.setattr(memory, "room", lambda: 8 * GB)
    assert Workers(64).on_this_machine(3, 1000) == (3, 2 * GB)
    assert Workers(64).on_this_machine(64, GB) == (5, 6 * GB // 5)
    assert Workers(64).on_this_machine(64, 20 * GB)[0] == 1


@pytest.mark.parametrize(("quota", "count"), [("250000 100000", 3), ("max 100000", 16)])
def test_the_default_keeps_to_a_containers_share_of_the_cores(tmp_path, monkeypatch, quota, count):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "room", lambda: None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128))
    assert Workers().on_this_machine(1000, 0) == (count, None)


def test_a_recording_that_outgrows_a_workers_share_is_done_alone(job, monkeypatch):
    monkeypatch.setattr(memory, "room", lambda: GB)
    pids = mapped(job, greedy_pid)
    assert [rank for rank, pid in enumerate(pids) if pid == os.getpid()] == [5]


def test_where_no_process_can_be_started_the_command_does_the_work(job, monkeypatch):
    def start(_):
        raise OSError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(multiprocessing.get_context("spawn").Process, "start", start)
    assert mapped(job, rank_and_pid) == [(rank, os.getpid()) for rank in range(RANKS)]


def test_an_error_is_the_first_that_one_process_would_meet(job):
    with pytest.raises(CushimError, match=r"^not rank 4$"):
        mapped(job, refuse)
    assert not multiprocessing.active_children()


def test_a_killed_worker_is_an_error_with_a_cure(job):
    with pytest.raises(CushimError, match=r"was killed.*--jobs 1"):
        mapped(job, die)


_LINGERING = """
import sys, test_jobs
from cushim.analysis import report
from cushim.cli import main
report._summarise = test_jobs.linger
sys.exit(main(["report", "job", "--jobs", "2"]))
"""


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, -signal.SIGTERM),
        (os.kill, signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_busy_workers_end_with_the_command(job, send, number, status):
    folders = (CHECKOUT, CHECKOUT / "tests", Path(__file__).parent)
    with subprocess.Popen(
        [sys.executable, "-c", _LINGERING],
        env={**os.environ, "PYTHONPATH": ":".join(map(str, folders))},
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as command:
        while len(list(Path().glob("busy-*"))) < 2:
            assert command.poll() is None
            time.sleep(0.05)
        send(command.pid, number)
        # The workers have the pipe open too, so it ends only when they have.
        _, said = command.communicate(timeout=60)
    assert command.returncode == status
    assert not said


@pytest.mark.parametrize(
    "options", ["--jobs 0", "--jobs two", "--scheduler=", "--jobs 2 --scheduler localhost:1"]
)
def test_a_wrong_choice_of_workers_is_a_usage_error(capsys, options):
    with pytest.raises(SystemExit, match="2"):
        main(["report", "job", *options.split()])
    assert options.split()[0].strip("=") in capsys.readouterr().err.splitlines()[-1]


def test_a_scheduler_without_dask_names_the_extra(job, capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, said = outputs(capfd, "report job --scheduler tcp://127.0.0.1:1")
    assert status == 2 and "extra `dask`" in said
