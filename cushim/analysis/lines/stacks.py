"""GPU time by whole Python stack, for flame graphs."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from cushim.analysis.base.grouping import blocks, sums
from cushim.analysis.lines.files import short_names
from cushim.analysis.names.demangle import kernel_name
from cushim.recording.format import COPY_MEMSET, Mark
from cushim.recording.tables import NO_CALL, NO_STACK, Column, Recording, Work

NO_LINE = "[no Python line]"
_MARKS = {Mark.WAITS: "[on another thread]", Mark.CUT: "[outer frames not recorded]"}


def gpu_time_by_stack(recording: Recording) -> Counter[tuple[str, ...]]:
    """Nanoseconds for each stack: its frames from the outermost, and last the kernel's name.

    All of the recording's GPU time is there. The labels are the user's text, not yet escaped.
    """
    labels = _frame_labels(recording)
    callers = recording.frames.caller.tolist()

    def frames_of(stack: int) -> list[str]:
        found = []
        while stack != NO_STACK:
            found.append(labels[stack])
            stack = callers[stack]
        return found[::-1] or [NO_LINE]

    times: Counter[tuple[str, ...]] = Counter()
    kernels, copies = recording.kernels, recording.copies
    names = {}
    for stack, name, total in _totals(recording, kernels, kernels.shape, recording.shapes.name):
        if name not in names:
            names[name] = kernel_name(recording.names[name])
        times[(*frames_of(stack), names[name])] += total
    for stack, memset, total in _totals(
        recording, copies, copies.kind, np.arange(256) == COPY_MEMSET
    ):
        times[(*frames_of(stack), "[memset]" if memset else "[copy]")] += total
    return times


def _frame_labels(recording: Recording) -> list[str]:
    frames, names = recording.frames, recording.names
    short = short_names(names[file] for file in np.unique(frames.file).tolist())
    columns = (frames.mark, frames.function, frames.file, frames.line)
    return [
        _MARKS.get(mark) or f"{names[function]} ({short[names[file]]}:{line or '?'})"
        for mark, function, file, line in zip(*(each.tolist() for each in columns), strict=True)
    ]


def _totals(
    recording: Recording, work: Work, kinds: Column, leaf_of: Column
) -> Iterator[tuple[int, int, int]]:
    """Yields each stack and leaf that occur, with their time. A row's leaf is `leaf_of[kind]`."""
    keys: list[Column] = [np.zeros(0, np.int64)]
    totals: list[Column] = [np.zeros(0, np.int64)]
    for rows in blocks(len(work)):
        tied = work.call[rows] != NO_CALL
        key = np.full(len(tied), NO_STACK, np.int64)
        key[tied] = recording.calls.stack[work.call[rows][tied]]
        distinct, groups = np.unique(key << 32 | leaf_of[kinds[rows]], return_inverse=True)
        keys.append(distinct)
        totals.append(sums(groups, work.duration[rows], len(distinct)))
    distinct, groups = np.unique(np.concatenate(keys), return_inverse=True)
    whole = sums(groups, np.concatenate(totals), len(distinct))
    for pair, total in zip(distinct.tolist(), whole.tolist(), strict=True):
        yield pair >> 32, pair & 0xFFFFFFFF, total
