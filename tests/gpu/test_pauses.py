"""On a real GPU, a window costs a step at most 100 ms, wherever it opens and closes."""

import re
import sys

import pytest

from support.paths import GPU_PROGRAMS, PROGRAMS

pytestmark = pytest.mark.timing

WINDOWS = 100
MOST_MS = 100


def slowest_ms(run):
    assert run.status == 0, run
    return float(re.search(r"slowest step (\S+) ms", run.stdout)[1])


def check_windows(run, launches, bare_ms):
    rows = run.process["windows"]
    attaches = sum(file.read_bytes().count(b"event\0attach\0") for file in run.output.iterdir())
    whole = sum(row["kernels"] == row["launches"] for row in rows)
    print(
        f"\nslowest step {slowest_ms(run)} ms, bare {bare_ms}; {len(rows)} windows, {attaches} "
        f"attaches, {whole} timed in full, {run.process['untimed_launches']} launches untimed"
    )
    assert slowest_ms(run) < bare_ms + MOST_MS
    assert [row["launches"] for row in rows] == [launches] * WINDOWS
    timed = sum(row["kernels"] for row in rows)
    assert timed + run.process["untimed_launches"] == launches * WINDOWS
    assert run.process["unfinished"] == []
    return attaches


@pytest.mark.parametrize(
    ("kind", "per_step"), [("peers", 2), ("pipeline", 4), ("threads", 3), ("resident", 1)]
)
def test_no_step_of_a_program_that_waits_for_its_host_is_much_longer(gpu, kind, per_step):
    """A window opens at every 43rd launch, and so at each place in a step."""
    program = gpu.compile(PROGRAMS / "waiting.c")
    bare = slowest_ms(gpu.bare(program, kind, 200))
    steps = 43 * WINDOWS // per_step + 2
    run = gpu.measure(program, kind, steps, start="launch:23", stop="launch:21", repeat=WINDOWS)
    attaches = check_windows(run, 21, bare)
    assert attaches == 0 if kind == "resident" else attaches > WINDOWS / 2


def test_nor_is_one_of_training_beside_a_kernel_that_waits_for_a_later_one(gpu):
    program = (sys.executable, GPU_PROGRAMS / "handshake.py")
    bare = slowest_ms(gpu.bare(*program, 30))
    run = gpu.measure(*program, 450, start="launch:599", stop="launch:503", repeat=WINDOWS)
    assert check_windows(run, 503, bare) > WINDOWS / 4
