"""The seconds of a watched process as the lines of a trace's counter tracks."""

from collections.abc import Iterator

import numpy as np

from cushim.analysis.watch.rows import busy_by_device
from cushim.recording.format import SECOND_NO_BUSY_SHARE
from cushim.recording.tables import Column, Seconds


def watch_lines(seconds: Seconds) -> Iterator[tuple[str, Column, Column]]:
    """Yields each line's title, its times, and the values from then on.

    A counter keeps its last value and cannot say "unknown". So a busy share that could not be
    sampled gets no point, and a line of its own says when that was.
    """
    timed = seconds.duration > 0
    if not timed.any():
        return
    start, length = seconds.start[timed], seconds.duration[timed]
    if (stepped := seconds.steps > 0).any():
        times = seconds.steps_us[stepped] / seconds.steps[stepped] / 1000
        yield "Step time (ms)", seconds.start[stepped], times
    end = start[-1] + length[-1]
    yield (
        "Launches per second",
        np.append(start, end),
        np.append(seconds.launches[timed] * 1e9 / length, 0),
    )
    known = seconds.flags[timed] & SECOND_NO_BUSY_SHARE == 0
    if known.any():
        for device, busy in busy_by_device(seconds).items():
            yield f"GPU {device} busy (%)", start[known], (100 * busy[timed] / length)[known]
    if not known.all():
        changes = np.flatnonzero(np.diff(known, prepend=not known[0]))
        yield "Kernels too short to be sampled", start[changes], (~known[changes]).astype(float)
