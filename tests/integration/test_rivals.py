"""A CUPTI client that never subscribes keeps its records, and leaves ours right."""

import pytest

from support.paths import PROGRAMS
from support.scripted import check_clean, everywhere, lab_at, measure, unsanitized, warnings

BEGIN = "call prepare; call enable"
END = "sync; call disable; call collect"


def beside_rival(lab, place, script, **settings):
    rival = lab_at(lab, place).compile(PROGRAMS / "rival.c", link=(), flags=["-shared", "-fPIC"])
    run = measure(lab, place, f"load a; load b; open {rival}; {script}", **settings)
    assert run.status == 0, run
    return run


@everywhere
def test_a_rival_that_is_recording_keeps_its_kernels(lab, place):
    run = beside_rival(lab, place, f"{BEGIN}; launch a 20 1000; {END}", start="launch:11")
    assert "the rival has 20 kernels, the shortest of 1 ms" in run.stdout
    assert (run.kernels, run.calls["cuLaunchKernel"]) == ({}, 10)
    assert run.stderr.count("another profiler has CUPTI") == 1


@everywhere
def test_a_rival_that_has_stopped_leaves_our_times_right(lab, place):
    script = f"{BEGIN}; launch a 10 1000; {END}; launch b 10 1000"
    run = beside_rival(lab, place, script, start="launch:11")
    check_clean(run, 20)
    (row,) = run.process["kernels"]
    assert (row["name"], row["count"]) == ("b", 10)
    assert row["min_ns"] == pytest.approx(1e6, rel=0.05)
    assert run.process["devices"][0]["busy_ns"] == pytest.approx(row["total_ns"], rel=0.05)


@everywhere
def test_a_rival_that_has_yet_to_collect_loses_nothing(lab, place):
    script = f"{BEGIN}; launch a 10 1000; sync; call disable; launch b 5; sync; call collect"
    run = beside_rival(lab, place, script, start="launch:11")
    assert ("the rival has 10 kernels" in run.stdout, run.kernels) == (True, {"b": 5})


@unsanitized
def test_a_rival_that_begins_again_gets_its_callbacks_back(lab, place):
    script = (
        f"launch b; sync; sleep 300; launch a; sync; {BEGIN}; launch a 4 1000; {END}; "
        f"launch b 2; sync; call enable; launch a 3 1000; {END}"
    )
    run = beside_rival(lab, place, script, start="kernel:b", stop="launch:1", repeat="3")
    assert "the rival has 7 kernels, the shortest of 1 ms" in run.stdout
    assert run.kernels == {"b": 3}


@everywhere
def test_a_rival_that_comes_in_a_window_gets_cupti(lab, place):
    run = beside_rival(lab, place, f"launch b 3; {BEGIN}; launch a 4 1000; {END}")
    assert "the rival has 4 kernels, the shortest of 1 ms" in run.stdout
    assert (run.kernels, "has stepped aside" in warnings(run)) == ({"b": 3}, True)


@pytest.mark.parametrize(
    ("name", "settings", "answer"),
    [
        ("TSL", {}, "no"),
        ("TSL", {"stop": "nvtx:x@other"}, "no"),
        ("TSL", {"stop": "nvtx:x@TSL"}, "a"),
        ("TSL", {"stop": "nvtx:x"}, "a"),
        ("other", {}, "a"),
        ("other", {"measure": "calls"}, "no"),
    ],
)
def test_nvtx_is_answered_only_as_far_as_is_needed(lab, name, settings, answer):
    """XLA gives its names to JAX's own profiler only if it gets no domain."""
    assert measure(lab, "fake", f"domain {name}", **settings).stdout == f"{answer} domain\n"
