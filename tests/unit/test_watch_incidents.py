"""The incidents that watching recorded, and the end of a process that was killed."""

import os
import socket
import subprocess
import sys
import threading
import time

import pytest

from cushim.analysis import glance
from cushim.analysis.incidents import killed
from cushim.cli import main
from cushim.reports.text.summary import wrap_summary
from support.simulated import NCCL, Machine
from support.synthetic import report_of
from support.watched import SECOND, Watched
from support.watched_runs import (
    GEMM,
    SCATTER,
    Loop,
    end,
    fault,
    go_on,
    hang,
    ranked,
    stack,
    stall,
    steady,
    suspect,
)

SCATTER_NAME = "scatter_rows(float*, int*)"


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


def incidents(folder, *writers):
    return report_of(folder, *writers)["incidents"]


def test_a_certain_fault_names_its_kernel_and_line_and_is_told_once(tmp_path):
    writer = steady()
    writer.event("heard", incident=fault(writer), call="cuCtxSynchronize", line="/job/train.py:25")
    writer.event("warning", code="fault", text="GPU work failed with CUDA error 700")
    (incident,) = incidents(tmp_path, writer)
    assert incident["title"].startswith("Illegal address (error 700) in step 31, in scatter_rows")
    assert incident["text"] == (
        "Launched at train.py:22; 189 later launches were queued. "
        "The program heard of it at train.py:25, from cuCtxSynchronize."
    )
    assert (incident["kernel"], incident["candidates"]) == (SCATTER_NAME, [SCATTER_NAME])
    assert (incident["line"], incident["culprits"]) == ("train.py:22", [0])
    assert (incident["suspects"][0]["block"], incident["suspects"][0]["later"]) == ([32, 1, 1], 189)


@pytest.mark.parametrize("names", [[SCATTER], [SCATTER, "relu"]])
def test_an_uncertain_fault_has_only_candidates_and_no_wait_among_them(tmp_path, names):
    writer = steady()
    suspect(writer, fault(writer, *names, certain=0), "cuStreamWaitEvent", "wait", stream=2)
    (incident,) = incidents(tmp_path, writer)
    assert (incident["kernel"], incident["line"]) == (None, None)
    assert incident["candidates"] == [SCATTER_NAME, "relu"][: len(names)]


def test_a_kernel_with_two_lines_gets_neither(tmp_path):
    writer = steady()
    fault(writer, lines="/job/train.py:22\n/job/model.py:7")
    (incident,) = incidents(tmp_path, writer)
    assert (incident["kernel"], incident["line"]) == (SCATTER_NAME, None)


@pytest.mark.parametrize(
    ("code", "words"), [(220, "hardware, and not"), (226, "peer GPU"), (721, "Tensor memory leak")]
)
def test_newer_errors_have_words_without_watching(tmp_path, code, words):
    writer = Machine().finish()
    writer.event("warning", code="fault", text=f"GPU work failed with CUDA error {code}")
    (incident,) = incidents(tmp_path, writer)
    assert words in incident["title"] + incident["text"]


def test_a_hang_says_how_it_ended(tmp_path):
    writer = steady()
    writer.event("resumed", incident=hang(writer, "spin", 70), duration_ns=70 * SECOND)
    hang(go_on(writer, 5), "spin", 90)
    last, first = incidents(tmp_path, end(writer))
    assert first["text"].endswith("The job went on after 70.0 s.") and first["resumed"]
    assert "never went on" in last["text"] and last["duration_ns"] == 90 * SECOND


def test_a_stall_has_the_launching_threads_line_and_equal_stacks_once(tmp_path, capsys):
    writer = steady()
    number = stall(writer)
    library = [f"/env/lib/python3.12/site-packages/torch/data.py:{n} f{n}" for n in range(9)]
    for _ in range(3):
        stack(writer, number, "/usr/lib/python3.12/threading.py:355 wait")
    own = "/job/train.py:18"
    stack(writer, number, *library, f"{own} <module>", main=1, launches=1, line=own)
    (incident,) = incidents(tmp_path, end(writer))
    assert incident["line"] == "train.py:18"
    assert [(each["threads"], len(each["frames"])) for each in incident["stacks"]] == [
        (1, 10),
        (3, 1),
    ]
    assert main(["report", str(tmp_path)]) == 0
    text = capsys.readouterr().out
    assert "Main thread: torch/data.py:0 f0 < torch/data.py:1 f1 < ... < train.py:18 <mod" in text
    assert "3 threads: threading.py:355 wait" in text


def test_many_ranks_that_wait_for_one_read_as_a_few_lines(tmp_path, capsys):
    writers = [steady(2, **ranked(rank)) for rank in range(200)]
    for rank, writer in enumerate(writers):
        number = stall(writer, 61) if rank == 77 else hang(writer, NCCL, 61)
        stack(writer, number, f"/job/train.py:{9 if rank == 77 else 40} main", main=1, launches=1)
    standstill, kill = incidents(tmp_path, *writers)
    assert (standstill["kind"], standstill["culprits"]) == ("stall", [77])
    assert standstill["title"].endswith(", on rank 77") and len(standstill["processes"]) == 200
    assert "Meanwhile ranks 0-76, 78-199 waited in nccl" in standstill["text"]
    assert [len(each["processes"]) for each in standstill["stacks"]] == [1, 199]
    assert (kill["kind"], len(kill["processes"]), kill["culprits"]) == ("killed", 200, [])
    assert main(["report", str(tmp_path)]) == 0
    assert len(capsys.readouterr().out.partition("\n\n")[0].splitlines()) <= 12


def test_a_rank_with_a_stream_at_its_own_kernel_is_the_culprit(tmp_path):
    writers = [steady(**ranked(rank)) for rank in range(2)]
    suspect(writers[0], hang(writers[0], NCCL, certain=0), "cuStreamWaitEvent", "wait", stream=2)
    suspect(writers[1], hang(writers[1], NCCL, certain=0), "spin", stream=2)
    (incident,) = incidents(tmp_path, *map(end, writers))
    assert (incident["processes"], incident["culprits"]) == ([0, 1], [1])


def test_ranks_that_fault_in_different_kernels_make_one_incident_with_no_kernel(tmp_path):
    writers = [steady(**ranked(rank)) for rank in range(2)]
    fault(writers[0])
    fault(writers[1], "relu")
    (incident,) = incidents(tmp_path, *writers)
    assert (incident["kernel"], incident["line"]) == (None, None)
    assert incident["candidates"] == [SCATTER_NAME, "relu"]


def test_a_standstill_in_a_window_is_not_reported_twice(tmp_path):
    def run(**process):
        def step(machine, length=50):
            machine.layers()
            machine.launch("spin", length)
            machine.wait()

        machine = Machine(**process).repeat(step, 8)
        step(machine, 70_000_000)
        return machine.repeat(step, 8).finish()

    (alone,) = incidents(tmp_path / "alone", run())
    writer = run(watch=1)
    when = {"wall_ns": alone["wall_ns"] + 10**6, "time_ns": 0}
    writer.event("incident", incident=1, kind="hang", title="hang in step 9", text="", **when)
    writer.event("resumed", incident=1, duration_ns=70 * SECOND)
    assert [each["title"] for each in incidents(tmp_path / "both", writer)] == ["Hang in step 9"]


def test_incidents_lead_each_output_and_advice_does_not_follow_a_fault(tmp_path, capsys):
    writer = Loop().run(30, {GEMM: 50}).run(30, {GEMM: 90}).writer
    writer.save(tmp_path / "killed")
    end(writer).save(tmp_path / "well")
    writer.incident("fault", "illegal address \x1b[2J", "stream 1: a\nstream 2: =b", error=700)
    writer.save(tmp_path / "fault")
    assert "Finding: Steps became slower" in wrap_summary([tmp_path / "well"], 100)
    summary = wrap_summary([tmp_path / "fault"], 100)
    assert summary.startswith("Incident: Illegal address \\x1b[2J\n  Stream 1: a\n  Stream 2: =b\n")
    assert "Finding" not in summary + wrap_summary([tmp_path / "killed"], 100)
    assert "also has 1 finding" in summary
    assert main(["report", str(tmp_path / "fault"), "--format", "csv"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("incidents,node,100,,fault,")


def test_a_summary_that_runs_out_of_time_has_read_the_culprit(tmp_path, monkeypatch):
    monkeypatch.setattr(glance, "PATIENCE", -1)
    writers = [steady(**ranked(rank)) for rank in range(4)]
    for writer in writers[:3]:
        hang(writer, NCCL)
    fault(writers[3])
    report_of(tmp_path, *writers)
    summary = wrap_summary([tmp_path], 100)
    assert summary.startswith("Incident: Illegal address") and "only 1 of the 4" in summary


def test_a_process_that_never_used_the_gpu_is_no_kill(tmp_path):
    assert incidents(tmp_path, Watched()) == []


def test_a_killed_process_says_what_it_was_doing(tmp_path):
    writer = steady()
    writer.second({GEMM: 900}, stands_at=GEMM, queued=37, line="/job/train.py:41")
    (incident,) = incidents(tmp_path, writer)
    assert incident["kind"] == "killed"
    assert incident["title"] == "Killed or crashed in or soon after step 211"
    assert (incident["line"], incident["kernel"], incident["culprits"]) == (
        "train.py:41",
        None,
        [0],
    )
    for words in ("1,000 launches", "90.0%", "at gemm, with 37", "SIGKILL", "disk", "copied"):
        assert words in incident["text"]


def test_the_rank_that_died_first_comes_before_those_that_hung_for_it(tmp_path):
    writers = [steady(**ranked(rank)) for rank in range(3)]
    for writer in writers[:2]:
        hang(go_on(writer, 1), NCCL, 600)
    first, standstill, rest = incidents(tmp_path, *writers)
    assert (first["kind"], first["culprits"], rest["processes"]) == ("killed", [2], [0, 1])
    assert standstill["culprits"] == [] and "Not seen to wait: rank 2." in standstill["text"]


@pytest.mark.parametrize("flaw", ["cut short", "damaged"])
def test_a_flawed_recording_is_not_called_a_kill_without_that_doubt(tmp_path, flaw):
    writer = steady()
    if flaw == "damaged":
        writer.data[-1000] ^= 1
    else:
        del writer.data[-10:]
    (incident,) = incidents(tmp_path, writer)
    assert incident["title"].startswith("Possibly") and flaw in incident["text"]


def fresh(**process):
    return steady(5, wall_ns=time.time_ns() - 5 * SECOND, **process)


@pytest.fixture
def gone():
    """The keys of a process of this host that has ended."""
    with subprocess.Popen([sys.executable, "-c", ""]) as child:
        pass
    return {"host": socket.gethostname(), "pid": child.pid}


def test_a_fresh_recording_is_a_kill_only_if_its_process_is_known_to_be_gone(
    tmp_path, gone, monkeypatch
):
    monkeypatch.setattr(killed, "_QUIET", 0.01)
    assert incidents(tmp_path, fresh(host="elsewhere")) == []
    assert incidents(tmp_path, fresh(host=gone["host"], pid=os.getpid())) == []
    assert [each["kind"] for each in incidents(tmp_path, fresh(**gone))] == ["killed"]


def test_a_file_that_still_grows_is_no_kill_though_its_pid_is_not_seen(tmp_path, gone):
    path, done = fresh(**gone).save(tmp_path), threading.Event()

    def write():
        while not done.wait(0.05):
            path.touch()

    writing = threading.Thread(target=write)
    writing.start()
    try:
        assert incidents(tmp_path) == []
    finally:
        done.set()
        writing.join()


def test_a_running_process_is_no_kill_and_its_hang_goes_on(tmp_path):
    writer = steady(pid=os.getpid())
    hang(writer, "spin", 75)
    with writer.save(tmp_path).open("ab"):
        (incident,) = incidents(tmp_path)
    assert incident["text"].endswith("It has lasted 75.0 s so far.")


def test_events_that_lack_their_keys_or_their_incident_do_no_harm(tmp_path):
    writer = Watched()
    writer.event("incident", incident=2, kind="of a later release")
    writer.event("resumed", incident=9)
    for event in ("incident", "suspect", "stack", "heard"):
        writer.event(event, kind="hang", grid="1,x")
    assert [each["title"] for each in incidents(tmp_path, end(writer))] == ["Hang"]
