"""The findings of a whole job: each kind once, and what only a comparison of ranks shows."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from cushim.analysis.findings.model import Finding, JobFinding, TimeSplit
from cushim.analysis.findings.peers import find_peers, have_own_ranks
from cushim.analysis.findings.sharing import Sharer, is_contended, late_hosts
from cushim.analysis.findings.slower import SLOWER_STEPS, waits_for_others
from cushim.analysis.findings.words import MIN_SHARE
from cushim.analysis.names.kinds import COMMUNICATION
from cushim.analysis.steps.model import StepsRow
from cushim.analysis.watch.model import Watch
from cushim.text import duration, listed, percent, printable, runs

_NAMED = 4


class _Process(Sharer):
    """The keys of a report's process that are compared here."""

    steps: StepsRow | None
    findings: list[Finding]
    watch: Watch | None


def job_findings(processes: Sequence[_Process]) -> list[JobFinding]:
    """The largest saving comes first. A finding's figures are those of its first process."""
    by_kind: dict[str, list[tuple[int, Finding]]] = defaultdict(list)
    for position, process in enumerate(processes):
        for finding in process["findings"]:
            by_kind[finding["kind"]].append((position, finding))
    peers = _peers(processes)
    communicating = {at for at, split in peers.items() if split["working"][COMMUNICATION]}
    findings = _slow_ranks(processes, peers, communicating)
    for kind, found in by_kind.items():
        found.sort(key=lambda each: -each[1]["saving_share"])
        if kind == SLOWER_STEPS:
            found.sort(key=lambda each: waits_for_others(processes[each[0]]["watch"]))
        if kind == COMMUNICATION and communicating:
            # Whatever a rank spends there beyond the least of all is a wait for a slower one.
            # Where ranks take turns on a GPU, even the least is mostly such a wait.
            if communicating - {position for position, _ in found} or _take_turns(peers):
                continue
            found.reverse()
        findings.append({**found[0][1], "processes": [position for position, _ in found]})
    return sorted(findings, key=lambda finding: -finding["saving_share"])


def _peers(processes: Sequence[_Process]) -> dict[int, TimeSplit]:
    splits = {at: split for at in find_peers(processes) if (split := processes[at]["time"])}
    return splits if len(splits) > 1 else {}


def _take_turns(peers: dict[int, TimeSplit]) -> bool:
    return any(map(is_contended, peers.values()))


def _slow_ranks(
    processes: Sequence[_Process], peers: dict[int, TimeSplit], communicating: set[int]
) -> list[JobFinding]:
    if len(communicating) > 1:
        # Ranks that communicate take equally long, and the others wait for the slow one inside
        # their communication kernels.
        own = {
            at: 1 - peers[at]["working"][COMMUNICATION] / peers[at]["time_ns"]
            for at in communicating
        }
    else:
        # Only steps of equal length are sure to be the same piece of work.
        periods = {
            at: loop["launches_per_step"] for at in peers if (loop := processes[at]["steps"])
        }
        if not periods:
            return []
        period = statistics.mode(periods.values())
        times = {at: peers[at]["time_ns"] for at in periods if periods[at] == period}
        longest = max(times.values())
        own = {at: time / longest for at, time in times.items()}
    usual = statistics.median_low(own.values())
    slow = sorted((at for at in own if own[at] - usual >= MIN_SHARE), key=lambda at: -own[at])
    if _take_turns(peers):
        # Who gets the GPU first is chance, so only a late host is a rank's own fault.
        late = late_hosts({at: peers[at] for at in own})
        slow = [at for at in slow if at in late]
    if not slow:
        return []

    split, share = peers[slow[0]], own[slow[0]] - usual
    if have_own_ranks([processes[at] for at in peers]):
        one, several, first = "rank", "Ranks", str(processes[slow[0]]["rank"])
        names = runs(processes[at]["rank"] or 0 for at in slow)
    else:
        hosts = {processes[at]["host"] for at in peers}
        pids = [
            f"{processes[at]['pid']}" + f" on {printable(processes[at]['host'])}" * (len(hosts) > 1)
            for at in slow
        ]
        one, several, first, names = "process", "Processes", pids[0], listed(pids, _NAMED)
    mine, theirs = (duration(each * split["time_ns"]) for each in (own[slow[0]], usual))
    if len(communicating) > 1:
        text = (
            f"{one.title()} {first} spends {mine}{' per step' * bool(split['steps'])} "
            f"outside communication, and a usual {one} {theirs}. The others wait for it "
            f"{percent(share)} of the time."
        )
    else:
        text = f"A step takes {one} {first} {mine}, and a usual {one} {theirs}."
    return [
        JobFinding(
            kind="slow_rank",
            title=f"{one.title()} {names} is slow"
            if len(slow) == 1
            else f"{several} {names} are slow",
            text=text,
            advice="Compare its input, its share of the work and its clocks with the others'.",
            saving_ns=share * split["time_ns"],
            saving_share=share,
            per_step=bool(split["steps"]),
            line=None,
            processes=slow,
        )
    ]
