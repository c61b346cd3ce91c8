"""The few lines that `wrap` prints when the program has ended."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from cushim.analysis.base.grouping import share
from cushim.analysis.model import CopyRow, Process
from cushim.analysis.report import build_report
from cushim.errors import CushimError
from cushim.reports.layout import (
    busy_line,
    facts_line,
    grid,
    process_label,
    slow_step_line,
    steps_line,
    with_names,
)
from cushim.reports.sections.counters import counter_summary
from cushim.reports.sections.findings import finding_lines
from cushim.reports.sections.lines import python_summary
from cushim.text import counted, duration, listed, percent, printable, rate, size

_TOP_ROWS = 8
_MAX_PROCESSES = 16
_MAX_WARNINGS = 12


def wrap_summary(paths: Sequence[Path], width: int) -> str:
    """Lines with no final newline. Where nothing can be read they say why, and nothing is raised.

    Tables fit `width`. Sentences are left for the terminal to wrap.
    """
    try:
        report = build_report(paths)
    except CushimError as error:
        return str(error)
    processes = report["processes"]
    lines = [
        *(_one(processes[0]) if len(processes) == 1 else _many(processes)),
        *_top(processes, width),
        *_copies(processes),
        *(python_summary(processes[0]["python"]) if len(processes) == 1 else []),
        *counter_summary(processes, _MAX_PROCESSES),
        *finding_lines(report, width),
        *(f"Warning: {printable(text)}" for text in report["warnings"]),
        *_warnings(processes),
    ]
    return "\n".join(lines)


def _busy(process: Process) -> str:
    return ", ".join(
        f"GPU {device['device']} busy {percent(device['busy_share'])}"
        for device in process["devices"]
    )


def _one(process: Process) -> Iterator[str]:
    yield f"{process_label(process)}: {facts_line(process)}"
    if process["steps"]:
        yield steps_line(process["steps"])
    yield from map(slow_step_line, process["slow_steps"][:_TOP_ROWS])
    if len(process["devices"]) > 2:
        yield _busy(process)
    else:
        yield from map(busy_line, process["devices"])


def _many(processes: Sequence[Process]) -> Iterator[str]:
    for process in processes[:_MAX_PROCESSES]:
        facts = ", ".join(filter(None, (facts_line(process), _busy(process))))
        yield f"{process_label(process)}: {facts}"
    if rest := processes[_MAX_PROCESSES:]:
        yield f"and {counted(len(rest), 'more process')}"


def _top(processes: Sequence[Process], width: int) -> list[str]:
    heading = "Kernel"
    rows = [
        ((row["name"], row["mangled"]), row["total_ns"], row["count"])
        for process in processes
        for row in process["kernels"]
    ]
    # Runtime calls hold driver calls, so only one layer can share a table.
    for layer in ("runtime", "driver"):
        if not rows:
            heading = f"{layer.capitalize()} call"
            rows = [
                ((row["name"], ""), row["total_ns"], row["count"])
                for process in processes
                for row in process["calls"]
                if row["layer"] == layer
            ]
    if not rows:
        return []
    totals: Counter[tuple[str, str]] = Counter()
    counts: Counter[tuple[str, str]] = Counter()
    for name, total, count in rows:
        totals[name] += total
        counts[name] += count
    whole = totals.total()
    top = totals.most_common(_TOP_ROWS)
    figures = [
        [
            percent(share(total, whole)),
            duration(total),
            f"{counts[name]:,}",
            duration(total / counts[name]),
        ]
        for name, total in top
    ]
    if len(totals) > len(top):
        heading += f" (top {len(top)} of {len(totals):,})"
    lines = grid(["Share", "Total", "Count", "Mean"], figures)
    return with_names(lines, heading, [name for name, _ in top], width)


def _copies(processes: Sequence[Process]) -> Iterator[str]:
    by_name: dict[str, list[CopyRow]] = defaultdict(list)
    for process in processes:
        for row in process["copies"]:
            by_name[row["name"]].append(row)
    totals = {name: sum(row["total_ns"] for row in rows) for name, rows in by_name.items()}
    parts = []
    for name in sorted(totals, key=totals.__getitem__, reverse=True):
        moved = sum(row["bytes"] for row in by_name[name])
        speed = f" at {rate(moved * 1e9 / totals[name])}" if totals[name] else ""
        parts.append(f"{size(moved)} {name}{speed}")
    if parts:
        count = sum(row["count"] for rows in by_name.values() for row in rows)
        yield f"{counted(count, 'copy')}: {listed(parts, 2)}"


def _warnings(processes: Sequence[Process]) -> Iterator[str]:
    """Derived warnings, each once. The proxy's own have reached stderr already."""
    owners: dict[str, list[Process]] = defaultdict(list)
    for process in processes:
        for text in process["warnings"][len(process["proxy_warnings"]) :]:
            owners[text].append(process)
    for text, own in list(owners.items())[:_MAX_WARNINGS]:
        who = process_label(own[0]) if len(own) == 1 else counted(len(own), "process")
        yield f"Warning: {who + ': ' if len(processes) > 1 else ''}{printable(text)}"
    if len(owners) > _MAX_WARNINGS:
        yield f"`cushim report` shows {counted(len(owners) - _MAX_WARNINGS, 'more warning')}"
    if printed := sum(len(process["proxy_warnings"]) for process in processes):
        them = "it" if printed == 1 else "them"
        yield f"The proxy printed {counted(printed, 'warning')}; `cushim report` repeats {them}"
