"""Which steps stand for the loop."""

import numpy as np

from cushim.analysis.base.calls import launches_of_unknown_work
from cushim.analysis.steps.find import Steps
from cushim.recording.format import CALL_FROM_RING
from cushim.recording.tables import NO_CALL, Column, Recording

# A window's last step is left out whatever its length, if this many others remain.
ENOUGH_STEPS = 3
# Among fewer, it is left out if it took over this many times as long as the longest of them.
_OVERRUN = 1.5
# A step of over this many times the median is a stall, if there are no more than so many of them.
_OUTLIER = 3
_MAX_OUTLIERS = 2


def warm_steps(recording: Recording, steps: Steps) -> Column:
    """The steps past warm-up that were measured as was asked. There is always one.

    Steps that lack GPU times are kept only where all do, and before a slow step, where they were
    never meant to have any.
    """
    unknown = launches_of_unknown_work(recording)
    unknown = unknown[recording.calls.flags[unknown] & CALL_FROM_RING == 0]
    chosen = _past_warm_up(recording, steps, unknown)
    return chosen if len(chosen) else np.flatnonzero(~steps.warm_up)


def comparable_steps(recording: Recording, steps: Steps, times: Column) -> Column:
    """The steps whose times describe the loop, stalls included. There is always one."""
    return _without_shutdown(recording, steps, times, warm_steps(recording, steps))


def steady_steps(recording: Recording, steps: Steps, times: Column) -> Column:
    """The comparable steps whose work is all known, less a stall or two. There may be none."""
    chosen = _past_warm_up(recording, steps, launches_of_unknown_work(recording))
    if not len(chosen):
        return chosen
    chosen = _without_shutdown(recording, steps, times, chosen)
    # A checkpoint or two would otherwise be spread over all steps, as if each had that problem.
    slow = times[chosen] > _OUTLIER * np.median(times[chosen])
    return chosen[~slow] if np.count_nonzero(slow) <= _MAX_OUTLIERS else chosen


def is_last(steps: Steps) -> Column:
    """For each step, whether no other follows it in its window."""
    return np.append(steps.window[1:] != steps.window[:-1], True)


def _past_warm_up(recording: Recording, steps: Steps, unwanted_calls: Column) -> Column:
    # NO_STEP is -1, and lands in the spare last element.
    usable = np.append(~steps.warm_up, False)
    usable[steps.at(recording.calls.start[unwanted_calls])] = False
    return np.flatnonzero(usable[:-1])


def _without_shutdown(recording: Recording, steps: Steps, times: Column, chosen: Column) -> Column:
    """Only a step trigger knows where a window's last step ends.

    Otherwise that step is cut short, or it takes in whatever the program does after its loop.
    """
    counted = np.array([(each.stop or "").startswith("step:") for each in recording.windows])
    stalled = steps.began_late | _has_a_stuck_kernel(recording, steps, times[chosen])
    open_ended = (is_last(steps) & ~counted[steps.window] & ~stalled)[chosen]
    others: Column = chosen[~open_ended]
    if len(others) >= ENOUGH_STEPS:
        return others
    if len(others):
        chosen = chosen[times[chosen] <= _OVERRUN * times[others].max()]
    return chosen


def _has_a_stuck_kernel(recording: Recording, steps: Steps, times: Column) -> Column:
    """A step whose own kernel runs for long, as when it waits for a rank, is truly slow."""
    calls = recording.kernels.call[recording.kernels.duration > _OUTLIER * np.median(times)]
    return np.isin(np.arange(len(steps)), steps.of_call[calls[calls != NO_CALL]])
