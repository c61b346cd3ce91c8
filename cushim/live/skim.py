"""Find chunks in the middle of a file, without walking it from its start."""

import os
import zlib
from collections.abc import Collection, Iterator
from typing import BinaryIO

import numpy as np

from cushim.recording import format as fmt

# Blocks start small, as what is sought is mostly near, and grow for when it is not.
_FIRST_BLOCK = 16 << 10
_LARGEST_BLOCK = 1 << 20


def blocks(begin: int, end: int, *, backwards: bool = False) -> Iterator[tuple[int, int]]:
    end -= end % fmt.ALIGNMENT
    size = _FIRST_BLOCK
    while begin < end:
        size = min(size, end - begin)
        if backwards:
            end -= size
            yield end, end + size
        else:
            yield begin, begin + size
            begin += size
        size = min(4 * size, _LARGEST_BLOCK)


def chunk_starts(file: BinaryIO, block: tuple[int, int], types: Collection[int]) -> Iterator[int]:
    """The offsets in the block at which a header of one of these types has the right checksum."""
    begin, end = block
    data = os.pread(file.fileno(), end - begin + fmt.CHUNK_HEADER.size - fmt.ALIGNMENT, begin)
    words = np.frombuffer(data, "<u8", len(data) // 8)
    # A header is four words: its type and size, two that are zero in these types, and its sums.
    is_zero = words == 0
    at = np.flatnonzero(is_zero[1:-2] & is_zero[2:-1] & ~is_zero[3:])
    kinds = words[at] & np.uint64(0xFFFFFFFF)
    wanted = np.logical_or.reduce([kinds == int(each) for each in types])
    for start in (8 * at[wanted]).tolist():
        header_sum = fmt.CHUNK_HEADER.unpack_from(data, start)[-1]
        if zlib.adler32(data[start : start + fmt.HEADER_SUM_COVERS]) == header_sum:
            yield begin + start
