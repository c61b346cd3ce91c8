"""What a cushim offers to other programs, as lines of text: docs/interface.md, found by trying it.

Each line is a fact that stays true when something is added. So a later cushim is compatible if it
gives all of a release's lines. The kept lines depend on the wording and the inputs here: add to
these, and after any other change run `make snapshot` again for each release.
"""

import json
import re
import struct
import sys
from pathlib import Path

import pyarrow.parquet

from support import synthetic
from support.fakes import build
from support.lab import CUSHIM, wait_for
from support.scripted import command
from support.simulated import Machine

PARTS = ("commands", "values", "variables", "json", "tables", "python", "layout")

# What cannot be listed is tried, and only what is accepted becomes a fact.
_EITHER_END = (
    *("launch:5", "kernel:gemm", "kernel:regex:a\\d+:2", "call:cuMemAlloc", "call:cudaMalloc:2"),
    *("time:900us", "time:5ms", "time:30s", "time:2m", "time:1h", "nvtx:step", "nvtx:s*@default"),
    *("profiler", "file:go", "manual", "step:5"),
    *(f"signal:{name}" for name in ("USR1", "USR2", "HUP", "URG", "PWR", "RTMIN+1")),
)
VALUES = {
    "--start": (*_EITHER_END, "context", "steady", "slow-step:1.5x"),
    "--stop": (*_EITHER_END, "exit"),
    "--measure": ("gpu", "calls", "counters", "python", "external", "none", "gpu,calls,python"),
    "--repeat": ("3", "forever"),
    "--ranks": ("0,3", "0-7"),
    "--max-size": ("64KiB", "2GiB"),
    "--drain-time": ("10s",),
    "--delay": ("0", "1.5"),
    "--duration": ("0", "1.5"),
}
# A message that names a variable with a bad value shows that the variable is read.
PROXY_VARIABLES = {
    "CUSHIM_OUTPUT": "%z",
    **dict.fromkeys(("CUSHIM_START", "CUSHIM_STOP", "CUSHIM_REPEAT", "CUSHIM_MEASURE"), "?"),
    **dict.fromkeys(("CUSHIM_RANKS", "CUSHIM_MAX_SIZE", "CUSHIM_DRAIN_TIME"), "?"),
    **dict.fromkeys(("CUSHIM_METRICS", "CUSHIM_SAMPLE_RATE", "CUSHIM_REAL_LIBCUDA"), "?"),
}
RANK_VARIABLES = (
    *("RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"),
    *("SLURM_PROCID", "LOCAL_RANK"),
)
# These objects have data for keys.
_MAPS = ("sha256", "warnings")
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}
_SAMPLES = 11
_FROM_RING = 8


def keys_in(path, value, types=True):
    """The path of each key in a JSON value, with the type of what it holds unless that is null."""
    if isinstance(value, dict):
        for key, item in value.items() if not path.endswith(_MAPS) else ():
            yield from keys_in(f"{path}.{key}", item, types)
    elif isinstance(value, list):
        for item in value:
            yield from keys_in(f"{path}[]", item, types)
    if types and value is not None:
        kind = _JSON_TYPES.get(type(value)) or ("list" if isinstance(value, list) else "object")
        yield f"{path}: {kind}"
    else:
        yield path


def options_in(name, text):
    """The options of a help text, whether each takes a value, and the choices that it lists."""
    for form in re.findall(r"^  ([-{]\S*(?: \S+)*)", text, re.MULTILINE):
        # A long form is followed by its description after a single space.
        options = re.findall(r"(?:^|, )(--?[a-z][\w-]*)", form)
        value = " VALUE" if re.match(r"-\S+(, -\S+)* [A-Z{]", form) else ""
        choices = re.search(r"\{(\S+)\}", form)
        for option in options or [""]:
            stem = f"{name} {option}".strip()
            yield stem + value
            yield from (f"{stem} {each}" for each in (choices[1].split(",") if choices else ()))


def some_of_everything(folder):
    """Writes a recording whose report has every kind of object."""
    machine = Machine(rank=0, measure="gpu,counters,python")
    writer = machine.writer
    (folder / "train.py").write_text("step()\n")
    stack = writer.stack((folder / "train.py", "main", 1), ("/site-packages/torch/nn.py", "run", 2))

    def step(machine):
        machine.pause(8000)
        start = round(machine.host * 1000)
        machine.upload()
        machine.layers(stack=stack)
        where = (synthetic.MEMSET, 0, synthetic.DEVICE)
        writer.copy(
            round(machine.gpu * 1000), 500, 64, machine.call("cuMemsetD8Async", 3), how=where
        )
        machine.wait(stack=stack)
        writer.range("step", start, round(machine.host * 1000), domain="loop")

    machine.call("cuLaunchKernel", 3, flags=_FROM_RING)
    machine.repeat(step)
    writer.event("slow_step", window=1, step=9, duration_ns=10**6, usual_ns=9, time_ns=2 * 10**6)
    writer.kernel("endless", 0, 0, machine.call("cuLaunchKernel", 3))
    writer.event("warning", code="code", text="text")

    parts = ("sm__cycles_active", "sm__pipe_tensor_cycles_active_realtime")
    parts += ("dram__read_throughput", "dram__write_throughput")
    metrics = ",".join(f"{part}.avg.pct_of_peak_sustained_elapsed" for part in parts)
    writer.event("counters", device=0, uuid="GPU-1", chip="GH100", metrics=metrics, rate=50_000)
    starts = range(1_000_000, round(machine.host * 1000), 20_000)
    samples = b"".join(struct.pack("<QI4f4x", start, 20_000, 99, 90, 5, 5) for start in starts)
    writer.chunk(_SAMPLES, samples, series=len(parts))
    return machine.finish().save(folder / "everything").parent


class Surface:
    """`variables` choose the cushim, and `vendored()` gives a folder of its `vendor`."""

    def __init__(self, lab, variables, vendored):
        self.lab, self.vendored = lab, vendored
        # With its own CUDA_HOME, the sampler cannot take the machine's CUPTI to the fake driver.
        self.variables = {"COLUMNS": 200, "PYTHON_COLORS": 0, "CUDA_HOME": lab.folder} | variables

    def facts(self, part):
        return set(getattr(self, f"_{part}")())

    def lacks(self, part, facts):
        offered = self.facts(part)
        # A key that was null, and so has no type among the facts, may now hold a value.
        offered |= {fact.partition(": ")[0] for fact in offered}
        return [fact for fact in facts if fact not in offered]

    def _cushim(self, *words, wait=True, **variables):
        return self.lab.bare(*CUSHIM, *words, env=self.variables | variables, wait=wait)

    def _output(self, *words):
        run = self._cushim(*words)
        assert run.status == 0, run
        return run.stdout

    def _commands(self):
        top = self._output("--help")
        yield from options_in("cushim", top)
        for name in re.findall(r"^    ([a-z]+)\b", top, re.MULTILINE):
            yield from options_in(f"cushim {name}", self._output(name, "--help"))
        text = self.lab.bare(self.vendored() / "bin/cushim-run", "--help").stdout
        yield from options_in("cushim-run", text)
        for name in ("start", "stop", "status"):
            run = self.lab.bare(self.vendored() / "bin/cushim-run", name, self.lab.runs[0].pid)
            if "no measured process belongs to" in run.stderr:
                yield f"cushim-run {name} PID"

    def _values(self):
        launcher = self.vendored() / "bin/cushim-run"
        for option, values in VALUES.items():
            for value in values:
                if self._cushim("wrap", "-o", "out", option, value, "true").status == 0:
                    yield f"cushim wrap {option} {value}"
                if self.lab.launch(launcher, "true", options=[option, value]).status == 0:
                    yield f"cushim-run {option} {value}"

    def _variables(self):
        program = command(self.lab, "launch a")
        path = self.lab.environment([self.vendored() / "lib"])["LD_LIBRARY_PATH"]

        def by_variables(**variables):
            return self.lab.bare(*program, env={"LD_LIBRARY_PATH": path} | variables)

        for name, bad in PROXY_VARIABLES.items():
            if name in by_variables(**{name: bad}).stderr:
                yield f"the proxy reads {name}"
        for name, bad in (PROXY_VARIABLES | {"CUSHIM_REAL_LIBCUDART": "?"}).items():
            run = self._cushim("wrap", "true", **{"CUSHIM_MEASURE": "calls", name: bad})
            if run.status == 2 and name in run.stderr:
                yield f"wrap reads {name}"
        for name in ("CUSHIM_PLUGIN", "CUSHIM_CUPTI"):
            if "/absent.so" in by_variables(CUSHIM_START="launch:1", **{name: "/absent.so"}).stderr:
                yield f"the proxy reads {name}"

        for name in RANK_VARIABLES:
            by_variables(**{name: 7}, CUSHIM_OUTPUT=f"{name}/%r")
            if (self.lab.folder / name / "7").is_dir():
                yield f"the proxy reads {name}"

        other = build.cupti("12.8")
        if str(other) in self._cushim("doctor", CUSHIM_CUPTI_FOLDERS=other).stdout:
            yield "doctor reads CUSHIM_CUPTI_FOLDERS"
        if "CUSHIM_DOCTOR_TIMEOUT" in self._cushim("doctor", CUSHIM_DOCTOR_TIMEOUT="?").stderr:
            yield "doctor reads CUSHIM_DOCTOR_TIMEOUT"
        (file := self.lab.folder / "no-folder").touch()
        if str(file) in self._cushim("generate", CUSHIM_CACHE_DIR=file / "cache").stderr:
            yield "generate reads CUSHIM_CACHE_DIR"

    def _json(self):
        folder = some_of_everything(self.lab.folder)
        outputs = {
            "report": ("report", folder, "--format", "json"),
            "diff": ("diff", folder, folder, "--format", "json"),
            "chrome": ("export", folder, "--format", "chrome", "-o", "-"),
        }
        for name, words in outputs.items():
            yield from keys_in(name, json.loads(self._output(*words)))
        whole = Machine().repeat(Machine.layers).finish().save(self.lab.folder / "whole")
        gated = self._output("diff", whole, whole, "--format", "json", "--fail-over", "5%")
        yield from keys_in("diff", json.loads(gated))

        # Which of doctor's values are null depends on the machine. The second run has findings.
        for words in (command(self.lab, "launch a"), ["false"]):
            found = json.loads(self._cushim("doctor", "--json", "--", *words).stdout)
            yield from keys_in("doctor", found, types=False)

        program = command(self.lab, "launch a; wait")
        job = self._cushim("wrap", "--start=manual", "-o", "job", *program, wait=False, RANK=0)
        try:
            job.wait_for_output("waiting")
            wait_for(lambda: self._cushim("status", job.pid).status == 0)
            for name in ("start", "stop", "status"):
                answer = json.loads(self._output(name, "--json", job.pid))
                yield from keys_in(name, answer, types=False)
        finally:
            job.wait()

    def _tables(self):
        folder = some_of_everything(self.lab.folder)
        header, *rows = self._output("report", folder, "--format", "csv").splitlines()
        yield from (f"csv column {name}" for name in header.split(","))
        yield from (f"csv section {row.partition(',')[0]}" for row in rows)
        self._output("export", folder, "--format", "parquet", "-o", "tables")
        for path in self.lab.folder.glob("tables/**/*.parquet"):
            name = path.relative_to(self.lab.folder / "tables")
            yield from (
                f"{name} {each.name}: {each.type}" for each in pyarrow.parquet.read_schema(path)
            )

    def _python(self):
        names = Path(__file__).with_name("names.py")
        folder = some_of_everything(self.lab.folder)
        run = self.lab.bare(sys.executable, names, folder, env=self.variables)
        assert run.status == 0, run
        return run.stdout.splitlines()

    def _layout(self):
        folder = self.vendored()
        # Of the sources, only the project's top and the plugin's headers are public.
        for pattern in ("*", "bin/*", "lib/**/*", "licenses/*", "src/meson.build", "src/include/*"):
            yield from (str(path.relative_to(folder)) for path in folder.glob(pattern))
        yield from keys_in("manifest", json.loads((folder / "manifest.json").read_text()), False)
