"""Read one recording and work on it, in the command's own process or in a worker."""

import os
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

from cushim import __version__
from cushim.analysis.selection import Numbers
from cushim.memory import is_lack_of_memory
from cushim.recording.chunks import UnreadableError
from cushim.recording.find import Part, Source
from cushim.recording.header import require_process
from cushim.recording.read import read
from cushim.recording.select import within_windows
from cushim.recording.tables import Recording
from cushim.text import as_text
from cushim.workers.cluster import require_version

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Outcome(Generic[_Result]):
    """There is one result, unless there is a problem or the recording lacks the chosen windows."""

    results: list[_Result] = field(default_factory=list)
    windows: list[int] = field(default_factory=list)  # all that it has, if some were chosen
    problem: str | None = None


@dataclass(frozen=True)
class Declined:
    """A worker leaves this recording to the command's own process."""

    unseen: str | None = None  # why, if the worker does not find the file


@dataclass(frozen=True)
class Home:
    """The command's own process, as a worker on another machine must know it."""

    host: str
    folder: Path
    version: str

    @staticmethod
    def here(sources: Sequence[Source]) -> "Home":
        # The working folder may have been deleted, which matters only if it is needed.
        is_needed = not all(part.path.is_absolute() for each in sources for part in each.parts)
        return Home(socket.gethostname(), Path.cwd() if is_needed else Path("/"), __version__)


@dataclass(frozen=True)
class Task(Generic[_Result]):
    work: Callable[[Recording], _Result]
    windows: Numbers | None

    def finish(self, loaded: list[Recording]) -> Outcome[_Result]:
        """Takes the recording out of the list, so that the windows not chosen can be freed."""
        recording, numbers = loaded.pop(), []
        if self.windows:
            numbers = [window.number for window in recording.windows]
            recording = within_windows(recording, self.windows)
            if not recording.windows:
                return Outcome([], numbers)
        return Outcome([self.work(recording)], numbers)

    def nearby(self, sources: Sequence[Source]) -> list[Outcome[_Result] | Declined]:
        """In a worker on the command's machine, which has only a share of the memory."""
        outcomes: list[Outcome[_Result] | Declined] = []
        for source in sources:
            try:
                outcomes.append(self.finish([read(source)]))
            except UnreadableError as error:
                outcomes.append(Outcome(problem=as_text(str(error))))
            except Exception as error:
                if not is_lack_of_memory(error):
                    raise
                outcomes.append(Declined())
        return outcomes

    def far_from(
        self, home: Home, sources: Sequence[Source], sizes: Sequence[int]
    ) -> list[Outcome[_Result] | Declined]:
        """In a cluster's worker. `sizes` are those of the sources' last parts, seen from home."""
        require_version(__version__, f"the Dask worker on {socket.gethostname()}", home.version)
        outcomes: list[Outcome[_Result] | Declined] = []
        for source, size in zip(sources, sizes, strict=True):
            loaded = _as_at_home(home, source, size)
            outcomes.append(loaded if isinstance(loaded, Declined) else self.finish(loaded))
        return outcomes


def _as_at_home(home: Home, source: Source, size: int) -> list[Recording] | Declined:
    """Declines whatever would be reported differently from here."""
    # The worker's threads run other users' tasks too, so it cannot change its working folder.
    parts = [Part(home.folder / part.path, part.process) for part in source.parts]
    last, host = parts[-1], socket.gethostname()
    try:
        if require_process(last.path) != last.process:
            return Declined(f"on {host}, {last.path} is another recording")
    except UnreadableError as error:
        return Declined(f"on {host}: {error}")
    try:
        is_stale = os.path.getsize(last.path) < size
        recording = read(replace(source, parts=parts))
    except (UnreadableError, OSError):
        return Declined()
    # Only its own host can tell whether a process that has not exited is running or was killed.
    may_run = last.process.get("host") in (home.host, host) and not recording.events_of("exit")
    # Damage is described with the paths that were read.
    if is_stale or may_run or recording.damage or len(recording.paths) != len(parts):
        return Declined()
    return [replace(recording, paths=[part.path for part in source.parts])]
