"""The wrapped program's environment."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cushim.errors import CushimError
from cushim.launch import core
from cushim.launch.choice import Choice, overridden
from cushim.launch.settings import Settings, option_variables


@contextmanager
def job_folder() -> Iterator[Path]:
    """A private folder for the job's links, and for the milestones that its processes note."""
    for parent in filter(None, (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm")):
        with suppress(OSError):
            if core.fits_loader(os.path.abspath(parent)):
                folder = Path(tempfile.mkdtemp(prefix="cushim-job-", dir=parent)).absolute()
                break
    else:
        raise CushimError("cannot make a temporary folder. Set TMPDIR to one that is writable.")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def given_environment() -> dict[str, str]:
    """Ours, without the LC_CTYPE that Python sets for itself in the C locale."""
    environment = dict(os.environ)
    with suppress(OSError):
        first = Path("/proc/self/environ").read_bytes().split(b"\0")
        environment.pop("LC_CTYPE", None)
        for entry in first:
            if entry.startswith(b"LC_CTYPE="):
                environment["LC_CTYPE"] = os.fsdecode(entry.partition(b"=")[2])
    return environment


def cupti_folders() -> list[str]:
    """Where the extras cu12 and cu13, and conda, put CUPTI."""
    folders = [
        str(folder)
        for site in filter(os.path.isabs, sys.path)
        for folder in sorted(Path(site, "nvidia").glob("cu*/lib"))
        if any(folder.glob("libcupti.so*"))
    ]
    if prefix := os.environ.get("CONDA_PREFIX"):
        folders.append(f"{prefix}/lib")
    return folders


def with_cupti_folders() -> dict[str, str]:
    """Our environment, in which CUPTI is found as under `wrap`."""
    environment = given_environment()
    folders = filter(None, [environment.get("CUSHIM_CUPTI_FOLDERS"), *cupti_folders()])
    return environment | {"CUSHIM_CUPTI_FOLDERS": ":".join(folders)}


def measuring_environment(
    settings: Settings, choice: Choice, driver: Path, folder: Path
) -> dict[str, str]:
    """`folder` is the job's own. The options are those of `settings` alone."""

    def link(target: str, name: str) -> Path | None:
        with suppress(OSError):
            home = folder if target == str(driver) else Path(tempfile.mkdtemp(dir=folder))
            (home / name).symlink_to(target)
            return home / name
        return None

    environment = with_cupti_folders()
    for name in option_variables():
        environment.pop(name, None)
    environment |= settings.variables | {"CUSHIM_MARKS": str(folder)}
    if overridden("CUSHIM_REAL_LIBCUDA"):
        environment["CUSHIM_REAL_LIBCUDA"] = str(driver)
    runtimes = [home.path / each["preload"] for home, each in choice.runtimes if each["preload"]]
    if settings.needs_runtime and (real := overridden("CUSHIM_REAL_LIBCUDART")):
        environment["CUSHIM_REAL_LIBCUDART"] = str(real)
        runtimes.append(real)
    (folder / "libcuda.so").symlink_to(choice.proxies.driver)  # A wheel cannot hold this link.
    core.prepare_environment(environment, choice.proxies.lib, driver, runtimes, link)
    return environment
