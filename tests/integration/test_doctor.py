"""`cushim doctor` names each fault and its cure, and survives whatever it loads."""

import json
import os
import shutil
import signal
import sys

import pytest

from cushim.doctor.driver import counter_permission
from cushim.launch import core
from support.fakes import build
from support.lab import wait_for
from support.scripted import command

FULL_PATH = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).cuInit(0)"


def diagnose(lab, *words, **env):
    run = lab.cushim("doctor", "--json", "--", *words, env=env)
    assert "Traceback" not in run.stderr, run
    found = json.loads(run.stdout)
    assert run.status == (0 if found["ok"] else 1) == bool(findings(found)), run
    return found


def findings(found, level="problem"):
    return {each["code"]: each["text"] for each in found["findings"] if each["level"] == level}


def chosen(found, kind):
    (library,) = (each for each in found["libraries"] if each["kind"] == kind and each["chosen"])
    return library


def driver_path():
    return str(build.driver() / "libcuda.so.1")


def made_up_driver(lab, body):
    folder = lab.folder / "made-up"
    folder.mkdir()
    functions = (f"int {name}(void) {{ {body}; }}" for name in ("cuInit", "cuDriverGetVersion"))
    (folder / "driver.c").write_text("#include <unistd.h>\n" + "\n".join(functions))
    build.cc("-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1", cwd=folder)
    return f"{folder}:{build.driver()}"


def test_a_healthy_machine(lab):
    found = diagnose(lab)
    assert (found["ok"], found["driver"]["cuda"]) == (True, "13.0")
    assert found["gpus"] == [
        {"name": f"Fake GPU {i}", "capability": [9, 0], "memory_bytes": 80 << 30} for i in (0, 1)
    ]
    assert chosen(found, "libcuda")["path"] == driver_path()
    cupti = chosen(found, "libcupti")
    assert (cupti["cuda"], cupti["unfit"], cupti["origin"]) == ("13.0", None, "LD_LIBRARY_PATH")
    assert os.path.samefile(cupti["path"], found["trial"]["cupti"])
    assert (found["trial"]["kernels"], found["trial"]["gpu_ns"]) == (1, 1000)


@pytest.mark.parametrize("has_12", [True, False])
def test_a_gpu_before_turing_gets_cupti_12_from_a_driver_for_13(lab, has_12):
    folders = [*lab.libraries, *([build.cupti("12.8")] if has_12 else [])]
    path = ":".join(map(str, folders))
    found = diagnose(lab, FAKE_CAPABILITY=70, LD_LIBRARY_PATH=path, CUDA_HOME=lab.folder)
    cuptis = [each for each in found["libraries"] if each["kind"] == "libcupti"]
    newer = [each for each in cuptis if each["cuda"] == "13.0"]
    assert newer and not any(each["chosen"] for each in newer)
    assert all("cushim[cu12]" in each["unfit"] for each in newer)
    assert not has_12 or chosen(found, "libcupti")["cuda"] == "12.8"
    assert "cu13" not in json.dumps(found["findings"]).replace("nvidia/cu13", "")


def test_the_text_shows_the_same_and_leaves_nothing_behind(lab):
    (temporary := lab.folder / "100%p").mkdir()
    users = {"CUSHIM_OUTPUT": "mine", "CUSHIM_START": "launch:9", "CUSHIM_RANKS": "3"}
    run = lab.cushim("doctor", env={"TMPDIR": temporary, **users})
    assert (run.status, run.stderr) == (0, "")
    for part in ("supports CUDA 13.0", "1: Fake GPU 1", f"* 13.0  {driver_path()}", "(1.00 us)"):
        assert part in run.stdout
    assert run.stdout.endswith("Measuring works.\n")
    assert not [*temporary.iterdir(), *lab.folder.glob("mine")]


@pytest.mark.skipif(bool(core.find_library("libcuda.so.1")), reason="this machine has a driver")
def test_no_driver_but_one_that_the_command_finds(lab):
    found = diagnose(lab.but(driver=None), sys.executable, "-c", FULL_PATH, driver_path())
    assert (set(findings(found)), found["driver"], found["trial"]) == ({"no-driver"}, None, None)
    assert os.path.realpath(driver_path()) in findings(found, "note")["command-driver"]


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ("return 34", "stub-driver", "only for linking"),
        ("return 803", "driver", "Reboot"),
        ("return 999", "driver", "nvidia_uvm"),
        ("return *(volatile int *)0", "driver", "cuInit crashed (Segmentation fault)"),
        ("_exit(0)", "driver", "cuInit ended the process with status 0"),
        ("for (;;) pause()", "driver", "cuInit did not return within 7.5 s"),
        ("int absent(void); return absent()", "driver", "undefined symbol: absent"),
    ],
)
def test_a_broken_driver_is_named_beside_the_one_that_it_hides(lab, body, code, words):
    # The sound driver is tried under the same limit, and must meet it on a busy machine.
    timeout = "7.5" if "pause" in body else None
    found = diagnose(lab, LD_LIBRARY_PATH=made_up_driver(lab, body), CUSHIM_DOCTOR_TIMEOUT=timeout)
    assert words in findings(found)[code]
    assert chosen(found, "libcuda")["unfit"]
    assert f"CUSHIM_REAL_LIBCUDA={driver_path()}" in findings(found, "note")["other-libcuda"]


@pytest.mark.parametrize(("visible", "cure"), [(None, "--gpus all"), ("", "DEVICES is ''")])
def test_no_gpu(lab, visible, cure):
    found = diagnose(lab, FAKE_DEVICES=0, CUDA_VISIBLE_DEVICES=visible)
    assert cure in findings(found)["no-gpu"]
    assert (found["gpus"], found["driver"]["cuda"]) == ([], "13.0")


def test_no_cupti(lab):
    found = diagnose(lab.but(cupti=None))
    assert "cushim[cu13]" in findings(found)["cupti"]
    assert found["trial"]["kernels"] == 0


def test_a_cupti_and_a_runtime_too_new_for_the_driver(lab):
    newer = build.cupti("13.0") / "libcupti.so.13"
    (module := lab.folder / "module" / "extras" / "CUPTI").mkdir(parents=True)
    (module / "lib64").symlink_to(build.cupti("12.2"))
    runtime = build.headers("13.0").runtime_library
    variables = {"CUSHIM_REAL_LIBCUDART": runtime, "EBROOTCUDA": lab.folder / "module"}
    found = diagnose(lab.but(driver="old"), CUSHIM_CUPTI=newer, **variables)
    assert "cushim[cu12]" in findings(found)["cupti"]
    assert chosen(found, "libcupti")["unfit"].endswith("for CUDA 13; this one is for 12.2")
    assert "error 35" in findings(found, "note")["runtime"]
    assert "CUSHIM_CUPTI=" in findings(found, "note")["other-libcupti"]
    older = next(each for each in found["libraries"] if "EBROOTCUDA" in each["origin"])
    assert (older["cuda"], older["unfit"]) == ("12.2", None)


def test_wheels_and_conda_are_searched_and_the_choice_is_the_proxys(lab):
    site, conda = lab.folder / "site", lab.folder / "conda"
    shutil.copytree(build.cupti("13.0"), site / "nvidia" / "cu13" / "lib", symlinks=True)
    shutil.copytree(build.cupti("12.2"), conda / "lib", symlinks=True)
    path = os.pathsep.join([str(site), *sys.path])
    found = diagnose(lab.but(cupti=None), CUSHIM_CUPTI=None, PYTHONPATH=path, CONDA_PREFIX=conda)
    ours = [each for each in found["libraries"] if each["path"].startswith(str(lab.folder))]
    assert [(each["origin"], each["cuda"]) for each in ours] == [
        ("a wheel", "13.0"),
        ("conda", "12.2"),
    ]
    assert os.path.samefile(chosen(found, "libcupti")["path"], found["trial"]["cupti"])


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ({"FAKE_CUPTI_FAIL": "cuptiSubscribe"}, "cupti", "cuptiSubscribe failed with error 999"),
        ({"FAKE_CUPTI_FAIL": "cuptiSubscribe", "FAKE_CUPTI_ERROR": 39}, "other-client", "39"),
        ({"FAKE_CUPTI_DROP": 1}, "cupti", "no record"),
        ({"FAKE_CUPTI_HANG": "cuptiActivityFlushAll"}, "cupti", "in time"),
        (
            {"FAKE_CUPTI_HANG": "cuptiSubscribe", "CUSHIM_DOCTOR_TIMEOUT": 8},
            "cupti",
            "runs by itself, but when it was measured, cuLaunchKernel did not return",
        ),
    ],
)
def test_a_cupti_that_fails_or_hangs(lab, fault, code, words):
    text = findings(diagnose(lab, **fault))[code]
    assert words in text
    assert "cushim doctor" not in text


@pytest.mark.parametrize("name", ["CUSHIM_START", "CUSHIM_REAL_LIBCUDA", "CUSHIM_REAL_LIBCUDART"])
def test_a_variable_that_wrap_would_refuse(lab, name):
    assert name in findings(diagnose(lab, **{name: "nonsense"}))["variable"]


def test_bad_input_gets_one_line(lab):
    absent = lab.cushim("doctor", "--", "no-such-program")
    endless = lab.cushim("doctor", env={"CUSHIM_DOCTOR_TIMEOUT": "inf"})
    assert (absent.status, absent.stdout, absent.stderr.count("\n")) == (127, "", 1)
    assert (endless.status, endless.stdout, endless.stderr.count("\n")) == (2, "", 1)


def test_a_command_shows_what_it_loaded_and_keeps_out_of_the_json(lab):
    words = command(lab, "launch a 3; exit 4")
    run = lab.cushim("doctor", "--json", "--", "sh", "-c", 'echo hello; exec "$@"', "sh", *words)
    found = json.loads(run.stdout)
    assert (run.status, found["command"]["status"], "hello" in run.stderr) == (0, 4, True), run
    (process,) = found["command"]["processes"]
    assert process["program"] == str(words[0])
    assert {(each["path"], each["proxy"]) for each in process["libraries"]} == {
        (os.path.realpath(lab.proxies.driver), True),
        (os.path.realpath(driver_path()), False),
        (os.path.realpath(build.cupti() / "libcupti.so.13"), False),
    }
    assert [each["kernels"] for each in found["command"]["measured"]] == [3]


def test_a_command_that_opens_the_driver_by_its_path(lab):
    found = diagnose(lab, sys.executable, "-c", FULL_PATH, driver_path())
    assert "asked for it by its path" in findings(found)["command-bypass"]


def test_a_shell_script_that_opens_descriptors_gets_none_of_the_loaders_log(lab):
    script = "exec 3>three 9>nine; echo mine >&3; (:); env true"
    lab.cushim("doctor", "--", "bash", "-c", script)
    assert [(lab.folder / name).read_text() for name in ("three", "nine")] == ["mine\n", ""]


def test_a_command_that_replaces_the_library_path(lab):
    words = command(lab, "launch a")
    found = diagnose(lab, "env", f"LD_LIBRARY_PATH={build.driver()}", *words)
    assert f"{words[0]} has a DT_RPATH" in findings(found)["command-bypass"]


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (None, "command-no-cuda"),
        ("init", "command-no-recording"),
        ("device; subscribe; launch a", "command-other-client"),
        ("launch a 1 40000000; sleep 500; raise 9", "command-no-kernel"),
    ],
)
def test_a_command_that_gives_no_gpu_times(lab, script, code):
    assert set(findings(diagnose(lab, *(command(lab, script) if script else ["true"])))) == {code}


def test_a_command_that_brings_its_own_cupti_needs_no_other(lab):
    own = f"CUSHIM_CUPTI={build.cupti() / 'libcupti.so.13'}"
    found = diagnose(lab.but(cupti=None), "env", own, *command(lab, "launch a"))
    assert (found["ok"], "cupti" in findings(found, "note")) == (True, True)


def test_ctrl_c_ends_the_command_and_the_diagnosis_still_comes(lab):
    script = "launch a; sync; sleep 1000; wait"
    run = lab.cushim("doctor", "--", *command(lab, script), wait=False)
    wait_for(lambda: "waiting" in run.stderr)
    os.killpg(run.pid, signal.SIGINT)
    wait_for(lambda: run.popen.poll() is not None)
    assert (run.status, "(the proxy)" in run.stdout, "signal 2" in run.stdout) == (0, True, True)


@pytest.mark.parametrize(
    ("admin_only", "capabilities", "release", "users", "permitted"),
    [
        (None, 1 << 21, "580.95.05", "0 0 4294967295", None),
        (0, 0, "580.95.05", "0 0 4294967295", True),
        (1, 0, "580.95.05", "0 0 4294967295", False),
        (1, None, "580.95.05", "0 0 4294967295", None),
        (1, 1 << 21, "535.54.03", "0 0 4294967295", True),
        (1, 1 << 38, "535.54.03", "0 0 4294967295", False),
        (1, 1 << 38, "580.95.05", "0 0 4294967295", True),
        (1, 1 << 21, "580.95.05", "0 1000 1", False),
    ],
)
def test_counter_permission(tmp_path, admin_only, capabilities, release, users, permitted):
    (driver := tmp_path / "driver" / "nvidia").mkdir(parents=True)
    (process := tmp_path / "self").mkdir()
    (driver / "version").write_text(f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {release}\n")
    (process / "uid_map").write_text(users)
    if admin_only is not None:
        (driver / "params").write_text(
            f"ModifyDeviceFiles: 1\nRmProfilingAdminOnly: {admin_only}\n"
        )
    if capabilities is not None:
        (process / "status").write_text(f"CapPrm:\t{0:016x}\nCapEff:\t{capabilities:016x}\n")
    assert counter_permission(tmp_path)["permitted"] is permitted
