"""The course of a watched process over time, in a bounded number of points."""

import math

import numpy as np

from cushim.analysis.watch.model import Series
from cushim.analysis.watch.rows import busiest, busy_by_device
from cushim.recording.format import SECOND_NO_BUSY_SHARE
from cushim.recording.tables import Column, Recording


def series_of(recording: Recording, points: int) -> Series:
    """A point has the longest of its steps too, so that no stall is lost."""
    seconds = recording.seconds
    timed = np.flatnonzero(seconds.duration)
    firsts = timed[:: math.ceil(len(timed) / points) or 1]

    def sums(column: Column) -> Column:
        return np.add.reduceat(column, firsts, dtype=np.int64)

    def highest(column: Column) -> Column:
        return np.maximum.reduceat(column, firsts, dtype=np.int64)

    flagged = seconds.flags & SECOND_NO_BUSY_SHARE != 0
    busy = busiest(busy_by_device(seconds), ~flagged)
    shares: list[float | None] = [None] * len(firsts)
    if busy is not None:
        known = 2 * sums(flagged) <= sums(flagged | (seconds.launches > 0))
        values = sums(busy * ~flagged) / np.maximum(sums(seconds.duration * ~flagged), 1)
        shares = [
            round(value, 4) if ok else None
            for value, ok in zip(values.tolist(), known.tolist(), strict=True)
        ]
    return Series(
        wall_ns=(seconds.start[firsts] + recording.to_unix_ns).tolist(),
        duration_ns=sums(seconds.duration).tolist(),
        launches=sums(seconds.launches).tolist(),
        step=_unless_zero(highest(seconds.step)),
        step_ns=_unless_zero(sums(seconds.steps_us) * 1000 // np.maximum(sums(seconds.steps), 1)),
        longest_step_ns=_unless_zero(highest(seconds.longest_step_us) * 1000),
        busy_share=shares,
    )


def _unless_zero(values: Column) -> list[int | None]:
    return [each or None for each in values.tolist()]
