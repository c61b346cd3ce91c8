"""Which processes work side by side, and whether their ranks tell them apart."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypedDict

from cushim.analysis.ledger.model import WindowRow
from cushim.text import counted, runs


class Member(TypedDict):
    """The keys of a report's process that say who it is, and when it was measured."""

    pid: int
    rank: int | None
    host: str
    job: str
    launches: int
    windows: list[WindowRow]


def have_own_ranks(processes: Sequence[Member]) -> bool:
    return len({process["rank"] for process in processes} - {None}) == len(processes)


def find_peers(processes: Sequence[Member]) -> list[int]:
    """Their positions. Without ranks of their own, they are those that were measured at one time.

    Otherwise a job that runs a program twice, with other settings, would seem to have a slow rank.
    """
    working = [at for at, each in enumerate(processes) if each["launches"] and each["windows"]]
    ranked = [at for at in working if processes[at]["rank"] is not None]
    if len(ranked) > 1 and have_own_ranks([processes[at] for at in ranked]):
        return ranked
    # Each host's or each rank's `wrap` is a job of its own.
    jobs = defaultdict(set)
    for at in working:
        jobs[processes[at]["host"], processes[at]["rank"]].add(processes[at]["job"])
    if any(len(names) > 1 for names in jobs.values()):
        return []
    spans = {at: _span(processes[at]["windows"]) for at in working}
    starts = sorted(start for start, end in spans.values() if start <= end)
    ends = sorted(end for start, end in spans.values() if start <= end)
    moment = max(
        (start for start, _ in spans.values()),
        key=lambda time: bisect_right(starts, time) - bisect_left(ends, time),
        default=0,
    )
    largest = [at for at, (start, end) in spans.items() if start <= moment <= end]
    return largest if len(largest) > 1 else []


def _span(windows: Sequence[WindowRow]) -> tuple[int, int]:
    """On the wall clock, which hosts share."""
    last = windows[-1]
    return windows[0]["wall_ns"], last["wall_ns"] + last["end_ns"] - last["start_ns"]


def rank_notes(processes: Sequence[Member]) -> list[str]:
    """Says where ranks do not tell apart the processes of one job."""
    jobs = defaultdict(list)
    for process in processes:
        if process["launches"]:
            jobs[process["job"]].append(process)
    # Without `wrap` there is no job's name, and one folder gathers many runs.
    jobs[""] = [processes[at] for at in find_peers(processes)]
    group = max((each for each in jobs.values() if not have_own_ranks(each)), key=len, default=[])
    if len(group) < 2:
        return []
    counts = Counter(process["rank"] for process in group)
    facts = []
    if unranked := counts.pop(None, 0):
        facts.append(f"{counted(unranked, 'process')} {'has' if unranked == 1 else 'have'} no rank")
    if shared := [rank for rank, count in counts.items() if count > 1 and rank is not None]:
        sharing = counted(sum(counts[rank] for rank in shared), "process")
        facts.append(f"{sharing} share rank{'s' * (len(shared) > 1)} {runs(shared)}")
    return [
        f"{' and '.join(facts)}, so they are told apart by pid. To number them, set RANK in each "
        "before it uses CUDA"
    ]
