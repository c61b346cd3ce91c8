"""What each window held, and how far it reached."""

import numpy as np

from cushim.analysis.base.calls import last_ends
from cushim.analysis.base.grouping import blocks, counts
from cushim.analysis.ledger.launches import Launches
from cushim.analysis.ledger.model import WindowRow
from cushim.analysis.steps.counted import set_up_windows
from cushim.recording.events import number
from cushim.recording.format import CALL_TIMED, Layer
from cushim.recording.tables import NO_CALL, Column, Recording, Work

# No job is measured for a year on end.
_LONGEST_WINDOW_NS = 365 * 86_400 * 10**9
# Work can end after the `exit` event, while the process waits for the GPU, but not this long after.
_LONGEST_EXIT_NS = 600 * 10**9
# The GPU's times drift from the host's by far less than this.
_CLOCKS_AGREE_NS = 100_000_000


class Contents:
    """Counts over all the slabs that have been added. Each array has one for each window."""

    def __init__(self, empty: Recording) -> None:
        self._empty = empty
        size = len(empty.windows)
        self.devices: set[int] = set()
        self.has_calls = self.has_runtime_calls = False
        self.unfinished_copies = 0
        # Kernels that have no call are counted apart for those outside graphs and those in them.
        self.loose_kernels, self.loose_graph_kernels = np.zeros((2, size), np.int64)
        self._kernels, self._copies, self._traced_calls = np.zeros((3, size), np.int64)
        self._work_end, self._call_end = np.zeros((2, size), np.int64)
        self._ran_early = np.zeros(size, bool)

    def add(self, slab: Recording) -> None:
        size, calls, kernels = len(slab.windows), slab.calls, slab.kernels
        self._kernels += counts(kernels.window, size)
        self._copies += counts(slab.copies.window, size)
        self._traced_calls += counts(calls.window[calls.flags & CALL_TIMED != 0], size)
        for work in (kernels, slab.copies):
            self._work_end = np.maximum(self._work_end, last_ends(work, size))
            work_on = counts(work.device, int(work.device.max(initial=0)) + 1)
            self.devices.update(np.flatnonzero(work_on).tolist())
            self._ran_early |= _ran_before_its_call(slab, work)
        self._call_end = np.maximum(self._call_end, last_ends(calls, size))

        loose = kernels.call == NO_CALL
        windows, in_graph = kernels.window[loose], kernels.graph[loose] != 0
        self.loose_kernels += counts(windows[~in_graph], size)
        self.loose_graph_kernels += counts(windows[in_graph], size)
        self.unfinished_copies += len(slab.unfinished_copies)
        self.has_calls |= bool(len(calls))
        in_runtime = np.array([each.layer == Layer.RUNTIME for each in slab.entry_points])
        self.has_runtime_calls |= bool(in_runtime.any() and in_runtime[calls.entry].any())

    def impossible_windows(self) -> list[int]:
        """The numbers of the windows with times that no clock can have given without a jump."""
        exits = [
            number(each, "time_ns") + _LONGEST_EXIT_NS for each in self._empty.events_of("exit")
        ]
        return [
            window.number
            for at, window in enumerate(self._empty.windows)
            if self._ran_early[at]
            or max(int(self._work_end[at]), int(self._call_end[at]), window.close_ns or 0)
            > min([window.open_ns + _LONGEST_WINDOW_NS, *exits])
        ]

    def window_rows(self, launches: Launches) -> list[WindowRow]:
        set_up = set_up_windows(self._empty)
        inner = set_up_windows(self._empty, only_inner=True)
        rows = []
        for at, window in enumerate(self._empty.windows):
            closed_ns = int(self._call_end[at]) if window.close_ns is None else window.close_ns
            recorded = int(launches.recorded_in[at])
            # CUPTI can stay on from one window to the next, so a traced window need not attach.
            traced = (
                self._traced_calls[at]
                or self._kernels[at]
                or self._copies[at]
                or (window.attaches and not launches.untimed_in[at])
            )
            rows.append(
                WindowRow(
                    window=window.number,
                    start=window.start,
                    stop=window.stop,
                    first_launch=window.first_launch,
                    launches=recorded if window.launches is None else window.launches,
                    kernels=int(self._kernels[at]),
                    copies=int(self._copies[at]),
                    unfinished=int(launches.unfinished_in[at]),
                    traced=bool(traced),
                    set_up=at in set_up,
                    start_ns=window.open_ns,
                    close_ns=window.close_ns,
                    end_ns=max(window.open_ns, closed_ns, int(self._work_end[at])),
                    wall_ns=window.wall_ns,
                    inner=at in inner,
                )
            )
        return rows


def _ran_before_its_call(slab: Recording, work: Work) -> Column:
    """For each window, whether any of its work did."""
    found = np.zeros(len(slab.windows), bool)
    for rows in blocks(len(work) if len(slab.calls) else 0):
        calls = work.call[rows].astype(np.intp)
        early = work.start[rows] < slab.calls.start.take(calls) - _CLOCKS_AGREE_NS
        found[work.window[rows][early & (calls != NO_CALL)]] = True
    return found
