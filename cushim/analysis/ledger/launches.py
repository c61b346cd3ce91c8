"""What became of each launch: a kernel, a failure, a graph's node, or work left unfinished."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from cushim.analysis.base.grouping import blocks, counts
from cushim.analysis.model import ThreadRow, UnfinishedRow
from cushim.analysis.totals.rows import kernel_name
from cushim.recording.format import CALL_CAPTURED, CALL_TIMED, Kind, Layer
from cushim.recording.tables import NO_CALL, Column, Recording, Work


@dataclass(frozen=True)
class Launches:
    captured: int
    failed: int
    graphs: int
    unfinished: list[UnfinishedRow]
    threads: list[ThreadRow]
    # One count for each window.
    recorded_in: Column
    untimed_in: Column
    unfinished_in: Column


def account_for_launches(recording: Recording) -> Launches:
    calls = recording.calls
    windows = len(recording.windows)
    is_kernel = calls_of(recording, Kind.KERNEL_LAUNCH)
    is_graph = calls_of(recording, Kind.GRAPH_LAUNCH)
    captured = (is_kernel | is_graph) & (calls.flags & CALL_CAPTURED != 0)
    launched = (is_kernel | is_graph) & ~captured
    succeeded = launched & (calls.result == 0)
    traced = calls.flags & CALL_TIMED != 0

    marked = recording.unfinished_kernels
    has_kernel = has_work(len(calls), recording.kernels)
    # A forced flush can report a kernel as unfinished, and a later one give its times after all.
    still_marked = ~(has_kernel & is_kernel)[marked.call]
    settled = np.array([window.settled for window in recording.windows], bool)
    nameless = ~has_kernel
    graphs = np.flatnonzero(is_graph)
    nameless[graphs] &= ~np.isin(graphs, recording.copies.call) & ~settled[calls.window[graphs]]
    nameless[graphs] |= np.isin(graphs, recording.unfinished_copies.call)
    nameless[marked.call[marked.call != NO_CALL]] = False
    nameless &= succeeded
    nameless &= traced

    unfinished: Counter[str | None] = Counter()
    names, sizes = np.unique(recording.shapes.name[marked.shape[still_marked]], return_counts=True)
    for name, size in zip(names.tolist(), sizes.tolist(), strict=True):
        unfinished[kernel_name(recording.names[name])] += size
    if nameless.any():
        unfinished[None] = int(np.count_nonzero(nameless))

    return Launches(
        captured=int(np.count_nonzero(captured)),
        failed=int(np.count_nonzero(launched & ~succeeded)),
        graphs=int(np.count_nonzero(succeeded & is_graph)),
        unfinished=[{"name": name, "count": count} for name, count in unfinished.most_common()],
        threads=_thread_rows(recording, launched),
        recorded_in=counts(calls.window[launched], windows),
        untimed_in=counts(calls.window[succeeded & ~traced & ~has_kernel], windows),
        unfinished_in=counts(calls.window[nameless], windows)
        + counts(marked.window[still_marked], windows),
    )


def calls_of(recording: Recording, kind: Kind) -> Column:
    wanted = [each.kind == kind and each.layer == Layer.DRIVER for each in recording.entry_points]
    mask = np.zeros(len(recording.calls), bool)
    for entry in np.flatnonzero(wanted).tolist():
        mask |= recording.calls.entry == entry
    return mask


def has_work(call_count: int, work: Work) -> Column:
    """For each call, whether any of `work` is its own."""
    # NO_CALL is -1, and lands in the spare last element.
    mask = np.zeros(call_count + 1, bool)
    for rows in blocks(len(work)):
        mask[work.call[rows].astype(np.intp)] = True
    return mask[:-1]


def tied_work(work: Work, rows: slice) -> tuple[Column, Column]:
    """The calls and durations of those rows that have a call."""
    calls, durations = work.call[rows].astype(np.intp), work.duration[rows]
    if calls.min() == NO_CALL:
        return calls[calls != NO_CALL], durations[calls != NO_CALL]
    return calls, durations


def _thread_rows(recording: Recording, launched: Column) -> list[ThreadRow]:
    size = len(recording.threads)
    launches = counts(recording.calls.thread[launched], size)
    kernels, gpu_ns = np.zeros((2, size), np.int64)
    for work in (recording.kernels, recording.copies):
        for rows in blocks(len(work)):
            calls, durations = tied_work(work, rows)
            threads = recording.calls.thread.take(calls).astype(np.intp)
            np.add.at(gpu_ns, threads, durations)
            if work is recording.kernels:
                kernels += np.bincount(threads, minlength=size)
    return [
        ThreadRow(
            thread=recording.threads[position],
            launches=int(launches[position]),
            kernels=int(kernels[position]),
            gpu_ns=int(gpu_ns[position]),
        )
        for position in np.lexsort((-launches, -gpu_ns)).tolist()
        if launches[position] or gpu_ns[position]
    ]
