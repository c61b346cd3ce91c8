"""How an incident names the processes of a job."""

from collections.abc import Sequence

from cushim.analysis.findings.peers import Member, have_own_ranks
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
    own, plural = [processes[at] for at in chosen], "s" * (len(chosen) > 1)
    at_work = {at for at, each in enumerate(processes) if has_launched(each)}
    if have_own_ranks([processes[at] for at in at_work.union(chosen)]):
        return f"rank{plural} {runs(each['rank'] or 0 for each in own)}"
    return f"pid{plural} {listed([str(each['pid']) for each in own], _NAMED)}"


def has_launched(process: Party) -> bool:
    return bool(process["launches"] or (process["watch"] and process["watch"]["launches"]))
