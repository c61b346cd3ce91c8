"""`--measure python` with PyTorch, on a real GPU."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.lab import lacks

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "train.py"
LAST_OF_STEP = "        optimizer.zero_grad()\n"
STEPS = 12


@pytest.mark.skipif(not find_spec("transformers"), reason="needs PyTorch and transformers")
def test_the_examples_gpu_time_has_lines_and_a_planted_item_is_named(gpu):
    before, after = EXAMPLE.read_text().split(LAST_OF_STEP)
    program = gpu.folder / "train.py"
    program.write_text(f"{before}{LAST_OF_STEP}        loss.item()\n{after}")
    options = ["--measure", "gpu,python"]
    run = gpu.wrap(sys.executable, program, "--steps", STEPS, options=options, timeout=180)
    assert (run.status, lacks(run.process)) == (0, []), run

    python = run.process["python"]
    own = {row["text"]: row for row in python["lines"] if row["own"]}
    assert python["gpu_ns"] > 0
    assert python["gpu_ns_with_line"] >= 0.99 * python["gpu_ns"]
    assert sum(row["share"] for row in own.values()) >= 0.99

    planted = own["loss.item()"]
    assert planted["name"] == f"train.py:{before.count(chr(10)) + 2}"
    assert planted["waits"] >= STEPS
    assert planted["wait_ns_per_step"] > 0

    backward = own["loss.backward()"]
    assert backward["other_threads_gpu_ns"] > 0.9 * backward["gpu_ns"] > 0
    assert [row for row in own.values() if row["other_threads_gpu_ns"]] == [backward]
