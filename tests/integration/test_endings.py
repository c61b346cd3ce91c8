"""However a process ends or multiplies, it does so as it would without us, and nothing is lost."""

import os
import signal
import sys
import time

import pytest

from support.lab import lacks, wait_for
from support.scripted import (
    check_clean,
    command,
    everywhere,
    measure,
    on_fakes,
    ran,
    unsanitized,
    warnings,
)

LONG = 40_000_000  # microseconds: longer than any test waits


@everywhere
@pytest.mark.parametrize("ending", ["exit 3", "_exit 3"])
def test_an_exit_keeps_its_status_and_the_work_still_queued(lab, place, ending):
    run = measure(lab, place, f"launch a 20 5000; {ending}")
    assert (run.status, run.stderr, run.kernels) == (3, "", {"a": 20})
    assert (run.process["complete"], lacks(run.process)) == (True, [])


@everywhere
def test_an_exit_handler_that_runs_before_ours_is_measured(lab, place):
    run = measure(lab, place, "load late; launch a; at-exit")
    check_clean(run, 2)
    assert run.kernels == {"a": 1, "late": 1}


@on_fakes
def test_an_exit_handler_that_runs_after_ours_can_still_launch(lab, place):
    run = measure(lab, place, "at-exit; load late; launch a")
    check_clean(run, 2)
    assert run.kernels == {"a": 1}


@everywhere
def test_an_exit_while_threads_launch_does_not_hang(lab, place):
    run = measure(lab, place, "launch a; race 4; sleep 100; _exit 5")
    assert (run.status, run.process["complete"]) == (5, True), run
    assert run.kernels["racer"] > 0


@pytest.mark.parametrize("place", ["fake", "address"])
def test_our_threads_do_not_outlive_the_programs_last(lab, place):
    run = measure(lab, place, "launch a; race 2 3000; end-thread", timeout=30)
    assert (run.status, run.kernels) == (0, {"a": 1, "racer": 3000}), run
    assert run.process["complete"]


INTERRUPTED = """
import ctypes, os, signal
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0), cuda.cuCtxSetCurrent(handle)
cuda.cuModuleLoadData(ctypes.byref(handle), b"image")
cuda.cuModuleGetFunction(ctypes.byref(handle), handle, b"a")
try:
    os.kill(os.getpid(), signal.SIGINT)
    signal.pause()
except KeyboardInterrupt:
    cuda.cuLaunchKernel(handle, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    raise
"""


def test_ctrl_c_in_python_leaves_a_complete_recording(lab):
    run = lab.wrap(sys.executable, "-c", INTERRUPTED)
    assert (run.status, run.kernels, run.process["complete"]) == (-signal.SIGINT, {"a": 1}, True)


@everywhere
def test_a_kernel_that_outlasts_the_exit_is_named(lab, place):
    script = f"load endless; launch a 3; launch endless 1 {LONG}; exit 4"
    run = measure(lab, place, script, drain_time="500ms", timeout=30)
    assert (run.status, run.kernels) == (4, {"a": 3})
    assert [(row["name"], row["count"]) for row in run.process["unfinished"]] == [("endless", 1)]
    assert "1 of endless" in warnings(run)


@unsanitized
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGABRT])
def test_a_death_leaves_what_finished_a_second_before(lab, place, number):
    script = f"load endless; launch a 500; copy; sync-all; launch endless 1 {LONG}; sleep 1000"
    run = measure(lab, place, f"{script}; raise {number:d}")
    assert (run.status, run.kernels, run.process["complete"]) == (-number, {"a": 500}, False)
    assert [row["bytes"] for row in run.process["copies"]] == [4096]
    assert "the recording is incomplete" in warnings(run)


@everywhere
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_an_ordinary_signal_leaves_all_that_had_finished(lab, place, number):
    script = (
        f"load endless; launch a 500; copy; sync-all; launch endless 1 {LONG}; raise {number:d}"
    )
    run = measure(lab, place, f"{script}; signals", timeout=30)
    assert (run.status, run.stdout, run.kernels) == (-number, "", {"a": 500})
    assert [row["bytes"] for row in run.process["copies"]] == [4096]
    assert [row["name"] for row in run.process["unfinished"]] == ["endless"]


@unsanitized
@pytest.mark.parametrize(
    "doing", ["race 4 2000000000; join", "launch a 100000000", f"launch a 1 {LONG}; sync"]
)
def test_sigterm_ends_a_program_that_is_inside_the_driver(lab, place, doing):
    script = f"load a; launch first 50; sync; wait; {doing}"
    run = measure(lab, place, script, wait=False)
    run.wait_for_output("waiting 1")
    run.send()
    time.sleep(0.03)
    os.kill(run.pid, signal.SIGTERM)
    assert (run.wait(20).status, run.kernels["first"]) == (-signal.SIGTERM, 50), run
    assert (run.stdout, run.stderr, run.process["complete"]) == ("waiting 1\n", "", True)


@on_fakes
def test_the_program_neither_sees_nor_loses_its_own_handling_of_sigterm(lab, place):
    script = "launch a; default 15; handle 15; raise 15; signals; "
    script += "default 15; launch a; sync; raise 15"
    run = measure(lab, place, script)
    assert run.stdout == "was default: 1\n1 signals\nwas default: 0\n"
    assert (run.status, run.kernels) == (-signal.SIGTERM, {"a": 2})


def test_an_ignored_sigterm_stays_ignored(lab):
    ignoring = ["sh", "-c", 'trap "" TERM; exec "$@"', "sh"]
    check_clean(lab.measure(*ignoring, *command(lab, "launch a; raise 15; launch a")), 2)


def test_a_forked_child_dies_of_sigterm_at_once(lab):
    run = measure(lab, "fake", "launch a; fork; raise 15; exit 0; launch a")
    check_clean(run, 2)
    assert "child gave 15" in run.stdout


POOL = """
import ctypes, multiprocessing

def task(count):
    cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
    cuda.cuCtxSetCurrent(handle), cuda.cuModuleLoadData(ctypes.byref(handle), b"image")
    cuda.cuModuleGetFunction(ctypes.byref(handle), handle, b"a")
    for _ in range(count):
        cuda.cuLaunchKernel(handle, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    cuda.cuCtxSynchronize()

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.map(task, [100] * 8, 1)
"""


def test_a_pools_workers_lose_nothing(lab):
    (lab.folder / "pool.py").write_text(POOL)
    run = lab.wrap(sys.executable, "pool.py")
    assert sum(count for each in kernels_by_process(run) for _, count in each) == 800


@unsanitized
@pytest.mark.parametrize(
    ("script", "stop"),
    [("launch a 30 100; sync", "launch:30"), ("push r; launch a 30 100; sync; pop", "nvtx:r")],
)
def test_a_window_that_has_drained_survives_any_death(lab, place, script, stop):
    # On a busy machine the writer may not get its turn within the program's short wait.
    runs = (measure(lab, place, f"{script}; raise 9", stop=stop) for _ in range(5))
    assert any(run.output.exists() and run.kernels == {"a": 30} for run in runs)


@unsanitized
def test_a_kill_loses_nothing_that_finished_beside_a_long_kernel(lab, place):
    script = f"load racer; launch endless 1 {LONG}; race 1 640; join; sleep 1000; raise 9"
    run = measure(lab, place, script)
    assert (run.status, run.kernels) == (-signal.SIGKILL, {"racer": 640})


@everywhere
def test_a_device_side_fault_leaves_the_earlier_work(lab, place):
    run = measure(lab, place, "load faulty; launch a 50; sync; sleep 1000; fault")
    assert (run.status, run.kernels["a"], run.process["complete"]) == (70, 50, False), run
    assert run.stderr.count("in faulty" if lab.watched else "the program's GPU work failed") == 1
    assert [each["kind"] for each in run.report["incidents"]] == ["fault"]


@unsanitized
def test_sigterm_during_the_last_flush_ends_the_program_at_once(lab, place):
    script = f"load endless; launch a 3; sync; launch endless 1 {LONG}; wait; exit 0"
    run = measure(lab, place, script, drain_time="30s", wait=False)
    run.wait_for_output("waiting 1")
    run.send()
    wait_for(lambda: any(b"event\0exit" in file.read_bytes() for file in run.output.glob("*")))
    time.sleep(1)
    os.kill(run.pid, signal.SIGTERM)
    assert (run.wait(15).status, run.kernels) == (-signal.SIGTERM, {"a": 3})
    assert [row["name"] for row in run.process["unfinished"]] == ["endless"]


@pytest.mark.parametrize("ending", ["exit 0", "_exit 0"])
@pytest.mark.parametrize("place", ["fake", "thread", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_a_forked_child_leaves_cupti_and_the_file_alone(lab, place, ending):
    log = lab.folder / "cupti.log"
    script = f"launch a 3; fork; push child; sleep 300; pop; {ending}; launch b 2"
    run = measure(lab, place, script, env={"FAKE_CUPTI_LOG": log})
    check_clean(run, 5)
    assert "child gave 0" in run.stdout
    assert (run.kernels, run.process["ranges"]) == ({"a": 3, "b": 2}, [])
    if place != "gpu":
        assert {line.split()[0] for line in log.read_text().splitlines()} == {str(run.pid)}


def kernels_by_process(run):
    processes = run.report["processes"]
    return sorted([(row["name"], row["count"]) for row in each["kernels"]] for each in processes)


@everywhere
def test_a_parent_that_only_loaded_the_proxy_can_fork_workers(lab, place):
    run = measure(lab, place, "fork; launch a 2; exit 0; fork; launch b 3; _exit 0")
    assert (run.status, run.stdout, run.stderr) == (0, "child gave 0\n" * 2, "")
    assert kernels_by_process(run) == [[("a", 2)], [("b", 3)]]
    assert all(process["complete"] for process in run.report["processes"])


@unsanitized
def test_an_exec_gets_a_recording_of_its_own(lab, place):
    run = measure(lab, place, "launch a 2; sync; sleep 1000; exec; launch b 3")
    assert (run.status, ran(run), run.stderr) == (0, 3, "")
    assert kernels_by_process(run) == [[("a", 2)], [("b", 3)]]


@on_fakes
@pytest.mark.parametrize("script", ["sleep 0", "push a; pop", "init"])
def test_a_process_with_no_context_writes_nothing(lab, place, script):
    run = measure(lab, place, script)
    assert (run.status, run.stderr, run.output.exists()) == (0, "", False)
