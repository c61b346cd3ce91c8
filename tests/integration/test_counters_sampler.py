"""`--measure counters` and `cushim metrics` on the fakes: the sampler's life, and each failure."""

import os
import signal
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from cushim.counters.sampler import Sampler, SamplerError
from cushim.recording.counters import counters_of
from cushim.recording.find import find
from cushim.recording.read import read
from support.fakes import build, pm
from support.lab import wait_for

MS = 1_000_000
WHICH_GPU = "fake__gpu.sum.per_second"

# Works in step with the fake's GPU: a delay shortens a kernel, and never moves it into the next
# phase. It goes on for as many rounds as stdin has bytes.
ROUNDS = r"""
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include "program.h"

static uint64_t next_round(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t left = 100 * MS - time.tv_nsec % (100 * MS);
    pause_for(left);
    return time.tv_sec * 1000 * MS + time.tv_nsec + left;
}

static void until(uint64_t end, const char *name)
{
    launch(kernel(name), FAKE_UNTIL + end);
    CHECK(cuCtxSynchronize());
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        use_device(atoi(words[i]));
    }
    puts("ready");
    fflush(stdout);
    for (char byte; read(0, &byte, 1) == 1; puts("round"), fflush(stdout)) {
        uint64_t start = next_round();
        nvtxRangePushA("work");
        until(start + 40 * MS, "gemm");
        until(start + 80 * MS, "move");
        nvtxRangePop();
        launch(kernel("tiny"), 1 * US);
    }
}
"""


class Bench:
    """A lab whose program has a CUPTI with no PM sampling, and whose sampler finds the fake."""

    def __init__(self, lab, version="13.0"):
        self.lab = lab
        self.folder = lab.folder / "pm"
        self.folder.mkdir()
        self.env = {
            "FAKE_PM_FOLDER": self.folder,
            "CUSHIM_CUPTI_FOLDERS": pm.library(version),
            "CUDA_HOME": self.folder,
            "CUSHIM_JOB": lab.folder,  # tests that run side by side must not share a sampler
            "CUDA_VISIBLE_DEVICES": None,
        }

    def start(self, *devices, env=None, measure="gpu,counters", **settings):
        run = self.lab.measure(
            *(self.lab.compile(ROUNDS), *(devices or [0])),
            env=self.env | (env or {}),
            wait=False,
            measure=measure,
            **settings,
        )
        run.wait_for_output("ready")
        return run

    def rounds(self, run, count):
        done = run.stdout.count("round")
        run.send("." * count)
        wait_for(lambda: run.stdout.count("round") == done + count)
        return run

    def wrap(self, *options, env=None, wait=True):
        return self.lab.wrap(
            *(self.lab.compile(ROUNDS), 0),
            options=["--measure", "gpu,counters", *options],
            env=self.env | (env or {}),
            wait=wait,
        )

    def callers(self, function):
        """The pid of each call."""
        log = self.folder / "log"
        lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [int(pid) for pid, name in lines if name == f"cupti{function}"]

    def wait_until_held(self, count=1):
        wait_for(lambda: len(self.callers("PmSamplingSetConfig")) >= count)
        return self.callers("PmSamplingSetConfig")[-1]

    def sampler(self, **env):
        variables = self.lab.environment() | self.env | env
        given = {name: str(value) for name, value in variables.items() if value is not None}
        return Sampler(self.lab.proxies.lib, given)


@pytest.fixture
def bench(lab):
    return Bench(lab)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def samples_of(run):
    (source,) = find([run.output]).sources
    return counters_of(read(source))


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_counters_and_a_trace_come_from_one_run(every_lab):
    bench = Bench(every_lab)
    run = bench.start()
    sampler = bench.wait_until_held()
    assert not bench.callers("PmSamplingStart"), "no window is open yet"
    bench.rounds(run, 6).wait()
    assert (run.status, run.stderr, run.process["complete"]) == (0, "", True)
    (device,) = run.process["counters"]
    kernels = by_name(device["kernels"])
    assert kernels["gemm"]["values"] == pytest.approx([95, 90, 0, 0], abs=2)
    assert kernels["move"]["values"] == pytest.approx([95, 0, 40, 40], abs=2)
    assert [kernels[name]["bound"] for name in ("gemm", "move")] == ["compute", "memory"]
    assert (kernels["tiny"]["coverage"], kernels["tiny"]["values"]) == (0, None)
    assert by_name(device["ranges"])["work"]["on"] == "gpu"

    (samples,) = samples_of(run)
    assert set(samples.duration[1:].tolist()) <= set(range(MS - 50_000, MS + 1))
    # The fake's pattern lies on the recording's clock, to within the reading of two clocks.
    multiplying = samples.start[samples.values[:, 1] == 90] % (100 * MS)
    assert len(multiplying) > 100 and ((multiplying + MS // 2) % (100 * MS)).max() < 40 * MS
    (window,) = run.process["windows"]
    assert samples.start[0] >= window["start_ns"] - MS
    assert samples.start[-1] + samples.duration[-1] >= window["end_ns"]
    wait_for(lambda: not is_running(sampler))


def test_wrap_has_the_sampler_ready_before_the_program_starts(bench):
    options = ["--metrics", "default,pcie,dram__bytes.sum", "--sample-rate", "10kHz"]
    run = bench.wrap(*options, env={"FAKE_PM_SLOW": 700}, wait=False)
    bench.rounds(run, 3).wait()
    assert run.status == 0 and "Counters of the whole GPU 0: SM " in run.stderr, run
    (sampler,) = bench.callers("ProfilerInitialize")
    assert not is_running(sampler) and bench.callers("PmSamplingSetConfig") == [sampler]
    (device,) = run.process["counters"]
    assert device["rate"] == 10_000 and device["total"]["coverage"] > 0.6
    # A count for each sample comes out as a rate.
    moved = by_name(device["kernels"])["move"]["values"]
    assert moved[4:] == pytest.approx([2e12] * 3, rel=0.15)


def test_under_wrap_the_counters_are_free_after_the_last_window(bench):
    run = bench.rounds(bench.wrap("--stop", "launch:2", wait=False), 2)
    wait_for(lambda: bench.callers("PmSamplingDisable"))
    assert "can be sampled" in bench.sampler().check() and run.wait().status == 0


def test_each_window_is_sampled_and_the_time_between_is_not(bench):
    run = bench.start(start="kernel:gemm", stop="kernel:move", repeat=2)
    sampler = bench.wait_until_held()
    bench.rounds(run, 1)
    wait_for(lambda: bench.callers("PmSamplingStop"))
    bench.rounds(run, 2)
    wait_for(lambda: not is_running(sampler))  # with the last window, while the program runs on
    (device,) = run.wait().process["counters"]
    assert [row["values"] is not None for row in device["windows"]] == [True, True]
    assert len(bench.callers("PmSamplingStart")) == 2 and device["lost"] == 0
    (samples,) = samples_of(run)
    assert np.diff(samples.start).max() > 1.5 * MS


def test_counters_alone_give_windows_and_ranges(bench):
    run = bench.start(measure="counters")
    bench.wait_until_held()
    (device,) = bench.rounds(run, 3).wait().process["counters"]
    (work,) = device["ranges"]
    assert (work["on"], device["kernels"]) == ("host", [])
    assert work["values"][0] > 80


def test_ranks_on_one_gpu_share_a_sampler_that_lasts_until_the_last_has_gone(bench):
    runs = [bench.start() for _ in range(3)]
    sampler = bench.wait_until_held()
    for run in runs:
        bench.rounds(run, 3).wait()
        assert run.stderr == "" and run.process["counters"][0]["total"]["values"], run
    assert bench.callers("ProfilerInitialize") == [sampler]
    wait_for(lambda: not is_running(sampler))


def test_each_gpu_in_use_gets_its_own_sampler_under_cuda_visible_devices(bench):
    env = {"CUDA_VISIBLE_DEVICES": "5,3,7", "FAKE_DEVICES": 3}
    run = bench.start(2, 1, env=env, metrics=WHICH_GPU)
    bench.wait_until_held(2)
    devices = bench.rounds(run, 2).wait().process["counters"]
    found = [(each["device"], each["uuid"][-2:], each["total"]["values"]) for each in devices]
    assert found == [(1, "03", [3]), (2, "07", [7])]


@pytest.mark.parametrize("hang", [None, "cuptiProfilerInitialize", "cuptiPmSamplingStart"])
def test_the_sampler_ends_when_the_job_is_killed(bench, hang):
    run = bench.wrap(env={"FAKE_PM_HANG": hang}, wait=False)
    (sampler,) = wait_for(lambda: bench.callers("ProfilerInitialize"))
    if hang != "cuptiProfilerInitialize":
        bench.rounds(run, 4)
    os.kill(run.pid, signal.SIGKILL)
    wait_for(lambda: not is_running(sampler), timeout=10)
    if not hang:
        assert not run.wait().process["complete"] and len(samples_of(run)[0]) > 100


def test_a_sampler_that_hangs_or_dies_costs_only_the_counters(bench):
    run = bench.start(env={"FAKE_PM_HANG": "cuptiPmSamplingDecodeData"})
    sampler = bench.wait_until_held()
    process = bench.rounds(run, 2).wait(timeout=10).process
    assert process["complete"] and run.kernels["tiny"] == 2
    assert any("cover 0.0%" in text for text in process["warnings"])
    wait_for(lambda: not is_running(sampler), timeout=10)

    run = bench.rounds(bench.start(env={"FAKE_PM_CRASH": "cuptiPmSamplingDecodeData"}), 2)
    wait_for(lambda: "the sampler of GPU 0 has died" in run.stderr)
    assert (run.wait().status, run.process["complete"]) == (0, True)


@pytest.mark.parametrize("rounds", [9, 20], ids=["full image", "overflow"])
def test_samples_lost_while_the_sampler_is_stopped_are_counted_and_it_goes_on(bench, rounds):
    run = bench.start(sample_rate="10kHz")
    sampler = bench.wait_until_held()
    bench.rounds(run, 2)
    os.kill(sampler, signal.SIGSTOP)
    bench.rounds(run, rounds)
    os.kill(sampler, signal.SIGCONT)
    process = bench.rounds(run, 3).wait().process
    (samples,) = samples_of(run)
    span = samples.start[-1] + samples.duration[-1] - samples.start[0]
    assert samples.lost > 500 and len(samples) + samples.lost == pytest.approx(span / 1e5, abs=3)
    assert any("counter samples of GPU 0 lost" in text for text in process["warnings"])


def test_a_stopped_rank_loses_samples_and_the_other_does_not(bench):
    settings = {"sample_rate": "10kHz", "metrics": "default,pcie,dram", "start": "context"}
    stopped, other = bench.start(**settings), bench.start(**settings)
    bench.wait_until_held()
    bench.rounds(stopped, 2)
    os.kill(stopped.pid, signal.SIGSTOP)
    buffer_bytes = 2 * min(int(Path("/proc/sys/net/core/wmem_max").read_text()), 512 << 10)
    bench.rounds(other, buffer_bytes // 40_000 + 3)
    os.kill(stopped.pid, signal.SIGCONT)
    bench.rounds(stopped, 2).wait()
    (behind,), (whole,) = samples_of(stopped), samples_of(other.wait())
    assert behind.lost > whole.lost
    span = behind.start[-1] + behind.duration[-1] - behind.start[0]
    assert len(behind) + behind.lost == pytest.approx(span / 1e5, abs=3)


def test_samples_count_towards_max_size(bench):
    run = bench.start(sample_rate="10kHz", max_size="64KiB")
    sampler = bench.wait_until_held()
    bench.rounds(run, 5)
    wait_for(lambda: not is_running(sampler))
    assert run.wait().process["windows"][0]["stop"] == "max-size"
    assert sum(path.stat().st_size for path in run.output.iterdir()) <= 64 << 10
    assert len(samples_of(run)[0]) > 1000


def test_counters_outlast_the_part_that_first_described_them(bench):
    run = bench.start(
        start="kernel:gemm",
        stop="kernel:gemm",
        repeat="forever",
        sample_rate="5kHz",
        max_size="100KB",
    )
    bench.wait_until_held()
    process = bench.rounds(run, 16).wait().process
    assert process["dropped_windows"] and process["counters"][0]["total"]["values"][1] > 70


def test_a_window_before_the_sampler_is_ready_is_not_kept_waiting_and_says_so(bench):
    run = bench.rounds(bench.start(env={"FAKE_PM_SLOW": 60_000}), 1).wait(timeout=10)
    assert run.process["counters"] == [] and run.kernels["tiny"] == 1
    (warning,) = run.process["warnings"]
    assert warning.startswith("no counters for GPU 0: the sampler was not ready")


@pytest.mark.parametrize(
    ("env", "cure"),
    [
        ({"FAKE_PM_FAIL": "cuptiPmSamplingEnable:35"}, "NVreg_RestrictProfilingToAdminUsers=0"),
        ({"FAKE_PM_FAIL": "cuptiPmSamplingSetConfig:26"}, "dcgmi profile --pause"),
        ({"FAKE_PM_FAIL": "cuptiPmSamplingEnable:999", "FAKE_MIG": 1}, "MIG instance"),
        ({"FAKE_PM_FAIL": "cuptiProfilerHostInitialize:46"}, "needs a new CUPTI"),
        ({"FAKE_PM_FAIL": "cuptiPmSamplingDecodeData:8"}, "Lower --sample-rate"),
        ({"CUSHIM_METRICS": "sm__nothing.sum"}, "`cushim metrics` lists them"),
    ],
)
def test_each_failure_gives_one_warning_with_the_cure_and_the_trace_is_taken(bench, env, cure):
    run = bench.rounds(bench.start(env=env), 1)
    wait_for(lambda: run.stderr)
    bench.rounds(run, 1).wait()
    (line,) = run.stderr.splitlines()
    assert cure in line and cure in run.process["warnings"][0]
    assert (run.status, run.process["complete"], run.kernels["tiny"]) == (0, True, 2)


def test_wrap_runs_the_program_without_permission_and_the_warning_comes_once(bench):
    run = bench.wrap(env={"FAKE_PM_FAIL": "cuptiPmSamplingEnable:35"}, wait=False)
    bench.rounds(run, 1)
    wait_for(lambda: run.stderr)
    assert run.wait().status == 0 and run.stderr.count("CAP_SYS_ADMIN") == 1
    assert run.kernels["tiny"] == 1


def test_another_job_on_the_gpu_is_told_that_the_counters_are_held(bench):
    first = bench.start()
    bench.wait_until_held()
    second = bench.start(env={"CUSHIM_JOB": f"{bench.folder}-other"})
    wait_for(lambda: "another program holds the GPU's counters" in second.stderr)
    assert bench.rounds(first, 2).wait().process["counters"][0]["total"]["values"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as a second user")
@pytest.mark.parametrize(("user", "answer"), [(0, "served"), (65534, "refused")])
def test_a_sampler_serves_only_its_own_user(bench, user, answer):
    script = """
import array, os, socket, sys
os.seteuid(int(sys.argv[2]))
ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
meeting = socket.socket(socket.AF_UNIX)
meeting.connect("\\0" + sys.argv[1])
try:
    ours.send(b"a")
    socket.send_fds(meeting, [b"x"], [theirs.fileno()])
    theirs.close()
    print("served" if ours.recv(9999) else "refused")
except ConnectionError:
    print("refused")
"""
    run = bench.start()
    sampler = bench.wait_until_held()
    held = {os.readlink(link) for link in Path(f"/proc/{sampler}/fd").glob("[3-4]")}
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    (name,) = {row[7][1:] for row in rows if len(row) > 7 and f"socket:[{row[6]}]" in held}
    caller = bench.lab.bare(sys.executable, "-c", script, name, user)
    assert caller.stdout == f"{answer}\n", caller
    assert bench.rounds(run, 1).wait().stderr == ""


def test_an_old_cupti_is_named(lab):
    # The driver is for CUDA 12, so that no toolkit of 13 on this machine can stand in.
    bench = Bench(lab.but(driver="old", cupti="12.2"))
    run = bench.rounds(bench.start(), 1)
    wait_for(lambda: run.stderr)
    assert "CUPTI 12.6 or later" in run.stderr and "cushim[cu12]" in run.stderr
    assert f"{build.cupti('12.2')}/libcupti.so.12 is older" in run.stderr
    assert run.wait().kernels["tiny"] == 1


@pytest.mark.parametrize(("version", "chip"), [("12.6", "GA100"), ("12.8", "GH100")])
def test_a_newer_cupti_of_the_same_name_serves_beside_the_programs_old_one(lab, version, chip):
    bench = Bench(lab.but(driver="old", cupti="12.2"), version)
    line = bench.sampler(FAKE_PM_CHIP=chip, CUSHIM_CUPTI=build.cupti("12.2") / "libcupti.so.12")
    assert line.check().endswith(
        f"({chip}) can be sampled with {pm.library(version)}/libcupti.so.12"
    )


def test_an_old_gpu_is_refused(bench):
    source = """
    int cuInit(unsigned flags) { return 0; }
    int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
    int cuDeviceGetUuid(char *id, int device) { __builtin_memset(id, 1, 16); return 0; }
    int cuDeviceGetUuid_v2(char *id, int device) { return cuDeviceGetUuid(id, device); }
    int cuDeviceGetAttribute(int *value, int which) { *value = which == 75 ? 7 : 0; return 0; }
    """
    volta = bench.lab.compile(source, link=(), flags=["-shared", "-fPIC"])
    sampler = bench.sampler()
    with pytest.raises(SamplerError, match=r"7\.5 or later; this GPU has 7\.0") as refusal:
        Sampler(sampler.lib, sampler.environment, volta).check()
    assert refusal.value.code == "gpu"


def test_a_missing_sampler_is_named(bench):
    lib = bench.lab.folder / "lib"
    lib.mkdir()
    for name in ("libcuda.so.1", "libcushim.so", "libcushim-driver.so"):
        (lib / name).write_bytes((bench.lab.proxies.lib / name).read_bytes())
    path = bench.lab.environment([lib])["LD_LIBRARY_PATH"]
    run = bench.start(env={"LD_LIBRARY_PATH": path, "NVTX_INJECTION64_PATH": None})
    wait_for(lambda: run.stderr)
    (line,) = bench.rounds(run, 1).wait().stderr.splitlines()
    assert f"cannot start {lib}/cushim-sampler: No such file" in line and run.status == 0


WATCHFUL = r"""
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

static volatile int signals, forks;
static void on_signal(int number) { signals++; }
static void on_fork(void) { forks++; }

int main(int count, char **words)
{
    int ends[2];
    char byte;
    CHECK(pipe(ends));
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, atoi(words[1])));
    signal(SIGCHLD, on_signal);
    pthread_atfork(on_fork, NULL, NULL);
    use_device(0);
    CHECK(read(0, &byte, 1) != 1);
    close(ends[1]);
    printf("pipe %d, ", (int)read(ends[0], &byte, 1));
    printf("no child %d, ", wait(NULL) < 0 && errno == ECHILD);
    launch(kernel("last"), 1 * US);
    CHECK(read(0, &byte, 1) != 0);
    printf("no child %d, ", wait(NULL) < 0 && errno == ECHILD);
    printf("signals %d, forks %d\n", signals, forks);
}
"""


@pytest.mark.parametrize("adopts_orphans", [0, 1])
def test_the_program_sees_nothing_of_the_sampler(bench, adopts_orphans):
    run = bench.lab.measure(
        *(bench.lab.compile(WATCHFUL), adopts_orphans),
        env=bench.env,
        wait=False,
        measure="gpu,counters",
        stop="launch:1",
    )
    sampler = bench.wait_until_held()
    held = Counter(os.readlink(link)[:7] for link in Path(f"/proc/{sampler}/fd").iterdir())
    assert held.pop("socket:") == 2 and held.pop("/dev/nu") == 3 and held.total() <= 1
    assert "libcushim.so" not in Path(f"/proc/{sampler}/maps").read_text()
    run.send()
    wait_for(lambda: not is_running(sampler))
    expected = "pipe 0, no child 1, no child 1, signals 0, forks 0\n"
    assert (run.wait().status, run.stdout, run.stderr) == (0, expected, "")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--metrics", "dram__byts.sum"], "Did you mean dram__bytes.sum"),
        (["--metrics", "dram__bytes"], "Did you mean dram__bytes.sum.per_second"),
        (["--metrics", "nvlink"], "nvlrx__bytes.sum.per_second is not a metric of this GH100"),
        (
            ["--metrics", "dram,fake__second_pass.sum,fake__gpu.sum"],
            "--metrics dram__bytes.sum.per_second,fake__gpu.sum and --metrics "
            "fake__second_pass.sum",
        ),
        (["--metrics", "dram,fake__two_passes.sum"], "several passes by itself"),
        (["--metrics", "pci"], "The presets are default, dram, nvlink"),
        (["--metrics", "dram;x"], "is not a list of metrics"),
        (["--metrics", "a__" + "b" * 300], "is not a list of metrics"),
        (["--metrics", ",".join(f"a__{n}" for n in range(33))], "there may be 32"),
        (["--sample-rate", "1MHz"], "from 100Hz to 10kHz"),
        (["--sample-rate", "99"], "from 100Hz to 10kHz"),
        (["--measure", "gpu", "--metrics", "dram"], "need --measure gpu,counters"),
    ],
)
def test_wrap_refuses_bad_settings_before_the_program_starts(bench, options, words):
    run = bench.wrap(*options)
    assert (run.status, run.stdout) == (2, "") and words in run.stderr, run
    assert "Traceback" not in run.stderr
    assert not any(map(is_running, bench.callers("ProfilerInitialize")))


def test_metrics_lists_what_the_gpu_has(bench):
    def metrics(*words, **env):
        return bench.lab.cushim("metrics", *words, env=bench.env | env)

    assert metrics().stdout.startswith("10 metrics of GH100\ndram__bytes.sum.per_second\n")
    on_bus = [line for line in metrics("THE BUS").stdout.splitlines() if "__" in line]
    assert on_bus == ["pcie__read_bytes.sum.per_second", "pcie__write_bytes.sum.per_second"]
    assert "endings: .sum.per_second .avg.pct_" in metrics("dram*bytes").stdout
    missed = metrics("dram__byts")
    assert missed.status == 1 and "Did you mean dram__bytes.sum.per_second" in missed.stderr
    absent = metrics(FAKE_DEVICES=0)
    assert absent.status == 1 and "--chip GH100" in absent.stderr
    assert metrics("--chip", "ga100", FAKE_DEVICES=0).stdout.startswith("10 metrics of GA100")
    assert metrics("--gpu", "first").status == 2
