"""A small writer of docs/format.md. It shares nothing with the reader, so that it can check it."""

import json
import struct
import zlib
from pathlib import Path

from cushim.cli import main

EVENT, NAMES, ENTRY_POINTS, SHAPES, CALLS, KERNELS, COPIES, RANGES = range(1, 9)
FRAMES, STACK_CALLS = 9, 10
NODES, ORIGINS, PLANS, OPERATORS, HOST_SAMPLES, MEMORY, SITES = range(14, 21)
WAITS, CUT = 1, 2
PLAIN, TENSOR = 0, 5
AT_PEAK, AT_FAILURE, RISES = range(3)
BACKWARD, OPTIMIZER, BEGINS_GEMM, IN_GRAPH = 1, 2, 4, 8
CAPTURED, TRACED, BEGINS_STEP = 1, 2, 4
HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, HOST_TO_HOST, MEMSET = 1, 2, 8, 9, 255
PAGEABLE, PINNED, DEVICE = 1, 2, 3
KINDS = {
    "cuLaunchKernel": 1,
    "cudaLaunchKernel": 1,
    "cuGraphLaunch": 2,
    "cuMemcpyAsync": 3,
    "cuMemcpyBatchAsync_v2": 3,
    "cuMemsetD8Async": 4,
    "cuStreamSynchronize": 5,
}


def _raw(text):
    return text if isinstance(text, bytes) else str(text).encode()


def _padded(data):
    return data + bytes(-len(data) % 8)


class Writer:
    """Appends one chunk for each call. Names, entry points and shapes are defined on first use."""

    def __init__(self, version=1, **process):
        self.data = bytearray(b"CUSHIMRC" + struct.pack("<II", version, 0))
        self.window = 0
        self._launches = self._earlier_launches = self._correlation = 0
        self._names, self._entries, self._shapes, self._frames = {}, {}, {}, {}
        self._nodes, self._origins, self._plans = {}, {}, 0
        defaults = {
            "id": f"id-{process.get('pid', 100)}",
            "job": "job",
            "pid": 100,
            "host": "node",
            "command": "python train.py",
            "wall_ns": 1_700_000_000_000_000_000,
            "time_ns": 500,
            "part": 1,
            "first_whole_window": 1,
            "start": "launch:1",
            "stop": "exit",
            "measure": "gpu",
        }
        self.event("process", **{**defaults, **process})

    def chunk(self, kind, payload, window=0, thread=0, series=0):
        fields = (kind, len(payload), window, thread, series, 0, zlib.adler32(payload))
        header = struct.pack("<7I", *fields)
        self.data += header + struct.pack("<I", zlib.adler32(header)) + payload

    def event(self, event, **keys):
        pairs = {"event": event, **keys}.items()
        self.chunk(EVENT, _padded(b"".join(_raw(k) + b"\0" + _raw(v) + b"\0" for k, v in pairs)))

    def name(self, text):
        if text is None:
            return 0
        if text not in self._names:
            self._names[text] = len(self._names) + 1
            raw = _raw(text)
            self.chunk(NAMES, _padded(struct.pack("<II", self._names[text], len(raw)) + raw))
        return self._names[text]

    def entry(self, name):
        if name not in self._entries:
            self._entries[name] = len(self._entries) + 1
            fields = (self._entries[name], KINDS.get(name, 0), name.startswith("cuda"))
            self.chunk(ENTRY_POINTS, struct.pack("<HBBI", *fields, self.name(name)))
        return self._entries[name]

    def shape(self, name, grid=1):
        if (name, grid) not in self._shapes:
            self._shapes[name, grid] = len(self._shapes) + 1
            fields = (self._shapes[name, grid], self.name(name), grid, 1, 1, 128, 1, 1, 32, 0)
            self.chunk(SHAPES, struct.pack("<10I", *fields))
        return self._shapes[name, grid]

    def stack(self, *frames):
        """From the outermost: a mark, or (file, function, line) with or without the file's sum."""
        if not frames:
            return 0
        if frames not in self._frames:
            caller, last = self.stack(*frames[:-1]), frames[-1]
            mark = last if isinstance(last, int) else 0
            file, function, line, source_sum = (None, None, 0, 0) if mark else (*last, 0)[:4]
            self._frames[frames] = len(self._frames) + 1
            fields = (self._frames[frames], caller, self.name(file), self.name(function), line)
            self.chunk(FRAMES, struct.pack("<7I4x", *fields, source_sum, mark))
        return self._frames[frames]

    def node(self, *path):
        """From the outermost: operators' names, or modules as (path from the parent, class)."""
        if not path:
            return 0
        if path not in self._nodes:
            parent = self.node(*path[:-1])
            name, kind = (path[-1], None) if isinstance(path[-1], str) else path[-1]
            self._nodes[path] = len(self._nodes) + 1
            fields = (self._nodes[path], parent, self.name(name or None), self.name(kind))
            self.chunk(NODES, struct.pack("<4I", *fields))
        return self._nodes[path]

    def origin(self, op=(), module=(), *, stack=0, gemm=None, plan=0, flags=0):
        """`op` and `module` are as for `node`, and `gemm` is as cuBLASLt describes one."""
        fields = (self.node(*op), self.node(*module), stack, self.name(gemm), plan, flags)
        if fields not in self._origins:
            self._origins[fields] = len(self._origins) + 1
            self.chunk(ORIGINS, struct.pack("<7I4x", self._origins[fields], *fields))
        return self._origins[fields]

    def plan(self, *pieces):
        """Each piece is a kernel's name or the name of a copy's call, an origin and a lane."""
        self._plans += 1
        for name, origin, lane in pieces:
            what = (
                (KINDS[name], 0, *[0] * 6)
                if name in KINDS
                else (1, self.name(name), 1, 1, 1, 128, 1, 1)
            )
            self.chunk(PLANS, struct.pack("<11I4x", self._plans, origin, lane, *what))
        return self._plans

    def operator(self, name, start, end, *, thread=1):
        self.chunk(OPERATORS, struct.pack("<QQIIII", start, end, self.name(name), 0, thread, 0))

    def host_sample(self, end, duration_us, stack, *, collecting=False):
        self.chunk(HOST_SAMPLES, struct.pack("<QIHH", end, stack, duration_us, collecting))

    def memory(self, start, end, least, most, **fields):
        """Unless `fields` say otherwise, all is PyTorch's, and it ends the period at its least."""
        held = fields.pop("held", most)
        figures = {"most_allocated": most, "most_held": held, "in_use": least, "allocated": least}
        figures |= {"reserved": held, "plain": held, "pooled": 0, "mapped": 0, "managed": 0}
        figures |= {"pinned": 0, "capacity": 80 << 30, "unexplained": 1 << 30, "step_least": 0}
        figures |= {"step": 0, "device": 0} | fields
        self.chunk(MEMORY, struct.pack("<15QqQII", start, end, least, most, *figures.values()))

    def site(self, time, size, stack=0, *, count=1, library=None, kind=TENSOR, occasion=AT_PEAK):
        fields = (time, size, count, stack, self.name(library), 0, kind, 0, occasion)
        self.chunk(SITES, struct.pack("<QQIII4B", *fields))

    def open(self, time, trigger="launch:1", window=None):
        self.window = window or self.window + 1
        self._earlier_launches = self._launches
        self.event(
            "open",
            window=self.window,
            trigger=trigger,
            time_ns=time,
            wall_ns=1_700_000_000_000_000_000 + time,
            first_launch=self._launches + 1,
        )
        return self

    def close(self, time, trigger="exit", settle=True, launches=None):
        if launches is None:
            launches = self._launches - self._earlier_launches
        self.event("close", window=self.window, trigger=trigger, time_ns=time, launches=launches)
        if settle:
            self.event("settled", window=self.window)
        return self

    def exit(self, time=1_000_000, launches=None, graph_launches=0, **how):
        launches = self._launches if launches is None else launches
        self.event("exit", time_ns=time, launches=launches, graph_launches=graph_launches, **how)
        return self

    def call(self, name, start, duration=10, *, thread=1, result=0, flags=TRACED, **where):
        """Returns the correlation. `where` may set it, `window`, `series`, `stack`, `origin`."""
        self._correlation += 1
        correlation = where.get("correlation", 0 if name.startswith("cuda") else self._correlation)
        window = where.get("window", self.window)
        if name in ("cuLaunchKernel", "cuGraphLaunch") and window and not flags & CAPTURED:
            self._launches += 1
        packed = duration | self.entry(name) << 48
        record = struct.pack("<QQIHH", start, packed, correlation, result, flags)
        if has_stack := where.keys() & {"stack", "origin"}:
            record += struct.pack("<II", where.get("stack", 0), where.get("origin", 0))
        self.chunk(
            STACK_CALLS if has_stack else CALLS,
            record,
            window,
            thread,
            where.get("series", 0),
        )
        return correlation

    def kernel(self, name, start, duration, correlation=0, *, device=0, graph=0, **rest):
        """`rest` may set `series`, `grid` and `stream`."""
        shape = name if isinstance(name, int) else self.shape(name, rest.get("grid", 1))
        fields = (start, duration | device << 48, correlation, rest.get("stream", 7), shape, graph)
        self.chunk(KERNELS, struct.pack("<QQIIII", *fields), series=rest.get("series", 0))

    def launch(self, name, called, start, duration, *, thread=1, device=0, **where):
        correlation = self.call("cuLaunchKernel", called, thread=thread, **where)
        self.kernel(name, start, duration, correlation, device=device)

    def copy(self, start, duration, size, correlation=0, *, how=None, device=0, graph=0):
        """`how` is the kind, the source and the destination."""
        fields = (start, duration | device << 48, correlation, 7, size, graph)
        how = how or (HOST_TO_DEVICE, PAGEABLE, DEVICE)
        self.chunk(COPIES, struct.pack("<QQIIQIBBBx", *fields, *how))

    def range(self, name, start, end, *, domain=None, thread=1, start_end=False):
        fields = (start, end, self.name(name), self.name(domain), thread, start_end)
        self.chunk(RANGES, struct.pack("<QQIIII", *fields))

    def save(self, folder, name="node-100.cushim"):
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.data)
        return path


def training_run(**process):
    """A healthy recording with some of everything. Its GPU is busy for 1,900 ns of 4,000."""
    writer = Writer(**process).open(1000)
    copy = writer.call("cuMemcpyAsync", 1010, 40)
    writer.copy(1100, 200, 4000, copy)
    for called, start, duration in ((1100, 1300, 100), (1200, 1500, 200), (1300, 2000, 900)):
        writer.launch("_Z4gemmPfi", called, start, duration)
    writer.launch("relu", 1400, 3000, 400)
    memset = writer.call("cuMemsetD8Async", 1500, 20)
    writer.copy(3500, 100, 1000, memset, how=(MEMSET, 0, DEVICE))
    writer.call("cuStreamSynchronize", 1600, 1900)
    writer.range("step", 1050, 1350)
    return writer.close(5000).exit()


def report_of(folder, *writers):
    """Saves the recordings in `folder`, and gives the JSON of `cushim report` on it."""
    for position, writer in enumerate(writers):
        writer.save(folder, f"node-{100 + position}.cushim")
    output = Path(folder, "report.json")
    assert main(["report", str(folder), "--format", "json", "-o", str(output)]) == 0
    return json.loads(output.read_text())


def process_of(folder, *writers):
    (process,) = report_of(folder, *writers)["processes"]
    return process


def doubling_name(arguments=34):
    """A valid C++ name, each of whose arguments is a pair of the one before."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "_Z1f1PIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits[:arguments])


def with_untraced(writer, median_ns, when="before", steps=100, launches=30):
    figures = {"steps": steps, "median_ns": median_ns, "launches_per_step": launches}
    writer.event("untraced_steps", window=1, when=when, **figures)
    return writer
