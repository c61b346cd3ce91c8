"""A window never freezes a program whose queued GPU work waits for what the host does next."""

import re

import pytest

from cushim.generator.sources import PLUGIN_HEADER
from support.paths import PROGRAMS
from support.scripted import (
    check_clean,
    everywhere,
    lab_at,
    measure,
    on_fakes,
    ran,
    unsanitized,
    warnings,
)

LAUNCHES = {"peers": 2, "pipeline": 4, "threads": 3}
# A freeze lasts seconds. tests/gpu/test_pauses.py holds a quiet machine to 100 ms.
NO_FREEZE_MS = 1000

EDGES = r"""
#include <stdio.h>
#include "cushim_plugin.h"
static void opened(const struct cushim_window *window) { printf("open %u\n", window->gpu_is_idle); }
static void closed(const struct cushim_window *window) { printf("end %u\n", window->gpu_is_idle); }
CUSHIM_PLUGIN(opened, closed);
"""


def waiting(lab, place, kind, steps, **settings):
    lab = lab_at(lab, place)
    run = lab.measure(lab.compile(PROGRAMS / "waiting.c"), kind, steps, **settings)
    assert run.status == 0, run
    return run


def slowest_ms(run):
    return float(re.search(r"slowest step (\S+) ms", run.stdout)[1])


def counts(run):
    rows = run.process["windows"]
    return [(row["first_launch"], row["launches"], row["kernels"]) for row in rows]


def edges_plugin(lab):
    return lab.compile(EDGES, link=(), flags=["-shared", "-fPIC", f"-I{PLUGIN_HEADER.parent}"])


@everywhere
@pytest.mark.parametrize(
    ("kind", "offset"), [(kind, at) for kind, count in LAUNCHES.items() for at in range(count)]
)
def test_a_window_anywhere_in_a_step_does_not_freeze_it(lab, place, kind, offset):
    per_step = LAUNCHES[kind]
    first = 10 * per_step + offset + 1
    run = waiting(lab, place, kind, 200, start=f"launch:{first}", stop="launch:21")
    assert (slowest_ms(run) < NO_FREEZE_MS, ran(run)) == (True, 200 * per_step), run
    ((first_launch, launches, kernels),) = counts(run)
    assert (first_launch, launches) == (first, 21)
    # CUPTI comes after the program's next wait, at the latest.
    assert 21 - (per_step - offset) % per_step <= kernels <= 21
    assert ("no GPU times for" in warnings(run)) == (kernels < 21)


@everywhere
def test_launches_before_the_attach_are_untimed_and_the_reason_is_given(lab, place):
    run = waiting(lab, place, "pipeline", 50, start="launch:42", stop="launch:20")
    assert counts(run) == [(42, 20, 17)]
    assert re.search(r"no GPU times for 3 launches.*GPU was not idle", warnings(run))


@everywhere
def test_a_gpu_that_is_never_idle_is_measured_without_cupti(lab, place):
    run = waiting(lab, place, "resident", 300, start="launch:20", stop="launch:100")
    assert slowest_ms(run) < NO_FREEZE_MS
    assert (counts(run), run.calls["cuLaunchKernel"]) == ([(20, 100, 0)], 100)
    assert run.stderr.count("the GPU was not idle at any moment") == 1


@everywhere
def test_cupti_stays_harmless_beside_a_kernel_that_came_in_its_window(lab, place):
    log = lab.folder / "cupti.log"
    how = {"stop": "launch:5", "drain_time": "100ms", "env": {"FAKE_CUPTI_LOG": log}}
    run = waiting(lab, place, "resident", 3500, **how)
    assert (slowest_ms(run) < NO_FREEZE_MS, ran(run)) == (True, 3501), run
    assert place == "gpu" or "cuptiActivityDisable" in log.read_text()


@everywhere
@pytest.mark.parametrize(
    ("kind", "steps", "first"), [("slow", 6, 4), ("both", 4, 3), ("deep", 40, 205)]
)
def test_a_queue_that_drains_by_itself_is_waited_for(lab, place, kind, steps, first):
    run = waiting(lab, place, kind, steps, start=f"launch:{first}", stop="launch:3")
    check_clean(run, ran(run))
    assert counts(run) == [(first, 3, 3)]


@everywhere
def test_a_launch_is_not_kept_from_an_idle_stream_for_anothers_long_kernel(lab, place):
    run = waiting(lab, place, "both", 4, start="launch:4", stop="launch:3")
    assert counts(run) == [(4, 3, 2)]


@unsanitized
def test_a_long_pause_is_reported(lab, place):
    run = waiting(lab, place, "slow", 6, start="launch:4", stop="launch:3")
    pause = max(run.process["pauses"], key=lambda row: row["duration_ns"])
    assert (pause["purpose"], pause["window"]) == ("attach", 1)
    assert 200e6 < pause["draining_ns"] <= pause["duration_ns"]
    assert "cushim held the program for" in lab.cushim("report", run.output).stdout


def test_a_wait_that_seemed_free_and_was_not_happens_once(lab):
    run = waiting(lab, "fake", "host", 300, start="launch:20", stop="launch:1", repeat="10")
    long = [row for row in run.process["pauses"] if row["duration_ns"] > NO_FREEZE_MS * 1e6]
    assert (len(long), long[0]["draining_ns"], len(counts(run))) == (1, 0, 10)
    assert "--hold-time" in run.stderr


def test_hold_time_bounds_every_wait(lab):
    run = waiting(lab, "fake", "host", 50, start="launch:20", stop="launch:9", hold_time="20ms")
    assert (slowest_ms(run) < NO_FREEZE_MS, counts(run)) == (True, [(20, 9, 8)])


@everywhere
@pytest.mark.parametrize(
    ("start", "stop", "heard"), [(22, 9, ["open 0", "end 1"]), (21, 9, ["open 1", "end 0"])]
)
def test_a_plugin_hears_that_we_let_go(lab, place, start, stop, heard):
    settings = {"start": f"launch:{start}", "stop": f"launch:{stop}", "measure": "none"}
    run = waiting(lab, place, "peers", 50, **settings, plugin=edges_plugin(lab_at(lab, place)))
    assert slowest_ms(run) < NO_FREEZE_MS
    assert re.findall(r"(?:open|end) \d", run.stdout) == heard


@on_fakes
@pytest.mark.parametrize("start", [21, 22])
def test_a_profiler_that_waits_for_the_gpu_is_told_at_an_idle_moment(lab, place, start):
    settings = {"start": f"launch:{start}", "stop": "launch:9", "measure": "external"}
    variables = {"FAKE_PROFILER_WAITS": 1, "CUDA_INJECTION64_PATH": "a tool"}
    run = waiting(lab, place, "peers", 50, **settings, env=variables, timeout=30)
    assert (slowest_ms(run) < NO_FREEZE_MS, run.stderr) == (True, "")
    assert "1 starts, 1 stops" in run.stdout


def events_and_records(run):
    return tuple(map(int, re.search(r"(\d+) events, (\d+) records", run.stdout).groups()))


def test_a_program_with_one_stream_gets_no_marks(lab):
    run = measure(lab.but(watched=False), "fake", "launch a 2000; events", start="manual")
    assert events_and_records(run) == (0, 0)


def test_marks_thin_out_and_their_events_are_used_again(lab):
    script = "stream 1; launch a; stream 2; " + "launch a 1000; sync; " * 200 + "events"
    events, records = events_and_records(
        measure(lab.but(watched=False), "fake", script, start="manual")
    )
    assert (0 < events < 600, 1000 < records < 10000) == (True, True), (events, records)


@on_fakes
@pytest.mark.parametrize("ending", ["drop-stream 1; drop-stream 2", "reset"])
def test_marks_go_with_their_streams(lab, place, ending):
    script = (
        f"stream 1; launch a 3; stream 2; launch a 3; sync; {ending}; events; stream 3; launch b"
    )
    run = measure(lab.but(watched=False), place, script, start="kernel:b")
    check_clean(run, 7)
    assert (events_and_records(run), run.kernels) == ((0, 3), {"b": 1})


@everywhere
def test_more_streams_than_we_keep_are_no_harm(lab, place):
    script = "; ".join(f"stream {number}; launch a 2" for number in range(200))
    run = measure(
        lab.but(watched=False),
        place,
        f"load b; {script}; sync; sleep 50; launch b",
        start="kernel:b",
    )
    check_clean(run, 401)
    assert run.kernels == {"b": 1}


@on_fakes
def test_marks_do_not_break_another_threads_capture(lab, place):
    """A real driver would also refuse the racers' own waits during the capture."""
    script = "launch a; race 2; sleep 50; capture; launch a; sleep 100; instantiate; join; replay"
    run = measure(lab.but(watched=False), place, script, start="manual")
    assert (run.status, run.stderr) == (0, ""), run
