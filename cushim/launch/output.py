"""The folder that a wrapped job records into."""

import fcntl
import glob
import itertools
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from cushim.errors import UsageError, explain_shortage
from cushim.recording.format import SUFFIX
from cushim.recording.header import read_process

_PLACEHOLDER = re.compile(r"(%q\{[^}]*\}|%.)")


@dataclass
class Output:
    """Where a job records. It is found again if it, or a folder above it, is renamed meanwhile."""

    pattern: str
    is_awaited: bool = False  # whether processes that outlive us may still record there

    def __post_init__(self) -> None:
        # The nearest folder that exists is held open, so that the kernel keeps track of its name.
        self._anchor = _nearest_existing(fixed_part(self.pattern))
        first = os.open(self._anchor, os.O_PATH)
        try:
            # It must not take the place of a closed stdin, stdout or stderr.
            self._held = fcntl.fcntl(first, fcntl.F_DUPFD_CLOEXEC, 3)
        finally:
            os.close(first)
        self._first_name = self._present_name()

    def _present_name(self) -> Path:
        with suppress(OSError):
            return Path(os.readlink(f"/proc/self/fd/{self._held}"))
        return self._anchor

    def follow(self, folder: Path) -> Path:
        """What that folder is called by now."""
        real = Path(os.path.realpath(folder))
        if not real.is_relative_to(self._first_name):
            return folder
        return self._present_name() / real.relative_to(self._first_name)

    def recordings(self, job: str, noted: Iterable[Path]) -> tuple[list[Path], int]:
        """This job's files, and how many files of other jobs lie beside them.

        `noted` are the folders that its processes named, which proxies of earlier releases do not.
        """
        folders = [*map(Path, glob.glob(_as_glob(self.pattern))), *noted]
        found: dict[str, Path] = {}
        for folder in [*folders, *map(self.follow, folders)]:
            for name in sorted(glob.glob(f"{glob.escape(str(folder))}/*{SUFFIX}")):
                found.setdefault(os.path.realpath(name), Path(name))
        own = [file for file in found.values() if (read_process(file) or {}).get("job") == job]
        return sorted(own), len(found) - len(own)


@contextmanager
def output_of(given: str | None) -> Iterator[Output]:
    """`given` once it proves writable, or else a new folder, which is kept only if it is used."""
    if given:
        _check_writable(given)
        yield Output(given)
        return
    folder, output = _new_folder(), None
    try:
        yield (output := Output(folder))
    finally:
        if not (output and output.is_awaited):
            with suppress(OSError):
                os.rmdir(folder)


def _unwritable(folder: object, error: OSError) -> Exception:
    """A shortage is no mistake of the user's."""
    if explain_shortage(error):
        return OSError(error.errno, error.strerror, f"cannot record into {folder}")
    return UsageError(
        f"cannot record into {folder}: {error.strerror}. Give -o a folder that you can write to."
    )


def _new_folder() -> str:
    try:
        taken = (re.fullmatch(r"cushim-([0-9]{1,9})", name) for name in os.listdir())
        numbers = itertools.count(max((int(match[1]) for match in taken if match), default=0) + 1)
        while True:
            with suppress(FileExistsError):
                os.mkdir(name := f"cushim-{next(numbers)}")
                return name
    except OSError as error:
        raise _unwritable("the working folder", error) from error


def fixed_part(pattern: str) -> Path:
    """The folder that holds whatever the placeholders come to."""
    parts = Path(pattern).parts
    fixed = itertools.takewhile(lambda part: "%" not in part.replace("%%", ""), parts)
    return Path(*(part.replace("%%", "%") for part in fixed))


def _nearest_existing(folder: Path) -> Path:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each)), folder)


def _check_writable(pattern: str) -> None:
    folder = fixed_part(pattern)
    try:
        with suppress(FileNotFoundError):
            folder.stat()
        tempfile.TemporaryFile(dir=_nearest_existing(folder)).close()
    except OSError as error:
        raise _unwritable(folder, error) from error


def _as_glob(pattern: str) -> str:
    pieces = _PLACEHOLDER.split(pattern)
    for i, piece in enumerate(pieces):
        if i % 2 == 0 or piece == "%%":
            pieces[i] = glob.escape(piece.replace("%%", "%"))
        else:
            # A variable's value may have slashes.
            value = os.environ.get(piece[3:-1], "")
            pieces[i] = glob.escape(value) if "/" in value or value.startswith(".") else "*"
    return "".join(pieces)
