"""`wrap`, `cushim-run` and the variables take what people type, or say what to type."""

import json
import os
import pwd
import sys

import pytest

from support.lab import CUSHIM, report_of, wait_for
from support.scripted import command, windows
from support.vendored import cushim_run


@pytest.fixture(params=["wrap", "cushim-run"])
def launch(request, lab):
    first = [*CUSHIM, "wrap"] if request.param == "wrap" else [cushim_run()]

    def run(*words, wait=True, **variables):
        return lab.bare(*first, *words, env={"TMPDIR": lab.folder} | variables, wait=wait)

    return run


def test_options_are_taken_in_any_case_and_with_blanks(lab, launch):
    options = {
        "--start": " Launch: 2 ",
        "--stop": "TIME:30 sec",
        "--measure": "GPU,",
        "--ranks": "0, 1",
        "--max-size": "2 GB",
        "--repeat": "Forever",
        "--drain-time": "1m 30s",
        "--delay": "0 s",
    }
    words = [word for pair in options.items() for word in pair]
    run = launch("-o", "out", *words, *command(lab, "launch a 3"), RANK=1)
    assert run.status == 0, run
    run.output = lab.folder / "out"
    assert (windows(run), run.kernels) == ([("launch:2", "exit", 2, 2)], {"a": 2})


@pytest.mark.parametrize(
    ("settings", "launches"),
    [
        ({"start": "LAUNCH:1,000,", "stop": "launch:1_001"}, 1001),
        ({"start": "launch:2k", "stop": "Exit\r", "measure": "gpu calls\r"}, 501),
        ({"start": "Kernel:REGEX:^a$:2,500", "ranks": "[0, 2 - 3]", "max_size": "1 Gi"}, 1),
        ({"start": "STEADY; launch:1", "ranks": "all", "sample_rate": "1.5 kHz"}, 2500),
        ({"ranks": "0-", "metrics": "PCIe, dram,", "drain_time": "2 Minutes"}, 2500),
    ],
)
def test_variables_alone_are_taken_as_typed(lab, settings, launches):
    run = lab.measure(*command(lab, "launch a 2500"), **settings)
    assert run.process["launches"] == launches, run


def test_a_duration_in_parts_is_their_sum(lab):
    run = lab.measure(*command(lab, "launch a; sleep 1500"), stop="time:0.2 sec 300ms")
    (window,) = run.process["windows"]
    assert window["stop"] != "exit" and window["close_ns"] - window["start_ns"] >= 0.5e9


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--start", "30s", "Did you mean 'time:30s'?"),
        ("--start", "launch=5", "Did you mean 'launch:5'?"),
        ("--start", "launch:1,5", "a whole number"),
        ("--stop", "time:1,5s", "it needs a duration"),
        ("--stop", "time:1h30", "it needs a duration"),
        ("--measure", ",", "is not a list of measures"),
        ("--ranks", "-1", "is not a list of ranks"),
    ],
)
def test_what_could_mean_two_things_or_none_is_refused(launch, option, value, message):
    run = launch(f"{option}={value}", "true")
    assert run.status == 2 and message in run.stderr, run


@pytest.mark.parametrize("way", ["options", "variables"])
def test_a_tilde_is_the_users_home_whatever_the_workers_is(lab, launch, way):
    (home := lab.folder / "100%p").mkdir()
    words = ["env", "HOME=/absent", *command(lab, "launch a; wait; launch b")]
    if way == "options":
        run = launch("--output=~/rec", "--start=file:~/go", *words, wait=False, HOME=home)
    else:
        run = launch(*words, wait=False, HOME=home, CUSHIM_OUTPUT="~/rec", CUSHIM_START="file:~/go")
    run.wait_for_output("waiting")
    (home / "go").touch()
    wait_for(lambda: "recording, 1 window" in lab.cushim("status", run.pid).stdout, 10)
    run.wait().output = home / "rec"
    assert run.kernels == {"b": 1} and not (lab.folder / "~").exists()


def test_a_tilde_is_expanded_with_no_launcher(lab):
    lab.measure(*command(lab, "launch a"), output="~/rec", env={"HOME": lab.folder})
    assert report_of(lab.folder / "rec")["processes"][0]["launches"] == 1


def test_a_tilde_may_name_a_user(launch):
    user = pwd.getpwuid(os.geteuid())
    run = launch(f"--start=file:~{user.pw_name}/go", "printenv", "CUSHIM_START")
    assert run.stdout.split() == [f"file:{user.pw_dir}/go"]


def executable(path, content):
    path.write_bytes(content)
    path.chmod(0o755)


def test_a_script_with_no_first_line_for_the_kernel_runs_as_in_a_shell(lab, launch):
    executable(lab.folder / "job", b'echo "$1"; exit 3\n')
    on_path = launch("job", "a b", PATH=f"{lab.folder}:{os.environ['PATH']}")
    for run in (launch("./job", "a b"), on_path):
        assert (run.status, run.stdout) == (3, "a b\n"), run


@pytest.mark.parametrize(
    ("program", "status", "message"),
    [
        ("FOO=1", 127, "`env FOO=... COMMAND`"),
        ("python train.py --lr 3", 127, "Leave out the quotes"),
        ("sec", 127, "join it to the number, as in 30sec"),
        ("GB", 127, "join it to the number"),
        ("./train.py", 126, "Did you mean `python ./train.py`?"),
        ("./foreign", 126, "built for this machine"),
        ("./windows", 127, "dos2unix"),
        ("./plain", 126, "chmod +x"),
    ],
)
def test_a_command_that_cannot_run_gets_its_cure(lab, launch, program, status, message):
    executable(lab.folder / "train.py", b"touch ran\n")
    executable(lab.folder / "foreign", b"\x7fELF\0\0\ntouch ran\n")
    executable(lab.folder / "windows", b"#!/bin/sh\r\ntouch ran\r\n")
    (lab.folder / "plain").touch()
    run = launch(program, "true")
    assert (run.status, message in run.stderr) == (status, True), run
    assert not (lab.folder / "ran").exists()


def test_a_misspelt_variable_is_named_once_for_the_job(lab, launch):
    known = {"CUSHIM_TEST_ANY": 1, "CUSHIM_PRELOADED": "x", "CUSHIM_DOCTOR_TIMEOUT": 9}
    run = launch(*command(lab, "launch a"), CUSHIM_STRAT="launch:3", **known)
    assert run.status == 0 and run.stderr.count("has no variable") == 1, run
    assert "no variable CUSHIM_STRAT (did you mean CUSHIM_START?). It has no effect" in run.stderr


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("CUSHIM_OUT", " (did you mean CUSHIM_OUTPUT?)"),
        ("cushim_ranks", " (did you mean CUSHIM_RANKS?)"),
        ("CUSHIM_DURATION", " (did you mean CUSHIM_STOP?)"),
        ("CUSHIM_BANANA", "."),
    ],
)
def test_a_misspelt_variable_is_named_with_no_launcher(lab, name, meant):
    program, variables = command(lab, "launch a"), {name: 1}
    alone, among = lab.forward(*program, env=variables), lab.measure(*program, env=variables)
    for run in (alone, among):
        assert run.stdout == "1 kernels ran\n" and f"no variable {name}{meant}" in run.stderr, run
    assert "runs unmeasured" in alone.stderr and among.kernels == {"a": 1}
    assert lab.forward(*command(lab, "sleep 0"), env=variables).stderr == ""


def test_doctor_notes_a_misspelt_variable(lab):
    found = json.loads(lab.cushim("doctor", "--json", env={"CUSHIM_CUPIT": "x"}).stdout)
    (finding,) = (each for each in found["findings"] if each["code"] == "misspelt")
    assert found["ok"] and "did you mean CUSHIM_CUPTI?" in finding["text"]


WORKER = """
import ctypes, sys
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
print("ready", flush=True), sys.stdin.read()
"""


def test_secrets_reach_neither_the_recording_nor_status(lab):
    (lab.folder / "w.py").write_text(WORKER)
    given = [
        "--password",
        "hunter2 hunter2",
        "--api-key=hunter2 x",
        "-c",
        "KEY=hunter2 go",
        "-n",
        "8",
    ]
    run = lab.measure(sys.executable, "w.py", *given, wait=False)
    run.wait_for_output("ready")
    (peer,) = json.loads(lab.cushim("status", "--json", run.pid).stdout)
    assert peer["command"].endswith("w.py --password *** --api-key=*** -c KEY=*** go -n 8")
    run.wait()
    (file,) = run.output.iterdir()
    assert b"--password ***" in file.read_bytes() and b"hunter2" not in file.read_bytes()


def test_cushim_run_gives_the_json_that_cushim_gives(lab):
    (lab.folder / "w.py").write_text(WORKER)
    awkward = os.fsdecode(
        b'"\\ \n\x7f \xc3\xa9 \xf0\x9f\x99\x82 \xff \xed\xa0\x80 \xc0\xaf \xe2\x82'
    )
    run = lab.measure(sys.executable, "w.py", awkward, start="manual", env={"RANK": 2}, wait=False)
    run.wait_for_output("ready")
    wait_for(lambda: ".cushim" in lab.cushim("status", run.pid).stdout)
    for request, state in (("status", "armed"), ("start", "recording"), ("stop", "armed")):
        ours = lab.bare(cushim_run(), request, "--json", run.pid)
        assert ours.status == 0 and json.loads(ours.stdout)[0]["state"] == state, ours
        # Only `cushim` reads recordings, and so only it has a verdict.
        (ours,) = json.loads(ours.stdout)
        ours |= {"verdict": None, "verdict_text": None, "culprit": False}
        assert [ours] == json.loads(lab.cushim("status", run.pid, "--json").stdout)
