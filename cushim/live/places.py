"""Where a follower looks for recordings."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from cushim.live.part import stem_of
from cushim.recording.events import Event
from cushim.recording.find import _walk
from cushim.recording.format import SUFFIX


class Place(Protocol):
    def files(self, errors: list[OSError]) -> Iterable[str]:
        """The paths of the files that may be its recordings."""

    def has(self, path: str, header: Event) -> bool:
        """Whether one of those, with this `process` event, is."""


class Folder:
    """A folder, with all below it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def files(self, errors: list[OSError]) -> Iterable[str]:
        return (path for path in map(str, _walk(self._path, errors)) if path.endswith(SUFFIX))

    def has(self, path: str, header: Event) -> bool:
        return True


class Chosen:
    """Certain recordings, and those beside them of certain jobs, whose processes may have died."""

    def __init__(self) -> None:
        self._stems: set[str] = set()
        self._jobs: set[str] = set()

    def add(self, recording: str | Path, job: str = "") -> None:
        self._stems.add(stem_of(os.path.abspath(recording)))
        self._jobs |= {job} - {""}

    def files(self, errors: list[OSError]) -> Iterable[str]:
        for folder in {os.path.dirname(stem) for stem in self._stems}:
            try:
                names = os.listdir(folder)
            except OSError as error:
                errors.append(error)
            else:
                yield from (os.path.join(folder, name) for name in names if name.endswith(SUFFIX))

    def has(self, path: str, header: Event) -> bool:
        return stem_of(path) in self._stems or header.get("job") in self._jobs
