"""Sums of the seconds' rows. Seconds are chosen by a mask, since a copy of them would be large."""

from dataclasses import dataclass

import numpy as np

from cushim.analysis.base.grouping import blocks
from cushim.recording.format import SECOND_NO_KERNELS, SECOND_ROWS
from cushim.recording.tables import NO_NAME, Column, Recording, Seconds

MS = 10**6
_BLOCK_SECONDS = 1 << 13


def total(column: Column, chosen: Column) -> int:
    return int(column.sum(where=chosen, dtype=np.int64))


def sampled(seconds: Seconds, chosen: Column, flag: int) -> Column | None:
    """The chosen seconds without the flag. None if most of those with launches have it.

    The rest would then be mostly the pauses, and say nothing true of the whole.
    """
    flagged = chosen & (seconds.flags & flag != 0)
    at_work = chosen & (seconds.launches > 0) | flagged
    if 2 * np.count_nonzero(flagged) > np.count_nonzero(at_work):
        return None
    kept: Column = chosen & ~flagged
    return kept


def busy_by_device(seconds: Seconds) -> dict[int, Column]:
    """For how many nanoseconds each GPU was busy in each second, whatever its flags say."""
    busy: dict[int, Column] = {}
    for row in range(min(int(seconds.devices.max(initial=0)), SECOND_ROWS)):
        ids, has_row = seconds.row_id[:, row].copy(), seconds.devices > row
        # Rounding to milliseconds can give a little more than there was.
        time = np.minimum(seconds.row_ms[:, row].astype(np.int64) * MS, seconds.duration)
        for device in np.unique(ids[has_row]).tolist():
            own = busy.setdefault(device, np.zeros(len(seconds), np.int64))
            np.copyto(own, time, where=has_row & (ids == device))
    return dict(sorted(busy.items()))


def busiest(busy: dict[int, Column], chosen: Column) -> Column | None:
    """One GPU stands for a process, since a mean would halve for a GPU that it touched once."""
    return max(busy.values(), key=lambda own: total(own, chosen), default=None)


def named_rows(seconds: Seconds, block: slice) -> Column:
    """Which rows of these seconds give a name's time."""
    named: Column = np.arange(SECOND_ROWS) >= seconds.devices[block, None]
    named &= seconds.row_id[block] != NO_NAME
    return named


@dataclass(frozen=True)
class NameSums:
    """The columns have an entry for each of the recording's names."""

    ns: Column
    samples: Column
    work_ns: int  # with the time that earned no row

    def largest_first(self) -> list[int]:
        used = np.flatnonzero(self.ns + self.samples)
        names: list[int] = used[np.argsort(-self.ns[used], kind="stable")].tolist()
        return names


def name_sums(recording: Recording, chosen: Column) -> NameSums:
    seconds, size = recording.seconds, len(recording.names)
    ms, samples = np.zeros((2, size), np.int64)
    for block in blocks(len(seconds), _BLOCK_SECONDS):
        if chosen[block].any():
            rows = named_rows(seconds, block) & chosen[block, None]
            names = seconds.row_id[block][rows]
            for sums, column in ((ms, seconds.row_ms), (samples, seconds.row_samples)):
                sums += np.bincount(names, column[block][rows], size).astype(np.int64)
    # Rows may hold time that was carried over from earlier seconds, and no share may exceed 1.
    return NameSums(
        ms * MS, samples, max(total(seconds.work_us, chosen) * 1000, int(ms.sum()) * MS)
    )


def kernel_sums(recording: Recording, chosen: Column) -> NameSums | None:
    """The sums of these seconds, or None if their kernels were mostly too short to be sampled."""
    if sampled(recording.seconds, chosen, SECOND_NO_KERNELS) is None:
        return None
    # A flagged second adds no time of its own, but its rows may have some that was carried over.
    return name_sums(recording, chosen)
