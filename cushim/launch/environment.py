"""The wrapped program's environment."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from cushim.launch import core
from cushim.launch.choice import Choice, overridden
from cushim.launch.job_folder import keep_variables
from cushim.launch.milestones import note_nested
from cushim.launch.settings import Settings, option_variables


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
    if outer := environment.get("CUSHIM_MARKS"):
        note_nested(Path(outer))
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
    keep_variables(folder, environment)
    return environment
