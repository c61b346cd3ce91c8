"""A job's private folder, for its links, its variables and the milestones of its processes."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cushim.constants import texts_of
from cushim.errors import CushimError, explain_shortage
from cushim.launch import core, processes

_NAMES = texts_of("config/recovery.h")
_LEFT = "left"
# A milestone that cannot be noted would make for a false explanation.
_FILES_NEEDED = 16


class NoJobFolderError(CushimError):
    """No temporary folder is writable and has room."""


def _make() -> Path:
    why = ""
    for parent in filter(None, (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm")):
        try:
            room = os.statvfs(parent)
            if room.f_files and room.f_favail < _FILES_NEEDED:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), parent)
            if core.fits_loader(os.path.abspath(parent)):
                prefix = _NAMES["JOB_FOLDER_PREFIX"]
                return Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).absolute()
        except OSError as error:
            why = why or explain_shortage(error) or ""
    raise NoJobFolderError(
        f"cannot make a temporary folder: {why or 'set TMPDIR to one that is writable.'}"
    )


@contextmanager
def job_folder() -> Iterator[Path]:
    """It is removed afterwards, unless it was left to processes that still run."""
    folder = _make()
    try:
        yield folder
    finally:
        if not os.path.exists(folder / _LEFT):
            shutil.rmtree(folder, ignore_errors=True)
        _sweep(folder.parent)


def keep_variables(folder: Path, environment: Mapping[str, str]) -> None:
    """For a worker whose parent trims them away; see shim/config/recovery.h."""
    ours = (
        f"{name}={value}\0" for name, value in environment.items() if name.startswith("CUSHIM_")
    )
    # On a full disk such a worker says that it is not measured, and the rest still are.
    with suppress(OSError):
        (folder / _NAMES["VARIABLES_FILE"]).write_bytes(os.fsencode("".join(ours)))


def leave_to(folder: Path, pids: Iterable[int]) -> None:
    """Processes that outlive us still load libraries through the folder's links. And if it went,
    another user could make one of that name, at the front of their library path."""
    with suppress(OSError):
        (folder / _LEFT).write_text(" ".join([processes.namespace(), *map(str, pids)]))


def _sweep(parent: Path) -> None:
    """Remove the folders that were left to processes which have since ended."""
    with suppress(OSError):
        for note in parent.glob(f"{_NAMES['JOB_FOLDER_PREFIX']}*/{_LEFT}"):
            with suppress(OSError, ValueError):
                if note.parent.lstat().st_uid == os.geteuid() and _is_abandoned(note):
                    shutil.rmtree(note.parent, ignore_errors=True)


def _is_abandoned(note: Path) -> bool:
    namespace, *pids = note.read_text().split()
    # Hosts and containers may share a temporary folder, but cannot see each other's processes.
    return (
        namespace == processes.namespace()
        and not any(processes.is_running(int(pid)) for pid in pids)
        and not any(processes.inherits(pid, note.parent) for pid in processes.every_pid())
    )
