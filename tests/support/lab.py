"""Compile programs against the fakes, run them, and read what was recorded.

    program = lab.compile('#include "program.h"\\nint main(void) { ... }')
    bare = lab.bare(program)
    run = lab.measure(program, start="launch:3", stop="launch:2")    # by variables alone
    run = lab.wrap(program, options=["--start", "launch:3"])         # by `cushim wrap`
    assert (run.status, run.stdout) == (0, bare.stdout) and run.kernels == {"gemm": 2}

`lab.but(sanitizer="thread", driver="old")` is another set-up, `env={...}` adds variables such as
those in fakes/fake.h, and `wait=False` returns while the program runs. `pytest -s` shows each
program's start and end as they come.
"""

import contextlib
import dataclasses
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import cached_property
from pathlib import Path

from cushim.analysis.report import build_report
from cushim.build_shim.folder import packaged
from cushim.reports.data import render_json
from support.fakes import build

CUSHIM = (sys.executable, "-m", "cushim")
TIMEOUT = 60
_INHERITED_BUT = ("CUSHIM_", "FAKE_", "NVTX_", "LD_PRELOAD", "SLURM_", "RANK", "LOCAL_RANK")
_SANITIZER_OPTIONS = {
    # A preloaded runtime proxy comes before the sanitizer's own library. GCC 12's leak check can
    # misjudge where thread-local storage lies, and crash (google/sanitizers, issue 1322).
    "ASAN_OPTIONS": "verify_asan_link_order=0:intercept_tls_get_addr=0:exitcode=66",
    "UBSAN_OPTIONS": "print_stacktrace=1:exitcode=66",
    "TSAN_OPTIONS": "halt_on_error=1:die_after_fork=0:atexit_sleep_ms=0:exitcode=66:"
    f"suppressions='{build.HERE / 'tsan.supp'}'",
}


def report_of(folder):
    return json.loads(render_json(build_report([folder]), None))


def lacks(process):
    """Its warnings, less those that depend on the machine: tracing's cost, and a shared GPU."""
    doubts = ("tracing makes", "tracing inflates", "than tracing explains", "shares the GPU")
    return [text for text in process["warnings"] if not any(each in text for each in doubts)]


def runnable(command):
    """Under the emulator, if it is a program that the tests built for another machine."""
    is_built = Path(command[0]).is_relative_to(build.CACHE)
    return [*build.EMULATOR, *command] if is_built else command


def wait_for(condition, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.01)
    return result


def threads_in(session):
    """A line for each thread of the session's processes: its state, and where it sleeps."""
    lines = []
    for task in Path("/proc").glob("[0-9]*/task/*"):
        with contextlib.suppress(OSError):
            name, _, rest = (task / "stat").read_text(errors="replace").rpartition(") ")
            state, _, _, its_session = rest.split()[:4]
            if int(its_session) == session:
                where = (task / "wchan").read_text() if (task / "wchan").exists() else ""
                lines.append(f"{name}) {state} {where}")
    return "\n".join(lines)


class Run:
    """A program, in a session of its own. Output goes to files, which no child can hold open."""

    def __init__(self, command, environment, folder, cwd):
        self.output = folder / "recording"
        self._folder = folder
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            self.popen = subprocess.Popen(
                list(map(str, command)),
                env=environment,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self.pid = self.popen.pid
        self._began = time.monotonic()
        print(f"{self.pid} runs {shlex.join(self.popen.args)[:300]!a}", flush=True)

    def send(self, text="\n"):
        self.popen.stdin.write(text.encode())
        self.popen.stdin.flush()

    def wait_for_output(self, text, timeout=TIMEOUT):
        wait_for(lambda: text in self.stdout or self.popen.poll() is not None, timeout)
        assert text in self.stdout, self

    def wait(self, timeout=TIMEOUT):
        self.popen.stdin.close()
        try:
            self.popen.wait(timeout)
        except subprocess.TimeoutExpired:
            threads = threads_in(self.pid)
            self.kill()
            raise AssertionError(f"still running after {timeout} s: {self}\n{threads}") from None
        print(f"{self.pid} was over within {time.monotonic() - self._began:.1f} s", flush=True)
        return self

    def kill(self):
        """End the program and its children, if it still runs."""
        if self.popen.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.popen.wait()
        with contextlib.suppress(OSError):
            self.popen.stdin.close()

    @property
    def status(self):
        """Negative for a signal, and 66 for a sanitizer's finding."""
        return self.popen.returncode

    @property
    def stdout(self):
        return (self._folder / "stdout").read_text(errors="replace")

    @property
    def stderr(self):
        return (self._folder / "stderr").read_text(errors="replace")

    @cached_property
    def report(self):
        """`cushim report --format json`."""
        assert self.output.exists(), f"nothing was recorded: {self}"
        return report_of(self.output)

    @property
    def process(self):
        assert len(self.report["processes"]) == 1, (self.report, self)
        return self.report["processes"][0]

    def _counts(self, section):
        counts = Counter()
        for row in self.process[section]:
            counts[row["name"]] += row["count"]
        return dict(counts)

    @property
    def kernels(self):
        return self._counts("kernels")

    @property
    def calls(self):
        return self._counts("calls")

    def __repr__(self):
        return f"{self.popen.args} gave {self.status}\nstdout: {self.stdout}\nstderr: {self.stderr}"


@dataclasses.dataclass(frozen=True)
class Lab:
    folder: Path  # the programs' working folder
    sanitizer: str | None = None  # "address", with undefined behaviour, or "thread"
    driver: str | None = "current"  # or "old" or "new"; with None, the machine's own if any
    cupti: str | None = "13.0"  # of fakes.build.CUPTI_WHEELS; the old driver needs a 12
    runtime: int | None = 13
    cuda: str | None = None  # proxies generated for this version, in place of the packaged ones
    watched: bool = False  # `pytest --watched`: whatever is measured is watched too
    runs: list = dataclasses.field(default_factory=list, repr=False)

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    @property
    def proxies(self):
        if self.sanitizer or self.cuda or build.IS_FOREIGN:
            return build.proxies(self.cuda or "13.0", self.sanitizer)
        return packaged()

    @property
    def libraries(self):
        """The fakes' folders."""
        chosen = {build.driver: self.driver, build.cupti: self.cupti, build.runtime: self.runtime}
        return [make(which, self.sanitizer) for make, which in chosen.items() if which]

    def compile(self, source, *, link=("cuda",), flags=(), cxx=False, name="program"):
        """Build text or a file. `link` takes cuda, cudart, cudart_static and cupti.

        CUDA's, CUPTI's and NVTX's headers are at hand, and fakes/program.h.
        """
        if isinstance(source, Path):
            cxx = cxx or source.suffix == ".cpp"
            flags = [*flags, f"-I{source.parent}"]
            beside = [path.read_text() for path in sorted(source.parent.glob("*.h"))]
            name, source = source.stem, source.read_text()
        else:
            beside = []
        fakes = {
            "cuda": lambda: build.driver(
                "new" if self.driver == "new" else "current", self.sanitizer
            ),
            "cudart": lambda: build.runtime(self.runtime, self.sanitizer),
            "cudart_static": lambda: build.runtime(self.runtime, self.sanitizer),
            "cupti": lambda: build.cupti(self.cupti, self.sanitizer),
        }
        arguments = [
            *("-Wall", "-Werror=implicit-function-declaration" if not cxx else "-std=c++17"),
            *build.SANITIZERS[self.sanitizer],
            *([f"-isystem{build.cupti_include(self.cupti)}"] if "cupti" in link else []),
            *([f"-isystem{build.nvtx_include()}"] if "nvtx3/" in source else []),
            *build.include_flags(build.RUNTIME_HEADERS[self.runtime or 13]),
            *flags,
            *(flag for library in link for flag in (f"-L{fakes[library]()}", f"-l{library}")),
            "-ldl",
        ]

        def fill(folder):
            file = f"{name}.{'cpp' if cxx else 'c'}"
            (folder / file).write_text(source)
            build.cc(file, *arguments, "-o", name, compiler="c++" if cxx else "cc", cwd=folder)

        return build.built("program", (name, source, beside, arguments), fill) / name

    def environment(self, before=()):
        """The variables of a bare run, with `before` ahead of the fakes on the library path."""
        variables = {
            name: value for name, value in os.environ.items() if not name.startswith(_INHERITED_BUT)
        }
        path = [*before, *self.libraries, *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, path))
        variables["CUSHIM_CACHE_DIR"] = str(build.private_cache(self.folder / "cache"))
        if self.driver and not self.cupti:
            # Or else the machine's own would be found, and meet the fake driver.
            variables["CUSHIM_CUPTI"] = str(self.folder / "absent" / "libcupti.so")
        return variables | _SANITIZER_OPTIONS

    def _run(self, prepare, before, env=None, wait=True, timeout=TIMEOUT):
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=self.folder))
        command, variables = prepare(folder / "recording")
        merged = self.environment(before) | variables | (env or {})
        environment = {name: str(value) for name, value in merged.items() if value is not None}
        run = Run(runnable(command), environment, folder, self.folder)
        self.runs.append(run)
        return run.wait(timeout) if wait else run

    def _watching(self, options=()):
        """Variables that add watching, and leave the default start as it is without."""
        start = {} if "--start" in options else {"CUSHIM_START": "launch:1"}
        return {"CUSHIM_WATCH": 1} | start if self.watched else {}

    def bare(self, *command, **how):
        """Without cushim. `how` is env (where None unsets), wait and timeout, here and below."""
        return self._run(lambda _: (command, {}), [], **how)

    def forward(self, *command, **how):
        """Through an idle proxy."""
        return self._run(lambda _: (command, {}), [self.proxies.lib], **how)

    def measure(self, *command, env=None, wait=True, timeout=TIMEOUT, runtime=False, **settings):
        """With no launcher. `start="launch:3"` sets CUSHIM_START; `runtime` adds that proxy."""
        variables = {f"CUSHIM_{name.upper()}": value for name, value in settings.items()}
        variables["NVTX_INJECTION64_PATH"] = self.proxies.core
        before = [self.proxies.lib, *([self.proxies.lib / "runtime"] if runtime else [])]
        return self._run(
            lambda output: (command, {"CUSHIM_OUTPUT": output} | self._watching() | variables),
            before,
            env,
            wait,
            timeout,
        )

    def wrap(self, *command, options=(), **how):
        """Under `cushim wrap`, whose Python cannot load a sanitized proxy."""
        assert not self.sanitizer, "use `measure`"
        if build.IS_FOREIGN:
            launcher = self.proxies.lib / "cushim-launcher"
            return self.launch(launcher, *runnable(command), options=options, **how)
        shim = ["--shim", self.proxies.path] if self.cuda else []
        return self._run(
            lambda output: (
                [*CUSHIM, "wrap", "-o", output, *shim, *options, "--", *command],
                self._watching(options),
            ),
            [],
            **how,
        )

    def launch(self, launcher, *command, options=(), **how):
        """Under a vendored `cushim-run`. Its links go to the lab's folder."""
        return self._run(
            lambda output: (
                [launcher, "-o", output, *options, "--", *command],
                {"TMPDIR": self.folder} | self._watching(options),
            ),
            [],
            **how,
        )

    def cushim(self, *arguments, **how):
        return self.bare(*CUSHIM, *arguments, **how)
