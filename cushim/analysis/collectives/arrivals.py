"""When one rank came to its collectives, compared with the others.

The ranks of a collective end it together, so the one whose time in it is shortest came last.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cushim.analysis.collectives.match import Matched
from cushim.analysis.collectives.timings import SAMPLE_NS, SYNCHRONISING, Pace
from cushim.recording.tables import Column

# Kernels whose times differ by less than this came together.
_TOGETHER_NS = 100_000
# A kind of collective that came fewer times than this is no part of a loop.
_RECURRING = 5
# A step in which the rank was late by this share of its plain delays counts as a late one.
_LATE_STEP = 0.3
# Steps vary, so a stretch with no late arrival is a step on time only from this length.
_STEPS_APART = 1.25
# Each record stands for at least this many collectives once watching has thinned them.
_THINNED = 1.1
# Clocks that began within this of each other are one host's. Containers make its name no guide.
_ONE_CLOCK_NS = 100_000


@dataclass(frozen=True)
class Peers:
    """The columns have one for each matched collective."""

    matched: Matched
    usual_ns: Column
    host_after: Column  # with a row for each side: how long after the usual host it launched
    last: Column  # the side that plainly came last, or -1


@dataclass(frozen=True)
class Arrivals:
    last: int  # in how many collectives it came last
    compared: int  # in how many any rank plainly did
    total_ns: float  # by how much it came after the usual rank, over all collectives
    worst_share: float  # of the time, for its mean delay in one kind of collective once a step
    host_ns: float  # by how much its host launches the worst kind after the usual host
    host_share: float
    recurs: float  # the share of its steps in which it was late, or 1 if that cannot be told


def peers_in(matched: Matched) -> Peers:
    middle = len(matched.sides) // 2
    usual = np.partition(matched.duration, middle, axis=0)[middle]
    spread = matched.duration.max(axis=0) - matched.duration.min(axis=0)
    last = np.where(spread > _noise(matched), matched.duration.argmin(axis=0), -1)
    since_launch = _from_launch_to_last_end(matched)
    host_after = np.partition(since_launch, middle, axis=0)[middle] - since_launch
    return Peers(matched, usual, host_after, last)


def _from_launch_to_last_end(matched: Matched) -> Column:
    """For each side, the time from its launch until the last rank of its host ended.

    Ranks that take turns on a GPU end many milliseconds apart, as their one clock shows.
    """
    since_launch, ends = matched.take("since_launch"), matched.take("end_us")
    booted = np.array([side.timings.booted_ns for side in matched.sides])
    by_boot = np.argsort(booted)
    for host in np.split(by_boot, np.flatnonzero(np.diff(booted[by_boot]) > _ONE_CLOCK_NS) + 1):
        after = (ends[host] - ends[host[0]]).astype(np.float32) * 1000
        early = after.max(axis=0) - after
        # Clones of a virtual machine only seem to have one clock, by which they never met.
        met = early.max(axis=0) <= since_launch[host].max(axis=0)
        since_launch[host] += early * met
    return since_launch


def _noise(matched: Matched) -> Column:
    return np.where(matched.sampled, SAMPLE_NS, _TOGETHER_NS)


def arrivals_of(process: int, channels: Sequence[Peers], pace: Pace, *, on_host: bool) -> Arrivals:
    """With `on_host`, it is the launches that say in which steps it was late."""
    counts = np.zeros((2, 2), np.int64)
    total = worst = host = host_share = 0.0
    clocks, delays = [np.zeros(0)], [np.zeros(0)]
    for peers in channels:
        matched = peers.matched
        side = next((at for at, each in enumerate(matched.sides) if each.process == process), None)
        if side is None:
            continue
        _, own, series = matched.sides[side]
        records = matched.records[side]
        clock = own.clock[records]
        in_loop, together = ~np.isnan(clock), np.isin(matched.function, SYNCHRONISING)
        after = (peers.usual_ns - matched.duration[side]).astype(float)
        host_after = peers.host_after[side]
        weight = series.stands_for / len(records)
        total += float(after[in_loop].sum()) * weight
        for sort, chosen in zip(counts, (in_loop & together, in_loop & ~together), strict=True):
            sort += np.count_nonzero(peers.last[chosen] == side), (peers.last[chosen] >= 0).sum()
        sizes = np.bincount(matched.kind[in_loop])
        for kind in np.flatnonzero(sizes >= _RECURRING).tolist():
            chosen = in_loop & (matched.kind == kind)
            period = max(pace.step_ns or 0, pace.time_ns / (int(sizes[kind]) * weight))
            worst = max(worst, float(after[chosen].mean()) / period)
            launched_after = float(np.median(host_after[chosen])) * together[chosen].all()
            if launched_after / period > host_share:
                host, host_share = launched_after, launched_after / period
        late = host_after * together if on_host else after
        plain = in_loop & (late > _noise(matched))
        # Steps that have no record would seem to be on time.
        if weight < _THINNED:
            clocks.append(clock[plain])
            delays.append(late[plain])
    # Only a rank without synchronising collectives is judged by the others.
    last, compared = counts[0 if counts[0, 1] else 1].tolist()
    recurs = _recurs(np.concatenate(clocks), np.concatenate(delays), pace, total)
    return Arrivals(last, compared, total, worst, host, host_share, recurs)


def _recurs(clock: Column, delays: Column, pace: Pace, total_ns: float) -> float:
    # Many small delays, which samples do not resolve one by one, tell nothing of single steps.
    if not pace.step_ns or len(delays) < _RECURRING or 2 * delays.sum() < total_ns:
        return 1
    late = delays >= _LATE_STEP * np.sort(delays)[-_RECURRING]
    gaps = np.diff(np.sort(clock[late]), prepend=0, append=pace.time_ns)
    on_time = (gaps[gaps > _STEPS_APART * pace.step_ns] - pace.step_ns).sum()
    return 1 - float(on_time) / pace.time_ns
