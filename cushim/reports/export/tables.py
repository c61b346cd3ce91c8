"""Recordings as Arrow tables, which Parquet files and `cushim.load` share. See docs/exports.md."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from cushim.analysis.base.copies import copy_labels
from cushim.analysis.base.grouping import blocks
from cushim.analysis.counters.series import series_of
from cushim.analysis.names.demangle import kernel_name
from cushim.analysis.names.kinds import KINDS, kinds_of_shapes
from cushim.analysis.steps.find import NO_STEP
from cushim.recording import format as fmt
from cushim.recording.tables import NO_CALL, NO_STACK, Column, Work
from cushim.reports.export.subject import Subject

# This is not null, since readers cannot tell the type of a partition that holds nothing but nulls.
NO_RANK = -1
_BATCH_ROWS = 1 << 18

_LABEL = pa.dictionary(pa.int32(), pa.string())
_TIMED = {"start_ns": pa.int64(), "duration_ns": pa.int64()}
_WORK = {
    **_TIMED,
    "device": pa.int32(),
    "stream": pa.int64(),
    "graph": pa.int64(),
    "call": pa.int64(),
    "window": pa.int64(),
    "step": pa.int64(),
}
_COLUMNS = {
    "processes": {
        **dict.fromkeys(("host", "job", "command"), pa.string()),
        "pid": pa.int64(),
        "complete": pa.bool_(),
        "warnings": pa.list_(pa.string()),
    },
    "windows": {
        **dict.fromkeys(("window", *_TIMED, "first_launch", "launches"), pa.int64()),
        **dict.fromkeys(("start", "stop"), pa.string()),
        "traced": pa.bool_(),
    },
    "steps": {
        **dict.fromkeys(("step", *_TIMED, "time_ns", "launches", "window"), pa.int64()),
        "warm_up": pa.bool_(),
        "in_loop": pa.int64(),
    },
    "kernels": {
        **dict.fromkeys(("name", "mangled", "kind"), _LABEL),
        **_WORK,
        **dict.fromkeys(fmt.SHAPE_FIGURES, pa.int64()),
    },
    "copies": {"name": _LABEL, "memset": pa.bool_(), "bytes": pa.int64(), **_WORK},
    "calls": {
        "call": pa.int64(),
        **dict.fromkeys(("name", "layer", "kind"), _LABEL),
        **_TIMED,
        "thread": pa.int64(),
        "result": pa.int32(),
        "captured": pa.bool_(),
        "window": pa.int64(),
        "step": pa.int64(),
        "frame": pa.int64(),
    },
    "ranges": {
        **dict.fromkeys(("name", "domain"), _LABEL),
        **_TIMED,
        "thread": pa.int64(),
        "start_end": pa.bool_(),
    },
    "counters": {
        "device": pa.int32(),
        **dict.fromkeys(("metric", "unit"), _LABEL),
        **_TIMED,
        "value": pa.float32(),
    },
    "frames": {
        **dict.fromkeys(("frame", "caller"), pa.int64()),
        **dict.fromkeys(("file", "function"), _LABEL),
        "line": pa.int64(),
        "mark": _LABEL,
    },
}
SCHEMAS = {
    name: pa.schema({"rank": pa.int64(), "process": _LABEL, **columns})
    for name, columns in _COLUMNS.items()
}

_Columns = Mapping[str, Any]


def batches_of(subject: Subject) -> Iterator[tuple[str, Any]]:
    """Record batches, each with its table's name. A table with no rows gives none."""
    for table in ("processes", "windows", "steps"):
        yield from _batches(subject, table)
    has_stacks = False
    for slab in subject.slabs():
        tables = ("kernels", "copies", "calls", "ranges")
        for position, table in enumerate(tables):
            slab.say(table, position / len(tables))
            yield from _batches(slab, table)
        has_stacks |= bool(slab.recording.calls.stack.any())
    yield from _batches(subject, "counters")
    if has_stacks:
        yield from _batches(subject, "frames")


def _batches(subject: Subject, table: str) -> Iterator[tuple[str, Any]]:
    schema = SCHEMAS[table]
    rank = NO_RANK if subject.rank is None else subject.rank
    for columns in _MAKERS[table](subject):
        if count := len(next(iter(columns.values()))):
            process = _Labels([subject.key])(np.zeros(count, np.int32))
            whole = {"rank": np.full(count, rank), "process": process, **columns}
            arrays = [_array(whole[field.name], field.type) for field in schema]
            yield table, pa.RecordBatch.from_arrays(arrays, schema=schema)


def _array(values: Any, wanted: Any) -> Any:
    if isinstance(values, np.ndarray):
        values = pa.array(values)
    return (
        values.cast(wanted, safe=False)
        if isinstance(values, pa.Array)
        else pa.array(values, wanted)
    )


class _Labels:
    """Makes a dictionary column from positions in a list of texts. None becomes null."""

    def __init__(self, texts: Sequence[str | None]) -> None:
        distinct: dict[str, int] = {}
        codes = [-1 if each is None else distinct.setdefault(each, len(distinct)) for each in texts]
        self._codes = np.array(codes, np.int32)
        self._dictionary = pa.array(list(distinct), pa.string())

    def __call__(self, positions: Column) -> Any:
        codes = self._codes[positions]
        return pa.DictionaryArray.from_arrays(_unless(codes, -1), self._dictionary, safe=False)


def _unless(values: Column, null: int) -> Any:
    mask = values == null
    return pa.array(values, mask=mask if mask.any() else None)


def _from_rows(rows: Sequence[Mapping[str, Any]], table: str) -> _Columns:
    return {column: [row[column] for row in rows] for column in _COLUMNS[table]}


def _processes(subject: Subject) -> Iterator[_Columns]:
    yield _from_rows([subject.outline.header], "processes")


def _windows(subject: Subject) -> Iterator[_Columns]:
    rows = [
        {
            **row,
            "start_ns": row["start_ns"] + subject.to_unix_ns,
            "duration_ns": row["end_ns"] - row["start_ns"],
        }
        for row in subject.outline.windows
    ]
    yield _from_rows(rows, "windows")


def _timed(subject: Subject, table: Any, rows: slice) -> _Columns:
    return {"start_ns": table.start[rows] + subject.to_unix_ns, "duration_ns": table.duration[rows]}


def _window_numbers(subject: Subject) -> Column:
    return np.array([window.number for window in subject.recording.windows], np.int64)


def _step_numbers(steps: Column | None, count: int) -> Any:
    return pa.nulls(count, pa.int64()) if steps is None else _unless(steps + 1, NO_STEP + 1)


def _steps(subject: Subject) -> Iterator[_Columns]:
    if timed := subject.outline.steps:
        steps = timed.steps
        yield {
            "step": np.arange(len(steps)) + 1,
            "start_ns": steps.start_ns + subject.to_unix_ns,
            "duration_ns": steps.end_ns - steps.start_ns,
            "time_ns": timed.time_ns,
            "launches": steps.launches,
            "window": _window_numbers(subject)[steps.window],
            "warm_up": steps.warm_up,
            "in_loop": _unless(steps.in_loop, 0),
        }


def _work(subject: Subject, work: Work, rows: slice) -> _Columns:
    timed = subject.outline.steps
    steps = timed.of_work(subject.recording, work, rows) if timed else None
    calls = work.call[rows].astype(np.int64)
    return {
        **_timed(subject, work, rows),
        "device": work.device[rows],
        "stream": work.stream[rows],
        "graph": _unless(work.graph[rows], 0),
        "call": _unless(np.where(calls == NO_CALL, NO_CALL, calls + subject.first_call), NO_CALL),
        "window": _window_numbers(subject)[work.window[rows]],
        "step": _step_numbers(steps, len(calls)),
    }


def _kernels(subject: Subject) -> Iterator[_Columns]:
    recording = subject.recording
    kernels, shapes = recording.kernels, recording.shapes
    if not len(kernels):
        return
    mangled = [recording.names[name] for name in shapes.name.tolist()]
    labels = {
        "name": _Labels([kernel_name(name) for name in mangled]),
        "mangled": _Labels(mangled),
        "kind": _Labels([KINDS[kind] for kind in kinds_of_shapes(recording).tolist()]),
    }
    figures = {name: getattr(shapes, name).astype(np.int64) for name in fmt.SHAPE_FIGURES}
    for rows in blocks(len(kernels), _BATCH_ROWS):
        shape = kernels.shape[rows].astype(np.intp)
        yield {
            **_work(subject, kernels, rows),
            **{column: label(shape) for column, label in labels.items()},
            **{column: figure[shape] for column, figure in figures.items()},
        }


def _copies(subject: Subject) -> Iterator[_Columns]:
    copies = subject.recording.copies
    for rows in blocks(len(copies), _BATCH_ROWS):
        names, positions = copy_labels(copies, rows)
        yield {
            **_work(subject, copies, rows),
            "name": _Labels(names)(positions),
            "memset": copies.kind[rows] == fmt.COPY_MEMSET,
            "bytes": copies.bytes[rows],
        }


def _calls(subject: Subject) -> Iterator[_Columns]:
    recording = subject.recording
    calls, entries, timed = recording.calls, recording.entry_points, subject.outline.steps
    labels = {
        "name": _Labels([each.name for each in entries]),
        "layer": _Labels([each.layer.name.lower() for each in entries]),
        "kind": _Labels([each.kind.name.lower().replace("_", " ") for each in entries]),
    }
    threads = np.array(recording.threads, np.int64)
    for rows in blocks(len(calls), _BATCH_ROWS):
        entry = calls.entry[rows].astype(np.intp)
        yield {
            **_timed(subject, calls, rows),
            **{column: label(entry) for column, label in labels.items()},
            "call": np.arange(rows.start, rows.start + len(entry)) + subject.first_call,
            "thread": threads[calls.thread[rows]],
            "frame": _unless(calls.stack[rows], NO_STACK),
            "result": calls.result[rows],
            "captured": calls.flags[rows] & fmt.CALL_CAPTURED != 0,
            "window": _window_numbers(subject)[calls.window[rows]],
            "step": _step_numbers(timed.steps.at(calls.start[rows]) if timed else None, len(entry)),
        }


def _names(subject: Subject, column: Column, empty: str | None) -> Any:
    used, positions = np.unique(column, return_inverse=True)
    return _Labels([subject.recording.names[name] or empty for name in used.tolist()])(positions)


def _ranges(subject: Subject) -> Iterator[_Columns]:
    recording = subject.recording
    ranges, threads = recording.ranges, np.array(recording.threads, np.int64)
    for rows in blocks(len(ranges), _BATCH_ROWS):
        yield {
            **_timed(subject, ranges, rows),
            "name": _names(subject, ranges.name[rows], ""),
            "domain": _names(subject, ranges.domain[rows], None),
            "thread": threads[ranges.thread[rows]],
            "start_end": ranges.flags[rows] & fmt.RANGE_OF_PROCESS != 0,
        }


def _counters(subject: Subject) -> Iterator[_Columns]:
    for series in chain.from_iterable(map(series_of, subject.samples())):
        for rows in blocks(len(series), _BATCH_ROWS):
            same = np.zeros(len(series.value[rows]), np.int32)
            yield {
                **_timed(subject, series, rows),
                "device": same + min(series.device, np.iinfo(np.int32).max),
                "metric": _Labels([series.metric["name"]])(same),
                "unit": _Labels([series.metric["unit"]])(same),
                "value": series.value[rows],
            }


def _frames(subject: Subject) -> Iterator[_Columns]:
    frames = subject.recording.frames
    rows = np.arange(NO_STACK + 1, len(frames))
    marks = _Labels([mark.name.lower() if mark else None for mark in fmt.Mark])
    yield {
        "frame": rows,
        "caller": _unless(frames.caller[rows], NO_STACK),
        "file": _names(subject, frames.file[rows], None),
        "function": _names(subject, frames.function[rows], None),
        "line": _unless(frames.line[rows], 0),
        "mark": marks(frames.mark[rows]),
    }


_MAKERS: dict[str, Callable[[Subject], Iterator[_Columns]]] = {
    "processes": _processes,
    "windows": _windows,
    "steps": _steps,
    "kernels": _kernels,
    "copies": _copies,
    "calls": _calls,
    "ranges": _ranges,
    "counters": _counters,
    "frames": _frames,
}
