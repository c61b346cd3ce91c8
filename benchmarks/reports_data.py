"""Write large recordings of a made-up training loop, chunked as the proxy chunks them."""

import struct
import zlib
from pathlib import Path

import numpy as np

from cushim.recording import format as fmt
from cushim.recording.format import ChunkType

LAUNCHES_PER_STEP = 1000
# CUPTI numbers all driver calls, and PyTorch makes this many for each launch.
_CALLS_PER_LAUNCH = 17
_NAMES = 200
_STEPS_AT_ONCE = 10
_NAMES_AT_ONCE = 4000
_CHUNK_BYTES = 128 << 10
_LAUNCH, _COPY, _WAIT = 1, 2, 3
_ENTRY_POINTS = {
    _LAUNCH: ("cuLaunchKernel", fmt.Kind.KERNEL_LAUNCH),
    _COPY: ("cuMemcpyHtoDAsync_v2", fmt.Kind.COPY),
    _WAIT: ("cuStreamSynchronize", fmt.Kind.WAIT),
}
_RANGES = {"forward": (0, 300), "backward": (300, 900), "optimizer": (900, 1000)}
_MAIN, _BACKWARD = 1000, 1001


def _kernel_name(number: int) -> str:
    family = ("gemm", "flash_fwd", "elementwise_kernel", "reduce_kernel")[number % 4]
    return f"_ZN2at6native{len(family)}{family}ILi{number}ENS0_13BinaryFunctorIfffEEEEviT0_PfS4_"


class _File:
    def __init__(self, path: Path) -> None:
        self.out = path.open("wb")
        self.out.write(fmt.FILE_HEADER.pack(fmt.MAGIC, fmt.FORMAT_VERSION))
        self._names = 0

    def chunk(self, kind: int, payload: bytes, window: int = 0, thread: int = 0) -> None:
        payload += bytes(-len(payload) % fmt.ALIGNMENT)
        header = struct.pack("<7I", kind, len(payload), window, thread, 0, 0, zlib.adler32(payload))
        self.out.write(header + struct.pack("<I", zlib.adler32(header)) + payload)

    def event(self, event: str, **keys: object) -> None:
        pairs = {"event": event, **keys}.items()
        self.chunk(ChunkType.EVENT, "".join(f"{key}\0{value}\0" for key, value in pairs).encode())

    def name(self, text: str) -> int:
        return self.names([text])[0]

    def names(self, texts: list[str]) -> range:
        ids = range(self._names + 1, self._names + 1 + len(texts))
        self._names += len(texts)
        records = (
            fmt.NAME_HEADER.pack(key, len(text)) + text.encode() + bytes(-len(text) % fmt.ALIGNMENT)
            for key, text in zip(ids, texts, strict=True)
        )
        self.chunk(ChunkType.NAMES, b"".join(records))
        return ids

    def records(self, kind: int, window: int = 0, thread: int = 0, /, **columns: object) -> None:
        records = np.zeros(np.size(columns["start"]), fmt.RECORDS[kind])
        for name, values in columns.items():
            records[name] = np.ravel(values) if np.ndim(values) else values
        most = _CHUNK_BYTES // records.itemsize
        for first in range(0, len(records), most):
            self.chunk(kind, records[first : first + most].tobytes(), window, thread)


def _write_named_ranges(file: _File, count: int, start_ns: int) -> None:
    for first in range(0, count, _NAMES_AT_ONCE):
        numbers = range(first, min(first + _NAMES_AT_ONCE, count))
        names = file.names([f"request {number}" for number in numbers])
        starts = start_ns + np.array(numbers)
        file.records(ChunkType.RANGES, name=names, thread=_MAIN, start=starts, end=starts + 1)


def write_recording(path: Path, kernels: int, rank: int = 0, range_names: int = 0) -> None:
    """Each step uploads, launches from two threads, and waits. A step takes about 13 ms.

    `range_names` adds so many NVTX ranges, each with a name of its own.
    """
    random = np.random.default_rng(rank)
    file = _File(path)
    now = 10**12
    wall = {"wall_ns": 1_700_000_000 * 10**9, "time_ns": now}
    file.event("process", id=f"id{rank}", pid=_MAIN, host=f"node{rank}", rank=rank, part=1, **wall)
    for entry, (name, kind) in _ENTRY_POINTS.items():
        file.chunk(ChunkType.ENTRIES, struct.pack("<HBBI", entry, kind, 0, file.name(name)))
    for shape in range(1, _NAMES + 1):
        figures = (shape, file.name(_kernel_name(shape)), shape, 1, 1, 128, 1, 1, 32, 0)
        file.chunk(ChunkType.SHAPES, struct.pack("<10I", *figures))
    ranges = {file.name(name): span for name, span in _RANGES.items()}
    file.event("open", window=1, trigger="launch:1", first_launch=1, **wall)
    _write_named_ranges(file, range_names, now)

    # Twenty kernels of a step's own, around layers that repeat.
    shapes = np.r_[1:11, np.resize(np.arange(21, _NAMES + 1), LAUNCHES_PER_STEP - 20), 11:21]
    usual = np.random.default_rng(0).integers(2_000, 20_000, _NAMES + 1)[shapes]
    steps = kernels // LAUNCHES_PER_STEP
    for first in range(0, steps, _STEPS_AT_ONCE):
        count = min(_STEPS_AT_ONCE, steps - first)
        durations = (usual * random.uniform(0.95, 1.05, (count, len(usual)))).astype(np.int64)
        called = np.cumsum(random.integers(8_000, 13_000, durations.shape), axis=1) + 20_000
        queued = np.cumsum(durations + 1000, axis=1) - durations
        starts = np.maximum.accumulate(called + 5000 - queued, axis=1) + queued
        lengths = starts[:, -1] + durations[:, -1] + 1_000_000
        origins = now + np.cumsum(lengths) - lengths
        now += int(lengths.sum())
        called, starts = called + origins[:, None], starts + origins[:, None]
        keys = ((first + np.arange(count))[:, None] * 1002 + np.arange(1, 1003)) * _CALLS_PER_LAUNCH

        waited = origins + lengths - 1_000_000 - called[:, -1] - 4000
        columns = {
            "start": np.c_[origins, called, called[:, -1] + 4000],
            "packed": np.c_[
                np.full(count, 5000 | _COPY << 48),
                np.full(called.shape, 3500 | _LAUNCH << 48),
                waited | _WAIT << 48,
            ],
            "correlation": keys,
        }
        low, high = _RANGES["backward"]
        backward = np.isin(np.arange(1002), np.arange(low + 1, high + 1))
        for thread, own in ((_MAIN, ~backward), (_BACKWARD, backward)):
            chosen = {name: column[:, own] for name, column in columns.items()}
            file.records(ChunkType.CALLS, 1, thread, flags=fmt.CALL_TIMED, **chosen)
        file.records(
            ChunkType.KERNELS,
            start=starts,
            packed=durations,
            correlation=keys[:, 1:-1],
            stream=7,
            shape=np.tile(shapes, count),
        )
        upload = {"bytes": 1 << 18, "kind": 1, "source": 2, "destination": 3, "stream": 7}
        file.records(
            ChunkType.COPIES, start=origins + 6000, packed=9000, correlation=keys[:, 0], **upload
        )
        for name, (low, high) in ranges.items():
            span = {"start": called[:, low] - 100, "end": called[:, high - 1] + 3600}
            file.records(ChunkType.RANGES, name=name, thread=_MAIN, **span)
    file.event("close", window=1, trigger="exit", time_ns=now, launches=steps * LAUNCHES_PER_STEP)
    file.event("settled", window=1)
    file.event("exit", time_ns=now, launches=steps * LAUNCHES_PER_STEP, graph_launches=0)
    file.out.close()


def write_watched(folder: Path, days: int) -> None:
    """A part for each day. In the last third, one kernel makes the steps a quarter longer."""
    rng, day = np.random.default_rng(0), 86_400
    for part in range(1, days + 1):
        file = _File(folder / f"node{f'.part{part}' * (part > 1)}.cushim")
        file.event(
            "process",
            id="watched",
            pid=1000,
            host="node",
            command="python train.py",
            wall_ns=1_700_000_000 * 10**9,
            time_ns=0,
            part=part,
            start="manual",
            measure="gpu",
            watch=1,
        )
        names = np.array([file.name(_kernel_name(number)) for number in range(_NAMES)])
        at = np.arange((part - 1) * day, part * day)
        slow = at >= 2 * days * day // 3
        records = np.zeros(day, fmt.RECORDS[ChunkType.SECONDS])
        steps = np.where(slow, 8, 10)
        records["end"], records["duration_us"] = (at + 1) * 10**9, 10**6
        records["steps"], records["launches"] = steps, steps * LAUNCHES_PER_STEP
        records["step"] = 10 * at - 2 * np.maximum(at - 2 * days * day // 3, 0) + 11
        records["steps_us"] = rng.normal(10**6, 10**4, day)
        records["longest_step_us"] = records["steps_us"] / steps * 1.05
        records["samples"], records["loop"], records["devices"] = 500, 1, 1
        for row in range(1, fmt.SECOND_ROWS):
            samples = rng.poisson(steps * 12 / row + 100 * slow * (row == 2))
            records[f"id_{row}"] = names[row if row < 10 else rng.integers(10, _NAMES, day)]
            records[f"samples_{row}"], records[f"milliseconds_{row}"] = samples, 2 * samples
            records["work_us"] += (2000 * samples).astype(np.uint32)
        records["milliseconds_0"] = np.minimum(records["work_us"] // 1000, 1000)
        for record in records:
            file.chunk(ChunkType.SECONDS, record.tobytes())
        if part == days:
            file.event("exit", time_ns=days * day * 10**9)
        file.out.close()
