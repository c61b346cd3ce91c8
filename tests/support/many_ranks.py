"""Simulates the recordings of a large watched job that hangs, with one culprit.

The ranks form tensor, data and pipeline groups. Each has one stream, and its host runs ahead to
the end of the step. A collective finishes once all of its ranks are inside it.
"""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from support.collectives import (
    ALL_GATHER,
    ALL_REDUCE,
    RECEIVE,
    REDUCE_SCATTER,
    SEND,
    Rank,
    write_collectives,
)
from support.watched import SECOND

TROUBLES = ("host", "kernel", "killed", "fault", "exited", "missing", "running", "mismatch")
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
HANG_AFTER = 10
_STOOD = 20  # seconds, until the launcher kills the job
_STEP_NS = SECOND // 10
_RANKS_PER_HOST = 8
_SKEW_NS = 300 * SECOND
_GROUPS = ("world", "tensor", "data", "pipeline")


class Call(NamedTuple):
    group: str
    function: int
    bytes: int
    peer: int = 0

    @property
    def is_transfer(self):
        return self.function in (SEND, RECEIVE)


@cache
def _step(stage, stages):
    """The calls of one step in a stage of the pipeline."""

    def transfer(function, peer):
        return [Call("pipeline", function, 4 << 20, peer)] * (0 <= peer < stages)

    layers = [Call("tensor", ALL_REDUCE, 1 << 20)] * 2
    return (
        *(*transfer(RECEIVE, stage - 1), *layers, *transfer(SEND, stage + 1)),
        *(*transfer(RECEIVE, stage + 1), *layers, *transfer(SEND, stage - 1)),
        Call("data", REDUCE_SCATTER, 16 << 20),
        Call("data", ALL_GATHER, 16 << 20),
        Call("world", ALL_REDUCE, 4),
    )


@cache
def _columns(stage, stages, steps):
    """The fields of all the calls of a rank in that stage."""
    sequences, orders, rows = Counter(), Counter(), []
    for call in _step(stage, stages) * steps:
        sequence = sequences[call.group, call.function, call.peer]
        sequences[call.group, call.function, call.peer] += 1
        order = sequence if call.is_transfer else orders[call.group]
        orders[call.group] += not call.is_transfer
        rows.append((_GROUPS.index(call.group) + 1, *call[1:], sequence, order))
    names = ("communicator", "function", "bytes", "peer", "sequence", "order")
    return dict(zip(names, np.array(rows).T, strict=True))


@dataclass
class Job:
    """`trouble` is one of `TROUBLES`, "network", or None for a job that ends well.

    Each rank makes at least `collectives` calls. The files of `lost` innocent ranks are missing.
    """

    tensor: int = 8
    data: int = 64
    stages: int = 8
    collectives: int = 2000
    trouble: str | None = "host"
    lost: int = 0
    seed: int = 0

    def __post_init__(self):
        chance = random.Random(self.seed)
        self.size = self.tensor * self.data * self.stages
        self._steps = -(-self.collectives // len(_step(0, self.stages))) + 1
        self.culprit = chance.randrange(self.size)
        calls = self._calls(self.culprit)
        # A send and its receive would tie, and so would not show who is wrong.
        self._stop = chance.choice(
            [
                at
                for at, call in enumerate(calls)
                if self.trouble != "mismatch" or not call.is_transfer
            ]
        )
        others = [rank for rank in range(self.size) if rank != self.culprit]
        self.missing = set(chance.sample(others, self.lost))
        self.missing |= {self.culprit} if self.trouble == "missing" else set()
        self._skews = [chance.randrange(-_SKEW_NS, _SKEW_NS) for _ in range(self.size)]
        self._done = self._last_step()

    def write(self, folder):
        for rank in range(self.size):
            if rank not in self.missing:
                self._recording(rank).save(folder, f"node{rank // _RANKS_PER_HOST}-{rank}.cushim")
        return self

    def _stage(self, rank):
        return rank // (self.tensor * self.data)

    def _calls(self, rank):
        return _step(self._stage(rank), self.stages)

    def _seat(self, rank, group):
        """The communicator's key, this rank's place in it, and its size."""
        stride, size = {
            "world": (1, self.size),
            "tensor": (1, self.tensor),
            "data": (self.tensor, self.data),
            "pipeline": (self.tensor * self.data, self.stages),
        }[group]
        place = rank // stride % size
        return (_GROUPS.index(group) + 1) << 32 | rank - place * stride, place, size

    def _last_step(self):
        """How many of the last step's calls each rank finishes."""
        done, inside, ready = [0] * self.size, defaultdict(list), list(range(self.size))
        while ready:
            rank = ready.pop()
            calls = self._calls(rank)
            if done[rank] == len(calls) or (
                self.trouble and (rank, done[rank]) == (self.culprit, self._stop)
            ):
                continue
            call = calls[done[rank]]
            key, place, size = self._seat(rank, call.group)
            if call.is_transfer:
                ends = (place, call.peer) if call.function == SEND else (call.peer, place)
                key, size = (key, ends), 2
            inside[key].append(rank)
            if len(inside[key]) == size:
                for each in inside.pop(key):
                    done[each] += 1
                    ready.append(each)
        return done

    def _recording(self, rank):
        host = rank // _RANKS_PER_HOST
        writer = Rank(
            pid=1000 + rank,
            rank=rank,
            host=f"node{host}",
            hang_after_ns=HANG_AFTER * SECOND,
            time_ns=_SKEW_NS + self._skews[-host - 1],
            wall_ns=1_700_000_000 * SECOND + self._skews[host],
        )
        for group in _GROUPS:
            writer.communicator(*self._seat(rank, group))
        per_step = len(self._calls(rank))
        columns = dict(_columns(self._stage(rank), self.stages, self._steps))
        finished = (self._steps - 1) * per_step + self._done[rank]
        seconds = -(-self._steps * _STEP_NS // SECOND)
        step, call = np.divmod(np.arange(self._steps * per_step), per_step)
        ended = (step - self._steps) * _STEP_NS + (call + 1) * (_STEP_NS // per_step)
        ended += writer.time + seconds * SECOND
        times = {"time": ended - 6 * 10**6, "began": ended - 4 * 10**6, "ended": ended}
        write_collectives(writer, **{k: v[:finished] for k, v in (columns | times).items()})
        for _ in range(seconds):
            writer.second({"gemm": 600, NCCL: 300})
        if not self.trouble:
            return writer.exit(writer.time)
        trouble = self.trouble if rank == self.culprit else "waits"
        if trouble == "mismatch":
            columns["bytes"] = columns["bytes"].copy()
            columns["bytes"][finished] *= 2
        _end(writer, trouble, columns, ended, finished)
        return writer


def _end(writer, trouble, columns, ended, finished):
    if trouble == "fault":
        title = "illegal address (error 700), in scatter_rows"
        writer.incident("fault", title, "launched at train.py:22.", error=700)
    elif trouble == "exited":
        writer.exit(writer.time)
    if trouble in ("killed", "fault", "exited"):
        return
    is_busy, began = trouble not in ("host", "running"), writer.time
    for second in range(1, _STOOD + 1):
        if trouble == "running":
            writer.second({"gemm": 600})
        else:
            writer.second(steps=0, busy={0: 1000 * is_busy}, still_ms=1000 * second, queued=is_busy)
        if second == HANG_AFTER:
            if trouble != "running":
                _incident(writer, trouble, began)
            _lull(writer, trouble, columns, ended, finished)


def _stack(writer, trouble, **owner):
    line = f"/job/train.py:{14 if trouble == 'host' else 40}"
    frames = f"{line} step\n/job/train.py:80 <module>"
    writer.event("stack", **owner, main=1, launches=1, line=line, frames=frames)


def _incident(writer, trouble, began):
    kind = "stall" if trouble == "host" else "hang"
    when = {"time_ns": began, "wall_ns": began + writer._to_wall, "step": writer.step + 1}
    number = writer.incident(kind, f"{kind} for {HANG_AFTER} s", "", certain=1, **when)
    if kind == "hang":
        name = "spin" if trouble == "kernel" else NCCL
        facts = {"what": "kernel", "name": name, "lines": "/job/train.py:31", "own_line": 1}
        writer.event("suspect", incident=number, stream=1, device=0, **facts)
    _stack(writer, trouble, incident=number)


def _lull(writer, trouble, columns, ended, finished):
    is_busy = trouble not in ("host", "running")
    launched = len(ended) if is_busy else finished
    number = writer.lull(HANG_AFTER * SECOND, is_busy)
    for at in (*range(finished, launched), *range(max(finished - 16, 0), finished)):
        is_inside = at == finished and trouble != "kernel"
        writer.event(
            "collective",
            lull=number,
            **{name: column[at] for name, column in columns.items()},
            datatype="ncclFloat32",
            state="finished" if at < finished else "inside" if is_inside else "queued",
            since_ns=ended[at] if at < finished else writer.time - HANG_AFTER * SECOND,
        )
    counted = columns["communicator"][:launched][columns["function"][:launched] < SEND]
    for communicator, count in enumerate(np.bincount(counted, minlength=5)[1:], start=1):
        writer.event("launched", lull=number, communicator=communicator, count=count)
    _stack(writer, trouble, lull=number)
