"""Text that is put together a column at a time, by Arrow."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cushim.recording.tables import Column
from cushim.text import printable

Texts = Any  # an Arrow array of strings
_TEXT = pa.large_string()


def quoted(text: str) -> str:
    return json.dumps(printable(text))


def texts(values: Iterable[str]) -> Texts:
    return pa.array(list(values), _TEXT)


def numbers(values: Column) -> Texts:
    return pa.array(values).cast(_TEXT)


def microseconds(nanoseconds: Column) -> Texts:
    """Gives exact decimals, since a double loses nanoseconds after a few days."""
    halves = np.stack([nanoseconds, nanoseconds >> 63], axis=1).astype("<i8")
    decimals = pa.Array.from_buffers(
        pa.decimal128(22, 3), len(halves), [None, pa.py_buffer(halves)]
    )
    return decimals.cast(_TEXT)


def joined(*pieces: str | Texts) -> bytes:
    """Each row's pieces, and all rows after one another. A `str` is the same in every row."""
    columns = [pa.scalar(each, _TEXT) if isinstance(each, str) else each for each in (*pieces, "")]
    rows = pc.binary_join_element_wise(*columns)
    if not len(rows):
        return b""
    _, offsets, data = rows.buffers()
    return bytes(data[: np.frombuffer(offsets, np.int64)[len(rows)]])
