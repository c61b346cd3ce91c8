"""The seconds that a hang or a fault touches, which say nothing of the program's usual work."""

import numpy as np

from cushim.analysis.watch.rows import MS
from cushim.recording.events import NUMBER_LIMIT, number
from cushim.recording.tables import Column, Recording, Seconds

# The GPU may stand at a fault for some of this time, while the host still launches.
_FAULT_NS = 10**9


def in_mishap(recording: Recording) -> Column:
    """A mask of the seconds. A stall is no mishap here, as the GPU is truly idle in it."""
    seconds = recording.seconds
    lengths = {
        number(each, "incident"): number(each, "duration_ns")
        for each in recording.events_of("resumed")
    }
    ends = seconds.start + seconds.duration
    touched = np.zeros(len(seconds), bool)
    for event in recording.events_of("incident"):
        began = number(event, "time_ns")
        if event.get("kind") == "hang":
            ended = began + lengths.get(number(event, "incident"), NUMBER_LIMIT)
        elif event.get("kind") == "fault":
            ended = _next_work(seconds, began + _FAULT_NS)
        else:
            continue
        touched |= (ends > began) & (seconds.start < ended)
    touched &= seconds.duration > 0
    return touched


def _next_work(seconds: Seconds, time: int) -> int:
    """When a GPU finishes launches again, as it may in a new context."""
    moved = seconds.still_ms.astype(np.int64) * MS < seconds.duration
    at_work = moved & (seconds.launches > 0) & (seconds.start >= time)
    return int(seconds.start[at_work].min(initial=NUMBER_LIMIT))
