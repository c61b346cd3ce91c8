"""The stretches of a recording that stand for its main work, and are known in full."""

from dataclasses import dataclass

import numpy as np

from cushim.analysis.base.calls import calls_of, has_work
from cushim.analysis.base.grouping import blocks
from cushim.analysis.base.intervals import Intervals
from cushim.analysis.steps.figures import TimedSteps
from cushim.analysis.steps.find import set_up_windows
from cushim.recording.format import CALL_CAPTURED, CALL_TIMED, Kind
from cushim.recording.tables import Calls, Column, Recording, Work

# Beyond this many launches, runs of steps from all over the recording stand for the rest.
_SAMPLE = 200_000
_RUNS = 8
# A window's last step is left out only if this many others remain.
_ENOUGH_STEPS = 3
# A step of over this many times the median is left out, if there are no more than so many of them.
_OUTLIER = 3
_MAX_OUTLIERS = 2


@dataclass(frozen=True)
class Spans:
    """`steps` is how many steps they hold, and 0 where the recording has none."""

    time: Intervals
    steps: int
    step_starts: Column  # on the host


def choose_spans(recording: Recording, steps: TimedSteps | None) -> Spans | None:
    # A missing call would look like a pause of the host.
    if recording.dropped("calls") or not len(recording.kernels) + len(recording.copies):
        return None
    attaches = Intervals.of([each for window in recording.windows for each in window.attaches])
    if steps is None:
        time = _windows(recording)
        spans = Spans(time - attaches, 0, np.zeros(0, np.int64))
    else:
        chosen = _sample(steady_steps(recording, steps), steps.steps.launches_per_step)
        time = Intervals.union_of(
            steps.done_ns[chosen] - steps.time_ns[chosen], steps.done_ns[chosen]
        )
        spans = Spans(time - attaches, len(chosen), steps.steps.start_ns)
    return spans if spans.time.length else None


def _launches_of_unknown_work(recording: Recording) -> Column:
    """The rows of launches that ran but have no GPU times, so that the GPU would look idle."""
    calls = recording.calls
    unknown = calls_of(recording, Kind.KERNEL_LAUNCH) & ~has_work(len(calls), recording.kernels)
    unknown |= calls_of(recording, Kind.GRAPH_LAUNCH) & (calls.flags & CALL_TIMED == 0)
    rows = np.flatnonzero(unknown)
    ran: Column = rows[(calls.result[rows] == 0) & (calls.flags[rows] & CALL_CAPTURED == 0)]
    return ran


def steady_steps(recording: Recording, timed: TimedSteps) -> Column:
    """The steps past warm-up whose work is all known."""
    steps = timed.steps
    # NO_STEP is -1, and lands in the spare last element.
    usable = np.append(~steps.warm_up, False)
    usable[steps.at(recording.calls.start[_launches_of_unknown_work(recording)])] = False
    chosen = np.flatnonzero(usable[:-1])
    if not len(chosen):
        return chosen
    # A window's last step lacks whatever comes before the next one, such as loading its input.
    last = np.append(steps.window[1:] != steps.window[:-1], True)[chosen]
    if np.count_nonzero(~last) >= _ENOUGH_STEPS:
        chosen = chosen[~last]
    # A checkpoint or two would otherwise be spread over all steps, as if each had that problem.
    slow = timed.time_ns[chosen] > _OUTLIER * np.median(timed.time_ns[chosen])
    return chosen[~slow] if np.count_nonzero(slow) <= _MAX_OUTLIERS else chosen


def _sample(chosen: Column, launches_per_step: int) -> Column:
    length = max(_SAMPLE // _RUNS // max(launches_per_step, 1), 1)
    if len(chosen) > _RUNS * length:
        firsts = np.linspace(0, len(chosen) - length, _RUNS).astype(np.intp)
        chosen = chosen[(firsts[:, None] + np.arange(length)).ravel()]
    return chosen


def _windows(recording: Recording) -> Intervals:
    """From each window's first work to its last, or to the first launch of unknown work."""
    size = len(recording.windows)
    starts, ends = np.full(size, np.iinfo(np.int64).max), np.zeros(size, np.int64)
    for work in (recording.kernels, recording.copies):
        for block in blocks(len(work)):
            windows = work.window[block].astype(np.intp)
            np.minimum.at(starts, windows, work.start[block])
            np.maximum.at(ends, windows, work.start[block] + work.duration[block])
    unknown = _launches_of_unknown_work(recording)
    # Those that came before CUPTI did cut nothing short.
    untraced = Intervals.of([span for window in recording.windows for span in window.untraced])
    times = recording.calls.start[unknown]
    unknown = unknown[~untraced.touches(times, times + 1)]
    np.minimum.at(ends, recording.calls.window[unknown], recording.calls.start[unknown])
    usable = starts < ends
    if len(set_up := set_up_windows(recording)) < size:
        usable[set_up] = False
    time = Intervals.union_of(starts[usable], ends[usable])
    share = _SAMPLE / max(len(recording.kernels) + len(recording.copies), 1)
    return time.thinned(share, _RUNS) if share < 1 else time


def rows_in(table: Calls | Work, time: Intervals) -> Column:
    """The rows that overlap the given time."""
    found = [np.zeros(0, np.intp)]
    for rows in blocks(len(table)):
        starts = table.start[rows]
        latest = starts.max() + table.duration[rows].max()
        if time.touches(np.array([starts.min()]), np.array([latest]))[0]:
            inside = time.touches(starts, starts + table.duration[rows])
            found.append(np.flatnonzero(inside) + rows.start)
    return np.concatenate(found)
