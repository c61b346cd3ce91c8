"""The steps that `slow-step:` caught, and where their time went."""

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.steps.model import SlowStep
from cushim.recording.events import number
from cushim.recording.format import CALL_CAPTURED, CALL_FROM_RING, Kind, Layer
from cushim.recording.tables import Column, Recording


def ring_spans(recording: Recording) -> list[tuple[int, int]]:
    """The beginnings of windows that come from the ring, where CUPTI saw nothing."""
    opens = {window.number: window.open_ns for window in recording.windows}
    return [
        (opens[window], max(opens[window], number(event, "time_ns")))
        for event in recording.events_of("slow_step")
        if (window := number(event, "window")) in opens
    ]


def slow_step_rows(basis: Basis) -> list[SlowStep]:
    return slow_steps_of(basis.recording)


def slow_steps_of(recording: Recording) -> list[SlowStep]:
    positions = {window.number: at for at, window in enumerate(recording.windows)}
    events = [
        each for each in recording.events_of("slow_step") if number(each, "window") in positions
    ]
    if not events:
        return []
    calls, entry_points = recording.calls, recording.entry_points
    in_driver = np.array([each.layer == Layer.DRIVER for each in entry_points], bool)
    launches = np.array(
        [each.kind in (Kind.KERNEL_LAUNCH, Kind.GRAPH_LAUNCH) for each in entry_points], bool
    )
    from_ring = np.flatnonzero((calls.flags & CALL_FROM_RING != 0) & in_driver[calls.entry])
    from_ring = from_ring[np.lexsort((calls.start[from_ring], calls.window[from_ring]))]
    edges = np.searchsorted(calls.window[from_ring], np.arange(len(positions) + 1))
    rows = []
    for event in events:
        at = positions[number(event, "window")]
        own = from_ring[edges[at] : edges[at + 1]]
        end_ns = number(event, "time_ns")
        start_ns = max(end_ns - number(event, "duration_ns"), 0)
        stall_ns, inside, after = longest_stall(
            recording, own[calls.start[own] >= start_ns], end_ns
        )
        made = launches[calls.entry[own]] & (calls.flags[own] & CALL_CAPTURED == 0)
        rows.append(
            SlowStep(
                window=number(event, "window"),
                step=number(event, "step"),
                start_ns=start_ns,
                end_ns=end_ns,
                usual_ns=number(event, "usual_ns"),
                recalled_launches=int(np.count_nonzero(made)),
                stall_ns=stall_ns,
                stall_in=inside,
                stall_after=after,
            )
        )
    return rows


def longest_stall(
    recording: Recording, rows: Column, end_ns: int
) -> tuple[int, str | None, str | None]:
    """The longest call and its name, or the longest time between calls and the earlier's name."""
    if not len(rows):
        return 0, None, None
    starts, durations = recording.calls.start[rows], recording.calls.duration[rows]
    gaps = np.append(starts[1:], end_ns) - np.maximum.accumulate(starts + durations)
    in_call = durations.max() >= gaps.max()
    longest = durations if in_call else gaps
    name = recording.entry_points[recording.calls.entry[rows[longest.argmax()]]].name
    return (int(longest.max()), name, None) if in_call else (int(longest.max()), None, name)
