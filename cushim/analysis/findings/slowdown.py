"""A step's time in the windows, beside that which a step trigger measured with CUPTI off."""

from dataclasses import dataclass

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.findings.model import Tracing
from cushim.analysis.ledger.ledger import whole_ledger
from cushim.analysis.steady.figures import steady_figures
from cushim.analysis.steps.figures import timed_steps
from cushim.analysis.steps.steady import comparable_steps
from cushim.recording.events import Event, number

# Up to this many steps before a window may still be warm-up.
_MAY_BE_WARM_UP = 3
# No step is shorter than its GPU work, which tracing lengthens only a little. A host that took less
# than this share of that was running ahead of the GPU, and its time is not the step's.
_RUNS_AHEAD = 0.8
# Steps vary by themselves. They were slowed only if all but this share of them took longer.
_BY_CHANCE = 0.1
# Steps whose launches differ by more than this share are other work, such as evaluation.
_SAME_WORK = 0.03


@dataclass(frozen=True)
class Slowdown:
    tracing: Tracing
    extra_ns: float  # how much longer a step surely takes in a window; may be 0


def tracing_row(basis: Basis) -> Tracing | None:
    slowdown = basis.result(measured_slowdown)
    return slowdown.tracing if slowdown else None


def measured_slowdown(basis: Basis) -> Slowdown | None:
    recording, timed = basis.recording, basis.result(timed_steps)
    if timed is None or basis.result(whole_ledger).impossible_windows:
        return None
    steps = timed.steps
    chosen = comparable_steps(recording, steps, timed.time_ns)
    times = timed.time_ns[chosen]
    traced = float(np.median(times))
    windows = {recording.windows[at].number for at in np.unique(steps.window[chosen]).tolist()}
    launches = float(np.median(steps.launches[chosen]))
    least = max(_RUNS_AHEAD * _busy_ns(basis), 1)
    events = [
        each
        for each in recording.events_of("untraced_steps")
        if number(each, "window") in windows
        and number(each, "steps")
        and number(each, "median_ns") >= least
        and abs(number(each, "launches_per_step") - launches) <= _SAME_WORK * launches
    ]
    # Warm-up only adds time, so steps that were quicker in spite of it still show a cost.
    events = [each for each in events if not _may_be_warm_up(each)] or [
        each for each in events if number(each, "median_ns") < traced
    ]
    if not events:
        return None
    events.sort(key=lambda each: number(each, "median_ns"))
    counted = np.cumsum([number(each, "steps") for each in events], dtype=np.float64)
    untraced = number(events[np.searchsorted(counted, counted[-1] / 2)], "median_ns")
    slowed = untraced < np.quantile(times, _BY_CHANCE)
    return Slowdown(
        Tracing(traced_ns=traced, untraced_ns=untraced, untraced_steps=int(counted[-1])),
        traced - untraced if slowed else 0,
    )


def _may_be_warm_up(event: Event) -> bool:
    return event.get("when") == "before" and number(event, "steps") <= _MAY_BE_WARM_UP


def _busy_ns(basis: Basis) -> float:
    """For how long the busiest GPU works in a step."""
    steady = basis.result(steady_figures)
    if not steady or not steady["steps"]:
        return 0
    return max(row["busy_ns"] for row in steady["devices"]) / steady["steps"]
