"""On a real GPU, programs that could mislead a profiler get the right figure, or a warning.

They need the GPU to themselves. With CUSHIM_TEST_KEEP=FOLDER, the tests' files are copied there.
"""

import shutil
import socket
import subprocess
import sys

import pytest

from support.paths import GPU_PROGRAMS

pytestmark = pytest.mark.timing


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("these programs need nvcc")
    folder = tmp_path_factory.mktemp("cases")
    builds = [
        subprocess.Popen(
            ["nvcc", "-arch=native", *options, GPU_PROGRAMS / f"{name}.cu", "-o", folder / name]
        )
        for name, options in (("cases", []), ("nested", ["-rdc=true"]))
    ]
    assert [build.wait() for build in builds] == [0, 0]
    return folder


@pytest.fixture
def wrap(gpu, keep):
    def run(*command, options=()):
        done = gpu.wrap(*command, options=options)
        print(done.stdout, done.stderr, sep="\n")
        assert done.status == 0, done
        return done

    return run


def kinds(run):
    return [finding["kind"] for finding in run.report["findings"]]


def warns(run, words):
    return any(words in text for text in run.process["warnings"])


def test_a_graphs_token_has_its_untraced_time_and_nothing_to_save(wrap, programs):
    run = wrap(programs / "cases", "graph", options=["--start", "step:401"])
    assert kinds(run) == [] and warns(run, "tracing makes a step")
    token_ns = 1000 * float(run.stdout.split()[0])
    assert run.process["tracing"]["untraced_ns"] == pytest.approx(token_ns, rel=0.03)
    assert " untraced)" in run.stderr


def test_a_graph_that_is_timed_as_a_whole_is_as_fast_as_bare(wrap, programs):
    run = wrap(programs / "cases", "graph", options=["--start", "launch:401", "--graphs", "whole"])
    bare_us, timed_us = map(float, run.stdout.split()[:2])
    print(run.stdout, run.stderr)
    (graph,) = run.process["kernels"]
    assert timed_us < 1.02 * bare_us and graph["count"] == 400
    assert graph["median_ns"] == pytest.approx(1000 * bare_us, rel=0.02)
    assert (kinds(run), run.process["warnings"]) == ([], [])


@pytest.mark.parametrize("watching", [[], ["--watch"]], ids=["plain", "watched"])
def test_five_traced_tokens_give_the_split_by_kernel_and_later_ones_are_as_fast_as_before(
    wrap, programs, watching
):
    options = [*watching, "--start", "launch:401", "--stop", "launch:5"]
    run = wrap(programs / "cases", "layers", options=options)
    before_us, after_us, *alone_us = map(float, run.stdout.split()[:-1])
    kernels = run.process["kernels"]
    traced = [row["total_ns"] / sum(each["total_ns"] for each in kernels) for row in kernels]
    true = [each / sum(alone_us) for each in alone_us]
    print(traced, true)
    assert [row["count"] for row in kernels] == [500] * 3
    assert traced == pytest.approx(true, abs=0.02)
    assert after_us < 1.02 * before_us


def test_a_graph_has_nothing_to_save_without_a_step_trigger_either(wrap, programs):
    run = wrap(programs / "cases", "graph", options=["--start", "launch:401"])
    assert kinds(run) == [] and warns(run, "tracing inflates graph launches")


def test_a_dependent_launch_has_its_own_share(wrap, programs):
    run = wrap(programs / "cases", "pdl")
    heavy, light = run.process["kernels"]
    assert (heavy["name"], light["name"]) == ("heavy()", "light()")
    assert 0.015 < light["own_share"] < 0.03
    assert (kinds(run), run.process["warnings"]) == ([], [])


def test_time_lost_in_the_pool_is_allocation(wrap, programs):
    run = wrap(programs / "cases", "pool")
    assert kinds(run)[:1] == ["allocation"] and not {"launches", "input", "pauses"} & {*kinds(run)}
    assert "cudaMallocAsync" in run.report["findings"][0]["advice"]
    assert run.process["warnings"] == []


def test_page_migration_is_not_late_input(wrap, programs):
    run = wrap(programs / "cases", "managed")
    assert kinds(run) == ["migration"] and warns(run, "managed memory")


def test_the_turns_of_a_while_node_are_recorded_or_warned_of(wrap, programs):
    run = wrap(programs / "cases", "while")
    assert run.stdout == "200 ran\n"
    assert sum(run.kernels.values()) == 200 or warns(run, "only one turn of a while node")
    assert kinds(run) == []


def test_from_the_first_context_on_they_are_all_recorded(wrap, programs):
    run = wrap(programs / "cases", "while", options=["--start", "context"])
    assert sum(run.kernels.values()) == 200 and not warns(run, "only one turn")


def test_kernels_that_kernels_launch_are_recorded_or_warned_of(wrap, programs):
    run = wrap(programs / "nested")
    assert run.stdout == "100 ran\n"
    assert run.kernels.get("child()") == 100 or warns(run, "kernels that kernels launch")
    assert kinds(run) == []


@pytest.mark.parametrize(("kind", "slow"), [("healthy", []), ("slow", ["Rank 1 is slow"])])
def test_of_ranks_that_share_a_gpu_only_a_late_one_is_slow(wrap, kind, slow):
    pytest.importorskip("torch")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    run = wrap(
        *(*torchrun, "--master-addr=127.0.0.1", f"--master-port={port}"),
        *(GPU_PROGRAMS / "ranks.py", kind),
        options=["--start", "steady", "--stop", "step:10"],
    )
    assert [each["title"] for each in run.report["findings"] if each["kind"] == "slow_rank"] == slow
    assert "ranks 0-1 share a GPU" in run.stderr
