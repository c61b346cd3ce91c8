"""Say what a report lacks, and why. A healthy recording gives no warning."""

from collections.abc import Iterator, Sequence

import numpy as np

from cushim.analysis.base.grouping import counts
from cushim.analysis.ledger.launches import Launches
from cushim.analysis.ledger.triggers import explain_triggers, runtime_was_seen
from cushim.analysis.model import Process
from cushim.analysis.names.shorten import shorten
from cushim.recording.tables import NO_CALL, Column, Recording
from cushim.text import counted, listed

_LISTED = 5
_NAME_WIDTH = 60


def derive_warnings(recording: Recording, launches: Launches, process: Process) -> list[str]:
    return [
        *recording.damage,
        *_incomplete(recording),
        *explain_triggers(recording),
        *_dropped(recording, launches, process),
        *_unfinished(recording, process),
        *_untimed(recording, process),
        *kernels_with_no_call(recording, launches, process, loose_kernels(recording)),
        *_no_runtime(recording),
        *_empty_windows(recording, launches, process),
    ]


def _windows(numbers: Sequence[int]) -> str:
    return f"window{'s' * (len(numbers) > 1)} {listed([str(each) for each in numbers], _LISTED)}"


def _incomplete(recording: Recording) -> Iterator[str]:
    if not recording.windows or recording.windows[-1].settled:
        if recording.cut:
            yield "the recording ends inside a chunk: it was cut short, or is still being written"
        return
    last = recording.windows[-1]
    state = "open" if last.stop is None else "closed but not fully written"
    if recording.damage:
        cause = f"what can be read of it ends with window {last.number} {state}"
    elif recording.events_of("exit"):
        cause = f"the process ended with window {last.number} {state}"
    elif recording.events_of("warning"):
        cause = f"it ends with window {last.number} {state}: "
        cause += "the process died, is still running, or could write no more"
    else:
        cause = f"the process died with window {last.number} {state}, or is still running"
    yield f"the recording is incomplete: {cause}; the latest work may be missing"


def _dropped(recording: Recording, launches: Launches, process: Process) -> Iterator[str]:
    dropped = process["dropped"]
    kinds = {"call": dropped["calls"], "GPU": dropped["gpu"], "NVTX range": dropped["ranges"]}
    for what, count in kinds.items():
        if count:
            yield f"the proxy dropped {counted(count, f'{what} record')}, so totals are too low"
    if recording.dropped_windows:
        oldest = f"the oldest {counted(recording.dropped_windows, 'window')}"
        if recording.damage:
            yield f"the report lacks {oldest}, dropped to keep within --max-size or lost to damage"
        else:
            yield f"the proxy dropped {oldest} to keep within --max-size"
    records_launches = recording.measures("gpu") or recording.measures("calls")
    if records_launches and not dropped["calls"] and not recording.damage:
        missing = sum(
            max((window.launches or 0) - recorded, 0)
            for window, recorded in zip(
                recording.windows, launches.recorded_in.tolist(), strict=True
            )
            if window.settled
        )
        if missing:
            yield f"the recording has no call for {counted(missing, 'launch')} that windows counted"


def _unfinished(recording: Recording, process: Process) -> Iterator[str]:
    if rows := process["unfinished"]:
        named = [row for row in rows if row["name"] is not None]
        shown = named[:_LISTED]
        names = shorten([row["name"] or "" for row in shown], _NAME_WIDTH)
        parts = [f"{row['count']:,} of {name}" for row, name in zip(shown, names, strict=True)]
        if rest := sum(row["count"] for row in named[_LISTED:]):
            parts.append(f"{rest:,} of other names")
        parts += [f"{row['count']:,} of unknown name" for row in rows if row["name"] is None]
        lost = process["dropped"]["gpu"] or not recording.complete
        yield (
            f"{counted(sum(row['count'] for row in rows), 'unfinished kernel')}"
            f"{' (or lost records)' if lost else ''}, left out of all counts and times: "
            f"{', '.join(parts)}"
        )
    if count := process["unfinished_copies"]:
        yield f"unfinished copies and memsets, left out of all counts and times: {count:,}"


def _untimed(recording: Recording, process: Process) -> Iterator[str]:
    # Those before a slow step's end were never meant to have any.
    recalled = sum(each["recalled_launches"] for each in process["slow_steps"])
    if (count := max(process["untimed_launches"] - recalled, 0)) and recording.measures("gpu"):
        effect = ", so GPU totals and the busy share may be too low" if process["devices"] else ""
        yield f"no GPU times for {counted(count, 'launch')}: CUPTI was not tracing{effect}"


def loose_kernels(recording: Recording) -> Column:
    """How many kernels of each window have no call: a row outside graphs, and a row in them."""
    kernels, size = recording.kernels, len(recording.windows)
    loose = kernels.call == NO_CALL
    windows, in_graph = kernels.window[loose], kernels.graph[loose] != 0
    return np.stack([counts(windows[~in_graph], size), counts(windows[in_graph], size)])


def kernels_with_no_call(
    recording: Recording, launches: Launches, process: Process, loose: Column
) -> Iterator[str]:
    whole = not process["dropped"]["calls"] and not recording.damage
    written = np.array([whole and window.settled for window in recording.windows], bool)
    stale = int(loose[1, written].sum()) if launches.graphs else 0
    effect = "they are in the kernel table, but in no thread or NVTX range"
    if count := int(loose[:, written].sum()) - stale:
        yield f"{counted(count, 'kernel')} with no call: calls may have gone round the proxy"
    if count := int(loose[:, ~written].sum()):
        yield f"{counted(count, 'kernel')} with no call, as some calls were not written; {effect}"
    if stale:
        yield f"CUPTI did not tie {counted(stale, 'graph kernel')} to a graph launch; {effect}"


def _no_runtime(recording: Recording) -> Iterator[str]:
    if recording.measures("calls") and recording.windows and not runtime_was_seen(recording):
        yield "only driver calls were seen: cudart is linked statically, or not used"


def _empty_windows(recording: Recording, launches: Launches, process: Process) -> Iterator[str]:
    if recording.measures("gpu"):
        idle = [
            row["window"]
            for row, untimed in zip(process["windows"], launches.untimed_in, strict=True)
            if not (row["kernels"] or row["copies"] or row["unfinished"] or untimed)
        ]
        if idle:
            hints = [
                f"; {counted(count, 'launch')} {fate}"
                for fate, count in (
                    ("failed", launches.failed),
                    ("went into a graph capture and did not run", launches.captured),
                )
                if count and len(idle) == len(recording.windows)
            ]
            yield f"no GPU work was recorded in {_windows(idle)}{''.join(hints)}"
    elif recording.measures("calls") and recording.windows and not process["calls"]:
        yield f"no call was recorded in {_windows([each.number for each in recording.windows])}"
