"""Find a recording's steps, with hindsight."""

from dataclasses import dataclass, replace

import numpy as np

from cushim.analysis.base.grouping import counts
from cushim.analysis.steps.choice import (
    Choice,
    choose,
    choose_unnamed,
    comes_in_bursts,
    may_tell,
)
from cushim.analysis.steps.counted import doubt_of_windows, loop_numbers, windows_left_out
from cushim.analysis.steps.coverage import doubt_of_coverage
from cushim.analysis.steps.cycles import Cycle, Landmark, median, similar
from cushim.analysis.steps.levels import levels_in
from cushim.analysis.steps.model import Level
from cushim.analysis.steps.outer import cycle_around
from cushim.analysis.steps.sequence import Sequence, launch_sequence
from cushim.analysis.steps.stored import StoredSequence
from cushim.analysis.steps.thresholds import OUTER_PERIOD_RATIO, TOLERANCE
from cushim.analysis.steps.verdict import count_optimizers
from cushim.recording.events import number
from cushim.recording.tables import Column, Recording

NO_STEP = -1

# Cycles are looked for in this many launches, and then followed through all of them.
_SAMPLE = 1 << 19
# If all threads together show no loop, so many of the busiest are tried alone.
_THREADS_TRIED = 3
# Warm-up ends at the first usual step that takes at most this many times the median.
_SETTLED = 1.5
# A landmark may cut steps if it has this share of the turns of the cycle's best one.
_RELIABLE_SHARE = 0.7
# A lead comes before this share of the tail kernels, or steps would be lost where it is missing.
_LEAD_SHARE = 0.95
# Another shape may add a launch to some steps, so the first is compared with several.
_STEPS_COMPARED = 10

_Launches = Sequence | StoredSequence


@dataclass(frozen=True)
class Steps:
    """The columns have one row for each step, in order of time.

    A step runs from its first launch to the first launch after it, on the host. What lies between
    two steps, such as evaluation, is in neither.
    """

    start_ns: Column
    end_ns: Column
    window: Column  # in Recording.windows
    launches: Column
    warm_up: Column
    launches_per_step: int
    micro_batches: int  # in each step; 1 without gradient accumulation
    of_call: Column  # for each of Recording.calls: the step of a launch, or NO_STEP
    levels: list[Level]  # the loops inside a usual step, the outermost first
    in_loop: Column  # the number that a step trigger counted, from the loop's start; or 0
    began_late: Column  # a stall before its first launch counts for it
    doubt: str | None  # why these steps must give no figure

    def __len__(self) -> int:
        return len(self.start_ns)

    def at(self, times: Column) -> Column:
        """The step that each instant lies in, or NO_STEP."""
        step = np.searchsorted(self.start_ns, times, side="right") - 1
        return np.where(times < self.end_ns[step], step, NO_STEP)


@dataclass(frozen=True)
class _Cuts:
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


def find_steps(recording: Recording) -> Steps | None:
    sequence = launch_sequence(recording, windows_left_out(recording))
    cuts = _cut(sequence)
    if not cuts:
        return None
    edges = np.column_stack((cuts.begins, cuts.ends)).ravel()
    owners = np.full(len(edges) + 1, NO_STEP, np.int32)
    owners[1::2] = np.arange(len(cuts.begins))
    of_call = np.full(len(recording.calls), NO_STEP, np.int32)
    of_call[sequence.call] = np.repeat(owners, np.diff(edges, prepend=0, append=len(sequence)))
    return replace(_steps(sequence, cuts), of_call=of_call)


def find_stored_steps(sequence: StoredSequence) -> tuple[Steps, Column] | None:
    """Returns the steps, whose `of_call` is empty, and when the last kernel of each ended."""
    cuts = _cut(sequence)
    return (_steps(sequence, cuts), sequence.last_ends(cuts.begins, cuts.ends)) if cuts else None


def _cut(sequence: _Launches) -> _Cuts | None:
    if not len(sequence):
        return None
    cuts, found = _as_counted(sequence), _with_hindsight(sequence)
    # Hindsight can see further out than the proxy did. But one or two steps show only their layers.
    if found and found.period > cuts.period and not similar(found.period, cuts.period):
        cuts = found
    return cuts if cuts.period else None


def _as_counted(sequence: _Launches) -> _Cuts:
    """The steps that the proxy counted, if a step trigger was set."""
    begins = sequence.counted_begins()
    if not len(begins):
        return _Cuts(begins, begins)
    cuts = _whole(sequence, begins, np.append(begins[1:], len(sequence)), counted=True)
    last_ns = sequence.time(begins).max(initial=0)
    loops = [
        each for each in sequence.recording.events_of("loop") if number(each, "time_ns") <= last_ns
    ]
    micro_batches = max(number(loops[-1], "micro_batches"), 1) if loops else 1
    return _Cuts(cuts.begins, cuts.ends, micro_batches, telling=True, counted=True)


def _with_hindsight(sequence: _Launches) -> _Cuts | None:
    skipped = max(len(sequence) - _SAMPLE, 0) * 2 // 3
    sample = sequence.part(skipped, min(skipped + _SAMPLE, len(sequence)))
    if not sample.is_named():
        choice = choose_unnamed(sample.in_pairs())
        return _follow(sequence.in_pairs(), choice) if choice else None
    cuts = _by_distance(sequence, sample)
    if cuts and cuts.period and _updates(sequence, cuts):
        return cuts
    # Each batch may have another length, or a loop between the steps may outweigh them.
    cycle = cycle_around(sample, sample.call[:0], sample.call[:0])
    if not cycle or (cuts and cuts.period and not cycle.overlaps(cuts.begins - skipped)):
        return cuts
    return _follow(sequence, Choice(cycle, cycle, telling=True), may_vary=True)


def _updates(sequence: _Launches, cuts: _Cuts) -> bool:
    """Whether a usual step has an optimizer's kernel."""
    usual = np.flatnonzero(cuts.ends - cuts.begins == cuts.period)
    begin = int(cuts.begins[usual[len(usual) // 2]])
    step = sequence.part(begin, begin + min(cuts.period, _SAMPLE))
    return count_optimizers(step, np.unique(step.token)) > 0


def _by_distance(sequence: _Launches, sample: Sequence) -> _Cuts | None:
    """Tries the launches as they are, then in pairs, then thread by thread."""
    choice = choose(sample, named=True)
    if choice and choice.telling:
        return _follow_outermost(sequence, sample, choice)
    other = choose(sample.in_pairs(), named=False)
    if not choice or comes_in_bursts(sample, choice.step):
        choice = None
        if not other or other.step.period == 1:
            other = choose_unnamed(sample.in_pairs())
    if other and (not choice or other.step.period > OUTER_PERIOD_RATIO * choice.step.period):
        return _follow_outermost(sequence, sample, other, in_pairs=True)
    threads = sample.recording.calls.thread
    busy = counts(threads[sample.call], len(sequence.recording.threads))
    tried = _THREADS_TRIED if np.count_nonzero(busy) > 1 and may_tell(sample) else 0
    for thread in np.argsort(-busy)[:tried]:
        own = sample.only(threads[sample.call] == thread)
        if len(own) and (other := choose(own, named=True)) and other.telling:
            launches, chosen = sequence.of_thread(int(thread))
            cuts = _follow(launches, other)
            ends = chosen[np.minimum(cuts.ends, len(chosen) - 1)] + (cuts.ends == len(chosen))
            return replace(_whole(sequence, chosen[cuts.begins], ends), telling=True)
    return _follow_outermost(sequence, sample, choice) if choice else None


def _follow_outermost(
    sequence: _Launches, sample: Sequence, choice: Choice, *, in_pairs: bool = False
) -> _Cuts:
    """Climbs from the chosen cycle to the one around it, for as long as that is the step."""
    inner, climbed = _follow(sample.in_pairs() if in_pairs else sample, choice), False
    for pairs in (False, True):
        while len(inner.begins) and (
            around := cycle_around(sample, inner.begins, inner.ends, in_pairs=pairs)
        ):
            wider = Choice(around, around, telling=True)
            outer = _follow(sample.in_pairs() if pairs else sample, wider, may_vary=True)
            if outer.period <= inner.period:
                break
            inner, choice, climbed, in_pairs = outer, wider, True, pairs
    if len(sample) == len(sequence) and isinstance(sequence, Sequence):
        return inner
    return _follow(sequence.in_pairs() if in_pairs else sequence, choice, may_vary=climbed)


def _follow(sequence: _Launches, choice: Choice, *, may_vary: bool = False) -> _Cuts:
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
    cuts = _whole(sequence, begins, _before_interludes(begins, ends, tails))
    return _Cuts(cuts.begins, cuts.ends, size, choice.telling)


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


def _shift(sequence: _Launches, begins: Column, period: int) -> int:
    """How many launches before the lead belong to its step: those that the first step has too."""
    reach = min(int(begins[0]), period - 1)
    first, *later = (sequence.token[at - reach : at][::-1] for at in begins[:_STEPS_COMPARED])
    return max(int(np.append(first != other, True).argmax()) for other in later[1:])


def _whole(sequence: _Launches, begins: Column, ends: Column, *, counted: bool = False) -> _Cuts:
    """Ends each window's last step after one period, and drops it if the window ended sooner."""
    limits = sequence.window_edges(sequence.window[begins], "right")
    last = ends >= limits
    ends = np.minimum(ends, limits)
    if counted:
        stops = np.array([(w.stop or "").startswith("step:") for w in sequence.recording.windows])
        last &= ~(stops[sequence.window[begins]] & _opened_on_a_step(sequence, begins))
    lengths = (ends - begins)[~last]
    if not len(lengths):
        return _Cuts(begins[:0], ends[:0])
    period = median(lengths)
    ends = np.where(last, np.minimum(ends, begins + period), ends)
    shortest = 1 if counted else period // 4
    kept = ends - begins >= np.where(last, lengths[similar(lengths, period)].min(), shortest)
    return _Cuts(begins[kept], ends[kept])


def _opened_on_a_step(sequence: _Launches, begins: Column) -> Column:
    return np.isin(sequence.window_edges(sequence.window[begins], "left"), begins)


def _steps(sequence: _Launches, cuts: _Cuts) -> Steps:
    recording, begins, ends = sequence.recording, cuts.begins, cuts.ends
    window = sequence.window[begins]
    following = np.minimum(ends, len(sequence) - 1)
    goes_on = (ends < len(sequence)) & (sequence.window[following] == window)
    start_ns = sequence.time(begins)
    usual = np.flatnonzero(ends - begins == cuts.period)[-1]
    end_ns = np.where(goes_on, sequence.time(following), _window_ends(sequence)[window])
    return Steps(
        start_ns=start_ns,
        end_ns=end_ns,
        window=window,
        launches=ends - begins,
        warm_up=_warm_up(recording, cuts, end_ns - start_ns, window),
        launches_per_step=cuts.period,
        micro_batches=cuts.micro_batches,
        of_call=np.zeros(0, np.int32),
        levels=levels_in(sequence.token[begins[usual] : min(ends[usual], begins[usual] + _SAMPLE)]),
        in_loop=loop_numbers(recording, start_ns, window)
        if cuts.counted
        else np.zeros_like(window),
        began_late=np.zeros(len(begins), bool),
        doubt=(cuts.counted and doubt_of_windows(recording))
        or doubt_of_coverage(
            sequence, begins, ends, telling=cuts.telling, updates=_updates(sequence, cuts)
        ),
    )


def _window_ends(sequence: _Launches) -> Column:
    """A step trigger closes a window as a step ends. Any other window ends with its last call."""
    ends = sequence.last_call_ends()
    for at, window in enumerate(sequence.recording.windows):
        if window.close_ns and (window.stop or "").startswith("step:"):
            ends[at] = max(ends[at], window.close_ns)
    return ends


def _warm_up(recording: Recording, cuts: _Cuts, durations: Column, window: Column) -> Column:
    """The steps before the first usual one, unless the proxy had already waited them out."""
    lengths = cuts.ends - cuts.begins
    exact = lengths == cuts.period
    usual = exact if np.mean(exact) > 0.5 else similar(lengths, cuts.period)
    settled = usual & (durations <= _SETTLED * median(durations))
    warm_up = np.arange(len(lengths)) < np.argmax(settled)
    if recording.windows[window[0]].start.startswith(("steady", "slow-step:")):
        warm_up[:] = False
    return warm_up
