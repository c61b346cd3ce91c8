"""`wrap`'s summary of a large job, with its limits scaled down, and running out of memory."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc

import pytest

from cushim import memory
from cushim.analysis import glance
from cushim.analysis.report import build_report
from cushim.launch import apart
from cushim.reports.text.summary import wrap_summary
from support.simulated import healthy, late_input, loop, real
from support.synthetic import Writer, training_run

BUDGET = 100_000


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(glance, "PROCESS_BYTES", BUDGET)


def glanced(path):
    report, omissions = glance.glance([path])
    (process,) = report["processes"]
    return process, " ".join(omissions)


@pytest.mark.parametrize("name", ["healthy", "item", "ranks"])
def test_a_recording_that_fits_gives_the_reports_figures(tmp_path, name):
    folder = real(name, tmp_path)
    report, omissions = glance.glance([folder])
    whole = build_report([folder])
    for process in whole["processes"]:
        process["ranges"] = []
    assert (report, omissions) == (whole, [])


@pytest.mark.parametrize("step", [healthy, late_input])
def test_the_end_of_a_long_loop_stands_for_it_and_the_summary_says_so(tmp_path, small, step):
    path = loop(step, 100).save(tmp_path)
    process, omission = glanced(path)
    (whole,) = build_report([path])["processes"]
    share = process["launches"] / whole["launches"]
    assert 0.05 < share < 0.2 and (process["warnings"], process["complete"]) == ([], True)
    assert float(omission.split("the last ")[1].split("%")[0]) == pytest.approx(100 * share, abs=1)
    assert process["windows"][0]["kernels"] == process["launches"]
    assert process["steps"]["median_ns"] == pytest.approx(whole["steps"]["median_ns"], rel=0.01)
    assert process["devices"][0]["busy_share"] == pytest.approx(
        whole["devices"][0]["busy_share"], abs=0.04
    )
    assert [f["kind"] for f in process["findings"]] == [f["kind"] for f in whole["findings"]]
    assert wrap_summary([path], 100).startswith(omission)


def graph_replays(replays, kernels):
    """The host queues them all before the GPU has finished the first."""
    writer = Writer().open(1000)
    keys = [writer.call("cuGraphLaunch", 2000 + 20 * each) for each in range(replays)]
    for at in range(replays * kernels):
        writer.kernel(f"node_{at % 5}", 3000 + 1000 * at, 1000, keys[at // kernels], graph=1)
    return writer.close(3000 + 1000 * replays * kernels).exit()


def test_a_host_that_ran_far_ahead_leaves_whole_launches_and_a_busy_gpu(tmp_path, small):
    process, _ = glanced(graph_replays(40, 50).save(tmp_path))
    assert 1 < process["launches"] < 10 and process["warnings"] == []
    assert process["windows"][0]["kernels"] == 50 * process["launches"]
    assert process["devices"][0]["busy_share"] == 1


def test_a_launch_that_is_too_large_is_not_taken_for_no_work(tmp_path, small):
    assert "too large to sum up" in wrap_summary([graph_replays(1, 2000).save(tmp_path)], 100)


def test_losses_and_unfinished_work_are_still_warned_of(tmp_path, small):
    writer = Writer().open(1000)
    writer.event("dropped", what="gpu", count=5, window=1)
    for at in range(2000):
        writer.launch("k", 2000 + 100 * at, 2050 + 100 * at, 10)
    writer.launch("hung", 300_000, 0, 0)
    text = wrap_summary([writer.save(tmp_path)], 100)
    assert "dropped 5 GPU records" in text and "1 of hung" in text and "incomplete" in text


def range_names(writer, at):
    writer.range(f"request {at:0200}", 2000 + at, 2001 + at)


def kernel_names(writer, at):
    writer.launch(f"kernel_{at:0200}", 2000 + 100 * at, 2050 + 100 * at, 10)


def python_stacks(writer, at):
    stack = writer.stack(("a.py", "main", 1), (f"made_{at:0200}.py", "run", 1))
    writer.launch("k", 2000 + 100 * at, 2050 + 100 * at, 10, stack=stack)


def windows(writer, at):
    writer.launch("k", 2000 + 100 * at, 2020 + 100 * at, 10)
    writer.close(2050 + 100 * at).open(2090 + 100 * at)


@pytest.mark.parametrize("grow", [range_names, kernel_names, python_stacks, windows])
def test_whatever_grows_takes_far_less_memory_than_in_a_report(tmp_path, small, grow):
    writer = Writer(measure="gpu,python").open(1000)
    for at in range(3000):
        grow(writer, at)
    writer.launch("last", 1_000_000, 1_000_050, 10)
    path = writer.close(2_000_000).exit().save(tmp_path)
    process, omission = glanced(path)
    assert process["warnings"] == [] and "last" in [row["name"] for row in process["kernels"]]
    assert bool(omission) == (grow is not range_names)
    peaks = []
    for read in (glance.glance, build_report):
        tracemalloc.start()
        read([path])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[0] < peaks[1] / 2


def test_processes_for_which_there_was_no_time_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(glance, "PATIENCE", -1)
    for rank in range(3):
        training_run(pid=rank, rank=rank).save(tmp_path, f"{rank}.cushim")
    assert "covers only 1 of the 3 processes" in wrap_summary([tmp_path], 100)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    ("work", "why"),
    [
        (lambda: str(len(bytearray(1_000_000_000))), "out of memory"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "was killed"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_summary_that_fails_says_why_and_harms_nothing(work, why):
    with pytest.raises(apart.GaveUpError, match=why):
        apart.text_from(work)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_summary_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(apart, "MOST_SECONDS", 0.05)
    with pytest.raises(apart.GaveUpError, match="took over"):
        apart.text_from(lambda: time.sleep(60))


WITH_LITTLE_ROOM = """
import sys
from cushim import cli, memory
memory.room = lambda: 30_000_000
sys.exit(cli.main())
"""


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("report IN -o out", 1),
        ("export IN --format chrome -o out", 1),
        ("diff IN IN -o out", 1),
        ("diff IN IN --fail-over 5% -o out", 2),
    ],
)
def test_out_of_memory_a_command_gives_the_cure_and_leaves_no_file(tmp_path, command, status):
    writer = Writer().open(1000)
    for at in range(6):
        writer.range(str(at) * 10_000_000, 2000, 3000)
    path = writer.close(4000).exit().save(tmp_path)
    words = [sys.executable, "-c", WITH_LITTLE_ROOM, *command.replace("IN", path.name).split()]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
    (line,) = done.stderr.splitlines()
    assert line.startswith("cushim: out of memory") and "--max-size" in line
    assert (done.returncode, list(tmp_path.iterdir())) == (status, [path])


def test_memory_that_arrow_only_sets_aside_is_not_held_against_an_export():
    script = """
from cushim import memory
memory.room = lambda: 1_200_000_000
with memory.explained("", with_arrow=True):
    import numpy, pyarrow
    print(pyarrow.allocate_buffer(1).size, len(numpy.empty(800_000_000, "u1")))
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"1 800000000\n"


@pytest.mark.parametrize(
    ("member", "files"),
    [
        ("0::/job/step", {"job/memory.max": "5000", "job/step/memory.max": "max"}),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_room_is_what_the_tightest_control_group_leaves(tmp_path, monkeypatch, member, files):
    used = dict.fromkeys(["job/memory.stat", "memory/job/memory.stat"], "anon 1000\ntotal_rss 1000")
    machine = {"meminfo": "MemTotal:  100 kB\nAnonPages:  10 kB", "self/cgroup": member}
    for name, text in (files | used | machine).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "PROC", tmp_path)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.room() == 3800
