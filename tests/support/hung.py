"""Ranks that wait for each other, written one lull at a time."""

from support.collectives import ALL_REDUCE, Rank, write_collectives
from support.growing import Growing
from support.many_ranks import NCCL
from support.watched import SECOND

HANG_AFTER = 5
WORLD = 0xA


def call(order, state="inside", communicator=1, **keys):
    """A `collective` event. With `order=None`, give a `sequence`."""
    facts = {"function": ALL_REDUCE, "sequence": order, "order": order, "bytes": 1_100_000}
    facts |= {"peer": 0, "state": state, "communicator": communicator, **keys}
    return {key: value for key, value in facts.items() if value is not None}


class Hanging:
    """Its hosts' clocks are minutes apart. Each has worked for three seconds."""

    def begin(self, rank, size):
        self.communicator(WORLD, rank, size)
        self.second({"gemm": 900})
        write_collectives(self, time=self.time, ended=self.time, bytes=4)
        return self.work(2)

    def work(self, seconds):
        for _ in range(seconds):
            self.second({"gemm": 900})
        self.stopped = self.time
        return self

    def stand(self, seconds, queued=0):
        for _ in range(seconds):
            still = (self.time - self.stopped) // 10**6 + 1000
            self.second(steps=0, still_ms=still, queued=queued)
        return self

    def stop(self, *calls, launched=None, kernels=(), line="/job/ranks.py:30", **stack):
        """Stands still until its lull. With `kernels`, one for each stream, it also has a hang."""
        self.stand(HANG_AFTER)
        self.hang = None
        if kernels:
            when = {"time_ns": self.stopped, "wall_ns": self.stopped + self._to_wall, "step": 31}
            self.hang = self.incident("hang", "hang in step 31", "", **when)
        for stream, name in enumerate(kernels, start=1):
            what = "wait" if name == "cuStreamWaitEvent" else "kernel"
            facts = {"what": what, "name": name, "lines": "/job/ranks.py:22"}
            self.event("suspect", incident=self.hang, stream=stream, **facts)
        return self.tell(*calls, launched=launched, busy=bool(kernels), line=line, **stack)

    def tell(self, *calls, launched=None, busy=False, line="/job/ranks.py:30", **stack):
        number = self.lull(HANG_AFTER * SECOND, busy)
        for each in calls:
            self.event("collective", lull=number, since_ns=self.stopped, **each)
        for communicator, count in (launched or {}).items():
            self.event("launched", lull=number, communicator=communicator, count=count)
        frames = f"{line} <module>"
        self.event("stack", lull=number, main=1, launches=1, line=line, frames=frames, **stack)
        return self

    def wait(self, *calls):
        """As under DDP, its compute stream waits for NCCL's."""
        return self.stop(*(calls or [call(95)]), kernels=[NCCL, "cuStreamWaitEvent"])

    def sleep(self, count=95, line="/job/ranks.py:14", **stack):
        return self.stop(launched={1: count}, line=line, **stack)

    def go_on(self, seconds=3):
        self.event("lull_end", lull=self.lulls, time_ns=self.time)
        if self.hang:
            self.event("resumed", incident=self.hang, duration_ns=self.time - self.stopped)
        return self.work(seconds)

    def leave(self):
        return self.exit(self.time)


class Member(Hanging, Rank):
    pass


class LiveMember(Hanging, Growing, Rank):
    pass


def _process(rank, ranked):
    skew = (rank * 7 % 5 - 2) * 200 * SECOND
    facts = {"pid": 100 + rank, "host": f"node{rank}", "hang_after_ns": HANG_AFTER * SECOND}
    facts |= {"time_ns": 1000 * SECOND - skew, "wall_ns": 1_700_000_000 * SECOND + skew}
    return facts | ({"rank": rank} if ranked else {})


def members(count, size=-1, ranked=True):
    """A `size` of None is that of an NCCL that does not tell it."""
    size = count if size == -1 else size
    return [Member(**_process(rank, ranked)).begin(rank, size) for rank in range(count)]


def live_members(folder, count, jobs=None):
    jobs = jobs or ["job"] * count
    return [
        LiveMember(folder, **_process(rank, True), job=jobs[rank]).begin(rank, count).flush()
        for rank in range(count)
    ]
