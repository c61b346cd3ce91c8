"""The report as plain text for a terminal."""

from collections.abc import Iterator

from cushim.analysis.model import Process, Report
from cushim.reports.layout import (
    busy_lines,
    facts_line,
    only_watched,
    process_label,
    slow_step_line,
)
from cushim.reports.sections import collectives, watch
from cushim.reports.sections.findings import finding_lines
from cushim.reports.sections.incidents import incident_lines
from cushim.reports.sections.table import SECTIONS
from cushim.text import clip, counted, printable


def render_table(report: Report, width: int, top: int | None) -> str:
    paragraphs = [list(incident_lines(report, width, with_stacks=True))]
    paragraphs.append([f"Warning: {printable(text)}" for text in report["warnings"]])
    paragraphs.append([f"Note: {text}" for text in report["notes"]])
    paragraphs.append(list(finding_lines(report, width)))
    paragraphs.append(list(collectives.job_lines(report, width, top)))
    for process in report["processes"]:
        paragraphs.append(list(_overview(process, width)))
        for section in SECTIONS:
            paragraphs += section.paragraphs(process, width, top)
    paragraphs.append(watch.hint(report["processes"]))
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _overview(process: Process, width: int) -> Iterator[str]:
    label = process_label(process)
    yield clip(f"== {label}: {printable(process['command'])}", max(width, len(label) + 4))
    yield facts_line(process)
    if process["captured_launches"]:
        yield f"{counted(process['captured_launches'], 'launch')} captured into graphs, not counted"
    if process["watch"]:
        yield from watch.busy_lines(process["watch"])
    yield from busy_lines(process)
    yield from map(slow_step_line, process["slow_steps"])
    if "gpu" not in process["measure"] and not only_watched(process):
        yield "GPU times were not measured: add gpu to --measure"
    yield from (f"Warning: {printable(text)}" for text in process["warnings"])
