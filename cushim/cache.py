"""The user's cache, and filling it safely from several processes at once."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cushim.errors import CushimError


def cache_root() -> Path:
    """CUSHIM_CACHE_DIR, or cushim's folder in the XDG cache. It may not exist yet."""
    if chosen := os.environ.get("CUSHIM_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cushim")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other cushim processes from `path`. The kernel unlocks if we are killed."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_name(f".{path.name}.lock").open("w")
    except OSError as error:
        raise CushimError(
            f"cannot write to the cache at {path.parent}: {error.strerror}. "
            "Set CUSHIM_CACHE_DIR to a folder that you can write to."
        ) from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached_folder(path: Path, fill: Callable[[Path], None]) -> Path:
    """Return `path`, having `fill` make it if it is missing. It appears whole or not at all."""
    if path.is_dir():
        return path
    with locked(path):
        if not path.is_dir():
            draft = path.with_name(f".{path.name}.draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                fill(draft)
                draft.rename(path)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return path
