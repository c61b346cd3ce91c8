"""Whether the host's pauses were page faults on managed memory.

The driver counts a fault that fetches pages from the GPU as a major one, and serves it in the
kernel, on the thread that faulted.
"""

from dataclasses import dataclass

import numpy as np

from cushim.analysis.base.intervals import Intervals
from cushim.analysis.ledger.unseen import uses_managed_memory
from cushim.recording.events import number
from cushim.recording.tables import Recording

# One fault moves at most 2 MiB, which takes well under this long.
_LONGEST_FAULT_NS = 2_000_000
# The system's time is counted in ticks and spread between samples, so this much of it is enough.
_IN_THE_KERNEL = 0.25


@dataclass(frozen=True)
class Faults:
    """What a process that uses managed memory did in some stretch of time."""

    major: float | None  # None where the system counts no faults, as in some sandboxes
    system_ns: float

    def could_take(self, ns: int) -> bool:
        return self.major is None or (
            self.major * _LONGEST_FAULT_NS >= ns and self.system_ns >= _IN_THE_KERNEL * ns
        )


def faults_in(recording: Recording, time: Intervals) -> Faults | None:
    """None if the process has no managed memory."""
    if not uses_managed_memory(recording):
        return None
    keys = ("time_ns", "major", "minor", "system_ns")
    samples = sorted([number(each, key) for key in keys] for each in recording.events_of("faults"))
    times, major, minor, system_ns = np.array(samples, np.float64).reshape(-1, len(keys)).T
    # Every process has minor faults from its start.
    if len(times) < 2 or not minor.any():
        return Faults(None, 0)
    during = [
        float((np.interp(time.ends, times, total) - np.interp(time.starts, times, total)).sum())
        for total in (major, system_ns)
    ]
    return Faults(*during)
