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
from cushim.analysis.steps.coverage import UPDATING_SHARE, doubt_of_coverage
from cushim.analysis.steps.cuts import (
    SAMPLE,
    Cuts,
    Launches,
    follow,
    has_update,
    usual_step,
    whole_steps,
)
from cushim.analysis.steps.cycles import Cycle, median, similar
from cushim.analysis.steps.levels import levels_in
from cushim.analysis.steps.model import Level
from cushim.analysis.steps.outer import cycle_around
from cushim.analysis.steps.sequence import Sequence, launch_sequence
from cushim.analysis.steps.stored import StoredSequence
from cushim.analysis.steps.thresholds import OUTER_PERIOD_RATIO
from cushim.recording.events import number
from cushim.recording.tables import Column, Recording

NO_STEP = -1

# If all threads together show no loop, so many of the busiest are tried alone.
_THREADS_TRIED = 3
# Warm-up ends at the first usual step that takes at most this many times the median.
_SETTLED = 1.5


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
    kernels: int  # how many different kernels and graphs a usual step has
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


def find_steps(recording: Recording) -> Steps | None:
    if not len(recording.calls):
        return None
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


def _cut(sequence: Launches) -> Cuts | None:
    if not len(sequence):
        return None
    cuts, found = _as_counted(sequence), _with_hindsight(sequence)
    # Hindsight can see further out than the proxy did. But one or two steps show only their layers.
    if found and found.period > cuts.period and not similar(found.period, cuts.period):
        cuts = found
    return cuts if cuts.period else None


def _as_counted(sequence: Launches) -> Cuts:
    """The steps that the proxy counted, if a step trigger was set."""
    begins = sequence.counted_begins()
    if not len(begins):
        return Cuts(begins, begins)
    cuts = whole_steps(sequence, begins, np.append(begins[1:], len(sequence)), counted=True)
    last_ns = sequence.time(begins).max(initial=0)
    loops = [
        each for each in sequence.recording.events_of("loop") if number(each, "time_ns") <= last_ns
    ]
    micro_batches = max(number(loops[-1], "micro_batches"), 1) if loops else 1
    return Cuts(cuts.begins, cuts.ends, micro_batches, telling=True, counted=True)


def _with_hindsight(sequence: Launches) -> Cuts | None:
    skipped = max(len(sequence) - SAMPLE, 0) * 2 // 3
    sample = sequence.part(skipped, min(skipped + SAMPLE, len(sequence)))
    if not sample.is_named():
        choice = choose_unnamed(sample.in_pairs())
        return follow(sequence.in_pairs(), choice) if choice else None
    cuts = _by_distance(sequence, sample)
    if cuts and cuts.period and has_update(sequence, cuts):
        return cuts
    # Each batch may have another length, or a loop between the steps may outweigh them.
    cycle = cycle_around(sample, sample.call[:0], sample.call[:0])
    if not cycle or (cuts and cuts.period and _stands_against(sequence, cuts, cycle, skipped)):
        return cuts
    return follow(sequence, Choice(cycle, cycle, telling=True), may_vary=True)


def _stands_against(sequence: Launches, cuts: Cuts, training: Cycle, skipped: int) -> bool:
    """Steps with no update stand if training was brief, or if they may replay it as graphs."""
    return not training.overlaps(cuts.begins - skipped) and (
        training.launches < UPDATING_SHARE * min(len(sequence), SAMPLE)
        or bool(usual_step(sequence, cuts).are_graphs().any())
    )


def _by_distance(sequence: Launches, sample: Sequence) -> Cuts | None:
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
            cuts = follow(launches, other)
            ends = chosen[np.minimum(cuts.ends, len(chosen) - 1)] + (cuts.ends == len(chosen))
            return replace(whole_steps(sequence, chosen[cuts.begins], ends), telling=True)
    return _follow_outermost(sequence, sample, choice) if choice else None


def _follow_outermost(
    sequence: Launches, sample: Sequence, choice: Choice, *, in_pairs: bool = False
) -> Cuts:
    """Climbs from the chosen cycle to the one around it, for as long as that is the step."""
    inner, climbed = follow(sample.in_pairs() if in_pairs else sample, choice), False
    for pairs in (False, True):
        while len(inner.begins) and (
            around := cycle_around(sample, inner.begins, inner.ends, in_pairs=pairs)
        ):
            wider = Choice(around, around, telling=True)
            outer = follow(sample.in_pairs() if pairs else sample, wider, may_vary=True)
            if outer.period <= inner.period:
                break
            inner, choice, climbed, in_pairs = outer, wider, True, pairs
    if len(sample) == len(sequence) and isinstance(sequence, Sequence):
        return inner
    return follow(sequence.in_pairs() if in_pairs else sequence, choice, may_vary=climbed)


def _steps(sequence: Launches, cuts: Cuts) -> Steps:
    recording, begins, ends = sequence.recording, cuts.begins, cuts.ends
    window = sequence.window[begins]
    following = np.minimum(ends, len(sequence) - 1)
    goes_on = (ends < len(sequence)) & (sequence.window[following] == window)
    start_ns = sequence.time(begins)
    end_ns = np.where(goes_on, sequence.time(following), _window_ends(sequence)[window])
    usual = usual_step(sequence, cuts).token
    return Steps(
        start_ns=start_ns,
        end_ns=end_ns,
        window=window,
        launches=ends - begins,
        warm_up=_warm_up(recording, cuts, end_ns - start_ns, window),
        launches_per_step=cuts.period,
        kernels=len(np.unique(usual)),
        micro_batches=cuts.micro_batches,
        of_call=np.zeros(0, np.int32),
        levels=levels_in(usual),
        in_loop=loop_numbers(recording, start_ns, window)
        if cuts.counted
        else np.zeros_like(window),
        began_late=np.zeros(len(begins), bool),
        doubt=(cuts.counted and doubt_of_windows(recording))
        or doubt_of_coverage(
            sequence, begins, ends, telling=cuts.telling, updates=has_update(sequence, cuts)
        ),
    )


def _window_ends(sequence: Launches) -> Column:
    """A step trigger closes a window as a step ends. Any other window ends with its last call."""
    ends = sequence.last_call_ends()
    for at, window in enumerate(sequence.recording.windows):
        if window.close_ns and (window.stop or "").startswith("step:"):
            ends[at] = max(ends[at], window.close_ns)
    return ends


def _warm_up(recording: Recording, cuts: Cuts, durations: Column, window: Column) -> Column:
    """The steps before the first usual one, unless the proxy had already waited them out."""
    lengths = cuts.ends - cuts.begins
    exact = lengths == cuts.period
    usual = exact if np.mean(exact) > 0.5 else similar(lengths, cuts.period)
    settled = usual & (durations <= _SETTLED * median(durations))
    warm_up = np.arange(len(lengths)) < np.argmax(settled)
    if recording.windows[window[0]].start.startswith(("steady", "slow-step:")):
        warm_up[:] = False
    return warm_up
