"""Which of a loop's steps hold a pause, such as a checkpoint or a server's wait for a request."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cushim.analysis.watch.loops import Readings
from cushim.recording.tables import Column, Seconds

# A step holds a pause if it takes so many times as long as the steps around it.
_USUAL_STEPS = 5
# A second's record has only its longest step. Shorter pauses could be many in one second, so they
# count as part of the loop's work.
_SHORTEST_NS = 5 * 10**8
# The median of so many readings passes over one or two odd ones, and follows a lasting change.
_NEIGHBOURS = 5


@dataclass(frozen=True)
class Pauses:
    """The columns have an entry for each reading of the loop."""

    ns: Column  # by how much its longest step exceeds a usual one, or 0 if that is no pause
    rest: Readings  # with the pause taken out of `step_ns`

    @property
    def found(self) -> Column:
        found: Column = self.ns > 0
        return found


def pauses_of(seconds: Seconds, loop: Readings) -> Pauses:
    if not len(loop):
        return Pauses(np.zeros(0), loop)
    whole = loop.step_ns * loop.steps
    longest = np.minimum(seconds.longest_step_us[loop.last] * 1000.0, whole)
    has_others = (loop.steps > 1) & (longest < whole)
    others = np.where(has_others, (whole - longest) / np.maximum(loop.steps - 1, 1), loop.step_ns)
    around = running_level(others)
    usual = np.where(has_others, others, around)
    found = longest >= np.maximum(_USUAL_STEPS * np.maximum(usual, around), _SHORTEST_NS)
    rest = replace(loop, step_ns=np.where(found, usual, loop.step_ns))
    return Pauses(np.where(found, longest - usual, 0), rest)


def running_level(times: Column) -> Column:
    """For each time, the median of it and its neighbours."""
    padded = np.pad(times, _NEIGHBOURS // 2, "reflect")
    return np.sort(sliding_window_view(padded, _NEIGHBOURS))[:, _NEIGHBOURS // 2].copy()
