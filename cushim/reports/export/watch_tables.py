"""The tables of a watched process. What was too short to be sampled is null, or has no row."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from cushim.analysis.base.grouping import blocks
from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.names.kinds import kind_of
from cushim.analysis.watch.rows import MS, busiest, busy_by_device, named_rows
from cushim.recording import format as fmt
from cushim.reports.export.columns import (
    BATCH_ROWS,
    LABEL,
    TIMED,
    Columns,
    Labels,
    names_of,
    times_of,
    unless,
)
from cushim.reports.export.subject import Subject

COLUMNS = {
    "seconds": {
        **TIMED,
        **dict.fromkeys(("launches", "step", "loop", "steps", "steps_ns"), pa.int64()),
        **dict.fromkeys(("longest_step_ns", "samples", "work_ns", "still_ns"), pa.int64()),
        "queued": pa.int64(),
        "busy_share": pa.float64(),
        **dict.fromkeys(("stands_at", "line"), LABEL),
        "in_window": pa.bool_(),
    },
    "sampled_devices": {**TIMED, "device": pa.int64(), "busy_ns": pa.int64()},
    "sampled_kernels": {
        **dict.fromkeys(("name", "mangled", "kind"), LABEL),
        **TIMED,
        **dict.fromkeys(("time_ns", "samples"), pa.int64()),
    },
    "incidents": {
        **TIMED,
        **dict.fromkeys(("kind", "title", "text", "kernel", "line"), pa.string()),
        "candidates": pa.list_(pa.string()),
        **dict.fromkeys(("step", "error"), pa.int64()),
        "resumed": pa.bool_(),
    },
}


def _seconds(subject: Subject) -> Iterator[Columns]:
    seconds = subject.recording.seconds
    known = (seconds.flags & fmt.SECOND_NO_BUSY_SHARE == 0) & (seconds.duration > 0)
    busy = busiest(busy_by_device(seconds), known)
    if busy is None:
        busy = np.zeros(len(seconds))
    for rows in blocks(len(seconds), BATCH_ROWS // fmt.SECOND_ROWS):
        flags, length = seconds.flags[rows], np.maximum(seconds.duration[rows], 1)
        yield {
            **times_of(subject, seconds, rows),
            "launches": seconds.launches[rows],
            "step": unless(seconds.step[rows], 0),
            "loop": pa.array(seconds.loop[rows], mask=seconds.step[rows] == 0),
            "steps": seconds.steps[rows],
            "steps_ns": seconds.steps_us[rows].astype(np.int64) * 1000,
            "longest_step_ns": unless(seconds.longest_step_us[rows].astype(np.int64) * 1000, 0),
            "samples": seconds.samples[rows],
            "work_ns": pa.array(
                seconds.work_us[rows].astype(np.int64) * 1000,
                mask=flags & fmt.SECOND_NO_KERNELS != 0,
            ),
            "still_ns": seconds.still_ms[rows].astype(np.int64) * MS,
            "queued": seconds.queued[rows],
            "busy_share": pa.array(busy[rows] / length, mask=~known[rows]),
            "stands_at": names_of(subject, seconds.stands_at[rows], None),
            "line": names_of(subject, seconds.line[rows], None),
            "in_window": flags & fmt.SECOND_IN_WINDOW != 0,
        }


def _devices(subject: Subject) -> Iterator[Columns]:
    seconds = subject.recording.seconds
    timed = np.flatnonzero(seconds.duration)
    for device, busy in busy_by_device(seconds).items():
        for rows in (timed[block] for block in blocks(len(timed), BATCH_ROWS)):
            unknown = seconds.flags[rows] & fmt.SECOND_NO_BUSY_SHARE != 0
            yield {
                **times_of(subject, seconds, rows),
                "device": np.full(len(rows), device),
                "busy_ns": pa.array(busy[rows], mask=unknown),
            }


def _kernels(subject: Subject) -> Iterator[Columns]:
    seconds, chosen = subject.recording.seconds, subject.sampled_names
    mangled = [subject.recording.names[name] for name in np.flatnonzero(chosen).tolist()]
    labels = {
        "name": Labels([kernel_name(name) for name in mangled]),
        "mangled": Labels(mangled),
        "kind": Labels([kind_of(name) for name in mangled]),
    }
    position = np.cumsum(chosen) - 1
    for block in blocks(len(seconds), BATCH_ROWS // fmt.SECOND_ROWS):
        named = named_rows(seconds, block)
        named[named] = chosen[seconds.row_id[block][named]]
        names = position[seconds.row_id[block][named]]
        yield {
            **times_of(subject, seconds, named.nonzero()[0] + block.start),
            **{column: label(names) for column, label in labels.items()},
            "time_ns": seconds.row_ms[block][named].astype(np.int64) * MS,
            "samples": seconds.row_samples[block][named],
        }


def _incidents(subject: Subject) -> Iterator[Columns]:
    rows = [{**each, "start_ns": each["wall_ns"]} for each in subject.outline.incidents]
    yield {column: [row[column] for row in rows] for column in COLUMNS["incidents"]}


MAKERS: dict[str, Callable[[Subject], Iterator[Columns]]] = {
    "seconds": _seconds,
    "sampled_devices": _devices,
    "sampled_kernels": _kernels,
    "incidents": _incidents,
}
