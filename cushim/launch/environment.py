"""The wrapped program's environment."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cushim.errors import CushimError
from cushim.launch.choice import Choice, overridden
from cushim.launch.settings import Settings

# The loader splits or expands its lists at these, and has no way to quote them.
_UNFIT_FOR_LOADER = re.compile(r"[:;$\s]")


@contextmanager
def job_folder() -> Iterator[Path]:
    """A private folder for the job's links, and for the marks that its processes leave."""
    for parent in filter(None, (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm")):
        with suppress(OSError):
            if not _UNFIT_FOR_LOADER.search(os.path.abspath(parent)):
                folder = Path(tempfile.mkdtemp(prefix="cushim-job-", dir=parent)).absolute()
                break
    else:
        raise CushimError("cannot make a temporary folder. Set TMPDIR to one that is writable.")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def new_job() -> str:
    """It begins with our pid, by which `cushim start` finds processes that have left our tree."""
    return f"{os.getpid()}-{os.urandom(6).hex()}"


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
    settings: Settings, choice: Choice, driver: Path, folder: Path, job: str
) -> dict[str, str]:
    def for_loader(path: Path) -> str:
        if not _UNFIT_FOR_LOADER.search(str(path)):
            return str(path)
        link = Path(tempfile.mkdtemp(dir=folder), "link")
        link.symlink_to(path)
        return str(link)

    def extend(name: str, before: Iterable[str] = (), after: Iterable[str] = ()) -> None:
        # An empty entry would put the working folder on the path.
        environment[name] = ":".join(filter(None, [*before, environment.get(name), *after]))

    environment = with_cupti_folders() | settings.variables
    environment |= {"CUSHIM_JOB": job, "CUSHIM_MARKS": str(folder)}
    with suppress(OSError):
        environment["CUSHIM_WORKING_FOLDER"] = os.getcwd()

    (folder / "libcushim-driver.so").symlink_to(driver)
    (folder / "libcuda.so").symlink_to(choice.proxies.driver)
    extend("LD_LIBRARY_PATH", before=[str(folder), for_loader(choice.proxies.lib)])

    core = choice.proxies.core
    # NVTX serves one tool. Another keeps it, unless our triggers need it.
    theirs = Path(environment.get("NVTX_INJECTION64_PATH") or core).name != core.name
    if "nvtx" in settings.kinds or not theirs:
        environment["NVTX_INJECTION64_PATH"] = str(core)
    if overridden("CUSHIM_REAL_LIBCUDA"):
        environment["CUSHIM_REAL_LIBCUDA"] = str(driver)

    if settings.needs_runtime:
        preloads = [
            home.path / each["preload"] for home, each in choice.runtimes if each["preload"]
        ]
        if runtime := overridden("CUSHIM_REAL_LIBCUDART"):
            environment["CUSHIM_REAL_LIBCUDART"] = str(runtime)
            preloads.append(runtime)
        extend("LD_PRELOAD", after=map(for_loader, preloads))
        # AddressSanitizer refuses to run behind any preloaded library.
        extend("ASAN_OPTIONS", before=["verify_asan_link_order=0"])
    return environment
