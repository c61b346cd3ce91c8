"""Lookups on a real driver and a real runtime give what they give without the proxies."""

import json
import sys

from support.fakes import build

# Each answer is named by the export that has its address, in the library that the program opened.
LOOKS_UP = """
import json, sys
from ctypes import *
names, questions, cudart = json.load(open("questions"))
driver, runtime = CDLL("libcuda.so.1"), CDLL(cudart)
exports = {cast(driver[name], c_void_p).value: name for name in names if hasattr(driver, name)}

def ask(function, name, *options):
    address, outcome = c_void_p(), c_int(-1)
    status = function(name.encode(), byref(address), *options, byref(outcome))
    return status, outcome.value, exports.get(address.value, address.value and "no export")

runtime.cudaFree(None)
answers = {"dlsym": sorted(exports.values())}
for function in (driver.cuGetProcAddress, driver.cuGetProcAddress_v2,
                 runtime.cudaGetDriverEntryPointByVersion):
    answers[function.__name__] = [ask(function, n, v, c_uint64(f)) for n, v, f in questions]
answers["latest"] = [ask(runtime.cudaGetDriverEntryPoint, n, c_uint64(f)) for n, _, f in questions]
print(json.dumps(answers))
"""


def test_dlsym_and_every_lookup_give_the_real_drivers_answer(gpu):
    names = {*build.driver_exports(), *gpu.proxies.manifest["driver"]["entry_points"], "cuNo"}
    questions = [
        (name, asked, 2 if per_thread else 1)
        for name, per_thread, version, _ in build.lookup_rows()
        for asked in (version - 1, version)
    ]
    questions += [("cuNo", 12000, 0), ("", 12000, 0), ("cuInit", 99000, 0), ("cuInit", 12000, 9)]
    cudart = str(build.headers("13.0").runtime_library)
    (gpu.folder / "questions").write_text(json.dumps([sorted(names), questions, cudart]))

    bare = gpu.bare(sys.executable, "-c", LOOKS_UP)
    assert bare.status == 0, bare
    expected = json.loads(bare.stdout)
    for answers in ("cuGetProcAddress_v2", "cudaGetDriverEntryPointByVersion", "latest"):
        assert [0, 0, "cuLaunchKernel_ptsz"] in expected[answers]
    for measure in ("gpu", "calls"):
        options = ["--measure", measure, "--start", "context"]
        run = gpu.wrap(sys.executable, "-c", LOOKS_UP, options=options)
        assert json.loads(run.stdout) == expected
    assert run.calls["cudaGetDriverEntryPoint"] == len(questions)
