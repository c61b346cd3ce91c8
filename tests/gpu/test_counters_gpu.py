"""Hardware counters on a real GPU, which nothing else may use meanwhile."""

import sys
from pathlib import Path

import numpy as np
import pytest

from cushim.recording.counters import counters_of
from cushim.recording.find import find
from cushim.recording.read import read
from support.lab import lacks

pytestmark = pytest.mark.timing

PHASES = Path(__file__).parent / "programs" / "phases.py"
TRAIN = Path(__file__).parents[2] / "examples" / "train.py"
MS = 1_000_000


def bursts(starts, ends):
    """The first start and the last end of each run of intervals, with pauses under 20 ms."""
    starts, ends = np.sort(starts), np.sort(ends)
    breaks = np.flatnonzero(starts[1:] - ends[:-1] > 20 * MS)
    return np.stack([starts[np.append(0, breaks + 1)], ends[np.append(breaks, -1)]])


def test_counters_tell_a_matmul_from_a_copy_from_sleep(gpu):
    options = ["--measure", "gpu,counters", "--metrics", "default,dram", "--start", "profiler"]
    run = gpu.wrap(sys.executable, PHASES, options=[*options, "--stop", "profiler"])
    assert run.status == 0 and run.process["warnings"] == [], run
    (device,) = run.process["counters"]
    ranges = {row["name"]: row for row in device["ranges"]}
    tensor = {name: row["values"][1] for name, row in ranges.items()}
    dram = {name: row["values"][2] + row["values"][3] for name, row in ranges.items()}
    print(run.stderr, "tensor", tensor, "DRAM", dram)
    assert tensor["matmul"] > 70 and dram["copy"] > 60
    assert tensor["sleep"] < 2 and dram["sleep"] < 2
    bounds = [ranges[name]["bound"] for name in ("matmul", "copy", "sleep")]
    assert bounds == ["compute", "memory", "idle"]
    assert device["kernels"][0]["values"][1] > 70

    (copies,) = run.process["copies"]
    moved = 2 * copies["bytes"] / ranges["copy"]["time_ns"] * 1e9  # read, and written
    print(
        "bytes a second", moved, ranges["copy"]["values"][4], dram["copy"] / 100 * float(run.stdout)
    )
    assert ranges["copy"]["values"][4] == pytest.approx(moved, rel=0.1)
    assert dram["copy"] / 100 * float(run.stdout) == pytest.approx(moved, rel=0.1)

    recording = read(find([run.output]).sources[0])
    (samples,) = counters_of(recording)
    is_copy = recording.copies.bytes > 1 << 30
    for active, starts, durations in (
        (samples.values[:, 1] > 35, recording.kernels.start, recording.kernels.duration),
        (
            samples.values[:, 3] > 20,
            recording.copies.start[is_copy],
            recording.copies.duration[is_copy],
        ),
    ):
        counted = bursts(samples.start[active], (samples.start + samples.duration)[active])
        traced = bursts(starts, starts + durations)
        assert counted.shape == traced.shape == (2, 3)
        print("edges, ms", (counted - traced) / MS)
        assert np.abs(counted - traced).max() < 2 * MS


def test_training_gives_counters_a_trace_and_the_same_loss(gpu):
    command = (sys.executable, TRAIN, "--steps", "40")
    bare = gpu.bare(*command, timeout=120)
    assert bare.status == 0 and "on cuda" in bare.stdout, bare
    for rate in (1000, 10_000):
        options = ["--measure", "gpu,counters", "--sample-rate", str(rate)]
        run = gpu.wrap(*command, options=options, timeout=120)
        print(run.stderr)
        assert (run.status, run.stdout, lacks(run.process)) == (0, bare.stdout, []), run
        assert sum(run.kernels.values()) > 1000
        (device,) = run.process["counters"]
        total = device["total"]
        print(total)
        assert device["lost"] == 0 and total["coverage"] > 0.99
        assert total["samples"] == pytest.approx(total["time_ns"] * rate / 1e9, rel=0.05)
        # SMs can be active only while the trace has a kernel running.
        assert 0 < total["values"][0] / 100 < run.process["devices"][0]["busy_share"] + 0.01
