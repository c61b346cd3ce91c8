"""Run every analysis over the recordings under some paths."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cushim.analysis.counters.figures import counter_rows, counter_warnings
from cushim.analysis.findings.job import job_findings
from cushim.analysis.findings.spans import choose_spans
from cushim.analysis.findings.split import Split, split_time
from cushim.analysis.findings.words import findings_of, time_split
from cushim.analysis.inputs import Inputs
from cushim.analysis.ledger.launches import Launches, account_for_launches
from cushim.analysis.ledger.warnings import derive_warnings
from cushim.analysis.ledger.windows import device_rows, window_rows
from cushim.analysis.lines.figures import python_figures
from cushim.analysis.model import (
    REPORT_FORMAT,
    Dropped,
    Process,
    ProxyWarning,
    Report,
    StepsRow,
)
from cushim.analysis.selection import EVERYTHING, Selection
from cushim.analysis.steps.figures import TimedSteps, steps_row, time_steps
from cushim.analysis.steps.find import find_steps
from cushim.analysis.steps.slow import slow_step_rows
from cushim.analysis.totals.ranges import range_rows
from cushim.analysis.totals.rows import call_rows, copy_rows, kernel_rows
from cushim.errors import CushimError
from cushim.progress import SILENT, Progress
from cushim.recording.events import number, optional_number
from cushim.recording.parallel import both
from cushim.recording.tables import Recording
from cushim.text import as_text


@dataclass(frozen=True)
class Analysis:
    process: Process
    steps: TimedSteps | None


def build_report(
    paths: Sequence[Path], selection: Selection = EVERYTHING, progress: Progress = SILENT
) -> Report:
    """Holds one recording in memory at a time. Raises `CushimError` if none can be read."""
    inputs = Inputs(paths, selection, progress)
    return report_of(inputs, inputs.map(lambda recording: analyse(recording).process))


def report_of(inputs: Inputs, processes: list[Process]) -> Report:
    """`--kernel` cuts only the tables of kernels. All other figures are of the whole."""
    selection = inputs.selection
    for process in processes:
        typical = process["steps"] and process["steps"]["typical"]
        owners: list[Any] = [process, *process["counters"], *([typical] if typical else [])]
        for owner in owners:
            owner["kernels"] = [
                row for row in owner["kernels"] if selection.has_kernel(row["mangled"])
            ]
    if selection.kernels and not any(process["kernels"] for process in processes):
        raise CushimError(selection.no_kernel_matches())
    return Report(
        format=REPORT_FORMAT,
        warnings=inputs.problems,
        findings=job_findings(processes),
        processes=processes,
    )


def analyse(recording: Recording) -> Analysis:
    """The steps and what rests on them take about as long as the totals, and run beside them."""

    def by_step() -> tuple[TimedSteps | None, StepsRow | None, Split | None]:
        steps = find_steps(recording)
        timed = time_steps(recording, steps) if steps else None
        spans = choose_spans(recording, timed, _dropped(recording, "calls"))
        return timed, steps_row(recording, timed), split_time(recording, spans) if spans else None

    stepwise, totals = both(by_step, lambda: _totals(recording))
    launches, process = totals
    timed, process["steps"], split = stepwise
    process["python"] = python_figures(recording, timed.steps if timed else None)
    if split:
        process["time"] = time_split(split)
        process["findings"] = findings_of(recording, split, process["python"])
    process["warnings"] += map(as_text, derive_warnings(recording, launches, process))
    process["warnings"] += counter_warnings(recording, process)
    return Analysis(process, timed)


def _totals(recording: Recording) -> tuple[Launches, Process]:
    launches = account_for_launches(recording)
    windows = window_rows(recording, launches)
    header = recording.process
    printed = {
        event.get("text", ""): event.get("code", "") for event in recording.events_of("warning")
    }
    return launches, Process(
        pid=number(header, "pid"),
        rank=optional_number(header, "rank"),
        host=header.get("host", ""),
        job=header.get("job", ""),
        command=header.get("command", ""),
        measure=(header.get("measure") or "gpu").split(","),
        files=[as_text(path) for path in recording.paths],
        complete=recording.complete,
        exited=bool(recording.events_of("exit")),
        warnings=list(printed),
        proxy_warnings=[ProxyWarning(code=code, text=text) for text, code in printed.items()],
        launches=sum(window["launches"] for window in windows),
        captured_launches=launches.captured,
        failed_launches=launches.failed,
        untimed_launches=int(launches.untimed_in.sum()),
        dropped=Dropped(
            calls=_dropped(recording, "calls"),
            gpu=_dropped(recording, "gpu"),
            ranges=_dropped(recording, "ranges"),
        ),
        dropped_windows=recording.dropped_windows,
        unfinished=launches.unfinished,
        unfinished_copies=len(recording.unfinished_copies),
        devices=device_rows(recording, windows),
        windows=windows,
        steps=None,
        slow_steps=slow_step_rows(recording),
        time=None,
        findings=[],
        kernels=kernel_rows(recording),
        copies=copy_rows(recording, memsets=False),
        memsets=copy_rows(recording, memsets=True),
        calls=call_rows(recording),
        ranges=range_rows(recording),
        threads=launches.threads,
        python=None,
        counters=counter_rows(recording, windows),
    )


def _dropped(recording: Recording, what: str) -> int:
    """Not those of windows that have been deleted since."""
    return sum(
        number(event, "count")
        for event in recording.events_of("dropped")
        if event.get("what") == what
        and not 0 < number(event, "window") <= recording.dropped_windows
    )
