"""Which CUDA libraries each process loaded, from the log that LD_DEBUG=files makes glibc write."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cushim.doctor.model import Loaded, Loader
from cushim.doctor.search import kind_of
from cushim.launch import core

_LOG = "loader"
_LAST_SHELL_DESCRIPTOR = 9
_FALL_THROUGH = "libcushim-driver.so"
_LINE = re.compile(
    r"\s*(?P<pid>\d+):\s+(?:calling init: (?P<path>.+)|initialize program: (?P<program>.+)"
    r"|file=(?P<name>.+) \[\d+\];  (?:needed|dynamically loaded) by (?P<asker>.+) \[\d+\])"
)


def logging_variables(folder: Path) -> dict[str, str]:
    return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / _LOG)}


@contextmanager
def shell_descriptors_taken() -> Iterator[None]:
    """The log gets the lowest free descriptor, and a script's `exec 3>file` would take it over."""
    taken: list[int] = []
    try:
        while not taken or taken[-1] < _LAST_SHELL_DESCRIPTOR:
            taken.append(os.open(os.devnull, os.O_RDONLY))
            os.set_inheritable(taken[-1], True)
        yield
    finally:
        for descriptor in taken:
            os.close(descriptor)


def read_loads(folder: Path) -> list[Loader]:
    """Call it while the job's folder, through whose links libraries were loaded, is still there."""
    loaders = [each for log in sorted(folder.glob(f"{_LOG}.*")) for each in _read_log(log)]
    return sorted((each for each in loaders if each["libraries"]), key=lambda each: each["pid"])


def _read_log(log: Path) -> Iterator[Loader]:
    # The child of a fork writes to its parent's log, under its own pid.
    running: dict[int, Loader] = {}
    requests: dict[tuple[int, str], tuple[str, str]] = {}
    with log.open(errors="surrogateescape") as lines:
        for line in filter(None, map(_LINE.match, lines)):
            pid = int(line["pid"])
            name = os.path.basename(line["path"] or line["name"] or "")
            if line["path"] and name == "libc.so.6" and pid in running:
                yield running.pop(pid)  # an exec
            loader = running.setdefault(pid, Loader(pid=pid, program=None, libraries=[]))
            kind = "libcuda" if name == _FALL_THROUGH else kind_of(name)
            if line["program"]:
                loader["program"] = line["program"]
            elif kind and line["name"]:
                requests.setdefault((pid, name), (line["name"], line["asker"]))
            elif kind:
                path = line["path"]
                asked_as, asked_by = requests.pop((pid, name), (None, None))
                proxy = os.path.isfile(path) and not core.is_real_library(path)
                path = os.path.realpath(path) if os.path.exists(path) else path
                loader["libraries"].append(
                    Loaded(kind=kind, path=path, proxy=proxy, asked_as=asked_as, asked_by=asked_by)
                )
    yield from running.values()
