"""`cushim-run` does what `wrap`, `start`, `stop` and `status` do."""

import os
import re
import shutil
import signal
import sys

import pytest

from cushim.headers import pinned_versions
from support.fakes import build
from support.scripted import SOURCE, check_clean, command, wait_for_state, windows
from support.vendored import cushim_run, folder_for

NEWEST = str(pinned_versions()[-1])
PROBES = r"""
#include <dlfcn.h>
#include "program.h"

int main(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    const char *names[] = {"cuInit", "cuFuncGetName", "cuCtxSynchronize_v2", "cuMadeUpForTests"};
    for (int i = 0; i < 4; i++) {
        printf("%s %d\n", names[i], dlsym(driver, names[i]) != NULL);
    }
    use_device(0);
    launch(kernel("gemm"), US);
#ifdef LINKS
    int cuMadeUpForTests(void);
    printf("%d %d\n", cuMadeUpForTests(), cuCtxSynchronize_v2(NULL));
#endif
    return cuCtxSynchronize();
}
"""


@pytest.mark.parametrize("version", ["11.8", NEWEST])
@pytest.mark.parametrize("driver", ["old", "new"])
def test_the_oldest_and_newest_proxies_work_over_older_and_newer_drivers(lab, version, driver):
    lab = lab.but(driver=driver, cupti="12.2", runtime=None)
    program = lab.compile(PROBES, flags=["-DLINKS", "-Wl,-z,now"] if driver == "new" else [])
    bare, run = lab.bare(program), lab.launch(cushim_run(version), program)
    assert (run.status, run.stdout, run.kernels) == (0, bare.stdout, {"gemm": 1}), run
    assert run.process["warnings"] == []
    assert run.stdout.count(" 1\n") == (4 if driver == "new" else 1)


def test_it_takes_each_of_wraps_measuring_options(lab):
    theirs = set(re.findall(r"(?:^  |, )(--[a-z-]+)", lab.cushim("wrap", "--help").stdout, re.M))
    ours = set(re.findall(r"--[a-z-]+", lab.bare(cushim_run(), "--help").stdout))
    assert theirs - ours == {"--help", "--shim", "--no-summary"}


@pytest.mark.parametrize(
    "options",
    [
        "--start=kernel:a,b --start launch:2 -y 1.5 -d0 --stop nvtx:x --repeat forever",
        "--measure gpu,counters --metrics pcie --sample-rate 2kHz --ranks 0-3 --max-size 1GB",
        "--measure calls --drain-time 3s --duration 2",
        "--start call:cudaMalloc",
    ],
)
def test_the_program_gets_the_variables_that_wrap_gives_it(lab, options):
    def settings(run):
        found = dict(entry.partition("=")[::2] for entry in run.stdout.split("\0"))
        assert found.pop("CUSHIM_JOB").startswith(f"{run.pid}-")
        for name in ("CUSHIM_OUTPUT", "CUSHIM_MARKS", "CUSHIM_CUPTI_FOLDERS"):
            found.pop(name, None)
        found["CUSHIM_START"] = found["CUSHIM_START"].split()
        found["LD_LIBRARY_PATH"] = found["LD_LIBRARY_PATH"].split(":")[1:]
        found["LD_PRELOAD"] = [p for p in found.get("LD_PRELOAD", "").split(":") if "12.so" in p]
        ours = ("CUSHIM_", "LD_", "NVTX_", "ASAN_")
        return {name: value for name, value in found.items() if value and name.startswith(ours)}

    how = {"env": {"TMPDIR": lab.folder, "CUSHIM_START": "manual"}}
    shim = ["--shim", folder_for("12.2")]
    wrapped = lab.wrap("env", "-0", options=[*shim, *options.split()], **how)
    launched = lab.launch(cushim_run(), "env", "-0", options=options.split(), **how)
    assert settings(launched) == settings(wrapped)


@pytest.mark.parametrize("name", ["a b", "a:b;$LIB"])
def test_runtime_calls_are_seen_from_a_path_that_the_loader_cannot_take(lab, name):
    folder = shutil.copytree(folder_for("12.2"), lab.folder / name, symlinks=True)
    (lab.folder / "link").symlink_to(folder / "bin/cushim-run")
    lab = lab.but(runtime=12)
    source = """#include <cuda_runtime_api.h>
    int main(void) { void *p; return cudaFree(0) || cudaMalloc(&p, 8); }"""
    options = ["--measure", "calls", "--start", "call:cuInit"]
    run = lab.launch(lab.folder / "link", lab.compile(source, link=["cudart"]), options=options)
    assert run.status == 0 and "ERROR" not in run.stderr, run
    assert run.calls["cudaMalloc"] == 1


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "no command"),
        ("--start", 2, "--start is empty"),
        ("--start lunch:3 touch ran", 2, "--start: "),
        ("--start exit touch ran", 2, "--start: "),
        ("--repeat 0 touch ran", 2, "--repeat: "),
        ("-d soon touch ran", 2, "--duration: "),
        ("--measure=everything touch ran", 2, "--measure: "),
        ("--metrics pcie touch ran", 2, "need --measure"),
        ("--plugin absent.so touch ran", 2, "no plugin at absent.so"),
        ("--strat launch:1 touch ran", 2, "no option --strat"),
        ("-o /dev/null/below touch ran", 2, "cannot record into"),
        ("--stop launch:1 " * 17 + "touch ran", 2, "one trigger too many"),
        ("absent-program", 127, "cannot run 'absent-program'"),
        ("/dev/null", 126, "cannot run"),
        ("start soon", 2, "usage"),
        ("stop 4194304", 1, "no measured process belongs to"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_refused_before_the_program_starts(lab, words, status, message):
    run = lab.bare(cushim_run(), *words.split(), env={"TMPDIR": lab.folder})
    assert (run.status, run.stdout) == (status, "") and message in run.stderr, run
    assert not (lab.folder / "ran").exists()


@pytest.mark.parametrize("request_", ["start", "stop", "status"])
def test_a_request_answers_help(lab, request_):
    run = lab.bare(cushim_run(), request_, "--help")
    assert (run.status, run.stderr) == (0, "") and "start|stop|status [PID]" in run.stdout


def test_ranks_that_may_leave_the_recording_empty_are_announced(lab):
    run = lab.launch(cushim_run(), *command(lab, "launch a"), options=["--ranks", "3"])
    assert "only ranks 3 will record anything" in run.stderr and not run.output.exists(), run
    assert "only ranks" not in lab.launch(cushim_run(), "true").stderr


def test_the_program_keeps_its_arguments_pid_and_end(lab):
    words = ["", "a  b", "*", "$HOME", "--start"]
    script = 'printf "%s|" $$ "$@"; kill -TERM $$'
    run = lab.launch(cushim_run(), "sh", "-c", script, "-", *words)
    assert (run.status, run.stdout.split("|")) == (-signal.SIGTERM, [str(run.pid), *words, ""])


def test_a_links_folder_that_others_can_write_to_is_not_used(lab):
    shared = lab.folder / f"cushim-links-{os.geteuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    run = lab.launch(cushim_run(), "printenv", "LD_LIBRARY_PATH")
    assert run.status == 0 and str(shared) not in run.stdout and not os.listdir(shared)


def test_one_of_two_jobs_is_steered_with_all_of_its_processes(lab):
    program = lab.compile(SOURCE)
    actions = '"$0" "launch a" "sleep 60000"'
    options = ["--start", "manual", "--repeat", "1"]
    job = lab.launch(
        cushim_run(), "sh", "-c", f"{actions} & {actions}", program, options=options, wait=False
    )
    script = "launch b; wait; launch b"
    other = lab.launch(cushim_run(), *command(lab, script), options=options, wait=False)
    wait_for_state(job, "armed", 2)
    wait_for_state(other, "armed")

    def tell(request, pid):
        return lab.bare(cushim_run(), request, pid)

    assert tell("start", job.pid).stdout.count("): recording, 1 window, ") == 2
    assert tell("status", other.pid).stdout == lab.cushim("status", other.pid).stdout
    assert f"{other.pid} (" in lab.bare(cushim_run(), "status").stdout
    assert tell("stop", job.pid).status == 0
    wait_for_state(job, "done", 2)
    again = tell("start", job.pid)
    assert again.status == 1 and "higher --repeat" in again.stderr

    assert tell("start", other.pid).status == 0
    check_clean(other.wait(), 2)
    assert [window[:2] for window in windows(other)] == [("manual", "exit")]


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has a driver")
def test_with_no_driver_the_real_runtime_reports_a_stub_and_the_program_goes_on(lab):
    lab = lab.but(driver=None, cupti=None, runtime=None)
    asks = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).cudaGetDeviceCount(bytes(4)))"
    words = [sys.executable, "-S", "-c", asks, build.headers("13.0").runtime_library]
    image = {"LD_LIBRARY_PATH": folder_for("12.2") / "lib", "CUSHIM_START": "manual"}
    alone, launched = lab.bare(*words, env=image), lab.launch(cushim_run(), *words, env=image)
    assert (alone.stdout, alone.stderr, launched.stdout) == ("34\n", "", "34\n")
    assert "there is no CUDA driver" in launched.stderr
