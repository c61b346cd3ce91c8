"""`cushim doctor` on a real driver. Run with -s to read what it says."""

import importlib.util
import json
import sys

import pytest

from support.scripted import command


def diagnose(gpu, *words, **how):
    print(gpu.cushim("doctor", "--", *words, timeout=180, **how).stdout)
    run = gpu.cushim("doctor", "--json", "--", *words, timeout=180, **how)
    return run, json.loads(run.stdout)


def test_a_healthy_machine_times_the_test_kernel_and_a_command(gpu):
    run, found = diagnose(gpu, *command(gpu, "launch a 3"))
    assert (run.status, found["ok"]) == (0, True), run
    assert found["gpus"][0]["memory_bytes"] > 1 << 30
    assert found["trial"]["kernels"] == 1
    assert 0 < found["trial"]["gpu_ns"] < 1_000_000
    chosen = {each["kind"]: each for each in found["libraries"] if each["chosen"]}
    assert chosen["libcuda"]["cuda"] == found["driver"]["cuda"]
    assert (chosen["libcuda"]["unfit"], chosen["libcupti"]["unfit"]) == (None, None)
    assert [each["kernels"] for each in found["command"]["measured"]] == [3]


def test_hidden_gpus_are_blamed_on_the_variable(gpu):
    run = gpu.cushim("doctor", env={"CUDA_VISIBLE_DEVICES": ""})
    print(run.stdout)
    assert (run.status, "CUDA_VISIBLE_DEVICES is ''" in run.stdout) == (1, True), run


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_torch_is_seen_to_load_the_proxy_and_its_own_libraries(gpu):
    script = "import torch; print(torch.ones(8, device='cuda').sum().item())"
    run, found = diagnose(gpu, sys.executable, "-c", script)
    assert (run.status, "8.0" in run.stderr) == (0, True), run
    loaded = {
        (library["kind"], library["proxy"])
        for process in found["command"]["processes"]
        for library in process["libraries"]
    }
    assert loaded >= {("libcuda", True), ("libcuda", False), ("libcudart", False)}
    assert found["command"]["measured"][0]["kernels"] >= 2
