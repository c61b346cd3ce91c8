"""Unusual programs and machines, in which cushim must do the program no harm."""

import re
import shutil
import sys

import pytest
from elftools.elf.elffile import ELFFile

from support.fakes import build
from support.lab import CUSHIM
from support.scripted import (
    check_clean,
    measure,
    on_fakes,
    ran,
    unsanitized,
    warnings,
)
from support.synthetic import doubling_name

OPENS_A_TABLE = """
import ctypes, os
table = open("table.csv", "w")
assert table.fileno() == 2
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0), cuda.cuCtxSetCurrent(handle)
cuda.cuModuleLoadData(ctypes.byref(handle), b"image")
cuda.cuModuleGetFunction(ctypes.byref(handle), handle, b"a")
cuda.cuLaunchKernel(handle, 1, 1, 1, 1, 1, 1, 0, None, None, None)
table.write("a,b")
"""
CLOSED = ["sh", "-c", 'exec "$@" 2>&-', "sh"]


@pytest.mark.parametrize("inheritable", [False, True], ids=["python", "c"])
def test_a_warning_stays_out_of_a_file_that_took_stderrs_place(lab, inheritable):
    text = OPENS_A_TABLE.replace("assert", f"os.set_inheritable(2, {inheritable}); assert")
    wrap = [*CUSHIM, "wrap", "-o", "out", sys.executable, "-c", text]
    run = lab.but(cupti=None).bare(*CLOSED, *wrap)
    assert (run.status, (lab.folder / "table.csv").read_text()) == (0, "a,b")
    assert "no GPU times" in lab.cushim("report", "out").stdout


def test_a_warning_stays_out_of_such_a_file_without_wrap_too(lab):
    run = lab.but(cupti=None).measure(*CLOSED, sys.executable, "-c", OPENS_A_TABLE)
    assert (run.status, (lab.folder / "table.csv").read_text()) == (0, "a,b")


def test_a_warning_stays_out_of_a_file_that_the_program_opens_after_closing_stderr(lab):
    run = measure(lab.but(cupti=None), "fake", "init; replace-stderr mine; launch a")
    assert (run.status, (lab.folder / "mine").read_text()) == (0, "")


# Writes of our threads wait for as long as the file "stuck" exists.
STUCK_DISK = r"""
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int file, const void *bytes, size_t size)
{
    char name[16];
    prctl(PR_GET_NAME, name);
    while (file > 2 && strncmp(name, "cushim:", 7) == 0 && access("stuck", F_OK) == 0) {
        usleep(10000);
    }
    return syscall(SYS_write, file, bytes, size);
}
"""


def resident_megabytes(run):
    with open(f"/proc/{run.pid}/status") as status:
        return int(re.search(r"VmRSS:\s+(\d+)", status.read())[1]) / 1024


def test_a_stuck_disk_costs_bounded_memory_and_the_loss_is_counted(lab):
    stuck = lab.compile(STUCK_DISK, link=(), flags=["-shared", "-fPIC"])
    work = "launch a 10000 0; sync; sleep 20; " * 90
    script = f"launch a; sync; wait; {work} sleep 500; launch a; sync; wait"
    run = measure(lab, "fake", script, stop="launch:900001", env={"LD_PRELOAD": stuck}, wait=False)
    run.wait_for_output("waiting 1")
    before = resident_megabytes(run)
    (lab.folder / "stuck").touch()
    run.send()
    run.wait_for_output("waiting 2", 240)
    assert resident_megabytes(run) - before < 64
    (lab.folder / "stuck").unlink()
    assert (run.wait().status, ran(run)) == (0, 900002), run
    dropped = run.process["dropped"]
    assert dropped["gpu"] > 0
    assert run.kernels["a"] + dropped["gpu"] in (900001, 900002)
    assert "the disk does not keep up" in warnings(run)


@pytest.mark.parametrize("start", ["launch:2", "kernel:regex:scale<float>", "steady"])
@unsanitized
def test_a_thread_with_the_smallest_stack_is_measured(lab, place, start):
    script = "load _Z5scaleIfEvPT_; small-stack; push r; " + "launch _Z5scaleIfEvPT_ 3; sync; " * 40
    run = measure(lab, place, script + "pop", start=start, measure="gpu,python")
    assert (run.status, ran(run)) == (0, 120), run
    assert run.process["kernels"][0]["count"] > 60


def test_a_thread_with_the_smallest_stack_can_begin_cuda_and_be_warned(lab):
    run = measure(lab.but(cupti=None), "fake", "small-stack; launch a 3")
    assert (run.status, ran(run), run.calls["cuLaunchKernel"]) == (0, 3, 3), run


@on_fakes
def test_a_name_that_doubles_when_demangled_does_not_hang_the_program(lab, place):
    script = f"launch {doubling_name()}; launch _Z5scaleIfEvPT_ 2"
    run = measure(lab, place, script, start="kernel:scale<float>", timeout=20)
    check_clean(run, 3)
    assert run.process["windows"][0]["first_launch"] == 2


# An allocator that marks its blocks, and aborts when it is given another's.
OWN_MALLOC = r"""
#include <stdlib.h>
#include <string.h>
void *__libc_malloc(size_t), *__libc_memalign(size_t, size_t), __libc_free(void *);

void *aligned_alloc(size_t alignment, size_t size)
{
    size_t *block = (size_t *)((char *)__libc_memalign(64, size + 64) + 64);
    block[-1] = 0;
    block[-2] = size;
    return block;
}
void *malloc(size_t size) { return aligned_alloc(64, size); }
void *calloc(size_t count, size_t size) { return memset(malloc(count * size), 0, count * size); }
void free(void *block)
{
    if (block && ((size_t *)block)[-1]) abort();
    if (block) __libc_free((char *)block - 64);
}
void *realloc(void *old, size_t size)
{
    size_t had = old ? ((size_t *)old)[-2] : 0;
    void *block = memcpy(malloc(size), old, had < size ? had : size);
    free(old);
    return block;
}
"""
DEEP_BOUND = """
import ctypes, os
ctypes.CDLL("libstdc++.so.6")
cuda, handle = ctypes.CDLL("libcuda.so.1", os.RTLD_NOW | os.RTLD_DEEPBIND), ctypes.c_void_p()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0), cuda.cuCtxSetCurrent(handle)
cuda.cuModuleLoadData(ctypes.byref(handle), b"image")
cuda.cuModuleGetFunction(ctypes.byref(handle), handle, b"_Z5scalePf")
for _ in range(9):
    cuda.cuLaunchKernel(handle, 1, 1, 1, 1, 1, 1, 0, None, None, None)
"""


@pytest.mark.parametrize("pattern", ["scale", "scale(float*)"])
def test_another_allocator_is_never_given_our_memory_nor_we_its(lab, pattern):
    allocator = lab.compile(OWN_MALLOC, link=(), flags=["-shared", "-fPIC", "-fno-builtin"])
    how = {"start": f"kernel:{pattern}:5", "env": {"LD_PRELOAD": allocator}}
    run = lab.measure(sys.executable, "-c", DEEP_BOUND, **how)
    assert (run.status, run.stderr, sum(run.kernels.values())) == (0, "", 5), run


def test_the_shim_calls_nothing_in_libc_that_allocates_for_it(lab):
    with lab.proxies.core.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        imports = {symbol.name.strip("_") for symbol in symbols if not symbol["st_value"]}
    assert "malloc" in imports
    assert not imports & {"strdup", "strndup", "asprintf", "vasprintf", "getline", "getdelim"}


def test_without_the_demangler_a_pattern_that_needs_it_is_warned_of(lab):
    lib = shutil.copytree(lab.proxies.lib, lab.folder / "lib")
    (lib / "cushim-demangler").unlink()
    variables = {"LD_LIBRARY_PATH": lab.environment([lib])["LD_LIBRARY_PATH"]}
    run = measure(lab, "fake", "launch _ZN2ns4gemmEv", start="kernel:ns::gemm", env=variables)
    assert (run.status, run.stderr.count("triggers see only mangled names")) == (0, 1)
    assert "the process had no demangler" in warnings(run)


HOOK = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
__attribute__((constructor)) static void find_own_file(void)
{
    printf("hook %s\n", access(getenv("LD_PRELOAD"), R_OK) == 0 ? "found" : "lost");
    fflush(stdout);
}
"""
RUNTIME_CALL = (
    "#include <cuda_runtime_api.h>\nint main(void) { return cudaFree(0) || cudaFree(0); }"
)


def test_a_preloaded_hook_reads_its_own_path_while_children_are_still_measured(lab):
    hook = lab.compile(HOOK, link=(), flags=["-shared", "-fPIC"])
    program = lab.compile(RUNTIME_CALL, link=("cudart",))
    parent = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"]
    options = ["--measure", "calls", "--start", "context"]
    run = lab.wrap(*parent, program, options=options, env={"LD_PRELOAD": hook})
    assert (run.status, set(run.stdout.splitlines())) == (0, {"hook found"}), run
    assert run.calls["cudaFree"] >= 1


UPGRADES = r"""
#include <dlfcn.h>
int main(int count, char **words)
{
    int version;
    for (int i = 0; i < 2; i++) {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW);
        ((int (*)(int *))dlsym(driver, "cuDriverGetVersion"))(&version);
        dlclose(driver);
        dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
    }
}
"""


@pytest.mark.parametrize("how", ["measure", "forward"])
@pytest.mark.parametrize(("second", "warned"), [("new", 1), ("current", 0)])
def test_a_second_driver_that_we_do_not_follow_is_warned_of(lab, how, second, warned):
    path = build.driver(second) / "libcuda.so.1"
    run = getattr(lab, how)(lab.compile(UPGRADES, link=()), path)
    assert (run.status, run.stderr.count("set CUSHIM_REAL_LIBCUDA")) == (0, warned), run


def test_a_gpu_that_cupti_13_dropped_gets_cupti_12(lab):
    both = f"{lab.environment()['LD_LIBRARY_PATH']}:{build.cupti('12.8')}"
    variables = {"FAKE_CAPABILITY": 70, "LD_LIBRARY_PATH": f"{lab.proxies.lib}:{both}"}
    run = measure(lab, "fake", "launch a 3", env=variables)
    check_clean(run, 3)
    assert b"libcupti.so.12" in next(run.output.iterdir()).read_bytes()


def test_a_gpu_that_cupti_13_dropped_is_not_advised_to_install_it(lab):
    run = measure(lab, "fake", "launch a 3", env={"FAKE_CAPABILITY": 70})
    assert "does not support GPUs before Turing" in run.stderr
    assert re.findall(r"cushim\[(cu\d+)\]", run.stderr) == ["cu12"]
