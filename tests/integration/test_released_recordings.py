"""What a release records opens whole today, with the types of chunk that no kept recording has."""

import json
import sys

from support import format_1
from support.fakes import pm
from support.lab import wait_for
from support.python_stacks import variables
from support.releases import release

FORMAT_1 = "b257a0a"

PROGRAM = """
import ctypes, os, select, sys

library = ctypes.CDLL(os.environ["TEST_LIBRARY"])
library.begin()
def step():
    library.launch_named(b"gemm", ctypes.c_uint64(1000))
while not select.select([sys.stdin], [], [], 0.01)[0]:
    step()
"""


def test_stacks_and_counters_of_format_1_open_whole(lab):
    launcher = release(FORMAT_1).vendored / "bin/cushim-run"
    env = variables(lab) | {
        "FAKE_PM_FOLDER": lab.folder,
        "CUSHIM_CUPTI_FOLDERS": pm.library(),
        "CUDA_HOME": lab.folder,
        "CUDA_VISIBLE_DEVICES": None,
    }
    options = ["--measure=gpu,counters,python"]
    run = lab.launch(launcher, sys.executable, "-c", PROGRAM, options=options, env=env, wait=False)
    wanted = {format_1.FRAMES, format_1.STACK_CALLS, format_1.SAMPLES}
    wait_for(lambda: any(wanted <= format_1.kinds_in(path) for path in run.output.glob("*")))
    assert run.wait().status == 0, run

    (path,) = run.output.iterdir()
    assert wanted <= format_1.check_whole(path)
    (process,) = json.loads(lab.cushim("report", path, "--format=json").stdout)["processes"]
    assert [row["function"] for row in process["python"]["lines"] if row["launches"]] == ["step"]
    assert process["counters"][0]["first_ns"]
