"""Warnings about features that the program is known to use, and whose work CUPTI leaves out."""

from collections.abc import Iterator

from cushim.analysis.base.calls import entries_with_role
from cushim.analysis.ledger.ledger import Ledger
from cushim.recording.events import number
from cushim.recording.tables import Recording
from cushim.text import counted


def _first_use(recording: Recording, feature: str) -> int | None:
    """When the proxy first saw the program use it, if ever."""
    events = recording.events_of("uses")
    return next((number(each, "time_ns") for each in events if each.get("what") == feature), None)


def uses_managed_memory(recording: Recording) -> bool:
    """A recording that has no `uses` events may still have the calls."""
    called = entries_with_role(recording, "MANAGED", "MIGRATE").any()
    return bool(called) or _first_use(recording, "managed_memory") is not None


def unseen_work(ledger: Ledger) -> Iterator[str]:
    recording, launches = ledger.empty, ledger.launches
    if not any(row["traced"] for row in ledger.windows):
        return
    made = _first_use(recording, "conditional_graph")
    attached = [end for window in recording.windows for _, end in window.attaches]
    if launches.graphs and made is not None and any(made < end for end in attached):
        can_start_earlier = made < attached[0] and recording.windows[0].start != "context"
        yield (
            "kernels may be missing: a graph with conditional nodes was made before CUPTI "
            "attached, and CUPTI then records only one turn of a while node for each launch"
            + ". With --start context it sees every turn"
            * can_start_earlier
        )
    if launches.graphs and _first_use(recording, "device_graph") is not None:
        yield (
            "kernels may be missing: the program made a graph that can be launched from the GPU, "
            "and such launches are not recorded"
        )
    if uses_managed_memory(recording):
        yield (
            "the program uses managed memory: page migration is not among the copies, and a "
            "kernel's time includes its waits for pages"
        )
    if launches.batches_without_record:
        yield (
            f"CUPTI tied no copy to {counted(launches.batches_without_record, 'batch')} of "
            "copies, so GPU totals may lack them"
        )
