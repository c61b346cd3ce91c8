"""Runtime calls are seen however a program came by its libcudart, and they reach that very one."""

import shutil
import sys

import pytest

from support.fakes import build

WORK = r"""
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include "fake.h"

int cudaMadeUpForTests(void);

int main(void)
{
    void *memory;
    int version, given = 41, taken = 0, status = cudaSetDevice(1);
    status |= cudaMalloc(&memory, sizeof given);
    status |= cudaMemcpy(memory, &given, sizeof given, cudaMemcpyHostToDevice);
    status |= cudaLaunchKernel("gemm", (dim3){2, 3, 4}, (dim3){5, 6, 7}, NULL, 0, NULL);
    status |= cudaMemcpy(&taken, memory, sizeof taken, cudaMemcpyDeviceToHost);
    status |= cudaRuntimeGetVersion(&version);
#ifdef NEWER
    status |= cudaMadeUpForTests() != FAKE_MADE_UP;
#endif
    char *path = realpath(cudaGetErrorString(FAKE_WHERE), NULL);
    printf("%d %d %d %s\n", status, taken, version / 1000, path);
    free(path);
    return fflush(stdout);
}
"""
CALLS = ["--measure", "gpu,calls", "--start", "call:cudaMalloc"]
SEEN = {"cudaMalloc": 1, "cudaMemcpy": 2, "cudaLaunchKernel": 1, "cudaRuntimeGetVersion": 1}
RUNS_PLUGINS = "import ctypes, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path).main()"
each_major = pytest.mark.parametrize("major", [12, 13])


def runtime_calls(run):
    return {name: count for name, count in run.calls.items() if name in SEEN}


def wheel(lab, folder, major):
    """Like PyTorch's: a library whose DT_RPATH leads to its own libcudart."""
    flags = ["-shared", "-fPIC", "-DNEWER", "-Wl,-z,now,--disable-new-dtags,-rpath,$ORIGIN/own"]
    plugin = lab.but(runtime=major).compile(WORK, link=["cudart"], flags=flags)
    soname = f"libcudart.so.{major}"
    (folder / "own").mkdir(parents=True)
    own = shutil.copy(build.runtime(major) / soname, folder / "own" / soname)
    plugin = shutil.copy(plugin, folder / "plugin.so")
    return plugin, own


@each_major
def test_calls_are_seen_despite_rpath_and_reach_the_wheels_own_runtime(lab, tmp_path, major):
    plugin, own = wheel(lab, tmp_path / "wheel", major)
    run = lab.but(runtime=major).wrap(sys.executable, "-c", RUNS_PLUGINS, plugin, options=CALLS)
    assert (run.status, run.stdout) == (0, f"0 41 {major} {own}\n"), run
    assert (runtime_calls(run), run.kernels) == (SEEN, {"gemm": 1})
    assert run.process["warnings"] == []


def test_a_runtime_that_auditwheel_renamed_is_the_one_that_is_reached(lab, tmp_path):
    renamed = tmp_path / "libcudart-9335f6a2.so.13.0"
    (tmp_path / "exports").write_text("libcudart.so.13 { global: cuda*; local: *; };")
    shared = ["-shared", "-fPIC", *build.include_flags()]
    naming = f"-Wl,-soname,{renamed.name},--version-script=exports"
    build.cc(*shared, build.HERE / "runtime.c", naming, "-o", renamed, cwd=tmp_path)
    (tmp_path / "plugin.c").write_text(WORK)
    build.cc(*shared, "plugin.c", renamed, "-Wl,-rpath,$ORIGIN", "-o", "plugin.so", cwd=tmp_path)
    run = lab.wrap(sys.executable, "-c", RUNS_PLUGINS, "./plugin.so", options=CALLS)
    assert (run.stdout, runtime_calls(run)) == (f"0 41 13 {renamed}\n", SEEN)


def test_two_majors_in_one_process_each_keep_their_own_runtime(lab, tmp_path):
    (old, old_own), (new, new_own) = (wheel(lab, tmp_path / str(n), n) for n in (12, 13))
    run = lab.wrap(sys.executable, "-c", RUNS_PLUGINS, old, new, options=CALLS)
    assert run.stdout == f"0 41 12 {old_own}\n0 41 13 {new_own}\n", run
    assert runtime_calls(run) == {name: 2 * count for name, count in SEEN.items()}


@each_major
def test_a_linked_runtime_is_seen_under_wrap_and_from_the_path(lab, major):
    lab = lab.but(runtime=major)
    program = lab.compile(WORK, link=["cudart"])
    expected = f"0 41 {major} {build.runtime(major)}/libcudart.so.{major}\n"
    for run in (
        lab.wrap(program, options=CALLS),
        lab.measure(program, runtime=True, measure="gpu,calls", start="call:cudaMalloc"),
    ):
        assert (run.status, run.stdout) == (0, expected), run
        assert (runtime_calls(run), run.kernels) == (SEEN, {"gemm": 1})


def test_the_runtime_proxy_is_clean_under_the_sanitizers(every_lab):
    program = every_lab.compile(WORK, link=["cudart"])
    run = every_lab.measure(program, runtime=True, measure="gpu,calls", start="call:cudaMalloc")
    assert (run.status, run.stderr, runtime_calls(run)) == (0, "", SEEN)


def test_a_runtime_that_is_opened_and_probed_by_hand_is_seen(lab):
    script = """
from ctypes import *
print(hasattr(CDLL(None), "cudaMalloc"), hasattr(CDLL("libcuda.so.1"), "cudaMalloc"))
runtime = CDLL("libcudart.so.13")
print(hasattr(runtime, "cudaGraphLaunch"), runtime.cudaMadeUpForTests())
print(runtime.cudaSetDevice(0), runtime.cudaMalloc(byref(c_void_p()), c_size_t(8)))
"""
    command = [sys.executable, "-S", "-c", script]
    run = lab.wrap(*command, options=CALLS)
    assert run.stdout == lab.bare(*command).stdout == "False False\nFalse 4242\n0 0\n"
    assert runtime_calls(run) == {"cudaMalloc": 1}


def test_a_runtime_that_is_loaded_globally_and_probed_is_seen(lab):
    script = """
from ctypes import *
CDLL("libcudart.so.13", RTLD_GLOBAL)
everything = CDLL(None)
print(hasattr(everything, "cudaGraphLaunch"), everything.cudaSetDevice(0))
print(everything.cudaMalloc(byref(c_void_p()), c_size_t(8)))
"""
    run = lab.wrap(sys.executable, "-S", "-c", script, options=CALLS)
    assert (run.stdout, runtime_calls(run)) == ("False 0\n0\n", {"cudaMalloc": 1})


def test_rtld_next_keeps_its_meaning_behind_the_preloaded_dlsym(lab):
    source = r"""
    #include <dlfcn.h>
    #include <stdio.h>
    int getpagesize(void) { return 1 + ((int (*)(void))dlsym(RTLD_NEXT, "getpagesize"))(); }
    int main(void)
    {
        printf("%d %d\n", getpagesize() % 4096, !dlsym(RTLD_NEXT, "no") && dlerror());
    }
    """
    plugin = lab.compile(source, link=(), flags=["-shared", "-fPIC", "-Wl,-Bsymbolic"])
    run = lab.wrap(sys.executable, "-S", "-c", RUNS_PLUGINS, plugin, options=CALLS)
    assert (run.status, run.stdout) == (0, "1 1\n")


def test_a_static_runtime_is_measured_and_wrap_says_what_it_missed(lab):
    program = lab.compile(WORK, link=["cudart_static"])
    run = lab.wrap(program, options=["--measure", "gpu,calls"])
    assert (run.status, run.stdout) == (0, lab.bare(program).stdout)
    assert (runtime_calls(run), run.kernels) == ({}, {"gemm": 1})
    assert run.calls["cuLaunchKernel"] == 1
    assert "only driver calls were seen" in run.stderr


def test_a_variable_names_the_real_runtime(lab, tmp_path):
    chosen = shutil.copy(build.runtime() / "libcudart.so.13", tmp_path / "chosen.so")
    program, variables = lab.compile(WORK, link=["cudart"]), {"CUSHIM_REAL_LIBCUDART": chosen}
    for run in (
        lab.wrap(program, options=CALLS, env=variables),
        lab.measure(program, runtime=True, env=variables),
    ):
        assert (run.status, run.stdout) == (0, f"0 41 13 {chosen}\n"), run


def test_the_runtimes_entry_point_lookups_give_measured_functions(lab):
    source = r"""
    #include <cuda_runtime_api.h>
    #include <dlfcn.h>
    #include "program.h"
    int main(void)
    {
        __typeof__(cuLaunchKernel) *plain, *per_thread, *none;
        enum cudaDriverEntryPointQueryResult outcome;
        CHECK(cudaSetDevice(0));
        CHECK(cudaGetDriverEntryPointByVersion("cuLaunchKernel", (void **)&plain, 12000, 0, NULL));
        CHECK(cudaGetDriverEntryPoint("cuLaunchKernel", (void **)&per_thread, 2, NULL));
        CHECK(cudaGetDriverEntryPoint("cuNo", (void **)&none, 0, &outcome));
        CHECK(plain(kernel("a"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        CHECK(per_thread(kernel("b"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        printf("%d %d %d %d\n", plain == cuLaunchKernel,
               per_thread == dlsym(RTLD_DEFAULT, "cuLaunchKernel_ptsz"), !none, outcome);
    }
    """
    program = lab.compile(source, link=["cudart", "cuda"])
    run = lab.wrap(program, options=["--measure", "gpu,calls"])
    assert run.stdout == lab.bare(program).stdout == "1 1 1 1\n"
    assert (run.calls["cuLaunchKernel"], run.calls["cuLaunchKernel_ptsz"]) == (1, 1)


# It looks up the whole driver and initialises it. The private tables that it wants next are not
# in the fake, so what can be compared is how far it comes and how it fails.
USES_NVIDIAS = r"""
#include <cuda_runtime_api.h>
#include "program.h"

int main(void)
{
    int count = -1, driver = 0, runtime = 0;
    use_device(0);
    cudaDriverGetVersion(&driver);
    cudaRuntimeGetVersion(&runtime);
    cudaError_t status = cudaGetDeviceCount(&count);
    printf("%d %d %d %s %d %d\n", driver, runtime, count, cudaGetErrorName(status),
           cudaGetLastError(), counter(FAKE_INITS));
}
"""


@pytest.mark.parametrize("version", ["11.8", "12.2", "12.8", "13.0"])
def test_nvidias_runtime_behaves_the_same_over_the_proxies(lab, tmp_path, version):
    library = build.headers(version).runtime_library
    program = lab.compile(USES_NVIDIAS, flags=["-Wl,--no-as-needed", library])
    (tmp_path / "real").mkdir()
    (tmp_path / "real" / library.name).symlink_to(library)
    path = {"LD_LIBRARY_PATH": f"{tmp_path / 'real'}:{build.driver()}"}
    bare = lab.bare(program, env=path)
    run = lab.wrap(program, env=path, options=["--measure", "calls", "--start", "context"])
    assert bare.stdout.startswith("13000 ") and bare.stdout.endswith(" 2\n"), bare
    assert (run.status, run.stdout) == (0, bare.stdout)
    lookups = sum(count for name, count in run.calls.items() if "cuGetProcAddress" in name)
    assert lookups > 300
    assert run.calls["cudaGetDeviceCount"] == 1
    assert run.calls["cuGetExportTable"] >= 1
