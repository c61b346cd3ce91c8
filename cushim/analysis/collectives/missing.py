"""Why a process that uses NCCL lacks some or all of its collectives."""

from collections.abc import Iterator

from cushim.analysis.ledger.ledger import Ledger
from cushim.recording.tables import Recording

_KERNELS = ("ncclDevKernel", "ncclKernel")
_USES = {
    "nccl_graph": "collectives are missing: some were captured into a CUDA graph, and NCCL does "
    "not announce a graph's replays. They show only as kernels",
    "nccl_callback": "collectives are missing: NCCL announced some from a callback, as it does "
    "while it has CUDA graphs, and those cannot be tied to a launch. They show only as kernels",
    "nccl_plugin": "no collective is recorded: the program's own NCCL profiler plugin needs a "
    "version of the interface that cushim lacks. Run without that plugin to get them",
}


def collective_warnings(ledger: Ledger) -> Iterator[str]:
    return _warnings(ledger.empty)


def _warnings(recording: Recording) -> Iterator[str]:
    used = {event.get("what") for event in recording.events_of("uses")}
    return (text for what, text in _USES.items() if what in used)


def lacks_some(recording: Recording) -> bool:
    return any(_warnings(recording))


def missing_notes(recording: Recording) -> list[str]:
    """Explains NCCL's kernels without any collective, unless a warning does."""
    if len(recording.collectives) or lacks_some(recording):
        return []
    if not any(kernel in name for name in recording.names for kernel in _KERNELS):
        return []
    if recording.events_of("communicator"):
        return ["NCCL's kernels ran, but no collective was recorded in the time that is shown"]
    return [
        "NCCL's kernels ran, but NCCL announced no collective. That needs NCCL 2.23 or later, no "
        "other plugin in NCCL_PROFILER_PLUGIN, and proxies that this cushim generated"
    ]
