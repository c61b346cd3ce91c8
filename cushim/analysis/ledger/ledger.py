"""The one pass over a process's records that every report and export makes."""

from collections.abc import Callable
from dataclasses import dataclass

from cushim.analysis.base.basis import Basis
from cushim.analysis.ledger.launches import Launches
from cushim.analysis.ledger.model import WindowRow
from cushim.analysis.ledger.running import is_running
from cushim.analysis.ledger.windows import Contents
from cushim.recording.slabs import OneSlab, Slabs
from cushim.recording.tables import Recording


@dataclass(frozen=True)
class Ledger:
    """All that a warning may rest on, since a large recording is never in memory as a whole.

    A warning that needs more than these counts goes through `slabs` or `slabs.samples()`. That
    reads a large recording again, so it should first check that its measurement was asked for.
    """

    slabs: Slabs | OneSlab
    launches: Launches
    contents: Contents
    windows: list[WindowRow]
    impossible_windows: list[int]  # by number
    running: bool  # The process is known to be writing the recording still.

    @property
    def empty(self) -> Recording:
        """The recording's events, windows and definitions, without its records."""
        return self.slabs.empty

    @property
    def devices(self) -> list[int]:
        """The GPUs that finished any work."""
        return sorted(self.contents.devices)

    @property
    def runtime_was_seen(self) -> bool:
        # The event may have gone with a dropped part, but then the calls still tell.
        return bool(self.empty.events_of("runtime")) or self.contents.has_runtime_calls


def ledger_of(
    slabs: Slabs | OneSlab, visit: Callable[[Recording, float], None] = lambda _slab, _done: None
) -> Ledger:
    """`visit` gets each slab too, with the share of the slabs that came before it."""
    launches, contents = Launches(slabs.empty), Contents(slabs.empty)
    for slab, done in slabs:
        visit(slab, done)
        launches.add(slab)
        contents.add(slab)
    windows, impossible = contents.window_rows(launches), contents.impossible_windows()
    return Ledger(slabs, launches, contents, windows, impossible, is_running(slabs.empty))


def whole_ledger(basis: Basis) -> Ledger:
    return ledger_of(OneSlab(basis.recording))


def window_rows(basis: Basis) -> list[WindowRow]:
    return basis.result(whole_ledger).windows
