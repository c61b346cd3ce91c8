"""Our profiler plugin for NCCL, under a program that treats it as NCCL does."""

import os

import numpy as np
import pytest

from support.collectives import ALL_GATHER, ALL_REDUCE, IN_ORDER, RECEIVE, SEND
from support.nccl import program, recordings, start_ranks, tally, their_plugin
from support.vendored import cushim_run

STEP = [
    (ALL_REDUCE, 1_100_000, "ncclBfloat16"),
    (ALL_GATHER, 4096, "ncclInt8"),
    (SEND, 256, "ncclFloat32"),
    (RECEIVE, 256, "ncclFloat32"),
    (ALL_REDUCE, 4, "ncclFloat32"),
]
COLLECTIVES, PROXY_CONTROL = 2, 32


def only_recording(run):
    assert run.status == 0 and "cushim[" not in run.stderr, run
    (recording,) = recordings(run.output)
    return recording


def used(recording):
    return [event["what"] for event in recording.events_of("uses")]


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("settings", [{"watch": 1}, {"start": "context"}], ids=["watch", "window"])
def test_each_version_gives_every_collective(every_lab, version, settings):
    run = every_lab.measure(program(every_lab), 20, env={"TEST_NCCL": version}, **settings)
    recording = only_recording(run)
    assert tally(recording) == dict.fromkeys(STEP, 20)
    rows = recording.collectives
    reduces = rows.function == ALL_REDUCE
    assert sorted(rows.sequence[reduces]) == list(range(40))
    assert sorted(rows.order[rows.function < SEND]) == list(range(60))
    assert sorted(rows.sequence[rows.function == SEND]) == list(range(20))
    assert {recording.names[each] for each in rows.algorithm[reduces]} == {"RING"}
    assert {recording.names[each] for each in rows.protocol[reduces]} == {"SIMPLE"}
    assert np.all(rows.flags == IN_ORDER)
    (communicator,) = recording.events_of("communicator")
    assert (communicator["hash"], communicator["plugin"]) == ("abc0000000000def", str(version))
    assert communicator.get("size") == ("1" if version >= 4 else None)


@pytest.mark.parametrize("watch", [0, 1])
def test_in_a_window_each_is_tied_to_its_kernel(lab, watch):
    run = lab.measure(program(lab), 30, start="launch:71", stop="launch:70", watch=watch)
    recording = only_recording(run)
    rows = recording.collectives
    tied = rows.kernel >= 0
    names = recording.shapes.name[recording.kernels.shape[rows.kernel[tied]]]
    words = {
        ALL_REDUCE: "AllReduce",
        ALL_GATHER: "AllGather",
        SEND: "SendRecv",
        RECEIVE: "SendRecv",
    }
    assert (tied.sum(), len(rows)) == (50, 150 if watch else 50)
    for function, name in zip(rows.function[tied], names, strict=True):
        assert words[function] in recording.names[name]


def test_outside_windows_no_event_is_asked_for(lab):
    assert lab.forward(program(lab), 1).stdout == "plugin none, mask 0\n"
    assert lab.measure(program(lab), 1, start="manual").stdout == "plugin cushim, mask 0\n"
    assert lab.measure(program(lab), 2, stop="launch:3").stdout == "plugin cushim, mask 0\n"
    assert lab.measure(program(lab), 1, watch=1).stdout == "plugin cushim, mask 6\n"


@pytest.mark.parametrize("version", [1, 3, 4, 5])
@pytest.mark.parametrize("mask", [COLLECTIVES, PROXY_CONTROL, 0xFFF])
def test_their_plugin_on_the_path_gets_just_the_events_that_it_would_have(lab, version, mask):
    def path(*first):
        folders = [*first, their_plugin(lab, version, mask).parent, *lab.libraries]
        return {"LD_LIBRARY_PATH": os.pathsep.join(map(str, folders))}

    bare = lab.bare(program(lab), 10, env=path()).stdout.splitlines()
    idle = lab.forward(program(lab), 10, env=path(lab.proxies.lib))
    run = lab.measure(program(lab), 10, watch=1, env=path(lab.proxies.lib))
    assert ("30 collectives" in bare[0]) == (mask != PROXY_CONTROL)
    assert (idle.stdout.splitlines(), run.stdout.splitlines()[0]) == (bare, bare[0])
    assert tally(only_recording(run)) == dict.fromkeys(STEP, 10)


@pytest.mark.parametrize("way", ["wrap", "cushim-run"])
def test_a_plugin_that_is_named_is_loaded_behind_ours(lab, way):
    how = {
        "env": {"NCCL_PROFILER_PLUGIN": their_plugin(lab, 4, 6, "own.so")},
        "options": ["--watch"],
    }
    command = (program(lab), 10)
    run = lab.wrap(*command, **how) if way == "wrap" else lab.launch(cushim_run(), *command, **how)
    assert "30 collectives, 20 transfers" in run.stdout
    assert tally(only_recording(run)) == dict.fromkeys(STEP, 10)


def test_a_plugin_of_a_version_that_we_lack_is_left_to_itself(lab):
    variables = {"NCCL_PROFILER_PLUGIN": their_plugin(lab, 7, 6, "own.so"), "TEST_NCCL": 8}
    run = lab.wrap(program(lab), 10, options=["--watch"], env=variables)
    assert "30 collectives" in run.stdout and "plugin theirs" in run.stdout
    assert used(only_recording(run)) == ["nccl_plugin"]


@pytest.mark.parametrize("settings", [{"watch": 1}, {"start": "context"}], ids=["watch", "window"])
def test_a_captured_collective_is_not_taken_to_have_run(lab, settings):
    run = lab.measure(program(lab), 10, "capture", 5, env={"RANK": 1}, **settings)
    recording = only_recording(run)
    assert (tally(recording), used(recording)) == (dict.fromkeys(STEP, 10), ["nccl_graph"])


def test_a_long_run_keeps_bursts_that_thin_out(lab):
    run = lab.measure(program(lab), 0, "time", 70000, watch=1)
    kept = np.sort(only_recording(run).collectives.order)
    expected = [
        n for n in range(35000) if n // 256 % (1 if n < 16384 else 2 if n < 32768 else 4) == 0
    ]
    assert kept.tolist() == expected


def test_a_lull_shows_who_is_inside_and_who_has_not_come(every_lab):
    runs = start_ranks(every_lab, 2, 40, "sleep", 31, watch=1, hang_after="1s")
    assert [run.wait().status for run in runs] == [0, 0], runs
    waits, sleeps = sorted(recordings(runs[0].output), key=lambda each: each.process["rank"])
    for recording, busy, count in [(waits, "1", "91"), (sleeps, "0", "90")]:
        (lull,) = recording.events_of("lull")
        assert (lull["busy"], recording.events_of("launched")[0]["count"]) == (busy, count)
        assert len(recording.events_of("lull_end")) == 1
    (inside,) = [each for each in waits.events_of("collective") if each["state"] != "finished"]
    facts = [inside[key] for key in ("state", "function", "sequence", "order", "bytes")]
    assert facts == ["inside", str(ALL_REDUCE), "60", "90", "1100000"]
    assert {each["state"] for each in sleeps.events_of("collective")} == {"finished"}
