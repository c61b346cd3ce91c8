"""Whether the main loop's steps became slower for good, when, and what grew."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cushim.analysis.base.order import median
from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.watch.loops import Readings
from cushim.analysis.watch.model import Growth, SlowerSteps
from cushim.analysis.watch.profile import (
    Estimate,
    is_ordinary,
    profile_of,
    step_time,
    without_pauses,
)
from cushim.recording.tables import Column, Recording

# As with other findings, less than this share of a step is not worth a word.
_LEAST_SHARE = 0.05
# Temperature and a host's other work make steps drift by some percent, and back.
_LEAST_GRADUAL_SHARE = 0.1
# The place of the change is chosen to make it look large, so chance alone reaches several errors.
_STEP_ERRORS = 7
# Among hundreds of kernels, chance would take one or two beyond three standard errors.
_PART_ERRORS = 4
# A kernel is named only if it explains this share of the growth.
_LEAST_PART = 0.1
_MAX_PARTS = 5
# Each side needs so many readings: a twentieth of them all, within these bounds.
_FEWEST, _ALWAYS_ENOUGH = 10, 300
# A median of so many neighbours takes out single pauses.
_SMOOTHING = 5
# Steps whose launches differ by more than this share are other work, or are counted otherwise.
_SAME_WORK = 0.1
# A change is sudden if this share of it came at one place.
_SUDDEN = 0.7
# A slow spell that passed may hide a lasting one, so the search goes on behind it so many times.
_SEARCHES = 4


class _Change(NamedTuple):
    before: slice
    after: slice
    onset: int
    sudden: bool


def slower_steps(recording: Recording, loop: Readings) -> SlowerSteps | None:
    loop = loop[~loop.traced]
    change = _find(loop.step_ns)
    if change is None:
        return None
    sides = [without_pauses(loop[side]) for side in (change.before, change.after)]
    old_size, new_size = (side.launches.sum() / side.steps.sum() for side in sides)
    if abs(new_size - old_size) > _SAME_WORK * old_size:
        return None
    old, new = (step_time(side.step_ns) for side in sides)
    grown = _grown(recording, sides, old, new)
    seconds, onset = recording.seconds, loop[change.onset : change.onset + 1]
    return SlowerSteps(
        step=max(int(seconds.step[onset.last[0]]) - int(onset.steps[0]), 1),
        wall_ns=int(seconds.start[onset.first[0]]) + recording.to_unix_ns,
        sudden=change.sudden,
        before_ns=old.ns,
        after_ns=new.ns,
        sampled=grown is not None,
        grown=grown or [],
    )


def _find(times: Column) -> _Change | None:
    fewest = min(max(len(times) // 20, _FEWEST), _ALWAYS_ENOUGH)
    if len(times) < 2 * fewest:
        return None
    padded = np.pad(np.log(times), _SMOOTHING // 2, "reflect")
    level = np.sort(sliding_window_view(padded, _SMOOTHING))[:, _SMOOTHING // 2].copy()
    first = warm = _warm_up(level)
    for _ in range(_SEARCHES):
        if len(level) - first < 2 * fewest:
            break
        cut = first + _best_cut(level[first:], fewest)
        change = _shape(level, first, cut, fewest)
        if _is_real(times, change) and _lasts(level, change, warm, fewest):
            return change
        first = cut + _warm_up(level[cut:])
    return None


def _warm_up(level: Column) -> int:
    """How many readings pass before one is as quick as a usual one."""
    return int(np.argmax(level <= median(level)))


def _best_cut(level: Column, fewest: int) -> int:
    """Where a rise from one constant to another fits best."""
    cuts = np.arange(fewest, len(level) - fewest + 1)
    below = -np.cumsum(level - level.mean())[cuts - 1]
    return int(cuts[np.argmax(below / np.sqrt(cuts * (len(level) - cuts)))])


def _shape(level: Column, first: int, cut: int, fewest: int) -> _Change:
    end = len(level)
    early = slice(first, first + max((cut - first) // 4, fewest))
    late = slice(end - max((end - cut) // 4, fewest), end)
    low, high = median(level[early]), median(level[late])
    near = max(min(cut - first, end - cut) // 8, _SMOOTHING)
    jump = median(level[cut : cut + near]) - median(level[cut - near : cut])
    if jump >= _SUDDEN * (high - low):
        return _Change(slice(first, cut), slice(cut, end), cut, sudden=True)
    # The rise began where the sum of all that lies above its first tenth starts to grow.
    onset = first + int(np.argmin(np.cumsum(level[first:cut] - (low + (high - low) / 10))))
    return _Change(early, late, onset, sudden=False)


def _is_real(times: Column, change: _Change) -> bool:
    sides = times[change.before], times[change.after]
    before, after = (side[is_ordinary(side)] for side in sides)
    least = _LEAST_SHARE if change.sudden else _LEAST_GRADUAL_SHARE
    # Pauses that come more often raise the mean, but leave the usual step as it was.
    if median(before) > (1 - least / 2) * median(after):
        return False
    old, new = step_time(before), step_time(after)
    return old.ns <= (1 - least) * new.ns and new.exceeds(old, _STEP_ERRORS)


def _lasts(level: Column, change: _Change, warm: int, fewest: int) -> bool:
    """Whether steps were still slow at the end, and for much longer than in any earlier spell."""
    halfway = (median(level[change.before]) + median(level[change.after])) / 2
    after = level[change.after]
    if min(median(after[-fewest:]), median(after[len(after) // 2 :])) <= halfway:
        return False
    slow = level[warm : change.onset] > halfway
    edges = np.flatnonzero(np.diff(slow, prepend=False, append=False))
    return bool(len(level) - change.onset > 2 * (edges[1::2] - edges[::2]).max(initial=0))


def _grown(
    recording: Recording, sides: list[Readings], old: Estimate, new: Estimate
) -> list[Growth] | None:
    """The largest growth comes first. None if neither kernels nor idle time were sampled."""
    before, after = (
        profile_of(recording, side.mask(recording.seconds), step)
        for side, step in zip(sides, (old, new), strict=True)
    )
    parts: dict[str | None, tuple[Estimate, Estimate]] = {}
    if before.idle and after.idle:
        parts[None] = before.idle, after.idle
    if before.kernels and after.kernels:
        for name, time in after.kernels.items():
            parts[name] = before.kernels.get(name, before.unseen), time
    if not parts:
        return None
    rows = [
        Growth(name=name and kernel_name(name), mangled=name, before_ns=was.ns, after_ns=now.ns)
        for name, (was, now) in parts.items()
        if now.exceeds(was, _PART_ERRORS) and now.ns - was.ns >= _LEAST_PART * (new.ns - old.ns)
    ]
    return sorted(rows, key=lambda row: row["before_ns"] - row["after_ns"])[:_MAX_PARTS]
