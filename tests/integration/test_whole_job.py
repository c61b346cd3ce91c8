"""Every process of a job is measured or named, and `wrap` says truly what became of the job."""

import os
import re
import shlex
import shutil
import signal
import sys
from contextlib import suppress

import pytest

from support.fakes import pm
from support.lab import CUSHIM, report_of, wait_for
from support.scripted import command
from support.vendored import cushim_run

KEEP_PATH = 'env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH"'
AFTER_GO = "until [ -e go ]; do sleep 0.02; done"


def words(lab, script):
    return shlex.join(map(str, command(lab, script)))


def launches(folder):
    return sorted(each["launches"] for each in report_of(folder)["processes"])


@pytest.fixture
def temporary(lab):
    """Variables that give the job a temporary folder of its own. Its survivors are ended."""
    (lab.folder / "tmp").mkdir()
    yield {"TMPDIR": lab.folder / "tmp"}
    (lab.folder / "go").touch()
    for run in lab.runs:
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)


@pytest.mark.parametrize("launcher", ["wrap", "cushim-run"])
def test_a_worker_that_keeps_only_the_library_path_is_measured_by_the_jobs_options(lab, launcher):
    script = f"{words(lab, 'launch a 100')}; {KEEP_PATH} {words(lab, 'launch b 10')}; true"
    how = {"options": ["--start", "launch:3"]}
    if launcher == "wrap":
        run = lab.wrap("sh", "-c", script, **how)
    else:
        run = lab.launch(cushim_run(), "sh", "-c", script, **how)
    assert launches(run.output) == [8, 98], run
    assert len({each["job"] for each in run.report["processes"]}) == 1
    assert run.stderr.count("its NVTX ranges are not seen") == 1


def test_a_command_that_trims_its_own_environment_is_measured(lab):
    run = lab.wrap("sh", "-c", f"exec {KEEP_PATH} {words(lab, 'launch b 10')}")
    assert run.kernels == {"b": 10}


def test_a_trimmed_workers_counters_are_the_jobs(lab):
    path = f"{pm.library('13.0')}:{lab.environment()['LD_LIBRARY_PATH']}"
    options = ["--measure", "counters", "--sample-rate", "2kHz"]
    script = f"{KEEP_PATH} {words(lab, 'launch b 2; sleep 300')}"
    run = lab.wrap("sh", "-c", script, options=options, env={"LD_LIBRARY_PATH": path})
    assert b"rate\x002000\0" in next(run.output.iterdir()).read_bytes(), run
    assert "Not measured" not in run.stderr and "still running" not in run.stderr


def test_a_worker_whose_settings_cannot_be_found_again_says_so(lab):
    run = lab.launch(cushim_run(), "sh", "-c", f"exec {KEEP_PATH} {words(lab, 'launch b')}")
    assert run.stdout == "1 kernels ran\n"
    assert "without its job's CUSHIM_* variables" in run.stderr


@pytest.mark.parametrize("after", [0, 3])
def test_a_brief_worker_that_loses_the_library_path_is_named(lab, after):
    bare_path = shlex.quote(lab.environment()["LD_LIBRARY_PATH"])
    worker = f"env -i LD_LIBRARY_PATH={bare_path} {words(lab, 'launch b 10; sleep 200')}"
    run = lab.wrap(
        "sh", "-c", f"{words(lab, 'launch a 100')}; sleep {after}; {worker} & echo $!; wait"
    )
    (pid,) = re.findall(r"^\d+$", run.stdout, re.MULTILINE)
    assert (
        f"Not measured: 1 process loaded the CUDA driver without the proxy: {pid} (" in run.stderr
    )
    assert "LD_LIBRARY_PATH was replaced" in run.stderr
    assert launches(run.output) == [100]


def test_a_process_that_opens_the_driver_by_its_path_is_named_beside_those_measured(lab):
    opens = "import ctypes, sys, time; ctypes.CDLL(sys.argv[1]).cuInit(0); time.sleep(0.3)"
    worker = shlex.join([sys.executable, "-c", opens, str(lab.libraries[0] / "libcuda.so.1")])
    run = lab.wrap("sh", "-c", f"{words(lab, 'launch a; sleep 300')}; {worker}")
    assert "Not measured: 1 process " in run.stderr and "by a full path" in run.stderr


def test_another_jobs_process_is_not_named(lab):
    run = lab.wrap(*command(lab, "launch a; wait"), wait=False)
    run.wait_for_output("waiting")
    assert lab.bare(*command(lab, "launch b; sleep 300")).status == 0
    lab.bare("sleep", "60", wait=False)
    assert "Not measured" not in run.wait().stderr and "still running" not in run.stderr


DAEMON = """
import os, sys
if os.fork(): os._exit(0)
os.setsid()
if os.fork(): os._exit(0)
os.execvp("sh", ["sh", "-c", sys.argv[1]])
"""


@pytest.mark.parametrize("way", ["background", "daemon"])
def test_workers_that_outlive_the_command_are_named_and_go_on_being_measured(lab, temporary, way):
    # The proxy does not have this name, which only the job's link to the driver can give.
    lab = lab.but(driver="new")
    late = lab.compile("int cuMadeUpForTests(void);\nint main(void) { cuMadeUpForTests(); }")
    worker = f"{AFTER_GO}; {late} && {words(lab, 'launch a 7')}; touch done"
    starts = (
        ["sh", "-c", f"({worker}) &"]
        if way == "background"
        else [sys.executable, "-c", DAEMON, worker]
    )
    run = lab.cushim("wrap", *starts, env=temporary)
    assert "of the job" in run.stderr and "still running" in run.stderr, run
    assert "nothing was recorded" not in run.stderr and "cushim report cushim-1\n" in run.stderr

    # Another job neither takes its output folder, nor clears its links away.
    assert "cushim-2" in lab.cushim("wrap", *command(lab, "launch b"), env=temporary).stderr
    (lab.folder / "go").touch()
    wait_for((lab.folder / "done").exists)
    assert launches(lab.folder / "cushim-1") == [7]

    def is_cleared_away():
        lab.wrap("true", env=temporary)
        return not os.listdir(temporary["TMPDIR"])

    wait_for(is_cleared_away, 20)


def test_a_summary_says_that_more_may_come(lab, temporary):
    run = lab.wrap("sh", "-c", f"{words(lab, 'launch a')}; sleep 60 &", env=temporary)
    assert re.search(r"is still running: \d+ \(sleep 60\).* more may be recorded", run.stderr), run


@pytest.mark.parametrize(
    ("options", "move", "where"),
    [
        ([], "mv cushim-1 kept", "kept"),
        (["-o", "out"], "cd ..; mv work renamed", "out"),
        (["-o", "{work}/out"], "cd ..; mv work renamed", "renamed/out"),
    ],
)
def test_a_recording_is_followed_when_its_folder_is_renamed(lab, options, move, where):
    (work := lab.folder / "work").mkdir()
    wrap = [*CUSHIM, "wrap", *(each.format(work=work) for each in options)]
    script = f"{words(lab, 'launch gemm')}; {move}"
    run = lab.bare("sh", "-c", 'cd work; exec "$@"', "sh", *wrap, "sh", "-c", script)
    assert " gemm\n" in run.stderr and run.stderr.endswith(f"{where}\n"), run
    assert "moved or deleted" not in run.stderr


def test_a_recording_that_is_gone_is_said_to_be_gone(lab):
    run = lab.wrap("sh", "-c", f"{words(lab, 'launch a; wait')}; read line; true", wait=False)
    run.wait_for_output("waiting")
    run.send()
    run.wait_for_output("kernels ran")
    shutil.move(run.output, lab.folder / "elsewhere")
    assert f"began to record in {run.output}, but" in run.wait().stderr
    assert "made no context" not in run.stderr


def test_a_worker_that_chooses_another_folder_is_summed_up(lab):
    run = lab.wrap("env", "CUSHIM_OUTPUT=other", *command(lab, "launch gemm"))
    assert " gemm\n" in run.stderr and run.stderr.endswith(f"{lab.folder}/other\n"), run


@pytest.mark.parametrize("inner", ["wrap", "cushim-run"])
def test_a_job_inside_a_job_is_not_said_to_have_recorded_nothing(lab, temporary, inner):
    launcher = [*CUSHIM, "wrap"] if inner == "wrap" else [cushim_run()]
    run = lab.wrap(*launcher, "-o", "inner", *command(lab, "launch a 3"), env=temporary)
    assert launches(lab.folder / "inner") == [3]
    assert "ran cushim again" in run.stderr and "nothing was recorded" not in run.stderr
