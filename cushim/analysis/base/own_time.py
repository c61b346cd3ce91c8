"""Each kernel's own time: its duration, less its wait for an earlier kernel of its stream.

The kernels of a stream overlap only through dependent launch, where one starts early and then waits
for the one before. One that ends first cannot have waited. Branches of a graph that run side by
side get different streams.
"""

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.base.grouping import blocks
from cushim.recording.tables import Column, Kernels


def own_times(basis: Basis) -> Column:
    """One for each kernel. Where no kernel waited, this is the column of durations itself."""
    kernels = basis.recording.kernels
    in_order = bool((kernels.start[1:] >= kernels.start[:-1]).all())
    order = None if in_order else np.argsort(kernels.start, kind="stable")
    own = kernels.duration
    busy_until: dict[int, int] = {}  # by device and stream
    for block in blocks(len(kernels)):
        rows = np.arange(*block.indices(len(kernels))) if order is None else order[block]
        for stream, chosen in _by_stream(kernels, rows):
            starts = kernels.start[chosen]
            ends = starts + kernels.duration[chosen]
            before = np.maximum.accumulate(np.append(busy_until.get(stream, 0), ends))
            busy_until[stream] = int(before[-1])
            early = np.flatnonzero((starts < before[:-1]) & (before[:-1] < ends))
            if len(early):
                own = own.copy() if own is kernels.duration else own
                own[chosen[early]] = ends[early] - before[early]
    return own


def _by_stream(kernels: Kernels, rows: Column) -> list[tuple[int, Column]]:
    streams = kernels.device[rows].astype(np.int64) << 32 | kernels.stream[rows]
    order = np.argsort(streams, kind="stable")
    streams = streams[order]
    firsts = np.flatnonzero(np.append(True, streams[1:] != streams[:-1]))
    return list(zip(streams[firsts].tolist(), np.split(rows[order], firsts[1:]), strict=True))
