"""Which proxies and which real driver a wrapped program gets."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from cushim.build_shim.folder import Library, Proxies, last_generated, open_proxies, packaged
from cushim.errors import UsageError
from cushim.launch import core

DRIVER = "libcuda.so.1"


@dataclass(frozen=True)
class Choice:
    proxies: Proxies  # with the driver's proxy and the shim
    origin: str
    runtimes: list[tuple[Proxies, Library]]  # one of each major

    @property
    def entry_points(self) -> dict[str, bool]:
        """Each with whether the proxy can see its calls."""
        libraries = [self.proxies.manifest["driver"], *(library for _, library in self.runtimes)]
        return {
            name: name not in library["undeclared"]
            for library in libraries
            for name in library["entry_points"]
        }

    def describe(self, *, with_runtimes: bool) -> str:
        text = f"the CUDA {self.proxies.manifest['driver']['cuda']} proxies {self.origin}"
        others = [library["cuda"] for home, library in self.runtimes if home != self.proxies]
        if with_runtimes and others:
            text += f", and for other runtimes those that came with cushim ({', '.join(others)})"
        return text


def own_proxies() -> Choice:
    return _with_runtimes(packaged(), "that came with cushim")


def choose_proxies(folder: Path | None) -> Choice:
    if folder:
        return _with_runtimes(open_proxies(folder), f"in {folder}")
    if generated := last_generated():
        return _with_runtimes(generated, "from `cushim generate`")
    return own_proxies()


def _with_runtimes(proxies: Proxies, origin: str) -> Choice:
    # A runtime proxy fits only the shim that it was made with.
    same_shim = packaged().manifest["sources"] == proxies.manifest["sources"]
    by_major = {
        library["cuda"].partition(".")[0]: (home, library)
        for home in ([packaged(), proxies] if same_shim else [proxies])
        for library in home.manifest["runtimes"]
    }
    return Choice(proxies, origin, list(by_major.values()))


def overridden(variable: str) -> Path | None:
    """The real library that CUSHIM_REAL_LIBCUDA or CUSHIM_REAL_LIBCUDART names."""
    value = os.environ.get(variable)
    if value and not core.is_real_library(value):
        raise UsageError(
            f"{variable}={value} is not a real library for this machine. "
            "Set it to the file's full path, or unset it."
        )
    return Path(value).absolute() if value else None


def find_driver(program: str | None) -> Path | None:
    """The proxy searches again in each process, and has the last word."""
    found = overridden("CUSHIM_REAL_LIBCUDA") or core.find_library(DRIVER)
    if found or not program:
        return found
    candidates = (folder / DRIVER for folder in _run_path(program))
    return next(filter(core.is_real_library, candidates), None)


def _run_path(program: str) -> list[Path]:
    # Imported late: a machine with a driver never comes here.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    path = Path(shutil.which(program) or program).resolve()
    try:
        with path.open("rb") as file:
            lists = [
                tag.runpath
                for segment in ELFFile(file).iter_segments("PT_DYNAMIC")
                for tag in segment.iter_tags("DT_RUNPATH")
            ]
    except (OSError, ELFError):
        return []
    origin = str(path.parent)
    return [
        Path(folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)).absolute()
        for folders in lists
        for folder in folders.split(":")
    ]
