"""What has been released keeps working. docs/interface.md says what that covers."""

import json

import pytest

from support.lab import wait_for
from support.releases import CUDA, KEPT, RELEASES, release
from support.releases.surface import PARTS, Surface
from support.scripted import command
from support.vendored import folder_for

every_release = pytest.mark.parametrize("commit", RELEASES)

# It uses all that version 1 of the header offers. The generated cushim_arguments.h comes from
# NVIDIA's headers and so is not kept; without it, the two macros stand for it.
PLUGIN = r"""
#include <cuda.h>
#include <cushim_plugin.h>
#include <stdio.h>

#if __has_include(<cushim_arguments.h>)
#include <cushim_arguments.h>
#else
#define CUSHIM_ARGUMENTS_cuMemAlloc_v2 CUdeviceptr *dptr; size_t bytesize;
#define CUSHIM_ARGUMENTS_cuLaunchKernel                                                    \
    CUfunction f; unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ,  \
    sharedMemBytes; CUstream hStream; void **kernelParams, **extra;
#endif

static void tell(const char *edge, const struct cushim_window *window)
{
    CUcontext context = NULL;
    cuCtxGetCurrent(&context);
    printf("%s %u: idle %u, rank %ld, context %d, in %s\n", edge, window->number,
           window->gpu_is_idle, (long)window->rank, context && context == window->context,
           window->recording);
}
static void opened(const struct cushim_window *window) { tell("opened", window); }
static void closed(const struct cushim_window *window) { tell("closed", window); }
CUSHIM_PLUGIN(opened, closed);

CUSHIM_BEFORE(cuLaunchKernel) { printf("launch of %lu\n", *(uint64_t *)call->kernelParams[0]); }
CUSHIM_AFTER(cuMemAlloc) { printf("allocated %zu: %d\n", call->bytesize, !result && *call->dptr); }
"""

RUNTIME_PROGRAM = r"""
#include <cuda_runtime_api.h>

int main(void)
{
    dim3 one = {1, 1, 1};
    for (int i = 0; i < 3; i++) {
        if (cudaLaunchKernel("gemm", one, one, 0, 0, 0)) {
            return 1;
        }
    }
    return cudaDeviceSynchronize();
}
"""


def reported(lab, run):
    assert run.status == 0, run
    assert "cushim[" not in run.stderr, run
    (process,) = json.loads(lab.cushim("report", run.output, "--format=json").stdout)["processes"]
    assert (process["complete"], process["warnings"]) == (True, [])
    return process


def counts(rows):
    return {row["name"]: row["count"] for row in rows}


def check_plugin(lab, include, *options):
    # By its text, so that a changed header is never hidden by a cached build.
    source = f"{PLUGIN}\n#if 0\n{(include / 'cushim_plugin.h').read_text()}#endif\n"
    plugin = lab.compile(source, flags=["-shared", "-fPIC", f"-I{include}"], name="plugin")
    program = command(lab, "launch a 1 1; launch a 1 2; allocate; launch a 1 3; launch a 1 4")
    options = [*options, "--plugin", plugin, "--start=launch:2", "--stop=launch:2"]
    run = lab.wrap(*program, options=options, env={"RANK": 5})
    assert counts(reported(lab, run)["kernels"]) == {"a": 2}
    window = f"1: idle 1, rank 5, context 1, in {run.output}"
    assert [line for line in run.stdout.splitlines() if "kernels ran" not in line] == [
        f"opened {window}",
        "launch of 2000",
        "allocated 4096: 1",
        "launch of 3000",
        f"closed {window}",
    ]


@pytest.mark.parametrize("part", PARTS)
def test_all_that_was_released_is_still_offered(lab, part):
    kept = {
        line for each in RELEASES for line in (KEPT / each / f"{part}.txt").read_text().splitlines()
    }
    assert kept
    lost = Surface(lab, {}, lambda: folder_for(CUDA)).lacks(part, sorted(kept))
    assert not lost, "\n".join(["These were released, and are gone:", *lost])


@every_release
def test_a_plugin_built_with_a_released_header_runs(lab, commit):
    check_plugin(lab, KEPT / commit)


def test_a_plugin_written_for_the_released_header_builds_with_todays(lab):
    check_plugin(lab, folder_for(CUDA) / "src/include")


@every_release
def test_a_released_folder_runs_a_plugin_built_with_its_headers(lab, commit):
    folder = release(commit).generated
    check_plugin(lab, folder / "src/include", "--shim", folder)


@every_release
def test_a_released_folder_measures_under_todays_wrap(lab, commit):
    folder = release(commit).generated
    program = command(lab, "launch a 2; push r; launch b 3; copy; pop; launch a 4")
    run = lab.wrap(*program, options=["--shim", folder, "--start=nvtx:r", "--stop=nvtx:r"])
    process = reported(lab, run)
    assert (counts(process["kernels"]), counts(process["ranges"])) == ({"b": 3}, {"r": 1})
    assert [row["bytes"] for row in process["copies"]] == [4096]
    # The summary needs the job's name and the output folder to have reached the old proxy.
    assert "3 launches, 3 kernels" in run.stderr
    assert f"proxies in {folder}" in run.stderr


@every_release
def test_a_released_folder_sees_runtime_calls_under_todays_wrap(lab, commit):
    lab = lab.but(runtime=12)
    program = lab.compile(RUNTIME_PROGRAM, link=("cudart",))
    run = lab.wrap(program, options=["--shim", release(commit).generated, "--measure=gpu,calls"])
    calls = counts(reported(lab, run)["calls"])
    assert (calls["cudaLaunchKernel"], calls["cuLaunchKernel"]) == (3, 3)


@every_release
def test_todays_wrap_learns_from_a_released_folder_why_nothing_was_recorded(lab, commit):
    options = ["--shim", release(commit).generated, "--ranks=1"]
    run = lab.wrap(*command(lab, "launch a"), options=options)
    assert "the ranks in --ranks" in run.stderr, run


@every_release
def test_todays_commands_steer_a_job_under_a_released_cushim_run(lab, commit):
    launcher = release(commit).vendored / "bin/cushim-run"
    program = command(lab, "launch a; wait; launch b 2; wait; launch c")
    run = lab.launch(launcher, *program, options=["--start=manual"], wait=False)
    for number, request in enumerate(("start", "stop"), 1):
        run.wait_for_output(f"waiting {number}")
        wait_for(lambda: lab.cushim("status", run.pid).status == 0)
        assert lab.cushim(request, run.pid).status == 0
        run.send()
    assert counts(reported(lab, run.wait())["kernels"]) == {"b": 2}
