"""Every libcuda, libcudart and libcupti within reach, whether or not the loader would find it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cushim.headers.installed import SYSTEM_PREFIX
from cushim.headers.layouts import matching
from cushim.launch import core

# auditwheel puts a hash into the name.
_NAME = re.compile(r"(libcuda|libcudart|libcupti)(-[0-9a-f]+)?\.so(\.[0-9.]+)?")
_IN_SITE = ("nvidia/*/lib", "torch/lib", "triton/backends/nvidia/lib/cupti", "*.libs")
_IN_TOOLKIT = ("lib*", "lib*/stubs", "compat", "compat/lib*", "extras/CUPTI/lib*", "targets/*/lib")
# Environment modules set the last two.
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "EBROOTCUDA")
# Where containers, WSL, NixOS and Debian put a driver.
_DRIVER_FOLDERS = (
    "usr/local/nvidia/lib64",
    "usr/lib/wsl/lib",
    "run/opengl-driver/lib",
    ".singularity.d/libs",
    "usr/lib64",
    "usr/lib/*-linux-gnu",
    "usr/lib/*-linux-gnu/nvidia/current",
)


def kind_of(path: str) -> str | None:
    match = _NAME.fullmatch(os.path.basename(path))
    return match[1] if match else None


def within_reach() -> Iterator[tuple[str, Path, str]]:
    """Kind, path and origin. One file may come under several names."""
    for folder, origin in _folders():
        # The SONAME first, since a file is shown under its first name.
        for path in (*matching(folder, "libcu[dp]*.so.*"), *matching(folder, "libcu[dp]*.so")):
            if (kind := kind_of(path.name)) and core.is_real_library(path):
                yield kind, path, origin


def _folders() -> Iterator[tuple[Path, str]]:
    for variable in ("LD_LIBRARY_PATH", "CUSHIM_CUPTI_FOLDERS"):
        for entry in filter(None, os.environ.get(variable, "").split(":")):
            yield Path(entry).absolute(), variable
    for folder in _cached_folders():
        yield folder, "ld.so.cache"
    for site in _sites():
        for pattern in _IN_SITE:
            yield from ((folder, "a wheel") for folder in matching(site, pattern))
    for root, origin in _toolkits():
        for pattern in _IN_TOOLKIT:
            yield from ((folder, origin) for folder in matching(root, pattern))
    for pattern in _DRIVER_FOLDERS:
        yield from ((folder, "the system") for folder in matching(Path("/."), pattern))


def _cached_folders() -> list[Path]:
    with suppress(OSError, subprocess.TimeoutExpired):
        command = [shutil.which("ldconfig") or "/sbin/ldconfig", "-p"]
        listing = os.fsdecode(subprocess.run(command, capture_output=True, timeout=10).stdout)
        return [Path(path).parent for path in re.findall(r" => (.*)", listing) if kind_of(path)]
    return []


def _sites() -> Iterator[Path]:
    """Ours, and those of the active environment, which differ if cushim was installed apart."""
    yield from map(Path, filter(os.path.isabs, sys.path))
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            yield from matching(Path(prefix).absolute(), "lib/python3*/site-packages")


def _toolkits() -> Iterator[tuple[Path, str]]:
    if prefix := os.environ.get("CONDA_PREFIX"):
        yield Path(prefix).absolute(), "conda"
    for variable in _TOOLKIT_VARIABLES:
        if root := os.environ.get(variable):
            yield Path(root).absolute(), f"the toolkit in {variable}"
    if nvcc := shutil.which("nvcc"):
        yield Path(os.path.realpath(nvcc)).parent.parent, "nvcc's toolkit"
    for parent in (SYSTEM_PREFIX, Path("/opt")):
        yield from ((toolkit, "a toolkit") for toolkit in matching(parent, "cuda*"))
