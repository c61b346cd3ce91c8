"""dlsym and cuGetProcAddress find what they would find without the proxy."""

import json
import shutil
import sys

import pytest

from support.fakes import build

PROBES = r"""
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **names)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    printf("error after loading: %d\n", dlerror() != NULL);
    while (*++names) {
        int found = dlsym(driver, *names) != NULL, error = dlerror() != NULL;
        printf("%s %d %d %d\n", *names, found, error, dlsym(RTLD_DEFAULT, *names) != NULL);
    }
}
"""
CTYPES_PROBES = """
import ctypes, sys
driver = ctypes.CDLL("libcuda.so.1")
print(*(name for name in sys.argv[1:] if hasattr(driver, name)))
"""
# Each answer as its status, its outcome and the export that has its address.
ASKS = """
import json, sys
from ctypes import *
driver = CDLL("libcuda.so.1")
names, questions = json.load(open(sys.argv[1]))
exports = {cast(driver[name], c_void_p).value: name for name in names if hasattr(driver, name)}
exports |= {None: None, 7: "untouched"}

def ask(function, name, version, flags):
    address, outcome = c_void_p(7), c_int(-1)
    text = name and name.encode()
    status = function(text, byref(address), version, c_uint64(flags), byref(outcome))
    return status, outcome.value, exports.get(address.value, "no export")

again = c_void_p()
driver.cuGetProcAddress_v2(b"cuGetProcAddress", byref(again), 12000, c_uint64(0), None)
functions = driver.cuGetProcAddress, driver.cuGetProcAddress_v2, CFUNCTYPE(c_int)(again.value)
print(json.dumps([[ask(function, *question) for function in functions] for question in questions]))
assert driver.cuGetProcAddress_v2(b"cuInit", None, 12000, c_uint64(0), None) == 1
"""
SETUPS = {
    "old driver, new proxy": {"driver": "old", "cupti": "12.2"},
    "new driver, old proxy": {"driver": "new", "cuda": "12.2"},
    "driver newer than any proxy": {"driver": "new"},
}


def every_name(lab):
    names = {*build.driver_exports(), *lab.proxies.manifest["driver"]["entry_points"]}
    return sorted({*names, "cuMadeUpForTests", "cuNoSuchThing"})


@pytest.mark.parametrize("setup", SETUPS.values(), ids=SETUPS)
def test_dlsym_finds_exactly_the_drivers_names(lab, setup):
    lab = lab.but(**setup)
    for command in ([lab.compile(PROBES, link=())], [sys.executable, "-S", "-c", CTYPES_PROBES]):
        bare, wrapped = (run(*command, *every_name(lab)) for run in (lab.bare, lab.wrap))
        assert "cuLaunchKernel" in bare.stdout
        assert (wrapped.status, wrapped.stdout) == (0, bare.stdout)
        assert "loaded the driver's proxy, but" in wrapped.stderr
    found = bare.stdout.split()
    assert ("cuFuncGetName" in found) == ("cuMadeUpForTests" in found) == (lab.driver == "new")


def test_a_program_may_link_to_names_that_the_proxy_lacks(lab):
    lab = lab.but(driver="new", cuda="12.2")
    source = r"""
    #include "program.h"
    int cuMadeUpForTests(void);
    int main(void)
    {
        const char *name;
        use_device(0);
        CHECK(cuFuncGetName(&name, kernel("gemm")));
        launch(kernel(name), US);
        printf("%s %d\n", name, cuMadeUpForTests());
        return cuCtxSynchronize_v2(NULL);
    }
    """
    run = lab.wrap(lab.compile(source, flags=["-Wl,-z,now"]))
    assert (run.status, run.stdout, run.kernels) == (0, "gemm 4242\n", {"gemm": 1})


def test_names_fall_through_to_the_driver_that_the_process_chose(lab, tmp_path):
    """A script that puts another driver first has all its calls go there, the newer ones too."""
    script = (
        "from ctypes import *; driver = CDLL('libcuda.so.1'); driver.cuInit(0);"
        "import sys; chosen = CDLL(sys.argv[1] + '/libcuda.so.1');"
        "print(len({cast(each.cuMadeUpForTests, c_void_p).value for each in (driver, chosen)}))"
    )
    other = shutil.copytree(build.driver("new"), tmp_path / "other")
    lab = lab.but(driver="new", cuda="12.2")
    path = f'"${{LD_LIBRARY_PATH%%{build.driver("new")}*}}{other}"'
    run = lab.wrap(
        "sh", "-c", f'LD_LIBRARY_PATH={path} exec "$@"', "-", sys.executable, "-c", script, other
    )
    assert run.stdout == "1\n", run


def answers(lab, run, questions):
    (lab.folder / "questions").write_text(json.dumps([every_name(lab), questions]))
    done = run(sys.executable, "-S", "-c", ASKS, "questions")
    assert done.status == 0, done
    return json.loads(done.stdout)


@pytest.mark.parametrize(("cuda", "mode"), [("13.0", "forward"), ("12.2", "wrap"), (None, "wrap")])
def test_every_row_of_the_real_drivers_table_resolves(lab, cuda, mode):
    lab, rows = lab.but(cuda=cuda), build.lookup_rows()
    questions = [(name, version, 2 if per_thread else 1) for name, per_thread, version, _ in rows]
    assert len(rows) > 1000
    assert answers(lab, getattr(lab, mode), questions) == [
        [[0, -1, symbol], [0, 0, symbol], [0, 0, symbol]] for *_, symbol in rows
    ]


@pytest.mark.parametrize("driver", ["old", "current"])
def test_other_versions_flags_and_bad_names_get_the_drivers_own_answer(lab, driver):
    lab = lab.but(driver=driver, cupti="12.2")
    names = ["cuLaunchKernel", "cuCtxCreate", "cuFuncGetName", "cuCtxCreate_v2", "cuNo", "", None]
    versions = [-1, 0, 3010, 6050, 11030, 12020, 13000, 99000]
    questions = [(name, at, flags) for name in names for at in versions for flags in (0, 1, 2, 9)]
    bare = answers(lab, lab.bare, questions)
    assert {status for answer in bare for status, _, _ in answer} == {0, 1, 500}
    assert answers(lab, lab.wrap, questions) == bare


def test_a_function_that_was_looked_up_before_the_window_is_measured(lab):
    source = r"""
    #include "program.h"
    int main(void)
    {
        __typeof__(cuLaunchKernel) *found;
        CHECK(cuGetProcAddress("cuLaunchKernel", (void **)&found, 12000, 2, NULL));
        use_device(0);
        for (int i = 0; i < 5; i++) {
            CHECK(found(kernel("gemm"), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
        }
    }
    """
    run = lab.measure(lab.compile(source), start="launch:3")
    loading = {"cuModuleLoadData": 2, "cuModuleGetFunction": 2}
    assert (run.kernels, run.calls) == ({"gemm": 3}, {"cuLaunchKernel_ptsz": 3, **loading})
