"""Real NCCL ranks, which share one GPU. That proves the logic, and says nothing of speeds."""

import json
import math
import sys
import time

import numpy as np
import pytest

from support.collectives import ALL_GATHER, ALL_REDUCE, BROADCAST, RECEIVE, REDUCE_SCATTER, SEND
from support.lab import report_of, wait_for
from support.nccl import recordings, tally, their_plugin
from support.paths import GPU_PROGRAMS

pytestmark = pytest.mark.usefixtures("keep")
JOB = (sys.executable, GPU_PROGRAMS / "nccl_job.py")
HANG_AFTER = 5
WATCH = ["--watch", "--hang-after", f"{HANG_AFTER}s"]
SLOW = 240
FUNCTIONS = {
    "all_reduce": ALL_REDUCE,
    "allreduce": ALL_REDUCE,
    "all_gather": ALL_GATHER,
    "reduce_scatter": REDUCE_SCATTER,
    "broadcast": BROADCAST,
}
WIDTHS = {"Float": 4, "Int": 4, "Long": 8, "Byte": 1}


def as_we_record(entry):
    (function,) = {each for word, each in FUNCTIONS.items() if word in entry["profiling_name"]}
    sizes = entry["output_sizes" if function == REDUCE_SCATTER else "input_sizes"]
    return function, math.prod(sizes[0]) * WIDTHS[entry["input_dtypes"][0]]


@pytest.mark.parametrize(("size", "options"), [(2, WATCH), (4, WATCH), (2, ["--start", "context"])])
def test_ddps_and_fsdps_collectives_are_those_of_the_flight_recorder(gpu, size, options):
    run = gpu.wrap(*JOB, size, "healthy", options=options, timeout=SLOW)
    print(run.stderr)
    assert (run.status, run.report["incidents"]) == (0, []), run
    assert [each["nccl_rank"] for each in run.report["processes"]] == list(range(size))
    for recording in recordings(run.output):
        flight = json.loads((gpu.folder / f"flight-{recording.process['rank']}.json").read_text())
        rows = recording.collectives
        ours = list(zip(rows.function.tolist(), rows.bytes.tolist(), strict=True))
        assert ours == list(map(as_we_record, flight))
        assert {function for function, _ in ours} == set(FUNCTIONS.values())
        assert "--watch" in options or (rows.kernel >= 0).all()


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_each_version_of_the_interface_works_beside_a_plugin_that_has_only_it(gpu, version):
    variables = {"NCCL_PROFILER_PLUGIN": their_plugin(gpu, version, 2, "own.so")}
    run = gpu.wrap(*JOB, 2, "bare", options=WATCH, env=variables, timeout=SLOW)
    assert run.status == 0 and run.stdout.count(" 5 collectives, 0 transfers") == 2, run
    hashes = set()
    for recording in recordings(run.output):
        (communicator,) = recording.events_of("communicator")
        rank = recording.process["rank"]
        assert (communicator["plugin"], communicator["rank"]) == (str(version), rank)
        transfer = RECEIVE if int(rank) else SEND
        expected = {(ALL_REDUCE, 4000, "ncclFloat32"): 5, (transfer, 256, "ncclFloat32"): 5}
        assert tally(recording) == expected
        rows = recording.collectives
        assert rows.sequence.tolist() == [n // 2 for n in range(10)]
        assert rows.peer[1] == 1 - int(rank)
        assert recording.names[rows.algorithm[0]] in ("RING", "TREE")
        hashes.add(int(communicator["hash"], 16))
    assert len(hashes) == 1 or version < 4


@pytest.mark.parametrize("size", [4, 2])
@pytest.mark.parametrize(
    ("what", "verdict"),
    [("sleep", "host"), ("spin", "kernel"), ("die", "died"), ("mismatch", "mismatch")],
)
def test_a_hang_gets_its_verdict_in_time(gpu, size, what, verdict):
    run = gpu.wrap(*JOB, size, what, options=WATCH, wait=False)
    began = gpu.folder / "began"
    wait_for(lambda: (began.exists() and began.read_text()) or run.popen.poll() is not None, SLOW)
    assert run.popen.poll() is None, run
    deadline = float(began.read_text()) + HANG_AFTER + 5
    time.sleep(max(deadline - 2.5 - time.time(), 0))
    questions = [("status", "--json", run.pid), ("top", run.output)]
    asked = [gpu.cushim(*words, wait=False) for words in questions]
    report = report_of(run.output)
    late = time.time() - deadline
    shown = [each.wait().stdout for each in asked]
    print(run.stderr, json.dumps(report["incidents"])[:3000], *shown, f"{late=}", sep="\n")
    incident = report["incidents"][0]
    culprits = [report["processes"][at]["rank"] for at in incident["culprits"]]
    assert (incident["verdict"], late <= 0) == (verdict, True)
    assert culprits == ([0, 1] if (what, size) == ("mismatch", 2) else [1])
    assert what != "sleep" or "time.sleep(25)" in incident["text"]
    assert {each["verdict"] for each in json.loads(shown[0])} == {verdict}
    assert f"\n{incident['kind'].upper()}: {' '.join(incident['title'].split()[:3])}" in shown[1]


@pytest.mark.timing
@pytest.mark.parametrize("size", [2, 4])
def test_a_late_rank_is_named_with_its_delay(gpu, size):
    run = gpu.wrap(*JOB, size, "late", options=WATCH, timeout=SLOW)
    print(run.stderr)
    (finding,) = [each for each in run.report["findings"] if each["kind"] == "slow_rank"]
    assert (finding["title"], run.report["incidents"]) == ("Rank 1 is slow", [])
    assert finding["evidence"]["delay_ns"] == pytest.approx(30e6, rel=0.2)
    # The ranks have one clock, which shows how late the sleep and its waking really made rank 1.
    launches = np.array([each.collectives.time[10:] for each in recordings(run.output)], float)
    late = np.median(launches[1] - np.median(np.delete(launches, 1, axis=0), axis=0))
    assert finding["evidence"]["delay_ns"] == pytest.approx(late, rel=0.1)
