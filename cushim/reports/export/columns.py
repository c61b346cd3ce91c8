"""Arrow columns that several tables are made of."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cushim.recording.tables import Column
from cushim.reports.export.subject import Subject

BATCH_ROWS = 1 << 18
LABEL = pa.dictionary(pa.int32(), pa.string())
TIMED = {"start_ns": pa.int64(), "duration_ns": pa.int64()}

Columns = Mapping[str, Any]


class Labels:
    """Makes a dictionary column from positions in a list of texts. None becomes null."""

    def __init__(self, texts: Sequence[str | None]) -> None:
        distinct: dict[str, int] = {}
        codes = [-1 if each is None else distinct.setdefault(each, len(distinct)) for each in texts]
        self._codes = np.array(codes, np.int32)
        self._dictionary = pa.array(list(distinct), pa.string())

    def __call__(self, positions: Column) -> Any:
        codes = self._codes[positions]
        return pa.DictionaryArray.from_arrays(unless(codes, -1), self._dictionary, safe=False)


def unless(values: Column, null: int) -> Any:
    mask = values == null
    return pa.array(values, mask=mask if mask.any() else None)


def times_of(subject: Subject, table: Any, rows: slice | Column) -> Columns:
    return {"start_ns": table.start[rows] + subject.to_unix_ns, "duration_ns": table.duration[rows]}


def names_of(subject: Subject, column: Column, empty: str | None) -> Any:
    used, positions = np.unique(column, return_inverse=True)
    return Labels([subject.recording.names[name] or empty for name in used.tolist()])(positions)
