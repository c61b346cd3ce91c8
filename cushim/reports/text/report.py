"""The report as plain text for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cushim.analysis.findings.peers import have_own_ranks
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
from cushim.reports.telling import most_telling
from cushim.text import clip, counted, printable, runs

# Nobody reads the tables of more processes than this, and they would bury the job's verdict.
_ALL_SHOWN_UP_TO = 64
_SHOWN_OF_MANY = 4
_MAX_WARNINGS = 12


def render_table(report: Report, width: int, top: int | None) -> str:
    paragraphs = [list(incident_lines(report, width, with_stacks=True))]
    paragraphs.append([f"Warning: {printable(text)}" for text in report["warnings"]])
    paragraphs.append([f"Note: {text}" for text in report["notes"]])
    paragraphs.append(list(finding_lines(report, width)))
    paragraphs.append(list(collectives.job_lines(report, width, top)))
    processes = report["processes"]
    shown = set(range(len(processes)))
    if top and len(processes) > _ALL_SHOWN_UP_TO:
        shown = set(most_telling(report, _SHOWN_OF_MANY))
    for process in (processes[at] for at in sorted(shown)):
        paragraphs.append(list(_overview(process, width)))
        for section in SECTIONS:
            paragraphs += section.paragraphs(process, width, top)
    if others := [each for at, each in enumerate(processes) if at not in shown]:
        paragraphs.append(list(_left_out(others)))
    paragraphs.append(watch.hint(report["processes"]))
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def _left_out(processes: Sequence[Process]) -> Iterator[str]:
    yield (
        f"== {counted(len(processes), 'more process')}: --rank shows chosen ranks, and --top 0 all"
    )
    owners: dict[str, list[Process]] = defaultdict(list)
    for process in processes:
        for text in process["warnings"]:
            owners[text].append(process)
    for text, own in list(owners.items())[:_MAX_WARNINGS]:
        if len(own) == 1:
            who = process_label(own[0])
        elif have_own_ranks(own):
            who = f"ranks {runs(each['rank'] or 0 for each in own)}"
        else:
            who = counted(len(own), "process")
        yield f"Warning: {who}: {printable(text)}"
    if len(owners) > _MAX_WARNINGS:
        yield f"and {counted(len(owners) - _MAX_WARNINGS, 'more warning')}"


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
