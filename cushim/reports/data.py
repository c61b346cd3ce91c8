"""The report for other programs: JSON, and CSV as one tidy table."""

import csv
import io
from collections.abc import Iterator
from itertools import chain
from typing import cast

from cushim.analysis.model import Process, Report
from cushim.reports.indented import indented_json
from cushim.reports.sections import incidents
from cushim.reports.sections.table import CSV_COLUMNS, SECTIONS
from cushim.text import printable

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def render_json(report: Report, top: int | None) -> str:
    processes = [_top_rows(process, top) for process in report["processes"]]
    return indented_json({**report, "processes": processes}) + "\n"


def render_csv(report: Report, top: int | None) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(CSV_COLUMNS)
    own = (_csv_rows(_top_rows(process, top)) for process in report["processes"])
    for row in chain(incidents.csv_rows(report), chain.from_iterable(own)):
        writer.writerow(_cell(row.get(column)) for column in CSV_COLUMNS)
    return out.getvalue()


def _top_rows(process: Process, top: int | None) -> Process:
    cut = dict(process)
    if top:
        for section in SECTIONS:
            cut.update(section.top_rows(process, top))
    return cast(Process, cut)


def _csv_rows(process: Process) -> Iterator[dict[str, object]]:
    owner = {"host": process["host"], "pid": process["pid"], "rank": process["rank"]}
    owner["nccl_rank"] = process["nccl_rank"]
    yield {
        "section": "process",
        **owner,
        "name": process["command"],
        "launches": process["launches"],
        "complete": str(process["complete"]).lower(),
    }
    for section in SECTIONS:
        yield from ({**owner, **row} for row in section.csv_rows(process))


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run the cell as a formula. The apostrophe makes it text.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
