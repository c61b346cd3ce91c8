"""A job's incidents. Ranks that fail alike, or stand still together, make one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from cushim.analysis.findings.peers import Member, have_own_ranks
from cushim.analysis.incidents.model import Incident, Standstill
from cushim.analysis.ledger.model import ProxyWarning
from cushim.analysis.names.kinds import COMMUNICATION, kind_of
from cushim.analysis.names.shorten import shorten, without_signature
from cushim.text import duration, listed, runs

_NAMED = 4
_NAME_WIDTH = 80
# These are the errors that shim/dispatch/gpu.c warns of.
_ERRORS = {
    214: "Uncorrectable memory error",
    700: "Illegal address",
    702: "Kernel timeout",
    710: "Device-side assert",
    714: "Stack error",
    715: "Illegal instruction",
    716: "Misaligned address",
    717: "Invalid address space",
    718: "Invalid program counter",
    719: "Failed launch",
}
_ECC = 214


class _Process(Member):
    """The keys of a report's process that are read here."""

    proxy_warnings: list[ProxyWarning]
    standstills: list[Standstill]


def job_incidents(processes: Sequence[_Process]) -> list[Incident]:
    """Faults come first, and then the rest in order of time."""
    groups = [group for group in _joined(processes) if not _may_be_idle(group)]
    return [*_faults(processes), *(_of_standstill(processes, group) for group in groups)]


def _may_be_idle(group: dict[int, Standstill]) -> bool:
    """A server launches nothing between requests, and nobody waits for it."""
    return all(each["after_call"] and not each["trains"] for each in group.values())


def _waits(still: Standstill) -> bool:
    in_collective = kind_of(still["mangled"] or "") == COMMUNICATION
    return in_collective or "Synchronize" in (still["in_call"] or "")


def _faults(processes: Sequence[_Process]) -> Iterator[Incident]:
    owners = defaultdict(list)
    for at, process in enumerate(processes):
        for warning in process["proxy_warnings"]:
            found = warning["code"] == "fault" and re.search(r"error (\d{3})", warning["text"])
            if found:
                owners[int(found[1])].append(at)
    for code, own in owners.items():
        yield Incident(
            kind="fault",
            title=f"{_ERRORS.get(code, 'GPU fault')} (error {code}){_on(processes, own)}",
            text="This is a fault of the GPU's hardware, and not of the program."
            if code == _ECC
            else "The recording does not show which kernel failed, since CUDA reports that at a "
            "later call. With CUDA_LAUNCH_BLOCKING=1, the error comes at the kernel's own launch.",
            processes=own,
            culprits=own,
            kernel=None,
            candidates=[],
            line=None,
        )


def _joined(processes: Sequence[_Process]) -> list[dict[int, Standstill]]:
    """Groups the standstills that overlap in time, each by the position of its process."""
    every = [(at, each) for at, process in enumerate(processes) for each in process["standstills"]]
    groups: list[dict[int, Standstill]] = []
    for at, each in sorted(every, key=lambda pair: pair[1]["wall_ns"]):
        first = next(iter(groups[-1].values())) if groups else None
        if first and at not in groups[-1] and _lies_halfway_in(each, first):
            groups[-1][at] = each
        else:
            groups.append({at: each})
    return groups


def _lies_halfway_in(later: Standstill, earlier: Standstill) -> bool:
    return 2 * (later["wall_ns"] - earlier["wall_ns"]) < earlier["duration_ns"]


def _of_standstill(processes: Sequence[_Process], group: dict[int, Standstill]) -> Incident:
    own = sorted(group)
    waiting = [at for at in own if _waits(group[at])]
    culprits = [at for at in own if at not in waiting]
    first = (culprits or waiting)[0]
    still = group[first]
    step = f"step {still['step_in_loop'] or still['step']:,}"
    whose = f" of {_named(processes, [first])}" * (len(processes) > 1)
    length = duration(still["duration_ns"])
    if still["kernel"]:
        text = f"The kernel {_short(still)}{whose} ran for {length}."
    elif still["in_call"]:
        text = f"The host{whose} spent {length} in one {still['in_call']}."
    else:
        text = f"The host{whose} launched nothing for {length}, after a {still['after_call']}."
    text += f" A usual step takes {duration(still['usual_ns'])}."
    if waiting and culprits:
        text += f" Meanwhile {_named(processes, waiting)} waited in {_short(group[waiting[0]])}."
    elif waiting and still["kernel"]:
        text += " It waits for other ranks, and no recording here shows which was late."
    kernels = list(dict.fromkeys(filter(None, (group[at]["kernel"] for at in culprits or waiting))))
    return Incident(
        kind="hang" if still["kernel"] else "stall",
        title=f"{'Hang' if still['kernel'] else 'Stall'} of {length} in {step}"
        + _on(processes, culprits or waiting),
        text=text,
        processes=own,
        culprits=culprits,
        kernel=still["kernel"] if len(kernels) == 1 else None,
        candidates=kernels if still["kernel"] else [],
        line=None,
    )


def _short(still: Standstill) -> str:
    return shorten([without_signature(still["kernel"] or still["in_call"] or "")], _NAME_WIDTH)[0]


def _on(processes: Sequence[_Process], chosen: list[int]) -> str:
    return f" on {_named(processes, chosen)}" * (len(processes) > 1)


def _named(processes: Sequence[_Process], chosen: list[int]) -> str:
    own, plural = [processes[at] for at in chosen], "s" * (len(chosen) > 1)
    if have_own_ranks([each for each in processes if each["launches"] or each in own]):
        return f"rank{plural} {runs(each['rank'] or 0 for each in own)}"
    return f"pid{plural} {listed([str(each['pid']) for each in own], _NAMED)}"
