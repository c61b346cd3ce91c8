"""What each Python stack costs: its work on the GPU, and its waits for that work."""

from typing import NamedTuple

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.base.blocking import blocking_calls
from cushim.analysis.base.calls import LAUNCHES, entries_of
from cushim.analysis.base.grouping import blocks, sums
from cushim.analysis.base.own_time import own_times
from cushim.recording.format import CALL_CAPTURED
from cushim.recording.tables import NO_CALL, NO_STACK, Column


class Costs(NamedTuple):
    """The columns have one row for each of Recording.frames, or for each group of those."""

    gpu_ns: Column
    own_ns: Column
    launches: Column
    wait_ns: Column
    waits: Column

    def grouped(self, rows: Column, groups: Column, size: int) -> "Costs":
        return Costs(*(sums(groups, column[rows], size) for column in self))


def stack_costs(basis: Basis, chosen: Column | None = None) -> Costs:
    """`chosen` says for each call whether it counts, with its work. By default all do."""
    recording = basis.recording
    calls, size = recording.calls, len(recording.frames)
    costs = Costs(*np.zeros((len(Costs._fields), size), np.int64))
    kernels, copies = recording.kernels, recording.copies
    for work, own in ((kernels, basis.result(own_times)), (copies, copies.duration)):
        for rows in blocks(len(work)):
            call = work.call[rows]
            tied = call != NO_CALL
            if chosen is not None:
                tied[tied] = chosen[call[tied]]
            stacks = calls.stack[call[tied]]
            for total, times in ((costs.gpu_ns, work.duration[rows]), (costs.own_ns, own[rows])):
                np.add.at(total, stacks, times[tied])
                if chosen is None:
                    total[NO_STACK] += times[~tied].sum()

    launching = entries_of(recording, *LAUNCHES)
    blocking = blocking_calls(recording)
    for rows in blocks(len(calls)):
        stack = calls.stack[rows]
        ran = calls.flags[rows] & CALL_CAPTURED == 0
        if chosen is not None:
            ran &= chosen[rows]
        waited = ran & blocking[rows]
        np.add.at(costs.launches, stack[ran & launching[calls.entry[rows]]], 1)
        np.add.at(costs.waits, stack[waited], 1)
        np.add.at(costs.wait_ns, stack[waited], calls.duration[rows][waited])
    return costs
