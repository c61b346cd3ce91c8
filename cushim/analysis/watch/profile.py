"""What a step's time goes to in some seconds, and how far chance may have moved each figure."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cushim.analysis.base.order import quantiles
from cushim.analysis.watch.loops import Readings
from cushim.analysis.watch.rows import MS, busiest, busy_by_device, kernel_sums, sampled, total
from cushim.recording.format import SECOND_NO_BUSY_SHARE, SECOND_NO_KERNELS
from cushim.recording.tables import NO_NAME, Column, Recording, Seconds

# This share of the readings at each extreme counts as if it were ordinary.
_EXTREME = 0.1
# A reading holds a pause if it takes this many times as long as the median one, and lies this many
# times as far above it as the upper quartile does.
_PAUSE, _PAUSE_SPREADS = 1.25, 6
_MAX_CORRELATION = 0.95


class Estimate(NamedTuple):
    ns: float
    error: float  # its standard error

    def exceeds(self, other: "Estimate", errors: float) -> bool:
        return self.ns - other.ns > errors * math.hypot(self.error, other.error)


@dataclass(frozen=True)
class Profile:
    """Times for one step. What was too short to be sampled is None."""

    idle: Estimate | None
    work: Estimate | None
    kernels: dict[str, Estimate] | None  # by mangled name
    unseen: Estimate  # of a kernel that has no row


def step_time(times: Column, *, drifts: bool = True) -> Estimate:
    """A mean that pauses do not move. With `drifts`, its error allows for a level that wanders."""
    low, high = quantiles(times, _EXTREME, 1 - _EXTREME)
    bounded = np.clip(times, low, high)
    mean = float(bounded.mean())
    rest = bounded - mean
    squares = float(np.square(rest).sum())
    if not squares:
        return Estimate(mean, 0)
    alike = min(max(float((rest[1:] * rest[:-1]).sum()) / squares, 0), _MAX_CORRELATION * drifts)
    variance = squares / (len(times) - 1) * (1 + alike) / (1 - alike) / len(times)
    return Estimate(mean, math.sqrt(variance) / (1 - 2 * _EXTREME))


def is_ordinary(times: Column) -> Column:
    """Which readings hold no pause."""
    median, upper = quantiles(times, 0.5, 0.75)
    ordinary: Column = times <= max(_PAUSE * median, median + _PAUSE_SPREADS * (upper - median))
    return ordinary


def without_pauses(readings: Readings) -> Readings:
    return readings[is_ordinary(readings.step_ns)]


def profile_of(recording: Recording, chosen: Column, step: Estimate) -> Profile:
    """Each figure is its share of the chosen seconds, times a step's time."""
    seconds = recording.seconds
    idle = _idle(seconds, chosen, step)
    sums = kernel_sums(recording, chosen)
    time = total(seconds.duration, chosen & (seconds.flags & SECOND_NO_KERNELS == 0))
    if sums is None or not time or not sums.samples.any():
        return Profile(idle, None, None, Estimate(0, 0))
    sample_ns = float(sums.ns.sum() / sums.samples.sum())

    def estimate(ns: float, samples: float, carried_ns: float) -> Estimate:
        chance = ns / math.sqrt(samples) if samples else sample_ns
        return _of_step(ns / time, math.hypot(chance, carried_ns) / time, step)

    carried = _carried_ns(seconds, chosen)
    kernels = {
        recording.names[name]: estimate(float(sums.ns[name]), float(sums.samples[name]), carried)
        for name in sums.largest_first()
    }
    work = estimate(sums.work_ns, sums.work_ns / (sample_ns or 1), 0)
    return Profile(idle, work, kernels, estimate(0, 0, carried))


def _of_step(share: float, error: float, step: Estimate) -> Estimate:
    return Estimate(share * step.ns, math.hypot(error * step.ns, share * step.error))


def _idle(seconds: Seconds, chosen: Column, step: Estimate) -> Estimate | None:
    own = sampled(seconds, chosen, SECOND_NO_BUSY_SHARE)
    if own is None or not (samples := total(seconds.samples, own)):
        return None
    busy = busiest(busy_by_device(seconds), own)
    if busy is None:
        return None
    idle = 1 - total(busy, own) / max(total(seconds.duration, own), 1)
    return _of_step(idle, math.sqrt((idle * (1 - idle) + 1 / samples) / samples), step)


def _carried_ns(seconds: Seconds, chosen: Column) -> float:
    """How much of a name's time may have crossed the ends of each stretch of chosen seconds.

    A name that got no row had less time than the least that did.
    """
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)) - 1
    edges = edges[edges >= 0]
    full = edges[seconds.row_id[edges, -1] != NO_NAME]
    named = np.arange(seconds.row_ms.shape[1]) >= seconds.devices[full, None]
    least = np.where(named, seconds.row_ms[full], np.iinfo(np.uint16).max).min(axis=1)
    return math.sqrt(float(np.square(least, dtype=float).sum())) * MS / 2
