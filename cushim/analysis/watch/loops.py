"""The steps of a watched process's main loop."""

from dataclasses import dataclass, fields

import numpy as np

from cushim.recording.format import SECOND_IN_WINDOW
from cushim.recording.tables import Column, Seconds

# A loop that comes back after another, as training does after evaluation, may have a new number.
# It is known by its launches in a step, which then differ by less than this share.
_SAME_LOOP = 0.02
# Beyond so many different loops, further ones are not compared with each other.
_MAX_LOOPS = 64


@dataclass(frozen=True)
class Readings:
    """A reading is a second in which steps ended, with the earlier ones that they reach into."""

    first: Column  # in Recording.seconds
    last: Column
    steps: Column
    step_ns: Column  # the mean of its steps
    launches: Column
    traced: Column

    def __len__(self) -> int:
        return len(self.last)

    def __getitem__(self, rows: slice | Column) -> "Readings":
        return Readings(*(getattr(self, each.name)[rows] for each in fields(self)))

    def mask(self, seconds: Seconds) -> Column:
        edges = np.zeros(len(seconds) + 1, np.int8)
        edges[self.first] = 1
        edges[self.last + 1] -= 1
        return np.cumsum(edges, dtype=np.int8)[:-1].astype(bool)

    def sums(self, column: Column) -> Column:
        """For each reading, the sum of a column of the seconds."""
        return _sums(column, self.first, self.last)

    def mean_ns(self) -> float:
        return float(np.average(self.step_ns, weights=self.steps))

    def quantiles(self, *shares: float) -> list[float]:
        """Of the steps' times, where each step counts as the mean of its reading."""
        order = np.argsort(self.step_ns)
        counts = np.cumsum(self.steps[order])
        found = self.step_ns[order[np.searchsorted(counts, np.array(shares) * counts[-1])]]
        return [float(each) for each in found]


def main_loop(seconds: Seconds) -> Readings:
    """The readings of the loop that took the most time. There may be none."""
    every = _readings(seconds)
    if not len(every):
        return every
    firsts = np.flatnonzero(np.diff(seconds.loop[every.last].astype(np.int64), prepend=-1))
    ends = np.append(firsts[1:], len(every))
    loops = np.repeat(_identities(every, firsts, ends), ends - firsts)
    # One long pause must not make the main loop of a set-up, so it is the readings that count.
    length = np.minimum(every.step_ns, np.repeat(_medians(every, firsts, ends), ends - firsts))
    return every[loops == np.bincount(loops, length * every.steps).argmax()]


def _readings(seconds: Seconds) -> Readings:
    last = np.flatnonzero((seconds.steps > 0) & (seconds.steps_us > 0))
    steps, time = seconds.steps[last].astype(np.int64), seconds.steps_us[last] * 1000.0
    ends = np.maximum.accumulate(seconds.start + seconds.duration)
    reach = np.searchsorted(ends, seconds.start[last] - time.astype(np.int64), "right")
    first = np.minimum(np.maximum(reach, np.append(0, last[:-1] + 1)[: len(last)]), last)

    # A reading's first step began in the second before it.
    traced = _sums(seconds.flags & SECOND_IN_WINDOW, np.maximum(first - 1, 0), last) > 0
    return Readings(first, last, steps, time / steps, _sums(seconds.launches, first, last), traced)


def _sums(column: Column, first: Column, last: Column) -> Column:
    running = np.append(0, np.cumsum(column, dtype=np.int64))
    own: Column = running[last + 1] - running[first]
    return own


def _medians(every: Readings, firsts: Column, ends: Column) -> Column:
    runs = np.repeat(np.arange(len(firsts)), ends - firsts)
    ordered = every.step_ns[np.lexsort((every.step_ns, runs))]
    medians: Column = ordered[(firsts + ends - 1) // 2]
    return medians


def _identities(every: Readings, firsts: Column, ends: Column) -> list[int]:
    """For each run of one loop's number, the first run of that loop."""
    # The readings at a run's ends hold launches of its neighbours.
    inner = np.ones(len(every), bool)
    is_long = ends - firsts > 2
    inner[firsts[is_long]] = inner[ends[is_long] - 1] = False
    launches, steps = (
        np.add.reduceat(each * inner, firsts) for each in (every.launches, every.steps)
    )
    known: dict[int, float] = {}
    identities = [-1]
    for run, size in enumerate((launches / steps).tolist()):
        alike = (
            loop
            for loop, theirs in known.items()
            if loop != identities[-1] and abs(size - theirs) <= _SAME_LOOP * theirs
        )
        identities.append(next(alike, run))
        if identities[-1] == run and len(known) < _MAX_LOOPS:
            known[run] = size
    return identities[1:]
