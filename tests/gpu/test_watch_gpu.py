"""Real frameworks under watching: their faults and hangs are named, and their samples are true."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from cushim.build_shim.folder import packaged
from support.lab import lacks
from support.paths import GPU_PROGRAMS
from support.vendored import folder_for, install

pytestmark = pytest.mark.usefixtures("keep")
INCIDENTS, MISHAPS = GPU_PROGRAMS / "incidents.py", GPU_PROGRAMS / "mishaps.py"
SMALL = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
SLOW = 240


def line_of(path, words):
    lines = path.read_text().splitlines()
    (number,) = [at for at, line in enumerate(lines, 1) if words in line]
    return f"{path.name}:{number}"


@pytest.mark.parametrize("way", ["command", "vendored"])
@pytest.mark.parametrize(
    ("case", "kind", "kernel", "words"),
    [
        ("address", "fault", "scatter_rows", "1 << 40"),
        ("assert", "fault", "at::native", "[999]"),
        ("hang", "hang", "wait_for_flag", "f64(15)"),
    ],
)
def test_an_incident_names_its_kernel_and_line(gpu, way, case, kind, kernel, words):
    command = (sys.executable, INCIDENTS, case)
    if way == "command":
        run = gpu.wrap(*command, options=["--watch", "--hang-after", "5s"], timeout=SLOW)
    else:
        lib = install(folder_for("12.2"), gpu.folder / "vendored") / "lib"
        variables = {"CUSHIM_WATCH": 1, "CUSHIM_HANG_AFTER": "5s", "CUSHIM_OUTPUT": "out"}
        variables["LD_LIBRARY_PATH"] = f"{lib}:{os.environ.get('LD_LIBRARY_PATH', '')}"
        run = gpu.bare(*command, env=variables, timeout=SLOW)
        run.output = gpu.folder / "out"
    print(run.stderr)
    (incident,) = run.report["incidents"]
    assert (incident["kind"], incident["line"]) == (kind, line_of(INCIDENTS, words))
    assert kernel in incident["kernel"] and incident["step"] == 31
    assert f"launched at {incident['line']}" in run.stderr


def test_a_kernel_that_waits_for_the_hosts_next_launch_is_no_incident(gpu):
    options = ["--watch", "--hang-after", "5s"]
    run = gpu.wrap(sys.executable, INCIDENTS, "handshake", options=options, timeout=SLOW)
    assert (run.status, run.report["incidents"]) == (0, []), run
    assert float(run.stdout.split()[-2]) < 5


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("how", ["1", "exact"])
@pytest.mark.parametrize("kind", ["fault", "hang"])
@pytest.mark.parametrize("work", ["gpu_bound", "launch_bound", "streams", "graph", "jax"])
def test_the_true_launch_is_listed_or_the_list_is_said_to_be_short(gpu, work, kind, how, seed):
    command = [sys.executable, MISHAPS, work, kind, f"{how}-{seed}"]
    if work == "jax":
        ask = "import jaxlib; print(jaxlib.__path__[0])"
        include = Path(gpu.bare(sys.executable, "-c", ask).stdout.strip(), "include")
        command.append(gpu.folder / "probe.so")
        build = ["nvcc", "-arch=native", "-shared", "-Xcompiler=-fPIC", f"-I{include}"]
        subprocess.run([*build, GPU_PROGRAMS / "probe_ffi.cu", "-o", command[-1]], check=True)
    options = [f"--watch={how}", "--hang-after", "4s"]
    run = gpu.wrap(*command, options=options, env=SMALL, timeout=SLOW)
    assert run.report["incidents"], run
    incident = run.report["incidents"][0]
    print(f"step {run.stdout.split()[0]}", incident["title"], incident["text"], sep="\n")
    causes = [each for each in incident["suspects"] if each["what"] != "wait"]
    true = [
        each
        for each in causes
        if (each["what"] == "graph" if work == "graph" else each["grid"] == [7, 1, 1])
    ]
    step = int(run.stdout.split()[0])
    assert incident["kind"] == kind, run
    assert max(Counter(each["stream"] for each in causes).values()) <= 16, run
    or_later = "or later" in incident["title"]
    assert incident["step"] == step or (or_later and incident["step"] < step), run
    if (kind, how) == ("fault", "1") and "work that is not listed" in incident["text"]:
        # On some hosts the GPU does not stand at a fault for long enough to be seen there.
        return
    assert len(true) == 1 and (len(causes) > 1 or incident["step"] == step), run
    if how == "exact" and len({each["stream"] for each in causes}) == 1:
        assert causes == true
    if how == "exact" and work != "jax":
        line = line_of(MISHAPS, "the bad replay" if work == "graph" else "the bad launch")
        assert [Path(each).name for each in true[0]["lines"]] == [line]


TRAIN_VIT = """
import sys, time, timm, torch
model = timm.create_model("vit_base_patch16_224").cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
x = torch.randn(128, 3, 224, 224, device="cuda")
def train(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        time.sleep(float(sys.argv[1]))
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(x).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if float(sys.argv[1]):
            loss.item()
    torch.cuda.synchronize()
train(float(sys.argv[2]))
with torch.cuda.profiler.profile():
    train(1.5)
"""


@pytest.mark.timing
@pytest.mark.parametrize("pause", [0, 0.03], ids=["gpu_bound", "starved"])
def test_the_samples_agree_with_a_window(gpu, pause):
    command = (sys.executable, "-c", TRAIN_VIT, pause)
    window = gpu.wrap(*command, 3, options=["--start", "profiler", "--stop", "profiler"]).process
    run = gpu.wrap(*command, 10, options=["--watch"])
    print(run.stderr)
    watch, total = run.process["watch"], sum(row["total_ns"] for row in window["kernels"])
    sampled = {row["mangled"]: row["share"] for row in watch["kernels"]}
    shares = np.array([row["total_ns"] / total for row in window["kernels"][:10]])
    errors = [sampled.get(row["mangled"], 0) for row in window["kernels"][:10]] - shares
    # A slow host takes fewer samples, and chance alone then often moves a share by 1.5 points.
    by_chance = 3 * np.sqrt(shares * (1 - shares) / max(watch["kernel_samples"], 1000))
    busy = window["devices"][0]["busy_share"]
    # No sample can see the gaps between queued kernels, so watching counts them as busy.
    gaps = window["time"]["idle"]["kernel_gaps"] / window["time"]["time_ns"]
    print(np.round(errors, 4), watch["kernel_samples"], watch["busy_share"], busy, gaps)
    assert (np.abs(errors) <= np.maximum(by_chance, 0.015)).all()
    assert watch["busy_share"] == pytest.approx(busy + gaps, abs=0.02)
    assert (run.report["incidents"], lacks(run.process)) == ([], [])


@pytest.mark.parametrize("profiler", ["torch_profiler", "jax_profiler"])
def test_a_frameworks_profiler_works_beside_watching(gpu, profiler):
    command = (sys.executable, GPU_PROGRAMS / "frameworks.py", profiler)
    run = gpu.wrap(*command, options=["--watch"], env=SMALL, timeout=SLOW)
    assert run.stdout.splitlines()[-1] in ("the profiler saw 3", "the profiler saw kernels: True")
    assert (run.status, lacks(run.process), run.report["incidents"]) == (0, [], [])


def test_nsys_works_beside_watching(gpu):
    nsys = shutil.which("nsys") or os.environ.get("CUSHIM_TEST_NSYS") or pytest.skip("needs nsys")
    path = f"{packaged().lib}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    variables = {"CUSHIM_WATCH": 1, "CUSHIM_OUTPUT": "out", "LD_LIBRARY_PATH": path}
    options = ["-t", "cuda", "--sample=none", "--cpuctxsw=none", "-o", "theirs"]
    command = (sys.executable, INCIDENTS, "healthy")
    run = gpu.bare(nsys, "profile", *options, *command, env=variables, timeout=SLOW)
    run.output = gpu.folder / "out"
    assert "healthy ended" in run.stdout and run.report["incidents"] == [], run
    assert run.process["watch"]["launches"] > 10000
    assert max(path.stat().st_size for path in gpu.folder.glob("theirs.*")) > 200_000
