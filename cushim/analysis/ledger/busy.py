"""How much of the windows' time each GPU was busy."""

from collections.abc import Iterator, Sequence

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.base.grouping import blocks, share
from cushim.analysis.base.intervals import Intervals
from cushim.analysis.ledger.ledger import whole_ledger
from cushim.analysis.ledger.model import DeviceRow, WindowRow
from cushim.analysis.steps.slow import ring_spans
from cushim.recording.tables import Column, Recording, Work


def device_rows(basis: Basis) -> list[DeviceRow]:
    return busy_during(basis, traced_time(basis.recording, basis.result(whole_ledger).windows))


def traced_time(recording: Recording, windows: Sequence[WindowRow]) -> Intervals:
    """The part of these windows' spans in which CUPTI could see the GPU's work."""
    spans = [(window["start_ns"], window["end_ns"]) for window in windows if window["traced"]]
    blind = [span for each in recording.windows for span in (*each.attaches, *each.untraced)]
    return Intervals.of(spans) - Intervals.of([*blind, *ring_spans(recording)])


def busy_during(basis: Basis, time: Intervals) -> list[DeviceRow]:
    """One row for each GPU that finished any work."""
    recording, ledger = basis.recording, basis.result(whole_ledger)
    tables = (recording.kernels, recording.copies)
    rows = []
    for device in ledger.devices:
        busy_ns = sum(part.length_within(time) for part in _busy(tables, device))
        rows.append(
            DeviceRow(
                device=device,
                model=recording.model_of(device),
                uuid=recording.uuid_of(device),
                busy_ns=busy_ns,
                span_ns=time.length,
                busy_share=share(busy_ns, time.length),
            )
        )
    return rows


def _busy(tables: Sequence[Work], device: int) -> Iterator[Intervals]:
    """Yields the busy time in disjoint parts. Records come nearly in order, so few are kept."""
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
        # What is left over is joined again only with as much that is new, to keep this linear.
        if following is None or 2 * len(starts[0]) <= sum(map(len, starts)):
            busy = Intervals.union_of(np.concatenate(starts), np.concatenate(ends))
            final = (
                len(busy) if following is None else np.searchsorted(busy.ends, firsts[following])
            )
            yield Intervals(busy.starts[:final], busy.ends[:final])
            starts, ends = [busy.starts[final:]], [busy.ends[final:]]
