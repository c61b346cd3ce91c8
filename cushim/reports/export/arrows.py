"""Which calls and work a viewer should join with an arrow."""

import numpy as np

from cushim.analysis.base.grouping import blocks
from cushim.recording.tables import NO_CALL, Column, Recording, Work


class Arrows:
    """An arrow has one head, so a graph's launch points to its first kernel only.

    A viewer takes an arrow that goes back in time for an error, and the two clocks can differ by
    microseconds, so such work gets none.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        # NO_CALL is -1, and lands in the spare last element.
        self.from_call = np.zeros(len(recording.calls) + 1, bool)
        self._to_kernel = self._heads(recording.kernels)
        self._to_copy = self._heads(recording.copies)

    def to(self, work: Work) -> Column:
        return self._to_kernel if work is self._recording.kernels else self._to_copy

    def _heads(self, work: Work) -> Column:
        heads = np.zeros(len(work), bool)
        for block in blocks(len(work)):
            rows = np.flatnonzero(work.call[block] != NO_CALL) + block.start
            rows = rows[np.argsort(work.start[rows], kind="stable")]
            calls, firsts = np.unique(work.call[rows], return_index=True)
            rows = rows[firsts]
            drawn = ~self.from_call[calls] & (work.start[rows] > self._recording.calls.start[calls])
            heads[rows[drawn]] = self.from_call[calls[drawn]] = True
        return heads
