"""What became of each launch: a kernel, a failure, a graph's node, or work left unfinished."""

from collections import Counter

import numpy as np

from cushim.analysis.base.calls import calls_of, entries_of, has_work
from cushim.analysis.base.grouping import counts
from cushim.analysis.ledger.model import UnfinishedRow
from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.steps.slow import slow_steps_of
from cushim.recording.format import CALL_CAPTURED, CALL_FROM_RING, CALL_TIMED, Kind
from cushim.recording.tables import NO_CALL, Column, Recording


class Launches:
    """Counts over all the slabs that have been added. Each `..._in` has one for each window."""

    def __init__(self, empty: Recording) -> None:
        self.captured = self.failed = self.graphs = 0
        self.batches_without_record = 0  # An older CUPTI does not know batches of copies.
        self.from_ring = 0  # made before a slow step had opened their window
        self.recorded_in, self.untimed_in, self.unfinished_in = np.zeros(
            (3, len(empty.windows)), np.int64
        )
        self._names = empty.names
        self._unfinished: Counter[int] = Counter()  # by position in the names
        self._nameless = 0

    def add(self, slab: Recording) -> None:
        self.from_ring += sum(each["recalled_launches"] for each in slow_steps_of(slab))
        if not len(slab.calls) and not len(slab.unfinished_kernels):
            return
        calls, windows = slab.calls, len(slab.windows)
        is_kernel = calls_of(slab, Kind.KERNEL_LAUNCH)
        is_graph = calls_of(slab, Kind.GRAPH_LAUNCH)
        captured = (is_kernel | is_graph) & (calls.flags & CALL_CAPTURED != 0)
        launched = (is_kernel | is_graph) & ~captured
        succeeded = launched & (calls.result == 0)
        traced = calls.flags & CALL_TIMED != 0

        unfinished = slab.unfinished_kernels
        has_kernel = has_work(len(calls), slab.kernels)
        # A forced flush can report a kernel as unfinished, and a later one still give its times.
        still = ~(has_kernel & is_kernel)[unfinished.call]
        settled = np.array([window.settled for window in slab.windows], bool)
        # These launches ran, but CUPTI gave no record of their kernels, and so no name either.
        nameless = ~has_kernel
        graphs = np.flatnonzero(is_graph)
        nameless[graphs] &= ~np.isin(graphs, slab.copies.call) & ~settled[calls.window[graphs]]
        nameless[graphs] |= np.isin(graphs, slab.unfinished_copies.call)
        nameless[unfinished.call[unfinished.call != NO_CALL]] = False
        nameless &= succeeded
        nameless &= traced

        self.captured += int(np.count_nonzero(captured))
        self.failed += int(np.count_nonzero(launched & ~succeeded))
        self.graphs += int(np.count_nonzero(succeeded & is_graph))
        self.batches_without_record += _batches_without_record(slab, settled)
        self.recorded_in += counts(calls.window[launched], windows)
        self.untimed_in += counts(calls.window[succeeded & ~traced & ~has_kernel], windows)
        self.unfinished_in += counts(calls.window[nameless], windows)
        self.unfinished_in += counts(unfinished.window[still], windows)
        names, sizes = np.unique(slab.shapes.name[unfinished.shape[still]], return_counts=True)
        self._unfinished.update(dict(zip(names.tolist(), sizes.tolist(), strict=True)))
        self._nameless += int(np.count_nonzero(nameless))

    @property
    def untimed(self) -> int:
        return int(self.untimed_in.sum())

    def unfinished_rows(self) -> list[UnfinishedRow]:
        """The most frequent first. Equal counts go in the names' order, with the nameless last."""
        by_name: Counter[str | None] = Counter()
        for name, count in sorted(self._unfinished.items()):
            by_name[kernel_name(self._names[name])] += count
        if self._nameless:
            by_name[None] = self._nameless
        return [{"name": name, "count": count} for name, count in by_name.most_common()]


def _batches_without_record(slab: Recording, settled: Column) -> int:
    is_batch = entries_of(slab, Kind.COPY) & ["Batch" in each.name for each in slab.entry_points]
    if not is_batch.any():
        return 0
    calls = slab.calls
    ran = (calls.result == 0) & (calls.flags & (CALL_CAPTURED | CALL_FROM_RING) == 0)
    lost = is_batch[calls.entry] & ran & settled[calls.window]
    for work in (slab.copies, slab.unfinished_copies, slab.kernels):
        lost &= ~has_work(len(calls), work)
    return int(np.count_nonzero(lost))
