"""The report as plain text for a terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cushim.analysis.model import Process, Report, StepsRow
from cushim.reports.layout import (
    INDENT,
    busy_line,
    facts_line,
    grid,
    process_label,
    slow_step_line,
    steps_line,
    was_traced,
    with_names,
)
from cushim.reports.sections.counters import counter_paragraphs
from cushim.reports.sections.findings import finding_lines
from cushim.reports.sections.lines import python_paragraphs
from cushim.text import clip, counted, duration, percent, printable, rate, size

_Row = Mapping[str, Any]
_Columns = dict[str, Callable[[_Row], str]]


def _column(key: str, show: Callable[[Any], str] = "{:,}".format) -> Callable[[_Row], str]:
    return lambda row: show(row[key])


_TIMES: _Columns = {
    "Share": _column("share", percent),
    "Total": _column("total_ns", duration),
    "Count": _column("count"),
    "Mean": _column("mean_ns", duration),
    "Median": _column("median_ns", duration),
    "Min": _column("min_ns", duration),
    "Max": _column("max_ns", duration),
}
_BYTES: _Columns = {"Bytes": _column("bytes", size), "Rate": _column("bytes_per_second", rate)}
_RANGES: _Columns = {
    "CPU": _column("total_ns", duration),
    "Count": _column("count"),
    "Mean": _column("mean_ns", duration),
}
_RANGE_WORK: _Columns = {
    "GPU": _column("gpu_ns", duration),
    "Kernels": _column("kernels"),
    "Other threads": _column("other_threads_gpu_ns", duration),
}
_WINDOWS: _Columns = {
    "Window": _column("window", str),
    "Length": lambda row: duration(row["end_ns"] - row["start_ns"]),
    "First launch": _column("first_launch"),
    "Launches": _column("launches"),
    "Kernels": _column("kernels"),
}
_THREADS: _Columns = {
    "GPU": _column("gpu_ns", duration),
    "Launches": _column("launches"),
    "Kernels": _column("kernels"),
}


@dataclass(frozen=True)
class _Section:
    title: str
    rows: Sequence[_Row]
    columns: _Columns
    heading: str = "Name"
    name: Callable[[_Row], str] = lambda row: str(row["name"])


def render_table(report: Report, width: int, top: int | None) -> str:
    paragraphs = [[f"Warning: {printable(text)}" for text in report["warnings"]]]
    paragraphs.append(list(finding_lines(report, width)))
    for process in report["processes"]:
        paragraphs.append(list(_overview(process, width)))
        if process["steps"]:
            paragraphs.append(list(_steps(process["steps"])))
        paragraphs += [
            _lines(section, width, top) for section in _sections(process) if section.rows
        ]
        paragraphs += python_paragraphs(process["python"], width, top)
        paragraphs += counter_paragraphs(process, width, top)
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _overview(process: Process, width: int) -> Iterator[str]:
    label = process_label(process)
    yield clip(f"== {label}: {printable(process['command'])}", max(width, len(label) + 4))
    yield facts_line(process)
    if process["captured_launches"]:
        yield f"{counted(process['captured_launches'], 'launch')} captured into graphs, not counted"
    yield from map(busy_line, process["devices"])
    yield from map(slow_step_line, process["slow_steps"])
    if "gpu" not in process["measure"]:
        yield "GPU times were not measured: add gpu to --measure"
    yield from (f"Warning: {printable(text)}" for text in process["warnings"])


def _steps(steps: StepsRow) -> Iterator[str]:
    yield f"Steps: {steps_line(steps)}"
    if steps["warm_up"]:
        first = counted(steps["warm_up"], "step")
        yield f"{INDENT}Warm-up: {first}, {duration(steps['warm_up_ns'])}"
    yield (
        f"{INDENT}Steady: {duration(steps['p10_ns'])} to {duration(steps['p90_ns'])} for 80%; "
        f"the slowest is step {steps['slowest']:,}, {duration(steps['max_ns'])}"
    )
    if typical := steps["typical"]:
        yield (
            f"{INDENT}Typical: GPU {typical['device']} busy {duration(typical['busy_ns'])} "
            f"({percent(typical['busy_share'])}), idle {duration(typical['idle_ns'])}"
        )
    if steps["launches_outside"]:
        yield f"{INDENT}Outside whole steps: {counted(steps['launches_outside'], 'launch')}"


def _window_name(row: _Row) -> str:
    return f"{row['start']} -> {row['stop'] or '(never closed)'}{' (set-up)' * row['set_up']}"


def _sections(process: Process) -> list[_Section]:
    device: _Columns = {"GPU": _column("device", str)} if len(process["devices"]) > 1 else {}
    # Zeroes would read as "launched nothing" where the truth is "not measured".
    timed = was_traced(process)
    driver = [row for row in process["calls"] if row["layer"] == "driver"]
    runtime = [row for row in process["calls"] if row["layer"] == "runtime"]
    typical = process["steps"] and process["steps"]["typical"]
    return [
        _Section("Top kernels of a typical step", typical["kernels"] if typical else [], _TIMES),
        _Section(
            "Windows",
            process["windows"],
            _WINDOWS if timed else {key: _WINDOWS[key] for key in _WINDOWS if key != "Kernels"},
            "Start -> stop",
            _window_name,
        ),
        _Section("Kernels", process["kernels"], _TIMES | device),
        _Section("Copies", process["copies"], _TIMES | _BYTES | device),
        _Section("Memsets", process["memsets"], _TIMES | _BYTES | device),
        _Section(
            "NVTX ranges",
            process["ranges"],
            _RANGES | _RANGE_WORK if timed else _RANGES,
            name=lambda row: f"{row['name']}@{row['domain']}" if row["domain"] else row["name"],
        ),
        _Section("Runtime calls (their time includes the driver calls inside)", runtime, _TIMES),
        _Section("Driver calls", driver, _TIMES),
        _Section(
            "Threads",
            process["threads"] if len(process["threads"]) > 1 else [],
            _THREADS if timed else {"Launches": _THREADS["Launches"]},
            "Thread",
            lambda row: str(row["thread"]),
        ),
    ]


def _lines(section: _Section, width: int, top: int | None) -> list[str]:
    rows = section.rows[:top]
    figures = [[show(row) for show in section.columns.values()] for row in rows]
    names = [(section.name(row), row.get("mangled", "")) for row in rows]
    lines = with_names(grid(list(section.columns), figures), section.heading, names, width)
    if rest := section.rows[len(rows) :]:
        held = f" ({percent(sum(row['share'] for row in rest))})" if "share" in rest[0] else ""
        lines.append(f"{INDENT}and {len(rest):,} more{held}; --top 0 shows all")
    return [section.title, *lines]
