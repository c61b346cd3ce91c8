"""Incidents as the terminal shows them, before all else."""

import textwrap
from collections.abc import Iterator

from cushim.analysis.model import Report
from cushim.reports.layout import INDENT
from cushim.text import counted, printable

SHOWN = 4


def incident_lines(report: Report, width: int) -> Iterator[str]:
    for incident in report["incidents"][:SHOWN]:
        yield f"Incident: {printable(incident['title'])}"
        text = printable(incident["text"])
        yield from textwrap.wrap(text, width, initial_indent=INDENT, subsequent_indent=INDENT)
    if rest := report["incidents"][SHOWN:]:
        yield f"--format json shows {counted(len(rest), 'more incident')}"
