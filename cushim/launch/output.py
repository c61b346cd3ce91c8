"""The folder that a wrapped job records into."""

import glob
import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cushim.errors import UsageError
from cushim.recording.format import SUFFIX
from cushim.recording.header import read_process

_PLACEHOLDER = re.compile(r"(%q\{[^}]*\}|%.)")


@contextmanager
def output_pattern(given: str | None) -> Iterator[str]:
    """`given` once it proves writable, or else a new folder, which is kept only if it is used."""
    if given:
        _check_writable(given)
        yield given
        return
    folder = _new_folder()
    try:
        yield folder
    finally:
        with suppress(OSError):
            os.rmdir(folder)


def _unwritable(folder: object, error: OSError) -> UsageError:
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


def _check_writable(pattern: str) -> None:
    folder = fixed_part(pattern)
    existing = next((each for each in (folder, *folder.parents) if os.path.lexists(each)), folder)
    try:
        with suppress(FileNotFoundError):
            folder.stat()
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise _unwritable(folder, error) from error


def recordings_in(pattern: str, job: str) -> tuple[list[Path], int]:
    """This job's files, and how many files of other jobs lie beside them."""
    pieces = _PLACEHOLDER.split(pattern)
    for i, piece in enumerate(pieces):
        if i % 2 == 0 or piece == "%%":
            pieces[i] = glob.escape(piece.replace("%%", "%"))
        else:
            # A variable's value may have slashes.
            value = os.environ.get(piece[3:-1], "")
            pieces[i] = glob.escape(value) if "/" in value or value.startswith(".") else "*"
    files = [Path(name) for name in sorted(glob.glob(f"{''.join(pieces)}/*{SUFFIX}"))]
    own = [file for file in files if (read_process(file) or {}).get("job") == job]
    return own, len(files) - len(own)
