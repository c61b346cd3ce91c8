"""Programs for the tests of `--measure python`, and the interpreters that run them."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from cushim.recording.find import find
from cushim.recording.format import Mark
from cushim.recording.read import read

HERE = Path(__file__).resolve().parent
SUPPORTED = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t")
_ASK = (
    "import sys, sysconfig; print('%d.%d' % sys.version_info[:2]"
    " + 't' * bool(sysconfig.get_config_var('Py_GIL_DISABLED')))"
)


@cache
def _version_of(path):
    return subprocess.run([path, "-c", _ASK], capture_output=True, text=True).stdout.strip()


def interpreter(version):
    """From CUSHIM_TEST_PYTHONS, a list of executables with colons, or else from PATH."""
    named = os.environ.get("CUSHIM_TEST_PYTHONS", "").split(os.pathsep)
    for path in filter(None, [*named, sys.executable, shutil.which(f"python{version}")]):
        if _version_of(path) == version:
            return path
    return pytest.skip(f"no Python {version} in CUSHIM_TEST_PYTHONS or on PATH")


def variables(lab):
    """What the programs need in their environment."""
    library = lab.compile(HERE / "library.c", flags=["-shared", "-fPIC"])
    return {"TEST_LIBRARY": library, "PYTHONDONTWRITEBYTECODE": "1"}


def recording_of(folder):
    (source,) = find([folder]).sources
    return read(source)


def stacks_by_kernel(recording):
    """In the form in which the programs print them. Of several launches, the last counts."""
    frames, names = recording.frames, recording.names

    def unfolded(row):
        if not row:
            return []
        place = [names[frames.file[row]], names[frames.function[row]], int(frames.line[row])]
        mark = Mark(frames.mark[row])
        return [*unfolded(frames.caller[row]), mark.name.lower() if mark else place]

    kernels = recording.kernels
    stacks = dict(
        zip(recording.shapes.name[kernels.shape], recording.calls.stack[kernels.call], strict=True)
    )
    return {names[name]: unfolded(stack) for name, stack in stacks.items()}
