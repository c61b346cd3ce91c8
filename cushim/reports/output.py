"""Where a command's result goes. It appears whole or not at all, and never over a recording."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from cushim.errors import CushimError, UsageError
from cushim.recording.format import MAGIC, SUFFIX
from cushim.recording.packed import GZIP_SUFFIX
from cushim.text import printable

STDOUT = Path("-")
_DESCRIPTORS = ("/dev/std", "/dev/fd/", "/proc/")


def refuse_recording(path: Path) -> None:
    if path != STDOUT and _is_recording(path):
        raise UsageError(
            f"{printable(str(path))} is a recording or is named like one, "
            "and -o never overwrites those; choose another file"
        )


def _is_recording(path: Path) -> bool:
    real = os.path.realpath(path)
    if any(name.removesuffix(GZIP_SUFFIX).endswith(SUFFIX) for name in (path.name, real)):
        return True
    try:
        if not os.path.isfile(real):
            return False
        with open(real, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except OSError:
        return False


def write_text(text: str, path: Path) -> None:
    """UTF-8 in a file. Standard output gets escapes for what its own encoding lacks."""
    if path != STDOUT:
        with new_file(path) as file:
            file.write(text.encode())
    elif sys.stdout:
        with _explained(path):
            encoding = sys.stdout.encoding or "utf-8"
            sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
            sys.stdout.flush()


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    refuse_recording(path)
    with _explained(path):
        if path == STDOUT:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif (path.exists() and not path.is_file()) or str(path).startswith(_DESCRIPTORS):
            with path.open("ab") as file:  # a rename would replace the pipe, device or redirection
                yield file
        else:
            with _draft(path) as (draft, target):
                with draft.open("wb") as file:
                    yield file
                if target.exists():
                    # A rename would not mind that the file is write-protected.
                    target.open("ab").close()
                    shutil.copymode(target, draft)
                draft.replace(target)


@contextmanager
def new_folder(path: Path, own_files: str) -> Iterator[Path]:
    """Takes the place of a folder only if every file in it matches `own_files`."""
    if path == STDOUT:
        raise UsageError("this export is a folder and cannot go to standard output; give -o FOLDER")
    with _explained(path):
        _refuse_other_files(path, own_files)
        with _draft(path) as (draft, target):
            draft.mkdir()
            yield draft
            _refuse_other_files(path, own_files)
            # The folder itself stays: it may be a mount point, or a shell's working folder.
            target.mkdir(exist_ok=True)
            for old in list(target.iterdir()):
                shutil.move(old, draft.with_name(f"old-{old.name}"))
            for new in list(draft.iterdir()):
                shutil.move(new, target / new.name)


def _refuse_other_files(path: Path, own_files: str) -> None:
    if path.exists() and not path.is_dir():
        raise UsageError(
            f"{printable(str(path))} is a file, and this export is a folder; choose another name"
        )
    for each in path.rglob("*"):
        name = str(each.relative_to(path))
        if (each.is_symlink() or not each.is_dir()) and not re.fullmatch(own_files, name):
            raise UsageError(
                f"{printable(str(path))} holds {printable(name)}, which is no part of an earlier "
                "export in this format; choose a new or empty folder"
            )


@contextmanager
def _draft(path: Path) -> Iterator[tuple[Path, Path]]:
    """A free name on the target's file system, and the target behind any symbolic link."""
    target = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(prefix=".cushim-", dir=target.parent) as folder:
        yield Path(folder, "draft"), target


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        where = "standard output" if path == STDOUT else printable(str(path))
        raise CushimError(f"cannot write to {where}: {error.strerror or error}") from error
