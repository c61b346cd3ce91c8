"""A plugin is called at safe times, with typed arguments, and a bad one is refused."""

import re
import sys

import pytest

from support.fakes import build
from support.paths import EXAMPLES
from support.scripted import check_clean, everywhere, lab_at, measure, on_fakes, ran, warnings, wrap

TALKER = r"""
#include <cuda.h>
#include <cushim_arguments.h>
#include <cushim_plugin.h>
#include <stdio.h>

static void tell(const char *what, const struct cushim_window *window)
{
    CUcontext context = NULL;
    CUdeviceptr memory;
    cuCtxGetCurrent(&context);
    int status = cuMemAlloc(&memory, 7);
    printf("%s %u: context %d, idle %u, own call %d\n", what, window->number,
           context && context == window->context, window->gpu_is_idle, status);
}
static void opened(const struct cushim_window *window) { tell("opened", window); }
static void closed(const struct cushim_window *window) { tell("closed", window); }
CUSHIM_PLUGIN(opened, closed);

#ifndef QUIET
CUSHIM_BEFORE(cuLaunchKernel) { printf("launch of %lu\n", *(uint64_t *)call->kernelParams[0]); }
CUSHIM_AFTER(cuMemAlloc) { printf("allocated %zu: %d\n", call->bytesize, !result && *call->dptr); }
#endif
"""
OPENED, CLOSED = (f"{edge} {{}}: context 1, idle 1, own call 0" for edge in ("opened", "closed"))


def plugin(lab, source=TALKER, *, link=("cuda",), flags=(), cxx=False):
    include = build.proxies("12.2").path / "src" / "include"
    flags = ["-shared", "-fPIC", f"-I{include}", *flags]
    return lab.compile(source, link=link, flags=flags, cxx=cxx, name="plugin")


@everywhere
def test_a_plugin_hears_of_each_window_and_of_its_calls(lab, place):
    script = "allocate; launch a 1 1; launch a 1 2; allocate; launch a 1 3; allocate; launch a 2 4"
    settings = {"start": "launch:2", "stop": "launch:2", "repeat": "2"}
    run = measure(lab, place, script, **settings, plugin=plugin(lab_at(lab, place)))
    check_clean(run, 5)
    assert run.stdout.splitlines() == [
        OPENED.format(1),
        "launch of 2000",
        "allocated 4096: 1",
        "launch of 3000",
        CLOSED.format(1),
        OPENED.format(2),
        "launch of 4000",
        "5 kernels ran",
        CLOSED.format(2),
    ]
    assert (run.kernels, run.calls["cuMemAlloc_v2"]) == ({"a": 3}, 1)


def test_a_plugin_may_be_written_in_cxx(lab):
    run = wrap(lab, "fake", "launch a 1 9", f"--measure none --plugin {plugin(lab, cxx=True)}")
    assert (run.status, run.kernels, run.calls, warnings(run)) == (0, {}, {}, "")
    assert run.stdout.startswith(f"{OPENED.format(1)}\nlaunch of 9000\n")


@everywhere
def test_a_plugin_is_not_called_during_capture(lab, place):
    script = "load a; capture; push r; launch a; instantiate; replay 1; pop"
    quiet = plugin(lab_at(lab, place), flags=["-DQUIET"])
    run = measure(lab, place, script, start="nvtx:r", stop="nvtx:r", plugin=quiet)
    check_clean(run, 1)
    assert [line for line in run.stdout.splitlines() if "context" in line] == [
        OPENED.format(1),
        CLOSED.format(1),
    ]


COUNTER = r"""
#include <cushim_plugin.h>
#include "program.h"
static void count(const struct cushim_window *window)
{
    printf("edge %u at %d\n", window->number, counter(FAKE_KERNELS));
}
CUSHIM_PLUGIN(count, count);
"""


@on_fakes
def test_no_racing_launch_is_on_the_wrong_side_of_an_edge(lab, place):
    settings = {"start": "launch:11", "stop": "launch:10", "repeat": "100", "measure": "none"}
    counter = plugin(lab_at(lab, place), COUNTER)
    run = measure(lab, place, "race 4 2500; join", **settings, plugin=counter, timeout=240)
    check_clean(run, 2500)
    edges = [(int(n), int(at)) for n, at in re.findall(r"edge (\d+) at (\d+)", run.stdout)]
    assert edges == [(n, at) for n in range(1, 101) for at in (20 * n - 10, 20 * n)]


FUTURE = "const unsigned cushim_plugin[8] = {2};"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "there is no plugin at"),
        ("text", "is not a library with a CUSHIM_PLUGIN"),
        ("int nothing;", "is not a library with a CUSHIM_PLUGIN"),
        (FUTURE, "is a plugin of version 2, not 1"),
        (f"{TALKER} void cushim_after_cuNothing(void) {{}}", "hooks cuNothing"),
    ],
    ids=["missing", "text", "no-plugin", "version", "hook"],
)
def test_a_bad_plugin_is_refused_before_the_program_starts(lab, source, message):
    path = {None: lab.folder / "absent.so", "text": __file__}.get(source) or plugin(lab, source)
    run = lab.wrap("echo", "started", options=["--plugin", path])
    assert (run.status, run.stdout) == (2, "")
    assert message in run.stderr


def test_without_wrap_a_bad_plugin_costs_one_warning(lab):
    run = measure(lab, "fake", "launch a 2", plugin=plugin(lab, FUTURE))
    assert (run.status, run.kernels) == (0, {"a": 2})
    assert run.stderr.count("is not a plugin of version 1") == 1


def test_the_example_plugin_times_a_windows_kernels(lab):
    library = plugin(lab, EXAMPLES / "kernel_clock.c", link=("cupti",))
    options = f"--measure none --plugin {library} --start launch:3 --stop launch:4"
    run = wrap(lab, "fake", "launch a 10 5", options)
    assert (run.status, ran(run)) == (0, 10)
    assert "window 1 had 4 kernels, 20000 ns, 4 threads" in run.stderr


def test_the_example_plugin_collects_data_under_pytorch(gpu):
    library = plugin(gpu.but(cupti="13.0"), EXAMPLES / "kernel_clock.c", link=("cupti",))
    options = ["--measure=none", f"--plugin={library}", "--start=launch:1000", "--stop=launch:500"]
    run = gpu.wrap(sys.executable, EXAMPLES / "train.py", options=options, timeout=240)
    print(run.stderr)
    assert (run.status, warnings(run)) == (0, ""), run
    assert re.search(r"window 1 had 500 kernels, [1-9]\d{5,} ns, [1-9]\d+ threads", run.stderr)
