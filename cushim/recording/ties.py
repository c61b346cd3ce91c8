"""Tie GPU work to the call that launched it and to a window, by the rules in docs/format.md."""

from collections.abc import Sequence

import numpy as np

from cushim.recording.events import NUMBER_LIMIT, Window
from cushim.recording.format import Kind
from cushim.recording.scan import Batch
from cushim.recording.tables import NO_CALL, NO_WINDOW, Calls, Column, EntryPoint

# While there are at most this many keys for each record, a table is quicker than a search.
_DENSE = 32


def keys_of(batch: Batch) -> Column:
    """Each record's series and correlation as one number, which is 0 for no correlation."""
    correlation = batch.records["correlation"]
    keys: Column = batch.per_record([chunk.series for chunk in batch.chunks])
    keys <<= 32
    keys |= correlation
    keys[correlation == 0] = 0
    return keys


class Ties:
    """`calls` from row `admitted` on are in no window, and serve only to leave their work out."""

    def __init__(
        self,
        calls: Calls,
        keys: Column,
        admitted: int,
        entry_points: Sequence[EntryPoint],
        windows: Sequence[Window],
    ) -> None:
        """Takes over `keys`, which has one for each call."""
        self.call_type = np.dtype(np.int32 if len(calls) < 1 << 31 else np.int64)
        self._calls = calls
        self._admitted = admitted
        # Each thread's keys rise, and the stable sort merges such runs in linear time.
        self._rows = np.argsort(keys, kind="stable").astype(self.call_type)
        keys.sort(kind="stable")
        self._keys = keys
        self._launches_graph = np.array([each.kind == Kind.GRAPH_LAUNCH for each in entry_points])
        self._opens = np.maximum.accumulate(np.array([w.open_ns for w in windows], np.int64))
        closes = [NUMBER_LIMIT if w.close_ns is None else w.close_ns for w in windows]
        # Work before the first window looks up position -1.
        self._closes = np.array([*closes, -1], np.int64)

    def __call__(self, batch: Batch, start: Column) -> tuple[Column, Column]:
        """Each record's call or NO_CALL, and its window or NO_WINDOW."""
        call = self._call_of(batch)
        admitted = (call != NO_CALL) & (call < self._admitted)
        if admitted.all():
            return call, self._calls.window.take(call).astype(np.int64)
        window = np.full(len(call), NO_WINDOW, np.int64)
        window[admitted] = self._calls.window[call[admitted]]
        loose = np.flatnonzero((call == NO_CALL) & (start != 0))
        latest = np.searchsorted(self._opens, start[loose], side="right") - 1
        window[loose] = np.where(start[loose] <= self._closes[latest], latest, NO_WINDOW)
        return call, window

    def _call_of(self, batch: Batch) -> Column:
        keys = keys_of(batch)
        if not len(self._keys):
            return np.full(len(keys), NO_CALL, self.call_type)
        # A batch's keys lie close together, and work among their neighbours stays in cache.
        least, most = int(keys.min()), int(keys.max())
        low = min(int(np.searchsorted(self._keys, least)), len(self._keys) - 1)
        high = int(np.searchsorted(self._keys, most, side="right"))
        call: Column
        if most - least < _DENSE * len(keys) and least <= self._keys[low]:
            table = np.full(most - least + 1, NO_CALL, self.call_type)
            # It is filled backwards, so that the first of several calls with one key wins.
            table[self._keys[low:high][::-1] - least] = self._rows[low:high][::-1]
            call = table.take(keys - least)
            tied = (call != NO_CALL) & (keys != 0)
        else:
            near = self._keys[low : high + 1]
            slots = np.minimum(np.searchsorted(near, keys), len(near) - 1)
            call = self._rows[low:][slots]
            tied = (near[slots] == keys) & (keys != 0)
        in_graph = np.flatnonzero(batch.records["graph"])
        tied[in_graph] &= self._launches_graph[self._calls.entry[call[in_graph]]]
        call[~tied] = NO_CALL
        return call
