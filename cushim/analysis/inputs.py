"""The recordings that a command works on, read one at a time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from cushim.analysis.selection import EVERYTHING, Selection
from cushim.errors import CushimError
from cushim.progress import SILENT, Progress
from cushim.recording.chunks import UnreadableError
from cushim.recording.events import optional_number
from cushim.recording.find import Source, find
from cushim.recording.read import read
from cushim.recording.select import within_windows
from cushim.recording.slabs import Slabs, read_or_slice
from cushim.recording.tables import Recording
from cushim.text import as_text, printable, runs

_Result = TypeVar("_Result")


class Inputs:
    """Applies the selection's ranks and windows. `problems` names what could not be read."""

    def __init__(
        self, paths: Sequence[Path], selection: Selection = EVERYTHING, progress: Progress = SILENT
    ) -> None:
        found = find(paths)
        self.selection = selection
        self.progress = progress
        self.problems = [as_text(problem) for problem in found.problems]
        self.sources = found.sources
        if not self.sources:
            raise self._nothing("")
        if selection.ranks:
            self.sources = [each for each in found.sources if (_rank(each) or 0) in selection.ranks]
            if not self.sources:
                ranks = {rank for rank in map(_rank, found.sources) if rank is not None}
                there = f"there are ranks {runs(ranks)}" if ranks else "no process has a rank"
                raise self._nothing(f"no recording of rank {selection.ranks}: {there}")

    def map(
        self,
        work: Callable[[Recording], _Result],
        on_slabs: Callable[[Slabs], _Result] | None = None,
    ) -> list[_Result]:
        """Only one recording is in memory at a time. Raises `CushimError` if there is none.

        A large recording goes to `on_slabs`, if that is given.
        """
        results = []
        windows: set[int] = set()
        wanted = self.selection.windows
        was_read = False
        for position, source in enumerate(self.sources):
            self.progress.say(f"reading {source.parts[0].path}", position, len(self.sources))
            with ExitStack() as open_files:
                try:
                    recording, slabs = (
                        read_or_slice(source, open_files, wanted)
                        if on_slabs
                        else (read(source), None)
                    )
                except UnreadableError as error:
                    self.problems.append(as_text(str(error)))
                    continue
                was_read = True
                if wanted:
                    windows.update(window.number for window in recording.windows)
                    recording = within_windows(recording, wanted)
                if recording.windows or not wanted:
                    path = source.parts[0].path
                    self.progress.say(f"analysing {path}", position, len(self.sources))
                    results.append(on_slabs(slabs) if on_slabs and slabs else work(recording))
            del recording, slabs
        if not results:
            there = f"there are windows {runs(windows)}" if windows else "no window opened"
            raise self._nothing(f"no window {wanted}: {there}" if was_read else "")
        return results

    def _nothing(self, why: str) -> CushimError:
        lines = filter(None, [why, *self.problems])
        return CushimError("\n".join(map(printable, lines)) or "there is no recording")


def _rank(source: Source) -> int | None:
    return optional_number(source.parts[0].process, "rank")
