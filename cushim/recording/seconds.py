"""The records of watching, decoded where they lie, since a week of them is over 100 MB."""

from collections.abc import Callable

import numpy as np

from cushim.recording import format as fmt
from cushim.recording.events import NUMBER_LIMIT
from cushim.recording.tables import Column, Seconds

_RECORD = np.dtype([*fmt.SECOND_FIGURES, ("rows", fmt.SECOND_ROW, fmt.SECOND_ROWS)])
_BLOCK_RECORDS = 1 << 12


def name_ids(raw: bytearray) -> Column:
    """The ids of all names that the records use, ascending."""
    records = np.frombuffer(raw, _RECORD)
    ids = [np.unique(records[field]) for field in ("stands_at", "line")]
    for first in range(0, len(records), _BLOCK_RECORDS):
        block = records[first : first + _BLOCK_RECORDS]
        ids.append(np.unique(block["rows"]["id"][_of_names(block)]))
    return np.unique(np.concatenate(ids))


def decode_seconds(raw: bytearray, name_of: Callable[[Column], Column]) -> Seconds:
    """Overwrites the ids of names in `raw`, which the result's columns go on using."""
    records = np.frombuffer(raw, _RECORD)
    for first in range(0, len(records), _BLOCK_RECORDS):
        block = records[first : first + _BLOCK_RECORDS]
        ids, named = block["rows"]["id"], _of_names(block)
        ids[named] = name_of(ids[named])
    duration = records["duration_us"].astype(np.int64) * 1000
    plain = (name for name, _ in fmt.SECOND_FIGURES)
    return Seconds(
        start=np.minimum(records["end"], np.uint64(NUMBER_LIMIT)).view(np.int64) - duration,
        duration=duration,
        stands_at=name_of(records["stands_at"]),
        line=name_of(records["line"]),
        row_id=records["rows"]["id"],
        row_samples=records["rows"]["samples"],
        row_ms=records["rows"]["milliseconds"],
        **{
            name: records[name].copy()
            for name in plain
            if name not in ("end", "duration_us", "stands_at", "line")
        },
    )


def _of_names(records: Column) -> Column:
    named: Column = np.arange(fmt.SECOND_ROWS) >= records["devices"][:, None]
    return named
