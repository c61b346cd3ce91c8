"""Each trigger gives exactly the kernels that it should."""

import os
import signal

import pytest

from support.fakes.build import EMULATOR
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
    wrap,
)

GEMM = "_ZN2ns4gemmIfEEvPT_"
READABLE_GEMM = "void ns::gemm<float>(float*)"
KNOWN = (
    "launch warm 10; allocate; push step; launch alpha 4; start-profiler; "
    f"push inner lib; launch {GEMM} 3; pop lib; sync; pop; begin span; launch beta 5; "
    "stop-profiler; allocate; launch alpha 2; end; sync; launch omega 6"
)
ALL = {"warm": 10, "alpha": 6, READABLE_GEMM: 3, "beta": 5, "omega": 6}
FROM_ALPHA = {name: count for name, count in ALL.items() if name != "warm"}

needs_demangler = pytest.mark.skipif(bool(EMULATOR), reason="qemu cannot start the demangler")

CASES = [
    ("", "", 1, ALL),
    ("context", "launch:3", 1, {"warm": 3}),
    ("launch:10", "launch:3", 10, {"warm": 1, "alpha": 2}),
    ("launch:30", "launch:1", 30, {"omega": 1}),
    ("call:cuInit", "launch:2", 1, {"warm": 2}),
    ("call:cuDevicePrimaryCtxRetain", "", 1, ALL),
    ("call:cuMemAlloc", "", 11, FROM_ALPHA),
    ("call:cuMemAlloc:2", "call:cuStreamSynchronize", 23, {"alpha": 2}),
    ("call:cuLaunchKernel:10", "call:cuLaunchKernel:2", 10, {"warm": 1, "alpha": 1}),
    ("kernel:lph", "kernel:beta", 11, {"alpha": 4, READABLE_GEMM: 3, "beta": 1}),
    ("kernel:alpha:5", "kernel:omega:2", 23, {"alpha": 2, "omega": 2}),
    pytest.param("kernel:b*a", "kernel:b?ta:5", 18, {"beta": 5}, marks=needs_demangler),
    pytest.param("kernel:regex:^(om|xx)ega$:6", "", 30, {"omega": 1}, marks=needs_demangler),
    ("kernel:4gemm", "kernel:4gemm", 15, {READABLE_GEMM: 1}),
    ("nvtx:step", "nvtx:step", 11, {"alpha": 4, READABLE_GEMM: 3}),
    ("nvtx:inner@lib", "nvtx:inner", 15, {READABLE_GEMM: 3}),
    ("nvtx:span", "nvtx:span", 18, {"beta": 5, "alpha": 2}),
    ("profiler", "profiler", 15, {READABLE_GEMM: 3, "beta": 5}),
    ("launch:29\nkernel:beta", "launch:100,nvtx:span;time:1h", 18, {"beta": 5, "alpha": 2}),
]


@everywhere
@pytest.mark.parametrize(("start", "stop", "first", "kernels"), CASES)
def test_a_window_holds_exactly_its_kernels(lab, place, start, stop, first, kernels):
    run = measure(lab, place, KNOWN, start=start, stop=stop)
    check_clean(run, 30)
    assert run.kernels == kernels
    assert [window[2:] for window in windows(run)] == [(first, sum(kernels.values()))]


@needs_demangler
@everywhere
def test_a_kernel_is_matched_by_its_demangled_name(lab, place):
    run = measure(lab, place, KNOWN, start="kernel:ns::gemm<float>:2", stop="launch:2")
    check_clean(run, 30)
    assert run.kernels == {READABLE_GEMM: 2}


def test_on_an_old_driver_names_come_from_the_programs_own_lookups(lab):
    old = lab.but(driver="old", cupti="12.2", runtime=12)
    run = measure(old, "fake", KNOWN, start="kernel:beta", stop="kernel:alpha")
    check_clean(run, 30)
    assert run.kernels == {"beta": 5, "alpha": 1}


@everywhere
def test_repeated_windows_count_from_the_last_ones_end(lab, place):
    run = measure(lab, place, KNOWN, start="launch:5", stop="launch:2", repeat="3")
    check_clean(run, 30)
    assert windows(run) == [("launch:5", "launch:2", first, 2) for first in (5, 11, 17)]
    assert run.kernels == {"warm": 2, "alpha": 2, READABLE_GEMM: 1, "beta": 1}


@everywhere
def test_ranges_get_the_gpu_time_of_their_launches(lab, place):
    run = measure(lab, place, KNOWN)
    time_of = {row["name"]: row["total_ns"] for row in run.process["kernels"]}
    ranges = {row["name"]: row for row in run.process["ranges"]}
    assert {name: row["kernels"] for name, row in ranges.items()} == {
        "step": 7,
        "inner": 3,
        "span": 7,
    }
    assert (ranges["inner"]["domain"], ranges["inner"]["gpu_ns"]) == ("lib", time_of[READABLE_GEMM])


PAUSED = "load inside; launch before 2; wait; launch inside 3; wait; launch after 4"


def steer(run, start, stop):
    run.wait_for_output("waiting 1")
    start()
    wait_for_state(run, "recording")
    run.send()
    run.wait_for_output("waiting 2")
    stop()
    wait_for_state(run, "done")
    run.wait()
    check_clean(run, 9)
    assert run.kernels == {"inside": 3}


@everywhere
def test_a_file_starts_and_stops(lab, place):
    run = measure(lab, place, PAUSED, start="file:flag", stop="file:flag", wait=False)
    touch = (lab.folder / "flag").touch
    steer(run, touch, touch)


@pytest.mark.parametrize("place", ["fake", "address", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("script", ["handle 12; init", "init; handle 12; sleep 200"])
def test_a_signal_starts_and_stops_and_the_programs_handler_runs(lab, place, script):
    triggers = {"start": "signal:USR2", "stop": "signal:SIGUSR2"}
    run = measure(lab, place, f"{script}; {PAUSED}; signals", **triggers, wait=False)
    steer(run, *[lambda: os.kill(run.pid, signal.SIGUSR2)] * 2)
    assert "2 signals" in run.stdout


def test_no_handler_is_installed_unless_asked_for(lab):
    assert "handles" not in measure(lab, "fake", "launch a; handled", start="manual").stdout
    asked = measure(lab, "fake", "launch a; handled", stop="signal:USR1")
    assert asked.stdout == f"handles {signal.SIGUSR1:d}\n1 kernels ran\n"


@unsanitized
def test_wrap_turns_a_triggers_signal_into_a_message(lab, place):
    options = "--start signal:USR2 --stop signal:USR2"
    run = wrap(lab, place, f"handle 12; {PAUSED}; signals", options, wait=False)
    steer(run, *[lambda: os.kill(run.pid, signal.SIGUSR2)] * 2)
    assert "0 signals" in run.stdout


@everywhere
def test_start_and_stop_commands_steer_a_job(lab, place):
    run = measure(lab, place, PAUSED, start="manual", repeat="1", wait=False)

    def tell(request):
        done = lab.cushim(request, run.pid)
        assert done.status == 0, done

    steer(run, lambda: tell("start"), lambda: tell("stop"))
    assert windows(run) == [("manual", "manual", 3, 3)]


@everywhere
def test_time_fires_while_the_program_makes_no_call(lab, place):
    script = "load inside; launch before 2; wait; launch inside 3; wait; launch after 4"
    start, stop = ("time:20s", "time:5s") if place == "gpu" else ("time:1500ms", "time:1s")
    run = measure(lab, place, script, start=start, stop=stop, wait=False)
    steer(run, lambda: None, lambda: None)
    (window,) = run.process["windows"]
    length = 5e9 if place == "gpu" else 1e9
    assert length <= window["close_ns"] - window["start_ns"] < length + 0.5e9


@unsanitized
def test_delay_and_duration_are_time_triggers(lab, place):
    run = wrap(lab, place, "launch a; wait", "--delay 0.2 --duration=0.1", wait=False)
    wait_for_state(run, "done")
    assert [window[:2] for window in windows(run.wait())] == [("time:0.2", "time:0.1")]


@on_fakes
def test_always_on_windows_align_to_the_wall_clock(lab, place):
    script = "capture; launch a; instantiate; replay 4000 1000"
    run = measure(lab, place, script, start="time:250ms", stop="time:50ms", repeat="forever")
    assert (run.status, ran(run)) == (0, 4000)
    late = sorted(window["wall_ns"] % 250_000_000 for window in run.process["windows"])
    assert len(late) >= 12
    # A busy machine delays some. Windows timed from the last one's end would give only a fifth.
    assert late[len(late) // 3] < 30_000_000


@pytest.mark.parametrize(
    ("start", "explanation"),
    [
        ("kernel:gemn", "no kernel matched 'gemn'; the closest of the 5 seen are 'void ns::gemm"),
        ("kernel:beta:6", "only 5 launches matched 'beta'"),
        ("launch:31", "the process made 30 launches"),
        ("call:cuMemAlloc:3", "cuMemAlloc was called only 2 times"),
        ("call:cudaMalloc", "only driver calls were seen"),
        ("nvtx:stpe", "no NVTX range matched 'stpe'; the closest of the 3 seen are 'step'"),
        ("nvtx:step@lib", "'step' was seen, but not in the domain 'lib'"),
        ("time:1h", "time:1h never came: the process ended"),
        ("file:absent", "absent did not appear"),
        ("signal:USR1", "did not get that signal"),
        ("manual", "no `cushim start` reached"),
    ],
)
def test_a_trigger_that_never_fired_is_explained(lab, start, explanation):
    run = wrap(lab, "fake", KNOWN, f"--start {start}")
    assert (run.status, ran(run), windows(run)) == (0, 30, [])
    assert "no window opened" in run.stderr
    assert explanation in run.stderr
    assert explanation in warnings(run)
