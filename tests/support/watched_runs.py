"""Watched processes with a story: loops that are sampled as the proxy does, and incidents."""

from collections import Counter

import numpy as np

from support.watched import ROWS, SECOND, Watched

GEMM, NORM, SCATTER = "_Z4gemmPfi", "layer_norm", "_Z12scatter_rowsPfPi"
MIX = {GEMM: 600, NORM: 200}
SAMPLE_MS = 2


def steady(seconds=20, kernels=MIX, **process):
    """Ten steps in each second, with the GPU busy for 80 % of it. It has not ended."""
    return go_on(Watched(**process), seconds, kernels)


def go_on(writer, seconds, kernels=MIX, **fields):
    for _ in range(seconds):
        writer.second(kernels, **fields)
    return writer


def idle(writer, seconds, **fields):
    return go_on(writer, seconds, {}, steps=0, samples=0, **fields)


def end(writer):
    return writer.exit(writer.time)


def ranked(rank):
    return {"rank": rank, "pid": 100 + rank, "id": rank}


def fault(writer, *names, certain=1, lines="/job/train.py:22"):
    number = writer.incident(
        "fault",
        "illegal address (error 700) in step 31, in scatter_rows<<<1, 1>>> on GPU 0",
        "launched at train.py:22; 189 later launches were queued.",
        error=700,
        step=31,
        certain=certain,
    )
    for name in names or [SCATTER]:
        suspect(writer, number, name, lines=lines, grid="1,1,1", block="32,1,1", later=189)
    return number


def hang(writer, name, seconds=60, certain=1):
    """Stands at one kernel for so many seconds."""
    title = "hang in step 31: nothing has finished for 60 s, on GPU 0"
    number = writer.incident("hang", title, "launched at train.py:30.", certain=certain)
    suspect(writer, number, name, lines="/job/train.py:30")
    go_on(writer, seconds, {name: 1000}, steps=0, stands_at=name, queued=5)
    return number


def stall(writer, seconds=60):
    number = writer.incident("stall", "stall in step 31: nothing was launched for 60 s", "")
    idle(writer, seconds)
    return number


def suspect(writer, incident, name, what="kernel", stream=1, **keys):
    writer.event("suspect", incident=incident, stream=stream, what=what, name=name, **keys)


def stack(writer, incident, *frames, main=0, launches=0, **keys):
    frames = "\n".join(frames)
    writer.event("stack", incident=incident, main=main, launches=launches, frames=frames, **keys)


class Loop:
    """Runs steps through time, samples them, and carries over the time that earns no row."""

    def __init__(self, seed=0, jitter=0.02, **process):
        self.writer, self.rng, self.jitter = Watched(**process), np.random.default_rng(seed), jitter
        self.fields = {"loop": 1}
        self._left, self._launches = 1000.0, 0.0
        self._times, self._carried, self._steps = Counter(), Counter(), []

    def run(self, seconds, parts, launches=100):
        """`parts` has a step's milliseconds by kernel, and under None its idle time.

        It may be a function of the share of `seconds` that has passed.
        """
        passed = 0
        while passed < 1000 * seconds:
            own = parts(passed / 1000 / seconds) if callable(parts) else parts
            factor = self.rng.lognormal(0, self.jitter)
            passed += self.step({name: ms * factor for name, ms in own.items()}, launches)
        return self

    def step(self, parts, launches=100):
        length = left = sum(parts.values())
        while left > 0:
            piece = min(left, self._left)
            for name, ms in parts.items():
                self._times[name] += ms * piece / length
            self._launches += launches * piece / length
            left, self._left = left - piece, self._left - piece
            if self._left <= 0:
                self._write()
        self._steps.append(length)
        return length

    def _write(self):
        shares = np.array(list(self._times.values()))
        counts = self.rng.multinomial(1000 // SAMPLE_MS, shares / shares.sum()).tolist()
        times = {name: SAMPLE_MS * n for name, n in zip(self._times, counts, strict=True) if name}
        self._carried.update(times)
        rows = {name: ms for name, ms in self._carried.most_common(ROWS - 1) if ms}
        self._carried.subtract(rows)
        unsampled = self.fields.get("flags", 0) & 2
        self.writer.second(
            {} if unsampled else rows,
            len(self._steps),
            {0: sum(times.values())},
            launches=int(self._launches),
            steps_us=round(1000 * sum(self._steps)),
            longest_step_us=round(1000 * max(self._steps, default=0)),
            work_us=0 if unsampled else 1000 * sum(times.values()),
            **self.fields,
        )
        self._left, self._launches = 1000.0, self._launches % 1
        self._times, self._steps = Counter(), []

    def finish(self):
        return end(self.writer)


def save_parts(folder, writer, parts, seconds, first=1):
    """Saves parts of so many seconds each, from `first` on. Each defines the names that it uses."""
    for part in range(first, first + parts):
        own = Watched(part=part)
        own.time, own.step = writer.time, writer.step
        go_on(own, seconds)
        writer = end(own) if part == first + parts - 1 else own
        own.save(folder, f"node-100{f'.part{part}' * (part > 1)}.cushim")


def wall_of(seconds):
    return 1_700_000_000 * SECOND + seconds * SECOND
