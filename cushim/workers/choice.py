"""What `--jobs` and `--scheduler` choose, and how many processes this machine has room for."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass

from cushim import memory

# More would gain little, since one process takes in all results, and the machine may be shared.
_MOST_BY_DEFAULT = 16
# Python, NumPy, two threads' stacks and a small recording.
_WORKER_BYTES = 150_000_000
# The rest of the free memory is for the results, which the command's own process gathers.
_WORKERS_SHARE = 0.75


@dataclass(frozen=True)
class Workers:
    """With neither `jobs` nor `scheduler`, long work is shared among this machine's cores."""

    jobs: int | None = None
    scheduler: str | None = None

    def on_this_machine(self, tasks: int, task_bytes: int) -> tuple[int, int | None]:
        """How many processes to start, and how much memory each may take, if that is known."""
        count = min(self.jobs or min(_cores(), _MOST_BY_DEFAULT), tasks)
        if (room := memory.room()) is None:
            return count, None
        room = int(room * _WORKERS_SHARE)
        count = max(min(count, room // (_WORKER_BYTES + task_bytes)), 1)
        return count, room // count


ALONE = Workers(jobs=1)


def _cores() -> int:
    """A container may see all of its host's cores, and have the time of only a few."""
    cores = len(os.sched_getaffinity(0))
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            words = " ".join((memory.CGROUPS / name).read_text() for name in names).split()
            quota, period = map(int, words)
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores
