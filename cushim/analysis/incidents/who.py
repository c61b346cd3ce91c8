"""How an incident names the processes of a job."""

from collections.abc import Mapping, Sequence
from typing import Any

from cushim.analysis.findings.peers import Member
from cushim.analysis.incidents.model import ProcessIncident, Standstill
from cushim.analysis.ledger.model import ProxyWarning
from cushim.analysis.watch.model import Watch
from cushim.text import listed, runs

_NAMED = 4


class Party(Member):
    """The keys of a report's process that incidents are made of."""

    proxy_warnings: list[ProxyWarning]
    standstills: list[Standstill]
    watch: Watch | None
    incidents: list[ProcessIncident]


def on(processes: Sequence[Party], chosen: Sequence[int]) -> str:
    return f" on {named(processes, chosen)}" * (len(processes) > 1)


def named(processes: Sequence[Party], chosen: Sequence[int]) -> str:
    at_work = {at for at, each in enumerate(processes) if has_launched(each)}
    ranks = {at: rank_of(processes[at]) for at in at_work.union(chosen)}
    are_distinct = len(set(ranks.values()) - {None}) == len(ranks)
    own = [ranks[at] or 0 for at in chosen] if are_distinct else None
    return ranks_or_pids(own, [processes[at]["pid"] for at in chosen])


def rank_of(process: Mapping[str, Any]) -> int | None:
    rank: int | None = process.get("nccl_rank") if process["rank"] is None else process["rank"]
    return rank


def ranks_or_pids(ranks: Sequence[int] | None, pids: Sequence[int]) -> str:
    if ranks is not None:
        return f"rank{'s' * (len(ranks) > 1)} {runs(ranks)}"
    return f"pid{'s' * (len(pids) > 1)} {listed([str(pid) for pid in pids], _NAMED)}"


def has_launched(process: Party) -> bool:
    return bool(process["launches"] or (process["watch"] and process["watch"]["launches"]))
