"""A measured run on the fakes gives the work that the program is known to do."""

import pytest

from support.fakes import build
from support.scripted import measure

WORK = r"""
#include "program.h"

int main(void)
{
    CUcontext first = use_device(0);
    CUfunction gemm = kernel("gemm"), relu = kernel("_Z4reluPf");
    for (int i = 0; i < 10; i++) {
        launch(gemm, 30 * US);
        launch(relu, 2 * US);
    }
    static char host[4000];
    CUdeviceptr a, b;
    CHECK(cuMemAlloc(&a, sizeof host));
    CHECK(cuMemAlloc(&b, sizeof host));
    CHECK(cuMemcpyHtoD(a, host, 4000));
    CHECK(cuMemsetD8(a, 7, 300));
    CHECK(cuMemcpyPeer(b, first, a, first, 2000));
    CHECK(cuMemcpyDtoH(host, b, 1000));

    CUstream stream = new_stream();
    CUgraph graph;
    CUgraphExec replay;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_on(stream, kernel("node"), 5 * US);
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiate(&replay, graph, 0));
    for (int i = 0; i < 3; i++) {
        CHECK(cuGraphLaunch(replay, stream));
    }
    printf("%d %d\n", host[299], host[300]);
    print_result();
}
"""


def check_work(lab):
    program = lab.compile(WORK)
    bare, run = lab.bare(program), lab.measure(program)
    assert bare.stdout.startswith("7 0\n23 kernels"), bare
    assert (run.status, run.stdout, run.stderr) == (0, bare.stdout, "")
    process = run.process
    assert (process["complete"], process["warnings"]) == (True, [])
    assert [(row["name"], row["count"], row["total_ns"]) for row in process["kernels"]] == [
        ("gemm", 10, 300_000),
        ("relu(float*)", 10, 20_000),
        ("node", 3, 15_000),
    ]
    assert [row["bytes"] for row in process["copies"]] == [4000, 2000, 1000]
    assert [row["bytes"] for row in process["memsets"]] == [300]
    assert run.calls["cuMemAlloc_v2"] == 2
    assert [row["model"] for row in process["devices"]] == ["Fake GPU 0"]
    assert [(row["launches"], row["kernels"]) for row in process["threads"]] == [(23, 23)]


def test_kernels_copies_and_graphs_are_recorded_exactly(every_lab):
    check_work(every_lab)


@pytest.mark.parametrize("version", sorted(set(build.CUPTI_WHEELS) - {"13.0"}))
def test_every_cupti_version_gives_the_same(lab, version):
    check_work(lab.but(cupti=version))


def test_an_old_driver_gives_the_same(lab):
    check_work(lab.but(driver="old", cupti="12.2", runtime=12))


def test_each_gpu_that_worked_has_its_model_even_once_the_first_part_is_deleted(lab):
    script = "; ".join(["device 1", *["launch a 200; sleep 10"] * 40])
    settings = {"stop": "launch:200", "repeat": "forever", "max_size": "128KiB"}
    run = measure(lab, "fake", script, env={"FAKE_DEVICES": "2"}, **settings)
    assert run.process["dropped_windows"] > 0
    assert [(row["device"], row["model"]) for row in run.process["devices"]] == [(1, "Fake GPU 1")]
    assert "(Fake GPU 1)" in lab.cushim("report", run.output).stdout


def test_threads_that_overtake_each_other_give_no_steps_of_no_time(lab):
    steps = measure(lab, "fake", "race 8 20000; join").process["steps"]
    assert steps is None or steps["p10_ns"] > 0


def test_windows_on_a_few_layers_of_each_step_give_no_steps(lab):
    step = "push forward; " + "launch a; launch b; launch c; " * 4 + "pop; launch d 9; sync; "
    settings = {"start": "nvtx:forward", "stop": "nvtx:forward", "repeat": "3"}
    run = measure(lab, "fake", step * 4 + "sync", **settings)
    assert (run.process["launches"], run.process["steps"]) == (36, None)


def test_an_export_of_windows_alone_says_so_and_no_rank_is_rank_0(lab):
    run = measure(lab, "fake", "launch a", measure="none")
    done = lab.cushim("export", run.output, "--rank", "0", "--format", "chrome", "-o", "out.json")
    assert (done.status, "nothing but its windows" in done.stderr) == (0, True), done
