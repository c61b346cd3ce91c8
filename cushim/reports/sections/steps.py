"""Steps as plain text, and as a row of the CSV."""

from collections.abc import Iterator

from cushim.analysis.model import Process
from cushim.analysis.steps.model import StepsRow
from cushim.reports.layout import INDENT, steps_line, untraced_note
from cushim.reports.sections.listing import Listing, Row, kernel_columns
from cushim.text import counted, duration, percent


def paragraphs(process: Process, width: int, top: int | None) -> Iterator[list[str]]:
    if steps := process["steps"]:
        yield list(_overview(steps, untraced_note(process)))
        if typical := steps["typical"]:
            rows = typical["kernels"]
            listing = Listing("Top kernels of a typical step", rows, kernel_columns(rows))
            yield listing.lines(width, top)


def csv_rows(process: Process) -> Iterator[Row]:
    if process["steps"]:
        yield {"section": "steps", **process["steps"]}


def _overview(steps: StepsRow, note: str) -> Iterator[str]:
    yield f"Steps: {steps_line(steps)}{note}"
    if steps["levels"]:
        levels = (
            f"each with {counted(level['turns'], 'turn')} of {counted(level['launches'], 'launch')}"
            for level in steps["levels"]
        )
        yield f"{INDENT}Levels: {counted(steps['count'], 'step')}, {', '.join(levels)}"
    if steps["warm_up"]:
        first = counted(steps["warm_up"], "step")
        yield f"{INDENT}Warm-up: {first}, {duration(steps['warm_up_ns'])}"
    slowest = f"step {steps['slowest']:,}"
    if steps["slowest_in_loop"] not in (None, steps["slowest"]):
        slowest += f" (step {steps['slowest_in_loop']:,} of the loop)"
    yield (
        f"{INDENT}Steady: {duration(steps['p10_ns'])} to {duration(steps['p90_ns'])} for 80%; "
        f"the slowest is {slowest}, {duration(steps['max_ns'])}"
    )
    if typical := steps["typical"]:
        yield (
            f"{INDENT}Typical: GPU {typical['device']} busy {duration(typical['busy_ns'])} "
            f"({percent(typical['busy_share'])}), idle {duration(typical['idle_ns'])}"
        )
    if steps["launches_outside"]:
        yield f"{INDENT}Outside whole steps: {counted(steps['launches_outside'], 'launch')}"
