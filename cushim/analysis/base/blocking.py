"""Which calls block the host. Two analyses ask that, and they mean different things by it.

Both count the waits, and downloads into pageable memory, which block even when the call is named
asynchronous. They differ on synchronous uploads. The table of Python lines says where the host's
time went, and an upload takes that time like any other call. The finding on blocking waits advises
reading results less often, and what an upload costs belongs to the findings on copies.
"""

import numpy as np

from cushim.analysis.base.calls import calls_of, entries_of
from cushim.analysis.base.copies import DOWNLOADS, PAGEABLE, WITHIN_GPUS
from cushim.recording.format import Kind
from cushim.recording.tables import NO_CALL, Column, Copies, Recording

# A copy whose entry point has one of these in its name never touches the host's memory.
_NAMES_WITHIN_GPUS = ("DtoD", "DtoA", "AtoD", "AtoA", "Peer")


def blocking_calls(recording: Recording) -> Column:
    """For each call, whether it keeps the host until the GPU has caught up, for any reason.

    Synchronous copies are known by their entry points, so this works without GPU times too.
    """
    copying = entries_of(recording, Kind.COPY) & ~_is_named(recording, *_NAMES_WITHIN_GPUS)
    blocking = calls_of(recording, Kind.WAIT)
    blocking |= (copying & _is_synchronous(recording))[recording.calls.entry]
    copies = recording.copies
    own = _has_own_call(copies)
    blocking[copies.call[own & np.isin(copies.kind, WITHIN_GPUS)]] = False
    blocking[copies.call[own & _is_staged(copies)]] = True
    return blocking


def blocking_downloads(recording: Recording, copies: Copies) -> Column:
    """The rows of the calls that block until one of these copies has brought a result back."""
    tied = np.flatnonzero(np.isin(copies.kind, DOWNLOADS) & _has_own_call(copies))
    calls = copies.call[tied]
    synchronous = _is_synchronous(recording)[recording.calls.entry[calls]]
    rows: Column = calls[synchronous | _is_staged(copies)[tied]]
    return rows


def _has_own_call(copies: Copies) -> Column:
    """A graph's launch never waits, whatever copies the graph holds."""
    own: Column = (copies.call != NO_CALL) & (copies.graph == 0)
    return own


def _is_staged(copies: Copies) -> Column:
    """The driver moves such a download through a buffer of its own, before the call returns."""
    staged: Column = np.isin(copies.kind, DOWNLOADS) & (copies.destination == PAGEABLE)
    return staged


def _is_synchronous(recording: Recording) -> Column:
    return ~_is_named(recording, "Async")


def _is_named(recording: Recording, *words: str) -> Column:
    return np.array([any(word in each.name for word in words) for each in recording.entry_points])
