"""Walk one file's chunks and check their sums."""

import struct
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from cushim.errors import CushimError
from cushim.recording import format as fmt

# A chunk of one second: its header up to the sums, the two sums, and its payload.
_SECOND = struct.Struct(f"<24s4sI{fmt.RECORD_SIZES[fmt.ChunkType.SECONDS]}s")
_SECONDS_AT_ONCE = 128


class UnreadableError(CushimError):
    """Nothing of a file can be used. The message names the file."""


class TooShortError(UnreadableError):
    """A file ends before its first event does, as one does that has only just been made."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} ends before its first event: it was cut short, or is only now being written"
        )


class Chunk(NamedTuple):
    """Where a payload lies. `size` is what the file holds of it, which is less if it is cut."""

    file: BinaryIO
    offset: int
    size: int
    type: int
    window: int
    thread: int
    series: int


class Walk:
    """Yields a file's chunks with their payloads. Afterwards, says how the file ended.

    `offset` is where the next chunk begins, so that a later walk can resume there.

    A watched week has 600,000 chunks of one second. With `join_seconds`, several that follow one
    another come as one chunk, whose `offset` is of no use.
    """

    def __init__(self, file: BinaryIO, path: Path, *, join_seconds: bool = False) -> None:
        self._join_seconds = join_seconds
        self.cut = False
        self.damaged_at: int | None = None
        self.offset = fmt.FILE_HEADER.size
        self._file = file
        header = file.read(fmt.FILE_HEADER.size)
        if not fmt.MAGIC.startswith(header[: len(fmt.MAGIC)]):
            raise UnreadableError(f"{path} is not a cushim recording")
        if len(header) < fmt.FILE_HEADER.size:
            raise TooShortError(path)
        _, version = fmt.FILE_HEADER.unpack(header)
        if version > fmt.FORMAT_VERSION:
            raise UnreadableError(
                f"{path} has format version {version}, and this cushim reads version "
                f"{fmt.FORMAT_VERSION}: upgrade cushim"
            )
        if version != fmt.FORMAT_VERSION:
            raise UnreadableError(f"{path} is damaged: there is no format version {version}")

    def __iter__(self) -> Iterator[tuple[Chunk, bytes]]:
        return self.resume(fmt.FILE_HEADER.size)

    def resume(
        self, offset: int, only: Container[int] | None = None
    ) -> Iterator[tuple[Chunk, bytes]]:
        """From the chunk at `offset` on. Types that are not in `only` are passed over unread."""
        self.cut, self.damaged_at = False, None
        self.offset = self._file.seek(offset)
        while header := self._file.read(fmt.CHUNK_HEADER.size):
            if len(header) < fmt.CHUNK_HEADER.size:
                self.cut = True
                return
            kind, size, window, thread, series, _, payload_sum, header_sum = (
                fmt.CHUNK_HEADER.unpack(header)
            )
            if (
                zlib.adler32(header[: fmt.HEADER_SUM_COVERS]) != header_sum
                or size > fmt.MAX_PAYLOAD
                or size % fmt.RECORD_SIZES.get(kind, fmt.ALIGNMENT)
            ):
                self.damaged_at = offset
                return
            if only is not None and kind not in only:
                offset = self.offset = self._file.seek(offset + len(header) + size)
                continue
            payload = self._file.read(size)
            self.cut = len(payload) < size
            if not self.cut and zlib.adler32(payload) != payload_sum:
                self.damaged_at = offset
                return
            offset += len(header)
            is_one_second = kind == fmt.ChunkType.SECONDS and len(header) + size == _SECOND.size
            if self._join_seconds and is_one_second and not self.cut:
                more = self._further_seconds(header)
                payload += b"".join(more)
                size += len(more) * _SECOND.size
                self._file.seek(offset + size)
            # Of a cut chunk only records of a fixed size are of use: an event cannot be seen to
            # be whole, and nothing follows that could use a name.
            if not self.cut or kind in fmt.RECORD_SIZES:
                chunk = Chunk(self._file, offset, len(payload), kind, window, thread, series)
                yield chunk, payload
            if self.cut:
                # The file may have grown since, and a further read would start inside the chunk.
                return
            offset = self.offset = offset + size

    def _further_seconds(self, header: bytes) -> list[bytes]:
        """The payloads of the next few chunks, as long as they are sound and like the last."""
        block = self._file.read(_SECONDS_AT_ONCE * _SECOND.size)
        payloads = []
        for head, payload_sum, header_sum, payload in _SECOND.iter_unpack(
            block[: len(block) - len(block) % _SECOND.size]
        ):
            if (
                not header.startswith(head)
                or zlib.adler32(head + payload_sum) != header_sum
                or zlib.adler32(payload).to_bytes(4, "little") != payload_sum
            ):
                break
            payloads.append(payload)
        return payloads
