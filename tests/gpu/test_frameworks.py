"""Real frameworks give their own results under `wrap`, and a true recording."""

import json
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.lab import lacks
from support.scripted import wait_for_state, warnings

PROGRAMS = Path(__file__).parent / "programs"
TRAIN = [sys.executable, PROGRAMS.parents[2] / "examples" / "train.py"]
AROUND_TRAIN = [sys.executable, PROGRAMS / "around_train.py"]
FRAMEWORKS = [sys.executable, PROGRAMS / "frameworks.py"]
SLOW = 240


def cold(lab, name):
    caches = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR")
    return {variable: lab.folder / name / variable for variable in caches} | {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TORCHINDUCTOR_COMPILE_THREADS": "2",
    }


def check_whole(run):
    process = run.process
    assert (run.status, process["complete"], lacks(process)) == (0, True, []), run
    assert process["kernels"]


@pytest.mark.timing
def test_training_agrees_with_the_bare_run_and_torch_profiler(gpu):
    profiled = gpu.bare(*AROUND_TRAIN, "profiled", timeout=SLOW)
    assert profiled.status == 0, profiled
    theirs = json.loads((gpu.folder / "kernels.json").read_text())
    runs = [gpu.wrap(*TRAIN, timeout=SLOW)]
    bare = gpu.bare(*TRAIN, wait=False)
    assert gpu.cushim("generate", "--cuda", "12.2").status == 0
    bare.wait(SLOW)
    runs.append(gpu.wrap(*TRAIN, timeout=SLOW))
    assert "the CUDA 12.2 proxies" in runs[1].stderr
    for run in runs:
        check_whole(run)
        ratio = sum(row["total_ns"] for row in run.process["kernels"]) / sum(t for _, t in theirs)
        print(run.stdout, run.stderr, f"{len(theirs)} kernels; time ratio {ratio:.4f}")
        assert run.stdout == bare.stdout
        assert run.kernels == Counter(name for name, _ in theirs)
        assert 0.95 < ratio < 1.05


@pytest.mark.parametrize("name", ["jax_steps", "cupy_steps", "compiled", "graphs", "loader"])
def test_a_framework_gives_its_own_result(gpu, name):
    runs = [
        start(*FRAMEWORKS, name, env=cold(gpu, str(position)), wait=False)
        for position, start in enumerate([gpu.bare, gpu.wrap, gpu.but(cuda="12.2").wrap])
    ]
    bare, *measured = [run.wait(SLOW) for run in runs]
    assert bare.status == 0, bare
    for run in measured:
        check_whole(run)
        assert run.stdout == bare.stdout
        assert sum(run.kernels.values()) >= 10
    assert measured[0].kernels == measured[1].kernels


def test_windows_come_and_go_over_pytorchs_graphs(gpu):
    options = ["--start", "launch:30", "--stop", "launch:4", "--repeat", "50"]
    bare = gpu.bare(*FRAMEWORKS, "many_graphs", wait=False)
    run = gpu.wrap(*FRAMEWORKS, "many_graphs", options=options, timeout=SLOW)
    check_whole(run)
    assert run.stdout == bare.wait(SLOW).stdout
    assert len(run.process["windows"]) == 50
    assert all(window["kernels"] >= window["launches"] == 4 for window in run.process["windows"])


@pytest.mark.parametrize("cuda", [None, "12.2"])
@pytest.mark.parametrize("cudart", ["static", "shared"])
@pytest.mark.parametrize("streams", ["legacy", "per-thread"])
def test_an_nvcc_program_is_measured_exactly(gpu, cuda, cudart, streams):
    program = gpu.folder / "program"
    options = ["-arch=native", f"-cudart={cudart}", f"--default-stream={streams}"]
    subprocess.run(["nvcc", *options, PROGRAMS / "runtime.cu", "-o", program], check=True)
    for measure in ("gpu", "gpu,calls"):
        run = gpu.but(cuda=cuda).wrap(program, options=["--measure", measure])
        assert (run.status, run.stdout) == (0, "sum 1920, cudaSuccess\n"), run
        assert run.kernels == {"void add<int>(int*, int)": 10}
        assert [row["kernels"] for row in run.process["threads"]] == [5, 5]
    assert ("only driver calls were seen" in run.stderr) == (cudart == "static")
    layers = {row["layer"] for row in run.process["calls"]}
    assert layers == ({"driver"} if cudart == "static" else {"driver", "runtime"})


@pytest.mark.parametrize(
    "trigger", ["call:cuDevicePrimaryCtxRetain", "call:cudaMalloc", "call:cudaSetDevice", "context"]
)
def test_training_can_be_measured_from_an_early_call(gpu, trigger):
    options = ["--start", trigger, "--measure", "gpu" if trigger == "context" else "gpu,calls"]
    run = gpu.wrap(*AROUND_TRAIN, "marked", "--steps", 5, options=options, timeout=SLOW)
    check_whole(run)
    (window,) = run.process["windows"]
    assert (window["start"], window["first_launch"]) == (trigger, 1)
    assert window["kernels"] == window["launches"] > 1000
    if trigger != "context":
        assert sum(n for name, n in run.calls.items() if "cudaLaunchKernel" in name) > 1000


def test_each_trigger_finds_the_same_training_step(gpu):
    def start(how, *triggers):
        options = ["--start", triggers[0], "--stop", triggers[-1]]
        return gpu.wrap(*AROUND_TRAIN, how, "--steps", 5, options=options, wait=False)

    by_range, by_profiler = start("marked", "nvtx:third"), start("marked", "profiler")
    outside = {each: start("paused", each) for each in ("signal:USR1", "file:flag", "manual")}
    for trigger, run in outside.items():
        for position, (request, state) in enumerate([("start", "recording"), ("stop", "done")]):
            run.wait_for_output(f"waiting {position + 1}", SLOW)
            if trigger == "manual":
                assert gpu.cushim(request, run.pid).status == 0
            elif trigger == "file:flag":
                (gpu.folder / "flag").touch()
            else:
                run.popen.send_signal(signal.SIGUSR1)
            wait_for_state(run, "armed" if (trigger, state) == ("manual", "done") else state)
            run.send()
    runs = [run.wait(SLOW) for run in (by_range, by_profiler, *outside.values())]
    (window,) = by_range.process["windows"]
    print(window)
    for run in runs:
        check_whole(run)
        assert run.kernels == by_range.kernels
        assert run.process["windows"][0]["first_launch"] == window["first_launch"]
    assert window["kernels"] == window["launches"] > 100


@pytest.mark.parametrize(
    ("start", "stop"),
    [("launch:500", "launch:300"), ("kernel:softmax:9", "launch:300"), ("time:1s", "time:2s")],
)
def test_counted_and_timed_windows_work_on_training(gpu, start, stop):
    options = ["--start", start, "--stop", stop]
    run = gpu.wrap(
        *TRAIN, "--steps", 20 if stop == "launch:300" else 300, options=options, timeout=SLOW
    )
    check_whole(run)
    (window,) = run.process["windows"]
    assert window["kernels"] == window["launches"] > 0
    assert window["stop"] == stop


def test_a_killed_training_run_shows_its_kernels(gpu):
    whole = gpu.wrap(*TRAIN, "--steps", 3, wait=False)
    run = gpu.wrap(*AROUND_TRAIN, "killed", timeout=SLOW)
    assert (run.status, run.process["complete"]) == (-signal.SIGKILL, False)
    assert run.kernels == whole.wait(SLOW).kernels


@pytest.mark.parametrize(("how", "status"), [("os._exit", 7), ("raise", 1), ("assert", 1)])
def test_python_ends_in_its_own_way(gpu, how, status):
    run = gpu.wrap(*FRAMEWORKS, "ending", how, timeout=SLOW)
    assert (run.status, run.process["complete"]) == (status, how != "assert"), run
    assert sum(count for name, count in run.kernels.items() if "sqrt" in name) == 3


@pytest.mark.parametrize(("backend", "ranks"), [("gloo", 2), ("nccl", 1)])
def test_torchrun_gives_ranked_recordings(gpu, backend, ranks):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    launcher += ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    run = gpu.wrap(*launcher, *FRAMEWORKS[1:], "distributed", backend, env=loopback, timeout=SLOW)
    assert run.status == 0, run
    assert float(run.stdout) == pytest.approx(1 + 2**0.125 if ranks == 2 else 1)
    processes = run.report["processes"]
    assert [(each["rank"], each["complete"], each["warnings"]) for each in processes] == [
        (rank, True, []) for rank in range(ranks)
    ]
    ask = "import torch; print(torch.cuda.get_device_name())"
    model = gpu.bare(sys.executable, "-c", ask, timeout=SLOW).stdout.strip()
    for process in processes:
        roots = sum(row["count"] for row in process["kernels"] if "sqrt" in row["name"])
        assert roots == process["rank"] + 2
        assert [row["model"] for row in process["devices"]] == [model]
    if backend == "nccl":
        assert any("nccl" in name.lower() or "oneRank" in name for name in run.kernels)
        # A range is recorded when it ends, and this one ends with a payload.
        ranges = [row["name"] for row in processes[0]["ranges"] if row["domain"] == "NCCL"]
        assert any(name.startswith("ncclCommInitRank") for name in ranges), ranges


@pytest.mark.parametrize(
    ("order", "stop", "ours", "warning"),
    [
        ("first", "exit", 0, "probably torch.profiler) has CUPTI"),
        ("second", "exit", 3, "probably torch.profiler) asked for CUPTI"),
        ("second", "launch:3", 3, ""),
    ],
)
def test_torch_profiler_gets_its_kernels_too(gpu, order, stop, ours, warning):
    run = gpu.wrap(*FRAMEWORKS, "torch_profiler", order, options=["--stop", stop], timeout=SLOW)
    assert (run.status, run.stdout) == (0, "the profiler saw 3\n"), run
    assert sum(run.kernels.values()) == ours
    assert warning in warnings(run) if warning else not lacks(run.process)


def test_the_jax_profiler_gets_its_kernels_too(gpu):
    run = gpu.wrap(*FRAMEWORKS, "jax_profiler", env=cold(gpu, "cache"), timeout=SLOW)
    assert (run.status, run.stdout.splitlines()[-1]) == (0, "the profiler saw kernels: True"), run
    assert "probably JAX's" in warnings(run)


JAX_PROFILE = """
import glob, gzip, jax
@jax.jit
def square(x):
    with jax.named_scope("my_scope"):
        return jax.numpy.tanh(x @ x).sum()
x = jax.numpy.ones((512, 512))
square(x).block_until_ready()
with jax.profiler.trace("trace"):
    square(x).block_until_ready()
print(gzip.open(glob.glob("trace/**/*.json.gz", recursive=True)[0]).read().count(b"my_scope"))
"""


def test_jaxs_own_profiler_keeps_the_names_of_its_operations(gpu):
    variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    run = gpu.wrap(sys.executable, "-c", JAX_PROFILE, options=["--start", "manual"], env=variables)
    assert (run.status, int(run.stdout) > 0) == (0, True), run
