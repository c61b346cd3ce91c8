"""Turns a lack of memory into an error that can be explained.

Linux seldom refuses memory. It grants it, and later kills the process without a word. Under a
limit of its own, a process gets a `MemoryError` first.
"""

import errno
import importlib
import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cushim.errors import CushimError
from cushim.text import size

PROC, CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# The rest is for the kernel's own needs, and for our code.
_USABLE_SHARE = 0.95
# For each version of control groups: a folder, the file with the limit, and what cannot be evicted.
_CGROUP_FILES = (("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss"))


def _figures(path: Path) -> dict[str, int]:
    """In bytes. It is empty if there is no such file."""
    try:
        rows = re.findall(
            r"^(\w+):?\s+(\d+)( kB)?$", path.read_text(errors="replace"), re.MULTILINE
        )
    except OSError:
        return {}
    return {name: int(value) << (10 if unit else 0) for name, value, unit in rows}


def _room_in_cgroups() -> Iterator[int]:
    try:
        own = re.findall(
            r"^\d+:(?:memory)?:/(.*)$", (PROC / "self/cgroup").read_text(), re.MULTILINE
        )
    except (OSError, ValueError):
        return
    for group in {each for path in map(Path, own) for each in (path, *path.parents)}:
        for top, limit, used in _CGROUP_FILES:
            folder = CGROUPS / top / group
            with suppress(OSError, ValueError):
                most = int((folder / limit).read_text())
                yield most - _figures(folder / "memory.stat").get(used, 0)


def room() -> int | None:
    """The most that this process could still get, were every cache given up. None if unknown."""
    machine = _figures(PROC / "meminfo")
    if "MemTotal" not in machine:
        return None
    free = min([machine["MemTotal"] - machine.get("AnonPages", 0), *_room_in_cgroups()])
    return int(max(free + machine.get("SwapFree", 0), 0) * _USABLE_SHARE)


@contextmanager
def limited(more_bytes: int | None) -> Iterator[None]:
    """Inside, the process can take only so much more. A lower limit of the user's stays."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    taken = _figures(PROC / "self/status").get("VmData")
    if more_bytes and taken:
        given = [each for each in limits if each != resource.RLIM_INFINITY]
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, (min([taken + more_bytes, *given]), limits[1]))
    try:
        yield
    finally:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_DATA, limits)


def is_lack_of_memory(error: BaseException) -> bool:
    """A library that cannot be loaded for lack of memory says so only in words."""
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, ImportError) and bool(re.search("map segment|allocate", str(error))))
    )


@contextmanager
def explained(
    cure: str, kind: type[CushimError] = CushimError, *, with_arrow: bool = False
) -> Iterator[None]:
    """`cure` is a sentence about what else the user can do."""
    try:
        # NumPy and Arrow each set aside a gigabyte or so that they hardly use. It must not count.
        importlib.import_module("numpy")
        if with_arrow:
            importlib.import_module("pyarrow.compute")
            importlib.import_module("pyarrow").allocate_buffer(1)
        with limited(room()):
            yield
    except Exception as error:
        if not is_lack_of_memory(error):
            raise
        # The traceback holds all that was being worked on.
        error.__traceback__ = None
        used = size(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)
        raise kind(
            f"out of memory, after using {used}. Run this where there is more, or raise the limit "
            f"of the container, the job or `ulimit`. {cure}"
        ) from None
