"""What a report holds. These are the JSON's objects, which docs/reports.md explains."""

from typing import TypedDict

from cushim.analysis.collectives.model import JobCollectives
from cushim.analysis.findings.model import JobFinding
from cushim.analysis.incidents.model import Incident
from cushim.analysis.ledger.model import Header
from cushim.analysis.table import Figures

REPORT_FORMAT = 1


class Process(Header, Figures):
    """One process: its header, and then a key for each analysis."""


class Report(TypedDict):
    format: int
    warnings: list[str]
    notes: list[str]
    incidents: list[Incident]
    findings: list[JobFinding]
    collectives: JobCollectives | None
    processes: list[Process]
