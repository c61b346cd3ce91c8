"""A timeline of bounded size: single events where they matter most, and sums everywhere else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cushim.analysis.base.copies import copy_labels
from cushim.analysis.base.grouping import blocks
from cushim.analysis.base.intervals import Intervals
from cushim.analysis.names.kinds import KINDS, kinds_of_shapes
from cushim.analysis.process import Analysed
from cushim.recording.format import Kind
from cushim.recording.tables import Calls, Column, Copies, Kernels, Ranges, Recording
from cushim.reports.page.names import Names
from cushim.reports.tracks import StepTable, Track, tracks_of

# What a piece is coloured by.
SORTS = (*KINDS, "copies", "launch", "wait", "call", "range", "step", "warm-up")
# These two budgets are for the whole page, and the processes share them.
_SINGLE_EVENTS = 120_000
_SUMS = 40_000
_MAX_TRACKS = 32
_MAX_BINS = 4000


@dataclass(frozen=True)
class Scale:
    """Times on the page count from `origin`. Outside `exact`, each `bin_ns` is summed."""

    origin: int
    exact: Intervals
    bin_ns: int

    def runs(self, starts: Column, durations: Column) -> Column:
        """Where each run of ordered events begins that becomes one piece."""
        alone = (durations >= self.bin_ns) | self.exact.touches(starts, starts)
        bins = (starts - self.origin) // self.bin_ns
        return np.flatnonzero(np.r_[True, alone[1:] | alone[:-1] | (bins[1:] != bins[:-1])])


def timeline_of(
    recording: Recording, analysed: Analysed, names: Names, share: float
) -> tuple[dict[str, Any], Scale] | None:
    """`share` is this process's part of the page."""
    every = list(tracks_of(recording, analysed.steps))
    if not every:
        return None
    tracks = _most_telling(every)
    windows = analysed.process["windows"]
    origin = min((each["start_ns"] for each in windows), default=0)
    end = max(max((each["end_ns"] for each in windows), default=0), origin + 1)
    views = _views(analysed)
    exact = _exact(tracks, list(views.values()) or [(origin, end)], int(_SINGLE_EVENTS * share))
    bins = min(max(int(_SUMS * share) // len(tracks), 1), _MAX_BINS)
    # Ranges can reach far beyond the windows, and there they must be summed too.
    first = min(origin, *(int(each.table.start[each.rows[0]]) for each in tracks))
    last = max(end, *(int(each.table.start[each.rows[-1]]) for each in tracks))
    scale = Scale(origin, exact, (last - first) // bins + 1)
    describe = _Describer(recording, names)
    return {
        "end": end - origin,
        "views": {name: [start - origin, stop - origin] for name, (start, stop) in views.items()},
        "hidden": len(every) - len(tracks),
        "tracks": [_pieces(track, scale, describe, names) for track in tracks],
    }, scale


def _most_telling(tracks: list[Track]) -> list[Track]:
    def weight(position: int) -> tuple[bool, int]:
        return isinstance(tracks[position].table, StepTable), len(tracks[position].rows)

    kept = sorted(sorted(range(len(tracks)), key=weight, reverse=True)[:_MAX_TRACKS])
    shown = [tracks[position] for position in kept]
    # A thread's ranges lie above its calls, and a stream's copies below its kernels.
    return sorted(shown, key=lambda t: (t.device is not None, t.device, t.stream, t.thread or 0))


def _views(analysed: Analysed) -> dict[str, tuple[int, int]]:
    timed, row = analysed.steps, analysed.process["steps"]
    if not timed or not row:
        return {}
    typical = row["typical"]["step"] if row["typical"] else len(timed.steps) // 2 + 1
    return {
        name: (int(timed.steps.start_ns[number - 1]), int(timed.done_ns[number - 1]))
        for name, number in (("Typical step", typical), ("Slowest step", row["slowest"]))
    }


def _exact(tracks: list[Track], views: list[tuple[int, int]], budget: int) -> Intervals:
    """All time if the events fit the budget, and otherwise as much as fits around each view."""
    total = sum(len(track.rows) for track in tracks)
    if total <= budget:
        return ~Intervals.of([])
    stride = max(budget // 1000, 1)
    starts = np.sort(np.concatenate([each.table.start[each.rows[::stride]] for each in tracks]))
    reach = budget // len(views) // stride
    stretches = []
    for start, end in views:
        first, last = np.searchsorted(starts, [start, end]).tolist()
        first = min(max(first - max(reach - (last - first), 0) // 2, 0), len(starts) - reach)
        first = max(first, 0)
        stretches.append((int(starts[first]), int(starts[min(first + reach, len(starts) - 1)])))
    return Intervals.of(stretches)


class _Describer:
    """Names are looked up for single events only, as a recording can hold millions of them."""

    def __init__(self, recording: Recording, names: Names) -> None:
        self._recording, self._names = recording, names
        self._kinds = kinds_of_shapes(recording)
        sorts = {Kind.WAIT: "wait", Kind.OTHER: "call"}
        self._calls = np.array(
            [SORTS.index(sorts.get(each.kind, "launch")) for each in recording.entry_points]
        )

    def sorts(self, track: Track, rows: Column) -> Column:
        table = track.table
        sorts: Column
        if isinstance(table, Kernels):
            sorts = self._kinds[table.shape[rows]]
        elif isinstance(table, Calls):
            sorts = self._calls[table.entry[rows]]
        elif isinstance(table, StepTable):
            sorts = np.where(table.warm_up[rows], SORTS.index("warm-up"), SORTS.index("step"))
        else:
            sorts = np.full(
                len(rows), SORTS.index("copies" if isinstance(table, Copies) else "range")
            )
        return sorts

    def names(self, track: Track, rows: Column) -> Column:
        table, recording, names = track.table, self._recording, self._names
        if isinstance(table, Kernels):
            keys = recording.shapes.name[table.shape[rows]]
            return _each_once(keys, lambda key: names.kernel(recording.names[key]))
        if isinstance(table, Copies):
            labels, keys = copy_labels(table, rows)
            return _each_once(keys, lambda key: names.text(labels[key]))
        if isinstance(table, Calls):
            points = recording.entry_points
            return _each_once(table.entry[rows], lambda key: names.text(points[key].name))
        if isinstance(table, StepTable):
            return _each_once(rows, lambda key: names.text(f"step {key + 1}"))
        assert isinstance(table, Ranges)
        return _each_once(table.name[rows], lambda key: names.text(recording.names[key]))


def _each_once(keys: Column, look_up: Callable[[int], int]) -> Column:
    distinct, positions = np.unique(keys, return_inverse=True)
    return np.array([look_up(key) for key in distinct.tolist()], np.int64)[positions]


def _pieces(track: Track, scale: Scale, describe: _Describer, names: Names) -> dict[str, Any]:
    """A piece is one event, or `count` of them with `idle` between. A sum has no name."""
    parts = []
    for block in blocks(len(track.rows)):
        rows = track.rows[block]
        starts, durations = track.table.start[rows], track.table.duration[rows]
        firsts = scale.runs(starts, durations)
        counts = np.diff(firsts, append=len(rows))
        lengths = (starts + durations)[firsts + counts - 1] - starts[firsts]
        cells = np.repeat(np.arange(len(firsts)) * len(SORTS), counts) + describe.sorts(track, rows)
        by_sort = np.bincount(cells, durations + 1, len(firsts) * len(SORTS))
        name = np.full(len(firsts), -1)
        name[counts == 1] = describe.names(track, rows[firsts[counts == 1]])
        idle = lengths - np.add.reduceat(durations, firsts)
        sort = by_sort.reshape(-1, len(SORTS)).argmax(axis=1)
        parts.append((starts[firsts] - scale.origin, lengths, idle, counts, sort, name))
    start, *columns = (np.concatenate(column) for column in zip(*parts, strict=True))
    keys = ("length", "idle", "count", "sort", "name")
    return {
        "label": names.text(
            track.name if track.group == "Process" else f"{track.group}: {track.name}"
        ),
        "lane": track.lane,
        "gap": np.diff(start, prepend=0).tolist(),
        **{key: column.tolist() for key, column in zip(keys, columns, strict=True)},
    }
