"""The verdicts on the hangs that are going on among followed processes."""

from collections.abc import Sequence
from typing import NamedTuple

from cushim.analysis.incidents.model import Cause
from cushim.analysis.incidents.verdict.judge import verdicts
from cushim.live.process import Process


class OpenHang(NamedTuple):
    cause: Cause | None
    kind: str
    title: str
    text: str
    processes: frozenset[Process]
    culprits: frozenset[Process]


def open_hangs(processes: Sequence[Process]) -> list[OpenHang]:
    trails = {at: each.trail() for at, each in enumerate(processes) if each.log.communicators}
    return [
        OpenHang(
            each.cause,
            each.kind,
            each.title,
            each.text,
            frozenset(processes[at] for at in each.processes),
            frozenset(processes[at] for at in each.culprits),
        )
        for each in verdicts(trails)
        if each.is_open
    ]
