"""A file's first event, which says whose recording it is. This module must not import NumPy."""

from pathlib import Path

from cushim.recording.chunks import TooShortError, UnreadableError, Walk
from cushim.recording.events import parse_event
from cushim.recording.format import ChunkType
from cushim.recording.packed import needs_unpacking, open_part

# Its longest values are the two lists of triggers, of 16 KiB each.
_FIRST_EVENT_ENDS_BY = 128 << 10


def require_process(path: Path) -> dict[str, str]:
    """The `process` event, or an `UnreadableError` that says why there is none."""
    try:
        # Opening a pipe would wait for a writer.
        if path.exists() and not path.is_file():
            raise UnreadableError(f"{path} is not a regular file")
        with open_part(path, _FIRST_EVENT_ENDS_BY) as file:
            walk = Walk(file, path)
            first = next(iter(walk), None)
    except UnreadableError:
        if needs_unpacking(path.name):
            raise UnreadableError(f"{path} is an archive; unpack it first") from None
        raise
    except OSError as error:
        raise UnreadableError(f"cannot read {path}: {error.strerror}") from error
    if first is None and walk.damaged_at is None:
        raise TooShortError(path)
    if first is not None and first[0].type == ChunkType.EVENT:
        event = parse_event(first[1])
        if event.get("event") == "process":
            return event
    raise UnreadableError(f"{path} is damaged from its start, and nothing of it can be read")


def read_process(path: Path) -> dict[str, str] | None:
    """The `process` event, or None if the file has no readable one."""
    try:
        return require_process(path)
    except UnreadableError:
        return None
