"""What is kept of a process's collectives until all ranks have been read.

A report holds these for thousands of ranks at once, so the columns are narrow.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cushim.recording.format import Function
from cushim.recording.tables import Column

# No rank ends one of these before all have begun it. The root of a broadcast can.
SYNCHRONISING = (Function.ALL_GATHER, Function.REDUCE_SCATTER, Function.ALL_REDUCE)
FUNCTION_BITS = max(Function).bit_length()
# The longest time between two samples of watching.
SAMPLE_NS = 8_000_000


class Channel(NamedTuple):
    """What the ranks of a communicator do together, or what one of them sends to another."""

    communicator: str
    sender: int | None = None
    receiver: int | None = None


class Series(NamedTuple):
    """One process's side of a channel."""

    channel: Channel
    rank: int  # in the communicator
    size: int | None
    rows: slice  # in Timings
    in_order: bool
    stands_for: float  # how many collectives, counting those that watching has no time for


@dataclass(frozen=True)
class Pace:
    """How much of its main loop a process spends in collectives that nothing hides."""

    shares: Column  # for each of some equally long blocks of time
    time_ns: float
    step_ns: float | None
    # Where the times are sampled, `shares` include this share that other kernels do hide.
    hidden: float


@dataclass(frozen=True)
class Timings:
    series: list[Series]
    pace: Pace | None
    whole: bool  # No collectives are known to have gone unannounced.
    lines: dict[str, float]  # the share of its watched seconds that ended at each Python line
    booted_ns: int  # when its host's clock began, in Unix time
    # A shape is a communicator, a function, a size and a way of timing. These have one for each.
    function: Column
    bytes: Column
    sampled: Column
    row: Column  # in the process's `collectives`
    # These have one for each collective.
    shape: Column
    order: Column
    sequence: Column
    duration: Column  # of its whole kernel, or NaN
    part: Column | None  # its part of that kernel; None if no kernel is shared
    since_launch: Column  # from its launch to its end
    end_us: Column  # on its host's clock; 32 bits that wrap round, so only differences count
    clock: Column  # the time of the main loop at its end, or NaN outside the loop
    # The positions of the collectives that hold a pause.
    pauses: Column

    def without_pauses(self) -> "Timings":
        """Those count as untimed, so that the rank that paused does not match them either."""
        if not len(self.pauses):
            return self
        duration = self.duration.copy()
        duration[self.pauses] = np.nan
        return replace(self, duration=duration)
