"""Each process's own part in the incidents of its job."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cushim.analysis.incidents.details import communicates, own_work
from cushim.analysis.incidents.model import JobStack, ProcessIncident, Stack, Standstill
from cushim.analysis.incidents.unwatched import of_error, of_standstill
from cushim.analysis.incidents.who import Party, named
from cushim.analysis.names.kinds import COMMUNICATION, kind_of


@dataclass(frozen=True)
class Case:
    """One process's part in an incident."""

    at: int  # the position of the process
    own: ProcessIncident
    watched: bool
    waits_in: str | None = None
    may_be_idle: bool = False

    @property
    def wall_ns(self) -> int:
        return self.own["wall_ns"] or 0

    @property
    def duration_ns(self) -> int:
        return self.own["duration_ns"] or 0


def cases_of(processes: Sequence[Party], at: int) -> Iterator[Case]:
    process = processes[at]
    watched = [Case(at, each, True, _waits_in(each)) for each in process["incidents"]]
    yield from watched
    if not any(case.own["kind"] == "fault" for case in watched):
        texts = (each["text"] for each in process["proxy_warnings"] if each["code"] == "fault")
        codes = {int(found[1]) for text in texts if (found := re.search(r"error (\d{3})", text))}
        yield from (Case(at, of_error(code), False) for code in sorted(codes))
    for still in process["standstills"]:
        if not any(_overlap(still, case) for case in watched):
            own = of_standstill(still, f" of {named(processes, [at])}" * (len(processes) > 1))
            may_be_idle = bool(still["after_call"]) and not still["trains"]
            yield Case(at, own, False, _window_waits_in(still), may_be_idle)


def _overlap(still: Standstill, case: Case) -> bool:
    ends = still["wall_ns"] + still["duration_ns"], case.wall_ns + case.duration_ns
    return max(still["wall_ns"], case.wall_ns) < min(ends)


def _window_waits_in(still: Standstill) -> str | None:
    if kind_of(still["mangled"] or "") == COMMUNICATION:
        return still["kernel"]
    return still["in_call"] if "Synchronize" in (still["in_call"] or "") else None


def _waits_in(incident: ProcessIncident) -> str | None:
    """The communication kernel of a hang, unless some stream stands at work of its own."""
    suspects = incident["suspects"] if incident["kind"] == "hang" else []
    collectives = [each["name"] for each in suspects if communicates(each)]
    return collectives[0] if collectives and not own_work(suspects) else None


def positions(cases: Sequence[Case]) -> list[int]:
    return sorted({case.at for case in cases})


def job_stacks(stacks_by_process: Mapping[int, list[Stack]], culprits: list[int]) -> list[JobStack]:
    """Equal stacks come once. Launching and main threads are first, and of those a culprit's."""
    stacks: dict[tuple[str, ...], JobStack] = {}
    for at in sorted(stacks_by_process):
        for own in stacks_by_process[at]:
            empty: JobStack = {**own, "threads": 0, "processes": []}
            stack = stacks.setdefault(tuple(own["frames"]), empty)
            stack["threads"] += own["threads"]
            stack["main"] |= own["main"]
            stack["launches"] |= own["launches"]
            stack["processes"].append(at)
    blamed = set(culprits)
    return sorted(
        stacks.values(),
        key=lambda each: (
            not (each["launches"] or each["main"]),
            blamed.isdisjoint(each["processes"]),
        ),
    )
