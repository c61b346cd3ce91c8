"""Follows a chosen cycle through all the launches, and cuts them into steps."""

from dataclasses import dataclass

import numpy as np

from cushim.analysis.steps.choice import (
    Choice,
)
from cushim.analysis.steps.cycles import Cycle, Landmark, median, similar
from cushim.analysis.steps.sequence import Sequence
from cushim.analysis.steps.stored import StoredSequence
from cushim.analysis.steps.thresholds import TOLERANCE
from cushim.analysis.steps.verdict import count_optimizers
from cushim.recording.tables import Column

# Cycles are looked for in this many launches, and then followed through all of them.
SAMPLE = 1 << 19
# A landmark may cut steps if it has this share of the turns of the cycle's best one.
_RELIABLE_SHARE = 0.7
# A lead comes before this share of the tail kernels, or steps would be lost where it is missing.
_LEAD_SHARE = 0.95
# Another shape may add a launch to some steps, so the first is compared with several.
_STEPS_COMPARED = 10

Launches = Sequence | StoredSequence


@dataclass(frozen=True)
class Cuts:
    """Where each step begins and ends, as positions in the sequence."""

    begins: Column
    ends: Column
    micro_batches: int = 1
    telling: bool = False
    counted: bool = False  # by the proxy

    @property
    def launches(self) -> int:
        return int((self.ends - self.begins).sum())

    @property
    def period(self) -> int:
        return median(self.ends - self.begins) if len(self.begins) else 0


def follow(sequence: Launches, choice: Choice, *, may_vary: bool = False) -> Cuts:
    """Each step has one launch of the tail kernel, and begins at the lead before that.

    Evaluation has the lead, early in the forward pass, but not the tail kernel, which comes late.
    """
    step, inner = choice.step, choice.inner
    tails = sequence.positions_of(_tail(step).token)
    gaps = np.diff(tails)
    # Set-up may have used the same kernel. The first step is often longer, but never much shorter.
    tails = tails[
        np.append(True, gaps >= (TOLERANCE if may_vary else 1 - 2 * TOLERANCE) * step.period)
    ]
    leads = sequence.positions_of(_lead(inner).token)
    before = _count_up_to(leads, tails)
    size = median(np.diff(before)) if step is not inner and len(before) > 1 else 1
    before = before[(before >= size) & (np.diff(before, prepend=-1) > 0)]
    begins, ends = leads[before - size], np.append(leads, len(sequence))[before]
    if len(begins) > 2:
        shift = _shift(sequence, begins, inner.period)
        begins, ends = begins - shift, np.where(ends < len(sequence), ends - shift, ends)
    # A step with fewer micro-batches than usual must not reach into the one before.
    begins = np.maximum(begins, np.append(0, ends[:-1]))
    cuts = whole_steps(sequence, begins, _before_interludes(begins, ends, tails))
    return Cuts(cuts.begins, cuts.ends, size, choice.telling)


def _before_interludes(begins: Column, ends: Column, tails: Column) -> Column:
    """Where most steps are of one length, a step's worth of launches after one is other work."""
    lengths = ends - begins
    period = median(lengths) if len(lengths) else 0
    long = np.flatnonzero(lengths >= 2 * period)
    if not len(long) or np.mean(lengths == period) <= 0.5:
        return ends
    long = long[tails[np.searchsorted(tails, ends[long]) - 1] < begins[long] + period]
    ends = ends.copy()
    ends[long] = begins[long] + period
    return ends


def _count_up_to(positions: Column, limits: Column) -> Column:
    """A loop of one kernel has a landmark at every launch, and needs no search."""
    if np.array_equal(positions, limits):
        return np.arange(1, len(limits) + 1)
    return np.searchsorted(positions, limits, side="right")


def _reliable(cycle: Cycle) -> list[Landmark]:
    return [each for each in cycle.landmarks if each.turns >= _RELIABLE_SHARE * cycle.turns]


def _tail(cycle: Cycle) -> Landmark:
    """The last landmark of a step, of those that are in every step and nowhere else."""

    def strays(landmark: Landmark) -> int:
        gaps = np.diff(landmark.at)
        return int(np.count_nonzero(gaps < (1 - TOLERANCE) * cycle.period))

    return max(_reliable(cycle), key=lambda each: (-strays(each), len(each.at), each.at[-1]))


def _lead(cycle: Cycle) -> Landmark:
    """The landmark that came first in the first step, of those that are in every step."""
    tails = _tail(cycle).at
    firsts = []
    for landmark in _reliable(cycle):
        before = _count_up_to(landmark.at, tails)
        if before[0] and np.mean(np.diff(before) > 0) > _LEAD_SHARE:
            firsts.append((landmark.at[before[0] - 1], landmark))
    return min(firsts, key=lambda each: each[0])[1]


def _shift(sequence: Launches, begins: Column, period: int) -> int:
    """How many launches before the lead belong to its step: those that the first step has too."""
    reach = min(int(begins[0]), period - 1)
    first, *later = (sequence.token[at - reach : at][::-1] for at in begins[:_STEPS_COMPARED])
    return max(int(np.append(first != other, True).argmax()) for other in later[1:])


def whole_steps(sequence: Launches, begins: Column, ends: Column, *, counted: bool = False) -> Cuts:
    """Ends each window's last step after one period, and drops it if the window ended sooner."""
    limits = sequence.window_edges(sequence.window[begins], "right")
    last = ends >= limits
    ends = np.minimum(ends, limits)
    if counted:
        stops = np.array([(w.stop or "").startswith("step:") for w in sequence.recording.windows])
        last &= ~(stops[sequence.window[begins]] & _opened_on_a_step(sequence, begins))
    lengths = (ends - begins)[~last]
    if not len(lengths):
        return Cuts(begins[:0], ends[:0])
    period = median(lengths)
    ends = np.where(last, np.minimum(ends, begins + period), ends)
    shortest = 1 if counted else period // 4
    kept = ends - begins >= np.where(last, lengths[similar(lengths, period)].min(), shortest)
    return Cuts(begins[kept], ends[kept])


def _opened_on_a_step(sequence: Launches, begins: Column) -> Column:
    return np.isin(sequence.window_edges(sequence.window[begins], "left"), begins)


def has_update(sequence: Launches, cuts: Cuts) -> bool:
    step = usual_step(sequence, cuts)
    return count_optimizers(step, np.unique(step.token)) > 0


def usual_step(sequence: Launches, cuts: Cuts) -> Sequence:
    """The last step is avoided, since it may have been cut to the usual length."""
    usual = cuts.begins[cuts.ends - cuts.begins == cuts.period]
    begin = int(usual[(len(usual) - 1) // 2])
    return sequence.part(begin, begin + min(cuts.period, SAMPLE))
