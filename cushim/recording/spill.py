"""A column that is too long for memory, in a temporary file that has no name."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from numpy.typing import DTypeLike

from cushim.errors import CushimError
from cushim.recording.tables import Column

BLOCK_ROWS = 1 << 18


class Spill:
    """The file is read and never mapped, so a full disk is an error and no page stays resident."""

    def __init__(self, dtype: DTypeLike, open_files: ExitStack) -> None:
        self.dtype = np.dtype(dtype)
        self._length = 0
        with _explained():
            self._file = open_files.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115

    def __len__(self) -> int:
        return self._length

    def append(self, values: Column) -> None:
        left = np.ascontiguousarray(values, self.dtype).view(np.uint8).data
        with _explained():
            while len(left):
                left = left[self._file.write(left) :]
        self._length += len(values)

    def blocks(self, first: int = 0, end: int | None = None) -> Iterator[slice]:
        end = len(self) if end is None else end
        return (slice(at, min(at + BLOCK_ROWS, end)) for at in range(first, end, BLOCK_ROWS))

    def __getitem__(self, rows: slice | Column) -> Column:
        """Takes a slice without a step, or positions from 0."""
        if isinstance(rows, slice):
            first, end, _ = rows.indices(len(self))
            values = np.empty(max(end - first, 0), self.dtype)
            with _explained():
                os.preadv(self._file.fileno(), [values.data], first * self.dtype.itemsize)
            return values
        order = np.argsort(rows, kind="stable")
        ascending, values = rows[order], np.empty(len(rows), self.dtype)
        for block in self.blocks():
            own = slice(*np.searchsorted(ascending, [block.start, block.stop]))
            if own.start < own.stop:
                values[order[own]] = self[block][ascending[own] - block.start]
        return values


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CushimError(
            f"cannot keep a temporary file in {tempfile.tempdir or 'any usual folder'}: "
            f"{error.strerror}. A large export needs about 25 bytes there for each launch; "
            "set TMPDIR to a folder with room"
        ) from error
