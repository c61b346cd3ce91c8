"""How much of its main loop a process spends in collectives, with nothing else running.

Ranks that communicate take equally long over a step. So the one that spends the least of it in
collectives is the one that waits for nobody, through however many communicators.
"""

from typing import NamedTuple

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.collectives.times import Times
from cushim.analysis.collectives.timings import Pace
from cushim.analysis.names.kinds import COMMUNICATION, KINDS, kind_of, kinds_of_shapes
from cushim.analysis.steps.figures import steady_of, timed_steps
from cushim.analysis.watch.figures import loop_of, watch_figures
from cushim.analysis.watch.rows import name_sums
from cushim.recording.format import SECOND_NO_KERNELS
from cushim.recording.tables import Column, Recording

BLOCKS = 20
# Fewer collectives or seconds than this say nothing of a habit.
_ENOUGH = 8
# Start-up, compiling and a checkpoint make a few long waits, which count as the next longest.
_ONE_OFFS = 4
# A gap of this many steps is a pause of the loop, and no part of a step.
_PAUSE_STEPS = 10
# Sampled kernels' times are whole only over several seconds.
_ENOUGH_SECONDS = 3


class _Loop(NamedTuple):
    start_ns: int
    end_ns: int
    step_ns: float  # a mean, without the extremes


def pace_of(basis: Basis, times: Times, stands_for: Column) -> tuple[Pace | None, Column]:
    """Also gives the loop's time at the end of each collective, or NaN.

    One that `stands_for` more than itself comes after others that have no time.
    """
    recording, loop = basis.recording, _loop(basis)
    ends = times.start + times.duration
    rows = np.flatnonzero(times.timed)
    if loop:
        inside = (times.start[rows] >= loop.start_ns) & (ends[rows] <= loop.end_ns)
        rows = rows[inside] if np.count_nonzero(inside) >= _ENOUGH else rows
    clock = np.full(len(ends), np.nan, np.float32)
    if len(rows) < _ENOUGH:
        return None, clock
    rows = rows[np.argsort(ends[rows], kind="stable")]
    ends, weight = ends[rows], stands_for[rows[1:]]
    # Where collectives overlap, each instant goes to the first of them to end.
    spent = np.minimum(np.diff(ends), _alone(recording, times, rows[1:]))
    gaps = np.diff(ends).astype(float)

    if recording.watched:
        seen = weight == 1
    else:
        seen = np.diff(recording.collectives.window[rows]) == 0
        gaps[~seen], weight = 0, seen.astype(float)
    hidden = _hidden(recording, ends[1:], spent * weight) if times.sampled[rows].any() else 0
    if loop:
        paused = seen & (gaps > _PAUSE_STEPS * loop.step_ns)
        gaps[paused] = spent[paused] = 0
    gaps[seen], spent = _without_one_offs(gaps[seen]), _without_one_offs(spent)

    elapsed = np.cumsum(gaps)
    if not (whole := float(elapsed[-1])):
        return None, clock
    clock[rows[1:]] = elapsed
    in_collectives = np.interp(
        np.linspace(0, whole, BLOCKS + 1),
        np.append(0, elapsed),
        np.append(0, np.cumsum(spent * weight)),
    )
    shares = np.diff(in_collectives) * BLOCKS / whole
    return Pace(shares, whole, loop.step_ns if loop else None, hidden), clock


def _loop(basis: Basis) -> _Loop | None:
    watch, seconds = basis.result(watch_figures), basis.recording.seconds
    if watch and watch["steps"]:
        readings = basis.result(loop_of)
        first, last = readings.first[0], readings.last[-1]
        end = int(seconds.start[last] + seconds.duration[last])
        step = watch["steps"]["median_ns"]
        if len(readings) >= _ENOUGH:
            usual = np.clip(readings.step_ns, watch["steps"]["p10_ns"], watch["steps"]["p90_ns"])
            step = float(np.average(usual, weights=readings.steps))
        return _Loop(int(seconds.start[first]), end, step)
    timed, steady = basis.result(timed_steps), basis.result(steady_of)
    if timed and len(steady) and (step := float(timed.time_ns[steady].mean())):
        return _Loop(int(timed.steps.start_ns[steady[0]]), int(timed.done_ns[-1]), step)
    return None


def _alone(recording: Recording, times: Times, rows: Column) -> Column:
    """For how long each went on after the last kernel that computed beside it, where known.

    A GPU that still gets other work is not being held up.
    """
    durations: Column = times.duration[rows]
    kernels, traced = recording.kernels, np.flatnonzero(~times.sampled[rows])
    if not len(traced):
        return durations
    computes = (kinds_of_shapes(recording) != KINDS.index(COMMUNICATION))[kernels.shape]
    computes[recording.collectives.kernel[times.timed & ~times.sampled]] = False
    starts = kernels.start[computes]
    by_start = np.argsort(starts, kind="stable")
    busy_until = np.append(
        0, np.maximum.accumulate((starts + kernels.duration[computes])[by_start])
    )
    ends = times.start[rows[traced]] + durations[traced]
    after = ends - busy_until[np.searchsorted(starts[by_start], ends)]
    durations[traced] = np.clip(after, 0, durations[traced])
    return durations


def _hidden(recording: Recording, ends: Column, spent: Column) -> float:
    """The share of the time in which sampled collectives ran beside other work.

    A sample is split among the streams at work, so their kernels then get half of their duration.
    """
    seconds = recording.seconds
    chosen = (seconds.start >= ends[0]) & (seconds.start + seconds.duration <= ends[-1])
    chosen &= seconds.flags & SECOND_NO_KERNELS == 0
    if np.count_nonzero(chosen) < _ENOUGH_SECONDS:
        return 0
    sampled_ns = name_sums(recording, chosen).ns
    names = np.flatnonzero(sampled_ns).tolist()
    credited = sum(sampled_ns[at] for at in names if kind_of(recording.names[at]) == COMMUNICATION)
    starts, lengths = seconds.start[chosen], seconds.duration[chosen]
    if not credited or not lengths.any():
        return 0
    running = np.cumsum(spent)
    lasted = (np.interp(starts + lengths, ends, running) - np.interp(starts, ends, running)).sum()
    return float(np.clip(2 * (lasted - credited), 0, lasted) / lengths.sum())


def _without_one_offs(values: Column) -> Column:
    if len(values) <= _ONE_OFFS:
        return values
    capped: Column = np.minimum(values, np.partition(values, -1 - _ONE_OFFS)[-1 - _ONE_OFFS])
    return capped
