"""The report for other programs: JSON, and CSV as one tidy table."""

import csv
import io
import json
from collections.abc import Iterator, Mapping
from typing import Any

from cushim.analysis.model import Process, Report
from cushim.reports.sections.counters import counter_csv_rows
from cushim.text import printable

_CSV_COLUMNS = (
    *("section", "host", "pid", "rank", "name", "device", "share", "count", "total_ns", "mean_ns"),
    *("median_ns", "min_ns", "max_ns", "bytes", "bytes_per_second", "layer", "domain", "gpu_ns"),
    *("other_threads_gpu_ns", "kernels", "launches", "thread", "busy_ns", "span_ns", "busy_share"),
    *("window", "start", "stop", "first_launch", "unfinished", "start_ns", "end_ns", "wall_ns"),
    *("launches_per_step", "micro_batches", "warm_up", "complete", "mangled"),
    *("file", "line", "function", "text", "wait_ns", "waits"),
    *("metric", "value", "unit", "coverage", "bound", "saving_ns"),
)
_CSV_SECTIONS = (
    *("windows", "devices", "kernels", "unfinished", "copies", "memsets", "calls", "ranges"),
    "threads",
)
_PYTHON_SECTIONS = ("lines", "functions")
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def render_json(report: Report, top: int | None) -> str:
    processes = [_top_rows(process, top) for process in report["processes"]]
    return json.dumps({**report, "processes": processes}, indent=2, allow_nan=False) + "\n"


def render_csv(report: Report, top: int | None) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(_CSV_COLUMNS)
    for process in report["processes"]:
        for row in _csv_rows(_top_rows(process, top)):
            writer.writerow(_cell(row.get(column)) for column in _CSV_COLUMNS)
    return out.getvalue()


def _top_rows(process: Process, top: int | None) -> Mapping[str, Any]:
    """Only the tables that grow with the program's names are cut."""
    calls = [
        row
        for layer in ("driver", "runtime")
        for row in [each for each in process["calls"] if each["layer"] == layer][:top]
    ]
    python: Mapping[str, Any] | None = process["python"]
    return {
        **process,
        "python": python and {**python, **{key: python[key][:top] for key in _PYTHON_SECTIONS}},
        "kernels": process["kernels"][:top],
        "calls": calls,
        "ranges": process["ranges"][:top],
    }


def _csv_rows(process: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    owner = {key: process[key] for key in ("host", "pid", "rank")}
    yield {
        "section": "process",
        **owner,
        "name": process["command"],
        "launches": process["launches"],
        "complete": str(process["complete"]).lower(),
    }
    if process["steps"]:
        yield {"section": "steps", **owner, **process["steps"]}
    for finding in process["findings"]:
        figures = {"share": finding["saving_share"], "saving_ns": finding["saving_ns"]}
        yield {
            "section": "findings",
            **owner,
            "name": finding["kind"],
            "text": finding["text"],
        } | figures
    for section in _CSV_SECTIONS:
        for row in process[section]:
            yield {"section": section, **owner, **row}
    for section in _PYTHON_SECTIONS if process["python"] else ():
        yield from ({"section": section, **owner, **row} for row in process["python"][section])
    yield from (owner | row for row in counter_csv_rows(process["counters"]))


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run the cell as a formula. The apostrophe makes it text.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
