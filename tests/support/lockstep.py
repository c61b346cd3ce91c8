"""Simulates ranks that wait for each other in collectives, as windows or watching record them.

Times are milliseconds. Each host has a clock of its own, and each rank is sampled every 2 to 8 ms.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from support.collectives import ALL_REDUCE, RECEIVE, SEND, Rank, write_collectives

MS = 10**6
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
GEMM = "gemm"
LOOP_LINE, PAUSE_LINE = "/job/train.py:20", "/job/train.py:14"
_START = 1000.0


@dataclass
class _Rank:
    now: float = _START
    network: float = _START  # when its stream of collectives is free
    kernels: list = field(default_factory=list)  # name, launch, start and end
    pauses: list = field(default_factory=list)
    collectives: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    groups: dict = field(default_factory=dict)


class Lockstep:
    def __init__(self, size, jitter=0.0, seed=0, per_host=1):
        self.everyone, self._per_host, self._skews = tuple(range(size)), per_host, {}
        self._ranks = [_Rank() for _ in self.everyone]
        self._random, self._jitter = np.random.default_rng(seed), jitter

    def repeat(self, step, count):
        """`step` gets this job and the step's number."""
        for number in range(count):
            for rank in self._ranks:
                rank.steps.append(rank.now)
            step(self, number)
            self.compute(0.1, name="optimizer")
        return self

    def compute(self, length, ranks=None, name=GEMM):
        for rank in (self._ranks[at] for at in ranks or self.everyone):
            end = rank.now + length * (1 + self._random.uniform(-self._jitter, self._jitter))
            rank.kernels.append((name, rank.now, rank.now + 0.01, end))
            rank.now = end

    def pause(self, rank, length):
        own = self._ranks[rank]
        own.pauses.append((own.now, own.now + length))
        own.now += length

    def collective(self, length, group=None, function=ALL_REDUCE, size=1 << 20, overlaps=False):
        """One that `overlaps` does not hold up the kernels that follow, until `join`."""
        group = group or self.everyone
        self._meet(group, [(at, function, 0) for at in group], length, size, overlaps)

    def ring(self, length, apart):
        """Its ranks end it one after another, as they do when they take turns on a GPU."""
        sides = [(at, ALL_REDUCE, 0) for at in self.everyone]
        self._meet(self.everyone, sides, length, 2 << 20, True, apart)

    def send(self, length, group, sender, receiver, size=1 << 20):
        sides = [(sender, SEND, group.index(receiver)), (receiver, RECEIVE, group.index(sender))]
        self._meet(group, sides, length, size, False)

    def join(self):
        for rank in self._ranks:
            rank.now = max(rank.now, rank.network)

    def _meet(self, group, sides, length, size, overlaps, apart=0):
        starts = [max(self._ranks[at].now, self._ranks[at].network) + 0.01 for at, *_ in sides]
        for (at, function, peer), start in zip(sides, starts, strict=True):
            rank, end = self._ranks[at], max(starts) + length + at % self._per_host * apart
            number = rank.groups.setdefault(group, len(rank.groups) + 1)
            count, orders = (group, function, peer), (group, function < SEND)
            sequence = rank.counts[count]
            order = rank.counts[orders] if function < SEND else sequence
            rank.counts.update([count, orders])
            rank.kernels.append((NCCL, rank.now, start, end))
            rank.collectives.append(
                (rank.now, start, end, number, function, size, peer, sequence, order)
            )
            rank.network = end
            rank.now = rank.now + 0.005 if overlaps else end

    def writers(self, watched, without=(), uuid=None, sizes=True, ranked=True, cloned=False):
        """`uuid` puts all ranks on one GPU. `cloned` hosts all say that they booted at one time."""
        return [
            self._writer(at, watched, uuid or f"{at:032x}", sizes, ranked, cloned)
            for at in self.everyone
            if at not in without
        ]

    def _writer(self, at, watched, uuid, sizes, ranked, cloned):
        rank, host = self._ranks[at], at // self._per_host
        skew = self._skews.setdefault(host, int(self._random.integers(10**12)))

        def ns(time):
            return (np.asarray(time) * MS).astype(np.int64) + skew

        process = {"pid": 100 + at, "host": f"node{host}", "time_ns": int(ns(_START))}
        process |= {"rank": at} if ranked else {}
        process |= {"wall_ns": 10**18 + process["time_ns"]} if cloned else {}
        writer = Rank(**process | ({} if watched else {"watch": "", "start": "launch:1"}))
        writer.event("device", device=0, model="H100", uuid=uuid)
        for group in rank.groups:
            writer.communicator(hash(group) % 2**64, group.index(at), len(group) * sizes)
        launch, start, end, *rest = np.array(rank.collectives).T
        names = ("communicator", "function", "bytes", "peer", "sequence", "order")
        columns = dict(zip(names, rest, strict=True)) | {"time": ns(launch) + 1000}
        if watched:
            samples = _START + np.cumsum(self._random.uniform(2, 8, int(rank.now + rank.network)))
            began, ended = (ns(samples[np.searchsorted(samples, each)]) for each in (start, end))
            write_collectives(writer, **columns, began=began, ended=ended)
            _seconds(writer, rank)
            return writer.exit(writer.time)
        writer.open(int(ns(_START)))
        for name, *times in rank.kernels:
            called, begins, ends = ns(times).tolist()
            writer.launch(name, called, begins, ends - begins)
        write_collectives(writer, **columns)
        return writer.close(int(ns(rank.now))).exit(int(ns(rank.now)))


def _seconds(writer, rank):
    """Streams that work at once split the time."""
    ticks = np.arange(_START, rank.now, 0.25)
    running = defaultdict(lambda: np.zeros(len(ticks)))
    for name, _, start, end in rank.kernels:
        running[name][slice(*np.searchsorted(ticks, [start, end]))] = 1
    streams = sum(running.values())
    ends = np.array([*rank.steps[1:], rank.now])
    lengths = ends - rank.steps
    for first in np.arange(_START, rank.now, 1000):
        last = min(first + 1000, rank.now)
        span, ended = slice(*np.searchsorted(ticks, [first, last])), (ends > first) & (ends <= last)
        shares = {name: own[span] / np.maximum(streams[span], 1) for name, own in running.items()}
        writer.second(
            {name: round(own.sum() / 4) for name, own in shares.items()},
            steps=int(ended.sum()),
            steps_us=round(lengths[ended].sum() * 1000),
            duration_us=max(round((last - first) * 1000), 1),
            line=PAUSE_LINE if any(a <= last < b for a, b in rank.pauses) else LOOP_LINE,
        )
