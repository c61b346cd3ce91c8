"""Which processes work side by side, and whether their ranks tell them apart."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence

from cushim.analysis.ledger.model import Ranked, WindowRow, shown_rank
from cushim.text import counted, listed, printable, runs

_NAMED = 4


class Member(Ranked):
    """The keys of a report's process that say who it is, and when it was measured."""

    pid: int
    host: str
    job: str
    launches: int
    windows: list[WindowRow]


def have_own_ranks(processes: Sequence[Member]) -> bool:
    return len({process["rank"] for process in processes} - {None}) == len(processes)


def have_own_names(processes: Sequence[Member]) -> bool:
    """As `have_own_ranks`, but NCCL's rank stands in for a missing one."""
    return len(set(map(shown_rank, processes)) - {None}) == len(processes)


class Naming:
    """Names processes by rank if that tells apart all those `among`, and otherwise by pid."""

    def __init__(self, processes: Sequence[Member], among: Sequence[int]) -> None:
        self._processes = processes
        self._by_rank = have_own_names([processes[at] for at in among])
        self._with_hosts = len({processes[at]["host"] for at in among}) > 1
        self.one = "rank" if self._by_rank else "process"

    def of(self, position: int) -> str:
        process = self._processes[position]
        if self._by_rank:
            return str(shown_rank(process))
        return f"{process['pid']}" + f" on {printable(process['host'])}" * self._with_hosts

    def slow(self, positions: Sequence[int]) -> str:
        if len(positions) == 1:
            return f"{self.one.title()} {self.of(positions[0])} is slow"
        if self._by_rank:
            return (
                f"Ranks {runs(shown_rank(self._processes[at]) or 0 for at in positions)} are slow"
            )
        return f"Processes {listed([self.of(at) for at in positions], _NAMED)} are slow"


def find_peers(processes: Sequence[Member]) -> list[int]:
    """Their positions. Without ranks of their own, they are those that were measured at one time.

    Otherwise a job that runs a program twice, with other settings, would seem to have a slow rank.
    """
    working = [at for at, each in enumerate(processes) if each["launches"] and each["windows"]]
    ranked = [at for at in working if shown_rank(processes[at]) is not None]
    if len(ranked) > 1 and have_own_names([processes[at] for at in ranked]):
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
    group = max((each for each in jobs.values() if not have_own_names(each)), key=len, default=[])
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
