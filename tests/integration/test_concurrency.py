"""Windows that open and close among threads, captures and other profilers."""

import re
from contextlib import ExitStack

import numpy as np
import pytest

from cushim.recording.find import find
from cushim.recording.format import ChunkType
from cushim.recording.scan import batches, scan
from cushim.recording.ties import keys_of
from support.lab import wait_for
from support.scripted import (
    check_clean,
    everywhere,
    measure,
    on_fakes,
    ran,
    unsanitized,
    wait_for_state,
    warnings,
    windows,
)

# Holds the writer up as a busy machine might: before it asks CUPTI for records, and as it hands
# them to the disk.
SLOW_WRITER = r"""
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void lag(int ms)
{
    char name[16];
    prctl(PR_GET_NAME, name);
    if (strcmp(name, "cushim:writer") == 0) {
        usleep(1000 * ms);
    }
}

int pthread_mutex_timedlock(pthread_mutex_t *lock, const struct timespec *deadline)
{
    lag(10);
    return ((__typeof__(pthread_mutex_timedlock) *)dlsym(RTLD_NEXT, __func__))(lock, deadline);
}

int pthread_mutex_lock(pthread_mutex_t *lock)
{
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libcushim")) {
        lag(150);
    }
    return ((__typeof__(pthread_mutex_lock) *)dlsym(RTLD_NEXT, __func__))(lock);
}
"""


def kernels_without_calls(run):
    with ExitStack() as files:
        chunks = scan(find([run.output]).sources[0], files).chunks
        calls, kernels = (
            np.concatenate([keys_of(batch) for batch in batches(chunks[kind])])
            for kind in (ChunkType.CALLS, ChunkType.KERNELS)
        )
    return len(np.setdiff1d(kernels, calls))


def attaches(run):
    count = sum(file.read_bytes().count(b"event\0attach\0") for file in run.output.iterdir())
    print(count, "attaches")
    return count


@everywhere
def test_200_windows_among_eight_threads_hold_every_launch(lab, place):
    settings = {"start": "launch:150", "stop": "launch:50", "repeat": "200"}
    run = measure(lab, place, "race 8 40000; join", **settings, timeout=120)
    check_clean(run, 40000)
    assert [window[2:] for window in windows(run)] == [(150 + 199 * i, 50) for i in range(200)]
    assert [window["kernels"] for window in run.process["windows"]] == [50] * 200


@everywhere
def test_cupti_can_come_and_go_for_every_window_while_threads_launch(lab, place):
    count, pauses = (200, ["20ms"]) if place == "gpu" else (10, ["100ms", "500ms", "2s"])
    # On a busy machine CUPTI may not be let go within a short pause. All else must hold each time.
    for pause in pauses:
        settings = {"start": f"time:{pause}", "stop": "time:5ms", "repeat": str(count)}
        run = measure(lab, place, "race 8; wait; join", **settings, wait=False)
        wait_for_state(run, "done")
        run.wait()
        assert (run.status, run.stderr, run.process["complete"]) == (0, "", True), run
        assert f"raced {ran(run)}\n" in run.stdout
        rows = run.process["windows"]
        assert len(rows) == count
        assert [row["kernels"] for row in rows] == [row["launches"] for row in rows]
        if attaches(run) > 1:
            return
    pytest.fail("CUPTI stayed attached between the windows")


def test_a_writer_that_lags_behind_an_attach_leaves_no_kernel_without_its_call(lab):
    """Such a kernel would be counted in whichever window it happened to run in."""
    slow = lab.compile(SLOW_WRITER, link=(), flags=["-shared", "-fPIC", "-D_GNU_SOURCE"])
    script = "capture; launch a; instantiate; replay 3000 1000"
    settings = {"start": "launch:200", "stop": "launch:3", "repeat": "forever"}
    run = measure(lab, "fake", script, **settings, env={"LD_PRELOAD": slow})
    check_clean(run, 3000)
    assert attaches(run) > 1
    assert kernels_without_calls(run) == 0


@everywhere
def test_no_thread_launches_on_a_lease_once_cupti_is_attached(lab, place):
    """A window of one launch has closed again, and leases are out, before CUPTI comes for it."""
    script = "load b; race 4; sleep 300; launch b; sleep 100; join"
    run = measure(lab, place, script, start="kernel:b", stop="launch:1")
    check_clean(run, ran(run))
    assert (sum(run.kernels.values()), kernels_without_calls(run)) == (1, 0)


@everywhere
@pytest.mark.parametrize("pause", [0, 1000])
def test_50_windows_over_graph_replay(lab, place, pause):
    script = f"capture; launch a 2; launch b; instantiate; replay 1200 {pause}"
    run = measure(lab, place, script, start="launch:20", stop="launch:4", repeat="50")
    check_clean(run, 3600)
    assert run.kernels == {"a": 400, "b": 200}
    assert [window["kernels"] for window in run.process["windows"]] == [12] * 50
    assert attaches(run) > 1 or not pause


@everywhere
@pytest.mark.parametrize(
    ("start", "stop", "kernels"),
    [
        ("nvtx:during", "", {"node": 12, "after": 1}),
        ("launch:1", "nvtx:during", {"before": 2}),
        ("launch:1", "", {"before": 2, "node": 12, "after": 1}),
        ("launch:3", "launch:1", {"node": 4}),
    ],
)
def test_a_capture_is_unchanged_and_not_reported_as_run(lab, place, start, stop, kernels):
    script = (
        "load node; launch before 2; capture; launch node; push during; launch node; pop; "
        "sleep 200; launch node 2; instantiate; replay 3; launch after"
    )
    run = measure(lab, place, script, start=start, stop=stop)
    check_clean(run, 15)
    assert run.kernels == kernels


@everywhere
def test_a_kernel_that_outlasts_its_window_is_waited_for(lab, place):
    script = "load other; launch slow 1 300000; launch other 3"
    run = measure(lab, place, script, stop="launch:1")
    check_clean(run, 4)
    (row,) = run.process["kernels"]
    assert (row["name"], row["count"]) == ("slow", 1)
    assert row["total_ns"] >= 299e6


@everywhere
def test_a_kernel_that_outlasts_the_drain_is_unfinished(lab, place):
    script = "load slow; launch quick; sync; launch slow 1 2000000"
    run = measure(lab, place, script, stop="launch:2", drain_time="300ms")
    assert (run.status, ran(run), run.kernels) == (0, 2, {"quick": 1})
    assert "1 unfinished kernel" in warnings(run)


@pytest.mark.parametrize(("version", "finalized"), [("13.0", 1), ("12.8", 1), ("12.2", 0)])
def test_cupti_is_finalized_after_a_window_where_that_is_safe(lab, version, finalized):
    log = lab.folder / "cupti.log"
    script = "launch a 5; wait; launch b; wait; launch c 100"
    how = {"stop": "launch:5", "env": {"FAKE_CUPTI_LOG": log}, "wait": False}
    run = measure(lab.but(cupti=version), "fake", script, **how)
    wait_for(lambda: any(b"event\0settled" in file.read_bytes() for file in run.output.glob("*")))
    run.send()
    run.wait_for_output("waiting 2")
    calls = log.read_text()
    assert (calls.count("cuptiFinalize"), calls.count("cuptiUnsub")) == (finalized, 1 - finalized)
    # A graph that is launched between these two is left broken.
    assert not (finalized and "cuptiActivityDisable" in calls)
    check_clean(run.wait(), 106)
    assert log.read_text() == calls


@unsanitized
def test_a_graph_survives_a_window_that_ends_beside_a_long_kernel(lab, place):
    script = (
        "capture; launch node; instantiate; load slow; replay 2; sleep 300; "
        "launch slow 1 6000000; replay 2; sync; subscribe; replay 2"
    )
    log = lab.folder / "cupti.log"
    run = measure(lab, place, script, stop="launch:2", env={"FAKE_CUPTI_LOG": log})
    check_clean(run, 7)
    assert (run.kernels, "subscribe gave 0" in run.stdout) == ({"node": 2}, True)
    # A graph that is launched between these two is left broken.
    assert place == "gpu" or not re.search(r"(?s)Disable.*cuptiFinalize", log.read_text())


@on_fakes
def test_two_gpus_in_one_process_are_kept_apart(lab, place):
    run = measure(lab, place, "device 0; launch a 2 1000; device 1; launch b 3 2000")
    check_clean(run, 5)
    busy = {row["device"]: row["busy_ns"] for row in run.process["devices"]}
    assert busy == {0: 2_000_000, 1: 6_000_000}


@everywhere
def test_a_client_that_came_first_keeps_cupti(lab, place):
    run = measure(lab, place, "device; subscribe; launch a 3")
    assert (run.status, run.stdout) == (0, "subscribe gave 0\n3 kernels ran\n")
    assert (run.kernels, run.calls["cuLaunchKernel"]) == ({}, 3)
    assert run.stderr.count("another profiler has CUPTI") == 1


@everywhere
def test_we_step_aside_for_a_client_that_comes_in_a_window(lab, place):
    run = measure(lab, place, "launch a 3 1000; subscribe; launch b 2")
    assert (run.status, run.stdout) == (0, "subscribe gave 0\n5 kernels ran\n")
    assert (run.kernels, run.calls["cuLaunchKernel"]) == ({"a": 3}, 5)
    assert run.stderr.count("has stepped aside") == 1
    assert "no GPU times for 2 launches" in warnings(run)


@everywhere
def test_a_client_that_comes_after_the_window_finds_cupti_free(lab, place):
    run = measure(lab, place, "launch a 3; subscribe; launch b 2", stop="launch:3")
    check_clean(run, 5)
    assert ("subscribe gave 0" in run.stdout, run.kernels) == (True, {"a": 3})
