"""A job's incidents. Ranks that fail alike, stand still together or end together make one."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from cushim.analysis.incidents.model import Incident, JobStack, ProcessIncident, Standstill
from cushim.analysis.incidents.recorded import continued
from cushim.analysis.incidents.unwatched import of_error, of_standstill, short
from cushim.analysis.incidents.who import Party, named, on
from cushim.analysis.names.kinds import COMMUNICATION, kind_of
from cushim.text import long_duration

# A launcher ends the other ranks within this time of one that has died.
_ENDED_TOGETHER_NS = 60 * 10**9
# A process's last record is up to a second older than its end, so a smaller lead means nothing.
_ENDED_FIRST_NS = 2 * 10**9


@dataclass(frozen=True)
class _Case:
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


def job_incidents(processes: Sequence[Party]) -> list[Incident]:
    """Faults come first, then what else ended the job, and then the rest, each in order of time."""
    cases = [case for at in range(len(processes)) for case in _cases(processes, at)]
    cases.sort(key=lambda case: (case.own["wall_ns"] is None, case.wall_ns))
    faults = defaultdict(list)
    # A process that resets its GPU can fail again.
    earlier = Counter[tuple[int, int | None]]()
    for case in cases:
        if case.own["kind"] == "fault":
            faults[case.own["error"], earlier[case.at, case.own["error"]]].append(case)
            earlier[case.at, case.own["error"]] += 1
    found = [_incident(processes, group, group) for group in faults.values()]
    stills = [case for case in cases if case.own["kind"] in ("hang", "stall")]
    for group in _grouped(stills, _stands_with):
        # A server launches nothing between requests, and nobody waits for it.
        if not all(case.may_be_idle for case in group):
            found.append(_of_standstill(processes, group))
    for group in _grouped([case for case in cases if case.own["kind"] == "killed"], _ends_with):
        found.append(_of_kill(processes, group, found))
    return sorted(
        found, key=lambda each: (each["kind"] != "fault", each["resumed"], each["wall_ns"] or 0)
    )


def _cases(processes: Sequence[Party], at: int) -> Iterator[_Case]:
    process = processes[at]
    watched = [_Case(at, each, True, _waits_in(each)) for each in process["incidents"]]
    yield from watched
    if not any(case.own["kind"] == "fault" for case in watched):
        texts = (each["text"] for each in process["proxy_warnings"] if each["code"] == "fault")
        codes = {int(found[1]) for text in texts if (found := re.search(r"error (\d{3})", text))}
        yield from (_Case(at, of_error(code), False) for code in sorted(codes))
    for still in process["standstills"]:
        if not any(_overlap(still, case) for case in watched):
            own = of_standstill(still, f" of {named(processes, [at])}" * (len(processes) > 1))
            may_be_idle = bool(still["after_call"]) and not still["trains"]
            yield _Case(at, own, False, _window_waits_in(still), may_be_idle)


def _overlap(still: Standstill, case: _Case) -> bool:
    ends = still["wall_ns"] + still["duration_ns"], case.wall_ns + case.duration_ns
    return max(still["wall_ns"], case.wall_ns) < min(ends)


def _window_waits_in(still: Standstill) -> str | None:
    if kind_of(still["mangled"] or "") == COMMUNICATION:
        return still["kernel"]
    return still["in_call"] if "Synchronize" in (still["in_call"] or "") else None


def _waits_in(incident: ProcessIncident) -> str | None:
    """The communication kernel of a hang, unless some stream stands at work of its own."""
    suspects = incident["suspects"] if incident["kind"] == "hang" else []
    collectives = [each for each in suspects if kind_of(each["mangled"]) == COMMUNICATION]
    waiting = {each["stream"] for each in suspects if each["what"] == "wait" or each in collectives}
    if collectives and waiting == {each["stream"] for each in suspects}:
        return collectives[0]["name"]
    return None


def _grouped(
    cases: Sequence[_Case], belongs: Callable[[_Case, list[_Case]], bool]
) -> list[list[_Case]]:
    groups: list[list[_Case]] = []
    members: set[int] = set()
    for case in cases:
        if not groups or case.at in members or not belongs(case, groups[-1]):
            groups.append([])
            members.clear()
        groups[-1].append(case)
        members.add(case.at)
    return groups


def _stands_with(case: _Case, group: list[_Case]) -> bool:
    return 2 * (case.wall_ns - group[0].wall_ns) < group[0].duration_ns


def _ends_with(case: _Case, group: list[_Case]) -> bool:
    return case.wall_ns - group[-1].wall_ns < _ENDED_TOGETHER_NS


def _of_standstill(processes: Sequence[Party], group: list[_Case]) -> Incident:
    group = sorted(group, key=lambda case: case.at)
    waiting = [case for case in group if case.waits_in]
    culprits = [case for case in group if not case.waits_in]
    remark = ""
    if waiting and culprits:
        who = named(processes, _positions(waiting))
        remark = f"Meanwhile {who} waited in {short(waiting[0].waits_in or '')}."
    elif waiting and waiting[0].own["kind"] == "hang":
        remark = "It waits for other ranks, and no recording here shows which was late."
        # The late rank may have died, or not have known that it was expected.
        inside = set(_positions(group))
        others = [at for at, each in enumerate(processes) if each["rank"] is not None]
        if waiting[0].watched and (absent := [at for at in others if at not in inside]):
            remark = f"It waits for other ranks. Not seen to wait: {named(processes, absent)}."
    return _incident(processes, group, culprits, remark)


def _of_kill(processes: Sequence[Party], group: list[_Case], others: list[Incident]) -> Incident:
    first = [case for case in group if case.wall_ns - group[0].wall_ns < _ENDED_FIRST_NS]
    remark = ""
    if rest := group[len(first) :]:
        time = long_duration(rest[-1].wall_ns - group[0].wall_ns)
        remark = f"Within {time}, {named(processes, _positions(rest))} ended in the same way."
    incident = _incident(processes, group, first, remark)
    # After a fault or a hang, a kill is only its consequence.
    if any(not each["resumed"] and (each["wall_ns"] or 0) < group[0].wall_ns for each in others):
        incident["culprits"] = []
    return incident


def _incident(
    processes: Sequence[Party], group: list[_Case], culprits: list[_Case], remark: str = ""
) -> Incident:
    """It has the words and the details of the first culprit."""
    blamed = culprits or group
    lead, own = blamed[0], blamed[0].own
    text = own["text"]
    if lead.watched and len(blamed) > 1:
        text = continued(text, f"These are the details of {named(processes, [lead.at])}.")
    agree = all(case.own["kernel"] == own["kernel"] for case in blamed)
    same_line = all(case.own["line"] == own["line"] for case in blamed)
    where = on(processes, _positions(blamed))
    return Incident(
        kind=own["kind"],
        title=own["title"] + "," * bool(where and lead.watched) + where,
        text=continued(text, remark),
        processes=_positions(group),
        culprits=_positions(culprits),
        kernel=own["kernel"] if agree else None,
        candidates=list(dict.fromkeys(name for case in blamed for name in case.own["candidates"])),
        line=own["line"] if agree and same_line else None,
        step=own["step"],
        wall_ns=own["wall_ns"],
        duration_ns=own["duration_ns"],
        resumed=all(case.own["resumed"] for case in group),
        error=own["error"],
        heard=own["heard"],
        suspects=own["suspects"],
        stacks=_stacks(group, _positions(culprits)),
    )


def _positions(cases: Sequence[_Case]) -> list[int]:
    return sorted({case.at for case in cases})


def _stacks(group: list[_Case], culprits: list[int]) -> list[JobStack]:
    """Equal stacks come once. Launching and main threads are first, and of those a culprit's."""
    stacks: dict[tuple[str, ...], JobStack] = {}
    for case in sorted(group, key=lambda case: case.at):
        for own in case.own["stacks"]:
            empty: JobStack = {**own, "threads": 0, "processes": []}
            stack = stacks.setdefault(tuple(own["frames"]), empty)
            stack["threads"] += own["threads"]
            stack["main"] |= own["main"]
            stack["launches"] |= own["launches"]
            stack["processes"].append(case.at)
    blamed = set(culprits)
    return sorted(
        stacks.values(),
        key=lambda each: (
            not (each["launches"] or each["main"]),
            blamed.isdisjoint(each["processes"]),
        ),
    )
