"""One file of a recording, which is open only while it is read: there may be thousands."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from cushim.recording import format as fmt
from cushim.recording.chunks import Walk
from cushim.recording.events import Event, number
from cushim.recording.header import require_process

_ENDING = re.compile(rf"(\.part\d+)?{re.escape(fmt.SUFFIX)}$")
# These bytes hold the checksum of the `process` event, and so tell one recording from another.
_SEAL_BYTES = fmt.FILE_HEADER.size + fmt.CHUNK_HEADER.size


def stem_of(path: str | Path) -> str:
    """What the paths of one recording's parts have in common."""
    return _ENDING.sub("", str(path))


@dataclass(frozen=True)
class Part:
    path: Path
    number: int
    seal: bytes

    @staticmethod
    def at(path: Path) -> tuple["Part", Event]:
        """With its `process` event. Raises `UnreadableError` or `OSError`."""
        header = require_process(path)
        with path.open("rb", buffering=0) as file:
            return Part(path, number(header, "part"), file.read(_SEAL_BYTES)), header

    @contextmanager
    def open(self) -> Iterator[tuple[BinaryIO, Walk]]:
        """Raises `FileNotFoundError` also if another recording has taken its name."""
        with self.path.open("rb") as file:
            if os.pread(file.fileno(), _SEAL_BYTES, 0) != self.seal:
                raise FileNotFoundError(self.path)
            yield file, Walk(file, self.path)

    @property
    def next_path(self) -> str:
        return f"{stem_of(self.path)}.part{self.number + 1}{fmt.SUFFIX}"
