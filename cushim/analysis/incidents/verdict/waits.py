"""Who waits for whom, and which waits are parts of one hang."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cushim.analysis.incidents.verdict.absence import Waiter, Why, whereabouts
from cushim.analysis.incidents.verdict.groups import Groups, Sets
from cushim.analysis.incidents.verdict.model import Anchor, Channel, Lull, Operation


class Absentee(NamedTuple):
    at: int
    why: Why
    lull: Lull | None


@dataclass(eq=False)
class Wait:
    """One collective, or one send with its receive, that some ranks are inside."""

    waiters: list[Waiter] = field(default_factory=list)  # the longest wait first
    absent: list[Absentee] = field(default_factory=list)
    unrecorded: list[int] = field(default_factory=list)  # the ranks that were not watched here

    @property
    def operation(self) -> Operation:
        return self.waiters[0].operation

    @property
    def channel(self) -> Channel:
        return self.operation.channel

    @property
    def lacks_nobody(self) -> bool:
        return not self.absent and not self.unrecorded


@dataclass
class Hang:
    waits: list[Wait] = field(default_factory=list)
    lulls: dict[Lull, int] = field(default_factory=dict)  # with the positions of their processes

    @property
    def is_open(self) -> bool:
        return any(not each.lull.ended for wait in self.waits for each in wait.waiters)


def find_hangs(groups: Groups) -> list[Hang]:
    waits = list(_waits(groups))
    sets = Sets()
    for wait in waits:
        for waiter in wait.waiters:
            sets.join(wait, waiter.lull)
            # A rank that left no recording can hide the link between two parts of a hang.
            if not waiter.lull.ended:
                sets.join(wait, ("job", groups.job_of(waiter.at)))
        for each in wait.absent:
            if each.why is Why.DIED:
                sets.join(wait, ("dead", each.at))
            if each.lull:
                sets.join(wait, each.lull)
    bystanders = _join_by_time(groups, sets)
    hangs: dict[Hashable, Hang] = defaultdict(Hang)
    for wait in waits:
        hangs[sets.find(wait)].waits.append(wait)
    for at, trail in groups.trails.items():
        for lull in trail.lulls:
            ways = [lull, bystanders.get(lull), None if lull.ended else ("job", groups.job_of(at))]
            if key := next((each for each in map(sets.find, ways) if each in hangs), None):
                hangs[key].lulls[lull] = at
    return list(hangs.values())


def _waits(groups: Groups) -> Iterator[Wait]:
    waits: dict[Hashable, Wait] = defaultdict(Wait)
    for at, trail in groups.trails.items():
        for lull in trail.lulls:
            for each in lull.inside:
                place = (each.function, each.sequence) if each.order is None else each.order
                waits[each.channel, place].waiters.append(Waiter(at, trail, lull, each))
    for wait in waits.values():
        wait.waiters.sort(key=lambda each: (each.lull.ended, -each.waited_ns, each.at))
        _call_the_roll(wait, groups)
        yield wait


def _call_the_roll(wait: Wait, groups: Groups) -> None:
    inside, seats = {each.operation.seat for each in wait.waiters}, groups[wait.channel].seats
    for seat in groups.seats_of(wait.channel):
        if seat in inside:
            continue
        if seat not in seats or not groups.trails[seats[seat]].watched:
            wait.unrecorded.append(seat)
            continue
        why, lull = whereabouts(wait.waiters[0], groups.trails[seats[seat]], seat)
        if why is not Why.CAME:
            wait.absent.append(Absentee(seats[seat], why, lull))


class _Span(NamedTuple):
    since_ns: int  # from an anchor
    until_ns: int
    lull: Lull


def _join_by_time(groups: Groups, sets: Sets) -> dict[Lull, Lull]:
    """Joins the lulls that wait at one time. Gives each other lull one of those that it overlaps.

    Those others join nothing, since a rank that is idle for hours would make one hang of many.
    """
    waiting: dict[Anchor, list[_Span]] = defaultdict(list)
    idle: list[tuple[Anchor, _Span]] = []
    for trail in groups.trails.values():
        for lull in trail.lulls:
            waits = bool(lull.inside)
            # The anchor of no communicator is shared by other jobs too.
            for anchor, time_ns in trail.anchors.items():
                span = _Span(lull.since_ns - time_ns, lull.until_ns - time_ns, lull)
                if anchor.communicator and waits:
                    waiting[anchor].append(span)
                elif anchor.communicator:
                    idle.append((anchor, span))
    merged = {anchor: _merged(spans, sets) for anchor, spans in waiting.items()}
    bystanders = {}
    for anchor, span in idle:
        spans = merged.get(anchor, [])
        middle_ns = (span.since_ns + span.until_ns) // 2
        found = bisect_left(spans, middle_ns, key=lambda each: each.until_ns)
        if found < len(spans) and spans[found].since_ns <= middle_ns:
            bystanders[span.lull] = spans[found].lull
    return bystanders


def _merged(spans: Sequence[_Span], sets: Sets) -> list[_Span]:
    merged: list[_Span] = []
    for span in sorted(spans, key=lambda each: each.since_ns):
        # One hang may follow another at once, and anchors are not exact.
        if merged and (span.since_ns + span.until_ns) // 2 < merged[-1].until_ns:
            sets.join(merged[-1].lull, span.lull)
            merged[-1] = merged[-1]._replace(until_ns=max(merged[-1].until_ns, span.until_ns))
        else:
            merged.append(span)
    return merged


def find_cycle(hang: Hang) -> list[Wait]:
    """Waits of which each lacks a rank that is inside the next, and the last one in the first."""
    inside = defaultdict(list)
    for wait in hang.waits:
        for waiter in wait.waiters:
            inside[waiter.lull].append(wait)

    def nexts(wait: Wait) -> Iterator[Wait]:
        lulls = (each.lull for each in wait.absent if each.lull and each.why is Why.WAITS)
        return (each for lull in lulls for each in inside[lull])

    cleared: set[Wait] = set()
    for first in hang.waits:
        path = {} if first in cleared else {first: nexts(first)}
        while path:
            following = next(path[next(reversed(path))], None)
            if following is None:
                cleared.add(path.popitem()[0])
            elif following in path:
                return list(path)[list(path).index(following) :]
            elif following not in cleared:
                path[following] = nexts(following)
    return []
