"""What each instant went to: a kind of GPU work, or a reason for the GPU to be idle.

Every instant goes to one part only, so the parts add up to the whole and savings do not overlap.
The GPU counts as idle while none of the process's devices works.
"""

from dataclasses import dataclass, replace

import numpy as np

from cushim.analysis.base.basis import Basis
from cushim.analysis.base.blocking import blocking_downloads
from cushim.analysis.base.calls import LAUNCHES, driver_kinds
from cushim.analysis.base.copies import DOWNLOADS, PAGEABLE, UPLOADS
from cushim.analysis.base.grouping import among
from cushim.analysis.base.intervals import Intervals
from cushim.analysis.findings.spans import Spans, choose_spans, rows_in
from cushim.analysis.names.kinds import COMMUNICATION, KINDS, kinds_of_shapes
from cushim.analysis.steps.figures import timed_steps
from cushim.generator.roles import role_by_name
from cushim.recording.format import COPY_MEMSET, Kind
from cushim.recording.select import rows_of
from cushim.recording.tables import NO_CALL, Calls, Column, Copies, Kernels, Recording, Work

# Below this size a copy's time is nearly all latency, and the driver stages it without waiting.
SMALL_COPY_BYTES = 64 << 10
_MANY_SMALL_COPIES = 8
# The host is silent for this long only if it does something other than launching.
_PAUSE_NS = 1_000_000
_PAUSE_BEFORE_UPLOAD_NS = 200_000
# This long passes from a call's return to the start of its work on an idle GPU.
_LAUNCH_LATENCY_NS = 5_000
# The most that one wait is blamed for beyond its own length: waking up, and launching again.
_RESTART_NS = 50_000
_SHORT_GAP_NS = 10_000


@dataclass(frozen=True)
class Cause:
    """`ns` is the time that the cause is blamed for. The rest is evidence, over all the spans."""

    ns: int
    count: int = 0
    own_ns: int = 0  # how long those calls or copies took
    bytes: int = 0
    calls: Column | None = None  # in Recording.calls


@dataclass(frozen=True)
class Split:
    spans: Spans
    working: dict[str, Cause]
    idle: dict[str, Cause]
    kernels: int
    median_kernel_ns: float


def split_time(basis: Basis) -> Split | None:
    """None if no stretch of the recording is known well enough to be examined."""
    recording = basis.recording
    spans = choose_spans(recording, basis.result(timed_steps))
    if spans is None:
        return None
    kernels = rows_of(recording.kernels, rows_in(recording.kernels, spans.time))
    copies = rows_of(recording.copies, rows_in(recording.copies, spans.time))
    working, busy = _working(recording, spans, kernels, copies)
    return Split(
        spans=spans,
        working=working,
        idle=_Idle(recording, spans, kernels, copies, busy).causes(),
        kernels=len(kernels),
        median_kernel_ns=float(np.median(kernels.duration)) if len(kernels) else 0.0,
    )


def _time_of(table: Calls | Work, rows: Column | slice = slice(None)) -> Intervals:
    return Intervals.union_of(table.start[rows], table.start[rows] + table.duration[rows])


def _is_pageable(copies: Copies) -> Column:
    pageable = (copies.source == PAGEABLE) | (copies.destination == PAGEABLE)
    large: Column = pageable & (copies.bytes > SMALL_COPY_BYTES) & (copies.kind != COPY_MEMSET)
    return large


def _small_copies(copies: Copies, spans: Spans) -> Column:
    """Picks small uploads, if there are many. A small download costs only its wait."""
    small = (copies.bytes <= SMALL_COPY_BYTES) & np.isin(copies.kind, UPLOADS)
    many: Column = small & (np.count_nonzero(small) >= _MANY_SMALL_COPIES * max(spans.steps, 1))
    return many


def _copy_cause(ns: int, copies: Copies, chosen: Column) -> Cause:
    calls = copies.call[chosen]
    own_ns, size = int(copies.duration[chosen].sum()), int(copies.bytes[chosen].sum())
    return Cause(ns, len(calls), own_ns, size, calls[calls != NO_CALL])


def _working(
    recording: Recording, spans: Spans, kernels: Kernels, copies: Copies
) -> tuple[dict[str, Cause], Intervals]:
    """Computing comes first: communication and copies count only where nothing hides them."""
    kinds = kinds_of_shapes(recording)[kernels.shape]
    communicates = kinds == KINDS.index(COMMUNICATION)
    busy = _time_of(kernels, ~communicates) & spans.time
    # Kernels that overlap share the time in proportion to their lengths.
    totals = np.bincount(kinds[~communicates], kernels.duration[~communicates], len(KINDS))
    edges = np.round(np.cumsum(totals) / max(totals.sum(), 1) * busy.length).astype(np.int64)
    sizes, counts = np.diff(edges, prepend=0), np.bincount(kinds, minlength=len(KINDS))
    working = {kind: Cause(int(sizes[at]), int(counts[at])) for at, kind in enumerate(KINDS)}

    def exposed(time: Intervals) -> int:
        nonlocal busy
        before, busy = busy.length, busy | (time & spans.time)
        return busy.length - before

    own_ns = int(kernels.duration[communicates].sum())
    working[COMMUNICATION] = Cause(
        exposed(_time_of(kernels, communicates)), int(communicates.sum()), own_ns
    )
    pageable, small = _is_pageable(copies), _small_copies(copies, spans)
    with_host = np.isin(copies.kind, UPLOADS + DOWNLOADS)
    for name, chosen in (
        ("pageable_copies", pageable),
        ("small_copies", small),
        ("copies", with_host & ~pageable & ~small),
        ("device_copies", ~with_host & ~pageable),
    ):
        working[name] = _copy_cause(exposed(_time_of(copies, chosen)), copies, chosen)
    return working, busy


class _Idle:
    """One cause after another takes its time out of the idle time that is left."""

    def __init__(
        self, recording: Recording, spans: Spans, kernels: Kernels, copies: Copies, busy: Intervals
    ) -> None:
        self._recording, self._spans, self._busy = recording, spans, busy
        self._kernels, self._copies = kernels, copies
        self._left = spans.time - busy
        self._rows = rows_in(recording.calls, spans.time)
        self._calls = rows_of(recording.calls, self._rows)
        entries = recording.entry_points
        self._kinds = driver_kinds(recording)[self._calls.entry]
        allocates = [role_by_name(each.name) == "ALLOCATE" for each in entries]
        self._allocates = np.array(allocates)[self._calls.entry]
        # Only launching threads count, since a watchdog's or a loader's waits delay no launch.
        self._launches = launches = np.isin(self._kinds, LAUNCHES)
        launchers = np.unique(self._calls.thread[launches if launches.any() else slice(None)])
        self._of_launcher = np.isin(self._calls.thread, launchers)

    def causes(self) -> dict[str, Cause]:
        causes = self._queued()
        allocation = self._call_cause(
            self._take(_time_of(self._calls, self._allocates)), self._allocates
        )
        causes["pageable_copies"] = self._pageable_copies()
        causes |= self._pauses()
        causes["small_copies"] = self._small_copies()
        # A host that had not been blocked while the GPU worked would have spent that time launching
        # ahead. That would fill as much of the idle time that is left, wherever it lies.
        rest = self._left.length
        blocked = (_time_of(self._calls, self._allocates) & self._busy).length
        waits = self._waits()
        causes["allocation"] = replace(allocation, ns=allocation.ns + min(blocked, rest))
        rest -= min(blocked, rest)
        causes["waits"] = replace(waits, ns=min(waits.ns, rest))
        causes["launches"] = Cause(rest - min(waits.ns, rest), len(self._left))
        return causes

    def _take(self, time: Intervals) -> int:
        before, self._left = self._left.length, self._left - time
        return before - self._left.length

    def _is_call_of(self, chosen: Column) -> Column:
        return np.isin(self._rows, self._copies.call[chosen])

    def _call_cause(self, ns: int, chosen: Column) -> Cause:
        own_ns = (_time_of(self._calls, chosen) & self._spans.time).length
        return Cause(ns, int(np.count_nonzero(chosen)), own_ns, calls=self._rows[chosen])

    def _queued(self) -> dict[str, Cause]:
        """Gaps before work that the host had launched in good time, or whose launch is unknown."""
        starts = np.concatenate([self._kernels.start, self._copies.start])
        calls = np.concatenate([self._kernels.call, self._copies.call])
        order = np.argsort(starts, kind="stable")
        gaps, all_calls = self._left, self._recording.calls
        following = np.searchsorted(starts[order], gaps.ends)
        # The last gap of a span may end before any work does. The host was late for that too.
        known = np.flatnonzero(following < len(order))
        call = calls[order[following[known]]]
        launched = np.zeros(len(call), np.int64)
        tied = call[call != NO_CALL]
        launched[call != NO_CALL] = all_calls.start[tied] + all_calls.duration[tied]
        queued = np.zeros(len(gaps), bool)
        queued[known] = launched + _LAUNCH_LATENCY_NS < gaps.starts[known]
        short = queued & (gaps.ends - gaps.starts < _SHORT_GAP_NS)
        self._left = gaps.only(~queued)
        return {
            name: Cause(gaps.only(chosen).length, int(np.count_nonzero(chosen)))
            for name, chosen in (("kernel_gaps", short), ("unexplained", queued & ~short))
        }

    def _pageable_copies(self) -> Cause:
        """The driver copies such memory through a buffer of its own, within the call."""
        chosen = self._is_call_of(_is_pageable(self._copies))
        return Cause(self._take(_time_of(self._calls, chosen)))

    def _pauses(self) -> dict[str, Cause]:
        uploads = self._is_call_of(np.isin(self._copies.kind, UPLOADS))
        active = uploads | (self._of_launcher & ((self._kinds != Kind.OTHER) | self._allocates))
        silences = self._spans.time - _time_of(self._calls, active)
        lengths = silences.ends - silences.starts
        before_upload = among(silences.ends, self._calls.start[uploads])
        # A step begins at a launch, which a memset or a copy may come just before.
        launches = np.append(np.sort(self._calls.start[self._launches]), -1)
        following = launches[np.searchsorted(launches[:-1], silences.ends)]
        before_step = among(following, self._spans.step_starts)
        before_step &= following - silences.ends < _PAUSE_NS
        pause = lengths >= _PAUSE_NS
        late = (before_upload & (lengths >= _PAUSE_BEFORE_UPLOAD_NS)) | (before_step & pause)
        causes = {}
        for name, chosen in (("input", late), ("pauses", pause & ~late)):
            time = silences.only(chosen)
            felt = time.only(self._left.touches(time.starts, time.ends))
            calls = self._rows[active & among(self._calls.start, felt.ends)]
            causes[name] = Cause(self._take(time), len(felt), felt.length, calls=calls)
        return causes

    def _small_copies(self) -> Cause:
        starts = self._copies.start[_small_copies(self._copies, self._spans)]
        return Cause(self._take(self._left.only(among(self._left.ends, starts))))

    def _waits(self) -> Cause:
        blocks = np.isin(self._rows, blocking_downloads(self._recording, self._copies))
        waits = self._kinds == Kind.WAIT
        chosen = (waits | blocks) & self._of_launcher
        time = _time_of(self._calls, chosen) & self._spans.time
        beside = self._left.only(time.touches(self._left.starts, self._left.ends))
        restarts = int(np.minimum(beside.ends - beside.starts, _RESTART_NS).sum())
        cause = self._call_cause((time & self._busy).length + restarts, chosen)
        # A download and the wait that follows it are one event to the program.
        count = max(np.count_nonzero(chosen & waits), np.count_nonzero(chosen & blocks))
        return replace(cause, count=int(count))
