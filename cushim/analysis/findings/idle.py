"""Why the GPU was idle. One cause after another takes its time out of what is left."""

from dataclasses import replace

import numpy as np

from cushim.analysis.base.blocking import blocking_downloads
from cushim.analysis.base.calls import LAUNCHES, calls_of, driver_kinds, entries_with_role
from cushim.analysis.base.copies import UPLOADS
from cushim.analysis.base.grouping import among
from cushim.analysis.base.intervals import Intervals
from cushim.analysis.findings.cause import Cause, is_pageable, small_copies, time_of
from cushim.analysis.findings.faults import Faults
from cushim.analysis.findings.spans import Spans, rows_in
from cushim.analysis.host.model import INPUT
from cushim.analysis.host.samples import Samples, samples_in
from cushim.recording.format import Kind
from cushim.recording.select import rows_of
from cushim.recording.tables import NO_CALL, Column, Copies, Kernels, Recording

# The host is silent for this long only if it does something other than launching.
_PAUSE_NS = 1_000_000
_PAUSE_BEFORE_UPLOAD_NS = 200_000
# This long passes from a call's return to the start of its work on an idle GPU.
_LAUNCH_LATENCY_NS = 5_000
# The most that one wait is blamed for beyond its own length: waking up, and launching again.
_RESTART_NS = 50_000
_SHORT_GAP_NS = 10_000
# A GPU that is free starts queued work sooner than this.
_HELD_UP_NS = 50_000
# A thread that sleeps in a wait wakes sooner than this after the GPU's last work, as a rule.
_WAKING_NS = 200_000
# On a busy host it can wake later. So waits that outlast the work prove something only if so many
# do, and this share of all, or if it comes to this long.
_LATE_WAITS = 3
_LATE_WAITS_SHARE = 0.5
_LONGER_THAN_ANY_WAKING_NS = 100_000_000
# A pool that gives memory back in a wait needs at least this share of that time to get it again.
_REFILL_SHARE = 0.1
# Tracing accounts for at most this share of the time in which the host is launching.
_TRACING_SHARE = 0.5

# The causes that are calls, with the roles of those calls.
_ROLES = {
    "allocation": ("ALLOCATE", "MANAGED"),
    "loading": ("LOAD", "UNLOAD", "KERNEL_BY_NAME", "INSTANTIATE"),
    "prefetches": ("MIGRATE",),
}


class Idle:
    def __init__(
        self, recording: Recording, spans: Spans, kernels: Kernels, copies: Copies, busy: Intervals
    ) -> None:
        self._recording, self._spans, self._busy = recording, spans, busy
        self._kernels, self._copies = kernels, copies
        self._left = spans.time - busy
        self._rows = rows_in(recording.calls, spans.time)
        self._calls = rows_of(recording.calls, self._rows)
        self._kinds = driver_kinds(recording)[self._calls.entry]
        self._of_cause = {name: self._with_role(*roles) for name, roles in _ROLES.items()}
        # Only launching threads count, since a watchdog's or a loader's waits delay no launch.
        self._launches = launches = np.isin(self._kinds, LAUNCHES)
        launchers = np.unique(self._calls.thread[launches if launches.any() else slice(None)])
        self._of_launcher = np.isin(self._calls.thread, launchers)
        self._downloads = np.isin(self._rows, blocking_downloads(recording, copies))
        self._blocks = ((self._kinds == Kind.WAIT) | self._downloads) & self._of_launcher
        self.samples = self._samples() if len(recording.host_samples) else None
        self._gaps, self._held_up = self._queued()
        self.starved = self._left  # The GPU had no work queued.

    def causes(self, slowdown_ns: int | None, faults: Faults | None) -> dict[str, Cause]:
        """`slowdown_ns` is how much longer the spans took for being traced, if that is known."""
        causes = {"kernel_gaps": self._gaps}
        for name, chosen in self._of_cause.items():
            causes[name] = self._call_cause(self._take(time_of(self._calls, chosen)), chosen)
        # The driver copies pageable memory through a buffer of its own, within the call.
        staging = time_of(self._calls, self._is_call_of(is_pageable(self._copies)))
        causes["pageable_copies"] = Cause(self._take(staging))
        self._add_unseen(causes, self._held_up)
        pauses, paused = self._pauses(faults)
        causes |= pauses
        causes["small_copies"] = self._small_copies()
        if slowdown_ns is None:
            # Tracing makes a graph's launch up to a hundred times as long.
            graphs = (self._kinds == Kind.GRAPH_LAUNCH) & (not self._recording.has_whole_graphs)
            causes["tracing"] = Cause(self._take(time_of(self._calls, graphs)))
        self._share_the_rest(causes)
        if slowdown_ns is not None:
            self._take_out_tracing(causes, slowdown_ns, paused)
        return causes

    def host_ns(self) -> int:
        """For how long no launching thread was in a call that the GPU can hold up."""
        held = self._of_launcher & (self._kinds != Kind.OTHER)
        return (self._spans.time - time_of(self._calls, held)).length

    def _samples(self) -> Samples:
        quiet = self._spans.time - time_of(self._calls, self._of_launcher)
        return samples_in(self._recording, quiet, self._calls.stack[self._kinds != Kind.OTHER])

    def _take(self, time: Intervals) -> int:
        before, self._left = self._left.length, self._left - time
        return before - self._left.length

    def _with_role(self, *roles: str) -> Column:
        chosen: Column = entries_with_role(self._recording, *roles)[self._calls.entry]
        return chosen

    def _is_call_of(self, chosen: Column) -> Column:
        return np.isin(self._rows, self._copies.call[chosen])

    def _call_cause(self, ns: int, chosen: Column) -> Cause:
        own_ns = (time_of(self._calls, chosen) & self._spans.time).length
        return Cause(ns, int(np.count_nonzero(chosen)), own_ns, calls=self._rows[chosen])

    def _queued(self) -> tuple[Cause, Intervals]:
        """Takes the time before work that was launched already: short gaps, and longer ones."""
        starts = np.concatenate([self._kernels.start, self._copies.start])
        order = np.argsort(starts, kind="stable")
        gaps = self._left
        following = np.searchsorted(starts[order], gaps.ends)
        # The last gap of a span may end before any work does. The host was late for that too.
        known = following < len(order)
        gaps, work = gaps.only(known), order[following[known]]
        ready = self._launched(work, starts[work]) + _LAUNCH_LATENCY_NS
        in_time = ready < gaps.starts
        short = in_time & (gaps.ends - gaps.starts < _SHORT_GAP_NS)
        long = (in_time & ~short) | (gaps.ends - np.maximum(ready, gaps.starts) > _HELD_UP_NS)
        queued = Intervals(np.maximum(ready, gaps.starts), gaps.ends).only(long)
        self._take(queued)
        return Cause(self._take(gaps.only(short)), int(np.count_nonzero(short))), queued

    def _launched(self, work: Column, starts: Column) -> Column:
        """When the call behind each of these kernels and copies returned, or 0 if it is unknown.

        Some CUPTI versions tie a graph's work to no call. The graph's latest launch stands in.
        """
        calls = self._recording.calls
        call = np.concatenate([self._kernels.call, self._copies.call])[work]
        tied = call != NO_CALL
        launched = np.zeros(len(call), np.int64)
        launched[tied] = calls.start[call[tied]] + calls.duration[call[tied]]
        loose = ~tied & (np.concatenate([self._kernels.graph, self._copies.graph])[work] != 0)
        if loose.any():
            graphs = time_of(calls, calls_of(self._recording, Kind.GRAPH_LAUNCH))
            latest = np.searchsorted(graphs.starts, starts[loose])
            launched[loose] = np.append(0, graphs.ends)[latest]
        return launched

    def _add_unseen(self, causes: dict[str, Cause], queued: Intervals) -> None:
        """Something that was not recorded ran, if work was queued or the host waited for it."""
        late = _longer(self._left & time_of(self._calls, self._blocks), _WAKING_NS)
        self._take(late)

        frees = np.array(["FreeAsync" in each.name for each in self._recording.entry_points])
        releasing = self._after(late, frees[self._calls.entry])
        if causes["allocation"].own_ns >= _REFILL_SHARE * releasing.length:
            causes["allocation"] = _plus(causes["allocation"], releasing.length)
            late -= releasing
        moving = self._after(queued | late, self._of_cause["prefetches"])
        causes["prefetches"] = _plus(causes["prefetches"], moving.length)
        queued, late = queued - moving, late - moving

        proven = _longer(queued, _HELD_UP_NS)
        usual = len(late) >= max(_LATE_WAITS, _LATE_WAITS_SHARE * self._wait_count())
        if usual or late.length >= _LONGER_THAN_ANY_WAKING_NS:
            proven |= late
        enqueues = self._with_role("ENQUEUE")
        explained = 2 * self._after(proven, enqueues).length > proven.length
        calls = self._rows[enqueues] if explained else None
        ns = queued.length + late.length
        causes["unexplained"] = Cause(ns, len(proven), proven.length, calls=calls)

    def _after(self, time: Intervals, chosen: Column) -> Intervals:
        """The intervals that follow one of the chosen calls, with no finished wait in between."""
        waits = time_of(self._calls, self._blocks)
        drained = np.append(0, waits.ends)[np.searchsorted(waits.ends, time.starts, "right")]
        called = np.sort(self._calls.start[chosen])
        return time.only(np.searchsorted(called, drained) < np.searchsorted(called, time.ends))

    def _pauses(self, faults: Faults | None) -> tuple[dict[str, Cause], Intervals]:
        """The causes that are pauses, and the whole of the pauses in which the GPU idles."""
        uploads = self._is_call_of(np.isin(self._copies.kind, UPLOADS))
        slow = np.logical_or.reduce([*self._of_cause.values()])
        active = uploads | (self._of_launcher & ((self._kinds != Kind.OTHER) | slow))
        silences = self._spans.time - time_of(self._calls, active)
        lengths = silences.ends - silences.starts
        before_upload = among(silences.ends, self._calls.start[uploads])
        # A step begins at a launch, which a memset or a copy may come just before.
        launches = np.append(np.sort(self._calls.start[self._launches]), -1)
        following = launches[np.searchsorted(launches[:-1], silences.ends)]
        before_step = among(following, self._spans.step_starts)
        before_step &= following - silences.ends < _PAUSE_NS
        # What comes just before code is loaded is more likely its compiler than the input.
        before_step &= ~among(silences.ends, self._calls.start[self._of_cause["loading"]])
        pause = lengths >= _PAUSE_NS
        late = (before_upload & (lengths >= _PAUSE_BEFORE_UPLOAD_NS)) | (before_step & pause)
        paused_ns = (self._left & silences.only(pause)).length
        faulting = pause & bool(faults and faults.could_take(paused_ns))
        # Each takes what those before it have left.
        times = {
            "garbage_collection": Intervals.of([]),
            "migration": silences.only(faulting),
            "input": silences.only(late),
            "pauses": silences.only(pause),
        }
        if self.samples:
            # The upload that ends a span's last pause runs after that span.
            copies = self._recording.copies
            sent = among(self._rows, copies.call[np.isin(copies.kind, UPLOADS)])
            fed = silences.only(among(silences.ends, self._calls.start[sent]))
            times |= _as_sampled(self.samples, times, fed)
        causes, paused = {}, Intervals.of([])
        for name, time in times.items():
            idle = self._left & time if len(time) else time
            felt = silences.only(
                idle.length_before(silences.ends) > idle.length_before(silences.starts)
            )
            calls = self._rows[active & among(self._calls.start, felt.ends)]
            causes[name] = Cause(self._take(idle), len(felt), felt.length, calls=calls, time=idle)
            paused |= felt
        return causes, paused

    def _small_copies(self) -> Cause:
        starts = self._copies.start[small_copies(self._copies, self._spans)]
        return Cause(self._take(self._left.only(among(self._left.ends, starts))))

    def _share_the_rest(self, causes: dict[str, Cause]) -> None:
        """A host that had not been blocked while the GPU worked would have been launching ahead.

        That would fill as much of the idle time that is left, wherever it lies.
        """
        rest = self._left.length
        for name, chosen in self._of_cause.items():
            blocked = min((time_of(self._calls, chosen) & self._busy).length, rest)
            causes[name] = _plus(causes[name], blocked)
            rest -= blocked
        waits = self._waits()
        causes["waits"] = replace(waits, ns=min(waits.ns, rest))
        causes["launches"] = Cause(rest - causes["waits"].ns, len(self._left))

    def _take_out_tracing(
        self, causes: dict[str, Cause], slowdown_ns: int, paused: Intervals
    ) -> None:
        """Tracing slows calls and parts kernels. It does not make the host pause.

        But a slowed host is less far ahead, so the queued work hides less of a pause. After a wait
        nothing is queued, and tracing changes nothing.
        """
        taken = 0

        def take(name: str, most: int) -> None:
            nonlocal taken
            ns = max(min(causes[name].ns, most), 0)
            causes[name] = _plus(causes[name], -ns)
            taken += ns

        for name in ("launches", "waits", "small_copies", "kernel_gaps"):
            take(name, slowdown_ns - taken)
        stood_ns = paused.length + causes["waits"].own_ns
        most = min(slowdown_ns, round(_TRACING_SHARE * (self._spans.time.length - stood_ns)))
        for name in ("pauses", "input", "migration", "garbage_collection"):
            if time := causes[name].time:
                take(name, min(most - taken, self._after(time, self._launches).length))
        causes["tracing"] = Cause(taken)

    def _waits(self) -> Cause:
        time = time_of(self._calls, self._blocks) & self._spans.time
        beside = self._left.only(time.touches(self._left.starts, self._left.ends))
        restarts = int(np.minimum(beside.ends - beside.starts, _RESTART_NS).sum())
        cause = self._call_cause((time & self._busy).length + restarts, self._blocks)
        return replace(cause, count=self._wait_count())

    def _wait_count(self) -> int:
        """A download and the wait that follows it are one event to the program."""
        downloads = int(np.count_nonzero(self._blocks & self._downloads))
        return max(downloads, int(np.count_nonzero(self._blocks)) - downloads)


def _as_sampled(
    samples: Samples, guessed: dict[str, Intervals], before_uploads: Intervals
) -> dict[str, Intervals]:
    """A sample says what the host did. What follows a pause only suggests it."""
    loading = samples.time_of(lambda spot: spot.activity in INPUT)
    other = samples.time_of(lambda spot: spot.activity == "other")
    # A program with no known loader has its own, and that is what comes before an upload.
    not_input = samples.time_of(lambda spot: spot.activity == "output") | (
        other if samples.has_loader else other - before_uploads
    )
    # The user's function that launches nothing is no part of a launch's cost, however short it is.
    own_work = samples.time_of(lambda spot: spot.host_only)
    return {
        "garbage_collection": samples.time_of(lambda spot: spot.activity == "garbage_collection"),
        "input": (guessed["input"] - not_input) | loading,
        "pauses": guessed["pauses"] | own_work,
    }


def _longer(time: Intervals, than_ns: int) -> Intervals:
    return time.only(time.ends - time.starts > than_ns)


def _plus(cause: Cause, ns: int) -> Cause:
    return replace(cause, ns=cause.ns + ns)
