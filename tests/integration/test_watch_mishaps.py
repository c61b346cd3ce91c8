"""A watched program's faults, hangs and stalls are named as they happen."""

import json
import re
import signal

import pytest

from support.lab import wait_for
from support.scripted import command, everywhere, lab_at, measure, on_fakes, unsanitized, wrap
from support.vendored import cushim_run

# A real GPU can stand at a fault for this long before a call returns it.
AS_REAL = {"FAKE_FAULT_DELAY": 150, "FAKE_QUEUE": 1024}
COMMON = "launch faulty 20; launch other 20; sync"


def watch(lab, place, script, env=None, how=1, **settings):
    return measure(lab, place, script, watch=how, env=AS_REAL | (env or {}), **settings)


def only_incident(run):
    assert len(run.report["incidents"]) == 1, run
    return run.report["incidents"][0]


@everywhere
def test_a_fault_names_its_kernel_and_step(lab, place):
    script = "loop 60; launch embed; launch forward 1 9000; load other; trap; launch other 189"
    run = watch(lab, place, f"{script}; hear; exit 3")
    fault = only_incident(run)
    assert (run.status, fault["kind"], fault["kernel"]) == (3, "fault", "faulty"), run
    assert fault["heard"]["call"].startswith("cuCtxSynchronize")
    assert f"heard {fault['error']}\n" in run.stdout
    assert fault["step"] == 61
    assert f"(error {fault['error']}) in step {fault['step']}, in faulty<<<1, 1>>> on GPU 0\n" in (
        run.stderr
    )
    assert "189 later launches were queued. The program heard of it in cuCtxSync" in run.stderr


@pytest.mark.parametrize("rest", ["", "launch embed; launch other 5; "])
def test_a_step_begins_with_its_layers_although_they_come_several_times_in_it(lab, rest):
    layers = "launch layer 1 100; launch norm 1 100; " * 3
    step = f"{layers}loop 1 300; "
    run = watch(lab, "fake", f"{step * 99}{layers}trap; {rest}hear; exit 0")
    assert only_incident(run)["step"] == 100


def test_a_loop_that_looks_like_loading_has_all_its_steps_once_it_has_lasted(lab):
    layers = "launch layer 1 20; launch norm 1 20; launch other 1 20; " * 6
    step = f"copy; launch embed 1 20; {layers}sync; "
    script = f"{step * 20}sleep 2200; {step * 49}copy; launch embed 1 20; trap; hear; exit 0"
    run = watch(lab, "fake", script, how="exact")
    assert only_incident(run)["step"] == 70


@unsanitized
@pytest.mark.parametrize("ending", ["abort", "raise 9", "_exit 1"])
def test_a_fault_is_on_the_disk_before_the_program_can_die(lab, place, ending):
    run = watch(lab, place, f"{COMMON}; trap; hear; {ending}")
    assert only_incident(run)["kernel"] == "faulty"


@everywhere
def test_a_fault_is_told_although_the_program_never_asks(lab, place):
    run = watch(lab, place, f"{COMMON}; trap; wait; _exit 0", wait=False)
    wait_for(lambda: "in faulty<<<1, 1>>>" in run.stderr)
    assert only_incident(run.wait())["heard"] is None


@on_fakes
@pytest.mark.parametrize(
    ("how", "culprit", "writes", "is_named"),
    [
        (1, "faulty", 1, False),
        ("exact", "faulty", 1, True),
        (1, "new", 1, True),
        (1, "new", 0, False),
    ],
)
def test_a_long_kernel_is_not_blamed_for_a_fault_right_after_it(
    lab, place, how, culprit, writes, is_named
):
    """The fault is returned at once, so the last look has found the stream at the long one."""
    script = f"{COMMON}; launch other 4 30000; trap {culprit}; launch other 3; hear; exit 0"
    variables = {"FAKE_FAULT_DELAY": 0, "FAKE_NO_WRITES": 1 - writes}
    fault = only_incident(watch(lab, place, script, variables, how))
    assert culprit in fault["candidates"]
    assert fault["kernel"] == (culprit if is_named else None)


def test_a_fault_beyond_the_candidates_is_not_put_into_their_step(lab):
    """The last steps are queued behind long kernels and take no time, so no look can see them."""
    step = "".join(
        f"launch {name} 1 0; " for name in ("embed", "forward", "loss", "backward", "adam")
    )
    script = f"{COMMON}; loop 60; launch other 2 400000; {step * 12}trap; hear; exit 0"
    fault = only_incident(watch(lab, "fake", script, {"FAKE_FAULT_DELAY": 0}))
    assert "faulty" not in fault["candidates"] and fault["step"] < 72
    assert f"in step {fault['step']} or later" in fault["title"]


@pytest.mark.parametrize(("slow", "other"), [(1, 2), (2, 1)])
def test_candidates_of_several_steps_give_the_earliest_whatever_their_streams(lab, slow, other):
    streams = "stream 1; launch other; stream 2; launch other; sync-all"
    earlier = f"stream {other}; loop 60; stream {slow}; launch resident 1 3000000"
    script = f"{COMMON}; {streams}; {earlier}; stream {other}; loop 5; trap; hear; exit 0"
    fault = only_incident(watch(lab, "fake", script))
    assert sorted(fault["candidates"]) == ["faulty", "resident"]
    assert fault["step"] == 60 and "in step 60 or later" in fault["title"]


@unsanitized
@pytest.mark.parametrize("how", [1, "exact"])
def test_in_a_flood_of_launches_a_fault_has_few_candidates(lab, place, how):
    script = f"{COMMON}; trickle other 100007; trap; trickle other 50; hear; exit 0"
    run = watch(lab, place, script, how=how)
    fault = only_incident(run)
    assert "faulty" in fault["candidates"] and len(fault["suspects"]) <= 16, run
    assert fault["kernel"] == ("faulty" if len(fault["suspects"]) == 1 else None)
    assert ("--watch=exact" in run.stderr) == (len(fault["suspects"]) > 1)
    assert (fault["kernel"] == "faulty") >= (how == "exact")


@on_fakes
def test_a_common_kernel_is_named_once_it_has_stood_longer_than_it_ever_takes(lab, place):
    script = f"{COMMON}; launch other 4 9000; trap; launch other 30; hear; exit 0"
    assert only_incident(watch(lab, place, script))["kernel"] == "faulty"


@everywhere
def test_with_two_busy_streams_each_is_listed_and_neither_is_blamed(lab, place):
    script = f"{COMMON}; stream 1; launch other 1 2000000; stream 2; trap; hear; exit 0"
    fault = only_incident(watch(lab, place, script))
    assert (fault["kernel"], sorted(fault["candidates"])) == (None, ["faulty", "other"])
    assert len({suspect["stream"] for suspect in fault["suspects"]}) == 2


@everywhere
def test_a_stream_that_only_waits_is_no_suspect(lab, place):
    script = f"{COMMON}; stream 1; trap; stream 2; follow 1; launch other; hear; exit 0"
    assert only_incident(watch(lab, place, script, how="exact"))["kernel"] == "faulty"


@everywhere
def test_a_fault_in_a_destroyed_stream_is_named(lab, place):
    script = f"{COMMON}; stream 1; launch other 1 20000; trap new; drop-stream 1; hear; exit 0"
    assert only_incident(watch(lab, place, script))["kernel"] == "new"


@everywhere
def test_a_fault_in_a_graph_blames_the_graph_and_names_no_kernel(lab, place):
    run = watch(lab, place, f"{COMMON}; capture; trap; instantiate; replay; hear; exit 0")
    fault = only_incident(run)
    assert ([each["what"] for each in fault["suspects"]], fault["kernel"]) == (["graph"], None)
    assert "in a graph (cuGraphLaunch) on GPU 0" in run.stderr


@everywhere
def test_a_fault_is_named_with_launch_blocking(lab, place):
    run = watch(lab, place, f"{COMMON}; trap", env={"CUDA_LAUNCH_BLOCKING": 1})
    assert only_incident(run)["kernel"] == "faulty"


def test_a_fault_on_the_second_gpu_says_so(lab):
    run = watch(lab, "fake", f"{COMMON}; device 1; trap; hear; exit 0")
    assert "in faulty<<<1, 1>>> on GPU 1" in run.stderr


def test_a_fault_of_the_hardware_blames_no_kernel(lab):
    run = watch(lab, "fake", "trap; hear; exit 0", env={"FAKE_FAULT_ERROR": 214})
    fault = only_incident(run)
    assert (fault["kernel"], fault["error"]) == (None, 214)
    assert "fault of the hardware" in run.stderr and "ECC" in fault["title"]


@on_fakes
def test_a_fault_after_a_reset_is_another(lab, place):
    run = watch(lab, place, "trap; hear; reset; launch other 3; sync; trap second; hear; exit 0")
    assert [each["kernel"] for each in run.report["incidents"]] == ["faulty", "second"]


@pytest.mark.parametrize(
    "between",
    [
        "sleep 450; hear; reset; launch other 3; sync; sleep 400",
        "sleep 450; hear; reset; launch other 1 400000; sync",
        "sleep 100; hear; reset; launch other 1 300000; sync",
    ],
    ids=["blaming finished work", "blaming running work", "dating it back"],
)
def test_a_look_from_before_a_reset_does_not_disturb_the_next_fault(lab, between):
    """Each look ends 300 ms late. The first finds the stream busy, and the second the fault."""
    script = f"trap; {between}; trap second; hear; exit 0"
    variables = {"FAKE_UNBIND_DELAY": 300, "FAKE_FAULT_DELAY": 50}
    run = watch(lab, "fake", script, env=variables)
    assert [each["kernel"] for each in run.report["incidents"]] == ["faulty", "second"], run


@everywhere
@pytest.mark.parametrize("then", ["sync", "copy; sync", "launch other 20000", "sleep 2500"])
def test_a_hang_names_its_kernel_wherever_the_host_is(lab, place, then):
    script = f"{COMMON}; loop 60; launch stuck 1 2200000; launch other 5; {then}; sync; sleep 400"
    run = watch(lab, place, script, hang_after="1s")
    hang = run.report["incidents"][0]
    assert (run.status, hang["kind"], hang["kernel"]) == (0, "hang", "stuck"), run
    assert hang["resumed"] and hang["duration_ns"] == pytest.approx(2.2e9, rel=0.2)
    assert "nothing has finished for 1 s, in stuck<<<1, 1>>> on GPU 0" in run.stderr
    told = re.search(r"cushim: the hang in step \d+ ended after ([\d.]+) s", run.stderr)
    assert float(told[1]) == pytest.approx(hang["duration_ns"] / 1e9, abs=0.11), run


@everywhere
def test_a_hang_while_marks_are_thin_has_few_candidates(lab, place):
    script = "launch stuck 20; trickle other 60007; launch stuck 1 2000000; trickle other 40; sync"
    hang = only_incident(watch(lab, place, script, hang_after="1s"))
    assert "stuck" in hang["candidates"] and len(hang["suspects"]) <= 16
    assert {(*each["grid"], *each["block"]) for each in hang["suspects"]} == {(1,) * 6}


def test_a_hang_whose_candidates_begin_in_an_earlier_step_is_not_put_into_that(lab):
    """Marks are thin, and a step has fewer launches than lie between two of them."""
    names = ("stuck", "forward", "loss", "backward", "adam", "clip", "zero", "log", "embed")
    step = "".join(f"trickle {name} 1; " for name in names)
    bad = step.replace("trickle stuck 1", "launch stuck 1 1600000")
    hang = only_incident(watch(lab, "fake", f"{step * 1500}{bad}{step * 4}sync", hang_after="1s"))
    assert "stuck" in hang["candidates"] and 1499 <= hang["step"] <= 1501
    assert hang["step"] == 1501 or f"in step {hang['step']} or later" in hang["title"]


@unsanitized
def test_a_hang_is_named_after_its_thread_has_launched_much_more_elsewhere(lab, place):
    script = f"{COMMON}; stream 1; launch stuck 1 3000000; stream 2; trickle other 30000; sync-all"
    assert only_incident(watch(lab, place, script, hang_after="1s"))["kernel"] == "stuck"


@everywhere
def test_a_long_kernel_beside_others_that_finish_is_no_hang(lab, place):
    script = "loop 2; stream 1; launch resident 1 1800000; stream 2; loop 200"
    assert watch(lab, place, script, hang_after="1s").report["incidents"] == []


@everywhere
def test_a_training_loop_that_stops_launching_has_stalled(lab, place):
    run = watch(lab, place, "loop 60; sleep 2000; loop 50", hang_after="1s")
    stall = only_incident(run)
    assert (stall["kind"], stall["resumed"], stall["kernel"]) == ("stall", True, None)
    assert stall["duration_ns"] == pytest.approx(2e9, rel=0.15)
    assert "nothing was launched for 1 s" in run.stderr


@unsanitized
@pytest.mark.parametrize("before", ["loop 60 1000 sample", "launch once; sync"])
def test_a_server_that_has_nothing_to_do_has_not(lab, place, before):
    run = watch(lab, place, f"{before}; sleep 2000", hang_after="1s")
    assert (run.report["incidents"], run.stderr) == ([], "")


def test_a_process_that_was_stopped_has_not(lab):
    run = watch(lab, "fake", "loop 60; wait; loop 100", hang_after="2s", wait=False)
    run.wait_for_output("waiting")
    run.popen.send_signal(signal.SIGSTOP)
    lab.bare("sleep", 3)
    run.popen.send_signal(signal.SIGCONT)
    assert run.wait().report["incidents"] == []


@unsanitized
def test_after_sigkill_the_recording_has_the_last_second(lab, place):
    run = watch(lab, place, "loop 60; launch last 1 9000000; sleep 2300; raise 9")
    lab.bare("sleep", 2.2)
    killed = only_incident(run)
    assert (killed["kind"], killed["step"] >= 60) == ("killed", True)
    assert "last" in killed["text"]


@unsanitized
def test_the_summary_leads_with_the_incident(lab, place):
    run = wrap(lab, place, "loop 60; fault", "--watch", env=AS_REAL)
    assert run.status == 70
    assert run.stderr.count("in faulty<<<1, 1>>>") == 2 and "no window opened" not in run.stderr


def test_a_vendored_folder_watches(lab):
    run = lab.launch(cushim_run(), *command(lab, "loop 5; fault"), options=["--watch"], env=AS_REAL)
    assert (run.status, only_incident(run)["kernel"]) == (70, "faulty")
    assert "the job is watched" in run.stderr
    mistaken = lab.bare(cushim_run(), "watch", "--help")
    assert "write `cushim-run --watch COMMAND`" in mistaken.stderr


@unsanitized
def test_status_shows_the_step_and_the_hang(lab, place):
    launcher, script = cushim_run(), "loop 150; launch stuck 1 20000000; wait; _exit 0"
    run = watch(lab, place, script, hang_after="1s", wait=False)
    wait_for(lambda: "cushim: hang" in run.stderr)
    asker = lab_at(lab, place)
    (status,) = json.loads(asker.cushim("status", run.pid, "--json").stdout)
    assert status["step"] >= 150 and 10e6 < status["step_ns"] < 99e6
    assert status["still_ns"] > 1e9 and status["busy_share"] > 0.5
    assert "stuck<<<1, 1>>>" in status["incident"]
    for shown in (asker.cushim("status", run.pid), asker.bare(launcher, "status", run.pid)):
        assert re.search(r"step 15\d, \d\d ms a step, GPU busy \d+%", shown.stdout), shown
        assert "hang in step" in shown.stdout
