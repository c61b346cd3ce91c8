"""The launches and GPU time of each thread."""

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.base.calls import LAUNCHES, calls_of, tied_work
from cushim.analysis.base.grouping import blocks, counts
from cushim.analysis.totals.model import ThreadRow
from cushim.recording.format import CALL_CAPTURED


def thread_rows(basis: Basis) -> list[ThreadRow]:
    recording = basis.recording
    launched = calls_of(recording, *LAUNCHES) & (recording.calls.flags & CALL_CAPTURED == 0)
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
