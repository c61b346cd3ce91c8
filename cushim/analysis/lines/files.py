"""The files that Python frames name: whose they are, what to call them, and their text."""

import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable
from importlib.util import decode_source

_MAX_SOURCE_BYTES = 4 << 20
_MAX_TEXT = 200
# Matches what precedes a library's own part of a path. torchinductor_* has torch.compile's code.
_LIBRARY = re.compile(r".*/((site|dist)-packages|lib(64)?/python3[\d.]*t?|torchinductor_[^/]*)/")
_PLACE = re.compile(r"(.*?):\d+( |$)")
_TYPED_IN = ("<stdin>", "<python-input-", "<ipython-input-")


def is_own(path: str, *, outermost: bool = False) -> bool:
    """Whether it is the user's, and not a library's or generated.

    `outermost` says that a stack begins in it, which tells `python -c` from a library's `exec`.
    """
    if path == "<string>":
        return outermost
    if path.startswith("<"):
        return path.startswith(_TYPED_IN)
    return bool(path) and not _LIBRARY.match(path)


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """A library's file goes by its path in the library, any other by its name.

    Files that would be confused keep more of their folders.
    """
    parts = {path: path.split("/") for path in paths}
    kept = {
        path: _LIBRARY.sub("", path, count=1).count("/") + 1 if _LIBRARY.match(path) else 1
        for path in parts
    }
    while True:
        names = {path: "/".join(parts[path][-count:]) for path, count in kept.items()}
        uses = Counter(names.values())
        confused = [path for path, name in names.items() if uses[name] > 1]
        if not confused:
            return names
        for path in confused:
            kept[path] += 1


def short_place(place: str) -> str:
    """A text that begins with `PATH:LINE`, with the path as `short_names` gives it."""
    found = _PLACE.match(place)
    return short_names([found[1]])[found[1]] + place[found.end(1) :] if found else place


class SourceFiles:
    """Gives a line's text only from a file that is, byte for byte, the one that ran."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, int], list[str]] = {}

    def text(self, path: str, source_sum: int, line: int) -> str | None:
        if (path, source_sum) not in self._lines:
            self._lines[path, source_sum] = _read(path, source_sum) if source_sum else []
        lines = self._lines[path, source_sum]
        return (lines[line - 1].strip()[:_MAX_TEXT] or None) if 0 < line <= len(lines) else None


def _read(path: str, source_sum: int) -> list[str]:
    try:
        if not os.path.isfile(path):
            return []
        with open(path, "rb") as file:
            source = file.read(_MAX_SOURCE_BYTES)
        # splitlines would also split at characters that Python does not count as ending a line.
        return decode_source(source).split("\n") if zlib.crc32(source) == source_sum else []
    except (OSError, SyntaxError, ValueError, LookupError):
        return []
