"""Recordings that were packed for their journey. This module must not import NumPy."""

import gzip
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cushim.recording.chunks import UnreadableError

GZIP_SUFFIX = ".gz"
_GZIP_MAGIC = b"\x1f\x8b"
_OTHER_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip", ".zst", ".xz", ".bz2", ".lz4", ".7z")
_BLOCK_BYTES = 1 << 16


def needs_unpacking(name: str) -> bool:
    return name.lower().endswith(_OTHER_SUFFIXES)


@contextmanager
def open_part(path: Path, enough: int | None = None) -> Iterator[BinaryIO]:
    """The file, or what gzip makes of it, in a temporary file that stops at `enough` bytes.

    Packed data that is cut or damaged gives a file that is cut there.
    """
    with path.open("rb") as file:
        if not file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
            yield file
            return
        with tempfile.TemporaryFile() as unpacked:
            try:
                with gzip.open(file) as packed, suppress(EOFError, gzip.BadGzipFile, zlib.error):
                    while (enough is None or unpacked.tell() < enough) and (
                        block := packed.read1(_BLOCK_BYTES)
                    ):
                        unpacked.write(block)
                unpacked.seek(0)
            except OSError as error:
                raise UnreadableError(
                    f"cannot unpack {path}: {error.strerror}. Set TMPDIR to a folder with room"
                ) from error
            yield unpacked
