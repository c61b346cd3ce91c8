"""Steps of real frameworks. All the programs run side by side; -s prints the docs' table."""

import bisect
import statistics
import sys

import numpy as np
import pytest

from cushim.analysis.steps.sequence import launch_sequence
from cushim.recording.find import find
from cushim.recording.read import read
from support.lab import Lab, lacks
from support.paths import GPU_PROGRAMS

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("frameworks' steps")]

STEPS = {
    "trainer": 16,
    "trainer-accumulate": 9,
    "generate": 30,
    "lightning": 40,
    "compiled": 30,
    "jax": 30,
}
# A mixture of eager experts, a graph network, sampling and training, a detector and a GAN.
NESTED = ("mixture", "graph-attention", "policy-gradient", "detection", "gan")
STALLED_STEP = 301
SLOW = 240


class Marked:
    """A run of the program, and the times at which its true steps began."""

    def __init__(self, lab, kind, steps, *options):
        self._marks = lab.folder / f"marks-{len(lab.runs)}"
        variables = {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "TORCHINDUCTOR_CACHE_DIR": lab.folder / f"inductor-{len(lab.runs)}",
            "OMP_NUM_THREADS": "1",
            "HF_HUB_OFFLINE": "1",
        }
        program = GPU_PROGRAMS / ("nested_loops.py" if kind in NESTED else "loops.py")
        command = (sys.executable, program, kind, steps, self._marks)
        self.run = lab.wrap(*command, options=options, env=variables, wait=False)

    def finish(self):
        assert self.run.wait(SLOW).status == 0, self.run
        self.marks = [int(line) for line in self._marks.read_text().split()]
        sequence = launch_sequence(read(find([self.run.output]).sources[0]), [])
        self.launches = sequence.time(slice(None))
        return self.run.process


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("steps"), driver=None, cupti=None, runtime=None)
    started = {
        kind: (
            Marked(lab, kind, steps),
            Marked(lab, kind, steps, "--start", "steady", "--stop", "step:3"),
        )
        for kind, steps in (STEPS | dict.fromkeys(NESTED, 14)).items()
    }
    # The neighbours make stalls of their own, so the trigger must outlast those.
    options = ("--start", "slow-step:10x", "--stop", "step:2", "--repeat", "forever")
    started["stalled"] = Marked(lab, "stalled", 500, *options)
    yield started
    for run in lab.runs:
        run.kill()


@pytest.mark.parametrize("kind", STEPS)
def test_steady_and_the_report_find_the_true_step(runs, kind):
    whole, windowed = runs[kind]
    found = whole.finish()["steps"]
    true = statistics.median_low(np.diff(np.searchsorted(whole.launches, whole.marks)).tolist())
    process = windowed.finish()
    window = process["windows"][-1]
    step = bisect.bisect(windowed.marks, window["start_ns"])
    print(
        f"\n| {kind} | {true:,} | {found and found['launches_per_step']:,} | {step} "
        f"| {window['launches']:,} | {len(process['windows']) - 1} set-up"
    )
    assert found["launches_per_step"] == process["steps"]["launches_per_step"] == true
    micro_batches = 3 if kind == "trainer-accumulate" else 1
    assert found["micro_batches"] == process["steps"]["micro_batches"] == micro_batches
    assert abs(found["count"] - STEPS[kind]) <= 1
    assert 1 <= step <= 8
    assert (window["launches"], process["steps"]["count"]) == (3 * true, 3)
    assert all(earlier["set_up"] for earlier in process["windows"][:-1])
    assert lacks(process) == []


@pytest.mark.parametrize("kind", NESTED)
def test_they_find_it_around_inner_loops_too(runs, kind):
    whole, windowed = runs[kind]
    found = whole.finish()["steps"]
    lengths = np.diff(np.searchsorted(whole.launches, whole.marks))[1:].tolist()
    process = windowed.finish()
    *earlier, window = process["windows"]
    step = bisect.bisect(windowed.marks, window["start_ns"])
    print(f"\n{kind}: {lengths}, {found['launches_per_step']}, {step}, {window['launches']}")
    assert min(lengths) <= found["launches_per_step"] <= max(lengths)
    assert abs(found["count"] - 14) <= 1 and found["micro_batches"] == 1
    assert step <= 8 and bisect.bisect(windowed.marks, window["close_ns"]) == step + 3
    assert window["launches"] == pytest.approx(3 * statistics.median(lengths), rel=0.05)
    assert process["steps"]["count"] == 3
    assert all(each["set_up"] for each in earlier) and lacks(process) == []


def test_one_stall_in_500_steps_is_in_the_recording(runs):
    stalled = runs["stalled"]
    process = stalled.finish()
    print(stalled.run.stderr)
    for each in process["slow_steps"]:
        around = stalled.marks[max(each["step"] - 3, 0) : each["step"] + 3]
        assert each["end_ns"] - each["start_ns"] <= around[-1] - around[0]
    (slow,) = [each for each in process["slow_steps"] if abs(each["step"] - STALLED_STEP) <= 1]
    assert slow["stall_after"] and 0.5e9 <= slow["stall_ns"] < 0.7e9
    edges = np.searchsorted(stalled.launches, stalled.marks[STALLED_STEP - 3 : STALLED_STEP + 1])
    assert np.diff(edges).tolist() == [process["steps"]["launches_per_step"]] * 3
    assert process["kernels"]
    assert lacks(process) == []
