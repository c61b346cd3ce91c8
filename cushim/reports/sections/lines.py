"""Python lines and functions as plain text: the report's tables, and sentences."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from cushim.analysis.base.grouping import share
from cushim.analysis.lines.model import LineRow, Python
from cushim.reports.layout import INDENT, grid
from cushim.text import clip, counted, duration, percent, printable

_Row = Mapping[str, Any]
_Columns = dict[str, Callable[[_Row], str]]
_MIN_NAME_WIDTH = 40


def place(row: _Row) -> str:
    """As in "train.py:41 `loss.item()`". Without the text, it names the function."""
    what = f"`{row['text']}`" if row["text"] else f"in {row['function']}"
    return printable(f"{row['name']} {what}")


def waiting_lines(python: Python) -> list[LineRow]:
    """The user's own first, and then the longest. Where there are steps, their waits come first."""
    return sorted(
        (row for row in python["lines"] if row["waits"]),
        key=lambda row: (not row["own"], -(row["wait_ns_per_step"] or 0), -row["wait_ns"]),
    )


def wait_sentence(row: LineRow) -> str:
    """As in "train.py:41 `loss.item()` waited 12.0 ms per step"."""
    if row["wait_ns_per_step"]:
        return f"{place(row)} waited {duration(row['wait_ns_per_step'])} per step"
    return f"{place(row)} waited {duration(row['wait_ns'])} in {counted(row['waits'], 'call')}"


def python_summary(python: Python | None) -> list[str]:
    """A line or two for `wrap`."""
    if not python or not python["lines"]:
        return []
    first = python["lines"][0]
    most = f"{place(first)} has {percent(first['share'])} of the GPU time{_marker(first)}"
    return [*([most] if first["gpu_ns"] else []), *map(wait_sentence, waiting_lines(python)[:1])]


def python_paragraphs(python: Python | None, width: int, top: int | None) -> Iterator[list[str]]:
    if not python:
        return
    if not python["lines"]:
        yield ["No launch, copy or wait has a Python line"]
        return
    timed = python["gpu_ns"] > 0
    work: _Columns = {}
    if timed:
        yield [
            f"{percent(share(python['gpu_ns_with_line'], python['gpu_ns']))} of GPU time has a "
            "Python line"
        ]
        work = {"Share": lambda row: percent(row["share"]), "GPU": _time("gpu_ns")}
        work |= {"Per step": _time("gpu_ns_per_step")} if python["steps"] else {}
    work["Launches"] = lambda row: f"{row['launches']:,}"
    by_line = dict(work)
    if any(row["other_threads_gpu_ns"] for row in python["lines"]):
        by_line["Other threads"] = _time("other_threads_gpu_ns")
    waits: _Columns = {"Waited": _time("wait_ns")}
    waits |= {"Per step": _time("wait_ns_per_step")} if python["steps"] else {}
    waits["Calls"] = lambda row: f"{row['waits']:,}"

    working = [row for row in python["lines"] if row["gpu_ns"] or row["launches"]]
    for title, rows, columns in (
        ("GPU work", working, by_line),
        ("Blocking waits", waiting_lines(python), waits),
    ):
        for whose, own in (("your line", True), ("library line", False)):
            chosen = [row for row in rows if row["own"] == own]
            yield _table(f"{title} by {whose}", chosen, columns, place, width, top)
    by_function = work | ({"Itself": _time("self_gpu_ns")} if timed else {})
    by_function["Waited"] = _time("wait_ns")
    title = "Python functions, with all that they call (yours first)"
    yield _table(title, python["functions"], by_function, _name, width, top)


def _marker(row: LineRow) -> str:
    mostly = 2 * row["other_threads_gpu_ns"] > row["gpu_ns"]
    return " (mostly on a thread that it waits for)" if mostly else ""


def _name(row: _Row) -> str:
    return printable(row["name"])


def _time(key: str) -> Callable[[_Row], str]:
    return lambda row: duration(row[key]) if row[key] else "-"


def _table(
    title: str,
    rows: Sequence[_Row],
    columns: _Columns,
    name: Callable[[_Row], str],
    width: int,
    top: int | None,
) -> list[str]:
    if not rows:
        return []
    shown = rows[:top]
    heading, *lines = grid(
        list(columns), [[show(row) for show in columns.values()] for row in shown]
    )
    beside = width - len(heading) >= _MIN_NAME_WIDTH
    table = [title, heading]
    for line, row in zip(lines, shown, strict=True):
        if beside:
            table.append(clip(f"{line}{INDENT}{name(row)}", width))
        else:
            table += [line, clip(2 * INDENT + name(row), max(width, _MIN_NAME_WIDTH))]
    if len(rows) > len(shown):
        table.append(f"{INDENT}and {len(rows) - len(shown):,} more; --top 0 shows all")
    return table
