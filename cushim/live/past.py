"""What a recording holds before the point at which we joined it.

That can be weeks of records, so it is searched only for what is missed. Each search is a generator
that reads one block at each turn, and holds no file open in between.
"""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from cushim.analysis.incidents.verdict.log import is_of_collectives
from cushim.live.part import Part
from cushim.live.process import Process
from cushim.live.seconds import KEPT_SECONDS
from cushim.live.skim import blocks, chunk_starts
from cushim.recording.events import parse_event
from cushim.recording.format import FILE_HEADER, ChunkType

# A window's records may lie between the last seconds. This many blocks are about 30 MB.
_MOST_BLOCKS_TO_JOIN = 32
# GPUs are described at the first context, which is within this many blocks of the start.
_BLOCKS_WITH_GPUS = 2
# An incident is recorded after the GPU last moved. This allows for the sampling of that time.
_MARGIN_NS = 2 * 10**9
_END = struct.Struct("<Q")


def where_to_join(parts: Sequence[Part]) -> tuple[Part, int]:
    """The part and the offset at which the last minute begins."""
    found = parts[-1], FILE_HEADER.size
    wanted = KEPT_SECONDS
    for part in reversed(parts):
        with suppress(OSError), part.open() as (file, _):
            backwards = blocks(FILE_HEADER.size, os.fstat(file.fileno()).st_size, backwards=True)
            for count, block in enumerate(backwards, start=1):
                starts = list(chunk_starts(file, block, [ChunkType.SECONDS]))
                if len(starts) >= wanted:
                    return part, starts[-wanted]
                wanted -= len(starts)
                found = (part, starts[0]) if starts else found
                if count >= _MOST_BLOCKS_TO_JOIN and wanted < KEPT_SECONDS:
                    return found
            found = part, FILE_HEADER.size
    return found


def _payloads(
    part: Part, block: tuple[int, int], kind: int, most: int | None = None
) -> list[bytes]:
    payloads = []
    with suppress(OSError), part.open() as (file, walk):
        for start in islice(chunk_starts(file, block, [kind]), most):
            payloads += [payload for _, payload in islice(walk.resume(start), 1) if not walk.cut]
    return payloads


def read_gpus(process: Process, parts: Sequence[Part]) -> None:
    for part in parts[0], parts[-1]:
        for block in islice(blocks(FILE_HEADER.size, 1 << 62), _BLOCKS_WITH_GPUS):
            if process.gpus:
                return
            for event in map(parse_event, _payloads(part, block, ChunkType.EVENT)):
                if event.get("event") == "device":
                    process.take_event(event)


def search_names(process: Process, part: Part, joined_at: int) -> Iterator[bool]:
    """Forwards, as most names are defined early."""
    for block in blocks(FILE_HEADER.size, joined_at):
        for payload in _payloads(part, block, ChunkType.NAMES):
            process.take_names(payload)
        yield True


def search_incidents(process: Process, parts: Sequence[Part], joined_at: int) -> Iterator[bool]:
    """Backwards from `joined_at` in the last part, to when the GPU last moved."""
    since = process.seconds.moved_ns - _MARGIN_NS
    for part in reversed(parts):
        with suppress(OSError):
            end = joined_at if part is parts[-1] else part.path.stat().st_size
            for block in blocks(FILE_HEADER.size, end, backwards=True):
                for payload in reversed(_payloads(part, block, ChunkType.EVENT)):
                    process.take_event(parse_event(payload), is_new=False)
                first = _payloads(part, block, ChunkType.SECONDS, 1)
                if first and first[0] and _END.unpack_from(first[0])[0] < since:
                    return
                yield True


def search_collectives(process: Process, parts: Sequence[Part], joined_at: int) -> Iterator[bool]:
    """Backwards through the last part, which has all communicators, and then to the last lull."""
    log = process.log
    for part in reversed(parts):
        with suppress(OSError):
            end = joined_at if part is parts[-1] else part.path.stat().st_size
            for block in blocks(FILE_HEADER.size, end, backwards=True):
                if part is not parts[-1] and (log.has_lulls or not log.communicators):
                    return
                events = map(parse_event, reversed(_payloads(part, block, ChunkType.EVENT)))
                for event in filter(is_of_collectives, events):
                    log.take(event)
                yield True
