"""What an export must know of a whole process before it writes, gathered a slab at a time."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace

import numpy as np

from cushim.analysis.base.grouping import raise_to, sums
from cushim.analysis.counters.figures import (
    MIN_COVERAGE,
    MIN_SAMPLES,
    counter_rows,
    counter_warnings,
)
from cushim.analysis.counters.model import DeviceCounters
from cushim.analysis.ledger.launches import account_for_launches
from cushim.analysis.ledger.warnings import derive_warnings, kernels_with_no_call, loose_kernels
from cushim.analysis.ledger.windows import window_rows
from cushim.analysis.model import DeviceRow, Process, UnfinishedRow, WindowRow
from cushim.analysis.report import Analysis, analyse
from cushim.analysis.steps import stored
from cushim.analysis.steps.figures import steps_done_at
from cushim.analysis.steps.find import find_stored_steps, windows_left_out
from cushim.analysis.steps.slow import slow_step_rows
from cushim.analysis.totals.rows import call_rows, kernel_name
from cushim.recording.select import rows_of
from cushim.recording.slabs import Slabs
from cushim.recording.tables import Calls, Recording
from cushim.text import as_text

_ADDED = ("captured", "failed", "graphs", "recorded_in", "untimed_in", "unfinished_in")


@dataclass(frozen=True)
class Survey:
    """Of the process's figures, only those that exports and warnings read are filled in."""

    analysis: Analysis
    totals: Recording  # with one kernel for each shape, which lasts as long as all of that shape


def survey(slabs: Slabs, say: Callable[[float], None]) -> Survey:
    empty = slabs.empty
    tally = _Tally(empty)
    timed, notes = None, []
    with ExitStack() as open_files:
        store = stored.SequenceStore(empty, windows_left_out(empty), open_files)
        for slab, share in slabs:
            say(share)
            tally.add(slab)
            store.add(slab)
        try:
            if found := find_stored_steps(store.sequence(replace(empty, calls=tally.calls))):
                timed = steps_done_at(empty, *found)
        except stored.TooManyTurnsError:
            notes.append(
                f"steps are left out: the loop turns over {stored.MAX_TURNS:,} times, which "
                "is more than a large export keeps. Choose fewer windows with --window"
            )
    process = tally.process(slabs)
    process["warnings"] += notes
    kernels = replace(empty.kernels, shape=np.arange(len(tally.by_shape)), duration=tally.by_shape)
    return Survey(Analysis(process, timed), replace(empty, kernels=kernels))


class _Tally:
    def __init__(self, empty: Recording) -> None:
        self._empty = empty
        self._process = analyse(empty).process
        self._launches = account_for_launches(empty)
        self._unfinished: Counter[str | None] = Counter()
        self._devices: set[int] = set()
        # With untimed launches, a window counts as traced only for what a slab shows.
        self._untimed = replace(self._launches, untimed_in=self._launches.untimed_in + 1)
        self._windows = window_rows(empty, self._untimed)
        self._loose = loose_kernels(empty)
        self.calls = empty.calls  # the last to end in each window, and of each entry point
        self.by_shape = np.zeros(len(empty.shapes.name), np.int64)

    def add(self, slab: Recording) -> None:
        own, kernels = account_for_launches(slab), slab.kernels
        added = {name: getattr(self._launches, name) + getattr(own, name) for name in _ADDED}
        self._launches = replace(self._launches, **added)
        self._unfinished.update({row["name"]: row["count"] for row in own.unfinished})
        self._process["unfinished_copies"] += len(slab.unfinished_copies)
        for whole, part in zip(self._windows, window_rows(slab, self._untimed), strict=True):
            _add_window(whole, part)
        for slow, recalled in zip(self._process["slow_steps"], slow_step_rows(slab), strict=True):
            slow["recalled_launches"] += recalled["recalled_launches"]
        for work in (kernels, slab.copies):
            self._devices.update(np.flatnonzero(np.bincount(work.device)).tolist())
        self._loose += loose_kernels(slab)
        self.by_shape += sums(kernels.shape, kernels.duration, len(self.by_shape))
        both = (self.calls, self._last_calls(slab.calls))
        joined = (np.concatenate([getattr(c, each.name) for c in both]) for each in fields(Calls))
        self.calls = self._last_calls(Calls(*joined))

    def _last_calls(self, calls: Calls) -> Calls:
        ends, kept = calls.start + calls.duration, np.zeros(len(calls), bool)
        for groups in (calls.window, calls.entry):
            last = np.zeros(int(groups.max(initial=0)) + 1, np.int64)
            raise_to(last, groups, ends)
            rows = np.flatnonzero(ends == last[groups])
            kept[rows[np.unique(groups[rows], return_index=True)[1]]] = True
        return rows_of(calls, kept)

    def process(self, slabs: Slabs) -> Process:
        process, launches = self._process, self._launches
        recording = replace(self._empty, calls=self.calls)
        process["windows"] = window_rows(self._empty, launches)
        for whole, part in zip(process["windows"], self._windows, strict=True):
            _add_window(whole, part)
        process["unfinished"] = self._unfinished_rows()
        process["untimed_launches"] = int(launches.untimed_in.sum())
        process["calls"] = call_rows(recording)
        process["devices"] = [
            DeviceRow(device=device, busy_ns=0, span_ns=0, busy_share=0)
            for device in sorted(self._devices)
        ]
        process["counters"] = _counters(slabs, process["windows"])
        process["warnings"] = [
            *(each["text"] for each in process["proxy_warnings"]),
            *map(as_text, derive_warnings(recording, launches, process)),
            *kernels_with_no_call(recording, launches, process, self._loose),
            *counter_warnings(recording, process),
        ]
        return process

    def _unfinished_rows(self) -> list[UnfinishedRow]:
        """The most frequent first. Equals go as their names were defined, and the nameless last."""
        defined = np.unique(self._empty.shapes.name).tolist() if self._unfinished else []
        names = dict.fromkeys([*(kernel_name(self._empty.names[at]) for at in defined), None])
        ordered = sorted(names, key=lambda name: -self._unfinished[name])
        return [
            {"name": name, "count": count} for name in ordered if (count := self._unfinished[name])
        ]


def _add_window(whole: WindowRow, part: WindowRow) -> None:
    whole["kernels"] += part["kernels"]
    whole["copies"] += part["copies"]
    whole["traced"] |= part["traced"]
    whole["end_ns"] = max(whole["end_ns"], part["end_ns"])


def _counters(slabs: Slabs, windows: list[WindowRow]) -> list[DeviceCounters]:
    devices = counter_rows(slabs.empty, windows)
    for slab in slabs.samples():
        for whole, part in zip(devices, counter_rows(slab, windows), strict=True):
            whole["total"]["coverage"] += part["total"]["coverage"]
            whole["total"]["samples"] += part["total"]["samples"]
            if whole["first_ns"] is None:
                whole["first_ns"] = part["first_ns"]
    for device in devices:
        total = device["total"]
        if total["coverage"] >= MIN_COVERAGE and total["samples"] >= MIN_SAMPLES:
            total["values"] = [None] * len(device["metrics"])
    return devices
