"""Each window's extent, and how much of the windows each GPU was busy."""

from collections.abc import Iterator, Sequence

import numpy as np

from cushim.analysis.base.grouping import blocks, counts, raise_to, share
from cushim.analysis.base.intervals import Intervals
from cushim.analysis.ledger.launches import Launches
from cushim.analysis.model import DeviceRow, WindowRow
from cushim.analysis.steps.find import set_up_windows
from cushim.analysis.steps.slow import recalled_spans
from cushim.recording.format import CALL_TIMED
from cushim.recording.tables import Calls, Column, Recording, Work


def window_rows(recording: Recording, launches: Launches) -> list[WindowRow]:
    size = len(recording.windows)
    calls = recording.calls
    kernels = counts(recording.kernels.window, size)
    copies = counts(recording.copies.window, size)
    traced_calls = counts(calls.window[calls.flags & CALL_TIMED != 0], size)
    work_end = np.maximum(_last_ends(recording.kernels, size), _last_ends(recording.copies, size))
    if any(window.close_ns is None for window in recording.windows):
        call_end = _last_ends(calls, size)

    set_up = set_up_windows(recording)
    rows = []
    for position, window in enumerate(recording.windows):
        closed_ns = int(call_end[position]) if window.close_ns is None else window.close_ns
        recorded = int(launches.recorded_in[position])
        # CUPTI can stay on from one window to the next, so a traced window need not attach.
        traced = (
            traced_calls[position]
            or kernels[position]
            or copies[position]
            or (window.attaches and not launches.untimed_in[position])
        )
        rows.append(
            WindowRow(
                window=window.number,
                start=window.start,
                stop=window.stop,
                first_launch=window.first_launch,
                launches=recorded if window.launches is None else window.launches,
                kernels=int(kernels[position]),
                copies=int(copies[position]),
                unfinished=int(launches.unfinished_in[position]),
                traced=bool(traced),
                set_up=position in set_up,
                start_ns=window.open_ns,
                close_ns=window.close_ns,
                end_ns=max(window.open_ns, closed_ns, int(work_end[position])),
                wall_ns=window.wall_ns,
            )
        )
    return rows


def _last_ends(table: Calls | Work, size: int) -> Column:
    ends = np.zeros(size, np.int64)
    for rows in blocks(len(table)):
        raise_to(ends, table.window[rows], table.start[rows] + table.duration[rows])
    return ends


def device_rows(recording: Recording, windows: Sequence[WindowRow]) -> list[DeviceRow]:
    """One row for each GPU that finished any work."""
    spans = [(window["start_ns"], window["end_ns"]) for window in windows if window["traced"]]
    attaches = [attach for window in recording.windows for attach in window.attaches]
    attaches += recalled_spans(recording)
    time = Intervals.of(spans) - Intervals.of(attaches)

    tables = (recording.kernels, recording.copies)
    size = max(int(work.device.max(initial=0)) for work in tables) + 1
    work_on = counts(tables[0].device, size) + counts(tables[1].device, size)
    rows = []
    for device in np.flatnonzero(work_on).tolist():
        busy_ns = sum(part.length_within(time) for part in _busy(tables, device))
        rows.append(
            DeviceRow(
                device=device,
                busy_ns=busy_ns,
                span_ns=time.length,
                busy_share=share(busy_ns, time.length),
            )
        )
    return rows


def _busy(tables: Sequence[Work], device: int) -> Iterator[Intervals]:
    """In disjoint parts. Records come nearly in order, so few are held at a time."""
    pieces = [(work, rows) for work in tables for rows in blocks(len(work))]
    firsts = [int(work.start[rows].min()) for work, rows in pieces]
    order = np.argsort(firsts).tolist()
    starts: list[Column] = []
    ends: list[Column] = []
    for at, following in zip(order, [*order[1:], None], strict=True):
        work, rows = pieces[at]
        own = work.device[rows] == device
        starts.append(work.start[rows][own])
        ends.append(starts[-1] + work.duration[rows][own])
        # What is held over is joined again only with as much that is new, to keep this linear.
        if following is None or 2 * len(starts[0]) <= sum(map(len, starts)):
            busy = Intervals.union_of(np.concatenate(starts), np.concatenate(ends))
            final = (
                len(busy) if following is None else np.searchsorted(busy.ends, firsts[following])
            )
            yield Intervals(busy.starts[:final], busy.ends[:final])
            starts, ends = [busy.starts[final:]], [busy.ends[final:]]
